"""What the tests of expression, the samples' table and the cautions share."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cellsight.analysis.ambient import Ambient, estimate_ambient
from cellsight.analysis.pseudobulk import Sums, sum_counts
from cellsight.core.arrays import Array, Ints
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_names
from cellsight.runs.design import Contrast


@dataclass(frozen=True)
class Expression:
    """Holds the compared ``cells`` with their summed counts.

    ``detected`` (genes,) are the places, among the counts' genes, of those that any of the cells has.
    The sums have only those, and ``genes`` has their names.
    """

    counts: StoredCounts
    cells: pd.DataFrame
    detected: Ints
    genes: Array
    sums: Sums
    ambient: Ambient


def sum_expression(
    counts: StoredCounts, cells: pd.DataFrame, contrasts: list[Contrast]
) -> Expression:
    """Sum the counts within parts that none of the ``contrasts`` divides, and estimate their soup."""
    replicates = [contrast.cells["replicate"].reindex(cells.index) for contrast in contrasts]
    parts = cells.groupby([cells["sample"], cells["condition"], *replicates], dropna=False)
    cells = cells.assign(part=parts.ngroup())
    sums = sum_counts(counts, cells)
    detected = np.flatnonzero(sums.counts.sum(axis=0))
    sums = replace(sums, counts=sums.counts[:, detected], variances=sums.variances[:, detected])
    genes = gene_names(counts)[detected]
    is_gene = counts.genes["is_gene"].to_numpy()
    soups = {lane: soup.profile[is_gene][detected] for lane, soup in counts.soups.items()}
    # The soups go by the counts' own names of the lanes, which the results may have changed.
    lanes = counts.obs["lane"].to_numpy()[cells["matrix_row"]] if soups else ""
    ambient = estimate_ambient(sums, genes, cells[["part"]].assign(lane=lanes), soups)
    return Expression(counts, cells, detected, genes, sums, ambient)
