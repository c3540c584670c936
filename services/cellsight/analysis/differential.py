"""Differential expression between two conditions, within one population or lineage."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.analysis.deseq import SINGLE_CELL_FLOOR, deseq, two_groups
from cellsight.analysis.explained import (
    A_FEW_CELLS,
    AMBIENT_RNA,
    ONE_REPLICATE,
    by_a_few_cells,
    by_ambient_rna,
    by_one_replicate,
)
from cellsight.analysis.expression import Expression
from cellsight.analysis.pseudobulk import equal_mix_factors, sum_rows
from cellsight.analysis.statistics import adjusted
from cellsight.core.arrays import Array, Bools, Floats
from cellsight.numerics.sparse_rows import summing
from cellsight.runs.artifacts.gene_counts import gene_counts
from cellsight.runs.design import FEWEST_CELLS, Contrast, usable_units
from cellsight.runs.design_model import UNIT
from cellsight.runs.populations import Population

# On each side of a test between cells.
MOST_CELLS = 300
# A lineage isn't tested without a population that has this share of its cells on either side.
_MAIN_SHARE_OF_LINEAGE = 0.1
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
    "parent",
    "standard_error",
    "ambient_share",
    "cells",
    "cells_against",
    "not_tested_because",
)


@dataclass(frozen=True)
class Tested:
    """Holds a type's rows of differential.csv, and the ``units`` whose ``counts`` were tested."""

    genes: pd.DataFrame
    units: pd.DataFrame
    counts: sparse.csr_array


@dataclass(frozen=True)
class _Units:
    """Holds one type's summed ``counts``, their ``variances`` and their ``ambient`` part.

    All three are (units, genes).
    """

    index: pd.MultiIndex
    in_group: Bools
    n_cells: Array
    counts: Floats
    variances: Floats
    ambient: Floats


def _weighable(sizes: pd.DataFrame, *, paired: bool) -> pd.DataFrame:
    """Cut a lineage's cells (units, populations) down to where every unit has every population.

    A unit that lacks one of the main populations is left out, and so is a rare one that a unit lacks.
    """
    of_sides = sizes.groupby("condition").sum()
    is_main = of_sides.div(of_sides.sum(axis=1), axis=0).max() >= _MAIN_SHARE_OF_LINEAGE
    sizes = sizes.loc[usable_units(sizes.loc[:, is_main].min(axis=1), FEWEST_CELLS, paired=paired)]
    return sizes.loc[:, sizes.min() >= FEWEST_CELLS]


def _sum_units(
    expression: Expression, contrast: Contrast, branches: Mapping[str, str], *, weighted: bool
) -> _Units | None:
    """Sum the populations of ``branches`` in each unit, in a like mix if ``weighted``."""
    sums = expression.sums
    groups = sums.groups[sums.groups["population"].isin(list(branches))]
    groups = groups.join(contrast.cells, on="first_cell", how="inner")
    if groups.empty:
        return None
    sizes = groups.pivot_table("cells", UNIT, "population", "sum", fill_value=0)
    paired = contrast.design.paired
    if weighted:
        sizes = _weighable(sizes, paired=paired)
        # What is left of the lineage may be just one of its subtypes, which has its own row.
        if len({branches[population] for population in sizes.columns}) < 2:
            return None
    index = usable_units(sizes.sum(axis=1), FEWEST_CELLS, paired=paired)
    in_group = contrast.in_group(index)
    if in_group.all() or not in_group.any():
        return None

    groups["unit"] = index.get_indexer(pd.MultiIndex.from_frame(groups[UNIT]))
    groups["column"] = sizes.columns.get_indexer(groups["population"])
    groups = groups[(groups["unit"] >= 0) & (groups["column"] >= 0)]
    rows = groups.index.to_numpy()
    unit_of_group = groups["unit"].to_numpy()
    factors = np.ones(len(groups))
    if weighted:
        totals = groups.pivot_table("counts", "unit", "column", "sum").to_numpy()
        factors = equal_mix_factors(totals)[unit_of_group, groups["column"]]
    counts = sum_rows(sums.counts[rows], unit_of_group, len(index), factors)
    variances = sum_rows(sums.variances[rows], unit_of_group, len(index), np.square(factors))
    ambient = expression.ambient.expected(sums, rows, summing(unit_of_group, len(index), factors))
    if weighted:
        # Rounding to the nearest would lose the single counts of a population that was scaled down.
        counts += np.random.default_rng(0).random(counts.shape)
        np.floor(counts, out=counts)
    np.round(counts, out=counts)
    return _Units(
        index, in_group, sizes.loc[index].sum(axis=1).to_numpy(), counts, variances, ambient
    )


def _between_cells(
    expression: Expression, contrast: Contrast, populations: list[str]
) -> pd.DataFrame:
    """Run the ImageDoubler paper's test, whose p-values are about these cells and no others."""
    cells = expression.cells.loc[contrast.cells.index]
    is_own = cells["population"].isin(populations)
    group, against = (
        expression.counts.sample(
            cells.loc[is_own & (contrast.cells["condition"] == side), "matrix_row"].to_numpy(),
            MOST_CELLS,
        )
        for side in (contrast.design.group, contrast.design.against)
    )
    rows = np.concatenate([group, against])
    counts = gene_counts(expression.counts, rows)[:, expression.detected].toarray()
    return deseq(counts, two_groups(np.isin(rows, group)), floor=SINGLE_CELL_FLOOR)


def _with_reasons(found: pd.DataFrame, units: _Units, contrast: Contrast) -> pd.DataFrame:
    """Blank the p-values that something else than the condition explains, and put those genes last."""
    design = contrast.design
    counts = units.counts[:, found.index]
    totals = units.counts.sum(axis=1)
    ambient_share, is_ambient = by_ambient_rna(
        found,
        counts,
        units.ambient[:, found.index],
        totals,
        units.ambient.sum(axis=1),
        units.in_group,
    )
    because = np.full(len(found), "", object)
    if (model := contrast.model(units.index)) is not None:
        variances = units.variances[:, found.index]
        because[by_a_few_cells(found, counts, variances, totals, model)] = A_FEW_CELLS
        replicates = units.index.get_level_values("replicate")
        pairs = pd.factorize(replicates)[0] if design.paired else np.arange(len(replicates))
        because[by_one_replicate(found, counts, totals, units.in_group, pairs)] = ONE_REPLICATE
    because[is_ambient] = AMBIENT_RNA
    p_values = np.where(because == "", found["p_value"], np.nan)

    found = found.drop(columns=["p_value", "p_adjusted"])
    if not design.no_p_values_because:
        found = found.assign(p_value=p_values, p_adjusted=adjusted(p_values))
    elif not design.replicate_column:
        found = found.assign(cell_level_p_value=p_values, cell_level_p_adjusted=adjusted(p_values))
    set_aside_last = np.argsort(because != "", kind="stable")
    if design.no_p_values_because:
        because[because == ""] = "design"
        found["standard_error"] = np.nan
    return found.assign(ambient_share=ambient_share, not_tested_because=because).iloc[
        set_aside_last
    ]


def compare_expression(
    expression: Expression, contrast: Contrast, row: Population, branches: Mapping[str, str]
) -> Tested | None:
    """Test one type's genes, or give None if it has too few cells.

    ``branches`` has the populations that ``row`` includes, each with the subtype of ``row`` that it
    lies in. A lineage's populations are weighted alike in every unit.
    """
    design = contrast.design
    weighted = len(set(branches.values())) > 1
    units = None
    # A test between cells has no way to weight them.
    if design.replicate_column or not weighted:
        units = _sum_units(expression, contrast, branches, weighted=weighted)
    if units is None and row.name in branches and weighted:
        # A reviewer's broad name is a population too, and is then tested without its subtypes.
        branches = {row.name: row.name}
        units = _sum_units(expression, contrast, branches, weighted=False)
    if units is None:
        return None
    if design.replicate_column:
        model = contrast.model(units.index)
        if model is None:
            return None
        found = deseq(units.counts, model)
    else:
        found = _between_cells(expression, contrast, list(branches))
    if found.empty:
        return None
    found = _with_reasons(found, units, contrast)
    about = {"cell_type": row.name, "parent": row.parent, "group": design.group}
    table = found.assign(
        **about,
        against=design.against,
        gene=expression.genes[found.index],
        cells=units.n_cells[units.in_group].sum(),
        cells_against=units.n_cells[~units.in_group].sum(),
    )
    described = units.index.to_frame(index=False).assign(**about, cells=units.n_cells)
    counts = sparse.csr_array(units.counts.astype(np.float32))
    return Tested(table.reindex(columns=_COLUMNS), described, counts)
