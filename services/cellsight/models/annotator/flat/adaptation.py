"""The `auto` correction: per-gene gains that allow for the sample's mix of types, then neighbours."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cellsight.core.arrays import Bools, Floats
from cellsight.models.annotator.components import principal_components
from cellsight.models.annotator.correction import Correction, Projection
from cellsight.models.annotator.drawing import Cells
from cellsight.models.annotator.flat.gene_model import GeneModel
from cellsight.models.annotator.flat.manifest import Constants
from cellsight.numerics.neighbours import nearest, unit_rows


@dataclass(frozen=True)
class Landmarks:
    """Some of the sample's cells, as unit vectors, with the mean probabilities of their neighbours."""

    projection: Projection
    places: Floats
    probabilities: Floats

    def around(self, values: Floats) -> Floats:
        index, _ = nearest(unit_rows(self.projection.of(values)), self.places, 1)
        return self.probabilities[index[:, 0]]


def corrected_values(correction: Correction, model: GeneModel, cells: Cells) -> Floats:
    """Normalised values (cells, genes) after all of a batch's ``correction``."""
    if correction.gain is not None:
        cells = replace(cells, counts=cells.counts / correction.gain)
    return correction.moved(model.normalise(cells))


def fit_gains(
    cells: Cells, profiles: Floats, predict: Callable[[Cells], Floats], constants: Constants
) -> Correction:
    """Each gene's counts in the sample, over what its cells' types would give in the reference.

    ``profiles`` is (classes, genes). Expecting the sample's own mix of types, and not the
    reference's, is what keeps a sample of one sorted type from being spread over all classes.
    """
    shares = profiles * cells.measured
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    depth = cells.counts.sum(axis=1)
    weight = np.minimum(1, constants.most_counts_in_gains / np.maximum(depth, 1))
    observed = weight @ cells.counts
    gain = np.ones(len(cells.measured), np.float32)
    for _ in range(constants.gain_rounds):
        types = predict(replace(cells, counts=cells.counts / gain)).argmax(axis=1)
        expected = np.bincount(types, weight * depth, len(shares)) @ shares
        prior = 2 * np.sqrt(1 + expected.sum() / 1e4)
        gain = ((observed + prior) / (expected + prior)).astype(np.float32)
    return Correction(gain=gain)


def fit_landmarks(
    values: Floats, measured: Bools, probabilities: Floats, constants: Constants
) -> Landmarks:
    """From some cells' ``values`` (cells, genes) and ``probabilities`` (cells, classes)."""
    projection = principal_components(values, measured, constants.components)
    places = unit_rows(projection.of(values))
    neighbours, _ = nearest(places, places, min(constants.neighbours, len(values) // 20 + 1))
    return Landmarks(projection, places, probabilities[neighbours].mean(axis=1))


def smooth(own: Floats, neighbours: Floats, constants: Constants) -> Floats:
    """A cell's probabilities with its neighbours' as the prior. All are (cells, classes).

    Multiplying, where a mean would not, lets a clear cell of a rare type outweigh its neighbours.
    """
    pooled = own**constants.own_weight * (neighbours + constants.neighbour_floor)
    smoothed: Floats = pooled / pooled.sum(axis=1, keepdims=True)
    return smoothed
