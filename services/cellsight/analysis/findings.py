"""Sums up a comparison's tables in a few figures, for run.json, the terminal and the page."""

from dataclasses import dataclass, field

import pandas as pd

from cellsight.runs.artifacts.analysis import Pseudobulk
from cellsight.runs.artifacts.findings import (
    SIGNIFICANT,
    Caution,
    Comparison,
    GeneChanges,
    ShareChange,
)
from cellsight.runs.design import Design

_LEADING_GENES = 5


@dataclass(frozen=True)
class WithinTypes:
    """Holds the tests of expression of all comparisons. The tables are None if there was none."""

    differential: pd.DataFrame | None = None
    pseudobulk: Pseudobulk | None = None
    # For each condition, a sentence on the types that had too few cells.
    not_compared: dict[str, str] = field(default_factory=dict)


def _gene_changes(cell_type: str, genes: pd.DataFrame) -> GeneChanges:
    significant = genes[genes["p_adjusted"] < SIGNIFICANT]
    n_up = int((significant["log2_fold_change"] > 0).sum())
    return GeneChanges(
        cell_type=cell_type,
        up=n_up,
        down=len(significant) - n_up,
        set_aside=int((genes["not_tested_because"] != "").sum()),
        leading=list(significant["gene"][:_LEADING_GENES]),
    )


def sum_up(
    design: Design,
    cautions: list[Caution],
    composition: pd.DataFrame,
    within_types: WithinTypes,
) -> Comparison:
    """Sum up one design, from its own ``composition`` and its part of ``within_types``."""
    changed = composition[composition["p_adjusted"] < SIGNIFICANT].sort_values("p_value")
    shares = [ShareChange.model_validate(row) for row in changed.to_dict("records")]
    genes = []
    differential = within_types.differential
    if differential is not None and not design.no_p_values_because:
        by_type = differential[differential["group"] == design.group].groupby(
            "cell_type", sort=False
        )
        genes = [_gene_changes(str(name), own) for name, own in by_type]
    return Comparison(
        design=design,
        cautions=cautions,
        shares=shares,
        genes=genes,
        not_compared=within_types.not_compared.get(design.group, ""),
    )
