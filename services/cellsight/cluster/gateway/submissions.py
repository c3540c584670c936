"""Starts runs, and each later epoch of one: a retry, a review or an extension."""

import json
import re
import secrets
import time
from contextlib import suppress
from functools import partial

from cellsight.cluster import results
from cellsight.cluster.gateway import reviews, studies
from cellsight.cluster.gateway.admission import Admission
from cellsight.cluster.gateway.uploads import Uploads
from cellsight.cluster.models import Registry
from cellsight.cluster.runs import RunId, Runs, RunState, state_name
from cellsight.core.digests import digest_of
from cellsight.core.errors import ConflictError, InputError, NotFoundError, OutageError
from cellsight.runs.identity import inherit_subjects, main_inputs, require_same_sample
from cellsight.runs.options import ANALYSIS_OPTIONS, parse_options
from cellsight.runs.planner import inputs_of
from cellsight.runs.spec import base_spec, make_spec
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.state_pb2 import Epoch
from cellsight.v1.tasks_pb2 import RunSpec

_REQUEST_BYTES = 100_000


def new_id() -> str:
    """Counts down with time, so a bucket lists the newest first."""
    return f"{2**44 - time.time_ns() // 1_000_000:011x}{secrets.token_hex(4)}"


def require_id(name: str, what: str) -> None:
    if not re.fullmatch(r"[0-9a-f]{19}", name):
        raise NotFoundError(name[:60] or "''", f"is no {what} of this lab", "Check the id")


def substance_of(request: api.SubmitRunRequest) -> api.SubmitRunRequest:
    """The request without its place in a sheet, which changes no result."""
    substance = api.SubmitRunRequest()
    substance.CopyFrom(request)
    substance.ClearField("sheet")
    return substance


def _extended(old: Epoch, request: api.SubmitRunRequest) -> api.SubmitRunRequest:
    """The request of ``old``, with the options of ``request`` over its own."""
    if old.request.member_runs and not set(request.options) <= set(ANALYSIS_OPTIONS):
        raise InputError(request.extend, "is a study", "Extend its samples' runs")
    merged = api.SubmitRunRequest()
    merged.CopyFrom(old.request)
    merged.MergeFrom(request)
    # Its models stay the versions that it pinned, unless others are named.
    pinned = {"detector": old.spec.detector.name}
    if not old.spec.annotator_is_default:
        pinned["annotator"] = old.spec.annotator.name
    for kind, name in pinned.items():
        if name and kind not in request.options:
            merged.options[kind] = name
    return merged


class Submissions:
    def __init__(
        self, runs: Runs, registry: Registry, uploads: Uploads, admission: Admission
    ) -> None:
        self._runs = runs
        self._store = runs.store
        self._registry = registry
        self._uploads = uploads
        self._admission = admission

    def find(self, lab: str, run_id: str) -> RunState:
        require_id(run_id, "run")
        if (state := self._runs.load(RunId(lab, run_id))) is None:
            raise NotFoundError(run_id, "is no run of this lab", "Check the id")
        return state

    def _ended(self, lab: str, run_id: str, *states: api.State) -> RunState:
        state = self.find(lab, run_id)
        if state.end is None:
            cause = "is still running"
        elif state.end.state in states:
            return state
        elif state.end.state == api.STATE_CANCELLED:
            cause = "is cancelled"
        else:
            cause = f"has {state_name(state.end.state)}"
        raise ConflictError(run_id, cause, "See `cellsight status`")

    def _spec(self, lab: str, request: api.SubmitRunRequest) -> RunSpec:
        settings = self._runs.settings
        if request.member_runs:
            for member in request.member_runs:
                self.find(lab, member)
            # A study has no input of its own, and takes only the options of the analysis.
            spec = base_spec(parse_options({**request.options, "counts": "members"}), settings)
        else:
            spec = make_spec(
                parse_options(dict(request.options)),
                settings,
                request.attributes,
                pin_file=partial(self._uploads.pin, lab),
                pin_model=partial(self._registry.pin, lab),
            )
        if request.HasField("sheet"):
            spec.sheet.CopyFrom(request.sheet)
        return spec

    def _next_epoch(self, state: RunState, like: Epoch, spec: RunSpec) -> RunState:
        """Start it with the request of ``like``. The run's studies then wait for its results."""
        if not self._runs.next_epoch(state, like, spec):
            raise ConflictError(
                state.run.id, "was changed by another request just now", "Try again"
            )
        studies.refresh_studies_of(self._runs, [state.run])
        self._admission.wake()
        return self.find(state.run.lab, state.run.id)

    def _claim(self, lab: str, request: api.SubmitRunRequest, run_id: str) -> str:
        """The id that the request's key stands for, which is ``run_id`` if the key is new."""
        if not request.idempotency_key:
            return run_id
        key = f"keys/{lab}/{digest_of(request.idempotency_key)}"
        asked = digest_of(substance_of(request).SerializeToString(deterministic=True))
        self._store.create(key, json.dumps([run_id, asked]).encode())
        claimed, first_asked = json.loads(self._store.read(key) or b"")
        if first_asked != asked:
            raise ConflictError(
                "The idempotency key",
                f"was used for another request, run {claimed}",
                "Use a new key",
            )
        return str(claimed)

    def _extend(self, lab: str, request: api.SubmitRunRequest) -> RunState:
        self._claim(lab, request, request.extend)
        state = self.find(lab, request.extend)
        if (
            request.idempotency_key
            and state.epoch.request.idempotency_key == request.idempotency_key
        ):
            return state
        state = self._ended(
            lab, request.extend, api.STATE_SUCCEEDED, api.STATE_FAILED, api.STATE_CANCELLED
        )
        # It builds on the last request that succeeded, so that nothing of a failed one comes back.
        standing = results.last_good(self._store, state.run.prefix, state.number, withdrawn=True)
        old = standing.epoch if standing else self._runs.epoch(state.run, 1) or state.epoch
        merged = _extended(old, request)
        spec = self._spec(lab, merged)
        instead = "submit these inputs as a new run"
        if not merged.member_runs:
            require_same_sample(request.extend, main_inputs(old.spec), main_inputs(spec), instead)
        if old.spec.HasField("reviews"):
            spec.reviews.CopyFrom(old.spec.reviews)
            inherit_subjects(spec, old.spec, lambda was, now: was.digest == now.digest)
        self._uploads.hold(state.run.id, inputs_of(spec).values())
        like = Epoch(request=merged, created=old.created, origin=old.origin)
        return self._next_epoch(state, like, spec)

    def _inherit_reviews(self, run: RunId, spec: RunSpec, predecessor: RunSpec) -> None:
        """They stay in force for each input that has only gained files."""
        inherited = studies.stored_reviews(self._store, predecessor)
        spec.reviews.CopyFrom(reviews.store_reviews(self._store, run, inherited))
        inherit_subjects(spec, predecessor, lambda was, now: all(f in now.files for f in was.files))

    def submit(
        self,
        lab: str,
        request: api.SubmitRunRequest,
        origin: str = "",
        predecessor: RunSpec | None = None,
    ) -> RunState:
        """``origin`` is an inbox folder, and ``predecessor`` its earlier run of the same sample."""
        if request.ByteSize() > _REQUEST_BYTES:
            raise InputError(
                "The request", f"is over {_REQUEST_BYTES:,} bytes", "Put columns in --metadata"
            )
        if request.extend:
            return self._extend(lab, request)
        epoch = Epoch(spec=self._spec(lab, request), request=request, origin=origin)
        epoch.created.GetCurrentTime()
        run = RunId(lab, self._claim(lab, request, new_id()))
        if self._runs.load(run) is None and self._store.read(run.tombstone) is None:
            if predecessor and predecessor.HasField("reviews"):
                self._inherit_reviews(run, epoch.spec, predecessor)
            self._uploads.hold(run.id, inputs_of(epoch.spec).values())
            self._store.write(run.index_entry, b"")
            self._runs.begin(run, 1, epoch)
            self._admission.wake()
        return self.find(lab, run.id)

    def retry(self, lab: str, run_id: str) -> RunState:
        """Take up a run that failed or was cancelled, or a study that is stale."""
        state = self.find(lab, run_id)
        if not (state.end and studies.stale_members(self._runs, state)):
            state = self._ended(lab, run_id, api.STATE_FAILED, api.STATE_CANCELLED)
        if state.is_superseded:
            raise ConflictError(run_id, "is superseded", "Submit its inputs as they are now")
        return self.resume(state)

    def resume(self, state: RunState) -> RunState:
        """Take up an ended run where it left off."""
        spec = results.spec_to_continue(state.epoch, self._runs.standing(state))
        return self._next_epoch(state, state.epoch, spec)

    def cancel(self, lab: str, run_id: str) -> RunState:
        state = self.find(lab, run_id)
        if state.end is None:
            end = api.Status(state=api.STATE_CANCELLED)
            self._store.create(state.run.state(state.number, "end"), end.SerializeToString())
            with suppress(OutageError):
                self._runs.finish(state, end)
            if state.waits_for_members and self.find(lab, run_id).number > state.number:
                # The study was started just then.
                return self.cancel(lab, run_id)
        return self.find(lab, run_id)

    def review(self, lab: str, request: api.ApplyReviewRequest) -> list[str]:
        """Returns lines that say which of its decisions take effect."""
        effect = reviews.apply_review(self._runs, self.find(lab, request.id), request)
        self._admission.wake()
        return effect

    def delete(self, lab: str, run_id: str) -> None:
        """Also deletes the uploads that no other run uses. The tombstone comes first, and stays."""
        state = self.find(lab, run_id)
        run = state.run
        self._store.mark(run.tombstone)
        epochs = filter(None, (self._runs.epoch(run, n) for n in range(1, state.number + 1)))
        sources = [source for epoch in epochs for source in inputs_of(epoch.spec).values()]
        self._uploads.release(run.id, sources)
        self._store.delete(run.prefix)
        self._store.remove(run.index_entry)
        self._runs.clear_markers(run, state.number)
