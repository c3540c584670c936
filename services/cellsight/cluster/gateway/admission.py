"""Starts queued runs, lab by lab in fair shares, and studies whose members have ended.

Kafka's topics are first come, first served. So only a few runs are let into them at a time, and the
rest wait here, where another lab's run can pass them.
"""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cellsight.cluster import telemetry
from cellsight.cluster.chores import contained, once
from cellsight.cluster.gateway.studies import start_study
from cellsight.cluster.lanes import is_large
from cellsight.cluster.runs import ACTIVE, QUEUED, EpochId, RunId, Runs, waits_for_members

# How often the queue is looked at while runs or studies wait, and how old a reported position may be.
_LOOK_SECONDS = 0.5


def positions_in_queue(
    queued: Sequence[EpochId], running: Mapping[str, int], at_once: int
) -> dict[EpochId, int]:
    """Each queued run's position, from 1, or 0 if it may start now.

    ``queued`` is oldest first, and ``running`` counts runs by lab. The lab with the fewest runs going
    comes next. One with none may always start a run, so no lab waits for another's to end.
    """
    n_going = Counter(running)
    n_ahead_in_lab = {}
    for epoch in queued:
        n_ahead_in_lab[epoch] = n_going[epoch.run.lab]
        n_going[epoch.run.lab] += 1
    n_firsts = sum(n_ahead == 0 for n_ahead in n_ahead_in_lab.values())
    n_starting = max(at_once - sum(running.values()), n_firsts)
    in_turn = sorted(queued, key=n_ahead_in_lab.__getitem__)
    return {epoch: max(place - n_starting, 0) for place, epoch in enumerate(in_turn, 1)}


@dataclass(frozen=True)
class _Snapshot:
    positions: dict[EpochId, int]
    # Each study that waits for its members, and whether any of those is still active.
    studies: dict[EpochId, bool]
    taken_at: float


class Admission:
    """The queue is in the bucket, so every gateway finds the same order."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._settings = runs.settings
        self._woken = threading.Event()
        self._latest = _Snapshot({}, {}, time.monotonic())
        self._reported_labs: set[str] = set()

    def _look(self) -> _Snapshot:
        # An epoch is marked as queued before it is active, so in this order none seems to be running.
        active = self._runs.marked(ACTIVE)
        queued = set(self._runs.marked(QUEUED))
        # Large runs take other lanes and last far longer, so they have a queue of their own.
        by_size: dict[bool, list[EpochId]] = {False: [], True: []}
        positions: dict[EpochId, int] = {}
        studies: dict[EpochId, bool] = {}
        active_ids = {marked.run.id for marked in active}
        # Ids count down with time.
        for marked in sorted(active, key=lambda marked: marked.run.id, reverse=True):
            with contained("admission", run_id=marked.run.id):
                epoch = self._runs.epoch(*marked)
                if epoch is None:
                    continue
                if not waits_for_members(epoch):
                    by_size[is_large(epoch.spec, self._settings.large_bytes)].append(marked)
                    continue
                studies[marked] = not active_ids.isdisjoint(epoch.request.member_runs)
                if marked in queued:
                    # A rival for this epoch's number queued it, and lost. A waiting study needs no turn.
                    positions[marked] = 0
        for epochs in by_size.values():
            waiting = [epoch for epoch in epochs if epoch in queued]
            running = Counter(epoch.run.lab for epoch in epochs if epoch not in queued)
            positions |= positions_in_queue(waiting, running, self._settings.runs_at_once)
        snapshot = self._latest = _Snapshot(positions, studies, time.monotonic())
        return snapshot

    def position(self, epoch: EpochId) -> int:
        """1 if it is the next to start, and 0 if it doesn't have to wait."""
        latest = self._latest
        if epoch in latest.positions and time.monotonic() - latest.taken_at < 2 * _LOOK_SECONDS:
            return latest.positions[epoch]
        return self._look().positions.get(epoch, 0)

    def admit(self) -> None:
        snapshot = self._look()
        positions = snapshot.positions
        n_waiting = Counter(epoch.run.lab for epoch, position in positions.items() if position)
        self._reported_labs |= n_waiting.keys()
        for lab in self._reported_labs:
            telemetry.QUEUED_RUNS.labels(lab).set(n_waiting[lab])
        for (run, number), position in positions.items():
            if position == 0:
                with contained("admission", run_id=run.id):
                    self._start(run, number)
        for study, has_active_members in snapshot.studies.items():
            if not has_active_members:
                with contained("admission", run_id=study.run.id):
                    self._queue_study(study)

    def _queue_study(self, waiting: EpochId) -> None:
        state = self._runs.load(waiting.run)
        if state is None or state.number != waiting.number or state.end:
            return
        if start_study(self._runs, state):
            self.wake()

    def _start(self, run: RunId, number: int) -> None:
        try:
            self._runs.advance(run)
        finally:
            # From here on the sweeper looks after it, which sends its tasks if Kafka is away just now.
            self._runs.store.remove(run.marker(QUEUED, number))

    def wake(self) -> None:
        """A run has been queued."""
        self._woken.set()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            latest = self._latest
            is_stale = time.monotonic() - latest.taken_at > self._settings.sweep_seconds
            if self._woken.wait(_LOOK_SECONDS) or latest.positions or latest.studies or is_stale:
                self._woken.clear()
                if not once(self.admit):
                    stopping.wait(self._settings.backoff_seconds)
