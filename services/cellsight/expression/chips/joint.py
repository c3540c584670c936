"""One verdict on each site from its picture and its counts.

Probabilities have shape (sites, 3), in the order of `CALLS`. Sizes are natural logs of a site's
counts over those of the typical cell.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from cellsight.core.arrays import Floats
from cellsight.core.chip.sites import CALLS, DOUBLET, MISSING, SINGLET
from cellsight.expression.c1_scores import (
    FEWEST_FOR_TYPICAL,
    PLAINLY_EMPTY_SIZE,
    SD_PER_MAD,
    typical_log,
)

_NONE, _ONE, _SEVERAL = (CALLS.index(call) for call in (MISSING, SINGLET, DOUBLET))
# No picture is taken to be right more than nine times in ten, however sure its detector is.
PICTURE_ERROR = 0.1
# What is expected before a chip's own sites are seen, with the weight of so many sites. The values
# are about those of the wells of Tung 2017 and Sarkar 2019.
_PRIOR_SITES = 4
_USUAL_MIX = np.array([0.15, 0.75, 0.1])
_USUAL_SPREAD, _USUAL_EMPTY_SIZE, _USUAL_DOUBLET_SIZE = 0.45, -2.0, 0.5
# The share of empty-looking sites that held a cell out of sight, and of cells whose library failed.
_HIDDEN_CELLS, _FAILED_LIBRARIES = 0.05, 0.08
_ROUNDS = 8


def picture_probabilities(odds: Floats) -> Floats:
    """From the detector's own, where there are no counts to weigh them against."""
    probabilities: Floats = odds * (1 - 1.5 * PICTURE_ERROR) + PICTURE_ERROR / 2
    return probabilities


def library_sizes(odds: Floats, n_counts: Floats) -> Floats:
    """Against the sites in which the picture shows a cell. All NaN if there is none."""
    logged: Floats = np.log1p(n_counts.astype(float))
    occupied = odds.argmax(axis=1) != _NONE
    return logged - (typical_log(logged[occupied]) if occupied.any() else np.nan)


def _normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares


def _estimate(values: Floats, weights: Floats, usual: float) -> float:
    """The weighted median, drawn towards the usual value as far as the sites are few."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    n_sites = cumulative[-1]
    median = values[order][np.searchsorted(cumulative, n_sites / 2)]
    return float((n_sites * median + _PRIOR_SITES * usual) / (n_sites + _PRIOR_SITES))


@dataclass(frozen=True)
class _Sizes:
    """How large one class's libraries are on a chip."""

    centre: float
    spread: float

    def density(self, size: Floats) -> Floats:
        # Heavy tails, so that no library is wholly impossible for a class.
        return np.asarray(scipy.stats.t.pdf(size, df=5, loc=self.centre, scale=self.spread))


def _spread(size: Floats, centre: float, weights: Floats) -> float:
    return max(_estimate(SD_PER_MAD * np.abs(size - centre), weights, _USUAL_SPREAD), 0.1)


def _library_likelihood(size: Floats, belief: Floats, *, umis: bool) -> Floats:
    """Each class's density of library size, from the sites that are believed to be of it."""
    centre = _estimate(size, belief[:, _ONE], 0)
    one = _Sizes(centre, _spread(size, centre, belief[:, _ONE]))
    empty_centre = min(_estimate(size, belief[:, _NONE], centre + _USUAL_EMPTY_SIZE), centre)
    none = _Sizes(empty_centre, max(_spread(size, empty_centre, belief[:, _NONE]), one.spread))
    usual_doublet = centre + (_USUAL_DOUBLET_SIZE if umis else 0)
    several = _Sizes(max(_estimate(size, belief[:, _SEVERAL], usual_doublet), centre), one.spread)

    as_none, as_one, as_several = (sizes.density(size) for sizes in (none, one, several))
    return np.column_stack(
        [
            (1 - _HIDDEN_CELLS) * as_none + _HIDDEN_CELLS * as_one,
            (1 - _FAILED_LIBRARIES) * as_one + _FAILED_LIBRARIES * as_none,
            (1 - _FAILED_LIBRARIES) * as_several + _FAILED_LIBRARIES * as_none,
        ]
    )


def _fitted(odds: Floats, size: Floats, *, umis: bool) -> Floats:
    """By expectation maximisation, starting from the picture's word."""
    belief = odds
    for _ in range(_ROUNDS):
        mix = (belief.sum(axis=0) + _PRIOR_SITES * _USUAL_MIX) / (len(belief) + _PRIOR_SITES)
        # A call of a class that is rare on this chip is often an error, above all a hesitant one.
        from_picture = picture_probabilities(odds) * mix
        belief = _normalised(from_picture * _library_likelihood(size, belief, umis=umis))
    return belief


def joint_probabilities(odds: Floats, n_counts: Floats, *, umis: bool) -> Floats:
    """Of each class at each site of one chip, from the picture's ``odds`` and ``n_counts`` (sites,).

    The picture's calls show what each class's libraries look like here, so the counts weigh in just as
    far as they tell the classes apart on this chip.
    """
    size = library_sizes(odds, n_counts)
    if (odds.argmax(axis=1) != _NONE).sum() >= FEWEST_FOR_TYPICAL:
        belief = _fitted(odds, size, umis=umis)
    else:
        belief = picture_probabilities(odds)
    # Whatever the picture shows, a plainly empty library is no cell's. The two sources get half each.
    plainly_empty = size < PLAINLY_EMPTY_SIZE
    belief[plainly_empty] = (belief[plainly_empty] + np.eye(len(CALLS))[_NONE]) / 2
    return belief
