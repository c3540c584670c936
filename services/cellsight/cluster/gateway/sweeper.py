"""Looks after the active runs: sends again what Kafka has lost, and finishes what a crash left."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import structlog

from cellsight.cluster import telemetry
from cellsight.cluster.adapters import kafka
from cellsight.cluster.chores import contained
from cellsight.cluster.lanes import lane_of
from cellsight.cluster.runs import ACTIVE, QUEUED, EpochId, Runs, RunState

log = structlog.get_logger()


@dataclass(frozen=True)
class _Quiet:
    """A run as it has been for a while, with the lanes as they were once its tasks were in them."""

    signs_of_life: object
    since: float
    offsets: Mapping[str, kafka.Offsets]


class Sweeper:
    """A quiet run may only be waiting in a long queue, to which sending it again would add.

    Its tasks count as lost once their lane has got past every message that it then held.
    """

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._store = runs.store
        self._quiet: dict[EpochId, _Quiet] = {}

    def _tend(self, marked: EpochId) -> RunState | None:
        """Returns the run's state if it has tasks under way."""
        run, number = marked
        if self._store.read(run.tombstone) is not None:
            self._store.delete(run.prefix)
            self._runs.clear_markers(run, number)
            return None
        state = self._runs.load(run)
        if state is None or state.number < number:
            return None
        if state.number > number:
            self._runs.clear_markers(run, number)
        elif state.end:
            self._runs.finish(state, state.end)
        elif not state.waits_for_members:
            self._runs.advance(run)
            return state
        return None

    def _is_stalled(self, state: RunState, offsets: Mapping[str, kafka.Offsets]) -> bool:
        """Also sends its lost tasks again. ``offsets`` must be newer than ``state``."""
        run, settings = state.run, self._runs.settings
        marked = EpochId(run, state.number)
        # A running task rewrites its attempt every few seconds, so any life shows in this listing.
        signs = state.sent, self._store.listing(f"{run.prefix}/attempts/{state.number}/")
        quiet = self._quiet.get(marked)
        if quiet is None or quiet.signs_of_life != signs:
            self._quiet[marked] = _Quiet(signs, time.monotonic(), offsets)
            return False
        if time.monotonic() - quiet.since < settings.stall_seconds:
            return False
        ready = self._runs.plan(state).ready
        lanes = {lane_of(task, state.epoch.spec, settings.large_bytes) for task in ready}
        lost = {lane for lane in lanes if offsets[lane].has_passed(quiet.offsets[lane])}
        if not lost:
            return not all(self._runs.broker.members(lane) for lane in lanes)
        log.warning("run stalled", run_id=run.id, lab=run.lab, lanes=sorted(lost))
        self._runs.advance(run, lost)
        del self._quiet[marked]
        return True

    def sweep(self) -> None:
        broker = self._runs.broker
        active = self._runs.marked(ACTIVE)
        admitted = set(active) - set(self._runs.marked(QUEUED))
        self._quiet = {marked: self._quiet[marked] for marked in admitted & self._quiet.keys()}
        telemetry.ACTIVE_RUNS.set(len(active))
        under_way = []
        for marked in admitted:
            with contained("sweep", run_id=marked.run.id):
                if state := self._tend(marked):
                    under_way.append(state)
        offsets = {lane: broker.offsets(lane) for lane in kafka.LANES}
        n_stalled = 0
        for state in under_way:
            with contained("sweep", run_id=state.run.id):
                n_stalled += self._is_stalled(state, offsets)
        telemetry.STALLED_RUNS.set(n_stalled)
        for lane in kafka.LANES:
            telemetry.LAG.labels(kafka.topic_of(broker.settings, lane)).set(offsets[lane].backlog)
        telemetry.DEAD_LETTERS.set(broker.offsets(kafka.DEAD_LETTERS).backlog)
