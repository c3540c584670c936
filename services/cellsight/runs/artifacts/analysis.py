"""What the analysis gives, apart from the libraries that compute it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Floats, Ints
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.plan import read_arrays, write_arrays
from cellsight.runs.artifacts.tables import read_table, write_table

# The columns of the results that the map sets, and its arrays.
_COLUMNS, _POINTS = "columns.table", "points.safetensors"
_GRAPH_MATRICES = ("connectivities", "distances")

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


def _write_tables(folder: Path, analysis: Analysis, *names: str) -> None:
    for name in names:
        if (table := getattr(analysis, name)) is not None:
            write_table(folder / f"{name}.table", table)


def write_map(folder: Path, analysis: Analysis) -> None:
    write_table(folder / _COLUMNS, analysis.table.filter(["cluster", "pseudotime"]))
    _write_tables(folder, analysis, "markers")
    points = {name: getattr(analysis, name) for name in ("umap", "components", "integrated")}
    arrays = {name: values for name, values in points.items() if values is not None}
    if analysis.graph:
        arrays["n_neighbours"] = np.array([analysis.graph.n_neighbours])
        for name in _GRAPH_MATRICES:
            sparse.save_npz(folder / f"{name}.npz", getattr(analysis.graph, name), compressed=False)
    write_arrays(folder / _POINTS, arrays)


def write_comparison(folder: Path, analysis: Analysis) -> None:
    _write_tables(folder, analysis, "differential", "composition", "shares")


def read_analysis(run: FinalRows) -> Analysis:
    """As much of it as the run's outputs have."""
    work, outputs = run.work, run.outputs
    if not outputs.HasField("map"):
        return Analysis(run.table)
    parts: dict[str, Any] = read_arrays(work.file(outputs.map, _POINTS))
    if "n_neighbours" in parts:
        matrices = [sparse.load_npz(work.file(outputs.map, f"{n}.npz")) for n in _GRAPH_MATRICES]
        parts["graph"] = NeighbourGraph(matrices[0], matrices[1], parts.pop("n_neighbours").item())
    stored_by = dict.fromkeys(["differential", "composition", "shares"], outputs.comparison)
    for name, artifacts in {"markers": outputs.map, **stored_by}.items():
        if path := work.find(artifacts, f"{name}.table"):
            parts[name] = read_table(path)
    return Analysis(run.table.assign(**read_table(work.file(outputs.map, _COLUMNS))), **parts)
