"""The errors that cellsight raises on purpose."""

import errno
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TRIAL_BYTES = 1 << 20


class CellsightError(Exception):
    """Its message is complete: it has what the failure concerns, the cause and the remedy."""

    exit_code = 1

    def __init__(self, subject: str | PathLike[str], cause: str, remedy: str) -> None:
        super().__init__(str(subject), cause, remedy)
        self.subject, self.cause, self.remedy = str(subject), cause, remedy

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.remedy}."


class InputError(CellsightError):
    """A file or an option can't be used. Trying again won't help."""

    exit_code = 2


class NotFoundError(InputError):
    """This lab has no such run, model or training. Another lab's looks the same."""


class ConflictError(InputError):
    """The request is sound, but not in the state that its run or key is in."""


class OutageError(CellsightError):
    """A service that cellsight depends on doesn't answer. Waiting will help, and costs no attempt."""

    def __init__(self, subject: str, cause: str, remedy: str = "Try again shortly") -> None:
        super().__init__(subject, cause, remedy)


class GridError(InputError):
    """A snapshot's sites can't be numbered. ``picture`` is a PNG of those that were found."""

    picture = b""


class DiskFullError(CellsightError):
    """What was finished is kept, so the same command goes on once there is room."""


def _ran_out_of_room(error: BaseException, folder: Path) -> bool:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
            return True
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, CellsightError):
        return False
    # NumPy and HDF5 report some short writes without an error number. Unlike the free space, a
    # trial also meets a user's quota.
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_TRIAL_BYTES))
    except OSError as refusal:
        return refusal.errno in _NO_ROOM
    return False


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turn a full disk into one `DiskFullError`, whichever library ran into it."""
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:
        if not _ran_out_of_room(error, folder):
            raise
        remedy = "Free some, and give the same command again"
        raise DiskFullError(folder, "is on a disk with no room left", remedy) from None


@contextmanager
def reading(subject: str | PathLike[str], expected: str) -> Iterator[None]:
    """Turn a parser's failure into an `InputError`.

    Parsers report a damaged file with nearly any exception type, so only parsing belongs inside.
    """
    try:
        yield
    except (CellsightError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(
            subject,
            f"can't be read as {expected} ({detail})",
            "Check that it is the right file and was copied whole",
        ) from error


def examples(values: Iterable[object], most: int = 3) -> str:
    """Return the first few values, for a message."""
    first = [str(value)[:60] for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")
