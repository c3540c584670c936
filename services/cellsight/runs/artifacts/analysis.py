"""What the analysis gives, apart from the libraries that compute it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy import sparse

from cellsight.core.arrays import Floats, Ints
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.findings import Findings
from cellsight.runs.artifacts.plan import read_arrays, write_arrays
from cellsight.runs.artifacts.tables import read_table, write_table
from cellsight.runs.populations import Population
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import RunOutputs

# The columns of the results that the map sets, and its arrays.
_COLUMNS, _POINTS = "columns.table", "points.safetensors"
_GRAPH_MATRICES = ("connectivities", "distances")
_POPULATIONS, _FINDINGS = "populations.json", "findings.json"
_UNITS, _GENES, _SUMS = "units.table", "genes.table", "sums.npz"
_COMPARISON_TABLES = ("differential", "composition", "shares", "samples")
_POPULATION_LIST = TypeAdapter(list[Population])

# The `cell_type` of a comparison in a run that has no types.
ALL_CELLS = "All cells"


@dataclass(frozen=True)
class NeighbourGraph:
    """Holds two (rows, rows) matrices, as scanpy keeps them. A row that fails QC has no edges."""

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
        """Give what scanpy keeps as ``uns["neighbors"]``, for a graph of that entry of ``obsm``."""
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
        """Give the same graph among ``n_rows`` rows, of which its cells are ``rows``."""

        def moved(matrix: sparse.csr_array) -> sparse.csr_array:
            edges = matrix.tocoo()
            places = rows[edges.row], rows[edges.col]
            return sparse.csr_array((edges.data, places), (n_rows, n_rows))

        return NeighbourGraph(moved(self.connectivities), moved(self.distances), self.n_neighbours)


@dataclass(frozen=True)
class Pseudobulk:
    """Holds the summed ``counts`` (units, genes) that were tested.

    ``units`` has ``condition``, ``replicate``, ``cell_type``, ``parent``, the ``group`` whose
    comparison it is part of and its number of ``cells``, and then the user's columns about it.
    ``genes`` has ``gene`` and ``gene_ids``.
    """

    units: pd.DataFrame
    genes: pd.DataFrame
    counts: sparse.csr_array


@dataclass(frozen=True)
class Analysis:
    """Every part but ``table`` is None or empty where it wasn't computed.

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
    populations
        Those of ``table``, or the clusters where it has none, and the lineages over them. They are
        in the tree's order.
    markers, differential, composition, samples
        The tables of markers.csv, differential.csv, composition.csv and samples.csv.
    shares
        A row for each replicate, or else sample, and each of ``populations``: ``sample``,
        ``condition``, ``cell_type``, ``parent``, ``cells``, ``share`` and ``own_share``. Only the
        last leaves out the subtypes, and so adds up to one.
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
    samples: pd.DataFrame | None = None
    pseudobulk: Pseudobulk | None = None
    populations: list[Population] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)


def _write_tables(folder: Path, analysis: Analysis, *names: str) -> None:
    for name in names:
        if (table := getattr(analysis, name)) is not None:
            write_table(folder / f"{name}.table", table)


def write_map(folder: Path, analysis: Analysis) -> None:
    columns = ["cluster", "pseudotime", "population", "population_ontology_id"]
    write_table(folder / _COLUMNS, analysis.table.filter(columns))
    (folder / _POPULATIONS).write_bytes(_POPULATION_LIST.dump_json(analysis.populations))
    _write_tables(folder, analysis, "markers")
    points = {name: getattr(analysis, name) for name in ("umap", "components", "integrated")}
    arrays = {name: values for name, values in points.items() if values is not None}
    if analysis.graph:
        arrays["n_neighbours"] = np.array([analysis.graph.n_neighbours])
        for name in _GRAPH_MATRICES:
            sparse.save_npz(folder / f"{name}.npz", getattr(analysis.graph, name), compressed=False)
    write_arrays(folder / _POINTS, arrays)


def write_comparison(folder: Path, analysis: Analysis) -> None:
    _write_tables(folder, analysis, *_COMPARISON_TABLES)
    (folder / _FINDINGS).write_text(analysis.findings.model_dump_json(), encoding="utf-8")
    if analysis.pseudobulk:
        write_table(folder / _UNITS, analysis.pseudobulk.units)
        write_table(folder / _GENES, analysis.pseudobulk.genes)
        sparse.save_npz(folder / _SUMS, analysis.pseudobulk.counts, compressed=False)


def read_findings(outputs: RunOutputs, work: Workspace) -> Findings:
    """Read the findings, which are empty until the cells are compared."""
    path = work.find(outputs.comparison, _FINDINGS)
    return Findings.model_validate_json(path.read_bytes()) if path else Findings()


def read_analysis(run: FinalRows) -> Analysis:
    """Read as much of it as the run's outputs have."""
    work, outputs = run.work, run.outputs
    if not outputs.HasField("map"):
        return Analysis(run.table)
    parts: dict[str, Any] = read_arrays(work.file(outputs.map, _POINTS))
    if "n_neighbours" in parts:
        matrices = [sparse.load_npz(work.file(outputs.map, f"{n}.npz")) for n in _GRAPH_MATRICES]
        parts["graph"] = NeighbourGraph(matrices[0], matrices[1], parts.pop("n_neighbours").item())
    stored_by = dict.fromkeys(_COMPARISON_TABLES, outputs.comparison)
    for name, artifacts in {"markers": outputs.map, **stored_by}.items():
        if path := work.find(artifacts, f"{name}.table"):
            parts[name] = read_table(path)
    if path := work.find(outputs.comparison, _UNITS):
        counts = sparse.load_npz(work.file(outputs.comparison, _SUMS))
        genes = read_table(work.file(outputs.comparison, _GENES))
        parts["pseudobulk"] = Pseudobulk(read_table(path), genes, counts)
    populations = work.file(outputs.map, _POPULATIONS).read_bytes()
    parts["populations"] = _POPULATION_LIST.validate_json(populations)
    parts["findings"] = read_findings(outputs, work)
    return Analysis(run.table.assign(**read_table(work.file(outputs.map, _COLUMNS))), **parts)
