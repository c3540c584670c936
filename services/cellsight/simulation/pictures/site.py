"""Renders one C1 HT capture site with known cells."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from cellsight.core.arrays import Array, Floats, Pixels
from cellsight.core.chip import geometry
from cellsight.core.chip.geometry import CROP, TRAP
from cellsight.simulation.pictures import placement
from cellsight.simulation.pictures.cells import Body, Drawn, draw_cell, draw_mass
from cellsight.simulation.pictures.debris import draw_ghost, draw_plug, dust_light
from cellsight.simulation.pictures.placement import Arrangements
from cellsight.simulation.pictures.shading import CROP_X, CROP_Y, around, bell, step, texture

# From pixel centres to pixel edges, and a pixel more on each side.
_BOX_MARGIN = np.array([-0.5, -0.5, 1.5, 1.5], np.float32)
# In the picture's own pixels.
_MOST_CAMERA_BLUR = 0.7


@dataclass(frozen=True)
class Optics:
    """What the microscope and the chip share across a snapshot."""

    ground: float
    wall: float
    halo: float
    defocus: float
    pad_fill: float
    pad_rim: float
    pad_offset: tuple[float, float]

    @staticmethod
    def random(rng: Generator) -> "Optics":
        # With the focus on the valve layer the pads become bright outlines and the walls spread.
        on_valves = rng.random() < 0.3
        return Optics(
            ground=rng.uniform(28, 50),
            wall=rng.uniform(38, 80),
            halo=rng.uniform(10, 50) if on_valves else rng.uniform(8, 26),
            defocus=rng.uniform(0.6, 2.2) if on_valves else rng.exponential(0.35) % 1.5,
            pad_fill=rng.uniform(8, 36),
            pad_rim=rng.uniform(40, 120) if on_valves else rng.uniform(12, 45),
            pad_offset=(rng.uniform(-10, 20), rng.uniform(-7, 9)),
        )


def _walls(rng: Generator, optics: Optics) -> Array:
    distance = geometry.crop_wall_distance() + rng.uniform(-0.4, 0.4)
    width = math.hypot(rng.uniform(0.75, 1.1), 0.6 * optics.defocus)
    line = bell(distance, width) * (0.85 / width) ** 0.8
    # Out of focus, a wall splits into two lines.
    line += bell(distance + 2.5, 0.9) * min(optics.defocus, 1) * rng.uniform(0, 0.3)
    halo = bell(distance - rng.uniform(1, 3), rng.uniform(2.2, 3.2) + optics.defocus)
    walls: Array = line * optics.wall + halo * optics.halo + step(distance, 1) * rng.uniform(1, 8)
    return walls


def _add_pads(rng: Generator, light: Array, walls: Array, optics: Optics) -> None:
    sharpness = rng.uniform(0.8, 2.2)
    corner = rng.uniform(4, 9)
    glow = rng.uniform(0, 110)
    # Under a pad a wall mostly loses its light, and shows as a dark seam between two soft glows.
    wall_change = rng.uniform(-1, 0.1)
    seam = rng.uniform(-1.5, 1.5)
    seam_glow = rng.uniform(0, 35)
    for pad_x, pad_y in geometry.PADS:
        dx, dy = np.add(optics.pad_offset, rng.normal(0, 0.7, 2))
        at, x, y = around(pad_x + dx, pad_y + dy, 42)
        inside = geometry.box_distance(x, y, geometry.PAD_HALF_SIZE, corner)
        pad = step(inside, 2) * optics.pad_fill + bell(inside - 4, 2.5) * rng.uniform(0, 16)
        pad += bell(inside, sharpness) * optics.pad_rim - bell(inside - 2, 0.8) * rng.uniform(0, 25)
        # The channel under a pad bends its light into upright bands and soft patches.
        for _ in range(rng.poisson(2.5)):
            band = bell(x - rng.uniform(-28, 28), rng.uniform(0.9, 3.5))
            band = band * bell(y - rng.normal(0, 2), rng.uniform(4, 14))
            pad += band * step(inside - 2, 1.5) * rng.uniform(-18, 36)
        light[at] += pad + walls[at] * step(inside, 2) * wall_change
        # Walls cut a pad into dark-edged compartments, of which the small ones glow like a cell.
        wall = geometry.crop_wall_distance()[at]
        compartments = step(inside - 2.5, 0.8) * (1 - bell(wall + seam, 1.2))
        edges = 1 - cv2.GaussianBlur(compartments.astype(np.float32), (0, 0), rng.uniform(2.5, 5))
        light[at] += glow * (compartments * edges - 0.15 * step(inside - 1, 1))
        light[at] -= bell(wall + seam, 0.7) * step(inside, 1) * rng.uniform(0, 0.35) * glow
        light[at] += bell(wall, 4.5) * compartments * seam_glow
        light[at] += step(inside, 2) * texture(rng, x.shape, 1.3) * rng.uniform(0, 4)
        # Where a lower pad's end crosses the outer wall it glints, too.
        if pad_y > TRAP[1]:
            outer_end = step(x * np.sign(pad_x - geometry.AXIS) - 18, 2)
            glint = bell(inside - 1, 2.5) * walls[at] * rng.uniform(0, 0.7)
            light[at] += outer_end * (glint + step(-wall, 1) * compartments * rng.uniform(0, 55))


def _add_slit(rng: Generator, light: Array, optics: Optics) -> None:
    at, x, y = around(*geometry.SLIT, 18)
    inside = geometry.box_distance(x, y, (rng.uniform(1.3, 2.0), rng.uniform(4.8, 5.8)), 0.8)
    brightness = rng.uniform(130, 260) / (1 + 0.6 * optics.defocus)
    light[at] += step(inside, 0.5 + 0.7 * optics.defocus) * brightness
    light[at] += bell(np.minimum(inside, 0), 2 + optics.defocus) * rng.uniform(5, 22)
    at, x, y = around(TRAP[0], TRAP[1] + 1.5, 12)
    light[at] -= bell(np.hypot(x / 1.3, y), 2.6) * optics.halo * rng.uniform(0.4, 1)


def _add_dust(rng: Generator, light: Array) -> None:
    for _ in range(rng.poisson(rng.choice([1.5, 8]))):
        column, row = rng.uniform(0, CROP - 1, 2)
        at, x, y = around(column, row, 11)
        outside_channel = geometry.crop_wall_distance()[int(row), int(column)] < -4
        light[at] += dust_light(rng, x, y, bright=bool(outside_channel))


class _Objects:
    """The cells and debris of a site, each laid over the earlier ones and over the chip."""

    def __init__(self) -> None:
        self.light = np.zeros((CROP, CROP), np.float32)
        self.chip_showing = np.ones((CROP, CROP), np.float32)

    def add(self, at: tuple[slice, slice], drawn: Drawn) -> None:
        # The trap's wall is thin, and a cell blots it out. Pads and thick walls shine through.
        opacity = np.where(np.abs(CROP_Y[at] - TRAP[1]) > 25, 0.3, 1)
        self.chip_showing[at] *= 1 - drawn.hides * opacity
        self.light[at] = self.light[at] * (1 - 0.7 * drawn.hides) + drawn.light


def _add_ghost(rng: Generator, objects: _Objects, ghost: Body) -> None:
    at, x, y = around(ghost.x, ghost.y, 1.6 * ghost.radius + 10)
    objects.add(at, draw_ghost(rng, x, y, ghost.radius))


def _add_debris(rng: Generator, objects: _Objects, cells: list[Body]) -> None:
    """Of nine empty traps on real blocks, two hold a ghost and two a plug."""
    trap_is_free = all(np.hypot(c.x - TRAP[0], c.y - TRAP[1]) > c.radius + 1 for c in cells)
    in_trap = rng.choice(["ghost", "plug", "nothing"], p=[0.25, 0.25, 0.5])
    if trap_is_free and in_trap == "ghost":
        _add_ghost(rng, objects, placement.in_trap(rng, rng.uniform(4.5, 9.5)))
    if trap_is_free and in_trap == "plug":
        at, x, y = around(TRAP[0] + rng.normal(0, 1), rng.uniform(183.5, 186), 14)
        objects.add(at, draw_plug(rng, x, y))
    if rng.random() < 0.03:
        place = placement.on_trap_wall if rng.random() < 0.5 else placement.in_channel
        _add_ghost(rng, objects, place(rng, rng.uniform(5, 8.5)))


def site_light(
    rng: Generator, n_cells: int, optics: Optics, arrangements: Arrangements = placement.ON_A_CHIP
) -> tuple[Array, Floats]:
    """A site's light above the ground, (252, 252), and its cells' boxes as (left, top, right, bottom)."""
    walls = _walls(rng, optics)
    light = walls.astype(np.float32)
    # The supply channel passes over the top of the site.
    light += step(rng.uniform(6, 20) - CROP_Y[:, :1], 3) * rng.uniform(4, 24)
    _add_pads(rng, light, walls, optics)
    _add_slit(rng, light, optics)
    _add_dust(rng, light)

    placed = placement.place_cells(rng, n_cells, arrangements)
    cells = [*placed.separate, *placed.mass, *placed.hidden]
    objects = _Objects()
    _add_debris(rng, objects, cells)
    for cell in placed.separate:
        at, x, y = around(cell.x, cell.y, 1.3 * cell.radius + 10)
        objects.add(at, draw_cell(rng, x, y, cell))
    if placed.mass:
        at, _, _ = around(*TRAP, 50)
        objects.add(at, draw_mass(rng, CROP_X[at], CROP_Y[at], placed.mass, placed.ball))
    blurred = cv2.GaussianBlur(objects.light, (0, 0), 0.35 + 0.4 * optics.defocus)
    boxes = [(c.x - c.radius, c.y - c.radius, c.x + c.radius, c.y + c.radius) for c in cells]
    corners = np.array(boxes, np.float32).reshape(-1, 4) + _BOX_MARGIN
    return light * objects.chip_showing + blurred, corners


def render_site(
    rng: Generator, n_cells: int, arrangements: Arrangements = placement.ON_A_CHIP
) -> tuple[Pixels, Floats]:
    """A crop as ingest would cut it from some chip at some magnification, and its cells' boxes."""
    optics = Optics.random(rng)
    light, boxes = site_light(rng, n_cells, optics, arrangements)
    move: Array = cv2.getRotationMatrix2D(TRAP, rng.normal(0, 0.7), rng.uniform(0.96, 1.04))
    move[:, 2] += rng.normal(0, 1.5, 2)
    light = cv2.warpAffine(
        light, move, (CROP, CROP), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    boxes = boxes + np.tile(centres @ move[:, :2].T + move[:, 2] - centres, 2)

    shading = cv2.resize(rng.normal(0, 2, (5, 5)).astype(np.float32), (CROP, CROP))
    image: Array = np.clip((light + optics.ground + shading) * rng.uniform(0.7, 1.35), 0, 255)
    magnifications = [1, geometry.LOW_MAGNIFICATION, rng.uniform(0.4, 1)]
    side = int(CROP * rng.choice(magnifications, p=[0.5, 0.4, 0.1]))
    image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    # An objective of low power resolves less than its pixels, and turning a crop upright blurs too.
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, _MOST_CAMERA_BLUR))
    image = image + rng.standard_normal(image.shape, dtype=np.float32) * rng.uniform(0.3, 2.5)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 101))]
    _, saved = cv2.imencode(".jpg", np.clip(image, 0, 255).astype(np.uint8), quality)
    crop = np.asarray(cv2.imdecode(saved, cv2.IMREAD_GRAYSCALE), np.uint8)
    return crop, (boxes * side / CROP).astype(np.float32)
