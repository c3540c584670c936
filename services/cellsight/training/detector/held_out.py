"""Whether fine-tuning helped, judged by the calls at the crops that each network held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from cellsight.core.arrays import Array
from cellsight.core.inference import Networks
from cellsight.evaluation.detector.calls import detect_all, true_calls, voted_calls
from cellsight.ingest.pictures.crop_sets import LabelledCrop
from cellsight.models.detector.bundle import Detector
from cellsight.training.checkpoints import device
from cellsight.training.detector.network import CellDetector


@dataclass(frozen=True)
class HeldOut:
    """How many crops were held out, and how many were called right before and after fine-tuning."""

    crops: int = 0
    right_before: int = 0
    right_after: int = 0

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            self.crops + other.crops,
            self.right_before + other.right_before,
            self.right_after + other.right_after,
        )

    def in_words(self, start: str) -> str:
        figures = (
            f"Its networks get {self.right_after:,} of {self.crops:,} calls right on crops that "
            f"they held out, and those of {start} get {self.right_before:,}."
        )
        if self.right_after >= self.right_before:
            return figures
        return f"Warning: it is worse than {start}. {figures} Keep {start}, or label more crops."


@dataclass(frozen=True)
class _InTorch:
    """Runs a network that is in no bundle yet, on the device that trains it."""

    module: CellDetector

    @torch.no_grad()
    def run(self, bundle: Networks, network: str, rows: Array) -> list[Array]:
        module = self.module.to(device()).eval()
        batches = torch.split(torch.from_numpy(rows).to(device()), bundle.manifest.batch_size)
        outputs = zip(*map(module, batches), strict=True)
        return [torch.cat(output).cpu().numpy() for output in outputs]


def n_right(
    network: CellDetector,
    like: Detector,
    crops: Sequence[LabelledCrop],
    *,
    input_size: int,
    threshold: float,
) -> int:
    """How many of ``crops`` this network alone calls right, as a member of a detector ``like`` that."""
    alone = {"networks": like.manifest.networks[:1], "input_size": input_size}
    detector = replace(like, manifest=like.manifest.model_copy(update=alone))
    calls = voted_calls(detect_all(detector, _InTorch(network), crops), threshold)
    return sum(call == true for call, true in zip(calls, true_calls(crops), strict=True))
