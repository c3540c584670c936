"""The `auto` correction: what a cell's neighbours are, once the sample's gene gains are allowed for.

The gains never touch a cell's own probabilities. They only inform its neighbours', which `naming`
uses to make its name finer. So a correction that goes astray can't rename a cell that is sure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.models.annotator.correction import Projection
from cellsight.models.annotator.drawing import Cells
from cellsight.models.annotator.tree.manifest import Constants
from cellsight.models.annotator.tree.network import Network
from cellsight.models.annotator.tree.unlikeness import unlikeness
from cellsight.numerics.neighbours import nearest, unit_rows
from cellsight.numerics.pca import principal_axes

# A small sample has fewer neighbours, so that a type of a twentieth of it can still fill them.
_CELLS_PER_NEIGHBOUR = 20


@dataclass(frozen=True)
class Neighbourhoods:
    """Some of the sample's cells, each with the mean probabilities of the cells around it."""

    projection: Projection
    # (landmarks, components) unit vectors, and (landmarks, outputs).
    places: Floats
    probabilities: Floats
    # (landmarks,) how far the counts around each are from its likeliest class. Older plans lack it.
    unlikeness: Floats | None = None

    def nearest_to(self, values: Floats) -> Ints:
        """Each cell's nearest landmark (cells,), from its normalised values (cells, genes)."""
        if not len(values):
            return np.zeros(0, np.int64)
        return nearest(unit_rows(self.projection.of(values)), self.places, 1)[0][:, 0]

    def refuted_classes(self, n_classes: int, most_unlikeness: float | None) -> Ints:
        """Each landmark's likeliest class (landmarks,) if the counts are too unlike it, and else -1."""
        if self.unlikeness is None or most_unlikeness is None:
            return np.full(len(self.places), -1)
        likeliest = self.probabilities[:, :n_classes].argmax(axis=1)
        return np.where(self.unlikeness > most_unlikeness, likeliest, -1)


def _gains_from_others(observed: Floats, expected: Floats, largest: float) -> Floats:
    """Each lineage's gains (lineages, genes), from the other lineages' counts of that shape.

    A platform's effect is what lineages share. Gains from a lineage's own cells would make them look
    just like the first guess at their type, however wrong that was.
    """
    # These pseudo-counts keep a faint gene's gain near 1.
    prior = 2 * np.sqrt(1 + expected.sum() / 1e4)
    observed_in_others = observed.sum(axis=0) - observed
    expected_in_others = expected.sum(axis=0) - expected
    gains = (observed_in_others + prior) / (expected_in_others + prior)
    return np.asarray(gains.clip(1 / largest, largest), np.float32)


def _corrected_probabilities(
    cells: Cells, probabilities: Floats, lineages: Array, network: Network, constants: Constants
) -> Floats:
    """After dividing out each gene's gain: its counts, over what the cells' types would give.

    ``probabilities`` (cells, outputs) and ``lineages`` (cells,) are the first guesses.
    """
    shares = network.image.class_profiles * cells.measured
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    depth = cells.counts.sum(axis=1)
    names, lineage = np.unique(lineages, return_inverse=True)
    weight = np.minimum(1, constants.most_counts_in_gains / np.maximum(depth, 1))
    # (lineages, cells) each cell's weight in its own lineage.
    weights = weight * (lineage == np.arange(len(names))[:, None])
    for _ in range(constants.gain_rounds):
        # A cell of an untaught type says nothing of the platform.
        known = probabilities[:, : len(shares)]
        observed = (weights * known.sum(axis=1)) @ cells.counts
        expected = (weights * depth) @ known @ shares
        gains = _gains_from_others(observed, expected, constants.largest_gain)
        probabilities = network.predict(replace(cells, counts=cells.counts / gains[lineage]))
    return probabilities


def fit_neighbourhoods(
    batches: Sequence[Cells], network: Network, constants: Constants
) -> Neighbourhoods:
    """Each of the sample's batches gets its own gains."""
    measured = batches[0].measured
    values = np.vstack([network.image.normalise(cells) for cells in batches])
    centre = values.mean(axis=0)
    # Neighbours need only the space that the axes span, and not each axis.
    axes = principal_axes((values - centre) * measured, constants.components, spare=0)
    projection = Projection(centre, axes * measured[:, None])
    places = unit_rows(projection.of(values))
    n_neighbours = min(constants.neighbours, len(values) // _CELLS_PER_NEIGHBOUR + 1)
    neighbours, _ = nearest(places, places, n_neighbours)

    own = network.classify(network.image.draw(values, measured))
    # By the neighbours, so that noise doesn't part one population into several lineages.
    lineages = network.taxonomy.likeliest_lineage(own[neighbours].mean(axis=1))
    ends = np.cumsum([len(cells) for cells in batches])[:-1]
    by_batch = zip(batches, np.split(own, ends), np.split(lineages, ends), strict=True)
    corrected = np.vstack([_corrected_probabilities(*b, network, constants) for b in by_batch])
    around = corrected[neighbours].mean(axis=1)

    n_classes = len(network.taxonomy.classes)
    counts = np.vstack([cells.counts for cells in batches])
    guesses = corrected[:, :n_classes].argmax(axis=1)
    likeliest = around[:, :n_classes].argmax(axis=1)
    unlike = unlikeness(counts, measured, neighbours, guesses, likeliest, network.image)
    return Neighbourhoods(projection, places, around, unlike)
