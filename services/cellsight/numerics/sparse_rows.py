"""Arithmetic on the rows of sparse counts, without the copies that SciPy would make."""

import operator
from functools import reduce

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Floats, Ints


def row_range(matrix: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """``matrix[rows]``, without SciPy's look at the column of every value."""
    pointers = matrix.indptr[rows.start : rows.stop + 1]
    span = slice(pointers[0], pointers[-1])
    arrays = matrix.data[span], matrix.indices[span], pointers - pointers[0]
    return sparse.csr_array(arrays, (len(pointers) - 1, matrix.shape[1]))


def in_double_precision(matrix: sparse.csr_array) -> sparse.csr_array:
    """For sums that don't depend on where the shards are cut. The indices are not copied."""
    values = matrix.data.astype(np.float64)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def squared(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each value's square, without a copy of the indices."""
    return sparse.csr_array((np.square(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


def add_by_group(sums: Floats, matrix: sparse.csr_array, groups: Ints) -> None:
    """Add each row of ``matrix`` (cells, genes) to its group's row of ``sums`` (groups, genes)."""
    places = np.repeat(groups * sums.shape[1], np.diff(matrix.indptr))
    places += matrix.indices
    np.add.at(sums.reshape(-1), places, matrix.data.astype(sums.dtype, copy=False))


def summing(groups: Ints, n_groups: int, weights: Floats | None = None) -> sparse.csr_array:
    """Give the matrix (groups, rows) that sums rows within ``groups`` (rows,), each times its weight."""
    weights = np.ones(len(groups)) if weights is None else weights
    # With wider indices, SciPy would copy those of every matrix that this one multiplies.
    places = np.asarray(groups, np.int32), np.arange(len(groups), dtype=np.int32)
    return sparse.csr_array((weights, places), (n_groups, len(groups)))


class RunningSum:
    """Adds up many sparse matrices. Only those of like size are added, so few values are copied often."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._partial_sums = [sparse.csr_array(shape)]

    def add(self, matrix: sparse.csr_array) -> None:
        while self._partial_sums and self._partial_sums[-1].nnz <= 2 * matrix.nnz:
            matrix = self._partial_sums.pop() + matrix
        self._partial_sums.append(matrix)

    def total(self) -> sparse.csr_array:
        return reduce(operator.add, reversed(self._partial_sums))
