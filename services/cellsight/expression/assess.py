"""The task that gives each row its QC, and each site or well its occupancy.

Droplets get theirs after the labels, from `cellsight.expression.droplets.task`.
"""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array
from cellsight.core.qc_limits import Limits
from cellsight.expression import assessment, species_mix
from cellsight.expression.chips.cells_seen import add_cells_seen
from cellsight.expression.chips.verdicts import chip_verdicts, has_sites
from cellsight.expression.chips.wells import place_wells
from cellsight.expression.joining import join_sites
from cellsight.expression.metadata import qc_groups, user_columns
from cellsight.expression.verdicts import Verdicts
from cellsight.runs.artifacts.cells import CELLS, QC_GROUP, USER_COLUMNS, user_column
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.sites import CALLS
from cellsight.runs.artifacts.tables import read_table, write_table
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import Artifacts, AssessCells


def counts_are_umis(work: Workspace, counts: Artifacts) -> bool:
    """As the user said, or else as the counts looked when they were read."""
    facts = StoredCounts(work.folder(counts)).facts
    return facts.is_counts and (facts.umis if work.options.umis is None else work.options.umis)


def libraries_of(cells: pd.DataFrame, columns: pd.DataFrame, batch_key: str) -> Array:
    """(rows,): the library that each row was made in, which is its batch or else its sample."""
    if batch_key:
        return np.asarray(user_column("--batch-key", batch_key, columns, cells), object)
    return np.asarray(cells["sample"], object)


def assess_cells(task: AssessCells, work: Workspace) -> None:
    notes = work.notes
    options = work.options
    calls = read_table(work.file(task.calls, CALLS)) if task.HasField("calls") else None
    counts = StoredCounts(work.folder(task.counts)) if task.HasField("counts") else None
    cells = join_sites(calls, counts.obs if counts else None, notes).assign(reviewed_by="")
    columns = user_columns(task, work, cells, counts)
    cells = add_cells_seen(place_wells(cells, columns, notes), columns, notes)
    cells = species_mix.with_species_shares(cells, counts)
    groups = qc_groups(cells, libraries_of(cells, columns, options.batch_key))

    verdicts = Verdicts.blank(len(cells))
    if has_sites(cells):
        umis = counts is not None and counts_are_umis(work, task.counts)
        verdicts = chip_verdicts(cells, notes, umis=umis)
    species_mix.call_mixed_doublets(cells, verdicts, notes)
    fixed = Limits(options.min_genes, options.max_genes, options.max_mito)
    faults = assessment.find_faults(cells, groups, verdicts, fixed, notes)
    faults |= species_mix.species_faults(cells, counts)
    cells = assessment.conclude(cells, verdicts, faults, notes)
    cells[QC_GROUP] = pd.factorize(groups)[0].astype(np.int32)
    write_table(work.out / CELLS, cells)
    write_table(work.out / USER_COLUMNS, columns)
