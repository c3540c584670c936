"""Pins users' local files, so that a run notices when one changes."""

from pathlib import Path

from cellsight.core.digests import digest_of, file_digest
from cellsight.core.errors import InputError, reading
from cellsight.v1.tasks_pb2 import PinnedFile, Source

# Cell Ranger's `outs` also holds alignments of many gigabytes, which no stage reads.
_UNREAD_ENDINGS = (".bam", ".bai", ".cram", ".cloupe")
RUN_STATE = ".cellsight"


def is_unread(name: str) -> bool:
    litter = name.startswith(("._", ".DS_Store", "__MACOSX", RUN_STATE))
    return litter or name.endswith(_UNREAD_ENDINGS)


def source_files(path: Path) -> list[Path]:
    """The file itself, or a folder's files without cellsight's results and systems' litter."""
    if not path.is_dir():
        return [path]
    files = []
    for entry in sorted(path.iterdir()):
        if not (is_unread(entry.name) or (entry / RUN_STATE).exists()):
            files += source_files(entry)
    return files


def _pinned(path: Path) -> list[PinnedFile]:
    return [
        PinnedFile(
            path="" if file == path else file.relative_to(path).as_posix(),
            size=file.stat().st_size,
            version=str(file.stat().st_mtime_ns),
        )
        for file in source_files(path)
    ]


def pin(path: str | Path) -> Source:
    """A source whose digest covers the content and, in a folder, the names."""
    if path == "":
        raise InputError("A path", "is blank", "Name a file or a folder")
    where = Path(path).expanduser().absolute()
    if not where.exists():
        raise InputError(path, "doesn't exist", "Check the path")
    with reading(path, "a file"):
        files = _pinned(where)
        if not any(file.size for file in files):
            raise InputError(
                path, "is empty", "Check that it is the right one and was copied whole"
            )
        if where.is_dir():
            digest = digest_of(*(f"{f.path}\0{file_digest(where / f.path)}" for f in files))
        else:
            digest = file_digest(where)
    name = where.resolve().name if where.name in ("", "..") else where.name
    return Source(name=name, location=str(where), digest=digest, files=files)


def local_path(source: Source, scratch: Path) -> Path:
    """Where a pinned source lies, provided that it is still what was pinned."""
    path = Path(source.location)
    now = {file.path: file for file in _pinned(path)} if path.exists() else {}
    # A source without a digest is some of a folder's files. A whole one must have gained none.
    has_grown = bool(source.digest) and len(now) > len(source.files)
    untouched = all(now.get(file.path) == file for file in source.files) and not has_grown
    if not untouched and pin(path).digest != source.digest:
        raise InputError(path, "has changed since the run began", "Run `cellsight run` again")
    return path


def local_stamp(source: Source) -> object:
    """Differs once anything has written to the source, even if its content was then put back."""
    try:
        statuses = {file: file.stat() for file in source_files(Path(source.location))}
    except OSError:
        return None
    return {file: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in statuses.items()}
