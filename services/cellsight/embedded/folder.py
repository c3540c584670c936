"""The `--out` folder: who it belongs to, and which of its files cellsight wrote."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import filelock
from pydantic import BaseModel

from cellsight.core.digests import checksum
from cellsight.core.errors import DiskFullError, InputError, reading, writing
from cellsight.core.store import FolderStore
from cellsight.runs.identity import require_same_sample
from cellsight.runs.sources import RUN_STATE
from cellsight.studies.index import Listing
from cellsight.v1.tasks_pb2 import Source

T = TypeVar("T")
FORMAT_VERSION = 2
_STATE = "state.json"
_ELSEWHERE = "give --out another folder"


class State(BaseModel, extra="allow"):
    """Fields that only `migrations` knows are kept, until the folder has new results."""

    format_version: int = FORMAT_VERSION
    # By role: the name, location and digest of each input that the results came from.
    inputs: dict[str, tuple[str, str, str]] = {}
    # By file name: its checksum, and the one before it in case the replacement was interrupted.
    written: dict[str, list[str]] = {}
    # Only in a sample sheet's folder.
    study: Listing | None = None


def _parse_state(path: Path, content: bytes) -> State:
    with reading(path, "a run's state"):
        state = State.model_validate_json(content)
    if state.format_version > FORMAT_VERSION:
        raise InputError(path, "was stored by a later cellsight", "Upgrade cellsight")
    return state


class OutFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = FolderStore(path / RUN_STATE)
        self.scratch = path / RUN_STATE / "scratch"
        self.state = self.read_record(_STATE, _parse_state) or State()

    def write_record(self, name: str, content: bytes) -> None:
        """No task can make a record again, so each is kept twice."""
        self.store.write(name, content)
        self.store.write(f"copies/{name}", content)

    def read_record(self, name: str, parse: Callable[[Path, bytes], T]) -> T | None:
        """From its copy if it is missing or damaged. None if there is neither."""
        fault = None
        for key in (name, f"copies/{name}"):
            content = self.store.read(key)
            try:
                if content is not None:
                    return parse(self.path / RUN_STATE / key, content)
            except InputError as error:
                fault = fault or error
        if fault:
            raise fault
        return None

    def require_own(self, names: Collection[str]) -> None:
        """Refuse if any of these files is there and isn't as cellsight left it."""
        for name in names:
            path = self.path / name
            if not path.exists() and not path.is_symlink():
                continue
            written = self.state.written.get(name, [])
            if path.is_file() and not path.is_symlink() and checksum(path) in written:
                continue
            cause = "was not written by cellsight"
            if written:
                cause = "was changed since cellsight wrote it"
            remedy = f"Move it away, or {_ELSEWHERE}"
            raise InputError(path, f"{cause}, and would be overwritten", remedy)

    def require_same_sample(self, inputs: Mapping[str, Source]) -> None:
        before = {
            role: Source(name=name, location=location, digest=digest)
            for role, (name, location, digest) in self.state.inputs.items()
        }
        require_same_sample(self.path, before, inputs, _ELSEWHERE)

    def claim(self, inputs: Mapping[str, Source]) -> None:
        """Record that the folder's results come from these inputs."""
        claimed = {role: (s.name, s.location, s.digest) for role, s in inputs.items()}
        self.state = State(inputs=claimed, written=self.state.written, study=self.state.study)
        self.save()

    def publish(self, file: Path, name: str, known_checksum: str = "") -> None:
        """Move a finished file of the same file system into place."""
        earlier = self.state.written.get(name, [])
        self.state.written[name] = [known_checksum or checksum(file), *earlier[:2]]
        self.save()
        file.replace(self.path / name)

    def stage(self, content: bytes, name: str) -> Path:
        """A file that is ready to be published."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        (self.scratch / name).write_bytes(content)
        return self.scratch / name

    def publish_bytes(self, content: bytes, name: str) -> None:
        self.publish(self.stage(content, name), name)

    def withdraw(self, names: Collection[str]) -> None:
        """Remove earlier results, once `require_own` has passed them."""
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def save(self) -> None:
        self.state.format_version = FORMAT_VERSION
        self.write_record(_STATE, self.state.model_dump_json(indent=1).encode())


def _lock(path: Path) -> AbstractContextManager[object]:
    try:
        with writing(path):
            (path / RUN_STATE).mkdir(parents=True, exist_ok=True)
            return filelock.FileLock(path / RUN_STATE / "lock").acquire(timeout=0)
    except filelock.Timeout:
        remedy = f"Wait for it, or {_ELSEWHERE}"
        raise InputError(path, "is in use by another cellsight", remedy) from None
    except OSError as error:
        cause = f"can't be written as a folder ({error.strerror})"
        raise InputError(path, cause, _ELSEWHERE.capitalize()) from None


@contextmanager
def open_out(path: Path) -> Iterator[OutFolder]:
    """Lock the folder. If nothing comes of the run, no trace of it stays."""
    path = path.expanduser().absolute()
    existed = path.exists()
    with _lock(path):
        folder = OutFolder(path)
        # A process that was killed has left its own.
        shutil.rmtree(folder.scratch, ignore_errors=True)
        try:
            with writing(path):
                yield folder
        except DiskFullError as error:
            # A task names its scratch folder, which the user never chose.
            raise DiskFullError(path, error.cause, error.remedy) from None
        finally:
            shutil.rmtree(folder.scratch, ignore_errors=True)
            if not folder.state.written and not folder.store.keys("run/done"):
                shutil.rmtree(path / RUN_STATE)
                with suppress(OSError):
                    if not existed:
                        path.rmdir()
