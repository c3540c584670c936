"""The differential expression that a report holds: each population's genes, and its top ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cellsight.runs.artifacts.findings import SIGNIFICANT

# Over all the volcano plots of a report. Each takes about ten bytes of the file.
_MOST_POINTS = 200_000
_TOP_GENES = 15
_KEYS = ["cell_type", "group", "against"]
# The table's reason for all genes of a design without p-values, which the page gives only once.
_OF_DESIGN = "design"


@dataclass(frozen=True)
class Expression:
    """``comparisons`` has one for each type and compared value. Its genes index ``gene_names``."""

    comparisons: list[dict[str, Any]]
    gene_names: list[str]


def _thinned(genes: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep the best and the surest genes, and an even sample of the others, whose dots overlap."""
    if len(genes) <= most:
        return genes
    places = np.arange(len(genes))
    is_best = places < max(most // 4, _TOP_GENES)
    is_surest = genes["p_adjusted"].rank(method="first") <= most // 4
    is_sampled = places % (2 * len(genes) // most + 1) == 0
    return genes[is_best | is_surest | is_sampled]


def _columns(genes: pd.DataFrame, gene_names: "pd.Index[str]") -> dict[str, list[Any]]:
    return {
        "gene": gene_names.get_indexer(genes["gene"]).tolist(),
        "log2_fold_change": genes["log2_fold_change"].round(2).tolist(),
        "base_mean": [float(f"{mean:.2g}") for mean in genes["base_mean"]],
        "p_adjusted": [None if np.isnan(p) else float(f"{p:.2g}") for p in genes["p_adjusted"]],
        "why": genes["not_tested_because"].tolist(),
    }


def _comparison(
    genes: pd.DataFrame, most_points: int, gene_names: "pd.Index[str]"
) -> dict[str, Any]:
    cell_type, group, against = genes[_KEYS].iloc[0]
    is_tested = bool(genes["p_adjusted"].notna().any())
    significant = genes[genes["p_adjusted"] < SIGNIFICANT]
    is_set_aside = genes["not_tested_because"] != ""
    top = (significant if is_tested else genes[~is_set_aside]).head(_TOP_GENES)
    shown = genes.index.isin([*top.index, *_thinned(genes, most_points).index])
    return {
        "title": f"{cell_type}: {group} against {against}",
        "cell_type": cell_type,
        "group": group,
        "against": against,
        "is_tested": is_tested,
        "n_genes": len(genes),
        "n_set_aside": int(is_set_aside.sum()),
        "n_changed": len(significant),
        "n_higher": int((significant["log2_fold_change"] > 0).sum()),
        "n_lower": int((significant["log2_fold_change"] < 0).sum()),
        "top": top["gene"].tolist(),
        "genes": _columns(genes[shown], gene_names),
    }


def describe_expression(differential: pd.DataFrame | None) -> Expression:
    """Take differential.csv's rows, in which each type's strongest genes come first."""
    if differential is None:
        return Expression([], [])
    estimated = differential[np.isfinite(differential["log2_fold_change"])].reset_index(drop=True)
    estimated["not_tested_because"] = estimated["not_tested_because"].replace(_OF_DESIGN, "")
    gene_names = pd.Index(estimated["gene"].unique())
    blocks = estimated.groupby(_KEYS, sort=False)
    most_points = _MOST_POINTS // max(blocks.ngroups, 1)
    comparisons = [_comparison(genes, most_points, gene_names) for _, genes in blocks]
    return Expression(comparisons, gene_names.tolist())
