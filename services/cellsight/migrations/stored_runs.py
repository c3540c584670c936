"""Opens a finished run for a review, before any task has upgraded its outputs."""

from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from cellsight.core.store import Store
from cellsight.migrations.tables import labels_by_row, upgraded_cells, upgraded_labels
from cellsight.runs.artifacts.cells import CELLS
from cellsight.runs.artifacts.plan import read_labels
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.columns import with_blanks
from cellsight.runs.reviews import Reviews
from cellsight.runs.stored import StoredRun
from cellsight.v1.tasks_pb2 import RunManifest


class _RunWithoutFinalRows(StoredRun):
    """Up to 0.2.0, the final rows were put together only while the results were written."""

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The assessed cells, with the types that a review is checked against."""
        cells = with_blanks(upgraded_cells(read_table(self.file("cells", CELLS))))
        if self.has("labels"):
            labels = upgraded_labels(read_labels(partial(self.file, "labels")))
            names = labels_by_row(cells, labels)[["cell_type", "best_guess"]]
            cells = cells.assign(**names.astype(object).fillna(""))
        decided = self.reviews.about(self.subjects.accepted).types_in_force(cells["cell_id"])
        is_decided = decided["cell_type"] != ""
        return cells.assign(
            cell_type=cells["cell_type"].mask(is_decided, decided["cell_type"]),
            corrected_by=cells["corrected_by"].mask(is_decided, decided["reviewer"]),
        )


def open_run(manifest: RunManifest, reviews: Reviews, store: Store, scratch: Path) -> StoredRun:
    kind = StoredRun if manifest.stages.outputs.HasField("rows") else _RunWithoutFinalRows
    return kind(manifest, reviews, store, scratch)
