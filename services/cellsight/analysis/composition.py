"""Each population's and lineage's share of the cells, and whether it differs between conditions."""

import numpy as np
import pandas as pd

from cellsight.analysis.compared_cells import ComparedCells
from cellsight.analysis.statistics import Effects, adjusted, moderated_effects, residual_variances
from cellsight.core.arrays import Bools, Floats
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.design import Contrast
from cellsight.runs.design_model import UNIT

# Depth alone moves a share's odds by up to this power of the ratio of the depths: by 1.19 times at
# half the depth, and by 1.41 at a quarter. A change is tested for being larger than that.
DEPTH_DRIFT = 0.25
# The variance of the logits that all types share is looked for among these.
_SHARED_VARIANCES = np.geomspace(1e-3, 10, 200)
# Only a few types are common enough to tell of it, and lineages repeat their populations, so the
# others lend a type no more degrees of freedom than this.
_MOST_BORROWED_FREEDOM = 6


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


def _usual_variances(logits: Floats, counting: Floats, model: Floats) -> Floats:
    """Give each type's variance (types,) from ``counting``, plus the one that all share beyond it."""
    ratios = residual_variances(logits, model) / (counting + _SHARED_VARIANCES[:, None])
    return np.asarray(counting + _SHARED_VARIANCES[np.abs(ratios.mean(axis=1) - 1).argmin()])


def share_effects(n_cells: Floats, totals: Floats, model: Floats) -> Effects:
    """Fit the logits of the shares with moderated variances, after propeller (Phipson et al. 2022).

    ``n_cells`` is (units, types), ``totals`` (units,) and ``model`` (units, terms). Unlike propeller,
    it allows for the noise of counting a rare type. That would otherwise raise the variances of the
    common types, or be missed where a rare type's replicates agree by luck.
    """
    own = n_cells + 0.5
    others = totals[:, None] - n_cells + 0.5
    logits = np.log(own / others)
    counting = 1 / own + 1 / others
    scales = np.sqrt(_usual_variances(logits, counting.mean(axis=0), model))
    scaled = moderated_effects(logits / scales, model)
    least_errors = np.sqrt(np.square(np.linalg.pinv(model)[-1]) @ counting)
    own_freedom = model.shape[0] - model.shape[1]
    return Effects(
        estimates=scaled.estimates * scales,
        errors=np.maximum(scaled.errors * scales, least_errors),
        degrees_of_freedom=min(scaled.degrees_of_freedom, own_freedom + _MOST_BORROWED_FREEDOM),
    )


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


def _doubts(compared: ComparedCells, cells: pd.Index) -> Floats:
    """Give each row (rows,) the mean chance that a cell which counts towards it is of another type.

    A treatment changes how cells look, and so can tip the doubtful ones either way.
    """
    weights = compared.weights.loc[cells].to_numpy() @ compared.under.astype(np.float32)
    doubtful = (weights * (1 - weights)).clip(0).sum(axis=0, dtype=float)
    return np.asarray(doubtful / np.maximum(weights.sum(axis=0, dtype=float), 1e-9))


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
        if tested.any():
            effects = share_effects(n_cells[:, tested], totals, model)
            of_depth = DEPTH_DRIFT * abs(np.log(depth_ratio))
            # Cells that a treatment has tipped look sure, so only the other side shows their doubt.
            sides = contrast.cells.groupby("condition", observed=True).groups.values()
            of_doubt = np.max([_doubts(compared, side) for side in sides], axis=0)[tested]
            p_values[tested] = effects.p_values(np.maximum(of_depth, of_doubt))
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
