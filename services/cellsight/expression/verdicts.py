"""What each row is thought to have held, on a chip or in a droplet."""

from dataclasses import dataclass

import numpy as np

from cellsight.core.arrays import Array, Bools, Floats
from cellsight.core.chip.sites import CALLS
from cellsight.core.notes import Notes
from cellsight.runs.record_notes import WHY_NO_DOUBLET_CALLS

# Excluding a real cell can lose a rare type, so a droplet's call asks for odds of two to one.
DOUBLET_ABOVE = 2 / 3


@dataclass
class Verdicts:
    """Every array is (rows,).

    ``binding`` marks the verdicts that QC acts on. The others only ask for a look. ``doubts`` marks
    the rows that need review, by the reason.
    """

    doublet_score: Floats
    occupancy: Array
    confidence: Floats
    binding: Bools
    doubts: dict[str, Bools]

    @staticmethod
    def blank(n: int) -> "Verdicts":
        return Verdicts(
            doublet_score=np.full(n, np.nan),
            occupancy=np.full(n, "", object),
            confidence=np.full(n, np.nan),
            binding=np.zeros(n, bool),
            doubts={},
        )

    def decide(self, rows: Array, probabilities: Floats, *, binding: bool) -> None:
        """Give ``rows`` the likeliest of ``probabilities`` (rows, calls), in the order of `CALLS`."""
        self.occupancy[rows] = np.array(CALLS, object)[probabilities.argmax(axis=1)]
        self.confidence[rows] = probabilities.max(axis=1)
        self.binding[rows] = binding


def note_unassessed(notes: Notes, causes: set[str]) -> None:
    """Record why expression says nothing of some rows' doublets. A blank is no cause."""
    if known := sorted(causes - {""}):
        notes.decisions[WHY_NO_DOUBLET_CALLS] = known
        notes.decisions["expression_doublets"] = "cannot assess: " + "; ".join(known)
