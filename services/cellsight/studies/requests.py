"""A sample sheet's rows and groups as requests to the gateway."""

from collections.abc import Callable, Mapping
from typing import Any

from cellsight.runs.options import RunOptions
from cellsight.studies.index import places_in
from cellsight.studies.samplesheet import SampleSheet
from cellsight.v1.gateway_pb2 import SubmitRunRequest

_JOINERS = {"grid": "x", "margins": ",", "covariates": ","}


def _spelt(option: str, value: Any) -> str:
    if isinstance(value, tuple | list):
        return _JOINERS[option].join(map(str, value))
    return str(value)


def as_text(options: RunOptions | Mapping[str, Any]) -> dict[str, str]:
    """The options that were given, spelt as their flags are."""
    given = options.model_dump(exclude_unset=True) if isinstance(options, RunOptions) else options
    return {name: _spelt(name, value) for name, value in given.items() if value not in (None, "")}


def submit_sheet(sheet: SampleSheet, submit: Callable[[SubmitRunRequest], str]) -> dict[str, str]:
    """Each row's and group's folder name with its run's id, which ``submit`` gives or leaves blank."""
    places = places_in(sheet)
    run_of_sample = {}
    for row in sheet.rows:
        request = SubmitRunRequest(
            options=as_text(row.options), attributes=row.attributes, sheet=places[row.folder]
        )
        run_of_sample[row.options.sample] = submit(request)
    runs = {row.folder: run_of_sample[row.options.sample] for row in sheet.rows}
    for group in sheet.groups:
        members = [run_of_sample[name] for name in group.members]
        request = SubmitRunRequest(
            options=as_text(group.options), member_runs=members, sheet=places[group.folder]
        )
        runs[group.folder] = submit(request) if all(members) else ""
    return runs
