"""The task that adds droplets' doublet calls to the assessed cells.

It comes after the labels, so that the cell types are evidence, and the labels don't depend on it.
"""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array
from cellsight.expression.assess import counts_are_umis, libraries_of
from cellsight.expression.chips.verdicts import has_sites
from cellsight.expression.verdicts import note_unassessed
from cellsight.runs.artifacts.cells import CELLS, USER_COLUMNS
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.plan import read_card, read_labels
from cellsight.runs.artifacts.tables import read_table, write_table
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import CallDoublets


def _lineages(task: CallDoublets, work: Workspace, n_rows: int) -> Array:
    """(rows,): the broad type of each library's best guess, or blank."""
    lineages = np.full(n_rows, "", object)
    if task.HasField("labels"):
        labels = read_labels(work.folder(task.labels))
        broad_types = read_card(work.folder(task.labels)).broad_types
        guesses = labels["best_guess"]
        lineages[labels["matrix_row"]] = guesses.map(broad_types).fillna(guesses)
    return lineages


def _with_calls(task: CallDoublets, work: Workspace, cells: pd.DataFrame) -> pd.DataFrame:
    # scipy's optimiser is slow to import, which a run without the analysis is spared.
    from cellsight.expression.droplets.verdicts import doublet_chances, with_doublet_calls

    if not work.notes_of(task.counts).decisions.get("is_counts", True):
        note_unassessed(work.notes, {"the values are scaled, as TPM or FPKM are, and not counts"})
        return cells
    if not counts_are_umis(work, task.counts):
        note_unassessed(work.notes, {"the counts are not of UMIs, so these are no droplets"})
        return cells
    columns = read_table(work.file(task.cells, USER_COLUMNS)).reindex(cells.index)
    chances = doublet_chances(
        StoredCounts(work.folder(task.counts)),
        cells,
        libraries_of(cells, columns, work.options.batch_key),
        _lineages(task, work, len(cells)),
        work.options.doublet_rate,
        work.notes,
    )
    return with_doublet_calls(cells, chances)


def call_doublets(task: CallDoublets, work: Workspace) -> None:
    work.notes = work.notes_of(task.cells)
    work.keep(task.cells, USER_COLUMNS)
    cells = read_table(work.file(task.cells, CELLS))
    # Sites and wells have their verdicts already.
    if has_sites(cells):
        work.keep(task.cells, CELLS)
    else:
        write_table(work.out / CELLS, _with_calls(task, work, cells))
