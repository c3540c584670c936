"""A run's state in the bucket. Every object is written once, so any process may act on any run.

Below ``runs/<lab>/<id>/``:

- ``state/<epoch>/spec``, and ``state/<epoch>/end`` once it has ended; the first end written wins
- ``state/<epoch>/sent/<task>`` and ``attempts/<epoch>/<task>/<attempt>``
- ``done/<task>`` and ``outputs/<task>/<attempt>/``, which all epochs share

An epoch also has a marker under ``active/`` until it ends, and under ``queued/`` until its turn comes.
"""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import structlog

from cellsight.cluster import results
from cellsight.cluster.adapters.kafka import EVENTS, Broker
from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.inputs import INBOX, changes_to
from cellsight.cluster.lanes import lane_of
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.errors import CellsightError, InputError, OutageError
from cellsight.migrations.buckets import EPOCH_FORMAT, parse_epoch
from cellsight.runs.kinds import KINDS
from cellsight.runs.planner import Plan, inputs_of, plan_run
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.stages_pb2 import Delivery
from cellsight.v1.state_pb2 import Epoch
from cellsight.v1.tasks_pb2 import Done, RunSpec, Source

EVENT_FORMAT = 1
ACTIVE, QUEUED = "active", "queued"
_SPEC_KEY = re.compile(r".*/state/(?P<epoch>\d+)/spec")

log = structlog.get_logger()


@dataclass(frozen=True)
class RunId:
    lab: str
    id: str

    @property
    def prefix(self) -> str:
        return f"runs/{self.lab}/{self.id}"

    def state(self, epoch: int, name: str) -> str:
        return f"{self.prefix}/state/{epoch:04d}/{name}"

    def marker(self, area: str, epoch: int) -> str:
        """``area`` is `ACTIVE` or `QUEUED`."""
        return f"{area}/{self.lab}/{self.id}/{epoch}"

    @property
    def index_entry(self) -> str:
        return f"index/{self.lab}/{self.id}"

    @property
    def tombstone(self) -> str:
        return f"deleted/{self.lab}/{self.id}"


class EpochId(NamedTuple):
    run: RunId
    number: int


def waits_for_members(epoch: Epoch) -> bool:
    """Whether it is a study's, from before its samples had their results."""
    return len(epoch.spec.members) < len(epoch.request.member_runs)


@dataclass(frozen=True)
class RunState:
    """A run's latest epoch, as it was a moment ago."""

    run: RunId
    number: int
    epoch: Epoch
    end: api.Status | None
    sent: frozenset[str]

    @property
    def waits_for_members(self) -> bool:
        return waits_for_members(self.epoch)

    @property
    def is_superseded(self) -> bool:
        return self.end is not None and self.end.superseded

    @property
    def inbox_inputs(self) -> list[Source]:
        sources = inputs_of(self.epoch.spec).values()
        return [source for source in sources if source.location.startswith(f"{INBOX}/")]


def failure(error: CellsightError) -> api.Status:
    return api.Status(
        state=api.STATE_FAILED, message=str(error), bad_input=isinstance(error, InputError)
    )


def supersession(subject: str, cause: str) -> api.Status:
    end = failure(InputError(subject, cause, "This run's results are withdrawn: use a later run"))
    end.superseded = True
    return end


def state_name(state: api.State) -> str:
    return api.State.Name(state).removeprefix("STATE_").lower()


class Runs:
    def __init__(self, settings: ClusterSettings, store: S3Store, broker: Broker) -> None:
        self.settings = settings
        self.store = store
        self.broker = broker
        self._read_once = lru_cache(20_000)(self._read)

    def _read(self, key: str, _version: str = "") -> bytes:
        """The version keeps apart, in the cache, the markers of a task that was done again."""
        if (content := self.store.read(key)) is None:
            raise FileNotFoundError(key)
        return content

    def marked(self, area: str) -> list[EpochId]:
        """The epochs that have a marker in `ACTIVE` or `QUEUED`."""
        markers = (key.split("/") for key in self.store.keys(area))
        return [EpochId(RunId(lab, run_id), int(number)) for _, lab, run_id, number in markers]

    def epoch(self, run: RunId, number: int) -> Epoch | None:
        """It never changes, so only the first call costs a request."""
        try:
            return parse_epoch(run.id, self._read_once(run.state(number, "spec")))
        except FileNotFoundError:
            return None

    def load(self, run: RunId) -> RunState | None:
        """None for a run that doesn't exist, or no longer does."""
        keys = set(self.store.keys(f"{run.prefix}/state"))
        specs = filter(None, map(_SPEC_KEY.fullmatch, keys))
        number = max((int(spec["epoch"]) for spec in specs), default=0)
        if not number or (epoch := self.epoch(run, number)) is None:
            return None
        end_key = run.state(number, "end")
        try:
            end = api.Status.FromString(self._read_once(end_key)) if end_key in keys else None
        except FileNotFoundError:
            return None
        sent_folder = run.state(number, "sent/")
        sent = {key.removeprefix(sent_folder) for key in keys if key.startswith(sent_folder)}
        return RunState(run, number, epoch, end, frozenset(sent))

    def plan(self, state: RunState) -> Plan:
        if state.waits_for_members:
            return Plan()
        folder = f"{state.run.prefix}/done"
        stored = {marker.key: marker for marker in self.store.objects(f"{folder}/")}

        def find(key: str) -> Done | None:
            with suppress(FileNotFoundError):
                if marker := stored.get(f"{folder}/{key}"):
                    return Done.FromString(self._read_once(marker.key, marker.version))
            return None

        return plan_run(state.epoch.spec, find)

    def begin(self, run: RunId, number: int, epoch: Epoch) -> bool:
        """Start an epoch, unless another caller just did. Its markers come first."""
        epoch.format_version = EPOCH_FORMAT
        if not waits_for_members(epoch):
            self.store.write(run.marker(QUEUED, number), b"")
        self.store.write(run.marker(ACTIVE, number), b"")
        created = self.store.create(run.state(number, "spec"), epoch.SerializeToString())
        if self.store.read(run.tombstone) is not None:
            self.store.delete(run.prefix)
            return False
        return created

    def _send(self, state: RunState, plan: Plan, lost_lanes: Collection[str]) -> None:
        in_flight: Counter[str] = Counter()
        for task in plan.ready:
            lane = lane_of(task, state.epoch.spec, self.settings.large_bytes)
            in_flight[lane] += 1
            is_on_its_way = task.key in state.sent and lane not in lost_lanes
            if is_on_its_way or in_flight[lane] > self.settings.window:
                continue
            delivery = Delivery(
                lab=state.run.lab, run_id=state.run.id, epoch=state.number, task=task
            )
            self.broker.publish(lane, f"{state.run.id}/{task.key}", delivery.SerializeToString())
            # Marked after it is sent, so a crash in between repeats a message and never loses one.
            self.store.write(state.run.state(state.number, f"sent/{task.key}"), b"")

    def advance(self, run: RunId, lost_lanes: Collection[str] = ()) -> None:
        """Publish what follows from the done tasks, or end the run. Calling it twice does no harm.

        Tasks that were already sent to one of ``lost_lanes`` are sent again.
        """
        state = self.load(run)
        if state is None or state.end or state.waits_for_members:
            return
        if state.epoch.format_version < EPOCH_FORMAT:
            self._upgrade(state)
            return
        plan = self.plan(state)
        if plan.report is None:
            self._send(state, plan, lost_lanes)
        elif superseded := self.end_for_changed_input(state):
            self.finish(state, superseded)
        else:
            results.record_success(self.store, run.prefix, state.number, plan)
            self.finish(state, api.Status(state=api.STATE_SUCCEEDED))

    def _upgrade(self, state: RunState) -> None:
        """Workers that aren't upgraded yet refuse the new epoch, whose tasks they would misread."""
        spec = results.spec_to_continue(state.epoch, self.standing(state))
        self.next_epoch(state, state.epoch, spec)

    def end_for_changed_input(self, state: RunState) -> api.Status | None:
        """A lab may have gone on writing to its inbox after the inputs were pinned."""
        is_review = state.epoch.spec.HasField("stored")
        for source in [] if is_review else state.inbox_inputs:
            if changes_to(self.store, source).has_new_content:
                return supersession(source.name, "has changed since the run was submitted")
        return None

    def supersede(self, state: RunState, end: api.Status) -> None:
        """End a run once more, in an epoch of its own, whether it is running or has succeeded."""
        run, number = state.run, state.number + 1
        # The end is there before the epoch, so the epoch never runs.
        self.store.create(run.state(number, "end"), end.SerializeToString())
        self.begin(run, number, state.epoch)
        # The sweeper announces it if Kafka is away just now.
        with suppress(OutageError):
            self.finish(RunState(run, number, state.epoch, end, frozenset()), end)

    def clear_markers(self, run: RunId, number: int) -> None:
        for area in (QUEUED, ACTIVE):
            self.store.remove(run.marker(area, number))

    def finish(self, state: RunState, end: api.Status) -> None:
        """End an epoch, unless it has ended, and announce whichever end counts."""
        run = state.run
        key = run.state(state.number, "end")
        if not self.store.create(key, end.SerializeToString()):
            end = api.Status.FromString(self.store.read(key) or end.SerializeToString())
        has_succeeded = end.state == api.STATE_SUCCEEDED
        files = self.result_keys(replace(state, end=end)) if has_succeeded else {}
        event = {
            "format_version": EVENT_FORMAT,
            "lab": run.lab,
            "run_id": run.id,
            "epoch": state.number,
            "sample": state.epoch.spec.sample,
            "state": state_name(end.state),
            "superseded": end.superseded,
            "message": end.message,
            "origin": state.epoch.origin,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "files": files,
        }
        self.broker.publish(EVENTS, run.id, json.dumps(event).encode())
        self.clear_markers(run, state.number)
        log.info("run ended", run_id=run.id, lab=run.lab, state=event["state"])

    def standing(self, state: RunState) -> results.Standing | None:
        """The results that stand: this epoch's, or those before a request that hasn't succeeded."""
        return results.last_good(self.store, state.run.prefix, state.number)

    def result_keys(self, state: RunState) -> dict[str, str]:
        """The result files by name: those that stand or, with none, those that there are so far."""
        if state.is_superseded:
            return {}
        refused = self.store.keys(f"{state.run.prefix}/refused/{state.number}")
        found = {key.rpartition("/")[2]: key for key in refused}
        if standing := self.standing(state):
            return found | results.downloads(standing.manifest)
        return found | results.results_so_far(self.store, self.plan(state))

    def next_epoch(self, state: RunState, like: Epoch, spec: RunSpec) -> bool:
        """Start the epoch after ``state`` with the request of ``like``, unless another caller just did."""
        epoch = Epoch(spec=spec, request=like.request, created=like.created, origin=like.origin)
        return self.begin(state.run, state.number + 1, epoch)

    def describe(self, state: RunState, *, with_steps: bool = True) -> api.Run:
        status = api.Status(state=api.STATE_RUNNING)
        if state.end:
            status.CopyFrom(state.end)
        elif state.waits_for_members:
            status = api.Status(state=api.STATE_WAITING, message="Waits for its samples' runs")
        if with_steps and status.state == api.STATE_SUCCEEDED:
            standing = self.standing(state)
            status.steps.extend(results.finished_steps(standing.manifest) if standing else [])
        elif with_steps:
            plan = self.plan(state)
            for kind, total in plan.totals.items():
                status.steps.add(name=KINDS[kind].doing, done=plan.n_done(kind), total=total)
        return api.Run(
            id=state.run.id,
            sample=state.epoch.spec.sample,
            created=state.epoch.created,
            status=status,
        )
