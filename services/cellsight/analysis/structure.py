"""The neighbour graph of some cells, and what follows from it: clusters, a UMAP and a pseudotime."""

import random

import igraph
import numpy as np
from scipy import sparse

from cellsight.analysis.layout import umap_layout
from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.numerics.neighbours import nearest
from cellsight.runs.artifacts.analysis import NeighbourGraph

# scanpy's default, which counts the cell itself.
NEIGHBOURS = 15
# The first component's spread in the layout that UMAP starts from.
_START_SPREAD = 4


class CellGraph:
    """Holds the graph of ``points`` (cells, components), with UMAP's weights."""

    def __init__(self, points: Floats) -> None:
        self._points = points
        n_cells = len(points)
        neighbours, distances = nearest(points, points, NEIGHBOURS)
        # Among identical cells, a cell needn't be its own first neighbour.
        is_self = neighbours == np.arange(n_cells)[:, None]
        is_self[~is_self.any(axis=1), -1] = True
        sources = np.nonzero(~is_self)[0]
        targets = neighbours[~is_self]
        lengths = distances[~is_self]

        # igraph reads an array of edges several times as slowly.
        edges = zip(sources.tolist(), targets.tolist(), strict=True)
        self._graph = igraph.Graph(n_cells, edges, directed=True)
        # Of two edges between the same cells, one gets their joint weight and the other zero.
        self._weights = igraph.umap_compute_weights(self._graph, lengths.tolist())
        self._graph.to_undirected(mode="each")
        shape = (n_cells, n_cells)
        one_way = sparse.csr_array((self._weights, (sources, targets)), shape, np.float32)
        self.matrices = NeighbourGraph(
            connectivities=one_way.maximum(one_way.T),
            distances=sparse.csr_array((lengths, (sources, targets)), shape),
            n_neighbours=neighbours.shape[1],
        )

    def clusters(self, resolution: float) -> Ints:
        """Give each cell (cells,) its Leiden cluster, numbered from the largest."""
        igraph.set_random_number_generator(random.Random(0))
        try:
            found = self._graph.community_leiden(
                "modularity", self._weights, resolution=resolution, n_iterations=2
            )
        finally:
            igraph.set_random_number_generator(random)
        membership = np.array(found.membership)
        largest_first = np.argsort(-np.bincount(membership), kind="stable")
        return np.asarray(np.argsort(largest_first)[membership])

    def umap(self) -> Floats:
        """Give each cell its place on the map, (cells, 2)."""
        start = _START_SPREAD * self._points[:, :2] / max(self._points[:, 0].std(), 1e-9)
        return umap_layout(self.matrices.connectivities, start)

    def pseudotime(self, is_root_type: Bools) -> Floats:
        """Give the diffusion pseudotime from the type's most central cell, or NaN if no path leads."""
        # It takes seconds to import, which the other runs are spared.
        import scanpy

        own = self._points[is_root_type]
        central = np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()
        data = scanpy.AnnData(
            shape=(len(self._points), 0),
            obsp=self.matrices.obsp,
            uns={"neighbors": self.matrices.uns("X_pca")},
        )
        data.uns["iroot"] = int(np.flatnonzero(is_root_type)[central])
        scanpy.tl.diffmap(data)
        scanpy.tl.dpt(data)
        times = data.obs["dpt_pseudotime"].to_numpy(float)
        return np.where(np.isfinite(times), times, np.nan)
