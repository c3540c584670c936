"""run.json: what went in, what was decided, and what came of it."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

import pandas as pd
from pydantic import BaseModel

from cellsight.core.notes import Notes
from cellsight.reporting.empty_droplets import count_empty_droplets
from cellsight.reporting.methods import calling_methods
from cellsight.reporting.summary import doublets_not_assessed, summarise, summarise_samples
from cellsight.runs.options import SETTINGS, USES
from cellsight.runs.planner import inputs_of
from cellsight.runs.record_notes import (
    CALLING_METHODS,
    NOT_ASSESSED,
    OF_MEMBERS,
    WHY_NO_DOUBLET_CALLS,
)
from cellsight.runs.task_options import options_of
from cellsight.v1.tasks_pb2 import RunSpec
from cellsight.version import VERSION

FORMAT_VERSION = 1
_PACKAGES = (
    "numpy",
    "scipy",
    "pandas",
    "anndata",
    "scanpy",
    "onnxruntime",
    "opencv-python-headless",
    "pydeseq2",
    "igraph",
    "harmonypy",
)


def _settings(spec: RunSpec) -> dict[str, Any]:
    options = options_of(spec)
    settings = options.model_dump(mode="json", include=set(SETTINGS))
    settings["grid"] = "x".join(map(str, options.grid))
    settings["margins"] = list(options.margins or ())
    if spec.HasField("picture"):
        return settings
    return {name: value for name, value in settings.items() if USES[name].panel != "Picture"}


@cache
def _versions() -> dict[str, str]:
    return {
        "cellsight": VERSION,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _PACKAGES},
    }


def _warnings(spec: RunSpec, notes: Mapping[str, Notes]) -> list[str]:
    """The last to be found out come first, as they matter most: whether the labels hold at all."""
    found = [warning for part in reversed(list(notes.values())) for warning in part.warnings]
    return [spec.note, *found] if spec.note else found


def _models(spec: RunSpec, manifests: Mapping[str, BaseModel]) -> dict[str, Any]:
    shown = {"name", "preset", "description", "methods", "caveats"}
    return {
        kind: {"sha256": getattr(spec, kind).digest, **manifest.model_dump(include=shown)}
        for kind, manifest in manifests.items()
    }


def _take_not_assessed(record: dict[str, Any]) -> list[str]:
    """Everything that wasn't assessed, as sentences. The tasks' own move here from their decisions."""
    decisions = record["decisions"]
    summary = record["summary"]
    quality = decisions.setdefault("quality", {})
    if summary["doublets_unassessed"] and not record["settings"]["analysis"]:
        quality.setdefault(WHY_NO_DOUBLET_CALLS, ["the analysis is off"])
    causes = quality.get(WHY_NO_DOUBLET_CALLS, [])
    sentences = doublets_not_assessed(summary, record["samples"], causes)
    for own in decisions.values():
        sentences += own.pop(NOT_ASSESSED, [])
    return sentences


def run_record(
    spec: RunSpec,
    table: pd.DataFrame,
    notes: Mapping[str, Notes],
    manifests: Mapping[str, BaseModel],
    seconds: Mapping[str, float],
    *,
    complete: bool,
) -> dict[str, Any]:
    """``notes`` are by their headings in the record, and ``manifests`` by the kind of model."""
    decisions = {heading: dict(own.decisions) for heading, own in notes.items() if own.decisions}
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "sample": spec.sample,
        "status": "complete" if complete else "labels written, analysis and report to follow",
        "summary": summarise(table),
        "warnings": _warnings(spec, notes),
        "not_assessed": [],
        "samples": summarise_samples(table),
        "inputs": {
            role: {"name": source.name, "digest": source.digest}
            for role, source in inputs_of(spec).items()
        },
        "models": _models(spec, manifests),
        "settings": _settings(spec),
        "decisions": decisions,
        "versions": _versions(),
        "timings": {stage: round(spent, 2) for stage, spent in sorted(seconds.items())},
    }
    count_empty_droplets(record["summary"], decisions.get("counts", {}))
    if of_members := decisions.get("counts", {}).pop(OF_MEMBERS, None):
        decisions["quality"] = of_members["quality"]
        record["models"] = of_members["models"]
        record[CALLING_METHODS] = of_members[CALLING_METHODS]
    else:
        record[CALLING_METHODS] = calling_methods(record)
    record["not_assessed"] = _take_not_assessed(record)
    return record
