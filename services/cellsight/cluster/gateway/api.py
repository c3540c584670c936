"""GatewayService. Each method takes the caller's lab, and can name nothing outside it."""

# The methods have their names from gateway.proto.
# ruff: noqa: N802

import re
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cellsight.cluster import results
from cellsight.cluster.adapters.calls import Caller
from cellsight.cluster.gateway.admission import Admission
from cellsight.cluster.gateway.reviews import applied_reviews
from cellsight.cluster.gateway.studies import stale_members
from cellsight.cluster.gateway.submissions import Submissions
from cellsight.cluster.gateway.trainings import Trainings
from cellsight.cluster.gateway.uploads import Uploads
from cellsight.cluster.inputs import fetch_source
from cellsight.cluster.models import EVERYONE, Registry, require_model_name
from cellsight.cluster.runs import EpochId, RunId, Runs, RunState
from cellsight.core import limits
from cellsight.core.errors import ConflictError, InputError, OutageError
from cellsight.studies.members import stale_notice
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.gateway_pb2_grpc import GatewayServiceServicer

_PAGE, _LARGEST_PAGE = 50, 200
# A watch looks often just after a change, and less and less while there is none.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0
_BUNDLE_FILES = 200
_BUNDLE_BYTES = 4_000_000_000


@dataclass(frozen=True)
class Gateway(GatewayServiceServicer):
    runs: Runs
    submissions: Submissions
    admission: Admission
    uploads: Uploads
    registry: Registry
    trainings: Trainings
    stopping: threading.Event

    def _describe(self, state: RunState, *, with_steps: bool = True) -> api.Run:
        run = self.runs.describe(state, with_steps=with_steps)
        if with_steps and state.end and (changed := stale_members(self.runs, state)):
            run.status.stale = True
            run.status.message = f"{run.status.message} {stale_notice(changed)}".strip()
        has_no_task_yet = run.status.state == api.STATE_RUNNING and not state.sent
        position = (
            self.admission.position(EpochId(state.run, state.number)) if has_no_task_yet else 0
        )
        if position:
            run.status.state = api.STATE_WAITING
            run.status.queue_position = position
            run.status.message = f"Number {position} in the queue"
        return run

    def CreateUpload(
        self, request: api.CreateUploadRequest, caller: Caller
    ) -> api.CreateUploadResponse:
        return self.uploads.offer(caller.lab, request)

    def CheckUpload(
        self, request: api.CheckUploadRequest, caller: Caller
    ) -> Iterator[api.CheckUploadResponse]:
        for n_bytes in self.uploads.check(caller.lab, request.reference):
            yield api.CheckUploadResponse(bytes_checked=n_bytes)

    def SubmitRun(self, request: api.SubmitRunRequest, caller: Caller) -> api.SubmitRunResponse:
        state = self.submissions.submit(caller.lab, request)
        return api.SubmitRunResponse(run=self._describe(state))

    def GetRun(self, request: api.GetRunRequest, caller: Caller) -> api.GetRunResponse:
        state = self.submissions.find(caller.lab, request.id)
        return api.GetRunResponse(run=self._describe(state))

    def ListRuns(self, request: api.ListRunsRequest, caller: Caller) -> api.ListRunsResponse:
        if not re.fullmatch(r"[0-9a-f]{0,32}", request.page_token):
            raise InputError(
                "The page token", "is none of ours", "Give the last page's next_page_token"
            )
        prefix = f"index/{caller.lab}/"
        after = prefix + request.page_token if request.page_token else ""
        size = min(request.page_size or _PAGE, _LARGEST_PAGE)
        found = self.runs.store.listing(prefix, after, size + 1)
        ids = [file.path.removeprefix(prefix) for file in found]
        states = filter(None, (self.runs.load(RunId(caller.lab, run_id)) for run_id in ids[:size]))
        return api.ListRunsResponse(
            runs=[self._describe(state, with_steps=False) for state in states],
            next_page_token=ids[size - 1] if len(ids) > size else "",
        )

    def WatchRun(
        self, request: api.WatchRunRequest, caller: Caller
    ) -> Iterator[api.WatchRunResponse]:
        last = None
        sent_at = time.monotonic()
        pause = _SHORTEST_PAUSE
        while caller.is_connected():
            state = self.submissions.find(caller.lab, request.id)
            run = self._describe(state)
            # Proxies cut a stream that is silent, nginx after a minute.
            if run != last or time.monotonic() - sent_at > self.runs.settings.watch_repeat_seconds:
                yield api.WatchRunResponse(run=run)
                sent_at = time.monotonic()
            if state.end:
                return
            pause = min(pause * 1.1, _LONGEST_PAUSE) if run == last else _SHORTEST_PAUSE
            last = run
            if self.stopping.wait(pause):
                raise OutageError("The gateway", "is stopping")

    def CancelRun(self, request: api.CancelRunRequest, caller: Caller) -> api.CancelRunResponse:
        state = self.submissions.cancel(caller.lab, request.id)
        return api.CancelRunResponse(run=self._describe(state))

    def RetryRun(self, request: api.RetryRunRequest, caller: Caller) -> api.RetryRunResponse:
        state = self.submissions.retry(caller.lab, request.id)
        return api.RetryRunResponse(run=self._describe(state))

    def DeleteRun(self, request: api.DeleteRunRequest, caller: Caller) -> api.DeleteRunResponse:
        self.submissions.delete(caller.lab, request.id)
        return api.DeleteRunResponse()

    def DownloadRun(
        self, request: api.DownloadRunRequest, caller: Caller
    ) -> api.DownloadRunResponse:
        state = self.submissions.find(caller.lab, request.id)
        keys = {} if request.sites else self.runs.result_keys(state)
        if request.sites and (standing := self.runs.standing(state)):
            keys = results.site_downloads(self.runs.store, state.run.prefix, standing)
        if not keys:
            reason = state.end.message if state.end else ""
            cause = f"has no results ({reason})" if reason else "has no results yet"
            raise ConflictError(request.id, cause, "See `cellsight status`")
        link = self.runs.store.link
        files = [api.FileLink(path=name, url=link("GET", key)) for name, key in keys.items()]
        return api.DownloadRunResponse(files=files)

    def ApplyReview(
        self, request: api.ApplyReviewRequest, caller: Caller
    ) -> api.ApplyReviewResponse:
        effect = self.submissions.review(caller.lab, request)
        state = self.submissions.find(caller.lab, request.id)
        return api.ApplyReviewResponse(run=self._describe(state), effect=effect)

    def ListReviews(
        self, request: api.ListReviewsRequest, caller: Caller
    ) -> api.ListReviewsResponse:
        applied = applied_reviews(self.runs, self.submissions.find(caller.lab, request.id))
        return api.ListReviewsResponse(
            reviews={name: own.to_bytes() for name, own in applied.items()}
        )

    def PushModel(self, request: api.PushModelRequest, caller: Caller) -> api.PushModelResponse:
        require_model_name(request.name)
        source = self.uploads.pin(caller.lab, request.bundle, _BUNDLE_FILES)
        n_bytes = sum(file.size for file in source.files)
        limits.require_at_most(source.name, n_bytes, _BUNDLE_BYTES, "bytes")
        with tempfile.TemporaryDirectory() as scratch:
            folder = fetch_source(self.runs.store, source, Path(scratch) / "bundle")
            return api.PushModelResponse(model=self.registry.push(caller.lab, request.name, folder))

    def ListModels(self, _: api.ListModelsRequest, caller: Caller) -> api.ListModelsResponse:
        models = [*self.registry.versions(caller.lab), *self.registry.versions(EVERYONE)]
        return api.ListModelsResponse(models=models)

    def SubmitTraining(
        self, request: api.SubmitTrainingRequest, caller: Caller
    ) -> api.SubmitTrainingResponse:
        return api.SubmitTrainingResponse(training=self.trainings.submit(caller.lab, request))

    def GetTraining(
        self, request: api.GetTrainingRequest, caller: Caller
    ) -> api.GetTrainingResponse:
        return api.GetTrainingResponse(training=self.trainings.describe(caller.lab, request.id))

    def CancelTraining(
        self, request: api.CancelTrainingRequest, caller: Caller
    ) -> api.CancelTrainingResponse:
        return api.CancelTrainingResponse(training=self.trainings.cancel(caller.lab, request.id))
