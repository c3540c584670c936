"""What a stage sees of the world, and how its outputs become a done task."""

import json
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cellsight.core.digests import checksum
from cellsight.core.errors import InputError, OutageError, writing
from cellsight.core.inference import Inference
from cellsight.core.notes import Notes
from cellsight.core.store import Store
from cellsight.runs.options import RunOptions
from cellsight.runs.sources import pin
from cellsight.v1.tasks_pb2 import Artifacts, Done, Source

NOTES = "notes.json"
_UPLOADS_AT_ONCE = 4


def key_of(artifacts: Artifacts, name: str) -> str:
    """Where the store has one of a task's outputs."""
    return artifacts.files.get(name) or f"{artifacts.location}/{name}"


@dataclass(frozen=True)
class Runtime:
    """One mode's store, inference and way to users' files."""

    store: Store
    inference: Inference
    fetch: Callable[[Source, Path], Path]
    scratch: Path
    # A value that changes when a source does, for a `fetch` that gives the user's file and no copy.
    stamp: Callable[[Source], object] = lambda _: None


@dataclass
class Workspace:
    """A stage reads through this, and leaves its outputs as files in ``out``."""

    runtime: Runtime
    scratch: Path
    out: Path
    # Hands over a finished file of ``out``, which is stored while the task goes on and may then be gone.
    send: Callable[[Path], None] = lambda _: None
    notes: Notes = field(default_factory=Notes)
    shards: int = 0
    # Only those that are declared as read by this kind of task.
    options: RunOptions = field(default_factory=RunOptions)
    # For the task's marker.
    subject: str = ""
    # Outputs that are other tasks' files and no copies: each one's key, by its name here.
    links: dict[str, str] = field(default_factory=dict)
    _copies: dict[str, Path] = field(default_factory=dict)
    _stamps: list[tuple[Source, object]] = field(default_factory=list)

    @property
    def inference(self) -> Inference:
        return self.runtime.inference

    def source(self, source: Source, only: Collection[str] = ()) -> Path:
        """A local file or folder. With ``only``, a folder need hold just those of its files."""
        if only:
            files = [file for file in source.files if file.path in only]
            source = Source(name=source.name, location=source.location, files=files)
        self._stamps.append((source, self.runtime.stamp(source)))
        path = self.runtime.fetch(source, self.scratch)
        if path != Path(source.location):
            self._copies[source.location] = path
        return path

    def learn_subject(self, source: Source) -> None:
        """Digest the copy that was read of an inbox's file, of which a gateway knows only the ETag."""
        if not source.subject and source.location in self._copies:
            self.subject = pin(self._copies[source.location]).digest

    def require_sources_unchanged(self) -> None:
        """What was read from a file that changed meanwhile may be of neither version."""
        for source, stamp in self._stamps:
            if self.runtime.stamp(source) != stamp:
                raise InputError(
                    source.name,
                    "changed while it was being read",
                    "Run again once nothing is writing to it",
                )

    def file(self, artifacts: Artifacts, name: str) -> Path:
        return self.runtime.store.download(key_of(artifacts, name), self.scratch)

    def find(self, artifacts: Artifacts, name: str) -> Path | None:
        """A file that only some tasks of its kind write."""
        with suppress(FileNotFoundError):
            return self.file(artifacts, name) if artifacts.key else None
        return None

    def folder(self, artifacts: Artifacts) -> Callable[[str], Path]:
        return lambda name: self.file(artifacts, name)

    def keep(self, artifacts: Artifacts, name: str) -> None:
        """Make another task's output one of this task's, as it is."""
        shutil.copyfile(self.file(artifacts, name), self.out / name)

    def notes_of(self, artifacts: Artifacts) -> Notes:
        return Notes(**json.loads(self.file(artifacts, NOTES).read_bytes()))


def read_done(store: Store, prefix: str, key: str) -> Done | None:
    marker = store.read(f"{prefix}/done/{key}")
    return None if marker is None else Done.FromString(marker)


def _store_outputs(
    runtime: Runtime, outputs: Artifacts, scratch: Path, work: Callable[[Workspace], None]
) -> Done:
    uploads: dict[Path, Future[str]] = {}

    def upload(file: Path) -> str:
        stored = checksum(file)
        runtime.store.upload(f"{outputs.location}/{file.name}", file)
        return stored

    def send(file: Path) -> None:
        if file not in uploads:
            uploads[file] = pool.submit(upload, file)

    workspace = Workspace(runtime, scratch, scratch / "out", send)
    workspace.out.mkdir()
    with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
        try:
            try:
                work(workspace)
            finally:
                # Also after a failure, whose true cause the change then is.
                workspace.require_sources_unchanged()
            (workspace.out / NOTES).write_text(json.dumps(vars(workspace.notes)), encoding="utf-8")
            for file in sorted(workspace.out.iterdir()):
                send(file)
            checksums = {file.name: stored.result() for file, stored in uploads.items()}
        finally:
            pool.shutdown(cancel_futures=True)
    outputs.files.update(workspace.links)
    return Done(
        outputs=outputs, shards=workspace.shards, subject=workspace.subject, checksums=checksums
    )


def attempt(runtime: Runtime, prefix: str, key: str, work: Callable[[Workspace], None]) -> Done:
    """Do a task, and return the marker that counts: this attempt's, or a faster one's.

    Outputs go under a prefix of this attempt alone, so a task that dies or runs twice harms nothing.
    """
    started = time.perf_counter()
    outputs = Artifacts(key=key, location=f"{prefix}/outputs/{key}/{uuid.uuid4().hex[:12]}")
    runtime.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=runtime.scratch) as scratch:
        try:
            with writing(runtime.scratch):
                done = _store_outputs(runtime, outputs, Path(scratch), work)
        except Exception:
            # A fault late in a file, or a store that fills up, is met after some shards were sent.
            with suppress(OutageError):
                runtime.store.delete(outputs.location)
            raise
    done.seconds = time.perf_counter() - started
    if runtime.store.create(f"{prefix}/done/{key}", done.SerializeToString()):
        return done
    winner = read_done(runtime.store, prefix, key)
    assert winner is not None
    # A retried write can find its own marker.
    if winner.outputs != outputs:
        runtime.store.delete(outputs.location)
    return winner


def remove_dead_attempts(store: Store, prefix: str, done: Mapping[str, Done]) -> None:
    """Delete what other attempts left of the tasks that are ``done``. None of them can win now."""
    for stored in store.keys(f"{prefix}/outputs"):
        key = stored.removeprefix(f"{prefix}/outputs/").partition("/")[0]
        if key in done and not stored.startswith(f"{done[key].outputs.location}/"):
            store.delete(stored)


def forget_task(store: Store, prefix: str, key: str) -> None:
    """The marker goes first, so that none is ever left without its outputs."""
    store.delete(f"{prefix}/done/{key}")
    store.delete(f"{prefix}/outputs/{key}")
