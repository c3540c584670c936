"""The imaging stage's task."""

import numpy as np
from scipy import sparse

from cellsight.arrays import Floats, Ints, Pixels
from cellsight.artifacts.counts import StoredCounts
from cellsight.artifacts.plan import EVIDENCE, IMAGES, PLAN, ROWS, SamplePlan, read_plan
from cellsight.bundles.annotator import GeneModel, open_annotator
from cellsight.bundles.novelty import profile_fit
from cellsight.runtime.settings import Settings, from_environment
from cellsight.runtime.threads import side_by_side
from cellsight.runtime.workspace import Workspace
from cellsight.v1.tasks_pb2 import DrawCells

# A block's values stay in the processor's cache from one step to the next.
_BLOCK_VALUES = 500_000


def _draw(
    model: GeneModel, plan: SamplePlan, counts: sparse.csr_array, batches: Ints
) -> tuple[Pixels, Floats | None]:
    """Some cells' images, and their neighbours' probabilities where the plan has landmarks."""
    cells = model.cells(counts, plan.gene_of)
    values = np.empty(cells.counts.shape, np.float32)
    for batch in np.unique(batches):
        members = slice(None) if len(plan.corrections) == 1 else batches == batch
        values[members] = plan.corrections[batch].values(model, cells[members])
    neighbours = plan.landmarks.around(values) if plan.landmarks and len(values) else None
    return model.draw(values, cells.measured), neighbours


def draw_cells(task: DrawCells, work: Workspace) -> None:
    """One shard's images, and the evidence that needs its counts, which later stages don't read."""
    model = open_annotator(work.source(task.annotator)).model
    plan = read_plan(work.file(task.plan, PLAN))
    rows, in_shard, batches, passing = np.load(work.file(task.plan, ROWS.format(task.shard))).T
    counts = StoredCounts(work.folder(task.counts)).shard(task.shard, in_shard)
    step = max(_BLOCK_VALUES // len(model.model_names), 1)
    # A shard with no cell to label still gets its empty arrays.
    blocks = [slice(start, start + step) for start in range(0, max(len(rows), 1), step)]
    with side_by_side(from_environment(Settings).threads) as pool:
        fit = pool.submit(profile_fit, counts, plan.gene_of, model.arrays)
        drawn = pool.map(lambda block: _draw(model, plan, counts[block], batches[block]), blocks)
        images, neighbours = zip(*drawn, strict=True)
    np.save(work.out / IMAGES, np.concatenate(images))
    evidence = {"rows": rows, "passing": passing.astype(bool), "fit": fit.result()}
    if neighbours[0] is not None:
        evidence["neighbours"] = np.concatenate(neighbours)
    np.savez(work.out / EVIDENCE, **evidence)
