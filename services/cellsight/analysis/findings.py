"""Sums up a comparison's tables in a few figures, for run.json, the terminal and the page."""

import pandas as pd

from cellsight.runs.artifacts.findings import (
    SIGNIFICANT,
    Caution,
    Comparison,
    GeneChanges,
    ShareChange,
)
from cellsight.runs.design import Design

_LEADING_GENES = 5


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
    differential: pd.DataFrame | None,
) -> Comparison:
    """Sum up one design. ``differential`` may hold other designs' rows too."""
    changed = composition[composition["p_adjusted"] < SIGNIFICANT].sort_values("p_value")
    shares = [ShareChange.model_validate(row) for row in changed.to_dict("records")]
    genes = []
    if differential is not None and not design.no_p_values_because:
        by_type = differential[differential["group"] == design.group].groupby(
            "cell_type", sort=False
        )
        genes = [_gene_changes(str(name), own) for name, own in by_type]
    return Comparison(design=design, cautions=cautions, shares=shares, genes=genes)
