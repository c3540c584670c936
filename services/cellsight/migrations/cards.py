"""Gives the first release's labels a model card, though their model may be gone.

That release kept what a card holds only in its results: the classes and their ontology ids in
cells.h5ad, and the markers in report.html. Whatever the user has deleted of those is done without.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem

from cellsight.models.annotator.card import CellType, ModelCard
from cellsight.runs import outputs
from cellsight.runs.artifacts.plan import MEAN_IMAGES, PROBABILITIES, read_labels
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import UpgradeOutputs

_REPORT_DATA = re.compile(r'<script type="application/json" id="data">(.*?)</script>', re.DOTALL)
_CORRECTIONS = {
    "auto": " after class-aware per-gene gain correction, with probabilities smoothed over neighbours",
    "cca": " after CCA anchor correction towards the reference",
    "harmony": " after Harmony correction towards the reference",
    "combat": " after ComBat correction towards the reference",
}


def _result(task: UpgradeOutputs, work: Workspace, name: str) -> Path | None:
    with suppress(FileNotFoundError):
        if name in task.files:
            return work.runtime.store.download(task.files[name], work.scratch)
    return None


def _classes_and_ids(h5ad: Path) -> tuple[list[str], dict[str, str]]:
    with h5py.File(h5ad) as root:
        classes = list(root["obsm/probabilities"].attrs["column-order"])
        names = pd.Series(read_elem(root["obs/cell_type"]))
        terms = pd.Series(read_elem(root["obs/cell_ontology_id"]))
    pairs = pd.DataFrame({"name": names, "term": terms}).dropna().drop_duplicates()
    return classes, dict(zip(pairs["name"], pairs["term"], strict=True))


def _classes_of_best_guesses(task: UpgradeOutputs, work: Workspace) -> list[str]:
    """A class that was no cell's best guess has lost its name."""
    probabilities = np.load(work.file(task.inputs.labels, PROBABILITIES))
    guesses = read_labels(work.folder(task.inputs.labels))["best_guess"]
    names = dict(zip(probabilities.argmax(axis=1).tolist(), guesses, strict=True))
    return [names.get(i, f"class {i + 1}") for i in range(probabilities.shape[1])]


def _gene_images(report: Path | None) -> list[dict[str, Any]]:
    """For each type in the sample: its ``type``, and ``markers`` as gene, row and column."""
    data = _REPORT_DATA.search(report.read_text(encoding="utf-8")) if report else None
    return list(json.loads(data[1])["gene_images"]) if data else []


def _methods(name: str, record: dict[str, Any]) -> str:
    correction = record.get("decisions", {}).get("genes", {}).get("batch_correction")
    return (
        "Cell types were assigned by a network over DeepInsight gene images, after scDeepInsight "
        f"(model {name}){_CORRECTIONS.get(correction, '')}; cells that fitted no type were left Unknown."
    )


def recovered_card(task: UpgradeOutputs, work: Workspace) -> ModelCard:
    run_json = _result(task, work, outputs.RUN_JSON)
    record = json.loads(run_json.read_bytes()) if run_json else {}
    model = record.get("models", {}).get("annotator", {"name": task.annotator.name})
    h5ad = _result(task, work, outputs.CELLS_H5AD)
    classes, ids = _classes_and_ids(h5ad) if h5ad else (_classes_of_best_guesses(task, work), {})

    side = np.load(work.file(task.inputs.labels, MEAN_IMAGES)).shape[-1]
    markers: dict[str, list[str]] = {}
    marker_pixels: dict[str, int] = {}
    for image in _gene_images(_result(task, work, outputs.REPORT)):
        markers[image["type"]] = [gene for gene, _, _ in image["markers"]]
        marker_pixels |= {gene: row * side + column for gene, row, column in image["markers"]}

    return ModelCard(
        name=model["name"],
        description=model.get("description", ""),
        preset=model.get("preset", ""),
        species=record.get("decisions", {}).get("counts", {}).get("species", ""),
        classes=classes,
        types=[
            CellType(name=name, ontology_id=ids.get(name, ""), markers=markers.get(name, []))
            for name in classes
        ],
        side=side,
        marker_pixels=marker_pixels,
        methods=_methods(model["name"], record),
    )
