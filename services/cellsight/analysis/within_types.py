"""Runs the test of expression for every population and lineage, and gathers its tables."""

import warnings
from functools import partial
from itertools import pairwise

import pandas as pd
from scipy import sparse

from cellsight.analysis.compared_cells import ComparedCells
from cellsight.analysis.differential import Tested, compare_expression
from cellsight.analysis.expression import Expression
from cellsight.analysis.findings import WithinTypes
from cellsight.analysis.samples import constant_columns
from cellsight.core.threads import side_by_side
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.analysis import ALL_CELLS, Pseudobulk
from cellsight.runs.design import FEWEST_CELLS, FEWEST_REPLICATES, Contrast, Design
from cellsight.runs.design_model import UNIT
from cellsight.runs.populations import Population


def _tested_rows(compared: ComparedCells) -> dict[Population, dict[str, str]]:
    """Give the rows whose expression is compared, each with the branch of each of its populations."""
    if not compared.has_types:
        everything = Population(ALL_CELLS, "", is_lineage=False, cells=len(compared.cells))
        return {everything: dict.fromkeys(compared.populations, ALL_CELLS)}
    # Unknown cells are of no one type.
    rows = {row.name: row for row in compared.rows if row.name != UNKNOWN}
    branches: dict[Population, dict[str, str]] = {row: {} for row in rows.values()}
    for population in compared.populations:
        for above, below in pairwise([*compared.ancestry.path(population), population]):
            if above in rows:
                branches[rows[above]][population] = below
    return branches


def _test_rows(
    expression: Expression, contrast: Contrast, rows: dict[Population, dict[str, str]]
) -> dict[Population, Tested | None]:
    # A test between cells holds hundreds of dense rows, so those take turns.
    threads = 0 if contrast.design.replicate_column else 1
    # Each test swaps the process's filters of warnings, and threads may swap them back in any order.
    with warnings.catch_warnings(action="ignore"), side_by_side(threads) as pool:
        tested = pool.map(partial(compare_expression, expression, contrast), rows, rows.values())
        return dict(zip(rows, tested, strict=True))


def _too_few(design: Design, rows: list[Population]) -> str:
    replicates = f"{FEWEST_REPLICATES} replicates of " if design.replicate_column else ""
    of_lineage = ", and a lineage needs that of its main populations"
    return (
        f"Expression in {design.group} was not compared with {design.against} for "
        f"{', '.join(row.name for row in rows)}: each side needs {replicates}{FEWEST_CELLS} cells"
        f"{of_lineage if any(row.is_lineage for row in rows) else ''}."
    )


def compare_within_types(
    expression: Expression,
    compared: ComparedCells,
    contrasts: list[Contrast],
    columns: pd.DataFrame,
) -> WithinTypes:
    """Test each contrast in each type. ``columns`` are the user's own."""
    tables, units, sums = [], [], []
    not_compared = {}
    for contrast in contrasts:
        keys = [contrast.cells[name] for name in UNIT]
        about_units = constant_columns(columns.loc[contrast.cells.index], keys)
        too_small = []
        for row, tested in _test_rows(expression, contrast, _tested_rows(compared)).items():
            if tested is None:
                if contrast.design.replicate_column or not row.is_lineage:
                    too_small.append(row)
                continue
            metadata = about_units.drop(columns=list(tested.units), errors="ignore")
            tables.append(tested.genes)
            units.append(tested.units.join(metadata, on=UNIT))
            sums.append(tested.counts)
        if too_small:
            not_compared[contrast.design.group] = _too_few(contrast.design, too_small)
    if not tables:
        return WithinTypes(not_compared=not_compared)
    features = expression.counts.genes
    ids = features.loc[features["is_gene"], "id"].to_numpy()[expression.detected]
    pseudobulk = Pseudobulk(
        pd.concat(units, ignore_index=True),
        pd.DataFrame({"gene": expression.genes, "gene_ids": ids}),
        sparse.vstack(sums, format="csr"),
    )
    return WithinTypes(pd.concat(tables, ignore_index=True), pseudobulk, not_compared)
