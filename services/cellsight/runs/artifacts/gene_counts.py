"""Stored counts without the features that are no genes."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Array, Ints
from cellsight.numerics.sparse_rows import row_range
from cellsight.runs.artifacts.counts import StoredCounts

# The arrays made from a whole shard of deep cells would take half a gigabyte.
_CELLS_AT_ONCE = 1024


def _only_genes(counts: StoredCounts, matrix: sparse.csr_array) -> sparse.csr_array:
    is_gene = counts.genes["is_gene"].to_numpy()
    return matrix if is_gene.all() else matrix[:, is_gene]


def gene_names(counts: StoredCounts) -> Array:
    """(genes,): each one's symbol or, without one, its name in the input."""
    genes = counts.genes[counts.genes["is_gene"]]
    return np.asarray(genes["symbol"].where(genes["symbol"] != "", genes["name"]), object)


def gene_counts(counts: StoredCounts, rows: Ints) -> sparse.csr_array:
    """(rows, genes), without the features that are no genes, such as antibodies."""
    return _only_genes(counts, counts.rows(rows))


def gene_chunks(counts: StoredCounts, rows: Ints) -> Iterator[tuple[slice, sparse.csr_array]]:
    """`gene_counts` of the ascending ``rows`` in pieces, each with its place among them."""
    start = 0
    for shard in counts.chunks(rows):
        for first in range(0, shard.shape[0], _CELLS_AT_ONCE):
            piece = _only_genes(counts, row_range(shard, slice(first, first + _CELLS_AT_ONCE)))
            yield slice(start, start + piece.shape[0]), piece
            start += piece.shape[0]
