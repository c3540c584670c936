"""Exact nearest neighbours."""

import numpy as np

from cellsight.core.arrays import Floats, Ints

# Distances are searched while they are still in the processor's cache.
_CACHED_VALUES = 500_000


def unit_rows(points: Floats) -> Floats:
    """``points`` (points, dimensions), each scaled to length one."""
    lengths: Floats = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.maximum(lengths, 1e-9)


def _smallest(values: Floats, k: int, bundle: int) -> Ints:
    """The columns of each row's ``k`` smallest values, in no order.

    Columns are taken in bundles of ``bundle``. The ``k`` smallest values lie in the ``k`` bundles
    with the smallest minima, and a minimum is several times as quick as a partition.
    """
    if k == 1:
        return np.asarray(values.argmin(axis=1, keepdims=True))
    n_rows, n_columns = values.shape
    n_bundles = n_columns // bundle
    minima = values.reshape(n_rows, bundle, n_bundles).min(axis=1)
    best_bundles = np.argpartition(minima, k - 1)[:, :k]
    candidates = (best_bundles[:, :, None] + n_bundles * np.arange(bundle)).reshape(n_rows, -1)
    row_starts = n_columns * np.arange(n_rows)[:, None]
    best = np.argpartition(values.take(row_starts + candidates), k - 1)[:, :k]
    return np.take_along_axis(candidates, best, axis=1)


def nearest(points: Floats, others: Floats, k: int) -> tuple[Ints, Floats]:
    """Each point's ``k`` nearest others, nearest first.

    ``points`` is (points, dimensions) and ``others`` is (others, dimensions). Returns the rows of
    ``others`` and their distances, both (points, k). With fewer than ``k`` others, it gives them all.
    """
    k = min(k, len(others))
    bundle = max(int(np.sqrt(len(others) / k) / 2), 1)
    # With a column of ones beside the points, one product adds the others' squared lengths too.
    extended = np.column_stack([points, np.ones(len(points), points.dtype)])
    terms = np.vstack([-2 * others.T, np.square(others).sum(axis=1)])
    # Others that are too far to be found fill the last bundle.
    filler = np.zeros((len(terms), -len(others) % bundle), terms.dtype)
    filler[-1] = np.finfo(terms.dtype).max
    terms = np.hstack([terms, filler])

    rows = np.empty((len(points), k), np.int64)
    squares = np.empty((len(points), k), np.result_type(extended, terms))
    step = max(_CACHED_VALUES // len(others), 16)
    for start in range(0, len(points), step):
        part = slice(start, start + step)
        all_squares = extended[part] @ terms
        rows[part] = _smallest(all_squares, k, bundle)
        squares[part] = np.take_along_axis(all_squares, rows[part], axis=1)
    order = squares.argsort(axis=1)
    squares = np.take_along_axis(squares, order, axis=1) + np.square(points).sum(axis=1)[:, None]
    return np.take_along_axis(rows, order, axis=1), np.sqrt(np.maximum(squares, 0))
