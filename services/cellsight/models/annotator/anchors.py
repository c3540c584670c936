"""Batch correction by CCA anchors (Stuart et al. 2019), with the reference held still."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.models.annotator.components import principal_components
from cellsight.models.annotator.correction import Correction, ShiftField
from cellsight.numerics.neighbours import nearest, unit_rows

# Seurat's defaults.
_DIMENSIONS, _K_ANCHOR, _K_FILTER, _K_SCORE, _K_WEIGHT, _TOP_GENES = 30, 5, 200, 30, 100, 200


def _standardised(values: Floats, axis: int) -> Floats:
    centred = values - values.mean(axis=axis, keepdims=True)
    scaled: Floats = centred / np.maximum(centred.std(axis=axis, keepdims=True), 1e-6)
    return scaled


def _graph(points: Floats, others: Floats, k: int) -> sparse.csr_array:
    index, _ = nearest(points, others, k)
    rows = np.arange(0, index.size + 1, index.shape[1])
    return sparse.csr_array((np.ones(index.size), index.ravel(), rows), (len(points), len(others)))


def find_anchors(reference: Floats, query: Floats) -> tuple[Ints, Ints, Floats]:
    """Pairs of a reference and a query cell that are mutual neighbours, and their scores from 0 to 1."""
    scaled = [np.minimum(_standardised(values, 0), 10) for values in (reference, query)]
    cross = _standardised(scaled[0], 1) @ _standardised(scaled[1], 1).T
    left, _, right = randomized_svd(
        cross, min(_DIMENSIONS, *cross.shape), n_iter=10, random_state=0
    )
    ours, theirs = unit_rows(left), unit_rows(right.T)
    r, q = (_graph(ours, theirs, _K_ANCHOR) * _graph(theirs, ours, _K_ANCHOR).T).nonzero()

    # A pair must also be near on the genes that drive the shared components.
    loadings = np.vstack(scaled).T @ np.vstack([left, right.T])
    ranks = np.minimum(loadings.argsort(0).argsort(0), (-loadings).argsort(0).argsort(0))
    top = ranks.min(axis=1).argsort(kind="stable")[:_TOP_GENES]
    near = _graph(unit_rows(reference[:, top]), unit_rows(query[:, top]), _K_FILTER)[r, q] > 0
    r, q = (r[near], q[near]) if near.any() else (r, q)

    around = [
        sparse.hstack(
            [_graph(cells, ours, _K_SCORE), _graph(cells, theirs, _K_SCORE)], format="csr"
        )
        for cells in (ours, theirs)
    ]
    shared = (around[0][r] * around[1][q]).sum(axis=1)
    low, high = np.quantile(shared, [0.01, 0.9])
    return r, q, np.clip((shared - low) / max(high - low, 1), 0, 1)


def fit_anchors(reference: Floats, query: Floats, measured: Bools) -> Correction:
    r, q, scores = find_anchors(reference[:, measured], query[:, measured])
    both = np.vstack([reference, query])
    projection = principal_components(both, measured, _DIMENSIONS, scaled=True)
    shifts = (reference[r] - query[q]) * measured
    return Correction(
        field=ShiftField(projection, projection.of(query[q]), scores, shifts, _K_WEIGHT)
    )
