"""UMAP's layout of a weighted graph (McInnes et al. 2018), with all cells moved at once.

umap-learn compiles for a minute in each process, and igraph's layout takes several times as long.
Positions are complex numbers here, so that one array operation moves both coordinates.
"""

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Array, Floats

# umap-learn's defaults for large data.
_EPOCHS = 200
_NEGATIVE_SAMPLES = 5
_LONGEST_STEP = 4
# Each cell is pushed by this many random others in an epoch, which share its negative samples' force.
_PUSHES = 10
# Half of umap-learn's, as a cell here takes the steps of all its edges together.
_LEARNING_RATE = 0.5


def _squared_lengths(gaps: Array) -> Floats:
    return np.asarray(np.square(gaps.real) + np.square(gaps.imag))


def _pull(gaps: Array) -> Array:
    """Give the gradient of log 1 / (1 + d²), UMAP's curve for a ``min_dist`` of about 0.3."""
    return np.asarray(gaps * (2 / (1 + _squared_lengths(gaps))))


def _push(gaps: Array) -> Array:
    squares = _squared_lengths(gaps) + np.float32(1e-3)
    strength = np.minimum(2 / (squares * (1 + squares)), _LONGEST_STEP / np.sqrt(squares))
    return np.asarray(gaps * strength)


def umap_layout(connectivities: sparse.csr_array, start: Floats) -> Floats:
    """Move the ``start`` positions (cells, 2) to fit symmetric ``connectivities`` (cells, cells)."""
    rng = np.random.default_rng(0)
    n_cells = len(start)
    edges = sparse.triu(connectivities, format="coo")
    # With the heaviest first, the edges above any weight are a slice.
    order = np.argsort(-edges.data, kind="stable")
    heads = edges.row[order].astype(np.intp)
    tails = edges.col[order].astype(np.intp)
    weights = edges.data[order]
    push_weights = (connectivities.sum(axis=1) * _NEGATIVE_SAMPLES / _PUSHES / 2).astype(np.float32)

    # Identical cells must start apart, or nothing would ever part them.
    start = start + rng.normal(0, 1e-3, start.shape)
    positions = (start[:, 0] + 1j * start[:, 1]).astype(np.complex64)
    for epoch in range(_EPOCHS):
        rate = _LEARNING_RATE * (1 - epoch / _EPOCHS)
        # An edge pulls in a share of the epochs that equals its weight.
        active = slice(np.count_nonzero(weights > rng.random()))
        pulls = rate * _pull(positions[tails[active]] - positions[heads[active]])
        np.add.at(positions, heads[active], pulls)
        np.subtract.at(positions, tails[active], pulls)

        shuffled = rng.permutation(positions)
        pushes = np.zeros_like(positions)
        for shift in rng.integers(n_cells, size=_PUSHES):
            pushes += _push(positions - np.roll(shuffled, shift))
        positions += rate * push_weights * pushes
    return np.column_stack([positions.real, positions.imag])
