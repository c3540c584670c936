"""How cells look under phase contrast.

Light is in grey levels above the ground, in a picture whose channel walls have about 60. The ranges
were chosen by eye, beside real crops of the ImageDoubler paper's first chip.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy import special

from cellsight.core.arrays import Array
from cellsight.simulation.pictures.shading import bell, facing, outside_outline, step, texture


@dataclass(frozen=True)
class Body:
    """A round object: its centre and radius in crop pixels."""

    x: float
    y: float
    radius: float
    # One of `LOOKS`, or blank for any that suits its size.
    look: str = ""


@dataclass(frozen=True)
class Drawn:
    """The light that an object adds, and the share of the light behind it that it hides."""

    light: Array
    hides: Array


@dataclass(frozen=True)
class _Shape:
    """Pixels around a cell's centre, and how far each lies outside its outline."""

    x: Array
    y: Array
    radius: float
    outside: Array
    grain: Array

    @property
    def body(self) -> Array:
        return step(-self.outside, 0.8)

    def rim(self, rng: Generator) -> Array:
        return bell(self.outside + 0.8, rng.uniform(0.7, 1.3))


def _dot(rng: Generator, shape: _Shape) -> Array:
    """A small round cell refracts as a bright dot."""
    inset = rng.uniform(0.3, 0.35 * shape.radius + 0.3)
    core = step(-shape.outside - inset, rng.uniform(0.6, 1.3))
    return core * rng.uniform(60, 200) * (1 + rng.uniform(0, 0.25) * shape.grain)


def _ring(rng: Generator, shape: _Shape) -> Array:
    uneven = 1 + rng.uniform(0.1, 0.45) * texture(rng, shape.x.shape, 1.4)
    return shape.rim(rng) * rng.uniform(50, 140) * uneven


def _disc(rng: Generator, shape: _Shape) -> Array:
    """The dimmest kind of cell. Its granules tell it from a ghost."""
    granules = np.maximum(shape.grain - 0.2, 0) * rng.uniform(14, 45)
    light: Array = shape.body * (rng.uniform(15, 65) + granules)
    return light + shape.rim(rng) * rng.uniform(0, 40)


def _lump(rng: Generator, x: Array, y: Array, radius: float, direction: float) -> Array:
    """A bright spot in a body, anywhere from near its centre to its edge."""
    reach = radius * rng.uniform(0.15, 0.95)
    distance = np.hypot(x - reach * np.cos(direction), y - reach * np.sin(direction))
    return step(rng.uniform(1.4, 0.4 * radius + 1.1) - distance, 1.1) * rng.uniform(55, 170)


def _spot(rng: Generator, shape: _Shape) -> Array:
    """A dim body with one bright spot, which is no second cell."""
    spot = _lump(rng, shape.x, shape.y, shape.radius, rng.normal(np.pi / 2, 1.2))
    # The spot's own phase ring darkens the body around it.
    shadow = cv2.GaussianBlur(spot.astype(np.float32), (0, 0), 2) * rng.uniform(0, 0.7)
    light: Array = 1.25 * spot * (1 + rng.uniform(0, 0.2) * shape.grain) - shadow
    return light + shape.rim(rng) * rng.uniform(0, 40)


def _crescent(rng: Generator, shape: _Shape) -> Array:
    lit = facing(shape.x, shape.y, rng.normal(np.pi / 2, 1.2), rng.uniform(1, 4))
    uneven = 1 + rng.uniform(0, 0.35) * texture(rng, shape.x.shape, 1.4)
    return shape.rim(rng) * (rng.uniform(15, 60) + lit * rng.uniform(90, 220)) * uneven


def _lumpy(rng: Generator, shape: _Shape) -> Array:
    """One cell can be as uneven as a mass of several, which then only its size gives away."""
    directions = rng.uniform(0, 2 * np.pi, 2)
    first, second = (_lump(rng, shape.x, shape.y, shape.radius, way) for way in directions)
    light: Array = np.maximum(first, second * rng.uniform(0.2, 0.6)) * shape.body
    return light + shape.rim(rng) * rng.uniform(10, 60) * (1 + 0.3 * shape.grain)


LOOKS = {
    "dot": _dot,
    "ring": _ring,
    "disc": _disc,
    "spot": _spot,
    "crescent": _crescent,
    "lumpy": _lumpy,
}


def _any_look(rng: Generator, radius: float) -> str:
    if radius < 3.8:
        return "dot"
    if radius < 5.5:
        return str(rng.choice(["dot", "ring", "disc", "disc", "spot", "spot", "crescent", "lumpy"]))
    if radius < 7:
        return str(rng.choice(["ring", "disc", "spot", "spot", "crescent", "lumpy"]))
    return str(rng.choice(["ring", "disc", "spot", "crescent"]))


def with_halo(rng: Generator, light: Array, outside: Array, strength: float = 1.0) -> Drawn:
    """Phase contrast draws a dark line around an object, and a glow around that."""
    dark_line = bell(outside - 0.6, 0.7) * max(rng.uniform(-12, 28), 0)
    glow = bell(outside - 1.5, rng.uniform(1.5, 3.2)) * step(outside, 1.0) * rng.uniform(8, 38)
    hides = step(1 - outside, 1.2) * rng.uniform(0.4, 1)
    return Drawn(light + strength * (glow - dark_line), hides)


def draw_cell(rng: Generator, x: Array, y: Array, cell: Body) -> Drawn:
    """One cell, on pixels whose ``x`` and ``y`` count from its centre."""
    # The flow presses a cell a little flat against the wall that holds it.
    squeeze = rng.uniform(0.97, 1.2)
    outside = outside_outline(rng, x / squeeze, y * squeeze, cell.radius)
    shape = _Shape(x, y, cell.radius, outside, texture(rng, x.shape, rng.uniform(0.7, 1.4)))
    cytoplasm = shape.body * rng.uniform(25, 68) * (1 + rng.uniform(0.1, 0.35) * shape.grain)
    look = LOOKS[cell.look or _any_look(rng, cell.radius)]
    return with_halo(rng, cytoplasm + look(rng, shape), outside)


def draw_mass(
    rng: Generator, x: Array, y: Array, cells: Sequence[Body], ball: Body | None = None
) -> Drawn:
    """Cells pressed into one lumpy mass with one outline. ``x`` and ``y`` are the crop's own."""
    outsides = [outside_outline(rng, x - cell.x, y - cell.y, cell.radius) for cell in cells]
    # A soft minimum fills the waists between the cells.
    softness = rng.uniform(0.5, 2)
    outside = -softness * special.logsumexp(-np.stack(outsides) / softness, axis=0) + 0.3 * softness
    if ball:
        outside = outside_outline(rng, x - ball.x, y - ball.y, ball.radius)
    body = step(-outside, 0.9)
    mottling = 1 + rng.uniform(0.2, 0.5) * texture(rng, x.shape, rng.uniform(1, 2))
    rim = bell(outside + 1, rng.uniform(0.8, 1.6))
    light = (body * rng.uniform(25, 65) + rim * rng.uniform(5, 55)) * mottling
    for cell, own_outside in zip(cells, outsides, strict=True):
        lump = _lump(rng, x - cell.x, y - cell.y, cell.radius, rng.uniform(0, 2 * np.pi))
        own_rim = bell(own_outside + 0.8, 0.9) * rng.uniform(-12, 25)
        light = light + (lump * rng.uniform(0.25, 1) + own_rim) * body
    return with_halo(rng, light, outside)
