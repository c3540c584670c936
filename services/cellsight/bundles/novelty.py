"""How badly a cell fits every known type, judged on all genes and not only the network's.

A network must choose among its classes, and is often sure of a type that it has never seen. Two
measures under the classes' expression profiles catch that:

- surprise: nats a count by which the cell is less likely than its best class's own cells are;
- shortfall: the share it lacks of the evidence with which that class's cells stand out from the mean.
"""

import numpy as np
from scipy import sparse

from cellsight.arrays import Bools, Floats, Ints

# No change of platform or stimulus was seen to add more surprise to the typical cell than this.
_MOST_PLATFORM_SURPRISE = 1.0
_CLEAR_SHORTFALL = 0.3
# One count's spread in surprise plus shortfall, which shallow cells are allowed for.
_NOISE = 4.0


def class_shares(profiles: Floats, genes: Ints) -> Floats:
    """The profiles over some genes. None is impossible in any class: there is always ambient RNA."""
    shares = profiles[:, genes].astype(np.float64)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    mixed: Floats = 0.89 * shares + 0.1 * shares.mean(axis=0) + 0.01 / len(genes)
    return mixed


def profile_fit(
    counts: sparse.csr_array, gene_of: Ints, profiles: Floats, informative: Bools
) -> Floats:
    """Surprise, shortfall and the number of counts that they rest on, shape (n, 3)."""
    used = (gene_of >= 0) & informative[gene_of]
    genes, place = np.unique(gene_of[used], return_inverse=True)
    shares = class_shares(profiles, genes)
    cost = -np.log(np.vstack([shares, shares.mean(axis=0)]))
    table = np.zeros((len(gene_of), len(cost) + 1), np.float32)
    table[used] = np.column_stack([cost.T, np.ones(len(genes))])[place]
    sums = counts @ table
    n_counts = np.maximum(sums[:, -1], 1)
    per_count = sums[:, :-1] / n_counts[:, None]
    best = per_count[:, :-1].argmin(axis=1)
    lowest = per_count[np.arange(len(best)), best]
    entropy = (shares * cost[:-1]).sum(axis=1)
    standing_out = (shares @ cost[-1] - entropy)[best]
    shortfall = 1 - (per_count[:, -1] - lowest) / np.maximum(standing_out, 1e-6)
    return np.column_stack([lowest - entropy[best], shortfall, n_counts]).astype(np.float32)


def platform_surprise(fit: Floats) -> float:
    """The surprise that a sample's clearly typed cells share, which is the platform's and no type's."""
    clear = fit[:, 1] < _CLEAR_SHORTFALL
    if not clear.any() or clear.mean() < 0.2:
        return 0.0
    shared = float(np.median(fit[clear, 0]))
    return max(shared, 0) if shared < _MOST_PLATFORM_SURPRISE else 0.0


def misfit(fit: Floats, platform: float) -> Floats:
    surprise, shortfall, n_counts = fit.T
    total: Floats = surprise - platform + np.maximum(shortfall, 0) - _NOISE / np.sqrt(n_counts)
    return total
