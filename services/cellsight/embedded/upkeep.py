"""Keeps a run folder's stage outputs sound and small."""

from collections.abc import Callable

from google.protobuf.message import DecodeError

from cellsight.core.digests import checksum
from cellsight.embedded.folder import OutFolder
from cellsight.embedded.loop import PREFIX
from cellsight.runs.kinds import WRITING_RESULTS, kind_of_key
from cellsight.runs.workspace import NOTES, forget_task, read_done, remove_dead_attempts
from cellsight.v1.tasks_pb2 import Done


def _task_keys(folder: OutFolder) -> set[str]:
    """Of all tasks that have left a marker or an output."""
    return {
        key.removeprefix(f"{area}/").partition("/")[0]
        for area in (f"{PREFIX}/done", f"{PREFIX}/outputs")
        for key in folder.store.keys(area)
    }


def _sound_marker(folder: OutFolder, key: str) -> Done | None:
    """The task's marker, if its outputs are all there as it wrote them."""
    try:
        done = read_done(folder.store, PREFIX, key)
        if done is None or done.outputs.key != key:
            return None
        files = {
            name: folder.store.download(f"{done.outputs.location}/{name}", folder.scratch)
            for name in (NOTES, *done.checksums)
        }
        intact = all(checksum(files[name]) == stored for name, stored in done.checksums.items())
        for linked in done.outputs.files.values():
            folder.store.download(linked, folder.scratch)
    except (DecodeError, OSError):
        return None
    return done if intact else None


def drop_tasks(folder: OutFolder, is_unwanted: Callable[[str], bool]) -> None:
    for key in filter(is_unwanted, _task_keys(folder)):
        forget_task(folder.store, PREFIX, key)


def writes_results(key: str) -> bool:
    """Such a task's marker isn't kept, since its files move out of the store."""
    return kind_of_key(key) in WRITING_RESULTS


def tidy(folder: OutFolder) -> dict[str, Done]:
    """Forget each task with a missing or damaged file, so that it is done again, and dead attempts.

    Returns the markers that remain.
    """
    markers = {key: _sound_marker(folder, key) for key in _task_keys(folder)}
    sound = {key: done for key, done in markers.items() if done and not writes_results(key)}
    drop_tasks(folder, lambda key: key not in sound)
    remove_dead_attempts(folder.store, PREFIX, sound)
    return sound
