"""Sums the counts once, finely enough for every comparison and every figure of a sample.

A part is the cells of one sample that share their condition and replicate. Most samples are one part.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.core.threads import read_ahead
from cellsight.numerics.sparse_rows import RunningSum, squared, summing
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_chunks


def sum_rows(
    values: sparse.csr_array, groups: Ints, n_groups: int, weights: Floats | None = None
) -> Floats:
    """Sum the rows of ``values`` (rows, genes) within ``groups`` (rows,): (groups, genes)."""
    return np.asarray((summing(groups, n_groups, weights) @ values).toarray())


@dataclass(frozen=True)
class Sums:
    """Holds the ``counts`` (groups, genes) of each population in each part.

    ``groups`` has a row for each, with its ``part``, ``sample``, ``population``, the number of its
    ``cells``, the total of its ``counts``, and the table's row of its ``first_cell``. ``variances``
    (groups, genes) say how much the counts would vary if other cells of the group had been caught.
    """

    groups: pd.DataFrame
    counts: sparse.csr_array
    variances: sparse.csr_array

    @property
    def n_parts(self) -> int:
        return int(self.groups["part"].max()) + 1

    def by_part(self, among: Bools | None = None) -> Floats:
        """Sum all groups, or those marked in ``among`` (groups,), within each part: (parts, genes)."""
        rows = slice(None) if among is None else np.flatnonzero(among)
        return sum_rows(self.counts[rows], self.groups["part"].to_numpy()[rows], self.n_parts)


def _sums_and_squares(
    counts: StoredCounts, rows: Ints, group_of_cell: Ints, n_groups: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Both are (groups, genes), and sparse, since hundreds of small samples give thousands of groups."""
    shape = n_groups, counts.genes["is_gene"].sum()
    sums, squares = RunningSum(shape), RunningSum(shape)
    for place, piece in read_ahead(gene_chunks(counts, rows)):
        into_groups = summing(group_of_cell[place], n_groups)
        sums.add(into_groups @ piece)
        squares.add(into_groups @ squared(piece))
    return sums.total(), squares.total()


def sum_counts(counts: StoredCounts, cells: pd.DataFrame) -> Sums:
    """Read the counts of ``cells`` once. They have a ``part`` besides the results' columns."""
    cells = cells.assign(row=cells.index, squared_size=np.square(cells["n_counts"]))
    grouped = cells.groupby(["part", "population"])
    groups = grouped.agg(
        sample=("sample", "first"), cells=("row", "size"), first_cell=("row", "first")
    )
    group_of_cell = grouped.ngroup().to_numpy()
    rows = cells["matrix_row"].to_numpy()
    sums, squares = _sums_and_squares(counts, rows, group_of_cell, len(groups))

    totals = sums.sum(axis=1)
    # What comes of the cells' sizes alone is normalised away, and counting is the least noise.
    of_sizes = grouped["squared_size"].sum().to_numpy() / np.square(np.maximum(totals, 1))
    variances = (squares - sparse.diags_array(of_sizes) @ squared(sums)).maximum(sums)
    return Sums(groups.reset_index().assign(counts=totals), sums, variances)


def equal_mix_factors(totals: Floats) -> Floats:
    """Give factors (units, populations) that make the mix of the populations alike in every unit.

    ``totals`` (units, populations) are their counts. Scaled by the factors, each population has its
    mean share of a unit's counts, and the unit has as many counts as its noise is worth.
    """
    weights = (totals / totals.sum(axis=1, keepdims=True)).mean(axis=0)
    effective_totals = 1 / (np.square(weights) / totals).sum(axis=1, keepdims=True)
    return np.asarray(effective_totals * weights / totals)
