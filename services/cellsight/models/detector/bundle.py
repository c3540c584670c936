"""What a detector bundle does: it finds cells in crops, once for each network."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from cellsight.core.arrays import Floats, Ints, Pixels
from cellsight.core.chip.sites import call_for
from cellsight.core.inference import Inference
from cellsight.models.finding import open_model
from cellsight.models.format import Bundle, Manifest

# Boxes down to this score are kept, so that any threshold in the paper's range can be applied later.
SCORE_FLOOR = 0.2
# A detector's classes. Cells that overlap may get one box between them, which the second class marks.
CELL, CLUMPED_CELL = "cell", "clumped cell"


class DetectorManifest(Manifest):
    """Each network maps uint8 crops (n, size, size) to boxes (n, k, 4) and scores (n, k, classes)."""

    kind: Literal["detector"] = "detector"
    input_size: int
    anchors: list[int]
    threshold: float
    suppression_iou: float
    # The first network alone calls a crop whose boxes all score this much, and a vote on any other
    # stops once it is decided. Without it, every network sees every crop.
    plain_score: float | None = None


Detector = Bundle[DetectorManifest]


@dataclass(frozen=True)
class Detections:
    """One network's cells in one crop, best first."""

    # Left, top, right and bottom, shape (k, 4).
    boxes: Floats
    scores: Floats
    # The chance that each box's cell overlaps another cell.
    clumped: Floats

    def n_cells(self, threshold: float) -> int:
        """The boxes above ``threshold``. A lone box that is likely in a clump stands for two cells."""
        counted = self.scores > threshold
        if counted.sum() == 1 and self.clumped[counted][0] > 0.5:
            return 2
        return int(counted.sum())


def open_detector(name_or_folder: str | Path) -> Detector:
    return open_model(name_or_folder, DetectorManifest)


def resize(crop: Pixels, height: int, width: int) -> Pixels:
    # Pillow's bicubic is what the published weights were trained with.
    return np.asarray(Image.fromarray(crop).resize((width, height), Image.Resampling.BICUBIC))


def box_sides(boxes: Floats) -> Floats:
    """The mean of each box's width and height, for ``boxes`` (k, 4)."""
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).mean(axis=1))


def overlaps(box: Floats, others: Floats) -> Floats:
    """Intersection over union of one box with each of (n, 4)."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    ratio: Floats = shared / np.maximum(union, 1e-12)
    return ratio


def suppress(boxes: Floats, scores: Floats, iou: float) -> Ints:
    """Greedy non-maximum suppression: which of ``boxes`` (k, 4) remain, best first.

    It is kept out of the networks, so that they batch freely.
    """
    waiting = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= SCORE_FLOOR)]
    kept = []
    while len(waiting):
        best, rest = waiting[0], waiting[1:]
        kept.append(best)
        waiting = rest[overlaps(boxes[best], boxes[rest]) <= iou]
    return np.array(kept, int)


def _detections(boxes: Floats, by_class: Floats, manifest: DetectorManifest) -> Detections:
    """From one crop's boxes (k, 4) and their scores (k, classes)."""
    scores = by_class.sum(axis=1)
    kept = suppress(boxes, scores, manifest.suppression_iou)
    clumped = by_class[kept] @ (np.array(manifest.classes) == CLUMPED_CELL)
    return Detections(boxes[kept], scores[kept], clumped / scores[kept])


def detect(
    detector: Detector, inference: Inference, crops: Sequence[Pixels]
) -> list[list[Detections]]:
    """For each crop, the detections of each network that saw it, in the crop's own pixels."""
    manifest, size = detector.manifest, detector.manifest.input_size
    resized = [resize(crop, size, size) for crop in crops]
    found: list[list[Detections]] = [[] for _ in crops]
    undecided = list(range(len(crops)))
    for network in manifest.networks:
        if not undecided:
            break
        boxes, scores = inference.run(detector, network, np.stack([resized[i] for i in undecided]))
        # A network with one class may leave that axis out.
        scores = np.atleast_3d(scores)
        for i, own_boxes, own_scores in zip(undecided, boxes, scores, strict=True):
            to_crop = np.tile(crops[i].shape[::-1], 2) / size
            found[i].append(_detections(own_boxes * to_crop, own_scores, manifest))
        undecided = [i for i in undecided if not _is_settled(found[i], manifest)]
    return found


def _is_plain(found: Detections, plain_score: float) -> bool:
    sure = found.scores >= plain_score
    return bool(sure.sum() >= 2 or (sure.all() and (found.clumped <= 1 - plain_score).all()))


def _is_settled(by_network: Sequence[Detections], manifest: DetectorManifest) -> bool:
    """Whether the first network leaves no doubt, or a majority of all has already agreed."""
    if manifest.plain_score is None:
        return False
    calls = Counter(call_for(found.n_cells(manifest.threshold)) for found in by_network)
    has_majority = 2 * max(calls.values()) > len(manifest.networks)
    return has_majority or _is_plain(by_network[0], manifest.plain_score)
