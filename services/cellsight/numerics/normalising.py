"""Counts on a logarithmic scale, with each cell's depth taken out."""

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Floats, Ints

_COUNTS_PER_CELL = 1e4


def log_normalised(
    counts: sparse.csr_array, totals: Floats | None = None, scale: float = _COUNTS_PER_CELL
) -> sparse.csr_array:
    """log(1 + counts per ``scale``), from ``counts`` (cells, genes).

    ``totals`` (cells,) are the cells' sizes, where ``counts`` holds only some of their genes.
    """
    totals = counts.sum(axis=1) if totals is None else totals
    factors = (scale / np.maximum(totals, 1e-9)).astype(np.float32)
    values = np.repeat(factors, np.diff(counts.indptr))
    values *= counts.data
    return sparse.csr_array((np.log1p(values, values), counts.indices, counts.indptr), counts.shape)


def expression_of(genes: Ints, counts: sparse.csr_array) -> Floats:
    """(cells, those genes), log-normalised, from ``counts`` (cells, all genes)."""
    return np.asarray(log_normalised(counts[:, genes], counts.sum(axis=1)).toarray())
