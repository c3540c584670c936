"""Trains an ensemble of detectors from labelled crops, and writes its bundle."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from pydantic import JsonValue

from cellsight.core.arrays import Bools
from cellsight.core.digests import code_digest, digest_of
from cellsight.core.errors import InputError
from cellsight.core.progress import Progress
from cellsight.ingest.pictures.crop_sets import LabelledCrop
from cellsight.models.detector.bundle import Detector, DetectorManifest, box_sides
from cellsight.models.format import require_unused, write_bundle
from cellsight.training.checkpoints import Checkpoints
from cellsight.training.detector.crops import Augmentation
from cellsight.training.detector.fit import Epoch, compact_schedule, fit_detector, paper_schedule
from cellsight.training.detector.held_out import HeldOut, n_right
from cellsight.training.detector.network import ARCHITECTURES, CellDetector
from cellsight.training.export import to_onnx, to_safetensors

PAPER_INPUT_SIZE = 600
_LARGEST_COMPACT_INPUT = 512
_VALIDATION_CROPS = 300
# No anchor overlaps a cell enough to propose it, if the cell is this much larger or smaller.
_MOST_SIZE_MISMATCH = 2
_EPOCHS = {"compact": 12, "paper": 30}
# The `compact` preset's highest learning rates.
_RATE_FROM_NOTHING, _RATE_FINE_TUNING = 3e-3, 5e-4


@dataclass(frozen=True)
class DetectorRecipe:
    preset: str = "compact"
    n_models: int = 5
    epochs: int | None = None
    seed: int = 0
    pretrained: bool = True
    start: Detector | None = None
    learning_rate: float | None = None
    # Of the `compact` preset's epochs. The later ones show whole crops.
    share_in_windows: float = 0.75
    # The score above which a box is a cell. The default is the paper's choice.
    threshold: float = 0.7
    # For the manifest. Set it only once the first network is known to be right where it is sure.
    plain_score: float | None = None


@dataclass(frozen=True)
class _Design:
    """What an ensemble's networks have in common."""

    preset: str
    input_size: int
    anchors: list[int]
    classes: list[str]


def model_seed(recipe: DetectorRecipe, k: int) -> int:
    return recipe.seed * 100 + k


def validation_split(crops: Sequence[LabelledCrop], seed: int) -> Bools:
    """A fifth of the image sets, drawn anew for each model as in the paper. One set is split by crop."""
    sets = np.array([crop.image_set for crop in crops])
    groups = sets if len(set(sets)) > 1 else np.arange(len(crops))
    names = np.random.default_rng(seed).permutation(np.unique(groups))
    return np.isin(groups, names[: max(round(len(names) / 5), 1)])


def _typical_side(crops: Sequence[LabelledCrop], input_size: int) -> float:
    """The median side of the cells' boxes, in crops that are resized to ``input_size``."""
    boxes = np.vstack([crop.boxes * input_size / len(crop.pixels) for crop in crops])
    return float(np.median(box_sides(boxes)))


def _fine_tuning_size(crops: Sequence[LabelledCrop], start: DetectorManifest) -> int:
    """The starting model's input size, or one that brings far other cells to the size that it knows."""
    zoom = np.median(start.anchors) / _typical_side(crops, start.input_size)
    if start.preset == "paper" or 1 / _MOST_SIZE_MISMATCH < zoom < _MOST_SIZE_MISMATCH:
        return start.input_size
    return int(np.clip(4 * round(zoom * start.input_size / 4), 32, _LARGEST_COMPACT_INPUT))


def _design(crops: Sequence[LabelledCrop], recipe: DetectorRecipe) -> _Design:
    """The starting model's, the paper's, or one that suits the crops and their boxes."""
    if recipe.start:
        start = recipe.start.manifest
        return _Design(start.preset, _fine_tuning_size(crops, start), start.anchors, start.classes)
    classes = list(ARCHITECTURES[recipe.preset].classes)
    if recipe.preset == "paper":
        return _Design("paper", PAPER_INPUT_SIZE, [10, 20, 40], classes)
    size = min(
        int(np.quantile([max(crop.pixels.shape) for crop in crops], 0.8)), _LARGEST_COMPACT_INPUT
    )
    typical_side = _typical_side(crops, size)
    anchors = [max(round(typical_side * factor), 4) for factor in (0.7, 1, 1.5)]
    return _Design(recipe.preset, size, anchors, classes)


def _augmentation(design: _Design) -> Augmentation:
    cell_side = float(np.median(design.anchors))
    if design.preset == "paper":
        return Augmentation(0.3, scale=(0.25, 2), window=design.input_size, cell_side=cell_side)
    # Five cells across is more than the network sees of a cell's surroundings.
    five_cells = 16 * round(max(5 * cell_side, 64) / 16)
    window = min(five_cells, 4 * (design.input_size // 4))
    # Ingest fixes a site's scale, so the compact network needn't spend itself on the paper's range.
    return Augmentation(0.05, scale=(0.92, 1.08), window=window, cell_side=cell_side)


def _schedule(design: _Design, recipe: DetectorRecipe, n_crops: int) -> list[Epoch]:
    n_epochs = recipe.epochs or _EPOCHS[design.preset]
    if design.preset == "paper":
        return paper_schedule(n_epochs, n_crops)
    usual_rate = _RATE_FINE_TUNING if recipe.start else _RATE_FROM_NOTHING
    rate = recipe.learning_rate or usual_rate
    return compact_schedule(n_epochs, n_crops, rate, recipe.share_in_windows)


def _require_trainable(crops: Sequence[LabelledCrop], recipe: DetectorRecipe) -> None:
    if len(crops) < 5 or not any(len(crop.boxes) for crop in crops):
        cause = f"have {len(crops)} crops, and at least five with some cells are needed"
        raise InputError("the data sets", cause, "Label more crops")
    if recipe.start and recipe.start.manifest.preset not in _EPOCHS:
        raise InputError(
            recipe.start.manifest.name,
            "is an imported model, which can't be fine-tuned",
            "Write its calls with `cellsight review export --all`, and train on those --from c1-ht",
        )


def _starting_network(design: _Design, recipe: DetectorRecipe, k: int) -> CellDetector:
    torch.manual_seed(model_seed(recipe, k))
    pretrained = recipe.pretrained and not recipe.start
    network = CellDetector(
        design.preset, design.anchors, classes=design.classes, pretrained=pretrained
    )
    if recipe.start:
        stored = recipe.start.manifest.networks
        weights = (recipe.start.folder / stored[k % len(stored)]).with_suffix(".safetensors")
        network.load_state_dict(safetensors.torch.load_file(weights))
    return network


def _validation_crops(
    crops: Sequence[LabelledCrop], recipe: DetectorRecipe, k: int
) -> list[LabelledCrop]:
    """Some hundreds at most of the crops that network ``k`` holds out."""
    held = list(compress(crops, validation_split(crops, model_seed(recipe, k))))
    return held[:: len(held) // _VALIDATION_CROPS + 1]


def _fit_member(
    crops: Sequence[LabelledCrop],
    design: _Design,
    recipe: DetectorRecipe,
    k: int,
    checkpoints: Checkpoints,
    progress: Progress,
) -> tuple[CellDetector, float]:
    """The ensemble's network number ``k``, from 0, and its validation loss."""
    network = _starting_network(design, recipe, k)
    held = validation_split(crops, model_seed(recipe, k))
    training = list(compress(crops, ~held))
    schedule = _schedule(design, recipe, len(training))
    step = f"Training model {k + 1}"
    progress.update(step, 0, len(schedule))
    loss = fit_detector(
        network,
        training,
        _validation_crops(crops, recipe, k),
        schedule=schedule,
        augmentation=_augmentation(design),
        seed=model_seed(recipe, k),
        checkpoints=checkpoints,
        on_epoch=partial(progress.update, step, total=len(schedule)),
    )
    return network, loss


def _compare_with_start(
    tuned: CellDetector,
    crops: Sequence[LabelledCrop],
    design: _Design,
    recipe: DetectorRecipe,
    k: int,
) -> HeldOut:
    """Network ``k`` beside the one that it started from. Each takes ``crops`` at its own size."""
    assert recipe.start, "Only a fine-tuned network has a start"
    start, held = recipe.start.manifest, _validation_crops(crops, recipe, k)
    count = partial(n_right, like=recipe.start, crops=held)
    untuned = _starting_network(design, recipe, k)
    return HeldOut(
        crops=len(held),
        right_before=count(untuned, input_size=start.input_size, threshold=start.threshold),
        right_after=count(tuned, input_size=design.input_size, threshold=recipe.threshold),
    )


def train_detector(
    crops: Sequence[LabelledCrop],
    recipe: DetectorRecipe,
    out: Path,
    progress: Progress,
    description: str = "",
) -> None:
    require_unused(out)
    _require_trainable(crops, recipe)
    design, start = _design(crops, recipe), recipe.start
    data = digest_of(*(part.tobytes() for crop in crops for part in (crop.pixels, crop.boxes)))
    settings = (
        design,
        recipe.epochs,
        recipe.learning_rate,
        recipe.share_in_windows,
        recipe.pretrained,
        start and start.digest,
    )
    checkpoints = Checkpoints.beside(out, digest_of(code_digest(), data, repr(settings)))
    resized = [crop.resized(design.input_size) for crop in crops]

    files, losses, held_out = {}, [], HeldOut()
    example = torch.zeros(2, design.input_size, design.input_size, dtype=torch.uint8)
    for k in range(recipe.n_models):
        network, loss = _fit_member(resized, design, recipe, k, checkpoints, progress)
        losses.append(round(loss, 4))
        if start:
            held_out += _compare_with_start(network, crops, design, recipe, k)
        files[f"model{k + 1}.onnx"] = to_onnx(network, example, "crops", ["boxes", "scores"])
        files[f"model{k + 1}.safetensors"] = to_safetensors(network)

    sets = sorted({crop.image_set for crop in crops})
    own_data: dict[str, JsonValue] = {"image_sets": list(sets), "crops": len(crops), "sha256": data}
    scores: dict[str, JsonValue] = {"validation_loss": list(losses)}
    origin = ""
    if start:
        comparison = held_out.in_words(start.manifest.name)
        progress.log(comparison)
        scores["held_out"] = asdict(held_out)
        origin = f" It started from {start.manifest.name}. {comparison}"
    summary = f"Trained on {len(crops):,} crops of {len(sets)} image sets.{origin}"
    compact = design.preset == "compact"
    manifest = DetectorManifest(
        name=out.resolve().name,
        description=description or summary,
        preset=design.preset,
        seed=recipe.seed,
        classes=design.classes,
        networks=[name for name in files if name.endswith(".onnx")],
        batch_size=8 if compact else 1,
        training_data=[*(start.manifest.training_data if start else []), own_data],
        scores=scores,
        input_size=design.input_size,
        anchors=design.anchors,
        threshold=recipe.threshold,
        suppression_iou=0.3 if compact else 0.5,
        plain_score=recipe.plain_score,
    )
    write_bundle(out, manifest, files)
    checkpoints.discard()
