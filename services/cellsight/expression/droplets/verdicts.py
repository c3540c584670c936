"""The verdicts that follow from each droplet's chance of holding two cells."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Floats
from cellsight.core.chip.sites import DOUBLET, SINGLET
from cellsight.expression.chips.review import review_priority
from cellsight.expression.verdicts import DOUBLET_ABOVE
from cellsight.runs.artifacts.cells import PASS

DOUBTFUL_BELOW = 0.75


def with_doublet_calls(cells: pd.DataFrame, chances: Floats) -> pd.DataFrame:
    """Return ``cells`` with the verdicts that follow from ``chances`` (rows,).

    A row without a chance stays as it is, and one that is a doublet already stays one: the RNA
    of two samples' like cells can't gainsay their tags.
    """
    known = cells["doublet_score"].to_numpy(float)
    of_doublets = np.where(cells["occupancy"] == DOUBLET, known, np.nan)
    scores = np.where(np.isnan(chances), known, np.fmax(chances, of_doublets))
    surest = np.fmax(cells["occupancy_confidence"], np.where(np.isnan(of_doublets), np.nan, scores))
    cells = cells.assign(doublet_score=scores, occupancy_confidence=surest)
    scored = cells[np.isfinite(chances) & (cells["occupancy"] != DOUBLET)]
    chance = chances[scored.index]
    is_doublet = chance > DOUBLET_ABOVE
    confidence = np.where(is_doublet, chance, 1 - chance)
    passed = (scored["qc"] == PASS).to_numpy()
    # A cell that fails anyway needs no second look.
    doubtful = passed & (confidence < DOUBTFUL_BELOW)
    doubts = np.where(is_doublet, "doubtful doublet", "possible doublet")
    qc_of_doublet = np.where(passed, "doublet", "doublet;" + scored["qc"])

    cells.loc[scored.index, "occupancy"] = np.where(is_doublet, DOUBLET, SINGLET)
    cells.loc[scored.index, "occupancy_confidence"] = confidence
    cells.loc[scored.index, "qc"] = np.where(is_doublet, qc_of_doublet, scored["qc"])
    cells.loc[scored.index[doubtful], "needs_review"] = doubts[doubtful]
    cells["review_priority"] = review_priority(
        cells["occupancy"].to_numpy(), cells["occupancy_confidence"].to_numpy()
    )
    return cells
