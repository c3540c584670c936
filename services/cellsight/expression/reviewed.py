"""Lays people's calls over the stored verdicts."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from cellsight.core.chip.sites import DOUBLET, MISSING, UNREADABLE
from cellsight.expression.chips.review import review_priority
from cellsight.expression.chips.unseen import unseen_doubts
from cellsight.runs.artifacts.cells import NO_QC_GROUP, PASS, QC_GROUP
from cellsight.runs.reviews import Decision

_QC_REASON_OF = {MISSING: "missing", DOUBLET: "doublet", UNREADABLE: "unreadable"}


def _qc_with(call: str, qc: str, *, has_counts: bool) -> str:
    """A row's reasons for failing, with those that come from its occupancy replaced."""
    reasons = [reason for reason in qc.split(";") if reason not in (PASS, *_QC_REASON_OF.values())]
    # A site that can't be seen is judged by its counts, if it has any.
    if call in _QC_REASON_OF and not (call == UNREADABLE and has_counts):
        reasons.insert(0, _QC_REASON_OF[call])
    return ";".join(reasons) or PASS


def _saw_counts(decision: Decision, n_counts: float, *, on_picture: bool) -> bool:
    """Says whether the reviewer had the row's present counts, as far as the decision tells."""
    if math.isnan(n_counts):
        return True
    if decision.seen is None:
        return not on_picture
    shown = decision.seen.n_counts
    # Results and reports round the number.
    return shown is not None and math.isclose(shown, n_counts, rel_tol=1e-3, abs_tol=0.5)


def _saw_picture(decision: Decision, image_call: str, *, on_picture: bool, by_eye: bool) -> bool:
    """Says whether the reviewer had the picture, or the present number of cells seen by eye."""
    if not image_call:
        return True
    if decision.seen is None:
        return on_picture
    # Another detector's call of the same picture is no new evidence. Another count by eye is.
    return decision.seen.image_call == image_call if by_eye else on_picture


def _decided(
    rows: pd.DataFrame, decisions: Mapping[str, Decision], sites_subject: str
) -> pd.DataFrame:
    """For each of ``rows``, its ``call`` and ``reviewer``, and what evidence that person had."""
    records = []
    for row in rows.to_dict("records"):
        decision, by_eye = decisions[row["cell_id"]], bool(row.get("counted_by_eye"))
        has_picture = bool(row["image_call"]) and not by_eye
        on_picture = has_picture and decision.subject == sites_subject
        saw_counts = _saw_counts(decision, row["n_counts"], on_picture=on_picture)
        saw_picture = _saw_picture(
            decision, row["image_call"], on_picture=on_picture, by_eye=by_eye
        )
        # A run whose QC is settled has gained no input since, and keeps the flags that it had.
        if decision.seen is None and row.get(QC_GROUP) == NO_QC_GROUP:
            saw_counts = saw_picture = True
        records.append((decision.call, decision.reviewer, saw_counts, saw_picture))
    return pd.DataFrame(records, rows.index, ["call", "reviewer", "saw_counts", "saw_picture"])


def with_calls(
    cells: pd.DataFrame,
    decisions: Mapping[str, Decision],
    sites_subject: str,
    two_types: Collection[int],
) -> pd.DataFrame:
    """A person's call replaces the verdict, which is kept as ``model_occupancy``.

    A call always stands, but its row needs review again if evidence that the person never saw speaks
    against it. ``sites_subject`` is the subject of a call that is made now, and ``two_types`` has the
    rows of the count matrix that show two types' markers.
    """
    rows = cells[cells["cell_id"].isin(decisions) & ~cells["is_empty"]]
    decided = _decided(rows, decisions, sites_subject)
    doubts = unseen_doubts(cells, decided, two_types)
    is_settled = (doubts == "").to_numpy()

    cells = cells.assign(model_occupancy="")
    cells.loc[rows.index, "model_occupancy"] = rows["occupancy"]
    cells.loc[rows.index, "qc"] = [
        _qc_with(call, qc, has_counts=matrix_row >= 0)
        for call, qc, matrix_row in zip(
            decided["call"], rows["qc"], rows["matrix_row"], strict=True
        )
    ]
    cells.loc[rows.index, "occupancy"] = decided["call"]
    cells.loc[rows.index, "occupancy_confidence"] = np.where(is_settled, 1.0, np.nan)
    cells.loc[rows.index, "reviewed_by"] = decided["reviewer"]
    cells.loc[rows.index, "needs_review"] = doubts
    # A contradicted call leads the queue, as one that is surely wrong would.
    priority = review_priority(decided["call"].to_numpy(), is_settled.astype(float))
    cells.loc[rows.index, "review_priority"] = priority
    return cells
