"""All the runs of a sample sheet, its studies, and an index page that links them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cellsight.core.errors import InputError
from cellsight.core.progress import Progress
from cellsight.core.settings import Settings, from_environment
from cellsight.embedded.runs import run_alone
from cellsight.embedded.side_by_side import run_rows
from cellsight.embedded.studies import member_in, open_sheet, outcome_of
from cellsight.runs.result import RunResult
from cellsight.runs.sources import pin
from cellsight.runs.spec import base_spec
from cellsight.studies.index import Outcome, listing_of, places_in
from cellsight.studies.samplesheet import Group, read_local_sheet
from cellsight.v1.tasks_pb2 import SheetPlace


def _run_study(
    study: Group, place: SheetPlace, samples: Mapping[str, Outcome], out: Path, progress: Progress
) -> RunResult:
    spec = base_spec(study.options, from_environment(Settings))
    spec.sheet.CopyFrom(place)
    for name in study.members:
        if samples[name].record is None:
            raise InputError(
                study.options.sample,
                f"lacks its sample {name}, which failed",
                "Mend that, and run the sheet again",
            )
        spec.members.append(member_in(out / samples[name].folder, progress))
    return run_alone(spec, out / study.folder, progress)


def run_samplesheet(
    path: Path, defaults: Mapping[str, Any], out: Path, progress: Progress
) -> list[Outcome]:
    """Returns each sample's outcome, and then each study's. One failure doesn't stop the others."""
    source = pin(path)
    sheet = read_local_sheet(path, defaults)
    for warning in sheet.warnings:
        progress.log(f"warning: {warning}")
    places = places_in(sheet)
    listing = listing_of(source.name, sheet)
    with open_sheet(out, source, listing) as folder:
        try:
            samples = run_rows(sheet.rows, places, folder.path, progress)
            listing.samples = [outcome.part for outcome in samples]
        finally:
            # Also after Ctrl-C, since some samples may have changed by then.
            folder.mark_stale()
        by_name = {outcome.name: outcome for outcome in samples}
        studies = []
        for study in sheet.groups:
            progress.log(f"Analysing {study.options.sample}")
            run = partial(_run_study, study, places[study.folder], by_name, folder.path, progress)
            studies.append(outcome_of(study.options.sample, study.folder, run))
        listing.groups = [outcome.part for outcome in studies]
        folder.mark_stale()
    return [*samples, *studies]
