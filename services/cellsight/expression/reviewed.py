"""Lays people's calls over the stored verdicts."""

from collections.abc import Mapping

import pandas as pd

from cellsight.core.chip.sites import DOUBLET, MISSING, UNREADABLE
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.reviews import Decision

_QC_REASON_OF = {MISSING: "missing", DOUBLET: "doublet", UNREADABLE: "unreadable"}


def _qc_with(call: str, qc: str, *, has_library: bool) -> str:
    """A row's reasons for failing, with those that come from its occupancy replaced."""
    reasons = [reason for reason in qc.split(";") if reason not in (PASS, *_QC_REASON_OF.values())]
    # A site that can't be seen is judged by its library, if there is one.
    if call in _QC_REASON_OF and not (call == UNREADABLE and has_library):
        reasons.insert(0, _QC_REASON_OF[call])
    return ";".join(reasons) or PASS


def with_calls(cells: pd.DataFrame, decisions: Mapping[str, Decision]) -> pd.DataFrame:
    """A person's call replaces the verdict. The picture's own call and all other rows stay."""
    cells = cells.copy()
    rows = cells[cells["cell_id"].isin(decisions) & ~cells["is_empty"]]
    decided = [decisions[cell_id] for cell_id in rows["cell_id"]]
    calls = [str(decision.call) for decision in decided]
    cells.loc[rows.index, "qc"] = [
        _qc_with(call, qc, has_library=library >= 0)
        for call, qc, library in zip(calls, rows["qc"], rows["matrix_row"], strict=True)
    ]
    cells.loc[rows.index, "occupancy"] = calls
    cells.loc[rows.index, "occupancy_confidence"] = 1.0
    cells.loc[rows.index, "reviewed_by"] = [decision.reviewer for decision in decided]
    cells.loc[rows.index, "needs_review"] = ""
    if "review_priority" in cells:
        cells.loc[rows.index, "review_priority"] = 0.0
    return cells
