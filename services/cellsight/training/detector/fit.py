"""Fits one detector network, keeping the weights with the lowest validation loss."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from cellsight.core.arrays import Array, Floats
from cellsight.ingest.pictures.crop_sets import LabelledCrop
from cellsight.training.checkpoints import Checkpoints, device
from cellsight.training.detector.crops import Augmentation, augment, choose_focus
from cellsight.training.detector.network import CellDetector, standardise


@dataclass(frozen=True)
class Epoch:
    learning_rate: float
    batch_size: int
    n_crops: int
    frozen_backbone: bool = False
    # Whether it shows a window of each crop, which is ten times as fast as showing all of it.
    in_windows: bool = False


def compact_schedule(
    n_epochs: int, n_crops: int, peak_rate: float, share_in_windows: float
) -> list[Epoch]:
    """The rate falls along a cosine, through epochs of windows and then at least one of whole crops.

    Windows teach what a cell looks like. Only whole crops teach how often such a look is no cell.
    """
    angles = np.linspace(0, math.pi, n_epochs)
    rates = (peak_rate * (0.51 + 0.49 * np.cos(angles))).tolist()
    n_in_windows = min(int(share_in_windows * n_epochs), n_epochs - 1)
    n_windows = min(4 * n_crops, 3200)
    in_windows = [Epoch(rate, 16, n_windows, in_windows=True) for rate in rates[:n_in_windows]]
    return in_windows + [Epoch(rate, 4, min(n_crops, 800)) for rate in rates[n_in_windows:]]


def paper_schedule(n_epochs: int, n_crops: int) -> list[Epoch]:
    """A third of the epochs with the backbone frozen, then the rest at half the rate and batch."""
    n_frozen = n_epochs // 3
    frozen = [Epoch(1e-4 * 0.96**i, 16, n_crops, frozen_backbone=True) for i in range(n_frozen)]
    thawed = [Epoch(5e-5 * 0.96**i, 8, n_crops) for i in range(n_epochs - n_frozen)]
    return frozen + thawed


def _standardised(crops: Sequence[LabelledCrop]) -> Array:
    return standardise(torch.from_numpy(np.stack([crop.pixels for crop in crops]))).numpy()


def _loss(
    network: CellDetector, images: Array, boxes: Sequence[Floats], *, in_windows: bool = False
) -> Tensor:
    on_device = [torch.from_numpy(own).to(device()) for own in boxes]
    return network.loss(torch.from_numpy(images).to(device()), on_device, in_windows=in_windows)


def _batch_loss(
    network: CellDetector,
    rng: Generator,
    batch: Sequence[LabelledCrop],
    how: Augmentation,
    *,
    in_windows: bool,
) -> Tensor:
    if not in_windows:
        how = replace(how, window=len(batch[0].pixels))
    shown = [
        augment(rng, image, crop.boxes, choose_focus(rng, crop, how.cell_side), how)
        for image, crop in zip(_standardised(batch), batch, strict=True)
    ]
    windows, boxes = zip(*shown, strict=True)
    return _loss(network, np.stack(windows), boxes, in_windows=in_windows)


@torch.no_grad()
def _validation_loss(network: CellDetector, crops: Sequence[LabelledCrop]) -> float:
    # torchvision gives losses only in training mode, where batch norms must not learn from these.
    for module in network.train().modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()
    torch.manual_seed(0)
    losses = []
    for start in range(0, len(crops), 4):
        batch = crops[start : start + 4]
        boxes = [crop.boxes.astype(np.float32) for crop in batch]
        losses.append(_loss(network, _standardised(batch), boxes).item())
    return float(np.mean(losses))


def _train_epoch(
    network: CellDetector,
    optimiser: torch.optim.Optimizer,
    crops: Sequence[LabelledCrop],
    epoch: Epoch,
    how: Augmentation,
    rng: Generator,
    *,
    is_first: bool,
) -> None:
    torch.manual_seed(int(rng.integers(2**31)))
    network.train().rcnn.backbone.requires_grad_(not epoch.frozen_backbone)
    order = np.resize(rng.permutation(len(crops)), epoch.n_crops)
    for step, start in enumerate(range(0, len(order), epoch.batch_size)):
        warm_up = min((step + 1) / 50, 1) if is_first else 1
        optimiser.param_groups[0]["lr"] = epoch.learning_rate * warm_up
        batch = [crops[i] for i in order[start : start + epoch.batch_size]]
        optimiser.zero_grad()
        loss = _batch_loss(network, rng, batch, how, in_windows=epoch.in_windows)
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()


def fit_detector(
    network: CellDetector,
    training: Sequence[LabelledCrop],
    validation: Sequence[LabelledCrop],
    *,
    schedule: Sequence[Epoch],
    augmentation: Augmentation,
    seed: int,
    checkpoints: Checkpoints,
    on_epoch: Callable[[int], None],
) -> float:
    """Train in place and return the best validation loss.

    Each epoch is seeded on its own, so a resumed training ends with the same weights.
    """
    network.to(device())
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    state = checkpoints.load(f"detector{seed}") or {"epochs": 0, "loss": math.inf}
    if state["epochs"]:
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
    for number, epoch in enumerate(schedule):
        if number >= state["epochs"]:
            rng = np.random.default_rng([seed, number])
            _train_epoch(
                network, optimiser, training, epoch, augmentation, rng, is_first=number == 0
            )
            loss = math.inf if epoch.in_windows else _validation_loss(network, validation)
            if loss < state["loss"]:
                state |= {"loss": loss, "best": copy.deepcopy(network.state_dict())}
            state |= {
                "epochs": number + 1,
                "network": network.state_dict(),
                "optimiser": optimiser.state_dict(),
            }
            checkpoints.save(f"detector{seed}", state)
        on_epoch(number + 1)
    network.load_state_dict(state["best"])
    return float(state["loss"])
