"""Finds capture sites by template matching, at an unknown scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from cellsight.core.arrays import Array, Floats, Pixels
from cellsight.core.chip import geometry
from cellsight.core.chip.geometry import CROP
from cellsight.core.chip.layouts import C1_HT

# A site's side in pixels while searching, and while pinning it down.
COARSE, FINE = 56, 84
# Below this, in a fine match, what was found isn't a site.
LEAST_MATCH = 0.43
_LEAST_DETAIL = 0.01
_BAND_SITES, _MOST_MATCHES = 15, 100_000


@cache
def drawn_template() -> Pixels:
    """The walls and the slit. The pads are left out, since they don't keep their place."""
    walls = np.exp(-0.5 * np.minimum((geometry.crop_wall_distance() - 0.5) / 1.6, 9) ** 2)
    y, x = np.mgrid[:CROP, :CROP]
    slit = geometry.box_distance(x - geometry.SLIT[0], y - geometry.SLIT[1], (2, 5.5), 1) > 0
    return np.asarray((45 + 65 * walls + 120 * slit).astype(np.uint8))


def resized(image: Array, factor: float) -> Array:
    """Scaled by exactly ``factor``, whatever the rounding of its size."""
    how = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=how)


def ridges(image: Array) -> Array:
    """Thin bright lines. Their height is compressed, so that bright plumbing can't outvote walls."""
    # A band of a whole chip has millions of pixels, so two arrays serve for all the steps.
    light = np.add(image, 8, dtype=np.float32)
    cv2.log(light, light)
    smooth = cv2.GaussianBlur(light, (0, 0), 1.6)
    detail: Array = np.subtract(light, smooth, out=light)
    height = np.abs(detail, out=smooth)
    height += 0.15
    detail /= height
    return detail


def match_map(image: Array, site_size: float, template: Pixels, side: int) -> Array:
    """Normalised correlation at each corner, in pixels of the image scaled so a site is ``side``."""
    scaled = resized(image, side / site_size)
    if min(scaled.shape) < side:
        return np.zeros((1, 1), np.float32)
    pattern = ridges(cv2.resize(template, (side, side), interpolation=cv2.INTER_AREA))
    lines = ridges(scaled)
    scores = cv2.matchTemplate(lines, pattern, cv2.TM_CCOEFF_NORMED)
    # On a blank margin the correlation is rounding error over rounding error, and may be anything.
    detail = cv2.blur(np.abs(lines, out=lines), (side, side), anchor=(0, 0))
    scores[detail[: len(scores), : scores.shape[1]] <= _LEAST_DETAIL] = 0
    return scores


@dataclass(frozen=True)
class Match:
    """A site's centre, counted from the image's corner and not from its first pixel's centre."""

    x: float
    y: float
    score: float


def _summit(line: Array, at: int) -> float:
    if not 0 < at < len(line) - 1:
        return at
    before, top, after = map(float, line[at - 1 : at + 2])
    return at + 0.5 * (before - after) / min(before - 2 * top + after, -1e-6)


def _match_at(scores: Array, row: int, column: int, site_size: float, side: int) -> Match:
    x, y = _summit(scores[row], column), _summit(scores[:, column], row)
    return Match(
        (x / side + 0.5) * site_size, (y / side + 0.5) * site_size, float(scores[row, column])
    )


def best_match(image: Array, site_size: float, template: Pixels, side: int) -> Match:
    scores = match_map(image, site_size, template, side)
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    return _match_at(scores, int(row), int(column), site_size, side)


def _band_matches(band: Array, site_size: float, template: Pixels, least: float) -> list[Match]:
    scores = match_map(band, site_size, template, COARSE)
    is_peak = (scores > least) & (scores >= cv2.dilate(scores, np.ones((3, 3), np.uint8)))
    peaks = (divmod(int(place), scores.shape[1]) for place in np.flatnonzero(is_peak))
    return [_match_at(scores, row, col, site_size, COARSE) for row, col in peaks]


def centres_of(matches: Sequence[Match]) -> Floats:
    """x and y, shape (n, 2)."""
    return np.array([(match.x, match.y) for match in matches]).reshape(-1, 2)


def all_matches(image: Array, site_size: float, template: Pixels, least: float) -> list[Match]:
    """Each match above ``least`` with no better one within a site's width, best first."""
    # Matching takes some forty bytes a pixel, so a large image is searched in overlapping bands.
    step, overlap = round(_BAND_SITES * site_size), round(1.2 * site_size)
    found = [
        Match(match.x, match.y + top, match.score)
        for top in range(0, len(image), step)
        for match in _band_matches(image[top : top + step + overlap], site_size, template, least)
    ]
    found = sorted(found, key=lambda match: -match.score)[:_MOST_MATCHES]
    close = KDTree(centres_of(found)).query_pairs(site_size, np.inf, output_type="ndarray")
    _, worse = close.T
    return [found[i] for i in np.setdiff1d(np.arange(len(found)), worse)]


def _middle(image: Array, site_size: float) -> Array:
    """A part that must hold a whole site, even across the chip's mirror line."""
    extent = np.array([2 * C1_HT.row_pitch, C1_HT.mirror_gap + 2 * CROP])
    reach = extent * site_size / CROP / 2
    top, left = np.maximum(np.array(image.shape) / 2 - reach, 0).astype(int)
    return image[top : image.shape[0] - top, left : image.shape[1] - left]


def padded(image: Array, margin: int) -> Array:
    return np.pad(image, margin, mode="constant", constant_values=np.median(image[::4, ::4]))


def _pyramid(image: Array) -> list[Array]:
    levels = [image]
    while min(levels[-1].shape) >= 2 * COARSE:
        levels.append(resized(levels[-1], 0.5))
    return levels


def _closer_look(
    pyramid: Sequence[Array], site_size: float, template: Pixels
) -> tuple[float, Array]:
    """The best coarse match near the middle: its score, and its surroundings at full size."""
    level = int(np.clip(np.log2(site_size / COARSE), 0, len(pyramid) - 1))
    size, part = site_size / 2**level, _middle(pyramid[level], site_size / 2**level)
    margin = round(0.15 * size)
    rough = best_match(padded(part, margin), size, template, COARSE)
    offset = np.subtract(pyramid[level].shape, part.shape)[::-1] / 2 - margin
    x, y = (offset + np.array([rough.x, rough.y])) * 2**level
    side = round(1.25 * site_size)
    return rough.score, cv2.getRectSubPix(pyramid[0], (side, side), (x, y))


@dataclass(frozen=True)
class Scale:
    """The side of a site in some images' pixels, and how well the best of them matches at it."""

    site_size: float
    match: float


def refine_site_size(windows: Sequence[Array], roughly: float, template: Pixels) -> float:
    """The size within 4% of ``roughly`` that best fits ``windows``, each of which holds one site."""
    near = roughly * np.exp(np.linspace(-0.04, 0.04, 17))
    fits = np.array(
        [sum(best_match(each, size, template, 2 * FINE).score for each in windows) for size in near]
    )
    return float(np.average(near, weights=np.maximum(fits - 0.85 * fits.max(), 1e-9)))


def find_site_size(images: Sequence[Array], template: Pixels, shrink: int = 1) -> Scale:
    """``images`` are at one scale, and ``shrink`` times smaller than they were taken."""
    pyramids = [_pyramid(image) for image in images]
    largest = min(1.25 * min(min(image.shape) for image in images), 4 * CROP / shrink)
    sizes = np.exp(np.arange(np.log(32), np.log(max(largest, 33)), 0.035))
    looks = [[_closer_look(pyramid, size, template) for pyramid in pyramids] for size in sizes]
    best = int(np.argmax([max(score for score, _ in found) for found in looks]))
    windows = [around for _, around in looks[best]]
    size = refine_site_size(windows, sizes[best], template)
    upright, upside_down = (
        max(best_match(window, size, pattern, FINE).score for window in windows)
        for pattern in (template, template[::-1])
    )
    # An upside-down site shares its upright walls with the template, and would be numbered backwards.
    if upside_down >= upright:
        return Scale(size, 0.0)
    return Scale(size, max(score for score, _ in looks[best]))
