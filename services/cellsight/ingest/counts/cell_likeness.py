"""Finds the droplets that lean from the soup towards some kind of cell that was already found.

EmptyDrops' test looks for a difference of any kind, and so misses many small cells in a heavy soup.
Looking only in the directions in which the lane's cells differ is far more sensitive.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Floats
from cellsight.ingest.counts.soup_model import skewed_tail

_KINDS = 8
_ROUNDS = 6
# A kind's profile is drawn towards the soup's as if it had this many counts of that too.
_PRIOR_COUNTS = 5000
# One standard deviation over the middle of a normal distribution.
_UPPER_QUANTILE = 0.84
_FEWEST_TO_CALIBRATE = 50
# As a logarithm. Only the largest of a thin soup's droplets are tested, and they seem more alike.
_LEAST_SIZE_SPREAD = 0.25


def _log_ratios(sums: Floats, shares: Floats) -> Floats:
    """(genes, kinds): each kind's share of a gene over the soup's, from ``sums`` (kinds, genes)."""
    own = sums + _PRIOR_COUNTS * shares
    ratios: Floats = np.log(own / own.sum(axis=1, keepdims=True) / shares).T
    return ratios


def kinds_of_cells(cells: sparse.csr_array, shares: Floats) -> Floats:
    """(genes, kinds): the log-ratios to the soup of a few clusters of ``cells`` (cells, genes)."""
    n_cells = cells.shape[0]
    seeds = np.unique(np.linspace(0, n_cells - 1, _KINDS).astype(int))
    ratios = _log_ratios(cells[seeds].toarray(), shares)
    for _ in range(_ROUNDS):
        kinds = np.unique((cells @ ratios).argmax(axis=1), return_inverse=True)[1]
        members = sparse.csr_array((np.ones(n_cells), (kinds, np.arange(n_cells))))
        ratios = _log_ratios((members @ cells).toarray(), shares)
    return ratios


def _middle_and_spread(values: Floats) -> tuple[Floats, Floats]:
    """Of each column. The spread is that of the upper side, which is the longer."""
    middle, upper = np.quantile(values, [0.5, _UPPER_QUANTILE], axis=0)
    return middle, upper - middle


def leaning_p_values(pieces: Iterable[sparse.csr_array], ratios: Floats, shares: Floats) -> Floats:
    """(droplets,): how often an empty droplet is as large, and leans as far towards any of the kinds.

    Real empty droplets vary in these very directions, as they hold bits of cells. So each is judged
    by the middle and the spread of all those given, most of which must be empty (Efron 2004).
    """
    offsets = ratios - shares @ ratios
    deviations = np.sqrt(shares @ offsets**2)
    measured = [np.column_stack([piece.sum(axis=1), piece @ offsets]) for piece in pieces]
    totals, sums = np.hsplit(np.concatenate(measured), [1])
    if len(totals) < _FEWEST_TO_CALIBRATE:
        return np.ones(len(totals))
    scores = sums / (deviations * np.sqrt(totals))
    middle, spread = _middle_and_spread(scores)
    leanings = (scores - np.maximum(middle, 0)) / np.maximum(spread, 1)
    middle, spread = _middle_and_spread(np.log(totals))
    sizes = (np.log(totals) - middle) / np.maximum(spread, _LEAST_SIZE_SPREAD)
    skews = shares @ offsets**3 / deviations**3 / np.sqrt(totals)
    p_values = skewed_tail((leanings + sizes) / np.sqrt(2), skews)
    return np.asarray(np.minimum(p_values.min(axis=1) * ratios.shape[1], 1))
