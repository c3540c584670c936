"""Where in a capture site its cells come to rest. The shares were chosen by eye."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator

from cellsight.core.arrays import Array
from cellsight.core.chip import geometry
from cellsight.core.chip.geometry import AXIS, CROP, TRAP
from cellsight.simulation.pictures.cells import Body
from cellsight.simulation.pictures.shading import CROP_X, CROP_Y

# The top of the trap's notch, and the wall that the notch is cut into.
NOTCH_TOP, TRAP_WALL = 181.3, 188.0
_FIRST_PLACES = {"trap": 0.78, "behind debris": 0.09, "trap wall": 0.07, "channel": 0.06}
_LATER_PLACES = {"touching": 0.38, "trap wall": 0.19, "channel": 0.43}
# In the ratio that single cells have, or the look would give a hidden cell away.
_BRIGHT_LOOKS = {"spot": 0.67, "dot": 0.33}

# The shares of the ways in which several cells may lie: apart, mass, ball or stacked.
Arrangements = dict[str, float]
# A rendered chip has no stacked cells, so that its picture can show all that its truth says.
ON_A_CHIP: Arrangements = {"apart": 0.79, "mass": 0.21}


@dataclass(frozen=True)
class Placed:
    """A site's cells: those that show their own outline, and those of one lumpy mass."""

    separate: list[Body]
    mass: list[Body]
    # The outline of a mass that has rounded up. Without one, a mass follows its cells' outlines.
    ball: Body | None = None
    # Cells that count and aren't drawn, because another covers them.
    hidden: tuple[Body, ...] = ()


def _pick(rng: Generator, shares: dict[str, float]) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


@cache
def _channel_places() -> tuple[Array, Array]:
    """(y, x) of the channel's pixels beside the central island, and of all its pixels."""
    from_wall = geometry.crop_wall_distance()
    inner = (np.minimum(CROP_X, CROP_Y) > 8) & (np.maximum(CROP_X, CROP_Y) < CROP - 9)
    # The lower pads' outer ends glint like cells, and the flow leaves no cells there.
    glints = (np.abs(CROP_X - AXIS) > 95) & (CROP_Y > 172)
    channel = (from_wall > 0.8) & inner & ~glints
    near_island = (np.abs(CROP_X - AXIS) < 92) & (CROP_Y > 30) & (CROP_Y < 200)
    return np.argwhere(channel & near_island & (from_wall < 5)), np.argwhere(channel)


def in_trap(rng: Generator, radius: float, look: str = "") -> Body:
    return Body(
        AXIS + rng.normal(0, 0.9), NOTCH_TOP + 1 + radius * rng.uniform(0.7, 1.1), radius, look
    )


def on_trap_wall(rng: Generator, radius: float) -> Body:
    along = rng.choice([-1, 1]) * (7 + rng.exponential(14) % 70)
    return Body(AXIS + along, TRAP_WALL + radius * rng.uniform(0.4, 1.1), radius)


def in_channel(rng: Generator, radius: float) -> Body:
    beside_island, anywhere = _channel_places()
    places = beside_island if rng.random() < 0.6 else anywhere
    y, x = places[rng.integers(len(places))]
    # A cell that the trap didn't hold is often a small one.
    return Body(float(x), float(y), max(radius * rng.uniform(0.45, 1), 2.6))


def _beside(rng: Generator, other: Body, radius: float, apart: float, look: str = "") -> Body:
    """Below or beside ``other``, at ``apart`` times the distance at which the two would touch."""
    angle = rng.uniform(0.05, np.pi - 0.05)
    distance = (other.radius + radius) * apart
    return Body(
        other.x + distance * np.cos(angle), other.y + distance * np.sin(angle), radius, look
    )


def _fits(cell: Body, others: list[Body], least_apart: float) -> bool:
    on_crop = min(cell.x, cell.y) > 6 and max(cell.x, cell.y) < CROP - 7
    return on_crop and all(
        np.hypot(cell.x - other.x, cell.y - other.y) >= least_apart * (cell.radius + other.radius)
        for other in others
    )


def _radius(rng: Generator, typical: float) -> float:
    return float(np.clip(typical * rng.lognormal(0, 0.18), 3.5, 9))


def _mass(rng: Generator, n_cells: int, typical: float) -> list[Body]:
    typical = float(np.clip(typical, 5.8, 6.8))
    cells = [in_trap(rng, _radius(rng, typical))]
    while len(cells) < n_cells:
        other = cells[rng.integers(len(cells))]
        cell = _beside(rng, other, _radius(rng, typical), rng.uniform(0.6, 1))
        if _fits(cell, cells, 0.6):
            cells.append(cell)
    return cells


def _ball(rng: Generator, n_cells: int) -> Placed:
    """A mass that is as round as one cell but larger, with a lump for each of its cells."""
    ball = in_trap(rng, rng.uniform(8.5, 10.5) + 0.8 * (n_cells - 2))
    evenly = np.linspace(0, 2 * np.pi, n_cells, endpoint=False)
    angles = evenly + rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.25, n_cells)
    reach, radius = 0.45 * ball.radius, 0.7 * ball.radius
    cells = [Body(ball.x + reach * np.cos(a), ball.y + reach * np.sin(a), radius) for a in angles]
    return Placed([], cells, ball)


def _stacked(rng: Generator) -> tuple[Body, Body]:
    """A small, bright cell in the trap, and the one that it hides. The two look just like one."""
    above = in_trap(rng, rng.uniform(3.8, 5.5), _pick(rng, _BRIGHT_LOOKS))
    return above, replace(above, y=above.y - 1)


def _next_cell(rng: Generator, radius: float, others: list[Body]) -> Body:
    place = _pick(rng, _LATER_PLACES if others else _FIRST_PLACES)
    if place == "touching":
        return _beside(rng, others[rng.integers(len(others))], radius, rng.uniform(0.85, 1.25))
    if place == "behind debris":
        small = min(radius, 5)
        return _beside(rng, Body(*TRAP, 4), small, rng.uniform(0.7, 1.1))
    if place == "trap":
        return in_trap(rng, radius)
    return on_trap_wall(rng, radius) if place == "trap wall" else in_channel(rng, radius)


def place_cells(rng: Generator, n_cells: int, arrangements: Arrangements) -> Placed:
    typical = rng.triangular(3.8, 5, 7.5)
    arrangement = _pick(rng, arrangements) if n_cells > 1 else "apart"
    if arrangement == "mass":
        return Placed([], _mass(rng, n_cells, typical))
    if arrangement == "ball":
        return _ball(rng, n_cells)
    cells: list[Body] = []
    hidden: tuple[Body, ...] = ()
    if arrangement == "stacked":
        above, below = _stacked(rng)
        cells, hidden = [above], (below,)
    while len(cells) + len(hidden) < n_cells:
        cell = _next_cell(rng, _radius(rng, typical), cells)
        if _fits(cell, cells, 0.85):
            cells.append(cell)
    return Placed(cells, [], hidden=hidden)
