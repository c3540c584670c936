"""What lies in a capture site and is no cell, by the ImageDoubler authors' way of counting.

Light is in grey levels above the ground, as for cells. ``x`` and ``y`` count from the object's centre.
"""

import numpy as np
from numpy.random import Generator

from cellsight.core.arrays import Array
from cellsight.simulation.pictures.cells import Drawn, with_halo
from cellsight.simulation.pictures.shading import bell, facing, outside_outline, step, texture


def draw_ghost(rng: Generator, x: Array, y: Array, radius: float) -> Drawn:
    """What a burst cell leaves: a dim, flat body with a soft edge, at times smeared to one side."""
    outside = outside_outline(rng, x / rng.uniform(1, 1.25), y, radius)
    body = step(-outside, rng.uniform(0.9, 1.8))
    edge = bell(outside + 0.6, rng.uniform(0.8, 1.8))
    light = body * rng.uniform(8, 56) + edge * rng.uniform(4, 30)
    if radius > 5.5 and rng.random() < 0.45:
        side = facing(x, y, rng.normal(np.pi / 2, 0.9), rng.uniform(1, 3))
        light += bell(outside + 1.5, rng.uniform(1.6, 2.6)) * side * rng.uniform(15, 55)
    light *= 1 + rng.uniform(0.04, 0.16) * texture(rng, x.shape, rng.uniform(0.8, 2.2))
    return with_halo(rng, light, outside, strength=rng.uniform(0.1, 0.6))


def draw_plug(rng: Generator, x: Array, y: Array) -> Drawn:
    """A scrap that fills the trap's notch, and doesn't bulge out of it as a cell does."""
    half_height = rng.uniform(2, 3.6)
    body = step(half_height - np.hypot(x / rng.uniform(1.3, 2.1), y), rng.uniform(0.9, 1.8))
    knot = bell(np.hypot(x - rng.normal(0, 1), y - rng.normal(0, 0.8)), rng.uniform(1.1, 2.2))
    light = body * rng.uniform(25, 85) + knot * rng.uniform(0, 60)
    light *= 1 + rng.uniform(0.05, 0.22) * texture(rng, x.shape, 0.9)
    return Drawn(light, body * rng.uniform(0, 0.8))


def dust_light(rng: Generator, x: Array, y: Array, *, bright: bool) -> Array:
    """A speck in focus, a dim disc out of focus, or a dark fleck."""
    distance = np.hypot(x, y)
    kind = rng.choice(["speck", "disc", "fleck"], p=[0.55, 0.35, 0.1])
    if kind == "fleck":
        return bell(distance, rng.uniform(1, 2.5)) * -rng.uniform(10, 35)
    # Most dust on real blocks is faint. Few of them have a grain that could pass for a small cell.
    strength = rng.beta(1, 4)
    if kind == "speck":
        widest, brightest = (1.9, 170.0) if bright else (1.15, 85.0)
        return bell(distance, rng.uniform(0.6, widest)) * (12 + strength * (brightest - 12))
    radius = rng.uniform(2, 7)
    # Defocus spreads the same light over a wider disc.
    brightest = 45 if bright else 130 / radius
    disc = step(radius - distance, 1.2) + bell(radius - distance, 1) * rng.uniform(0, 0.8)
    return disc * (4 + strength * (brightest - 4))
