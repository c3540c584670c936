"""Finds rows that look like two of a model's types at once."""

from itertools import combinations

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Bools, Ints
from cellsight.models.annotator.flat.gene_model import GeneArrays
from cellsight.models.annotator.flat.manifest import Constants
from cellsight.models.annotator.mixtures import DISTINCT, clearly_mixed
from cellsight.models.annotator.novelty import weighted_profiles


def two_types(
    counts: sparse.csr_array, gene_of: Ints, arrays: GeneArrays, constants: Constants
) -> Bools:
    """Whether some pair of distinct types explains each row clearly better than any one type.

    ``counts`` is (rows, features), and ``gene_of`` is `match_genes` of those features.
    """
    used = np.flatnonzero((gene_of >= 0) & arrays.informative[gene_of])
    weight, shares, classes = weighted_profiles(arrays, gene_of[used], constants)
    weighted = counts[:, used] @ sparse.diags_array(weight)
    logged = np.log(shares)

    as_one_type = (weighted @ logged.T).max(axis=1)
    as_two_types = np.full(len(as_one_type), -np.inf)
    for a, b in combinations(range(len(shares)), 2):
        divergence = (shares[a] - shares[b]) @ (logged[a] - logged[b]) / 2
        if classes[a] != classes[b] and divergence > DISTINCT:
            as_this_pair = weighted @ np.log((shares[a] + shares[b]) / 2)
            as_two_types = np.maximum(as_two_types, as_this_pair)
    if not np.isfinite(as_two_types).all():
        return np.zeros(len(as_two_types), bool)

    return clearly_mixed(as_two_types - as_one_type, weighted.sum(axis=1))
