"""The downstream analysis of the cells that pass QC."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cellsight.analysis import comparison
from cellsight.analysis.cell_map import CellMap, map_cells
from cellsight.analysis.composition import shares_table
from cellsight.analysis.design import Contrast
from cellsight.analysis.markers import find_markers
from cellsight.core.arrays import Floats, Ints
from cellsight.core.errors import examples
from cellsight.core.notes import Notes
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.cells import PASS, user_column
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.gene_counts import gene_names
from cellsight.runs.conditions import MEMBER, read_conditions
from cellsight.runs.options import RunOptions

FEWEST_CELLS = 20
_FEWEST_GENES = 5
# Harmony can't tell a smaller batch's shift from its cells' own differences.
_FEWEST_OF_A_BATCH = 10


def _batches(cells: pd.DataFrame, columns: pd.DataFrame, batch_key: str, notes: Notes) -> Ints:
    """(cells,): a number for each sample, or each batch within it. Tiny ones share a number."""
    keys = cells.filter([MEMBER, "sample"])
    if batch_key:
        keys = keys.assign(batch=user_column("--batch-key", batch_key, columns, cells))
    batches = keys.groupby(list(keys)).ngroup().to_numpy()
    batches = np.where(np.bincount(batches)[batches] < _FEWEST_OF_A_BATCH, -1, batches)
    if np.ptp(batches):
        notes.decisions["integrated_by"] = f"sample and {batch_key}" if batch_key else "sample"
    return batches


def _pseudotime(cells: pd.DataFrame, cell_map: CellMap, root: str, notes: Notes) -> Floats | None:
    """``root`` names a type or, where there are none, a cluster."""
    names = cells["cell_type" if (cells["cell_type"] != "").any() else "cluster"]
    is_root = (names == root).to_numpy()[cell_map.fitted]
    if not is_root.any():
        notes.warnings.append(f"No cell is '{root}', so there is no pseudotime.")
        return None
    return cell_map.graph.pseudotime(is_root)[cell_map.nearest_fitted]


def _structure(
    counts: StoredCounts,
    table: pd.DataFrame,
    cells: pd.DataFrame,
    columns: pd.DataFrame,
    options: RunOptions,
    notes: Notes,
) -> Analysis:
    """The map, clusters and markers of ``cells``, which are the passing rows of ``table``."""
    rows = cells["matrix_row"].to_numpy()
    batches = _batches(cells, columns, options.batch_key, notes)
    cell_map = map_cells(counts, rows, batches, options.resolution)
    notes.decisions["cells"] = len(rows)
    notes.decisions["cells_fitted"] = len(cell_map.fitted)
    notes.decisions["resolution"] = options.resolution
    notes.decisions["neighbours"] = cell_map.graph.matrices.n_neighbours

    cells = cells.assign(cluster=cell_map.clusters.astype(str))
    table = table.assign(cluster=cells["cluster"].reindex(table.index, fill_value=""))
    if options.trajectory_root:
        times = _pseudotime(cells, cell_map, options.trajectory_root, notes)
        if times is not None:
            table["pseudotime"] = pd.Series(times, cells.index)

    def in_table(values: Floats) -> Floats:
        spread = np.full((len(table), values.shape[1]), np.nan, np.float32)
        spread[cells.index] = values
        return spread

    graph = None
    if len(cell_map.fitted) == len(rows):
        graph = cell_map.graph.matrices.spread(cells.index.to_numpy()[cell_map.fitted], len(table))
    fitted = cells.iloc[np.sort(cell_map.fitted)]
    groupings = {name: fitted[name].to_numpy() for name in ("cluster", "cell_type")}
    return Analysis(
        table,
        umap=in_table(cell_map.umap),
        components=in_table(cell_map.components),
        integrated=None if cell_map.integrated is None else in_table(cell_map.integrated),
        graph=graph,
        markers=find_markers(
            counts, fitted["matrix_row"].to_numpy(), gene_names(counts), groupings
        ),
    )


def _study(cells: pd.DataFrame, columns: pd.DataFrame, notes: Notes) -> comparison.Study:
    """The cells by type or, where the samples have none, by cluster."""
    is_typed = cells["cell_type"] != ""
    in_typed_sample = is_typed.groupby(cells["sample"]).transform("any")
    has_model = (cells["best_guess"] != "").any()
    if not has_model and not in_typed_sample.all():
        if is_typed.any():
            notes.warnings.append("Reviewers' types are compared once every sample has some.")
        cells = cells.assign(cell_type="Cluster " + cells["cluster"])
        return comparison.Study(cells, columns.loc[cells.index], has_types=False)
    if not in_typed_sample.all():
        untyped = examples(cells.loc[~in_typed_sample, "sample"].unique())
        notes.not_assessed.append(f"Samples without cell types were not compared: {untyped}.")
    cells = cells.assign(cell_type=cells["cell_type"].where(is_typed, UNKNOWN))[in_typed_sample]
    return comparison.Study(cells, columns.loc[cells.index], has_types=True)


def _shares(cells: pd.DataFrame, contrasts: list[Contrast]) -> pd.DataFrame | None:
    """By replicate where the comparison has any, and otherwise by sample. The baseline comes first."""
    cells = cells[["sample", "condition", "cell_type"]].copy()
    for contrast in contrasts:
        if contrast.replicate_column:
            cells.loc[contrast.cells.index, "sample"] = contrast.cells["replicate"]
    if contrasts:
        is_other = cells["condition"] != contrasts[0].against
        cells = cells.loc[is_other.sort_values(kind="stable").index]
    several = cells["sample"].nunique() > 1 or cells["condition"].nunique() > 1
    return shares_table(cells) if several else None


def _passing(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["qc"] == PASS) & (table["matrix_row"] >= 0)].sort_values("matrix_row")


def draw_map(run: FinalRows, options: RunOptions, notes: Notes) -> Analysis:
    """The map, clusters and markers, unless too few cells pass QC."""
    assert run.counts is not None
    passing = _passing(run.table)
    if len(passing) < FEWEST_CELLS or passing["n_genes"].median() < _FEWEST_GENES:
        notes.warnings.append(
            f"Fewer than {FEWEST_CELLS} cells with enough genes pass QC, so there are no clusters, "
            "markers or comparisons."
        )
        return Analysis(run.table)
    columns = run.columns.loc[passing.index]
    return _structure(run.counts, run.table, passing, columns, options, notes)


def compare(run: FinalRows, analysis: Analysis, options: RunOptions, notes: Notes) -> Analysis:
    """``analysis``, which has a map, with the samples' shares and what `--compare` asks for."""
    counts, columns = run.counts, run.columns
    assert counts is not None
    conditions = read_conditions(options.compare, options.baseline, columns, run.table)
    cells = _passing(analysis.table).assign(condition=conditions.of_rows)
    study = _study(cells, columns, notes)

    contrasts = []
    if options.compare:
        notes.decisions["baseline"] = conditions.baseline
        contrasts = comparison.plan_contrasts(study, options.compare, conditions.baseline, notes)
    analysis = replace(analysis, shares=_shares(study.cells, contrasts))
    if not contrasts:
        return analysis
    analysis = replace(analysis, composition=comparison.compare_composition(contrasts, notes))
    if not counts.facts.is_counts:
        cause = "DESeq2 needs counts, and these values are scaled, as TPM or FPKM are"
        notes.not_assessed.append(f"Expression was not compared: {cause}.")
        return analysis
    return replace(analysis, differential=comparison.compare_types(counts, study, contrasts, notes))
