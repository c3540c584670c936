"""A worker's scratch space: a folder for each task process, and stages' outputs kept between tasks."""

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.digests import digest_of

# A run's next task comes within minutes, and a deleted run's data shouldn't linger.
_KEEP_SECONDS = 900
# A smaller file takes one quick request, and thousands of them would make trimming slow.
_LEAST_BYTES = 100_000


class ProcessFolder:
    """The folder is locked while its owner lives, so that others can tell when it was abandoned."""

    def __init__(self, scratch: Path, stage: str) -> None:
        scratch.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(scratch, stage)
        # It gets the name that others look for only once it is locked.
        made = Path(tempfile.mkdtemp(dir=scratch))
        self._lock = os.open(made, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self.path = made.rename(scratch / f"{stage}-{made.name}")

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def _remove_abandoned(scratch: Path, stage: str) -> None:
    """Out of memory, Kubernetes kills a container's processes all at once and keeps its volume."""
    for folder in scratch.glob(f"{stage}-*"):
        with suppress(BlockingIOError, FileNotFoundError):
            lock = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
            finally:
                os.close(lock)


class OutputCache:
    """It keeps hard links to the files that were last used, for all processes that share a scratch folder.

    An output's key names its attempt and is written once, so an entry is never out of date.
    """

    def __init__(self, settings: ClusterSettings) -> None:
        self._folder = settings.scratch / "cache"
        self._most_bytes = settings.cache_bytes
        self._folder.mkdir(parents=True, exist_ok=True)

    def keep(self, key: str, file: Path) -> None:
        # Another process may have kept it first, and some volumes have no hard links.
        with suppress(OSError):
            (self._folder / digest_of(key)).hardlink_to(file)
        self.trim()

    def restore(self, key: str, target: Path) -> bool:
        """Make ``target`` the key's file, if that is kept."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            target.hardlink_to(self._folder / digest_of(key))
            target.touch()
        return target.exists()

    def trim(self) -> None:
        entries = {}
        for entry in self._folder.iterdir():
            with suppress(FileNotFoundError):
                entries[entry] = entry.stat()
        room = self._most_bytes
        for entry, status in sorted(entries.items(), key=lambda item: -item[1].st_mtime):
            if status.st_size > room or time.time() - status.st_mtime > _KEEP_SECONDS:
                entry.unlink(missing_ok=True)
            else:
                room -= status.st_size


class CachingStore(S3Store):
    """Tasks upload and download only stages' outputs, so their store can cache those."""

    def __init__(self, settings: ClusterSettings) -> None:
        super().__init__(settings, settings.bucket)
        self._cache = OutputCache(settings)

    def _keep(self, key: str, file: Path) -> None:
        if file.stat().st_size >= _LEAST_BYTES:
            self._cache.keep(key, file)

    def upload(self, key: str, file: Path) -> None:
        super().upload(key, file)
        self._keep(key, file)

    def download(self, key: str, scratch: Path) -> Path:
        kept = scratch / "store" / key
        if self._cache.restore(key, kept):
            return kept
        file = super().download(key, scratch)
        self._keep(key, file)
        return file
