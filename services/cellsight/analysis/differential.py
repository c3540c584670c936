"""Differential expression between two conditions, within one cell type."""

import numpy as np
import pandas as pd

from cellsight.analysis.deseq import SINGLE_CELL_FLOOR, deseq
from cellsight.analysis.design import FEWEST_CELLS, Contrast, in_usable_replicates
from cellsight.core.arrays import Array
from cellsight.numerics.sparse_rows import add_by_group
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_chunks, gene_counts

# On each side of a test between cells.
MOST_CELLS = 300
# Of differential.csv. Users' programs may count on the order, so a new column goes last.
_COLUMNS = (
    "group",
    "against",
    "gene",
    "base_mean",
    "log2_fold_change",
    "p_value",
    "p_adjusted",
    "cell_type",
    "cell_level_p_value",
    "cell_level_p_adjusted",
)


def _between_replicates(
    counts: StoredCounts, contrast: Contrast, cells: pd.DataFrame
) -> pd.DataFrame | None:
    """Each replicate's cells are summed into a pseudobulk, and those are compared."""
    cells = in_usable_replicates(cells, paired=contrast.paired)
    if not contrast.has_replicates(cells):
        return None
    grouped = cells.groupby(["condition", "replicate"])
    units = grouped.size().reset_index()
    unit_of_cell = grouped.ngroup().to_numpy()
    sums = np.zeros((len(units), counts.genes["is_gene"].sum()))
    for place, piece in gene_chunks(counts, cells["matrix_row"].to_numpy()):
        add_by_group(sums, piece, unit_of_cell[place])
    pairs = units["replicate"].to_numpy() if contrast.paired else None
    return deseq(sums, (units["condition"] == contrast.group).to_numpy(), pairs)


def _between_cells(
    counts: StoredCounts, contrast: Contrast, cells: pd.DataFrame
) -> pd.DataFrame | None:
    """The ImageDoubler paper's test. Its p-values are about these cells, not about the conditions."""
    group, against = (
        counts.sample(cells.loc[cells["condition"] == side, "matrix_row"].to_numpy(), MOST_CELLS)
        for side in (contrast.group, contrast.against)
    )
    if min(len(group), len(against)) < FEWEST_CELLS:
        return None
    rows = np.concatenate([group, against])
    found = deseq(
        gene_counts(counts, rows).toarray(), np.isin(rows, group), floor=SINGLE_CELL_FLOOR
    )
    return found.rename(columns={name: f"cell_level_{name}" for name in ("p_value", "p_adjusted")})


def compare_expression(
    counts: StoredCounts, genes: Array, contrast: Contrast, cell_type: str
) -> pd.DataFrame | None:
    """A type's rows of differential.csv, or None if it has too few cells. ``genes`` are names."""
    cells = contrast.cells[contrast.cells["cell_type"] == cell_type]
    test = _between_replicates if contrast.replicate_column else _between_cells
    found = test(counts, contrast, cells)
    if found is None or found.empty:
        return None
    named = found.assign(
        group=contrast.group, against=contrast.against, gene=genes[found.index], cell_type=cell_type
    )
    return named.reindex(columns=_COLUMNS)
