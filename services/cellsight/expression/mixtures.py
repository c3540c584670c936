"""Finds libraries that look like two of a model's types at once."""

from itertools import combinations

import numpy as np
from scipy import sparse

from cellsight.arrays import Bools, Floats, Ints
from cellsight.bundles.novelty import class_shares

# Nats a count by which an even mixture must beat both of its types.
_LEAST_GAIN = 0.06
_LEAST_NATS = 25
# Closer types than this, in nats a count, are states of one lineage, and cells do lie between them.
_DISTINCT = 0.25


def two_types(
    counts: sparse.csr_array, gene_of: Ints, profiles: Floats, informative: Bools
) -> Bools:
    """Whether some pair of distinct types explains each library clearly better than any one type."""
    used = np.flatnonzero((gene_of >= 0) & informative[gene_of])
    shares = class_shares(profiles, gene_of[used])
    counts, logged = counts[:, used], np.log(shares)
    single = (counts @ logged.T).max(axis=1)
    mixed = np.full(len(single), -np.inf)
    for a, b in combinations(range(len(shares)), 2):
        if (shares[a] - shares[b]) @ (logged[a] - logged[b]) / 2 > _DISTINCT:
            mixed = np.maximum(mixed, counts @ np.log((shares[a] + shares[b]) / 2))
    gain, n_counts = mixed - single, np.maximum(counts.sum(axis=1), 1)
    # A platform that fits no profile well makes every mixture look a little better.
    usual = max(float(np.median(gain / n_counts)), 0)
    found: Bools = (gain / n_counts > usual + _LEAST_GAIN) & (gain > _LEAST_NATS)
    return found
