"""Labels counts without leaving a run folder behind."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from cellsight.core.progress import Silent
from cellsight.core.settings import Settings, from_environment
from cellsight.core.store import FolderStore
from cellsight.embedded.dispatch import perform
from cellsight.embedded.loop import PREFIX, Loop
from cellsight.embedded.runs import local_runtime
from cellsight.ingest.counts.intake import choose_matrix, store_counts
from cellsight.ingest.counts.matrix import Matrix
from cellsight.ingest.counts.rows import is_kept_row
from cellsight.models.annotator.card import ModelCard
from cellsight.reporting.empty_droplets import with_empty_droplets
from cellsight.reporting.gathered import Results
from cellsight.runs.columns import public
from cellsight.runs.options import RunOptions
from cellsight.runs.sources import pin
from cellsight.runs.spec import make_spec
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import IngestCounts, Source


@dataclass(frozen=True)
class Labelled:
    """Both tables have a row for each of the input's cells, under its own index."""

    # The columns of cells.csv.
    table: pd.DataFrame
    # A column for each of the model's classes.
    probabilities: pd.DataFrame
    warnings: list[str]
    card: ModelCard


def _ingest(matrices: Sequence[Matrix], task: IngestCounts, work: Workspace) -> None:
    name = task.counts.matrix.name
    matrix, scale = choose_matrix(name, matrices, work.options.layer)
    work.shards = store_counts(name, matrix, scale, work, task.cells_per_shard)


def _for_each_cell(table: pd.DataFrame, matrix: Matrix) -> pd.DataFrame:
    """``table`` is indexed by a run's rows. What is no cell has none, and gets a blank one here."""
    is_kept = is_kept_row(matrix.barcodes)
    table = table.set_axis(is_kept.nonzero()[0][table.index])
    return table.reindex(range(len(is_kept))).set_axis(matrix.cells.index)


def label_matrices(matrices: Sequence[Matrix], options: RunOptions) -> Labelled:
    """Gives what a run with these options would, where ``matrices`` are its file of counts."""

    def pin_file(path: Path) -> Source:
        return Source(name=path.name, digest="memory") if path == options.counts else pin(path)

    spec = make_spec(options, from_environment(Settings), pin_file=pin_file)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        runtime = local_runtime(FolderStore(scratch), scratch)
        for task in Loop(spec, runtime, Silent()):
            if task.HasField("write_results"):
                break
            if task.HasField("ingest_counts"):
                perform(runtime, PREFIX, task, partial(_ingest, matrices))
            else:
                perform(runtime, PREFIX, task)
        results = Results(task.write_results, Workspace(runtime, scratch, scratch))
        warnings = results.write_record(results.table, complete=True)["warnings"]
        assert results.card is not None and results.counts is not None
        table = with_empty_droplets(public(results.table), results.counts, spec.sample)
        probabilities = results.obsm["probabilities"].set_axis(results.counts.positions)
    return Labelled(
        table=_for_each_cell(table, matrices[0]),
        probabilities=_for_each_cell(probabilities, matrices[0]),
        warnings=warnings,
        card=results.card,
    )
