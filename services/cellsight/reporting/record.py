"""run.json: what went in, what was decided, and what came of it."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

import pandas as pd

from cellsight.reporting.empty_droplets import count_empty_droplets
from cellsight.reporting.methods import calling_methods
from cellsight.reporting.summary import doublets_not_assessed, summarise, summarise_samples
from cellsight.runs.artifacts.provenance import Provenance
from cellsight.runs.manifest import DetectorCard
from cellsight.runs.options import SETTINGS, USES
from cellsight.runs.planner import inputs_of
from cellsight.runs.record_notes import (
    CALLING_METHODS,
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


def _inputs(spec: RunSpec) -> dict[str, dict[str, str]]:
    sources = inputs_of(spec).items()
    inputs = {role: {"name": source.name, "digest": source.digest} for role, source in sources}
    return inputs | {f"sample {m.name}": {"name": m.name, "digest": m.digest} for m in spec.members}


def _models(spec: RunSpec, provenance: Provenance) -> dict[str, Any]:
    models = {}
    if spec.HasField("picture"):
        card = DetectorCard.model_validate_json(spec.detector_card)
        models["detector"] = {"sha256": spec.detector.digest, **card.model_dump()}
    if spec.HasField("annotator") and provenance.annotator:
        models["annotator"] = {"sha256": spec.annotator.digest, **provenance.annotator}
    return models


def provenance_record(spec: RunSpec, provenance: Provenance) -> dict[str, Any]:
    """Give the parts of run.json that say how the rows came about."""
    notes = provenance.notes
    # The labels' come first, as they matter most: whether the types hold at all.
    order = ("labels", "genes", "quality", "counts", "picture", "analysis")
    warnings = [warning for h in order if h in notes for warning in notes[h].warnings]
    record = {
        "sample": spec.sample,
        "warnings": [spec.note, *warnings] if spec.note else warnings,
        "not_assessed": [sentence for own in notes.values() for sentence in own.not_assessed],
        "inputs": _inputs(spec),
        "models": _models(spec, provenance),
        "settings": _settings(spec),
        "decisions": {"quality": {}}
        | {h: own.decisions for h, own in notes.items() if own.decisions},
    }
    noted = [sentence for own in notes.values() for sentence in own.methods]
    return record | {CALLING_METHODS: calling_methods(record) + noted}


def _doublets_not_assessed(record: Mapping[str, Any]) -> list[str]:
    summary = record["summary"]
    causes = record["decisions"]["quality"].get(WHY_NO_DOUBLET_CALLS, [])
    if summary["doublets_unassessed"] and not record["settings"]["analysis"]:
        causes = causes or ["the analysis is off"]
    plates = record["decisions"]["quality"].get("plates", [])
    return doublets_not_assessed(summary, record["samples"], causes, plates)


def run_record(
    provenance: Mapping[str, Any],
    table: pd.DataFrame,
    n_empty_droplets: int,
    seconds: Mapping[str, float],
    *,
    complete: bool,
) -> dict[str, Any]:
    """``provenance`` is a `provenance_record`, and ``seconds`` are by stage."""
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "sample": provenance["sample"],
        "status": "complete" if complete else "labels written, analysis and report to follow",
        "summary": summarise(table),
        "samples": summarise_samples(table),
        **provenance,
        "versions": _versions(),
        "timings": {stage: round(spent, 2) for stage, spent in sorted(seconds.items())},
    }
    # A reviewer may also confirm the model's type, which `corrected` counts too.
    record["summary"]["types_changed"] = int((table["model_cell_type"] != "").sum())
    count_empty_droplets(record["summary"], n_empty_droplets)
    record["not_assessed"] = _doublets_not_assessed(record) + provenance["not_assessed"]
    return record
