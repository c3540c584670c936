"""Three kinds of evidence that a droplet held two cells.

Each is fitted on one lane, and then measures any droplets, real or artificial, from their
``counts`` (droplets, genes). Each gives an array of (droplets, features), in which more is
always more like a doublet.
"""

import numpy as np

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.expression.droplets.artificial import Pairs
from cellsight.numerics.neighbours import nearest
from cellsight.numerics.pca import principal_axes

# As in scDblFinder (Germain et al. 2021).
_COMPONENTS = 20
_NEIGHBOURHOODS = (3, 10, 30)
# As in cxds (Bais and Kostka 2020).
_EXCLUSIVE_GENES = 500
# Fewer cells give a profile that fits only themselves.
_FEWEST_CELLS_OF_A_TYPE = 5
# Every droplet holds some of the RNA that floats around it.
_AMBIENT_SHARE = 0.03
# The smaller cell's share of a doublet's counts.
_MINOR_SHARES = (0.2, 0.5)
# A mixture's gain counts in full up to about this many nats, and by its logarithm beyond.
_TELLING_GAIN = 5


def _sizes(counts: Floats) -> Floats:
    return np.asarray(np.maximum(counts.sum(axis=1), 1))


def _log_genes(counts: Floats) -> Floats:
    return np.asarray(np.log1p(np.count_nonzero(counts, axis=1)))


def _root_shares(counts: Floats) -> Floats:
    """Counting noise is about the same for every gene on this scale."""
    shares = counts / _sizes(counts)[:, None]
    return np.asarray(np.sqrt(shares, shares))


class Neighbourhoods:
    """Whether a droplet lies among real cells or among artificial doublets, and how large it is there.

    A droplet is never compared with one that shares a cell with it. A large cell's sums with small
    ones look just like it, and would make it seem a doublet. ``cells`` and ``pairs`` are the
    places of those that it was fitted on.
    """

    def __init__(self, cells: Floats, pairs: Pairs) -> None:
        values = _root_shares(np.vstack([cells, pairs.counts]))
        centre = values.mean(axis=0)
        values -= centre
        self._axes = principal_axes(values, _COMPONENTS)
        self._origin = centre @ self._axes
        self._log_sizes = np.log(_sizes(cells))
        self._log_genes = _log_genes(cells)
        components = values @ self._axes
        # Size weighs as much as a middling component.
        component_spread = np.median(components.std(axis=0))
        self._size_weight = component_spread / max(self._log_sizes.std(), 0.1)
        self.cells = self._with_size(components[: len(cells)], cells)
        self.pairs = self._with_size(components[len(cells) :], pairs.counts)
        self._pairs_parents = pairs.parents
        self._pairs_per_cell = len(pairs.counts) / len(cells)

    def _with_size(self, components: Floats, counts: Floats) -> Floats:
        return np.column_stack([components, self._size_weight * np.log(_sizes(counts))])

    @staticmethod
    def _nearest_unrelated(
        points: Floats, parents: Ints, others: Floats, others_parents: Ints, k: int
    ) -> tuple[Ints, Floats]:
        usual_relatives = parents.shape[1] * others_parents.size / (others_parents.max() + 1)
        rows, distances = nearest(points, others, k + round(2 * usual_relatives))
        related = np.zeros(rows.shape, bool)
        for theirs in others_parents.T:
            for own in parents.T:
                related |= theirs[rows] == own[:, None]
        kept = np.argsort(related, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(rows, kept, 1), np.take_along_axis(distances, kept, 1)

    def place(self, counts: Floats) -> Floats:
        """(droplets, dimensions): the principal components, and the size."""
        return self._with_size(_root_shares(counts) @ self._axes - self._origin, counts)

    def measure(self, counts: Floats, points: Floats, parents: Ints) -> Floats:
        """``parents`` (droplets, 1 or 2) are the fitted cells that each droplet holds, or -1."""
        widest = max(_NEIGHBOURHOODS)
        own_rows = np.arange(len(self.cells))[:, None]
        cells, to_cells = self._nearest_unrelated(points, parents, self.cells, own_rows, widest)
        _, to_pairs = self._nearest_unrelated(
            points, parents, self.pairs, self._pairs_parents, round(widest * self._pairs_per_cell)
        )
        is_pair = np.hstack([to_cells, to_pairs]).argsort(axis=1) >= to_cells.shape[1]

        features = []
        for n_cells in _NEIGHBOURHOODS:
            n_pairs = round(n_cells * self._pairs_per_cell)
            among = is_pair[:, : (n_cells + n_pairs) // 2]
            pairs_found = among.sum(axis=1) / self._pairs_per_cell
            features.append(np.log((pairs_found + 0.5) / ((~among).sum(axis=1) + 0.5)))
            from_cells = to_cells[:, :n_cells].mean(axis=1)
            from_pairs = to_pairs[:, :n_pairs].mean(axis=1)
            features.append(np.log((from_cells + 1e-6) / (from_pairs + 1e-6)))
        alike = cells[:, : _NEIGHBOURHOODS[1]]
        features.append(np.log(_sizes(counts)) - np.median(self._log_sizes[alike], axis=1))
        features.append(_log_genes(counts) - np.median(self._log_genes[alike], axis=1))
        return np.column_stack(features)


class ExclusiveGenes:
    """How many pairs of genes a droplet has that the lane's cells seldom have together."""

    def __init__(self, cells: Floats) -> None:
        detected = (cells > 0).mean(axis=0)
        variance = detected * (1 - detected)
        self._genes = np.argsort(-variance, kind="stable")[:_EXCLUSIVE_GENES]
        present = self._present(cells)
        together = present.T @ present / len(cells)
        by_chance = np.outer(detected[self._genes], detected[self._genes])
        spread = np.sqrt(np.outer(variance[self._genes], variance[self._genes]))
        weights = np.square(np.maximum(by_chance - together, 0) / np.maximum(spread, 1e-6))
        self._weights = (weights / max(weights.sum(), 1e-9)).astype(np.float32)

    def _present(self, counts: Floats) -> Floats:
        return (counts > 0).take(self._genes, axis=1).astype(np.float32)

    def measure(self, counts: Floats) -> Floats:
        present = self._present(counts)
        share = np.einsum("dg,dg->d", present @ self._weights, present)
        return np.asarray(np.log(share + 1e-3)[:, None])


class TypeMixtures:
    """How much better two of the lane's types explain a droplet than one, and its size for its type.

    With fewer than two types, there are no features.
    """

    def __init__(self, cells: Floats, types: Array) -> None:
        names, n_cells = np.unique(types[types != ""], return_counts=True)
        members = [cells[types == name] for name in names[n_cells >= _FEWEST_CELLS_OF_A_TYPE]]
        self._log_sizes = np.array([np.log(np.median(_sizes(own))) for own in members])
        ambient = _AMBIENT_SHARE * (cells.sum(axis=0) + 1) / (cells.sum() + cells.shape[1])
        shares = [(own / _sizes(own)[:, None]).mean(axis=0) for own in members]
        self._profiles = np.array([(1 - _AMBIENT_SHARE) * own + ambient for own in shares])

    @property
    def n_types(self) -> int:
        return len(self._profiles)

    def measure(self, counts: Floats) -> Floats:
        if self.n_types < 2:
            return np.zeros((len(counts), 0))
        as_one_type = counts @ np.log(self._profiles).T
        best_type = as_one_type.argmax(axis=1)
        gain = -as_one_type.max(axis=1)
        for major, profile in enumerate(self._profiles):
            others = np.delete(self._profiles, major, axis=0)
            mixtures = np.vstack([(1 - s) * profile + s * others for s in _MINOR_SHARES])
            own = best_type == major
            gain[own] += (counts[own] @ np.log(mixtures).T).max(axis=1)
        relative_size = np.log(_sizes(counts)) - self._log_sizes[best_type]
        return np.column_stack([np.arcsinh(gain / _TELLING_GAIN), relative_size])
