"""The analysis' tasks. igraph is slow to import, which a check of the design is spared."""

from cellsight.runs.artifacts.analysis import read_analysis, write_comparison, write_map
from cellsight.runs.artifacts.cells import CELLS, USER_COLUMNS, user_column
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.conditions import read_conditions
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import CheckDesign, CompareCells, MapCells


def check_design(task: CheckDesign, work: Workspace) -> None:
    cells = read_table(work.file(task.cells, CELLS))
    columns = read_table(work.file(task.cells, USER_COLUMNS)).reindex(cells.index)
    options = work.options
    read_conditions(options.compare, options.baseline, columns, cells)
    # A misspelt column is refused now, and not after the cells are named and mapped.
    for name in options.covariates:
        user_column("--covariates", name, columns, cells)
    if options.replicate:
        user_column("--replicate", options.replicate, columns, cells)


def map_cells(task: MapCells, work: Workspace) -> None:
    from cellsight.analysis.steps import draw_map

    write_map(work.out, draw_map(FinalRows(task.inputs, work), work.options, work.notes))


def compare_cells(task: CompareCells, work: Workspace) -> None:
    from cellsight.analysis.steps import compare

    run = FinalRows(task.inputs, work)
    analysis = read_analysis(run)
    if analysis.umap is not None:
        write_comparison(work.out, compare(run, analysis, work.options, work.notes))
