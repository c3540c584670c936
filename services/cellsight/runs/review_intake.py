"""Checks a review against the run that it is applied to. Both modes take reviews through here."""

import codecs

import numpy as np
import pandas as pd

from cellsight.core.errors import InputError, examples, reading
from cellsight.runs.columns import public
from cellsight.runs.review_tables import read_type_table
from cellsight.runs.reviews import (
    AnyDecision,
    Decision,
    Reviews,
    Seen,
    TypeDecision,
    is_in_the_future,
    parse_reviews,
    rows_digest,
)
from cellsight.runs.stored import StoredRun

_OWN_RUN = "Apply it to its own run"


def _by_ids(
    name: str, decision: TypeDecision, cell_ids: "pd.Series[str]", digest: str
) -> TypeDecision:
    if decision.rows is None:
        return decision
    with reading(name, "a review file"):
        chosen = np.flatnonzero(decision.rows.chosen())
    if decision.rows.of != digest or not len(chosen) or chosen[-1] >= len(cell_ids):
        raise InputError(name, "names rows that are not this run's", _OWN_RUN)
    return decision.model_copy(update={"cell_ids": tuple(cell_ids.iloc[chosen]), "rows": None})


def _read_download(name: str, content: bytes, run: StoredRun) -> Reviews:
    given = parse_reviews(name, content)
    subjects = {d.subject for d in given.decisions} | {d.subject for d in given.cell_types}
    if not subjects <= run.subjects.accepted:
        raise InputError(name, "was made on another picture or sample", _OWN_RUN)
    cell_ids = run.cells["cell_id"]
    digest = rows_digest(cell_ids)
    cell_types = [_by_ids(name, decision, cell_ids, digest) for decision in given.cell_types]
    return Reviews(decisions=given.decisions, cell_types=cell_types)


def _require_known_cells(name: str, reviews: Reviews, cell_ids: "pd.Series[str]") -> None:
    named = {decision.cell_id for decision in reviews.decisions}
    named.update(*(decision.cell_ids for decision in reviews.cell_types))
    unknown = named.difference(cell_ids)
    if unknown:
        raise InputError(
            name,
            f"names {len(unknown):,} cells that this run lacks ({examples(sorted(unknown))}), so it "
            "may be of another picture or sample",
            f"{_OWN_RUN}, whose ids in cells.csv are like {cell_ids.iloc[0]}",
        )


def _require_past(name: str, reviews: Reviews) -> None:
    """The latest decision about a cell holds, so one from the future would beat every correction."""
    latest = max([d.at for d in reviews.decisions] + [d.at for d in reviews.cell_types])
    if is_in_the_future(latest):
        raise InputError(
            name,
            f"has a decision that is dated {latest:%Y-%m-%d %H:%M %Z}, which is in the future",
            "Check the clock of the computer that made it, and correct the file's `at`",
        )


def _with_what_was_seen(decisions: list[Decision], cells: pd.DataFrame) -> list[Decision]:
    """A decision that doesn't say what was seen is taken to be about the run as it is now."""
    decided = cells[cells["cell_id"].isin({decision.cell_id for decision in decisions})]
    shown = public(decided)
    seen = {
        cell_id: Seen(n_counts=None if pd.isna(n_counts) else n_counts, image_call=image_call)
        for cell_id, n_counts, image_call in zip(
            shown["cell_id"], shown["n_counts"], shown["image_call"].fillna(""), strict=True
        )
    }
    return [d.model_copy(update={"seen": d.seen or seen[d.cell_id]}) for d in decisions]


def _signed(name: str, decision: AnyDecision, reviewer: str) -> AnyDecision:
    reviewer = decision.reviewer.strip() or reviewer.strip()
    if not reviewer:
        raise InputError(name, "doesn't say who reviewed", "Give --reviewer")
    return decision.model_copy(update={"reviewer": reviewer})


def accept_review(name: str, content: bytes, reviewer: str, run: StoredRun) -> Reviews:
    """Reads a report's download or a table of types into decisions that name their cells.

    ``reviewer`` signs those that name nobody. Unless all of them are about this run's cells, the
    whole file is refused.
    """
    if content.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        given = _read_download(name, content, run)
    else:
        given = read_type_table(name, content, run)
    if not given:
        raise InputError(name, "holds no decisions", "Review some cells in report.html first")
    if given.cell_types and not run.subjects.types:
        raise InputError(name, "gives cell types, and this run has no counts", _OWN_RUN)
    _require_known_cells(name, given, run.cells["cell_id"])
    _require_past(name, given)
    decisions = _with_what_was_seen(given.decisions, run.cells)
    return Reviews(
        decisions=[_signed(name, decision, reviewer) for decision in decisions],
        cell_types=[_signed(name, decision, reviewer) for decision in given.cell_types],
    )
