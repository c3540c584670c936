"""What a stage does with a delivery, whether it came from Kafka or over gRPC."""

import math
import re
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog
from google.protobuf.message import DecodeError

from cellsight.cluster import telemetry
from cellsight.cluster.adapters.kafka import DEAD_LETTERS
from cellsight.cluster.adapters.s3_errors import WriteRefusedError
from cellsight.cluster.inputs import LAB_NAME
from cellsight.cluster.lanes import deadline_of
from cellsight.cluster.retry import backoff, retry_outages
from cellsight.cluster.runs import RunId, Runs, RunState, failure
from cellsight.cluster.worker.executor import Executor, TaskCrashError
from cellsight.core.errors import CellsightError, GridError, InputError, OutageError
from cellsight.runs import outputs
from cellsight.runs.kinds import KINDS, kind_of, task_key
from cellsight.runs.workspace import read_done
from cellsight.v1.stages_pb2 import Delivery
from cellsight.v1.state_pb2 import Attempt
from cellsight.v1.tasks_pb2 import Done

T = TypeVar("T")
_ROUTINE_OUTCOMES = ("done", "duplicate", "dropped")
OUTCOMES = (*_ROUTINE_OUTCOMES, "bad_input", "crashed", "outage", "dead_letter")
_MISSED_BEATS = 4
# Below Kafka's default limit of a megabyte for a message.
_DEAD_LETTER_BYTES = 900_000

log = structlog.get_logger()


class StoppingError(Exception):
    """The service is stopping, and leaves the delivery to another."""


class _UnwantedError(Exception):
    """The run has ended, moved on to another epoch, or been deleted."""


class Handler:
    def __init__(
        self, stage: str, runs: Runs, executor: Executor, stopping: threading.Event
    ) -> None:
        self._stage = stage
        self._runs = runs
        self._store = runs.store
        self._settings = runs.settings
        self._executor = executor
        self._stopping = stopping
        self._first_pause = runs.settings.backoff_seconds / 2
        # By each action that waits for the store to take its write.
        self._refusals: dict[object, WriteRefusedError] = {}
        for outcome in OUTCOMES:
            telemetry.TASKS.labels(stage, outcome)
        telemetry.TASK_SECONDS.labels(stage)

    def _count(self, outcome: str, **details: object) -> None:
        telemetry.TASKS.labels(self._stage, outcome).inc()
        write = log.info if outcome in _ROUTINE_OUTCOMES else log.warning
        write(f"task {outcome}", **details)

    def _pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise StoppingError

    def _patiently(self, action: Callable[[], T]) -> T:
        """Waits out outages, however long they last."""

        def report(error: OutageError) -> None:
            self._count("outage", error=str(error))
            if isinstance(error, WriteRefusedError):
                self._refusals[action] = error

        try:
            return retry_outages(
                action, first_pause=self._first_pause, pause=self._pause, report=report
            )
        finally:
            self._refusals.pop(action, None)

    def check_writes(self) -> None:
        """A store that is nearly full takes a probe's few bytes, and refuses a task's outputs."""
        for error in self._refusals.copy().values():
            raise WriteRefusedError(*error.args)

    def _current(self, run: RunId, epoch: int) -> RunState:
        state = self._runs.load(run)
        if state is None or state.number != epoch or state.end:
            raise _UnwantedError
        return state

    def _spent_attempts(self, run: RunId, delivery: Delivery, folder: str) -> list[Attempt] | Done:
        """Return the attempts that are over, once none is still alive, or the marker if one got there."""
        seen: list[Attempt] = []
        changed_at = time.monotonic()
        while (done := read_done(self._store, run.prefix, delivery.task.key)) is None:
            records = map(self._store.read, self._store.keys(folder))
            attempts = [Attempt.FromString(record) for record in records if record]
            if attempts != seen:
                seen, changed_at = attempts, time.monotonic()
            # Silence is timed here, so no two machines' clocks need agree.
            silence = time.monotonic() - changed_at
            if silence > _MISSED_BEATS * self._settings.heartbeat_seconds:
                return attempts
            if all(attempt.error for attempt in attempts):
                return attempts
            self._pause(self._settings.heartbeat_seconds / 2)
            self._current(run, delivery.epoch)
        return done

    def _attempt(self, run: RunId, delivery: Delivery, key: str, seconds: float) -> Done:
        """The attempt is on record before any work, and is struck out unless the task was at fault."""
        record = Attempt(beats=1)
        beaten_at = time.monotonic()
        give_up_at = math.inf

        def meanwhile() -> None:
            nonlocal beaten_at, give_up_at
            now = time.monotonic()
            if self._stopping.is_set():
                give_up_at = min(give_up_at, now + self._settings.grace_seconds)
            if now > give_up_at:
                raise StoppingError
            if now - beaten_at > self._settings.heartbeat_seconds:
                beaten_at = now
                record.beats += 1
                with suppress(OutageError):
                    self._current(run, delivery.epoch)
                    self._store.write(key, record.SerializeToString())

        try:
            self._store.write(key, record.SerializeToString())
            log.info("task started")
            return self._executor.perform(run.prefix, delivery.task, seconds, meanwhile)
        except (OutageError, StoppingError, _UnwantedError):
            self._patiently(partial(self._store.remove, key))
            raise

    def _dead_letter(self, message: bytes, key: str, reason: str) -> None:
        headers = [("stage", self._stage.encode()), ("reason", reason[:500].encode())]
        self._runs.broker.publish(DEAD_LETTERS, key, message[:_DEAD_LETTER_BYTES], headers=headers)
        self._count("dead_letter", reason=reason)

    def _give_up(self, state: RunState, delivery: Delivery, spent: list[Attempt]) -> None:
        reasons = [attempt.error for attempt in spent if attempt.error]
        reason = reasons[0] if reasons else "its worker died, perhaps for lack of memory"
        self._dead_letter(delivery.SerializeToString(), state.run.id, reason)
        error = CellsightError(
            KINDS[kind_of(delivery.task)].doing,
            f"failed {len(spent)} times ({reason})",
            "Ask the operator, then retry the run",
        )
        self._runs.finish(state, failure(error))

    def _refuse(self, state: RunState, attempt_key: str, error: InputError) -> None:
        if isinstance(error, GridError) and error.picture:
            folder = f"{state.run.prefix}/refused/{state.number}"
            self._store.write(f"{folder}/{outputs.REFUSED_PICTURE}", error.picture)
        self._count("bad_input", error=str(error))
        self._patiently(partial(self._store.remove, attempt_key))
        self._runs.finish(state, self._runs.end_for_changed_input(state) or failure(error))

    def _record_crash(self, attempt_key: str, summary: str, details: str) -> None:
        self._count("crashed", error=summary, details=details)
        self._store.write(attempt_key, Attempt(error=summary[:200]).SerializeToString())

    def _work(self, run: RunId, delivery: Delivery) -> Done | None:
        folder = f"{run.prefix}/attempts/{delivery.epoch}/{delivery.task.key}"
        while True:
            state = self._current(run, delivery.epoch)
            if delivery.task.key != task_key(delivery.task):
                # Another version planned it, and this one's outputs must not pass for that one's.
                raise _UnwantedError
            spent = self._spent_attempts(run, delivery, folder)
            if isinstance(spent, Done):
                self._count("duplicate")
                return spent
            if len(spent) >= self._settings.max_attempts:
                self._give_up(state, delivery, spent)
                return None
            key = f"{folder}/{uuid.uuid4().hex}"
            seconds = deadline_of(delivery.task, state.epoch.spec, self._settings, len(spent))
            try:
                done = self._attempt(run, delivery, key, seconds)
            except InputError as error:
                self._refuse(state, key, error)
                return None
            except OutageError:
                raise
            except CellsightError as error:
                self._record_crash(key, f"{error.subject} {error.cause}", error.remedy)
            except TaskCrashError as crash:
                self._record_crash(key, crash.summary, crash.details)
            else:
                telemetry.TASK_SECONDS.labels(self._stage).observe(done.seconds)
                self._count("done", seconds=round(done.seconds, 3))
                return done
            self._pause(backoff(self._first_pause, len(spent)))

    def fault_of(self, delivery: Delivery) -> str:
        """Say why this is no delivery for this stage, if it isn't."""
        kind = KINDS.get(kind_of(delivery.task))
        if kind is None or kind.stage != self._stage:
            return f"holds no task of the {self._stage} stage"
        # These become parts of keys in the bucket.
        is_well_named = (
            LAB_NAME.fullmatch(delivery.lab)
            and re.fullmatch(r"[0-9a-f]+", delivery.run_id)
            and re.fullmatch(r"\w+-[0-9a-f]+", delivery.task.key)
        )
        return "" if is_well_named else "names no run"

    def handle(self, delivery: Delivery) -> Done | None:
        """Do the task unless it is done, then publish what follows. An unwanted task gives None."""
        run = RunId(delivery.lab, delivery.run_id)
        with structlog.contextvars.bound_contextvars(
            run_id=run.id, lab=run.lab, task=delivery.task.key
        ):
            try:
                done = self._patiently(partial(self._work, run, delivery))
            except _UnwantedError:
                self._count("dropped")
                done = None
            if done is not None:
                self._patiently(partial(self._runs.advance, run))
            # A task may have been writing while its run was deleted.
            if self._patiently(partial(self._store.read, run.tombstone)) is not None:
                self._patiently(partial(self._store.delete, run.prefix))
            return done

    def _handle_message(self, message: bytes) -> str:
        """Returns why the message is of no use, if it isn't."""
        try:
            delivery = Delivery.FromString(message)
        except DecodeError:
            return "can't be decoded"
        if fault := self.fault_of(delivery):
            return fault
        try:
            self.handle(delivery)
        except StoppingError:
            raise
        except Exception as error:
            # Its run isn't lost: the sweeper sends the task again.
            log.exception("handler failed", run_id=delivery.run_id)
            return f"can't be handled ({type(error).__name__})"
        return ""

    def on_message(self, message: bytes) -> bool:
        """Say whether the message may be committed."""
        try:
            if fault := self._handle_message(message):
                reason = f"The message {fault}"
                self._patiently(partial(self._dead_letter, message, "undeliverable", reason))
        except StoppingError:
            return False
        return True
