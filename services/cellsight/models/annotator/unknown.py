"""Rules on Unknown cells that hold for every kind of annotator."""

from collections.abc import Sequence

import numpy as np

from cellsight.core.arrays import Array, Bools, Floats, Ints
from cellsight.core.notes import Notes
from cellsight.models.annotator.protocol import UNKNOWN, Labels

# A value of `Labels.unknown_because`.
FITS_NO_TYPE = "fits no known type"


def least_confident(confidence: Floats, passing: Bools, quota: float) -> Array:
    """`Labels.unknown_because` by the paper's rule: a fixed share of the cells that pass QC."""
    because = np.full(len(confidence), "", object)
    if passing.any():
        because[confidence < np.quantile(confidence[passing], quota)] = "among the least confident"
    return because


def quota_sentence(quota: float) -> str:
    """What `least_confident` does, for a methods section."""
    return (
        f"Each cell was given its likeliest type, and the least confident {100 * quota:g}% were left "
        "Unknown."
    )


def note_scope(foreign: Bools, model_name: str, notes: Notes) -> bool:
    """Warn, and return true, if most passing cells are ``foreign``: of none of the model's types."""
    share = float(foreign.mean()) if len(foreign) else 0.0
    notes.decisions["out_of_scope"] = share > 0.5
    if share > 0.5:
        notes.warnings.append(
            f"This sample is outside the scope of the model '{model_name}': {share:.0%} of its cells "
            "fit none of the model's types. Don't rely on best_guess; use a model of this tissue."
        )
    return share > 0.5


def likeliest_class(
    probabilities: Floats, best: Ints, classes: Sequence[str], unknown_because: Array
) -> Labels:
    """The labels of a model with no tree, where a cell gets its ``best`` class or no name at all."""
    best_guess = np.array(classes, object)[best]
    confidence = probabilities[np.arange(len(best)), best]
    named = unknown_because == ""
    return Labels(
        probabilities=probabilities,
        best_guess=best_guess,
        confidence=confidence,
        cell_type=np.where(named, best_guess, UNKNOWN),
        cell_type_confidence=np.where(named, confidence, np.nan),
        unknown_because=unknown_because,
    )
