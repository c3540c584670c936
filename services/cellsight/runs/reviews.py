"""People's decisions about sites and cell types: the file that a report downloads and a run keeps."""

import base64
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
    ValidationError,
    model_validator,
)

from cellsight.core.arrays import Bools, Ints
from cellsight.core.digests import digest_of
from cellsight.core.errors import InputError

FORMAT_VERSION = 3
LONGEST_TYPE_NAME = 200
# How far the clock of a reviewer's computer may be ahead of ours.
_CLOCK_ERROR = timedelta(minutes=10)

Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
TypeName = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, max_length=LONGEST_TYPE_NAME, pattern=r"^[^\x00-\x1f\x7f]+$"
    ),
]


class NothingNewError(InputError):
    """A review says only what its run already holds."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Seen(_Record):
    """What the reviewer was shown of a site, as in cells.csv."""

    # None if the row had no counts.
    n_counts: FiniteFloat | None = None
    # Blank if there was neither a picture nor a count of the cells seen.
    image_call: str = ""


class Decision(_Record):
    """What a site or a droplet held. ``subject`` is as in `identity.Subjects`."""

    subject: str
    cell_id: str
    # None withdraws the earlier decisions about it.
    call: Literal["Missing", "Singlet", "Doublet", "Unreadable"] | None
    # Left, top, right and bottom in the crop's pixels. None where the boxes don't show the call.
    boxes: Annotated[tuple[Box, ...], Field(fail_fast=True)] | None = None
    # None where that wasn't recorded.
    seen: Seen | None = None
    reviewer: str = ""
    at: AwareDatetime


def rows_digest(cell_ids: Iterable[str]) -> str:
    """The digest stands for a run's cells and their order."""
    return digest_of("\n".join(cell_ids))


class Rows(_Record):
    """Cells by their rows in the results, for a report that is too large to list their ids."""

    # The `rows_digest` of the results.
    of: str
    # In base64. Row i is bit i % 8, from the least significant, of byte i // 8.
    bits: str

    def chosen(self) -> Bools:
        """(rows,), filled up to a whole byte."""
        packed = np.frombuffer(base64.b64decode(self.bits, validate=True), np.uint8)
        return np.unpackbits(packed, bitorder="little").astype(bool)


class TypeDecision(_Record):
    """One type for any number of cells. A run stores them by their ids, never by their rows."""

    subject: str
    # None withdraws the earlier decisions about them.
    cell_type: TypeName | None
    reviewer: str = ""
    at: AwareDatetime
    cell_ids: tuple[str, ...] = Field((), fail_fast=True)
    rows: Rows | None = Field(None, exclude=True)

    @model_validator(mode="after")
    def _names_its_cells_once(self) -> Self:
        if bool(self.cell_ids) == bool(self.rows):
            raise ValueError("needs either cell_ids or rows")
        return self


AnyDecision = TypeVar("AnyDecision", Decision, TypeDecision)


def is_in_the_future(time: datetime) -> bool:
    return time > datetime.now(UTC) + _CLOCK_ERROR


def identity_of(decision: AnyDecision) -> AnyDecision:
    """Leaves out what was seen, since that is filled in when a file that lacks it is applied."""
    if isinstance(decision, Decision):
        return decision.model_copy(update={"seen": None})
    return decision


def _joined(stored: list[AnyDecision], new: list[AnyDecision]) -> list[AnyDecision]:
    if not new:
        return stored
    # A stored decision that is dated in the future would beat every correction until that day.
    before_new = {"at": min(decision.at for decision in new) - timedelta(milliseconds=1)}
    stored = [d.model_copy(update=before_new) if is_in_the_future(d.at) else d for d in stored]
    once: dict[AnyDecision, AnyDecision] = {}
    for decision in stored + new:
        once.setdefault(identity_of(decision), decision)
    return list(once.values())


class Reviews(_Record):
    """Every decision ever made, so a later one overrides an earlier one without erasing it."""

    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    # A list of every fault of a damaged file would take a thousand times its size.
    decisions: list[Decision] = Field([], fail_fast=True)
    cell_types: list[TypeDecision] = Field([], fail_fast=True)

    def __len__(self) -> int:
        """A decision counts once for each cell that it is about."""
        return len(self.decisions) + sum(len(decision.cell_ids) for decision in self.cell_types)

    def with_those_of(self, new: "Reviews") -> "Reviews":
        """A decision that is there already isn't repeated, so a file may be applied twice."""
        return Reviews(
            decisions=_joined(self.decisions, new.decisions),
            cell_types=_joined(self.cell_types, new.cell_types),
        )

    def about(self, subjects: Collection[str]) -> "Reviews":
        return Reviews(
            decisions=[decision for decision in self.decisions if decision.subject in subjects],
            cell_types=[decision for decision in self.cell_types if decision.subject in subjects],
        )

    def calls_in_force(self) -> dict[str, Decision]:
        """Gives each site's latest decision, unless that withdrew the others."""
        ordered = sorted(self.decisions, key=lambda decision: decision.at)
        latest = {decision.cell_id: decision for decision in ordered}
        return {cell_id: decision for cell_id, decision in latest.items() if decision.call}

    def types_in_force(self, cell_ids: "pd.Series[str]") -> pd.DataFrame:
        """Gives each cell's latest ``cell_type`` and ``reviewer``, blank where the model's holds."""
        ordered = sorted(self.cell_types, key=lambda decision: decision.at)
        index = pd.Index(cell_ids)
        latest: Ints = np.full(len(index), len(ordered))
        for number, decision in enumerate(ordered):
            rows = index.get_indexer(pd.Index(decision.cell_ids))
            latest[rows[rows >= 0]] = number
        undecided = ("", "")
        words = [(d.cell_type, d.reviewer) if d.cell_type else undecided for d in ordered]
        table = pd.DataFrame([*words, undecided], columns=["cell_type", "reviewer"])
        return table.iloc[latest].set_axis(cell_ids.index)

    def times(self) -> list[str]:
        """Lists when the decisions were made, in ISO 8601."""
        times = {d.at for d in self.decisions} | {d.at for d in self.cell_types}
        return [time.isoformat(timespec="milliseconds") for time in sorted(times)]

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode()


def parse_reviews(name: str, content: bytes) -> Reviews:
    """Reads any version of the format, since each has only added optional fields."""
    try:
        return Reviews.model_validate_json(content.decode("utf-8-sig", "replace"))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(
            name,
            f"is not a review file that this version reads ({where}: {first['msg'][:100]})",
            "Download it again from report.html",
        ) from None
