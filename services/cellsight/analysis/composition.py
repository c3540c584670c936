"""Each type's share of the cells, and whether it differs between conditions."""

import numpy as np
import pandas as pd

from cellsight.analysis.design import Contrast
from cellsight.analysis.statistics import adjusted, two_sided_p
from cellsight.core.arrays import Floats


def shares_table(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each ``condition``, ``sample`` and ``cell_type`` of ``cells``.

    A condition's samples stand together, and all else is in the order of ``cells``.
    """
    groups = cells.groupby(["condition", "sample", "cell_type"], sort=False)
    table = groups.size().rename("cells").reset_index()
    table = table.iloc[np.argsort(pd.factorize(table["condition"])[0], kind="stable")]
    totals = table.groupby(["condition", "sample"])["cells"].transform("sum")
    table = table.assign(share=table["cells"] / totals).reset_index(drop=True)
    return table[["sample", "condition", "cell_type", "cells", "share"]]


def _logits(n_cells: Floats) -> tuple[Floats, Floats]:
    """Each share's empirical logit, and its variance from counting alone, both (replicates, types)."""
    own = n_cells + 0.5
    others = n_cells.sum(axis=1, keepdims=True) - n_cells + 0.5
    return np.log(own / others), 1 / own + 1 / others


def share_p_values(group: Floats, against: Floats, *, paired: bool) -> Floats:
    """(types,): a t-test on the logits of the shares, as in propeller (Phipson et al. 2022).

    ``group`` and ``against`` are cells of each type, (replicates, types). A few replicates can agree
    by luck, so their variance is never taken to be less than that of counting the cells.
    """
    logits, counting = _logits(group)
    logits_against, counting_against = _logits(against)
    change = logits.mean(axis=0) - logits_against.mean(axis=0)
    if paired:
        freedom = len(group) - 1
        variance = (logits - logits_against).var(axis=0, ddof=1) / len(group)
    else:
        freedom = len(group) + len(against) - 2
        squares = len(group) * logits.var(axis=0) + len(against) * logits_against.var(axis=0)
        variance = squares / freedom * (1 / len(group) + 1 / len(against))
    least = counting.mean(axis=0) / len(group) + counting_against.mean(axis=0) / len(against)
    return two_sided_p(change / np.sqrt(np.maximum(variance, least)), freedom)


def compare_shares(contrast: Contrast) -> pd.DataFrame:
    """The rows of composition.csv. A share is the mean of the replicates' own."""
    cells = contrast.cells
    types = cells["cell_type"].value_counts().index
    n_cells = cells.groupby(["condition", "replicate"])["cell_type"].value_counts()
    n_cells = n_cells.unstack(fill_value=0)[types]
    shares = n_cells.div(n_cells.sum(axis=1), axis=0).groupby("condition").mean()
    share = shares.loc[contrast.group]
    share_against = shares.loc[contrast.against]

    p_values = np.full(len(types), np.nan)
    if contrast.replicate_column and len(types) > 1:
        p_values = share_p_values(
            n_cells.loc[contrast.group].to_numpy(float),
            n_cells.loc[contrast.against].to_numpy(float),
            paired=contrast.paired,
        )
    return pd.DataFrame(
        {
            "cell_type": types,
            "group": contrast.group,
            "against": contrast.against,
            "share": share.to_numpy(),
            "share_against": share_against.to_numpy(),
            "ratio": (share / share_against.where(share_against > 0)).to_numpy(),
            "p_value": p_values,
            "p_adjusted": adjusted(p_values),
        }
    )
