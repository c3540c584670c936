"""Artificial doublets: the summed counts of random pairs of a lane's cells."""

from dataclasses import dataclass

import numpy as np

from cellsight.core.arrays import Floats, Ints

# Real doublets often have fewer counts than their two cells would have had apart. Like scDblFinder
# (Germain et al. 2021), we shrink some of the pairs, at most to the size of one cell.
_SHRUNK_SHARE = 0.3
_LEAST_KEPT = 0.5


@dataclass(frozen=True)
class Pairs:
    """``counts`` is (pairs, genes), and ``parents`` (pairs, 2) holds rows of the real cells."""

    counts: Floats
    parents: Ints


def artificial_doublets(counts: Floats, n_pairs: int) -> Pairs:
    """Make them from ``counts`` (cells, genes), with a fixed seed."""
    rng = np.random.default_rng(0)
    n_cells = len(counts)
    first = np.arange(n_pairs) % n_cells
    second = (first + rng.integers(1, n_cells, n_pairs)) % n_cells
    summed = counts[first]
    summed += counts[second]

    shrunk = summed[: round(_SHRUNK_SHARE * n_pairs)]
    kept = rng.uniform(_LEAST_KEPT, 1, len(shrunk))
    pair, gene = np.nonzero(shrunk)
    shrunk[pair, gene] = rng.binomial(np.ceil(shrunk[pair, gene]).astype(np.int64), kept[pair])
    return Pairs(summed, np.column_stack([first, second]))
