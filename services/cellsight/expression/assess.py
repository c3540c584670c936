"""The task that gives each row its lane, sample and QC, and each site or well its occupancy.

Droplets get theirs after the labels, from `cellsight.expression.droplets.task`.
"""

import numpy as np
import pandas as pd

from cellsight.core.qc_limits import Limits
from cellsight.expression import assessment, species_mix
from cellsight.expression.chips.cells_seen import add_cells_seen
from cellsight.expression.chips.verdicts import chip_verdicts, has_sites
from cellsight.expression.chips.wells import place_wells
from cellsight.expression.joining import join_sites
from cellsight.expression.lanes import chosen_lanes, lanes_in_file, qc_groups
from cellsight.expression.metadata import user_columns
from cellsight.expression.pools.demultiplex import Demultiplexed, demultiplex, is_pooled
from cellsight.expression.pools.verdicts import call_two_samples, note_pools, note_unused_tags
from cellsight.expression.verdicts import Verdicts
from cellsight.runs.artifacts.cells import CELLS, QC_GROUP, USER_COLUMNS, user_column
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.lanes import Lane, Lanes
from cellsight.runs.artifacts.sites import CALLS
from cellsight.runs.artifacts.tables import read_table, write_table
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import Artifacts, AssessCells


def counts_are_umis(work: Workspace, counts: Artifacts) -> bool:
    """Take the user's word, or else how the counts looked when they were read."""
    facts = StoredCounts(work.folder(counts)).facts
    return facts.is_counts and (facts.umis if work.options.umis is None else work.options.umis)


def _with_lanes_and_samples(
    task: AssessCells, work: Workspace, cells: pd.DataFrame, counts: StoredCounts | None
) -> tuple[pd.DataFrame, pd.DataFrame, Demultiplexed | None]:
    """Return the rows with their wells, lanes and samples, the user's columns, and any pool."""
    cells["lane"] = lanes_in_file(task.sample, cells, counts)
    columns = user_columns(task, work, cells, counts)
    cells = add_cells_seen(place_wells(cells, columns, work.notes), columns, work.notes)
    pooled = is_pooled(task, cells)
    cells["lane"] = chosen_lanes(task.sample, cells, columns, work.options, is_pooled=pooled)
    if counts is None:
        return cells, columns, None
    if not pooled:
        note_unused_tags(cells, counts, work.notes)
        return cells, columns, None
    pools = demultiplex(task, work, cells, counts)
    return cells.assign(**dict(pools.calls.items())), pools.with_metadata(columns), pools


def _lanes(cells: pd.DataFrame, pools: Demultiplexed | None) -> list[Lane]:
    return [
        Lane(name=str(name), n_droplets=len(rows), pool=pools and pools.pool(str(name), rows))
        for name, rows in cells.groupby("lane", sort=False).groups.items()
    ]


def assess_cells(task: AssessCells, work: Workspace) -> None:
    notes = work.notes
    options = work.options
    calls = read_table(work.file(task.calls, CALLS)) if task.HasField("calls") else None
    counts = StoredCounts(work.folder(task.counts)) if task.HasField("counts") else None
    cells = join_sites(calls, counts.obs if counts else None, notes).assign(reviewed_by="")
    cells, columns, pools = _with_lanes_and_samples(task, work, cells, counts)
    cells = species_mix.with_species_shares(cells, counts)

    verdicts = Verdicts.blank(len(cells))
    if has_sites(cells):
        umis = counts is not None and counts_are_umis(work, task.counts)
        verdicts = chip_verdicts(cells, notes, umis=umis)
    lanes = _lanes(cells, pools)
    if pools:
        call_two_samples(cells, verdicts)
        note_pools(lanes, notes)
    species_mix.call_mixed_doublets(cells, verdicts, notes)

    batches = None
    if options.batch_key:
        batches = user_column("--batch-key", options.batch_key, columns, cells)
    names = qc_groups(cells, batches)
    cells[QC_GROUP] = pd.factorize(names)[0].astype(np.int32)
    fixed = Limits(options.min_genes, options.max_genes, options.max_mito)
    groups = assessment.fit_groups(cells, names, verdicts, fixed)
    faults = assessment.find_faults(cells, groups, fixed, notes)
    faults |= species_mix.species_faults(cells, counts)
    write_table(work.out / CELLS, assessment.conclude(cells, verdicts, faults, notes))
    write_table(work.out / USER_COLUMNS, columns)
    Lanes(lanes=lanes, qc_groups=groups).write(work.out)
