"""Turns a settled inbox folder into runs, and withdraws those that ran on only a part of it."""

import json
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog

from cellsight.cluster import results
from cellsight.cluster.gateway.inbox.folders import SHEET, Folder
from cellsight.cluster.gateway.studies import studies_of
from cellsight.cluster.gateway.submissions import Submissions, substance_of
from cellsight.cluster.inputs import ERRORS, INBOX, STARTED, changes_to, pin_object, steps
from cellsight.cluster.models import Registry
from cellsight.cluster.runs import RunId, Runs, RunState, supersession
from cellsight.core import limits
from cellsight.core.digests import digest_of
from cellsight.core.errors import ConflictError, InputError, NotFoundError
from cellsight.models.annotator.bundle import AnnotatorManifest
from cellsight.models.detector.bundle import DetectorManifest
from cellsight.runs.options import MODEL_OPTIONS, NO_ANNOTATOR, PATH_OPTIONS
from cellsight.studies.requests import submit_sheet
from cellsight.studies.samplesheet import SampleSheet, read_samplesheet
from cellsight.v1.gateway_pb2 import SubmitRunRequest
from cellsight.v1.tasks_pb2 import RunSpec

_SHEET_BYTES = 5_000_000

log = structlog.get_logger()


class Intake:
    def __init__(self, runs: Runs, submissions: Submissions, registry: Registry) -> None:
        self._runs = runs
        self._store = runs.store
        self._submissions = submissions
        self._registry = registry

    def _stands(self, state: RunState) -> bool:
        return state.end is None or self._runs.standing(state) is not None

    def _runs_of(self, folder: Folder, run_ids: Collection[str]) -> list[RunState]:
        """The folder's runs among these, newest first."""
        states = filter(None, (self._runs.load(RunId(folder.lab, i)) for i in sorted(run_ids)))
        return [state for state in states if state.epoch.origin == folder.key]

    def _standing(self, folder: Folder, run_ids: Collection[str]) -> list[RunState]:
        """Those of a folder's runs that have results or still may, newest first."""
        return list(filter(self._stands, self._runs_of(folder, run_ids)))

    def _predecessor(self, earlier: Sequence[RunState], sample: str) -> RunSpec | None:
        """The spec of the sample's newest earlier run, with the reviews that it had."""
        for state in earlier:
            if state.epoch.spec.sample == sample and not state.epoch.request.member_runs:
                good = results.last_good(
                    self._store, state.run.prefix, state.number, withdrawn=True
                )
                return good.manifest.spec if good else state.epoch.spec
        return None

    def withdraw_partial(self, folder: Folder, run_ids: Collection[str]) -> None:
        """Supersede the runs whose inputs have gained files since, and the groups that hold them."""
        for state in self._standing(folder, run_ids):
            grown = [s for s in state.inbox_inputs if changes_to(self._store, s).has_grown]
            if not grown:
                continue
            # Its groups go first, so that a crash leaves none standing on a withdrawn run.
            for group in map(self._runs.load, studies_of(self._runs, state.run)):
                if group and self._stands(group):
                    end = supersession(f"Its member {state.run.id}", "is superseded")
                    self._runs.supersede(group, end)
            cause = "has gained files since the run was submitted"
            self._runs.supersede(state, supersession(grown[0].name, cause))

    def _locate(self, folder: Folder, option: str, text: str) -> str:
        if option == "annotator" and text == NO_ANNOTATOR:
            return text
        if option in MODEL_OPTIONS:
            schema = AnnotatorManifest if option == "annotator" else DetectorManifest
            self._registry.pin(folder.lab, text, schema)
            return text
        relative = "/".join(steps(text.replace("\\", "/").removeprefix("./").rstrip("/")))
        below_lab = folder.key.removeprefix(f"{INBOX}/{folder.lab}/")
        reference = f"{INBOX}/{below_lab}/{relative}"
        pin_object(self._store, folder.lab, reference)
        return reference

    def _read_sheet(self, folder: Folder) -> SampleSheet:
        sheet = folder.sheet()
        limits.require_at_most(SHEET, sheet.size, _SHEET_BYTES, "bytes")
        with tempfile.TemporaryDirectory() as scratch:
            path = self._store.fetch(sheet.key, Path(scratch) / SHEET, sheet.version)
            return read_samplesheet(SHEET, path, {}, partial(self._locate, folder))

    def _answers(self, state: RunState, request: SubmitRunRequest) -> bool:
        """Whether a run is still this row's. It is when its inputs have only lost files."""
        earlier = substance_of(state.epoch.request)
        earlier.ClearField("idempotency_key")
        return earlier == substance_of(request) and not any(
            changes_to(self._store, source).has_new_content for source in state.inbox_inputs
        )

    def _submit(
        self, folder: Folder, earlier: Sequence[RunState], request: SubmitRunRequest
    ) -> str:
        """A row's key covers its files' versions, so only a changed row makes a new run."""
        for state in earlier:
            if self._answers(state, request) and self._stands(state):
                return state.run.id
        paths = [path for name, path in sorted(request.options.items()) if name in PATH_OPTIONS]
        digests = [pin_object(self._store, folder.lab, path).digest for path in paths]
        asked = substance_of(request).SerializeToString(deterministic=True)
        request.idempotency_key = digest_of(folder.key, asked, *digests)
        name = request.options["sample"]
        predecessor = None if request.member_runs else self._predecessor(earlier, name)
        try:
            state = self._submissions.submit(folder.lab, request, folder.key, predecessor)
        except NotFoundError:
            # A run that the lab has since deleted stays deleted.
            return ""
        if state.is_superseded:
            # Its inputs are once more what it pinned. Another gateway may see that at the same time.
            with suppress(ConflictError):
                self._submissions.resume(state)
        return state.run.id

    def start(self, folder: Folder, earlier_ids: Collection[str]) -> frozenset[str]:
        """Submit the sheet's rows, leave the lab a note of the outcome, and return the runs' ids."""
        self.withdraw_partial(folder, earlier_ids)
        earlier = self._runs_of(folder, earlier_ids)
        faults = []
        started = {}

        def submit(request: SubmitRunRequest) -> str:
            try:
                return self._submit(folder, earlier, request)
            except InputError as error:
                faults.append(f"{request.options.get('sample')}: {error}")
                return ""

        try:
            started = submit_sheet(self._read_sheet(folder), submit)
            self._store.write(f"{folder.key}/{STARTED}", json.dumps(started, indent=1).encode())
        except InputError as error:
            faults.append(str(error))
        if faults:
            self._store.write(f"{folder.key}/{ERRORS}", "\n".join([*faults, ""]).encode())
        else:
            self._store.remove(f"{folder.key}/{ERRORS}")
        log.info("inbox folder read", folder=folder.key, lab=folder.lab, errors=len(faults))
        return frozenset(filter(None, started.values()))
