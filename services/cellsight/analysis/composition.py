"""Each population's and lineage's share of the cells, and whether it differs between conditions."""

import numpy as np
import pandas as pd

from cellsight.analysis.compared_cells import ComparedCells
from cellsight.analysis.statistics import Effects, adjusted, moderated_effects
from cellsight.core.arrays import Bools, Floats
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.design import Contrast
from cellsight.runs.design_model import UNIT

# Depth alone moves a share's odds by up to this power of the ratio of the depths: by 1.19 times at
# half the depth, and by 1.41 at a quarter. A change is tested for being larger than that.
DEPTH_DRIFT = 0.25


def _own_cells(compared: ComparedCells, keys: pd.DataFrame) -> pd.DataFrame:
    """Sum the weights (groups, populations) of the cells in each group of ``keys``."""
    weights = compared.weights.loc[keys.index]
    return weights.groupby([keys[name] for name in keys], sort=False).sum().astype(float)


def shares_table(compared: ComparedCells, keys: pd.DataFrame) -> pd.DataFrame:
    """Give a row for each ``condition`` and ``sample`` of ``keys``, and each population or lineage.

    A condition's samples stand together, and all else is in the order of ``keys``.
    """
    own = _own_cells(compared, keys[["condition", "sample"]])
    conditions = own.index.get_level_values("condition")
    own = own.iloc[np.argsort(pd.factorize(conditions)[0], kind="stable")]
    totals = own.to_numpy().sum(axis=1, keepdims=True)
    n_cells = own.to_numpy() @ compared.under
    rows = pd.DataFrame(
        [(r.name, r.parent) for r in compared.rows], columns=["cell_type", "parent"]
    )
    table = own.index.to_frame(index=False)[["sample", "condition"]].merge(rows, how="cross")
    own_cells = own.reindex(columns=rows["cell_type"], fill_value=0).to_numpy()
    return table.assign(
        cells=n_cells.ravel(),
        share=(n_cells / totals).ravel(),
        own_share=(own_cells / totals).ravel(),
    )


def share_effects(n_cells: Floats, totals: Floats, model: Floats) -> Effects:
    """Fit the logits of the shares with moderated variances, as propeller does (Phipson et al. 2022).

    ``n_cells`` is (units, types), ``totals`` (units,) and ``model`` (units, terms). A rare type's
    replicates can agree by luck, so its error is never taken to be less than that of counting.
    """
    own = n_cells + 0.5
    others = totals[:, None] - n_cells + 0.5
    effects = moderated_effects(np.log(own / others), model)
    counting = np.square(np.linalg.pinv(model)[-1]) @ (1 / own + 1 / others)
    errors = np.maximum(effects.errors, np.sqrt(counting))
    return Effects(effects.estimates, errors, effects.degrees_of_freedom)


def _why_not_tested(n_cells: Floats, totals: Floats, in_group: Bools) -> "pd.Series[str]":
    """Give each type's reason, or a blank. ``n_cells`` is (units, types)."""
    shares = n_cells / totals[:, None]
    higher_share = np.maximum(shares[in_group].mean(axis=0), shares[~in_group].mean(axis=0))
    smaller_side = min(np.median(totals[in_group]), np.median(totals[~in_group]))
    because = pd.Series("", range(n_cells.shape[1]))
    # The half cell that a logit adds would be all of such a type's share in the smaller samples.
    because[higher_share * smaller_side < 1] = "too few cells"
    because[np.isclose(shares, 1).all(axis=0)] = "no other type"
    return because


def compare_shares(compared: ComparedCells, contrast: Contrast, depth_ratio: float) -> pd.DataFrame:
    """Give the contrast's rows of composition.csv. A share is the mean of the replicates' own.

    ``depth_ratio`` is that of the two sides' counts a cell.
    """
    design = contrast.design
    own = _own_cells(compared, contrast.cells[UNIT]).sort_index()
    units = pd.MultiIndex.from_frame(own.index.to_frame())
    in_group = contrast.in_group(units)
    totals = own.to_numpy().sum(axis=1)
    n_cells = own.to_numpy() @ compared.under
    share = (n_cells / totals[:, None])[in_group].mean(axis=0)
    share_against = (n_cells / totals[:, None])[~in_group].mean(axis=0)
    # Doubtful cells' probabilities give a trace of any type.
    is_in_baseline = n_cells[~in_group].sum(axis=0) >= 0.5

    p_values = np.full(len(share), np.nan)
    because = pd.Series("design", range(len(share)))
    if not design.no_p_values_because and (model := contrast.model(units)) is not None:
        because = _why_not_tested(n_cells, totals, in_group)
        # Its share follows the quality of the cells more than anything else.
        because[[row.name == UNKNOWN for row in compared.rows]] = "no type"
        tested = (because == "").to_numpy()
        effects = share_effects(n_cells[:, tested], totals, model)
        p_values[tested] = effects.p_values(DEPTH_DRIFT * abs(np.log(depth_ratio)))
    return pd.DataFrame(
        {
            "cell_type": [row.name for row in compared.rows],
            "group": design.group,
            "against": design.against,
            "share": share,
            "share_against": share_against,
            "ratio": share / np.where(is_in_baseline, share_against, np.nan),
            "p_value": p_values,
            "p_adjusted": adjusted(p_values),
            "parent": [row.parent for row in compared.rows],
            "not_tested_because": because,
        }
    )
