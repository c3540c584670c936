"""What the analysis gives, apart from the libraries that compute it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Floats, Ints

# The `cell_type` of a comparison in a run that has no types.
ALL_CELLS = "All cells"


@dataclass(frozen=True)
class NeighbourGraph:
    """Two (rows, rows) matrices, as scanpy keeps them. A row that fails QC has no edges."""

    connectivities: sparse.csr_array
    distances: sparse.csr_array
    n_neighbours: int

    @property
    def obsp(self) -> dict[str, sparse.csr_matrix]:
        """scanpy takes matrices here, and no arrays."""
        return {
            "connectivities": sparse.csr_matrix(self.connectivities),
            "distances": sparse.csr_matrix(self.distances),
        }

    def uns(self, representation: str) -> dict[str, Any]:
        """What scanpy keeps as ``uns["neighbors"]``, for a graph of that entry of ``obsm``."""
        return {
            "connectivities_key": "connectivities",
            "distances_key": "distances",
            "params": {
                "n_neighbors": self.n_neighbours,
                "method": "umap",
                "metric": "euclidean",
                "use_rep": representation,
            },
        }

    def spread(self, rows: Ints, n_rows: int) -> "NeighbourGraph":
        """The same graph among ``n_rows`` rows, of which its cells are ``rows``."""

        def moved(matrix: sparse.csr_array) -> sparse.csr_array:
            edges = matrix.tocoo()
            places = rows[edges.row], rows[edges.col]
            return sparse.csr_array((edges.data, places), (n_rows, n_rows))

        return NeighbourGraph(moved(self.connectivities), moved(self.distances), self.n_neighbours)


@dataclass(frozen=True)
class Analysis:
    """Every part but ``table`` is None where it wasn't computed.

    Attributes
    ----------
    table
        The results, with ``cluster`` set.
    umap, components
        Shapes (rows, 2) and (rows, components), both NaN for the rows that fail QC.
    integrated
        The components after Harmony, in a run of several samples.
    graph
        Only where it was fitted on every passing cell.
    markers, differential, composition
        The tables of markers.csv, differential.csv and composition.csv.
    shares
        A row for each sample, or replicate, and type: ``sample``, ``condition``, ``cell_type``,
        ``cells`` and ``share``.
    """

    table: pd.DataFrame
    umap: Floats | None = None
    components: Floats | None = None
    integrated: Floats | None = None
    graph: NeighbourGraph | None = None
    markers: pd.DataFrame | None = None
    differential: pd.DataFrame | None = None
    composition: pd.DataFrame | None = None
    shares: pd.DataFrame | None = None
