"""Doublet and empty-site scores for a C1 chip or a plate, from each site's counts and genes.

Sizes are natural logs of a site's counts over those of its chip's typical cell. The constants
were chosen on the wells of Tung 2017 and Sarkar 2019, whose cells were counted by microscopy.
"""

import numpy as np
import pandas as pd
from scipy import special

from cellsight.core.arrays import Array

# Sites needed to tell how much cells vary on a chip, and to tell what its typical cell holds.
FEWEST_SITES = 30
FEWEST_FOR_TYPICAL = 3
# A second cell adds over half as much again.
_DOUBLET_SIZE = 0.6
# An empty site mostly holds under a third of a cell's counts. Under a tenth, it is plain on any chip.
EMPTY_SIZE = -1.2
PLAINLY_EMPTY_SIZE = float(np.log(0.1))
_WIDEST_SPREAD = 0.7
# The standard deviation of normal values, in median absolute deviations.
SD_PER_MAD = 1.4826


def typical_log(logged: Array) -> float:
    """The median of the sites that hold a cell, even on a chip where most sites are empty."""
    largest = np.quantile(logged, 0.9)
    return float(np.median(logged[logged > largest - 2]))


def _from_typical(values: "pd.Series[float]") -> Array:
    logged = np.log1p(values.to_numpy(float))
    return np.asarray(logged - typical_log(logged))


def _why_no_doublets(n_sites: int, spread: float, *, umis: bool) -> str:
    if not umis:
        return "read counts without UMIs don't show a second cell"
    if n_sites < FEWEST_SITES:
        return f"fewer than {FEWEST_SITES} sites or wells"
    return "library sizes vary too much to show a second cell" if spread > _WIDEST_SPREAD else ""


def _score_chip(metrics: pd.DataFrame, *, umis: bool) -> pd.DataFrame:
    size = _from_typical(metrics["n_counts"])
    spread = SD_PER_MAD * float(np.median(np.abs(size[size > EMPTY_SIZE])))
    # A second cell adds more molecules than genes, where a better library adds both.
    excess = size - 0.5 * _from_typical(metrics["n_genes"]) if "n_genes" in metrics else size
    why_not = _why_no_doublets(len(size), spread, umis=umis)
    doublet_score = special.expit((excess - _DOUBLET_SIZE) / 0.25)

    # Where cells vary much, or too few show how much, only a plainly empty site is suspect.
    empty_size = PLAINLY_EMPTY_SIZE
    if len(size) >= FEWEST_SITES:
        empty_size = float(np.clip(-2 * spread, PLAINLY_EMPTY_SIZE, EMPTY_SIZE))
    empty_score = special.expit((empty_size - size) / 0.4)
    scores = {
        "doublet_score": np.nan if why_not else doublet_score,
        "empty_score": empty_score if len(size) >= FEWEST_FOR_TYPICAL else np.nan,
        "cannot_assess": why_not,
    }
    return pd.DataFrame(scores, metrics.index)


def c1_scores(metrics: pd.DataFrame, *, umis: bool) -> pd.DataFrame:
    """Score each site against the others of its chip. No rate of doublets is assumed.

    Parameters
    ----------
    metrics
        A row for each site: ``n_counts``, and optionally ``n_genes`` and ``chip``.
    umis
        Whether the counts are of molecules. Libraries are pooled at equal amounts before sequencing,
        so reads say nothing about a second cell.

    Returns
    -------
    A row for each of ``metrics``, with ``doublet_score`` and ``empty_score`` from 0 to 1, where 0.5
    is worth a look. They are NaN where they can't be assessed, and ``cannot_assess`` then says why.
    """
    numbered = metrics.reset_index(drop=True)
    known = numbered.dropna(subset=numbered.columns.intersection(["n_counts", "n_genes"]))
    chips = known["chip"] if "chip" in known else np.zeros(len(known))
    by_chip = known.groupby(chips, observed=True, dropna=False)
    parts = [_score_chip(own, umis=umis) for _, own in by_chip]
    columns = ["doublet_score", "empty_score", "cannot_assess"]
    scores = pd.concat(parts or [pd.DataFrame(columns=columns)]).reindex(numbered.index)
    return scores.fillna({"cannot_assess": "no counts"}).set_axis(metrics.index)
