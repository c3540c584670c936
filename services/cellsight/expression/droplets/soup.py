"""Takes the second share of ambient RNA out of artificial doublets.

A real doublet holds one droplet's soup, and a sum of two droplets holds two. Left in, that would
teach the classifier to tell artificial doublets from all real droplets, doublets included.
"""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Floats
from cellsight.expression.droplets.artificial import Pairs

# The soup shows in those of its commonest genes that a type has least of.
_COMMON_GENES = 400
_FOREIGN_GENES = 10
_FEWEST_CELLS_OF_A_TYPE = 20
# In a lane of like types, no gene is foreign, and their own RNA would pass for soup.
_MOST_SHARE = 0.25


def soup_per_droplet(cells: Floats, types: Array) -> Floats:
    """Estimate (genes,) the ambient counts in each of ``cells`` (cells, genes), from their ``types``.

    The soup is taken to be like the lane's mean. It is zero unless the lane has two types.
    """
    mean = cells.mean(axis=0)
    common = np.argsort(-mean, kind="stable")[: min(_COMMON_GENES, np.count_nonzero(mean))]
    shares = []
    for name, n_cells in zip(*np.unique(types, return_counts=True), strict=True):
        if name and n_cells >= _FEWEST_CELLS_OF_A_TYPE:
            own = cells[types == name][:, common].sum(axis=0)
            # The least of many noisy counts would lie too low, so each is taken at its upper bound.
            at_most = (own + 2 * np.sqrt(own) + 2) / n_cells
            shares.append(np.sort(at_most / mean[common])[:_FOREIGN_GENES].mean())
    share = min(*shares, _MOST_SHARE) if len(shares) > 1 else 0.0
    return np.asarray(share * mean)


def with_one_soup(pairs: Pairs, cells: Floats, types: Array) -> Pairs:
    """Drop each count of ``pairs`` with the chance that it came from the second soup."""
    soup = soup_per_droplet(cells, types)
    if not soup.any():
        return pairs
    type_of, names = pd.factorize(types)
    means = np.array([cells[type_of == kind].mean(axis=0) for kind in range(len(names))])
    profiles = np.maximum(means - soup, 0)
    profiles /= np.maximum(profiles.sum(axis=1, keepdims=True), 1e-9)
    sizes = cells.sum(axis=1)
    own_sizes = np.maximum(sizes - soup.sum(), _MOST_SHARE * sizes)

    pair, gene = np.nonzero(pairs.counts)
    expected = 2 * soup[gene]
    for parent in pairs.parents[pair].T:
        expected += own_sizes[parent] * profiles[type_of[parent], gene]
    counts = np.zeros_like(pairs.counts)
    molecules = np.ceil(pairs.counts[pair, gene]).astype(np.int64)
    counts[pair, gene] = np.random.default_rng(0).binomial(molecules, 1 - soup[gene] / expected)
    return Pairs(counts, pairs.parents)
