"""The imaging stage's task."""

import numpy as np

from cellsight.artifacts.counts import StoredCounts
from cellsight.artifacts.plan import EVIDENCE, IMAGES, PLAN, ROWS, read_plan
from cellsight.bundles.annotator import open_annotator
from cellsight.bundles.novelty import profile_fit
from cellsight.runtime.workspace import Workspace
from cellsight.v1.tasks_pb2 import DrawCells


def draw_cells(task: DrawCells, work: Workspace) -> None:
    """One shard's images, and the evidence that needs its counts, which later stages don't read."""
    model = open_annotator(work.source(task.annotator)).model
    plan = read_plan(work.file(task.plan, PLAN))
    rows, in_shard, batches, passing = np.load(work.file(task.plan, ROWS.format(task.shard))).T
    counts = StoredCounts(work.folder(task.counts)).shard(task.shard, in_shard)
    cells = model.cells(counts, plan.gene_of)
    values = np.empty(cells.counts.shape, np.float32)
    for batch in np.unique(batches):
        members = slice(None) if len(plan.corrections) == 1 else batches == batch
        values[members] = plan.corrections[batch].values(model, cells[members])
    np.save(work.out / IMAGES, model.draw(values, cells.measured))

    fit = profile_fit(counts, plan.gene_of, model.arrays)
    evidence = {"rows": rows, "passing": passing.astype(bool), "fit": fit}
    if plan.landmarks and len(rows):
        evidence["neighbours"] = plan.landmarks.around(values)
    np.savez(work.out / EVIDENCE, **evidence)
