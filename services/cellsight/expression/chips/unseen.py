"""Finds the reviewed sites against whose call there is evidence that their reviewer never saw."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from cellsight.core.chip.sites import CALLS, DOUBLET, MISSING, SINGLET, UNREADABLE
from cellsight.expression.c1_scores import EMPTY_SIZE, typical_log
from cellsight.expression.chips import review

WITHOUT_COUNTS = "reviewed without the counts"
WITHOUT_PICTURE = "reviewed without the picture"


def _sizes(cells: pd.DataFrame) -> "pd.Series[float]":
    """Each row's log counts against those of its plate's typical cell, or NaN without counts."""
    logged = pd.Series(np.log1p(cells["n_counts"].to_numpy(float)), cells.index).dropna()
    typical = logged.groupby(cells["plate_id"]).transform(lambda own: typical_log(own.to_numpy()))
    return (logged - typical).reindex(cells.index)


def _from_counts(
    cells: pd.DataFrame, calls: "pd.Series[str]", two_types: Collection[int]
) -> "pd.Series[str]":
    """What the counts hold against each call, or blank."""
    rows, size = cells.loc[calls.index], _sizes(cells)[calls.index]
    may_pass = calls.isin([SINGLET, UNREADABLE])
    # The joint verdict can find two cells in counts that alone would be too close to call.
    overruled = (rows["occupancy"] == DOUBLET) & (rows["image_call"] != DOUBLET)
    objections = {
        review.MIXED_UP: rows["needs_review"].str.contains(review.MIXED_UP, regex=False),
        review.FULL_BUT_MISSING: (calls == MISSING) & (size > review.FULL_SIZE),
        review.LOOKS_EMPTY: (calls != MISSING) & (size < EMPTY_SIZE),
        review.LOOKS_DOUBLE: may_pass & ((rows["doublet_score"] > 0.5) | overruled),
        review.TWO_TYPES: may_pass & rows["matrix_row"].isin(two_types),
        "only the counts show this site": (calls == UNREADABLE) & size.notna(),
    }
    return pd.Series(np.select(list(objections.values()), list(objections), ""), calls.index)


def _from_picture(cells: pd.DataFrame, calls: "pd.Series[str]") -> "pd.Series[str]":
    """What the picture, or the cells counted by eye, hold against each call, or blank."""
    shown = cells.loc[calls.index, "image_call"]
    return shown.map(review.PERHAPS).where(shown.isin(CALLS) & (shown != calls), "")


def unseen_doubts(
    cells: pd.DataFrame, decided: pd.DataFrame, two_types: Collection[int]
) -> "pd.Series[str]":
    """Why each decided row needs another look, or blank.

    ``cells`` are all rows, with the verdicts and doubts that they have without any review.
    ``decided`` has some of their index, with ``call``, ``saw_counts`` and ``saw_picture``.
    """
    doubts = pd.Series("", decided.index, dtype=object)
    if len(calls := decided.loc[~decided["saw_picture"], "call"]):
        found = _from_picture(cells, calls)
        doubts.update(f"{WITHOUT_PICTURE};" + found[found != ""])
    if len(calls := decided.loc[~decided["saw_counts"], "call"]):
        found = _from_counts(cells, calls, two_types)
        doubts.update(f"{WITHOUT_COUNTS};" + found[found != ""])
    return doubts
