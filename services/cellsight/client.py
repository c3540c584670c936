"""The gateway's Python client. It needs the `cluster` extra."""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import grpc
from pydantic import SecretStr

from cellsight.cluster.adapters.connections import Links, open_channel
from cellsight.cluster.adapters.rpc import UploadGoneError, error_of, is_loopback
from cellsight.cluster.inputs import steps
from cellsight.cluster.retry import retry_outages
from cellsight.core.errors import CellsightError, ConflictError, InputError, OutageError
from cellsight.core.progress import Progress, Silent
from cellsight.core.settings import Settings, from_environment
from cellsight.embedded.folder import open_out
from cellsight.runs import outputs
from cellsight.runs.options import MODEL_OPTIONS, NO_ANNOTATOR, PATH_OPTIONS, parse_options
from cellsight.runs.reviews import Reviews, parse_reviews
from cellsight.runs.sources import pin
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.gateway_pb2_grpc import GatewayServiceStub
from cellsight.v1.tasks_pb2 import Source

if TYPE_CHECKING:
    from cellsight.embedded.studies import SheetFolder
    from cellsight.studies.index import Listing, Outcome

T = TypeVar("T")
INBOX_PREFIX = "inbox:"
ENDED = (api.STATE_SUCCEEDED, api.STATE_FAILED, api.STATE_CANCELLED)
_CALL_SECONDS = 600
_SLOWEST_BYTES_PER_SECOND = 5_000_000
# A link ends with the gateway's own credentials, which may be temporary.
_LINK_SECONDS = 300
_REWATCH_SECONDS = 1


class ClientSettings(Settings):
    gateway: str = "127.0.0.1:50051"
    token: SecretStr = SecretStr("")
    gateway_tls: bool | None = None
    ca_file: Path | None = None
    s3_ca_file: Path | None = None
    patience_seconds: float = 60


class _FailedError(CellsightError):
    """A run or a training that didn't succeed. Its status' message is already complete."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(name, message or "was cancelled", "")
        self._text = message or f"{name}: was cancelled."

    def __str__(self) -> str:
        return self._text


class _FailedOnInputError(_FailedError, InputError):
    pass


def require_success(name: str, status: api.Status) -> None:
    """Raises the error that embedded mode would have."""
    if status.bad_input:
        raise _FailedOnInputError(name, status.message)
    if status.state != api.STATE_SUCCEEDED:
        raise _FailedError(name, status.message)


def _uses_tls(address: str, authority: Path | None, setting: bool | None) -> bool:
    """Unless the user says otherwise, a token crosses a network only inside TLS."""
    if setting is not None:
        return setting
    host, _, _port = address.rpartition(":")
    return authority is not None or not is_loopback(host)


class Client:
    """Arguments that are left out come from CELLSIGHT_GATEWAY, CELLSIGHT_TOKEN and CELLSIGHT_CA_FILE."""

    def __init__(
        self, gateway: str | None = None, token: str | None = None, ca_file: Path | None = None
    ) -> None:
        settings = from_environment(ClientSettings)
        self._patience = settings.patience_seconds
        self._address = gateway or settings.gateway
        token = token or settings.token.get_secret_value()
        self._metadata = [("authorization", f"Bearer {token.strip()}")]
        authority = ca_file or settings.ca_file
        tls = _uses_tls(self._address, authority, settings.gateway_tls)
        self._channel = open_channel(self._address, authority, tls=tls)
        self._stub = GatewayServiceStub(self._channel)
        self._links = Links(settings.s3_ca_file)

    def close(self) -> None:
        self._channel.close()
        self._links.close()

    def _patiently(self, action: Callable[[], T]) -> T:
        return retry_outages(action, first_pause=0.25, patience=self._patience)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as failure:
            raise error_of(self._address, failure) from None

    def call(self, method: str, request: Any, *, repeatable: bool = True) -> Any:
        """Any unary method of GatewayService. Outages are waited out where a repeat does no harm."""

        def once() -> Any:
            with self._calling():
                stub = getattr(self._stub, method)
                return stub(request, timeout=_CALL_SECONDS, metadata=self._metadata)

        return self._patiently(once) if repeatable else once()

    def _offer(self, source: Source) -> api.CreateUploadResponse:
        files = [api.FileLink(path=file.path, size=file.size) for file in source.files]
        request = api.CreateUploadRequest(name=source.name, digest=source.digest, files=files)
        response: api.CreateUploadResponse = self.call("CreateUpload", request)
        return response

    def _put_missing(self, source: Source) -> str:
        upload = self._offer(source)
        offered_at = time.monotonic()
        urls = {file.path: file.url for file in upload.files}
        for path in list(urls):
            if time.monotonic() - offered_at > _LINK_SECONDS:
                urls |= {file.path: file.url for file in self._offer(source).files}
                offered_at = time.monotonic()
            self._patiently(partial(self._links.put, urls[path], Path(source.location) / path))
        return upload.reference

    def _check(self, reference: str, n_bytes: int) -> None:
        request = api.CheckUploadRequest(reference=reference)
        seconds = _CALL_SECONDS + n_bytes / _SLOWEST_BYTES_PER_SECOND
        with self._calling():
            for _progress in self._stub.CheckUpload(
                request, timeout=seconds, metadata=self._metadata
            ):
                pass

    def _upload_pinned(self, source: Source) -> str:
        reference = self._put_missing(source)
        self._patiently(partial(self._check, reference, sum(file.size for file in source.files)))
        return reference

    def upload(self, path: str | Path) -> str:
        """Send a file or folder, unless the lab already has it there, and return its reference."""
        if str(path).startswith(INBOX_PREFIX):
            return f"inbox/{str(path).removeprefix(INBOX_PREFIX)}"
        source = pin(path)
        with suppress(ConflictError):
            return self._upload_pinned(source)
        # The gateway has removed bytes that didn't match, which may have been an earlier upload's.
        if pin(path).digest != source.digest:
            raise InputError(path, "changed while it was being sent", "Submit it once it is whole")
        return self._upload_pinned(source)

    def push_model(self, folder: str | Path, name: str = "") -> api.Model:
        from cellsight.models.finding import find_bundle
        from cellsight.models.format import is_celltypist_file

        if is_celltypist_file(folder):
            folder = find_bundle(folder)
        request = api.PushModelRequest(
            name=name or Path(folder).resolve().name, bundle=self.upload(folder)
        )
        model: api.Model = self.call("PushModel", request).model
        return model

    def _model(self, given: str) -> str:
        """A path is pushed first. A bare name is the cluster's model, unless it is a bundle here."""
        from cellsight.models.format import MANIFEST, built_in_names, is_celltypist_file

        is_here = (Path(given) / MANIFEST).is_file() or is_celltypist_file(given)
        if given in (*built_in_names(), NO_ANNOTATOR) or not is_here:
            return given
        model = self.push_model(given)
        return f"{model.name}@{model.version}"

    def _send(self, request: api.SubmitRunRequest) -> api.Run:
        remote = api.SubmitRunRequest()
        remote.CopyFrom(request)
        for name, value in request.options.items():
            if name in PATH_OPTIONS:
                remote.options[name] = self.upload(value)
            elif name in MODEL_OPTIONS:
                remote.options[name] = self._model(value)
        run: api.Run = self.call("SubmitRun", remote).run
        return run

    def send(self, request: api.SubmitRunRequest) -> api.Run:
        """Upload the local files and models that the request names, and submit it."""
        # With a key, a request whose answer was lost can be sent again.
        request.idempotency_key = request.idempotency_key or uuid.uuid4().hex
        # Deleting another run can take an upload away between its sending and the submit.
        with suppress(UploadGoneError):
            return self._send(request)
        return self._send(request)

    def submit(self, *, idempotency_key: str = "", extend: str = "", **options: Any) -> api.Run:
        """Start a run with the options of `cellsight.run`. ``inbox:PATH`` names a file already there."""
        from cellsight.studies.requests import as_text

        if not extend:
            parse_options(options)
        return self.send(
            api.SubmitRunRequest(
                options=as_text(options), idempotency_key=idempotency_key, extend=extend
            )
        )

    def get(self, run_id: str) -> api.Run:
        run: api.Run = self.call("GetRun", api.GetRunRequest(id=run_id)).run
        return run

    def runs(self, page_size: int = 0) -> Iterator[api.Run]:
        """The lab's runs, newest first."""
        request = api.ListRunsRequest(page_size=page_size)
        while True:
            page = self.call("ListRuns", request)
            yield from page.runs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _updates(self, run_id: str) -> Iterator[api.Run]:
        """While the stream is cut or refused, the run is asked for instead."""
        request = api.WatchRunRequest(id=run_id)
        while True:
            with suppress(OutageError), self._calling():
                # Without a deadline, a connection that was dropped in silence would never end.
                stream = self._stub.WatchRun(
                    request, timeout=_CALL_SECONDS, metadata=self._metadata
                )
                for update in stream:
                    yield update.run
            time.sleep(_REWATCH_SECONDS)
            yield self.get(run_id)

    def watch(self, run_id: str) -> Iterator[api.Run]:
        """The run at each change until it ends, through restarts of the gateway."""
        last = None
        for run in self._updates(run_id):
            if run != last:
                yield run
            if run.status.state in ENDED:
                return
            last = run

    def wait(self, run_id: str, progress: Progress | None = None) -> api.Run:
        progress = progress or Silent()
        for run in self.watch(run_id):
            if run.status.queue_position:
                progress.log(run.status.message)
            for step in run.status.steps:
                progress.update(step.name, step.done, step.total)
        return run

    def cancel(self, run_id: str) -> api.Run:
        run: api.Run = self.call("CancelRun", api.CancelRunRequest(id=run_id)).run
        return run

    def retry(self, run_id: str) -> api.Run:
        run: api.Run = self.call("RetryRun", api.RetryRunRequest(id=run_id), repeatable=False).run
        return run

    def delete(self, run_id: str) -> None:
        self.call("DeleteRun", api.DeleteRunRequest(id=run_id), repeatable=False)

    def review(self, run_id: str, review: bytes, reviewer: str = "") -> api.ApplyReviewResponse:
        """Apply a review. The response has the ``run``, and lines on the review's ``effect``."""
        request = api.ApplyReviewRequest(id=run_id, review=review, reviewer=reviewer)
        response: api.ApplyReviewResponse = self.call("ApplyReview", request, repeatable=False)
        return response

    def apply_review(self, run_id: str, review: bytes, reviewer: str = "") -> api.Run:
        return self.review(run_id, review, reviewer).run

    def reviews(self, run_id: str) -> dict[str, Reviews]:
        """The applied decisions, by sample: the run's own, or those of a study's members."""
        stored = self.call("ListReviews", api.ListReviewsRequest(id=run_id)).reviews
        return {name: parse_reviews(name, stored[name]) for name in sorted(stored)}

    def _fetch(self, run_id: str, out: Path, known_as: str) -> list[Path]:
        """A later download may replace this one if it has the same id, or is ``known_as`` the same."""
        names = (*outputs.RESULTS, outputs.REVIEWS, outputs.REFUSED_PICTURE)
        offered = self.call("DownloadRun", api.DownloadRunRequest(id=run_id)).files
        files = [file for file in offered if file.path in names]
        identity = {"run": Source(name=f"run {run_id}", location=run_id, digest=known_as)}
        with open_out(out) as folder:
            folder.require_same_sample(identity)
            folder.require_own(names)
            folder.scratch.mkdir(exist_ok=True)
            for file in files:
                self._patiently(partial(self._links.get, file.url, folder.scratch / file.path))
            folder.claim(identity)
            folder.withdraw(names)
            for file in files:
                folder.publish(folder.scratch / file.path, file.path)
            return [folder.path / file.path for file in files]

    def _download_part(self, run_id: str, out: Path, sheet: "SheetFolder | None") -> list[Path]:
        from cellsight.embedded.studies import say_stale

        paths = self._fetch(run_id, out, out.name if sheet else run_id)
        status = self.get(run_id).status
        if status.stale:
            say_stale(out, status.message)
        for part in sheet.listing.parts if sheet else []:
            if part.folder == out.name:
                part.error, part.refresh_error = "", status.message if status.stale else ""
        return paths

    def download(self, run_id: str, out: str | Path) -> list[Path]:
        """Fetch the results that stand, under the same rules for ``out`` as `cellsight run` has."""
        from cellsight.embedded.studies import sheet_around

        out = Path(out).expanduser().absolute()
        with sheet_around(out) as sheet:
            paths = self._download_part(run_id, out, sheet)
            if sheet:
                sheet.write_index()
        return paths

    def download_sheet(
        self, sheet: Path, listing: "Listing", succeeded: Iterable[tuple[str, str]], out: Path
    ) -> list["Outcome"]:
        """Fetch a sheet's runs into the folders, and with the index, that a laptop gives them.

        ``succeeded`` gives each one's folder and id, and may wait for the next. The other parts of
        ``listing`` are only listed.
        """
        from cellsight.embedded.studies import open_sheet

        with open_sheet(out, pin(sheet), listing) as folder:
            for name, run_id in succeeded:
                self._download_part(run_id, folder.path / name, folder)
            folder.write_index()
            return [folder.present_outcome(part) for part in listing.parts]

    def download_sites(self, run_id: str, folder: Path) -> None:
        """Fetch what `review export` works from into an empty folder."""
        for file in self.call("DownloadRun", api.DownloadRunRequest(id=run_id, sites=True)).files:
            target = folder.joinpath(*steps(file.path))
            target.parent.mkdir(exist_ok=True)
            self._patiently(partial(self._links.get, file.url, target))

    def train(
        self, kind: str, name: str, inputs: Sequence[str | Path], flags: Mapping[str, Any]
    ) -> api.Training:
        """Start a Job that publishes its model as ``name``. ``flags`` are those of `cellsight train`."""
        from cellsight.training.flags import parse_flags

        parse_flags(kind, flags)
        sent = dict(flags)
        if tables := sent.get("profiles"):
            inputs = [*inputs, *tables]
            sent["profiles"] = [Path(table).name for table in tables]
        for key, convert in (("ontology_file", self.upload), ("start", self._model)):
            if sent.get(key):
                sent[key] = convert(sent[key])
        request = api.SubmitTrainingRequest(
            kind=kind, name=name, inputs=map(self.upload, inputs), flags=json.dumps(sent)
        )
        training: api.Training = self.call("SubmitTraining", request, repeatable=False).training
        return training

    def training(self, training_id: str) -> api.Training:
        training: api.Training = self.call(
            "GetTraining", api.GetTrainingRequest(id=training_id)
        ).training
        return training

    def cancel_training(self, training_id: str) -> api.Training:
        training: api.Training = self.call(
            "CancelTraining", api.CancelTrainingRequest(id=training_id)
        ).training
        return training
