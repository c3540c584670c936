"""Labs' files in the bucket: what they may refer to, and pinning and fetching them."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cellsight.cluster.adapters.s3_store import ChangedError, S3Store
from cellsight.core import limits
from cellsight.core.digests import digest_of
from cellsight.core.errors import InputError
from cellsight.runs.sources import is_unread
from cellsight.v1.tasks_pb2 import PinnedFile, Source

UPLOADS, INBOX, MODELS = "uploads", "inbox", "models"
# What the gateway writes into an inbox folder, which is never part of an input.
ERRORS, STARTED = "samplesheet.errors.txt", "samplesheet.runs.json"
LAB_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_BUNDLE_KEY = re.compile(rf"{MODELS}/(?P<owner>[^/]+)/bundles/[0-9a-f]+")
# A run's spec lists them all, and has to fit into a Kafka message.
MOST_FILES = 4000
_LIST_BYTES = 400_000
# Leaves room for our prefixes in the 1,024 bytes of an S3 key.
_LONGEST_PATH = 700
# What a desktop or a sync tool may leave in a folder long after its data was whole.
_AFTERTHOUGHT = re.compile(
    r"(.*/)?(thumbs\.db|desktop\.ini|(readme|notes|(md5|sha\d+|check)sums?)[^/]*|[^/]*\.(md5|sha\d+))",
    re.IGNORECASE,
)


def steps(path: str) -> list[str]:
    """Return a relative path's steps, provided that none can lead out of the place it is relative to."""
    parts = path.split("/")
    leads_out = "\\" in path or any(part in ("", ".", "..") for part in parts)
    if leads_out or not path.isprintable() or len(path) > _LONGEST_PATH:
        raise InputError(
            path[:200], "is not a plain relative path", "Give one inside the lab's own folder"
        )
    return parts


def key_of(lab: str, reference: str) -> str:
    """``uploads/...`` and ``inbox/...`` mean the lab's own."""
    area, *rest = steps(reference)
    if area not in (UPLOADS, INBOX) or len(rest) < (2 if area == UPLOADS else 1):
        raise InputError(reference, "is neither an upload nor in the inbox", "Upload it first")
    return "/".join([area, lab, *rest])


def owner_of(source: Source) -> str | None:
    """Say whose bundle a source is, or return None if it is a user's file."""
    found = _BUNDLE_KEY.fullmatch(source.location)
    return found["owner"] if found else None


def objects_at(store: S3Store, key: str, most: int) -> list[PinnedFile]:
    """Return the object itself with an empty path, or those below it, whichever there are."""
    first = store.listing(key, most=1)
    if first and first[0].path == key:
        return [PinnedFile(size=first[0].size, version=first[0].version)]
    below = store.listing(f"{key}/", most=most)
    return [
        PinnedFile(path=f.path.removeprefix(f"{key}/"), size=f.size, version=f.version)
        for f in below
    ]


def _is_input(file: PinnedFile) -> bool:
    return not any(is_unread(step) or step in (ERRORS, STARTED) for step in file.path.split("/"))


def pin_object(store: S3Store, lab: str, reference: Path | str, most: int = MOST_FILES) -> Source:
    """The digest covers each file's path, size and ETag, so no byte need be read."""
    key = key_of(lab, PurePosixPath(reference).as_posix())
    name = PurePosixPath(key).name
    found = objects_at(store, key, most + 1)
    if not found:
        raise InputError(name, "doesn't exist", "Check the path")
    limits.require_at_most(name, len(found), most, "or more files")
    files = list(filter(_is_input, found))
    if not any(file.size for file in files):
        raise InputError(name, "is empty", "Check that it is the right one and was copied whole")
    source = Source(name=name, location=key, files=files)
    limits.require_at_most(
        name, source.ByteSize(), _LIST_BYTES * most // MOST_FILES, "bytes of file names"
    )
    source.digest = digest_of(*(f"{file.path}\0{file.size}\0{file.version}" for file in files))
    upload = re.fullmatch(rf"{UPLOADS}/[^/]+/(?P<digest>[0-9a-f]{{64}})/[^/]+", key)
    source.subject = upload["digest"] if upload else ""
    return source


def key_of_file(location: str, file: PinnedFile) -> str:
    """Return the key of one of `objects_at`."""
    return f"{location}/{file.path}" if file.path else location


def fetch_source(store: S3Store, source: Source, target: Path) -> Path:
    """Copy exactly the pinned versions to ``target``."""
    try:
        for file in source.files:
            copy = target.joinpath(*steps(file.path)) if file.path else target
            store.fetch(key_of_file(source.location, file), copy, file.version)
    except ChangedError:
        raise InputError(
            source.name, "has changed since the run was submitted", "Submit it again"
        ) from None
    return target


@dataclass(frozen=True)
class Changes:
    """An input's files are counted against those that were pinned. Removed ones are in no count."""

    kept: int
    replaced: int
    added: int
    # Kept, or sent again at the same size, which gives another ETag on some stores.
    alike: int

    @property
    def has_new_content(self) -> bool:
        return bool(self.replaced or self.added)

    @property
    def has_grown(self) -> bool:
        """The pinned files were a part of it. With none like them, its name was used again."""
        return bool(self.alike and self.added)


def changes_to(store: S3Store, source: Source) -> Changes:
    pinned = {file.path: file for file in source.files}
    now = list(filter(_is_input, objects_at(store, source.location, 4 * MOST_FILES)))
    still_there = [file for file in now if file.path in pinned]
    new = [file for file in now if file.path not in pinned]
    kept = sum(pinned[file.path] == file for file in still_there)
    return Changes(
        kept=kept,
        replaced=len(still_there) - kept,
        added=sum(not _AFTERTHOUGHT.fullmatch(file.path) for file in new),
        alike=sum(pinned[file.path].size == file.size for file in still_there),
    )
