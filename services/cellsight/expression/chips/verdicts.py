"""Decides what each site or well held, from whichever of the picture and the counts there is."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array
from cellsight.core.chip.layouts import C1_HT, WELLS_96, WELLS_384, Layout
from cellsight.core.chip.sites import CALLS, DOUBLET, MISSING, UNREADABLE
from cellsight.core.notes import Notes
from cellsight.expression.c1_scores import c1_scores
from cellsight.expression.chips import joint, review
from cellsight.expression.chips.chip_check import ChipCheck, check_chip
from cellsight.expression.chips.summaries import note_plates
from cellsight.expression.verdicts import Verdicts
from cellsight.runs.artifacts.sites import PICTURE_ODDS

_NO_MAP = Layout("", rows=0, columns=0, lettered_rows=False)


def has_sites(cells: pd.DataFrame) -> bool:
    """Whether the rows are sites of a chip or wells of plates, and no droplets."""
    return bool(cells["row"].notna().any() or (cells["image_call"] != "").any())


def _layout(cells: pd.DataFrame) -> Layout:
    """One for all of a run's plates, since a few wells of a large plate may fit on a small one."""
    if cells["row"].isna().all():
        return _NO_MAP
    rows, columns = int(cells["row"].max()), int(cells["col"].max())
    if not cells["is_well"].any():
        return C1_HT.with_shape((rows, columns))
    return WELLS_96 if rows <= WELLS_96.rows and columns <= WELLS_96.columns else WELLS_384


def _from_picture(sites: pd.DataFrame, verdicts: Verdicts, reasons: Array) -> None:
    unreadable = sites.index[sites["image_call"] == UNREADABLE]
    verdicts.occupancy[unreadable], verdicts.binding[unreadable] = UNREADABLE, True
    seen = sites[sites["image_call"].isin(CALLS)]
    called = seen["image_call"].to_numpy(object)
    probabilities = joint.picture_probabilities(seen[PICTURE_ODDS].to_numpy(float))
    # The models' vote is the call, even where their mean probability just favours another.
    verdicts.occupancy[seen.index] = called
    verdicts.confidence[seen.index] = probabilities[called[:, None] == np.array(CALLS)]
    verdicts.binding[seen.index] = True
    reasons[seen.index] = review.close_calls(called, probabilities)


def _plate_sizes(sequenced: pd.DataFrame) -> "pd.Series[float]":
    """Each site's log size, against those of its plate that nobody took for empty."""
    logged = pd.Series(np.log1p(sequenced["n_counts"].to_numpy(float)), sequenced.index)
    of_cells = logged.where(sequenced["image_call"] != MISSING)
    return logged - of_cells.groupby(sequenced["plate_id"]).transform("median")


def _from_both(sites: pd.DataFrame, verdicts: Verdicts, reasons: Array, *, umis: bool) -> None:
    odds = sites[PICTURE_ODDS].to_numpy(float)
    n_counts = sites["n_counts"].to_numpy(float)
    sizes = joint.library_sizes(odds, n_counts)
    # Where none of these sites shows a cell, the rest of the plate says what a full library is.
    sizes = np.where(np.isnan(sizes), sites["size_on_plate"], sizes)
    probabilities = joint.joint_probabilities(odds, n_counts, umis=umis)
    verdicts.decide(sites.index.to_numpy(), probabilities, binding=True)
    reasons[sites.index] = review.joint_reasons(
        sites["image_call"].to_numpy(object),
        verdicts.occupancy[sites.index],
        probabilities,
        sizes,
    )


def _from_counts(scores: pd.DataFrame, verdicts: Verdicts, reasons: Array) -> None:
    """Counts alone exclude nothing. A site that may hold one cell or two gets no verdict."""
    verdicts.binding[scores.index] = False
    judged = scores[(scores["empty_score"] > 0.5) | scores["doublet_score"].notna()]
    full = 1 - judged["empty_score"].to_numpy(float)
    several = judged["doublet_score"].fillna(0).to_numpy(float)
    probabilities = np.column_stack([1 - full, full * (1 - several), full * several])
    rows = judged.index.to_numpy()
    verdicts.decide(rows, probabilities, binding=False)
    reasons[rows[verdicts.occupancy[rows] == MISSING]] = review.LOOKS_EMPTY
    reasons[rows[verdicts.occupancy[rows] == DOUBLET]] = review.LOOKS_DOUBLE


def _check(sites: pd.DataFrame, layout: Layout) -> ChipCheck:
    if not sites["image_call"].isin(CALLS).any():
        return ChipCheck(None, why_not="there is no picture, and no column cells_seen")
    if not (sites["matrix_row"] >= 0).any():
        return ChipCheck(None, why_not="there are no counts")
    if sites["row"].isna().all():
        return ChipCheck(None, why_not="the wells' places are unknown")
    return check_chip(sites[sites["row"].notna()], layout)


def chip_verdicts(cells: pd.DataFrame, notes: Notes, *, umis: bool) -> Verdicts:
    """For the rows of ``cells``, whose index counts from 0. Controls that have no site get none."""
    verdicts = Verdicts.blank(len(cells))
    reasons = np.full(len(cells), "", object)
    layout = _layout(cells)
    sites = cells if layout is _NO_MAP else cells[cells["row"].notna()]
    checks = {str(plate): _check(own, layout) for plate, own in sites.groupby("plate_id")}

    # A C1 HT chip takes a sample in each half or column, where a plate is compared as a whole.
    sequenced = sites[sites["matrix_row"] >= 0]
    sequenced = sequenced.assign(size_on_plate=_plate_sizes(sequenced))
    peers = sequenced["sample" if layout.name == C1_HT.name else "plate_id"]
    scores = c1_scores(sequenced[["n_counts", "n_genes"]].assign(chip=peers), umis=umis)
    verdicts.doublet_score[scores.index] = scores["doublet_score"]

    _from_picture(sites, verdicts, reasons)
    seen = sequenced["image_call"].isin(CALLS)
    contradicted = sequenced["plate_id"].isin([p for p, check in checks.items() if check.mix_up])
    joined, doubted = seen & ~contradicted, sequenced.index[seen & contradicted]
    for _, own in sequenced[joined].groupby(peers):
        _from_both(own, verdicts, reasons, umis=umis)
    verdicts.occupancy[doubted], verdicts.confidence[doubted] = "", np.nan
    _from_counts(scores[~joined], verdicts, reasons)
    reasons[doubted] = review.MIXED_UP
    verdicts.doubts = {reason: reasons == reason for reason in sorted(set(reasons) - {""})}
    note_plates(sites, layout, scores, checks, notes)
    return verdicts
