"""Labs' uploads: checked against their digests, kept while something uses them, and then removed.

``uploads/<lab>/<digest>/`` holds the content under each name that it was sent with, and markers:

- ``.runs/<id>``: a claim by a run or a training
- ``.checked/<listing>``: objects of these versions match the digest
- ``.deleting/<uuid>``: a gateway is removing the content
"""

import hashlib
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import groupby
from pathlib import Path, PurePosixPath

import structlog

from cellsight.cluster.adapters.rpc import UploadGoneError
from cellsight.cluster.adapters.s3_errors import WriteRefusedError
from cellsight.cluster.adapters.s3_store import ChangedError, S3Store
from cellsight.cluster.inputs import (
    MOST_FILES,
    UPLOADS,
    changes_to,
    key_of,
    key_of_file,
    objects_at,
    pin_object,
    steps,
)
from cellsight.cluster.settings import ClusterSettings
from cellsight.cluster.trainings import active_trainings
from cellsight.core import limits
from cellsight.core.digests import digest_of
from cellsight.core.errors import ConflictError, InputError, OutageError
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.state_pb2 import TrainingRecord
from cellsight.v1.tasks_pb2 import Source

_CLAIMS, _CHECKED, _DELETING = ".runs", ".checked", ".deleting"
_KEY = re.compile(rf"(?P<folder>{UPLOADS}/[^/]+/(?P<digest>[0-9a-f]{{64}}))/(?P<name>[^/]+)")
# Training sets may have more files than a run's input.
_MOST_FILES = 3 * MOST_FILES
# A removal takes seconds. A marker this old was left by a gateway that died.
_LONGEST_DELETION = timedelta(minutes=10)

log = structlog.get_logger()


def _folder_of(key: str) -> str | None:
    found = _KEY.match(key)
    return found["folder"] if found else None


def _folders_of(sources: Iterable[Source]) -> set[str]:
    return {folder for source in sources if (folder := _folder_of(source.location))}


def _gone(name: str) -> UploadGoneError:
    return UploadGoneError(name, "isn't among the lab's uploads", "Upload it again")


class Uploads:
    def __init__(self, settings: ClusterSettings, store: S3Store) -> None:
        self._store = store
        self._keep_unused = timedelta(seconds=settings.upload_keep_seconds)

    def offer(self, lab: str, request: api.CreateUploadRequest) -> api.CreateUploadResponse:
        """Give links for the files that aren't there yet."""
        is_plain = len(steps(request.name)) == 1
        is_reserved = request.name in (_CLAIMS, _CHECKED, _DELETING)
        if not re.fullmatch(r"[0-9a-f]{64}", request.digest) or not is_plain or is_reserved:
            raise InputError(
                "The upload", "needs a SHA-256 and a plain name", "Use cellsight's client"
            )
        limits.require_at_most(request.name, len(request.files), _MOST_FILES, "files")
        response = api.CreateUploadResponse(reference=f"{UPLOADS}/{request.digest}/{request.name}")
        key = key_of(lab, response.reference)
        sizes = {file.path: file.size for file in objects_at(self._store, key, _MOST_FILES)}
        for file in request.files:
            if sizes.get(file.path) != file.size:
                file_key = "/".join([key, *steps(file.path)]) if file.path else key
                url = self._store.link("PUT", file_key)
                response.files.add(path=file.path, size=file.size, url=url)
        return response

    def check(self, lab: str, reference: str) -> Iterator[int]:
        """Read an upload, once, and remove it unless it matches its digest. Yields the bytes so far."""
        found = _KEY.match(key_of(lab, reference))
        if found is None:
            raise InputError(reference, "is no upload", "Give a reference from CreateUpload")
        key, name = found.group(), found["name"]
        files = objects_at(self._store, key, _MOST_FILES)
        if not files:
            raise _gone(name)
        listing = digest_of(name, *(file.SerializeToString() for file in files))
        marker = f"{found['folder']}/{_CHECKED}/{listing}"
        if self._store.read(marker) is not None:
            return
        digests = {}
        n_bytes = 0
        try:
            for file in sorted(files, key=lambda file: file.path.split("/")):
                digest = hashlib.sha256()
                for block in self._store.blocks(key_of_file(key, file), file.version):
                    digest.update(block)
                    n_bytes += len(block)
                    yield n_bytes
                digests[file.path] = digest.hexdigest()
        except ChangedError:
            raise OutageError(name, "is being written by another request") from None
        # As `runs.sources.pin` digests a single file, whose path is empty, or a folder.
        whole = digests.get("") or digest_of(*(f"{path}\0{sha}" for path, sha in digests.items()))
        if whole != found["digest"]:
            self._store.delete(key)
            raise ConflictError(
                name, "arrived with other content than was declared", "Submit it again"
            )
        self._store.write(marker, b"")

    def pin(self, lab: str, reference: Path | str, most: int = MOST_FILES) -> Source:
        """Pin an object as `pin_object` does, but check an upload first."""
        text = PurePosixPath(reference).as_posix()
        if not text.startswith(f"{UPLOADS}/"):
            return pin_object(self._store, lab, text, most)
        for _ in self.check(lab, text):
            pass
        return pin_object(self._store, lab, text, most)

    def _claim(self, user_id: str, sources: Iterable[Source]) -> None:
        for folder in _folders_of(sources):
            self._store.write(f"{folder}/{_CLAIMS}/{user_id}", b"")

    def hold(self, user_id: str, sources: Iterable[Source]) -> None:
        """Claim a run's or a training's uploads. Once this returns, nothing removes them.

        This writes its claim and then looks for a removal, which writes its marker and then looks for
        claims. So of two that race, at least one sees the other.
        """
        uploaded = [source for source in sources if _folder_of(source.location)]
        self._claim(user_id, uploaded)
        for source in uploaded:
            removals = self._store.objects(f"{_folder_of(source.location)}/{_DELETING}/")
            if any(removal.age < _LONGEST_DELETION for removal in removals):
                raise OutageError(source.name, "is being deleted with another run")
            if changes_to(self._store, source).kept != len(source.files):
                raise _gone(source.name)

    def _remove_unclaimed(self, folder: str) -> None:
        marker = f"{folder}/{_DELETING}/{uuid.uuid4().hex}"
        # A removal must work on a full store. One that refuses this marker refuses new claims too.
        with suppress(WriteRefusedError):
            self._store.write(marker, b"")
        try:
            found = list(self._store.objects(f"{folder}/"))
            if any(item.folder == f"{folder}/{_CLAIMS}" for item in found):
                return
            removals = (item for item in found if item.folder == f"{folder}/{_DELETING}")
            under_way = {item.key for item in removals if item.age < _LONGEST_DELETION}
            self._store.remove_all([item.key for item in found if item.key not in under_way])
            log.info("upload removed", folder=folder)
        finally:
            self._store.remove(marker)

    def release(self, user_id: str, sources: Iterable[Source]) -> None:
        """Give up a run's claims, and remove the uploads that nothing else uses."""
        for folder in _folders_of(sources):
            self._store.remove(f"{folder}/{_CLAIMS}/{user_id}")
            self._remove_unclaimed(folder)

    def collect(self) -> None:
        """Remove the uploads that no run or active training claims, once they have lain untouched."""
        users = {entry.name for entry in self._store.objects("index/")}
        for training in active_trainings(self._store):
            users.add(training.id)
            # One that release 0.1 began has no claim on its uploads yet.
            record = TrainingRecord.FromString(self._store.read(training.record) or b"")
            self._claim(training.id, [*record.inputs, record.ontology])
        everything = self._store.objects(f"{UPLOADS}/")
        for folder, group in groupby(everything, lambda item: _folder_of(item.key)):
            found = list(group)
            claims = [item for item in found if item.folder == f"{folder}/{_CLAIMS}"]
            is_used = any(claim.name in users for claim in claims)
            is_recent = any(item.age < self._keep_unused for item in found)
            if folder and not is_used and not is_recent:
                self._store.remove_all([claim.key for claim in claims])
                self._remove_unclaimed(folder)
