"""What runs in an executor's child process. Only the child imports it, and with it a stage's libraries."""

import multiprocessing
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from cellsight.cluster.inputs import fetch_source, owner_of
from cellsight.cluster.settings import ClusterSettings
from cellsight.cluster.worker.executor import WITH_INFERENCE, TaskCrashError
from cellsight.cluster.worker.scratch import CachingStore
from cellsight.core.arrays import Array
from cellsight.core.errors import CellsightError
from cellsight.core.inference import Inference, Networks
from cellsight.embedded.dispatch import perform
from cellsight.runs.workspace import Runtime
from cellsight.v1.tasks_pb2 import Source, Task

# Besides a service's own `stage.py`, these are imported before its first task.
_LOADED_AHEAD = {
    "ingest": ("ingest.counts.intake", "ingest.pictures.snapshot", "ingest.pictures.blocks"),
    "reporting": ("analysis.stage", "analysis.steps"),
}


class _NoInference:
    """The chart's network policy keeps a stage that is not in `WITH_INFERENCE` from Triton."""

    def run(self, bundle: Networks, network: str, rows: Array) -> list[Array]:
        raise CellsightError(network, "was run by a stage without Triton", "Report this as a bug")


def _runtime(settings: ClusterSettings, stage: str, scratch: Path) -> Runtime:
    store = CachingStore(settings)
    owners: dict[Path, str] = {}

    def fetch(source: Source, task_folder: Path) -> Path:
        owner = owner_of(source)
        if owner is None:
            return fetch_source(store, source, task_folder / "inputs" / source.location)
        # A model outlives its task.
        folder = scratch / source.location
        owners[folder] = owner
        return fetch_source(store, source, folder)

    def owner_of_bundle(bundle: Networks) -> str:
        return next(owner for root, owner in owners.items() if bundle.folder.is_relative_to(root))

    inference: Inference = _NoInference()
    if stage in WITH_INFERENCE:
        from cellsight.cluster.adapters.triton import TritonInference

        inference = TritonInference(settings, owner_of_bundle, store.check)
    return Runtime(store, inference, fetch, scratch)


def _answer(runtime: Runtime, prefix: str, task: bytes) -> bytes | Exception:
    try:
        return perform(runtime, prefix, Task.FromString(task)).SerializeToString()
    except CellsightError as error:
        return error
    except Exception as error:
        return TaskCrashError(type(error).__name__, traceback.format_exc())


def answer_tasks(pipe: Any, settings: ClusterSettings, stage: str, scratch: Path) -> None:
    """Do each task that comes down the pipe, until the service closes it."""
    # Blosc makes a lock. Under "spawn" that is a named one, whose leak at a kill is logged as plain text.
    multiprocessing.set_start_method("fork", force=True)
    for module in (f"{stage}.stage", *_LOADED_AHEAD.get(stage, ())):
        import_module(f"cellsight.{module}")
    runtime = _runtime(settings, stage, scratch)
    # A killed service ends the pipe in several ways, and none is worth a traceback among the JSON.
    with suppress(EOFError, OSError):
        while True:
            prefix, task = pipe.recv()
            pipe.send(_answer(runtime, prefix, task))
