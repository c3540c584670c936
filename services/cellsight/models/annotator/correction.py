"""Moves a sample's cells towards the reference. Once fitted, it treats each cell on its own."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Floats
from cellsight.numerics.neighbours import nearest


@dataclass(frozen=True)
class Projection:
    """Principal components: ``centre`` (genes,) and ``basis`` (genes, dimensions)."""

    centre: Floats
    basis: Floats

    def of(self, values: Floats) -> Floats:
        return values @ self.basis - self.centre @ self.basis


@dataclass(frozen=True)
class ShiftField:
    """Shifts (anchors, genes) known at some places, and averaged over the nearest ones elsewhere."""

    projection: Projection
    places: Floats
    scores: Floats
    shifts: Floats
    k: int

    def at(self, values: Floats) -> Floats:
        # In single precision, a cell's distance to its own anchors is mostly rounding.
        points = self.projection.of(values.astype(np.float64))
        index, distance = nearest(points, self.places.astype(np.float64), self.k)
        # The kernel of Stuart et al. (2019).
        closeness = 1 - distance / np.maximum(distance[:, -1:], 1e-9)
        weights = 1 - np.exp(-closeness * self.scores[index] / 4) + 1e-9
        weights /= weights.sum(axis=1, keepdims=True)
        rows = np.arange(0, index.size + 1, index.shape[1])
        mixing = sparse.csr_array(
            (weights.ravel(), index.ravel(), rows), (len(index), len(self.places))
        )
        return np.asarray(mixing @ self.shifts, np.float32)


@dataclass(frozen=True)
class Correction:
    """One batch's: counts are divided by ``gain``, then values are scaled, offset and shifted."""

    gain: Floats | None = None
    scale: Floats | None = None
    offset: Floats | None = None
    field: ShiftField | None = None

    def moved(self, values: Floats) -> Floats:
        """Normalised values (cells, genes) after the scale, offset and shift."""
        if self.scale is not None and self.offset is not None:
            values = (values * self.scale + self.offset).astype(np.float32)
        return values if self.field is None else values + self.field.at(values)
