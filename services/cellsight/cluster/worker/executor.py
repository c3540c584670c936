"""Does tasks in a child process.

There a task can hold the GIL without stopping Kafka's heartbeats, and be stopped at once when it is
cancelled or overdue.
"""

import multiprocessing
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellsight.cluster import telemetry
from cellsight.cluster.settings import ClusterSettings
from cellsight.cluster.worker.scratch import ProcessFolder
from cellsight.v1.tasks_pb2 import Done, Task

WITH_INFERENCE = ("doublets", "expression", "annotation")
_TICK_SECONDS = 0.2


class TaskCrashError(Exception):
    """A task raised something unexpected, ran past its deadline, or lost its process."""

    def __init__(self, summary: str, details: str = "") -> None:
        super().__init__(summary, details)
        # The lab sees the summary. The details may hold paths and data, and stay in the log.
        self.summary = summary
        self.details = details


def _die_with_parent(scratch: Path) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _serve(pipe: Any, settings: ClusterSettings, stage: str, scratch: Path) -> None:
    # In a group of its own, it gets no signal meant for the service, and its own children end with it.
    os.setpgid(0, 0)
    threading.Thread(target=_die_with_parent, args=(scratch,), daemon=True).start()
    telemetry.log_as_json(stage)
    from cellsight.cluster.worker.task_process import answer_tasks

    answer_tasks(pipe, settings, stage, scratch)
    threading.Event().wait()


class Executor:
    """It does one task at a time. The process is kept warm between tasks."""

    def __init__(self, settings: ClusterSettings, stage: str, lane: str) -> None:
        self._settings = settings
        self._stage = stage
        self._age = telemetry.TASK_AGE.labels(lane)
        self._deadline = telemetry.TASK_DEADLINE.labels(lane)
        self._lock = threading.Lock()
        # A frozen process blocks even the sending of its task, so that happens on another thread.
        self._messenger = ThreadPoolExecutor(1)
        self._process: Any = None

    def start(self) -> None:
        if self._process is not None and self._process.is_alive():
            return
        self.stop()
        self._folder = ProcessFolder(self._settings.scratch, self._stage)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, self._settings, self._stage, self._folder.path)
        )
        self._process.start()
        theirs.close()

    def stop(self) -> None:
        if self._process is None:
            return
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        # The messenger closes the pipe, once it has seen the other end go.
        self._messenger.submit(self._pipe.close)
        self._folder.remove()
        self._process = None

    def _exchange(
        self, prefix: str, task: Task, seconds: float, meanwhile: Callable[[], None]
    ) -> bytes | Exception:
        pipe = self._pipe

        def ask() -> bytes | Exception:
            pipe.send((prefix, task.SerializeToString()))
            answer: bytes | Exception = pipe.recv()
            return answer

        started = time.monotonic()
        self._deadline.set(seconds)
        asking = self._messenger.submit(ask)
        while not wait([asking], timeout=_TICK_SECONDS).done:
            age = time.monotonic() - started
            self._age.set(age)
            if age > seconds:
                raise TaskCrashError(f"it ran past its deadline of {seconds:.0f} s")
            meanwhile()
        return asking.result()

    def perform(
        self, prefix: str, task: Task, seconds: float, meanwhile: Callable[[], None]
    ) -> Done:
        """Do a task within ``seconds``. ``meanwhile`` is called often, and may end it by raising."""
        while not self._lock.acquire(timeout=_TICK_SECONDS):
            meanwhile()
        try:
            self.start()
            answer = self._exchange(prefix, task, seconds, meanwhile)
        except (EOFError, ConnectionError):
            self.stop()
            raise TaskCrashError("its process died, perhaps for lack of memory") from None
        except BaseException:
            self.stop()
            raise
        finally:
            self._age.set(0)
            self._lock.release()
        if isinstance(answer, Exception):
            raise answer
        return Done.FromString(answer)
