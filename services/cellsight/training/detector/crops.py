"""The augmented windows of labelled crops that a detector learns from."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from cellsight.core.arrays import Array, Floats, Pixels
from cellsight.ingest.pictures.crop_sets import LabelledCrop

# The share of windows that are put on a labelled cell, so that dim cells are shown too.
_ON_A_CELL = 0.15


@dataclass(frozen=True)
class Augmentation:
    """The paper's three augmentations: a change of aspect, a change of scale and a flip.

    ``window`` is the side of the part that is shown. A small window around the cells trains a
    convolutional network several times faster than the whole, mostly empty, crop.
    """

    aspect_jitter: float
    scale: tuple[float, float]
    window: int
    cell_side: float


def augment(
    rng: Generator, image: Array, boxes: Floats, focus: Floats, how: Augmentation
) -> tuple[Array, Floats]:
    """A window of a standardised image that holds ``focus``, and the boxes centred within it."""
    aspect = np.sqrt(np.divide(*rng.uniform(1 - how.aspect_jitter, 1 + how.aspect_jitter, 2)))
    zoom = rng.uniform(*how.scale) * np.array([aspect * rng.choice([-1, 1]), 1 / aspect])
    extent = zoom * image.shape[::-1]
    shift = rng.uniform(0.15, 0.85, 2) * how.window - zoom * focus
    # Keep the window on the image, or the image in the window if it is the smaller.
    flush = np.stack([-np.minimum(extent, 0), how.window - np.maximum(extent, 0)])
    shift = np.clip(shift, flush.min(axis=0), flush.max(axis=0))
    move = np.column_stack([np.diag(zoom), shift + (zoom - 1) / 2])
    window = cv2.warpAffine(image, move, (how.window, how.window), flags=cv2.INTER_CUBIC)
    corners = boxes.reshape(-1, 2, 2) * zoom + shift
    shown = ((corners.mean(axis=1) > 0) & (corners.mean(axis=1) < how.window)).all(axis=1)
    moved = np.sort(corners[shown], axis=1).reshape(-1, 4).clip(0, how.window)
    return window, moved.astype(np.float32)


def _any_blob(rng: Generator, pixels: Pixels, cell_side: float) -> Floats:
    """x and y of a place, drawn as often as it looks like a spot. A wall is a line, and no spot."""
    step = max(cell_side / 4, 1)
    small = cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 0.7)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    # The Hessian's lesser curvature is large only where the light falls off on all sides.
    roundness = np.abs(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    running = np.cumsum(np.maximum(roundness, 1e-3) ** 2)
    y, x = np.unravel_index(np.searchsorted(running, rng.random() * running[-1]), small.shape)
    return np.array([(x + 0.5) * step, (y + 0.5) * step])


def choose_focus(rng: Generator, crop: LabelledCrop, cell_side: float) -> Floats:
    """x and y of something in the crop that is worth a window, where a cell has ``cell_side``.

    It is mostly chosen by its look. Windows that are chosen by their labels show a cell far more
    often than the dust that looks just like it, and teach a network that all such dust is a cell.
    """
    if len(crop.boxes) and rng.random() < _ON_A_CELL:
        centre: Floats = crop.boxes[rng.integers(len(crop.boxes))].reshape(2, 2).mean(axis=0)
        return centre
    return _any_blob(rng, crop.pixels, cell_side)
