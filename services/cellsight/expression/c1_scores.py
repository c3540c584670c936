"""Doublet and empty-site scores for a C1 chip, from its libraries' size and complexity alone."""

import numpy as np
import pandas as pd
from scipy import special

FEWEST_SITES = 30
# In natural logs. A second cell adds about half as much again, and an empty site holds a fifth.
_DOUBLET_SIZE, _EMPTY_SIZE = 0.6, -1.2
_WIDEST_SPREAD = 0.7


def _from_typical(values: "pd.Series[float]", chips: "pd.Series[str]") -> "pd.Series[float]":
    logged = pd.Series(np.log1p(values.to_numpy(float)), values.index)
    # Typical of a cell, also on a chip where most sites are empty.
    full = logged.where(logged > logged.groupby(chips).transform("quantile", 0.9) - 2)
    return logged - full.groupby(chips).transform("median")


def c1_scores(metrics: pd.DataFrame, *, umis: bool) -> pd.DataFrame:
    """Score each library against the others of its chip. No rate of doublets is assumed.

    Parameters
    ----------
    metrics
        A row for each site: ``n_counts``, and optionally ``n_genes`` and ``chip``.
    umis
        Whether the counts are of molecules. Libraries are pooled at equal amounts before sequencing,
        so reads say nothing about a second cell.

    Returns
    -------
    ``doublet_score`` and ``empty_score`` from 0 to 1, where 0.5 is worth a look. They are NaN where
    they can't be assessed, and ``cannot_assess`` then says why.
    """
    chips = metrics["chip"] if "chip" in metrics else pd.Series("", metrics.index)
    size = _from_typical(metrics["n_counts"], chips)
    # A second cell adds more molecules than genes, where a better library adds both.
    excess = size - 0.5 * _from_typical(metrics["n_genes"], chips) if "n_genes" in metrics else size
    spread = size.where(size > _EMPTY_SIZE).abs().groupby(chips).transform("median") * 1.48

    why = pd.Series("", metrics.index, dtype=object)
    why[spread > _WIDEST_SPREAD] = "library sizes vary too much to show a second cell"
    if not umis:
        why[:] = "read counts without UMIs don't show a second cell"
    small = chips.groupby(chips).transform("size") < FEWEST_SITES
    why[small] = f"fewer than {FEWEST_SITES} libraries"
    doublet = pd.Series(special.expit((excess - _DOUBLET_SIZE) / 0.25), metrics.index)
    empty = pd.Series(special.expit((_EMPTY_SIZE - size) / 0.4), metrics.index)
    return pd.DataFrame(
        {
            "doublet_score": doublet.where(why == ""),
            "empty_score": empty.mask(small),
            "cannot_assess": why,
        }
    )
