"""A run's final rows, as the analysis and reporting read them."""

from functools import cached_property

import numpy as np
import pandas as pd

from cellsight.core.arrays import Floats
from cellsight.models.annotator.card import ModelCard
from cellsight.runs.artifacts.cells import USER_COLUMNS
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.lanes import LANES, Lanes
from cellsight.runs.artifacts.plan import CARD, PROBABILITIES, read_card, read_labels
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import RunOutputs

ROWS = "rows.table"


def card_of(outputs: RunOutputs, work: Workspace) -> ModelCard | None:
    """A run without types has none, and nor has a study whose members' annotators differ."""
    return read_card(work.folder(outputs.labels)) if work.find(outputs.labels, CARD) else None


def probabilities_of(cells: pd.DataFrame, outputs: RunOutputs, work: Workspace) -> Floats:
    """(cells, the card's classes), with NaN for a row that has no label."""
    probabilities: Floats = np.load(work.file(outputs.labels, PROBABILITIES))
    labelled = read_labels(work.folder(outputs.labels))["matrix_row"]
    place = pd.Index(labelled).get_indexer(pd.Index(cells["matrix_row"]))
    if np.array_equal(place, np.arange(len(probabilities))):
        # The usual case, in which a million cells are spared a copy.
        return probabilities
    values = np.full((len(place), probabilities.shape[1]), np.nan, np.float32)
    values[place >= 0] = probabilities[place[place >= 0]]
    return values


class FinalRows:
    """Reads a run's rows, and what lies beside them, each when it is first asked for.

    It opens no model and no input, so that a review needs neither.
    """

    def __init__(self, outputs: RunOutputs, work: Workspace) -> None:
        self.outputs = outputs
        self.work = work

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every column of cells.csv, of which the map's are blank, and the stages' private ones."""
        return read_table(self.work.file(self.outputs.rows, ROWS))

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The user's own columns, indexed like `table`."""
        columns = read_table(self.work.file(self.outputs.cells, USER_COLUMNS))
        return columns.reindex(self.table.index)

    @cached_property
    def counts(self) -> StoredCounts | None:
        has_counts = self.outputs.HasField("counts")
        return StoredCounts(self.work.folder(self.outputs.counts)) if has_counts else None

    @cached_property
    def card(self) -> ModelCard | None:
        return card_of(self.outputs, self.work)

    @cached_property
    def probabilities(self) -> Floats | None:
        """(rows, the card's classes), where there is a card."""
        return probabilities_of(self.table, self.outputs, self.work) if self.card else None

    @cached_property
    def lanes(self) -> Lanes:
        return Lanes.read(self.work.file(self.outputs.rows, LANES))
