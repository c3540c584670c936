"""From the network's probabilities to a label, or to Unknown."""

import numpy as np

from cellsight.core.arrays import Bools, Floats
from cellsight.core.notes import Notes
from cellsight.models.annotator import novelty
from cellsight.models.annotator.flat.manifest import FlatManifest
from cellsight.models.annotator.protocol import Labels
from cellsight.models.annotator.unknown import (
    FITS_NO_TYPE,
    least_confident,
    likeliest_class,
    note_scope,
)


def decide(
    probabilities: Floats,
    fit: novelty.ProfileFit,
    passing: Bools,
    manifest: FlatManifest,
    quota: float,
    notes: Notes,
) -> Labels:
    """A ``quota`` replaces the bundle's thresholds by the paper's rule."""
    fit_of_passing = novelty.ProfileFit._make(values[passing] for values in fit)
    platform = novelty.platform_surprise(fit_of_passing, len(manifest.classes), manifest.constants)
    foreign = novelty.misfit(fit, platform, manifest.constants) > manifest.most_misfit
    note_scope(foreign[passing], manifest.name, notes)

    confidence = probabilities.max(axis=1)
    if quota and passing.any():
        unknown_because = least_confident(confidence, passing, quota)
    else:
        unknown_because = np.full(len(confidence), "", object)
        unknown_because[confidence < manifest.least_confidence] = "between types"
        unknown_because[foreign] = FITS_NO_TYPE
    best = probabilities.argmax(axis=1)
    return likeliest_class(probabilities, best, manifest.classes, unknown_because)
