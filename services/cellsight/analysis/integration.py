"""Brings batches together with Harmony, one lineage at a time.

Harmony takes whatever sets samples apart for a batch effect. Run on all cells at once, it would so
lay a sample of sorted NK cells over one of T cells.
"""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.core.settings import Settings, from_environment
from cellsight.numerics.neighbours import nearest

# The cells of a smaller lineage can't tell a batch's shift from their own differences.
_FEWEST_OF_A_LINEAGE = 30


def _harmony_moves(points: Floats, batches: Ints) -> Floats:
    """Give how far Harmony moves each of ``points`` (cells, components)."""
    if not np.ptp(batches):
        return np.zeros_like(points)
    import harmonypy

    harmony = harmonypy.run_harmony(
        points.T,
        {"batch": batches},
        "batch",
        # Harmony's own rule, which would give a few cells a single cluster.
        nclust=int(np.clip(round(len(points) / 30), 2, 100)),
        verbose=False,
        ncores=from_environment(Settings).threads,
    )
    return np.asarray(harmony.Z_corr - points)


def integrate(components: Floats, batches: Ints, lineages: Array, fitted: Ints) -> Floats:
    """Give the ``components`` (cells, components) without the shifts of ``batches`` (cells,).

    Harmony sees the ``fitted`` cells of each of ``lineages`` (cells,). Any other cell, and one whose
    lineage is None or too small, moves as the nearest of those in its batch does.
    """
    moves = np.zeros_like(components)
    is_moved = np.zeros(len(components), bool)
    for places in pd.Series(fitted).groupby(lineages[fitted]).indices.values():
        own = fitted[places]
        if len(own) >= min(_FEWEST_OF_A_LINEAGE, len(fitted)):
            moves[own] = _harmony_moves(components[own], batches[own])
            is_moved[own] = True
    for batch in np.unique(batches[~is_moved]):
        known = fitted[is_moved[fitted] & (batches[fitted] == batch)]
        unknown = np.flatnonzero(~is_moved & (batches == batch))
        if len(known):
            found, _ = nearest(components[unknown], components[known], 1)
            moves[unknown] = moves[known[found[:, 0]]]
    return components + moves
