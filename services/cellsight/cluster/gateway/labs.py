"""Labs and their tokens. Only a token's SHA-256 is ever stored."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

import structlog

from cellsight.cluster import telemetry
from cellsight.cluster.adapters.rpc import AccessError
from cellsight.cluster.inputs import LAB_NAME
from cellsight.core.errors import InputError, examples, reading

LOCAL_LAB = "local"
_LINE = re.compile(rf"(?P<lab>{LAB_NAME.pattern}):(?P<hash>[0-9a-fA-F]{{64}})")

log = structlog.get_logger()


def _hashed(token: str) -> str:
    # A token is 256 random bits, so no slow hash is needed against guessing.
    return hashlib.sha256(token.encode()).hexdigest()


def require_lab_name(lab: str) -> None:
    if not LAB_NAME.fullmatch(lab) or len(lab) > 40:
        raise InputError(
            lab[:60], "is no lab name", "Use up to 40 lower-case letters, digits and single hyphens"
        )


def new_token(lab: str) -> tuple[str, str]:
    """Make a token for the lab, and its line for the labs file."""
    require_lab_name(lab)
    token = f"cs_{secrets.token_urlsafe(32)}"
    return token, f"{lab}:{_hashed(token)}"


@dataclass(frozen=True)
class _Contents:
    labs_by_hash: dict[str, str]
    # The hashes that stand under several labs, of which none is in `labs_by_hash`.
    shared: set[str]
    # What is wrong with the file, if anything is.
    fault: str


def _read_labs(file: Path) -> _Contents:
    with reading(file, "lines of LAB:SHA256"):
        # Entries are ASCII, so a comment may be in any encoding.
        lines = file.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    labs_by_hash: dict[str, str] = {}
    shared = set()
    faults = []
    for number, line in enumerate(lines, 1):
        entry = line.partition("#")[0].strip()
        if found := _LINE.fullmatch(entry):
            digest = found["hash"].lower()
            if labs_by_hash.setdefault(digest, found["lab"]) != found["lab"]:
                shared.add(digest)
                faults.append(f"another lab's token in line {number}")
        elif entry:
            faults.append(f"no LAB:SHA256 in line {number}")
    fault = f"has {examples(faults)}" if faults else ""
    return _Contents(_without(shared, labs_by_hash), shared, fault)


def _without(hashes: set[str], labs_by_hash: dict[str, str]) -> dict[str, str]:
    return {digest: lab for digest, lab in labs_by_hash.items() if digest not in hashes}


class Labs:
    """The file is read for each call, so a token can be added or revoked without a restart.

    While it is faulty, the last good one holds. A gateway that starts then admits its good lines.
    A token that stands under two labs admits neither.
    """

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._labs_by_hash = _read_labs(file).labs_by_hash if file else {}
        self._fault = ""
        self._refresh()

    def _refresh(self) -> None:
        if self._file is None:
            return
        try:
            contents = _read_labs(self._file)
        except InputError as error:
            fault = error.cause
        else:
            fault = contents.fault
            last_good = _without(contents.shared, self._labs_by_hash)
            self._labs_by_hash = last_good if fault else contents.labs_by_hash
        if fault and fault != self._fault:
            log.error("labs file ignored", file=str(self._file), error=fault)
        self._fault = fault
        telemetry.LABS_FILE_OK.labels(self._file.name).set(not fault)

    def names(self) -> set[str]:
        self._refresh()
        return set(self._labs_by_hash.values()) if self._file else {LOCAL_LAB}

    def lab_of(self, token: str) -> str:
        if self._file is None:
            return LOCAL_LAB
        self._refresh()
        if (lab := self._labs_by_hash.get(_hashed(token))) is None:
            raise AccessError(
                "The gateway", "doesn't know this token", "Set CELLSIGHT_TOKEN to your lab's"
            )
        return lab
