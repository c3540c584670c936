"""The task that gives each droplet its chance of holding two cells.

It comes after the labels, so that the cell types are evidence, and the labels don't depend on it.
"""

import numpy as np

from cellsight.core.arrays import Array
from cellsight.expression.assess import counts_are_umis, libraries_of
from cellsight.expression.chips.verdicts import has_sites
from cellsight.expression.verdicts import note_unassessed
from cellsight.runs.artifacts.cells import CELLS, DOUBLET_CHANCES, USER_COLUMNS
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.plan import read_card, read_labels
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import ScoreDoublets


def _lineages(task: ScoreDoublets, work: Workspace, n_rows: int) -> Array:
    """(rows,): the broad type of each library's best guess, or blank."""
    lineages = np.full(n_rows, "", object)
    if task.HasField("labels"):
        labels = read_labels(work.folder(task.labels))
        broad_types = read_card(work.folder(task.labels)).broad_types
        guesses = labels["best_guess"]
        lineages[labels["matrix_row"]] = guesses.map(broad_types).fillna(guesses)
    return lineages


def score_doublets(task: ScoreDoublets, work: Workspace) -> None:
    cells = read_table(work.file(task.cells, CELLS))
    counts = StoredCounts(work.folder(task.counts))
    # Sites and wells have their verdicts already.
    if has_sites(cells):
        return
    if not counts.facts.is_counts:
        note_unassessed(work.notes, {"the values are scaled, as TPM or FPKM are, and not counts"})
        return
    if not counts_are_umis(work, task.counts):
        note_unassessed(work.notes, {"the counts are not of UMIs, so these are no droplets"})
        return
    # scipy's optimiser is slow to import, which a run without the analysis is spared.
    from cellsight.expression.droplets.verdicts import doublet_chances

    columns = read_table(work.file(task.cells, USER_COLUMNS)).reindex(cells.index)
    chances = doublet_chances(
        counts,
        cells,
        libraries_of(cells, columns, work.options.batch_key),
        _lineages(task, work, len(cells)),
        work.options.doublet_rate,
        work.notes,
    )
    np.save(work.out / DOUBLET_CHANCES, chances)
