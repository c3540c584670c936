"""Which genes a trained network goes by for each class."""

import numpy as np
import torch

from cellsight.arrays import Floats, Pixels
from cellsight.training.annotator_network import CellClassifier
from cellsight.training.checkpoints import device


def explain(network: CellClassifier, images: Pixels, kind: int) -> tuple[Floats, Floats]:
    """Two maps (side, side) for cells of one class: input attribution, and Grad-CAM from 0 to 1.

    Attribution is gradient times input where the gene is raised, so it names markers and not genes
    whose absence counts. Grad-CAM is the paper's method, and can't be finer than the last feature map.
    """
    attribution, activation = np.zeros((2, *images.shape[1:]))
    for part in torch.from_numpy(images).split(8 if images.shape[1] > 64 else 256):
        x = network.eval().centred(part.to(device())).requires_grad_()
        features = network.body.forward_features(x)
        logits = network.body.from_features(x, features)
        margin = (logits[:, kind] - logits.mean(dim=1)).sum()
        by_input, by_feature = torch.autograd.grad(margin, (x, features), materialize_grads=True)
        attribution += (by_input * x.clamp(min=0)).sum(dim=(0, 1)).detach().cpu().numpy()
        cam = (by_feature.mean(dim=(2, 3), keepdim=True) * features).sum(dim=1, keepdim=True).relu()
        cam = torch.nn.functional.interpolate(cam, images.shape[1:], mode="bilinear")
        activation += cam.sum(dim=(0, 1)).detach().cpu().numpy()
    return attribution / len(images), (activation - activation.min()) / max(
        np.ptp(activation), 1e-12
    )
