"""How a run's options reach its tasks: as JSON, in the spec and in each task that reads them."""

import json
from types import SimpleNamespace
from typing import cast

from cellsight.runs.options import COMPARISON_OPTIONS, SETTINGS, USES, RunOptions
from cellsight.v1.tasks_pb2 import RunSpec


def stored_options(options: RunOptions) -> str:
    """Defaults are left out, so that a new option changes the key of no task."""
    return options.model_dump_json(include=set(SETTINGS), exclude_defaults=True)


def options_of(spec: RunSpec) -> RunOptions:
    """A run's options, but for its files, models and sample, which the spec has pinned."""
    return RunOptions.model_validate_json(spec.options or "{}")


def _read_by(kind: str) -> list[str]:
    if kind == "write_report":
        return list(SETTINGS)
    if kind == "write_results":
        return [option for option in SETTINGS if option not in COMPARISON_OPTIONS]
    return [option for option in SETTINGS if kind in USES[option].read_by]


def options_for(kind: str, spec: RunSpec) -> str:
    """Those of a run's options that a kind of task reads."""
    given = json.loads(spec.options or "{}")
    own = {option: given[option] for option in _read_by(kind) if option in given}
    return json.dumps(own, sort_keys=True)


def task_options(kind: str, stored: str) -> RunOptions:
    """What `options_for` stored.

    An option that doesn't name this kind of task is absent, not at its default: the task's key
    doesn't cover it, so reading it must fail.
    """
    options = RunOptions.model_validate_json(stored or "{}")
    own = {option: getattr(options, option) for option in _read_by(kind)}
    return cast(RunOptions, SimpleNamespace(**own))
