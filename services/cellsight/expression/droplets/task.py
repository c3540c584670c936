"""The task that gives each droplet its chance of holding two cells.

It comes after the labels, so that the cell types are evidence, and the labels don't depend on it.
"""

import numpy as np
import pandas as pd

from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits
from cellsight.expression.assess import counts_are_umis
from cellsight.expression.chips.verdicts import has_sites
from cellsight.expression.type_limits import qc_by_type
from cellsight.expression.verdicts import note_unassessed
from cellsight.runs.artifacts.cells import CELLS, DOUBLET_CHANCES, PASS
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.lanes import LANES, TWO_SAMPLES, Lanes
from cellsight.runs.artifacts.plan import CARD, read_card, read_labels
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import ScoreDoublets


def _droplets(task: ScoreDoublets, work: Workspace, cells: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have counts, with the columns that `doublet_chances` needs."""
    table = cells.reindex(columns=["lane", "sample", TWO_SAMPLES])
    table = table.assign(lineage="", is_sound=cells["qc"] == PASS)
    if work.find(task.labels, CARD):
        card = read_card(work.folder(task.labels))
        labels = read_labels(work.folder(task.labels)).set_index("matrix_row").reindex(cells.index)
        guesses = labels["best_guess"]
        table["lineage"] = guesses.map(card.broad_types).fillna(guesses).fillna("")
        # Small cells among large ones pass only by their type, and are halves of doublets too.
        table["is_sound"] = qc_by_type(cells, labels, card, Limits(), Notes()) == PASS
    return table[(cells["n_genes"] > 0) & ~cells["is_empty"]]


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
    from cellsight.expression.droplets.lane_scores import doublet_chances

    record = Lanes.read(work.file(task.cells, LANES))
    droplets = _droplets(task, work, cells)
    found = doublet_chances(counts, droplets, record.lanes, work.options.doublet_rate, work.notes)
    np.save(work.out / DOUBLET_CHANCES, found.chances)
    record.model_copy(update={"lanes": found.lanes}).write(work.out)
