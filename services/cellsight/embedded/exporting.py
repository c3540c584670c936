"""Exports a run's crops with their reviewed boxes, as labels to train a detector on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cellsight.core.arrays import Floats
from cellsight.core.chip.sites import parse_site
from cellsight.core.errors import InputError
from cellsight.core.names import folder_name
from cellsight.core.progress import Silent
from cellsight.core.store import FolderStore
from cellsight.embedded.folder import open_out
from cellsight.embedded.stored import open_stored
from cellsight.ingest.pictures.crop_sets import LabelledCrop, write_crop_set
from cellsight.migrations.manifests import parse_manifest
from cellsight.models.format import require_unused
from cellsight.runs import outputs
from cellsight.runs.artifacts.sites import BOXES, CALLS, CORNERS, all_crops
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.manifest import MANIFEST
from cellsight.runs.reviews import Reviews, parse_reviews
from cellsight.runs.stored import StoredRun


@dataclass(frozen=True)
class Exported:
    n_written: int
    # Reviewed sites whose boxes don't show their call.
    n_left_out: int


def _model_boxes(run: StoredRun) -> dict[str, Floats]:
    """The corners (cells, 4) of what the model counted at each site that it could read."""
    calls = read_table(run.file("calls", CALLS))
    boxes = read_table(run.file("calls", BOXES))
    counted = boxes[boxes["counted"]]
    # A clump can have one box for several cells, and would teach a model that it is one.
    n_boxes = counted["cell_id"].value_counts().reindex(calls["cell_id"], fill_value=0)
    boxed = calls.loc[calls["n_cells"] == n_boxes.to_numpy(), "cell_id"]
    return {site: counted.loc[counted["cell_id"] == site, CORNERS].to_numpy() for site in boxed}


def _crops(run: StoredRun, boxes: Mapping[str, Floats]) -> Iterator[LabelledCrop]:
    chip = folder_name(run.spec.sample)
    for name, pixels in all_crops(partial(run.file, "sites")):
        site = parse_site(name)
        if site and name in boxes:
            yield LabelledCrop(f"{chip}_{site.row}_{site.col}", chip, pixels, boxes[name])


def _export(name: str | Path, run: StoredRun, out: Path, *, unreviewed: bool) -> Exported:
    """Write reviewed sites as VOC labels, and the model's own calls too if ``unreviewed``."""
    require_unused(out)
    if not run.has("sites"):
        raise InputError(name, "is a run without a picture", "Give a run with --image")
    decisions = run.reviews.about(run.subjects.accepted).calls_in_force()
    reviewed = {
        site: np.reshape(decision.boxes, (-1, 4))
        for site, decision in decisions.items()
        if decision.boxes is not None
    }
    modelled = {}
    if unreviewed:
        modelled = {
            site: boxes for site, boxes in _model_boxes(run).items() if site not in decisions
        }
    if not reviewed and not modelled:
        remedy = "Apply a review first, or give --all"
        raise InputError(name, "has no reviewed site with boxes", remedy)
    n_written = write_crop_set(out, _crops(run, reviewed), "reviewed in cellsight")
    origin = f"model-labelled by {run.spec.detector.name}"
    n_written += write_crop_set(out, _crops(run, modelled), origin)
    return Exported(n_written, n_left_out=len(decisions) - len(reviewed))


def export_folder(run_folder: Path, out: Path, *, unreviewed: bool) -> Exported:
    with open_out(run_folder) as folder:
        return _export(run_folder, open_stored(folder, Silent()), out, unreviewed=unreviewed)


def export_download(run_id: str, download: Path, out: Path, *, unreviewed: bool) -> Exported:
    """``download`` holds a cluster run's manifest and reviews, and its picture's files by role."""
    manifest = parse_manifest(run_id, (download / MANIFEST).read_bytes())
    for role, artifacts in manifest.stages.outputs.ListFields():
        artifacts.location = role.name
    store = FolderStore(download)
    stored = store.read(outputs.REVIEWS)
    reviews = parse_reviews(outputs.REVIEWS, stored) if stored else Reviews()
    return _export(
        run_id, StoredRun(manifest, reviews, store, download), out, unreviewed=unreviewed
    )
