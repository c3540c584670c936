"""The task that prepares a sample for its annotator: its gene match and batch correction."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Ints
from cellsight.core.errors import InputError
from cellsight.core.notes import Notes
from cellsight.expression.species_mix import for_one_species, species_to_label
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.coverage import UnservedSampleError, require_species
from cellsight.models.annotator.protocol import Sample
from cellsight.runs.artifacts.cells import CELLS, PASS, USER_COLUMNS, user_column
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.plan import ROWS, TWO_TYPES, PlanFacts, ShardRows, write_plan
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import FitCorrection

_MOST_BATCHES = 200


def _number_batches(batch_key: str, values: "pd.Series[str]") -> Ints:
    batches, names = pd.factorize(values, sort=True)
    if len(names) > _MOST_BATCHES:
        cause = f"has {len(names):,} values, and the limit is {_MOST_BATCHES}"
        raise InputError(f"--batch-key {batch_key}", cause, "Name a column of batches")
    return np.asarray(batches)


def _read_sample(task: FitCorrection, work: Workspace, counts: StoredCounts) -> Sample:
    options = work.options
    cells = read_table(work.file(task.cells, CELLS))
    # The table's rows that have counts, in the order of the count matrix.
    matrix_row = cells["matrix_row"].to_numpy()
    order = np.argsort(matrix_row)[np.count_nonzero(matrix_row < 0) :]

    batches: Ints = np.zeros(len(order), np.int64)
    if options.batch_key:
        columns = read_table(work.file(task.cells, USER_COLUMNS))
        values = user_column("--batch-key", options.batch_key, columns, cells)
        batches = _number_batches(options.batch_key, values.iloc[order])
    return Sample(
        name=counts.facts.name,
        species=counts.facts.species,
        features=counts.genes,
        counts=counts,
        batches=batches,
        passing=(cells["qc"] == PASS).to_numpy()[order],
        batch_correction=options.batch_correction,
        tissue=options.tissue,
    )


def fit_correction(task: FitCorrection, work: Workspace) -> None:
    counts = StoredCounts(work.folder(task.counts))
    sample = _read_sample(task, work, counts)
    try:
        annotator = open_annotator(work.source(task.annotator), species_to_label(sample, counts))
        sample, of_its_species = for_one_species(
            sample, annotator.manifest.species, counts, work.notes
        )
        require_species(sample.name, sample.species, annotator.manifest)
        plan = annotator.fit(sample, work.inference, work.notes)
    except UnservedSampleError as error:
        if not task.annotator_is_default:
            raise
        # It cuts no shards, by which the planner knows that no labels follow.
        why = f"Cells have no types, since the atlas can't serve here. {error}"
        work.notes = Notes(warnings=[why])
        return
    work.notes.decisions["species"] = sample.species
    PlanFacts(species=sample.species).write(work.out)
    write_plan(work.out, plan)

    obs = counts.obs
    labelled = ((obs["n_genes"] > 0) & ~obs["is_empty"]).to_numpy() & of_its_species
    for shard, members in obs.groupby("shard").indices.items():
        rows = members[labelled[members]]
        shard_rows = ShardRows(rows, rows - members[0], sample.batches[rows], sample.passing[rows])
        shard_rows.write(work.out / ROWS.format(shard))

    work.shards = obs["shard"].nunique()

    on_chip = np.flatnonzero(labelled & obs["row"].notna().to_numpy())
    mixed = on_chip[annotator.two_types(plan, counts.rows(on_chip))] if len(on_chip) else on_chip
    np.save(work.out / TWO_TYPES, mixed)
