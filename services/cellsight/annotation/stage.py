"""The annotation stage's tasks."""

import numpy as np

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.protocol import IMAGES, PROBABILITIES, Arrays
from cellsight.runs.artifacts.plan import (
    DRAWN,
    EVIDENCE,
    IMAGE_SUMS,
    MEAN_IMAGES,
    PLAN,
    SHARD_ROWS,
    PlanFacts,
    ShardRows,
    read_arrays,
    read_plan,
    write_arrays,
    write_labels,
)
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import ClassifyCells, JoinLabels


def _classes_of_passing(probabilities: Floats, passing: Bools) -> Ints:
    """Each cell's likeliest class, or -1 where it fails QC."""
    return np.where(passing, probabilities.argmax(axis=1), -1)


def classify_cells(task: ClassifyCells, work: Workspace) -> None:
    species = PlanFacts.read(work.folder(task.images)).species
    annotator = open_annotator(work.source(task.annotator), species)
    drawn = read_arrays(work.file(task.images, DRAWN))
    rows = ShardRows.read(work.file(task.images, SHARD_ROWS))
    evidence = annotator.classify(drawn, work.inference)
    write_arrays(work.out / EVIDENCE, evidence)
    rows.write(work.out / SHARD_ROWS)
    if IMAGES in drawn:
        best = _classes_of_passing(evidence[PROBABILITIES], rows.passing)
        classes = range(len(annotator.manifest.classes))
        sums = [drawn[IMAGES][best == kind].sum(axis=0, dtype=np.uint32) for kind in classes]
        np.save(work.out / IMAGE_SUMS, sums)


def _joined_evidence(task: JoinLabels, work: Workspace, n_cells: int) -> Arrays:
    """All shards' evidence, filled in a shard at a time so that it is in memory only once."""
    joined: Arrays = {}
    start = 0
    for shard in task.shards:
        evidence = read_arrays(work.file(shard, EVIDENCE))
        end = start + len(evidence[PROBABILITIES])
        for name, values in evidence.items():
            if name not in joined:
                joined[name] = np.empty((n_cells, *values.shape[1:]), values.dtype)
            joined[name][start:end] = values
        start = end
    return joined


def _mean_images(
    task: JoinLabels, work: Workspace, probabilities: Floats, passing: Bools
) -> Floats:
    """(classes, side, side), over the cells that pass QC."""
    sums = sum(np.load(work.file(shard, IMAGE_SUMS)).astype(float) for shard in task.shards)
    best = _classes_of_passing(probabilities, passing)
    sizes = np.bincount(best[passing], minlength=probabilities.shape[1])
    means: Floats = sums / np.maximum(sizes, 1)[:, None, None]
    return means


def join_labels(task: JoinLabels, work: Workspace) -> None:
    species = PlanFacts.read(work.folder(task.plan)).species
    annotator = open_annotator(work.source(task.annotator), species)
    plan = read_plan(work.file(task.plan, PLAN))
    card = annotator.card(plan, work.options.unknown_quota)
    shards = [ShardRows.read(work.file(shard, SHARD_ROWS)) for shard in task.shards]
    in_matrix = np.concatenate([rows.in_matrix for rows in shards])
    passing = np.concatenate([rows.passing for rows in shards])
    evidence = _joined_evidence(task, work, len(in_matrix))
    if card.side:
        np.save(work.out / MEAN_IMAGES, _mean_images(task, work, evidence[PROBABILITIES], passing))

    labels = annotator.decide(plan, evidence, passing, work.options.unknown_quota, work.notes)
    write_labels(work.out, in_matrix, labels, card)
