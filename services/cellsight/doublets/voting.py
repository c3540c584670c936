"""From an ensemble's boxes to one call for a site, and to the chance of each other call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from cellsight.core.arrays import Floats
from cellsight.core.chip.sites import call_for, vote
from cellsight.models.detector.bundle import Detections, box_sides

# An object this many times as wide as a cell covers a little more than two.
_TWO_CELLS_SIDE = 1.5


@dataclass(frozen=True)
class Verdict:
    call: str
    n_cells: int
    # The number of cells by each model that saw the site.
    votes: list[int]
    # One that voted for the call, and whose boxes stand for it.
    model: int
    # Of no cell, one and more.
    probabilities: Floats


def _chances(scores: Floats, threshold: float) -> Floats:
    """Scores with their odds scaled, so that one at the threshold is as likely as not."""
    bounded = np.clip(scores, 1e-6, 1 - 1e-6)
    return np.asarray(special.expit(special.logit(bounded) - special.logit(threshold)))


def typical_side(sites: Iterable[Sequence[Detections]], threshold: float) -> float:
    """The median side of the cells' boxes on a chip, by the first model. Infinite without a cell."""
    sides = [
        side for first, *_ in sites for side in box_sides(first.boxes[first.scores > threshold])
    ]
    return float(np.median(sides)) if sides else np.inf


def count_probabilities(found: Detections, threshold: float, cell_side: float) -> Floats:
    """Of no cell, one and more, by one model, on a chip whose typical box has ``cell_side``."""
    none, one = 1.0, 0.0
    for chance in _chances(found.scores, threshold):
        one = one * (1 - chance) + none * chance
        none *= 1 - chance
    several = max(1 - none - one, 0)
    if len(found.scores):
        # A network sees one site, and can't know how large this chip's cells are. Size alone
        # stays under an even chance, so it casts doubt on a Singlet and never makes a Doublet.
        relative_side = box_sides(found.boxes)[0] / cell_side
        oversized = 0.4 * special.expit((relative_side - _TWO_CELLS_SIDE) / 0.05)
        # These and a second box mostly speak of the same cell, so they don't add up.
        several = max(several, (1 - none) * max(found.clumped[0], oversized))
    return np.array([none, max(1 - none - several, 0), several])


def call_site(
    by_model: Sequence[Detections], threshold: float, cell_side: float = np.inf
) -> Verdict:
    votes = [found.n_cells(threshold) for found in by_model]
    call = vote(map(call_for, votes))
    agreeing = sorted((n, model) for model, n in enumerate(votes) if call_for(n) == call)
    n_cells, model = agreeing[(len(agreeing) - 1) // 2]
    probabilities = np.mean(
        [count_probabilities(found, threshold, cell_side) for found in by_model], axis=0
    )
    return Verdict(call, n_cells, votes, model, probabilities)
