"""Parts a profile that is the mean of several types, by how those differ in other files.

Taught as it is, such a profile says that its types look alike on its platform or in its species.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Array
from cellsight.training.annotator.references import Reference

# A gene under this share of the counts is too faint to show a difference.
_SHARE_FLOOR = 1e-5


def _contrasts(reference: Reference, types: Array) -> pd.DataFrame:
    """(genes, types) each type's share of a gene over the types' mean share, by symbol."""
    sums = np.column_stack([reference.counts[reference.labels == t].sum(axis=0) for t in types])
    by_gene = pd.DataFrame(sums).groupby(reference.features["symbol"].to_numpy()).sum()
    shares = by_gene / by_gene.sum() + _SHARE_FLOOR
    return shares.div(shares.mean(axis=1), axis=0)


def part_mixed_profiles(reference: Reference, others: Sequence[Reference]) -> Reference:
    """``reference`` has a mixed profile as one row for each of its types, all under the same name.

    Only the ``others`` that have all of those types count. A gene that they lack stays as it is.
    """
    names = reference.cells.index
    if not reference.is_profiles or names.is_unique:
        return reference
    counts = reference.counts.toarray()
    for name in names[names.duplicated()].unique():
        rows = names == name
        types = reference.labels[rows]
        contrasts = [
            _contrasts(other, types) for other in others if set(types) <= set(other.labels)
        ]
        if contrasts:
            mean = pd.concat(contrasts).groupby(level=0).mean()
            counts[rows] *= mean.reindex(reference.features["symbol"], fill_value=1).to_numpy().T
    return replace(reference, counts=sparse.csr_array(counts))
