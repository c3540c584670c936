"""Which sites deserve a person's look, in what order, and why."""

import numpy as np

from cellsight.core.arrays import Array, Floats
from cellsight.core.chip.sites import CALLS, DOUBLET, MISSING, SINGLET

# A wrong Singlet spoils the results, where another wrong call only loses a cell.
_WEIGHT_OF_OTHER_CALLS = 0.5
# The least priority that is flagged. With counts, it takes in under a tenth of a rendered chip's sites.
_LEAST_WITH_COUNTS = 0.1
# By its picture alone, any single cell may hide another, and that doubt is no reason to look.
_LEAST_BY_PICTURE = 0.15
# Half a typical cell's counts, in natural logs.
FULL_SIZE = float(np.log(0.5))
PERHAPS = {MISSING: "perhaps no cell", SINGLET: "perhaps one cell", DOUBLET: "perhaps two cells"}
FULL_BUT_MISSING = "Missing with a full library"
LOOKS_EMPTY, LOOKS_DOUBLE = "library looks empty", "library looks like two cells"
MIXED_UP = "picture contradicts counts"
TWO_TYPES = "two types' markers"


def review_priority(occupancy: Array, confidence: Floats) -> Floats:
    """The chance that each verdict is wrong, at half weight unless it is Singlet. Shapes are (n,)."""
    return np.asarray((1 - confidence) * np.where(occupancy == SINGLET, 1, _WEIGHT_OF_OTHER_CALLS))


def close_calls(occupancy: Array, probabilities: Floats, least: float = _LEAST_BY_PICTURE) -> Array:
    """For each verdict (n,), the likeliest other class if its priority is above ``least``, or blank."""
    is_verdict = occupancy[:, None] == np.array(CALLS)
    confidence = (probabilities * is_verdict).sum(axis=1)
    runner_up = np.where(is_verdict, -1, probabilities).argmax(axis=1)
    reasons = np.array([PERHAPS[call] for call in CALLS], object)[runner_up]
    return np.where(review_priority(occupancy, confidence) > least, reasons, "")


def joint_reasons(called: Array, occupancy: Array, probabilities: Floats, size: Floats) -> Array:
    """One reason to review each site, or blank. A conflict between picture and counts comes first.

    Where the counts settle a conflict beyond doubt, there is nothing left to review.
    """
    reasons = close_calls(occupancy, probabilities, _LEAST_WITH_COUNTS)
    is_doubtful = reasons != ""
    conflicts = {
        FULL_BUT_MISSING: (called == MISSING) & (size > FULL_SIZE),
        "a cell with no library": is_doubtful & (called != MISSING) & (occupancy == MISSING),
        "counts overrule the picture": is_doubtful & (called != occupancy),
    }
    for reason, found in reversed(conflicts.items()):
        reasons[found] = reason
    return reasons
