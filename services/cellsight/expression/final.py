"""The task that makes each row final. No later task changes a verdict, a QC or a type."""

import numpy as np
import pandas as pd

from cellsight.core.qc_limits import Limits
from cellsight.expression.corrections import corrected
from cellsight.expression.droplets.verdicts import with_doublet_calls
from cellsight.expression.labelled import labelled
from cellsight.expression.pools.verdicts import with_unassigned
from cellsight.expression.populations import with_populations
from cellsight.expression.reviewed import with_calls
from cellsight.runs.artifacts.cells import CELLS, DOUBLET_CHANCES
from cellsight.runs.artifacts.final import ROWS, card_of, probabilities_of
from cellsight.runs.artifacts.lanes import LANES, Lanes
from cellsight.runs.artifacts.plan import TWO_TYPES, read_labels
from cellsight.runs.artifacts.tables import read_table, write_table
from cellsight.runs.columns import with_blanks
from cellsight.runs.reviews import Reviews, parse_reviews
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import FinishCells, RunOutputs


def _own_reviews(task: FinishCells, work: Workspace) -> Reviews:
    """Keep the decisions that are about this run's present inputs."""
    if not task.HasField("reviews"):
        return Reviews()
    reviews = parse_reviews(task.reviews.name, work.source(task.reviews).read_bytes())
    own = reviews.about(task.subjects)
    if n_stale := len(reviews) - len(own):
        work.notes.warnings.append(
            f"{n_stale:,} reviews were made on an input that has since changed, and don't apply."
        )
    return own


def _with_doublets(cells: pd.DataFrame, inputs: RunOutputs, work: Workspace) -> pd.DataFrame:
    chances = work.find(inputs.doublets, DOUBLET_CHANCES)
    return with_doublet_calls(cells, np.load(chances)) if chances else cells


def _lanes(inputs: RunOutputs, work: Workspace) -> Lanes:
    """The doublets' task adds to the record that QC wrote."""
    path = work.find(inputs.doublets, LANES) or work.find(inputs.cells, LANES)
    return Lanes.read(path) if path else Lanes()


def finish_cells(task: FinishCells, work: Workspace) -> None:
    inputs, options = task.inputs, work.options
    reviews = _own_reviews(task, work)
    card = card_of(inputs, work)
    # A study has a card and no plan: its cells come with their members' types.
    has_plan = inputs.HasField("plan")
    two_types = (
        np.load(work.file(inputs.plan, TWO_TYPES)) if card and has_plan else np.empty(0, int)
    )

    cells = _with_doublets(read_table(work.file(inputs.cells, CELLS)), inputs, work)
    if calls := reviews.calls_in_force():
        cells = with_calls(cells, calls, task.sites_subject, two_types)
    cells = with_unassigned(cells)
    if card and has_plan:
        labels = read_labels(work.folder(inputs.labels))
        fixed = Limits(options.min_genes, options.max_genes, options.max_mito)
        cells = labelled(cells, labels, two_types, card, fixed, work.notes)
    cells = corrected(with_blanks(cells), reviews, card, work.notes)
    probabilities = probabilities_of(cells, inputs, work) if card else None
    write_table(work.out / ROWS, with_populations(cells, probabilities, card))
    _lanes(inputs, work).write(work.out)
