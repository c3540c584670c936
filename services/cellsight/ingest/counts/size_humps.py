"""The humps in the distribution of a lane's barcodes by size, which are the steps of its rank plot.

A whole raw lane has three: misread barcodes of a count or two, the empty droplets, and the cells.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cellsight.core.arrays import Floats

# The width of a bin, as a logarithm, and the weights with which neighbouring bins are averaged.
_STEP = 0.1
_SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16
# After a valley, the next hump is this many times as high, and this many deviations of its noise.
_LEAST_RISE = 2.0
_LEAST_DEVIATIONS = 1.5
# Half the width of a normal curve at half its height, in standard deviations.
_HALF_WIDTH = 1.177
# One in 2,000 of a normal curve's values lies beyond this many standard deviations.
_REACH = 3.3


@dataclass(frozen=True)
class Hump:
    """The barcodes whose totals lie from ``start`` to before ``stop``.

    ``peak`` is their commonest total, and ``reach`` where a log-normal curve of their width ends.
    """

    start: float
    stop: float
    peak: float
    reach: float
    n_barcodes: int


def _heights(totals: Floats, edges: Floats) -> Floats:
    """Barcodes in each bin. A whole total is spread over the half counts around it, so none stays empty."""
    sizes, n_barcodes = np.unique(np.maximum(np.round(totals), 1), return_counts=True)
    n_up_to = np.cumsum(n_barcodes)
    bounds = np.column_stack([sizes - 0.5, sizes + 0.5]).ravel()
    n_below = np.column_stack([n_up_to - n_barcodes, n_up_to]).ravel()
    heights = np.diff(np.interp(edges, bounds, n_below))
    return np.convolve(heights, _SMOOTHING, "same")


def _valleys(heights: Floats) -> list[int]:
    """The bins at which a fall ends that a clear rise follows."""

    def is_clearly_over(high: float, low: float) -> bool:
        return high > _LEAST_RISE * low and high - low > _LEAST_DEVIATIONS * np.sqrt(high)

    valleys = []
    highest = lowest = 0
    for place, height in enumerate(heights):
        has_fallen = is_clearly_over(heights[highest], heights[lowest])
        if has_fallen and is_clearly_over(height, heights[lowest]):
            valleys.append(lowest)
            highest = lowest = place
        elif height > heights[highest]:
            highest = lowest = place
        elif height < heights[lowest]:
            lowest = place
    return valleys


def find_humps(totals: Floats) -> list[Hump]:
    """From the smallest barcodes to the largest. Those with no counts are in none."""
    totals = totals[totals > 0]
    if not len(totals):
        return []
    n_bins = int(np.log(2 * max(totals.max(), 1)) / _STEP) + len(_SMOOTHING)
    edges = 0.5 * np.exp(_STEP * np.arange(n_bins + 1))
    heights = _heights(totals, edges)
    humps = []
    for first, last in pairwise([0, *_valleys(heights), n_bins]):
        top = first + int(heights[first:last].argmax())
        is_under_half = np.append(heights[top:last] < heights[top] / 2, True)
        deviation = _STEP * is_under_half.argmax() / _HALF_WIDTH
        peak = np.sqrt(edges[top] * edges[top + 1])
        start = edges[first] if first else 0
        stop = edges[last] if last < n_bins else np.inf
        n_barcodes = np.count_nonzero((totals >= start) & (totals < stop))
        humps.append(Hump(start, stop, peak, peak * np.exp(_REACH * deviation), int(n_barcodes)))
    return humps
