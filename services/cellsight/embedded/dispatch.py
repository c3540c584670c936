"""Hands a task to its stage."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from cellsight.runs.kinds import KINDS, kind_of
from cellsight.runs.task_options import task_options
from cellsight.runs.workspace import Runtime, Workspace, attempt
from cellsight.v1.tasks_pb2 import Done, Task

StageFunction = Callable[[Any, Workspace], None]


def stage_function(kind: str) -> StageFunction:
    """Imported on demand, so that a process loads only the libraries of the stages that it runs."""
    function: StageFunction = getattr(import_module(f"cellsight.{KINDS[kind].package}.stage"), kind)
    return function


def perform(
    runtime: Runtime, prefix: str, task: Task, instead: StageFunction | None = None
) -> Done:
    """Do a task by its stage's function, or ``instead`` by another that writes the same outputs."""
    kind = kind_of(task)
    function = instead or stage_function(kind)

    def work_on(work: Workspace) -> None:
        work.options = task_options(kind, task.options)
        function(getattr(task, kind), work)
        if kind == "ingest_picture":
            work.learn_subject(task.ingest_picture.picture.image)
        elif kind == "ingest_counts":
            work.learn_subject(task.ingest_counts.counts.matrix)

    return attempt(runtime, prefix, task.key, work_on)
