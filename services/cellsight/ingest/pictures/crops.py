"""Cuts a site out of its surroundings, and says whether it can be judged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from cellsight.core.arrays import Array, Pixels
from cellsight.core.chip import geometry
from cellsight.core.chip.geometry import CROP
from cellsight.core.chip.sites import Site
from cellsight.ingest.pictures.matching import FINE, LEAST_MATCH, best_match, drawn_template
from cellsight.runs.artifacts.sites import SiteCrop

# How far from its expected place a site is looked for, as a share of its side.
SLACK = 0.14
# Between the most defocused real blocks, which can still be counted, and rendered ones that can't.
_LEAST_SHARPNESS = 0.27
# No picture of the 96-site chip has been available to test on.
OTHER_CHIPS = (
    "Only the C1 HT chip's pictures are read: for a 96-site chip, give the cells that you counted "
    "in --metadata, as a column cells_seen"
)


@dataclass(frozen=True)
class View:
    """How sites appear in one picture: their side in pixels, and their turn in radians."""

    template: Pixels
    site_size: float
    angle: float = 0.0

    @property
    def window_side(self) -> int:
        return round(self.site_size * (1 + 2 * SLACK + 2 * abs(self.angle)))


@dataclass(frozen=True)
class CutPicture:
    """A picture's sites. ``pages`` counts them by the page, from 1, that each was chosen from."""

    crops: list[SiteCrop]
    view: View
    # Empty where no file had more than one page.
    pages: Counter[int] = field(default_factory=Counter)


def clarity(crops: Sequence[SiteCrop]) -> tuple[int, float]:
    """Sorts the pages of a file by how well they show these sites: the readable ones, then the fit."""
    return sum(not crop.unreadable for crop in crops), sum(crop.match for crop in crops)


@cache
def _wall_bands() -> Array:
    """Each crop pixel's distance from a wall in whole pixels, or 99 near the pads and the trap."""
    y = np.arange(CROP)[:, None]
    clear = ((y > 24) & (y < 62)) | ((y > 110) & (y < 166))
    return np.where(clear, np.abs(geometry.crop_wall_distance()).round(), 99).astype(int).ravel()


def sharpness(crop: Pixels) -> float:
    """How far the walls' light has fallen 3 px from their crest, as a share of their height."""
    light = cv2.resize(crop, (CROP, CROP), interpolation=cv2.INTER_CUBIC).ravel()
    profile = np.bincount(_wall_bands(), light)[:14] / np.bincount(_wall_bands())[:14]
    return float((profile[0] - profile[3]) / max(profile[0] - profile[13], 1))


def _is_covered(crop: Pixels) -> bool:
    """Scale bars and legends are flat white or black, over areas larger than any cell."""
    patch = np.ones((len(crop) // 20 + 1, len(crop) // 7 + 1), np.uint8)
    brightest = max(int(cv2.erode(crop, shape).max()) for shape in (patch, patch.T))
    darkest = min(int(cv2.dilate(crop, shape).min()) for shape in (patch, patch.T))
    # Black is a tenth of the median or less. Counting says so many times faster than sorting.
    is_black = np.count_nonzero(crop >= 10 * darkest) > crop.size / 2
    return bool(brightest >= 245 or is_black)


def _why_unreadable(crop: Pixels, view: View, match: float, overhang: float) -> str:
    if overhang > 0.08 * view.site_size:
        return "off the picture"
    if _is_covered(crop):
        return "covered"
    if match < LEAST_MATCH:
        return "no site seen"
    # A user's template may frame the site otherwise, so that its walls aren't where ours are.
    if view.template is drawn_template() and sharpness(crop) < _LEAST_SHARPNESS:
        return "too blurred"
    return ""


def cut_site(
    site: Site, window: Pixels, corner: tuple[int, int], picture: tuple[int, int], view: View
) -> SiteCrop:
    """The site near the middle of ``window``, which lies at ``corner`` of a picture (width, height)."""
    side, middle = round(view.site_size), len(window) / 2
    turn = cv2.getRotationMatrix2D((middle - 0.5, middle - 0.5), np.degrees(view.angle), 1)
    # Turning blurs a little, and a turn this small moves no wall by a pixel.
    if abs(view.angle) < 0.007:
        upright, turn = window, np.eye(2, 3)
    else:
        upright = cv2.warpAffine(window, turn, window.shape, flags=cv2.INTER_CUBIC).astype(np.uint8)
    match = best_match(upright, view.site_size, view.template, FINE)
    centre = np.array([match.x, match.y] if match.score >= LEAST_MATCH else [middle, middle])
    left, top = np.clip(np.round(centre - side / 2).astype(int), 0, len(window) - side)
    crop = upright[top : top + side, left : left + side].copy()

    x, y = (centre - middle) @ turn[:, :2] + middle + corner - view.site_size / 2
    overhang = max(-x, -y, x + side - picture[0], y + side - picture[1])
    unreadable = _why_unreadable(crop, view, match.score, overhang)
    return SiteCrop(site, round(x, 1), round(y, 1), match.score, unreadable, crop)
