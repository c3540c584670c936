"""Losses that count every anchor and every proposal, for a whole batch at once.

torchvision samples as many cells as background, so its scores overstate how likely a rare object is
to be a cell. Here a proposal's score is its chance among the crops that were shown.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

# A box that overlaps a cell by less than this is background.
_LEAST_IOU = 0.3
# A cell has about this many anchors, and as many proposals.
_BOXES_PER_CELL = 4


@dataclass(frozen=True)
class Cells:
    """A batch's true boxes (n, most cells, 4) and their classes (n, most cells), padded with zeros."""

    boxes: Tensor
    labels: Tensor

    @staticmethod
    def of(boxes: list[Tensor], labels: list[Tensor]) -> "Cells":
        """From each image's own. One place of padding keeps a batch without cells in shape."""
        padded_boxes = nn.utils.rnn.pad_sequence(boxes, batch_first=True)
        padded_labels = nn.utils.rnn.pad_sequence(labels, batch_first=True)
        return Cells(
            functional.pad(padded_boxes, (0, 0, 0, 1)), functional.pad(padded_labels, (0, 1))
        )

    def nearest(self, ious: Tensor) -> "Cells":
        """For each candidate, the cell that it overlaps most by ``ious`` (n, cells, candidates)."""
        index = ious.max(dim=1).indices
        boxes = self.boxes.gather(1, index[..., None].expand(-1, -1, 4))
        return Cells(boxes, self.labels.gather(1, index))


def _corrections(reference: Tensor, wanted: Tensor) -> Tensor:
    """The shifts and log stretches (k, 4) that take boxes (k, 4) to the wanted ones."""
    size, wanted_size = reference[:, 2:] - reference[:, :2], wanted[:, 2:] - wanted[:, :2]
    shift = (wanted[:, :2] + wanted_size / 2 - reference[:, :2] - size / 2) / size
    return torch.cat([shift, (wanted_size / size).log()], dim=1)


def _box_loss(deltas: Tensor, reference: Tensor, wanted: Tensor) -> Tensor:
    corrections = _corrections(reference, wanted)
    return functional.smooth_l1_loss(deltas, corrections, reduction="sum", beta=0.1)


def anchor_loss(
    logits: Tensor, deltas: Tensor, anchors: Tensor, cells: Cells, sure_iou: float
) -> Tensor:
    """The proposal network's loss, for ``logits`` (n, a), ``deltas`` (n, a, 4) and ``anchors`` (a, 4).

    An anchor should propose a cell that it overlaps by ``sure_iou``, or better than any other does.
    """
    ious = box_iou(cells.boxes.flatten(0, 1), anchors).unflatten(0, cells.labels.shape)
    is_best = ((ious == ious.amax(dim=2, keepdim=True)) & (ious > 0)).any(dim=1)
    overlap = ious.amax(dim=1)
    on_cell = is_best | (overlap >= sure_iou)
    is_judged = on_cell | (overlap < _LEAST_IOU)
    of_classes = functional.binary_cross_entropy_with_logits(
        logits, on_cell.float(), is_judged.float(), reduction="sum"
    )
    references = anchors.expand_as(deltas)[on_cell]
    of_boxes = _box_loss(deltas[on_cell], references, cells.nearest(ious).boxes[on_cell])
    return (of_classes + of_boxes) / (len(logits) * _BOXES_PER_CELL)


def head_loss(logits: Tensor, deltas: Tensor, proposals: Tensor, cells: Cells) -> Tensor:
    """The head's loss, for ``logits`` (n, k, 1 + classes), ``deltas`` and ``proposals`` (n, k, 4)."""
    ious = box_iou(cells.boxes, proposals).nan_to_num()
    nearest, on_cell = cells.nearest(ious), ious.amax(dim=1) >= _LEAST_IOU
    labels = nearest.labels * on_cell
    of_classes = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
    of_boxes = _box_loss(deltas[on_cell], proposals[on_cell], nearest.boxes[on_cell])
    return (of_classes + of_boxes) / (len(logits) * _BOXES_PER_CELL)
