"""The downstream analysis of the cells that pass QC."""

import numpy as np
import pandas as pd

from cellsight.analysis.cell_map import CellMap, map_cells
from cellsight.analysis.compared_cells import chosen_populations, group_cells
from cellsight.analysis.comparison import compare_samples, plan_contrasts
from cellsight.analysis.markers import find_markers
from cellsight.core.arrays import Array, Floats, Ints
from cellsight.core.notes import Notes
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.cells import PASS, user_column
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.gene_counts import gene_names
from cellsight.runs.conditions import MEMBER, read_conditions
from cellsight.runs.options import RunOptions
from cellsight.runs.populations import Ancestry

FEWEST_CELLS = 20
_FEWEST_GENES = 5
# Harmony can't tell a smaller batch's shift from its cells' own differences.
_FEWEST_OF_A_BATCH = 10


def _batches(cells: pd.DataFrame, columns: pd.DataFrame, batch_key: str, notes: Notes) -> Ints:
    """Number (cells,) each sample, or each batch within it. Tiny ones share a number."""
    keys = cells.filter([MEMBER, "sample"])
    if batch_key:
        keys = keys.assign(batch=user_column("--batch-key", batch_key, columns, cells))
    batches = keys.groupby(list(keys)).ngroup().to_numpy()
    batches = np.where(np.bincount(batches)[batches] < _FEWEST_OF_A_BATCH, -1, batches)
    if np.ptp(batches):
        notes.decisions["integrated_by"] = f"sample and {batch_key}" if batch_key else "sample"
    return batches


def _lineages(cells: pd.DataFrame, card: ModelCard | None) -> Array:
    """Give each cell the broad type of its population, or None if it is Unknown.

    Cells without types are all of one lineage.
    """
    names = cells["population"]
    if (names == "").any():
        return np.full(len(cells), "", object)
    ancestry = Ancestry.of(card)
    broad_types = card.broad_types if card else {}
    lineages = {name: broad_types.get(ancestry.type_of(name), name) for name in names.unique()}
    return np.asarray(names.map(lineages | {UNKNOWN: None}), object)


def _pseudotime(cells: pd.DataFrame, cell_map: CellMap, root: str, notes: Notes) -> Floats | None:
    """``root`` names a type or a population, or is a cluster's number."""
    is_root = (cells[["cell_type", "population", "cluster"]] == root).any(axis=1).to_numpy()
    is_root = is_root[cell_map.fitted]
    if not is_root.any():
        notes.warnings.append(f"No cell is '{root}', so there is no pseudotime.")
        return None
    return cell_map.graph.pseudotime(is_root)[cell_map.nearest_fitted]


def _passing(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["qc"] == PASS) & (table["matrix_row"] >= 0)].sort_values("matrix_row")


def _map(run: FinalRows, cells: pd.DataFrame, options: RunOptions, notes: Notes) -> CellMap:
    assert run.counts is not None
    batches = np.zeros(len(cells), int)
    if options.integration:
        batches = _batches(cells, run.columns.loc[cells.index], options.batch_key, notes)
    lineages = _lineages(cells, run.card)
    if np.ptp(batches):
        notes.decisions["integrated_within_lineages"] = bool((lineages != "").any())
    rows = cells["matrix_row"].to_numpy()
    cell_map = map_cells(run.counts, rows, batches, lineages, options.resolution)
    notes.decisions["cells"] = len(rows)
    notes.decisions["cells_fitted"] = len(cell_map.fitted)
    notes.decisions["resolution"] = options.resolution
    notes.decisions["neighbours"] = cell_map.graph.matrices.n_neighbours
    return cell_map


def _with_map_columns(
    run: FinalRows, cells: pd.DataFrame, cell_map: CellMap, options: RunOptions, notes: Notes
) -> pd.DataFrame:
    """Give the run's table the clusters of the passing ``cells``, and what the options ask for."""
    table = run.table
    cells = cells.assign(cluster=cell_map.clusters.astype(str))
    table = table.assign(cluster=cells["cluster"].reindex(table.index, fill_value=""))
    if options.populations:
        cells["population"] = chosen_populations(cells, run.columns, options.populations)
        table["population"] = cells["population"].reindex(table.index, fill_value="")
        table["population_ontology_id"] = ""
    if options.trajectory_root:
        times = _pseudotime(cells, cell_map, options.trajectory_root, notes)
        if times is not None:
            table["pseudotime"] = pd.Series(times, cells.index)
    return table


def _markers(
    counts: StoredCounts, fitted: pd.DataFrame, populations: list[str]
) -> pd.DataFrame | None:
    clusters = sorted(fitted["cluster"].unique(), key=int)
    groupings = {
        "cluster": pd.Categorical(fitted["cluster"], clusters),
        "cell_type": pd.Categorical(fitted["population"], populations),
    }
    return find_markers(counts, fitted["matrix_row"].to_numpy(), gene_names(counts), groupings)


def draw_map(run: FinalRows, options: RunOptions, notes: Notes) -> Analysis:
    """Give the map, clusters, populations and markers, unless too few cells pass QC."""
    assert run.counts is not None
    cells = _passing(run.table)
    if len(cells) < FEWEST_CELLS or cells["n_genes"].median() < _FEWEST_GENES:
        notes.warnings.append(
            f"Fewer than {FEWEST_CELLS} cells with enough genes pass QC, so there are no clusters, "
            "markers or comparisons."
        )
        return Analysis(run.table)
    cell_map = _map(run, cells, options, notes)
    table = _with_map_columns(run, cells, cell_map, options, notes)
    cells = table.loc[cells.index]
    # The comparison groups them in the same way, and it is the one that says what it leaves out.
    compared = group_cells(cells, run, Notes(), is_chosen=bool(options.populations))
    notes.decisions["cut_through_tree"] = compared.has_types and any(
        compared.ancestry.parents.values()
    )
    # Reviewers' types have markers even before they are compared.
    populations = Ancestry.of(run.card).in_order(
        [*compared.populations, *cells["population"].unique()]
    )

    def in_table(values: Floats) -> Floats:
        spread = np.full((len(table), values.shape[1]), np.nan, np.float32)
        spread[cells.index] = values
        return spread

    graph = None
    if len(cell_map.fitted) == len(cells):
        graph = cell_map.graph.matrices.spread(cells.index.to_numpy()[cell_map.fitted], len(table))
    fitted = cells.iloc[np.sort(cell_map.fitted)]
    return Analysis(
        table,
        umap=in_table(cell_map.umap),
        components=in_table(cell_map.components),
        integrated=None if cell_map.integrated is None else in_table(cell_map.integrated),
        graph=graph,
        populations=compared.rows,
        markers=_markers(run.counts, fitted, [name for name in populations if name]),
    )


def _as_listed(run: FinalRows) -> pd.DataFrame:
    """Order a pool's rows as its table of tags lists their samples, whose first is the baseline."""
    samples = pd.Index(run.lanes.listed_samples).unique()
    return run.table.iloc[np.argsort(samples.get_indexer(run.table["sample"]), kind="stable")]


def compare(run: FinalRows, analysis: Analysis, options: RunOptions, notes: Notes) -> Analysis:
    """Add to ``analysis``, which has a map, the samples' figures and what `--compare` asks for."""
    listed = _as_listed(run)
    conditions = read_conditions(
        options.compare, options.baseline, run.columns.loc[listed.index], listed
    )
    cells = _passing(analysis.table).assign(condition=conditions.of_rows)
    compared = group_cells(cells, run, notes, is_chosen=bool(options.populations))
    contrasts = []
    if options.compare:
        notes.decisions["baseline"] = conditions.baseline
        contrasts = plan_contrasts(compared.cells, run.columns, conditions.baseline, options, notes)
    return compare_samples(analysis, compared, contrasts, run, notes)
