"""The imaging stage's task."""

import numpy as np

from cellsight.core.threads import side_by_side
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.protocol import Arrays, Drawer
from cellsight.numerics.sparse_rows import row_range
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.plan import (
    DRAWN,
    PLAN,
    ROWS,
    SHARD_ROWS,
    PlanFacts,
    ShardRows,
    read_plan,
    write_arrays,
)
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import DrawCells

# The values of this many cells stay in the processor's cache from one step to the next.
_BLOCK_CELLS = 256
_LAST_DRAWER: dict[str, Drawer] = {}


def _drawer(task: DrawCells, work: Workspace, species: str) -> Drawer:
    # A plan is written once, for one model and one sample's genes, and all its shards share it.
    if task.plan.location not in _LAST_DRAWER:
        annotator = open_annotator(work.source(task.annotator), species)
        _LAST_DRAWER.clear()
        _LAST_DRAWER[task.plan.location] = annotator.drawer(read_plan(work.file(task.plan, PLAN)))
    return _LAST_DRAWER[task.plan.location]


def draw_cells(task: DrawCells, work: Workspace) -> None:
    """One shard's input for the network, and all else that needs its counts."""
    facts = PlanFacts.read(work.folder(task.plan))
    facts.write(work.out)
    draw = _drawer(task, work, facts.species)
    rows = ShardRows.read(work.file(task.plan, ROWS.format(task.shard)))
    counts = StoredCounts(work.folder(task.counts)).shard(task.shard, rows.in_shard)

    def draw_block(start: int) -> Arrays:
        block = slice(start, start + _BLOCK_CELLS)
        return draw(row_range(counts, block), rows.batches[block])

    # A shard with no cell to label still gets its empty arrays.
    starts = range(0, max(counts.shape[0], 1), _BLOCK_CELLS)
    with side_by_side() as pool:
        blocks = list(pool.map(draw_block, starts))
    drawn = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    write_arrays(work.out / DRAWN, drawn)
    rows.write(work.out / SHARD_ROWS)
