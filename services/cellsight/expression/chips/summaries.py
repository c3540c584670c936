"""Records what could be assessed on each chip or plate, for the report."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from cellsight.core.chip.layouts import Layout
from cellsight.core.chip.sites import CALLS
from cellsight.core.errors import examples
from cellsight.core.notes import Notes
from cellsight.expression.c1_scores import FEWEST_FOR_TYPICAL
from cellsight.expression.chips.chip_check import ChipCheck
from cellsight.expression.verdicts import note_unassessed

_ASSESSED = "assessed"


@dataclass(frozen=True)
class PlateSummary:
    """What the report says of one chip or plate. The last three fields are shown as they are."""

    plate: str
    layout: str
    rows: int
    columns: int
    # The sites or wells that have counts.
    libraries: int
    evidence: str
    empty_sites: str
    doublets: str
    chip_check: str


def _evidence(sites: pd.DataFrame) -> str:
    if not sites["image_call"].isin(CALLS).any():
        return ""
    return "cells_seen" if sites["counted_by_eye"].any() else "picture"


def _note_checks(checks: dict[str, ChipCheck], evidence: str, notes: Notes) -> None:
    source = "The picture" if evidence == "picture" else "The column cells_seen"
    for plate, check in checks.items():
        if check.mix_up:
            where = f" of {examples([plate])}" if plate else ""
            notes.warnings.append(
                f"{source} and the counts{where} contradict each other: Missing sites don't have "
                f"fewer counts (agreement {check.agreement:.2f}, where 0.5 is chance). {source} "
                f"looks {check.looks}. No cell was excluded by it."
            )
    made = [check for check in checks.values() if check.agreement is not None]
    decision: Any = next(iter(checks.values())).summary
    if made:
        worst = min(made, key=lambda check: check.agreement or 0)
        decision = {"agreement": round(worst.agreement or 0, 3), "mix_up": worst.mix_up}
    notes.decisions["picture_and_counts"] = decision


def _assessed(scores: pd.DataFrame, name: str, why_not: str) -> str:
    """What a plate's counts could show. Each sample of a C1 HT chip is scored on its own."""
    if scores.empty:
        return "cannot assess: there are no counts"
    n_scored = int(scores[name].notna().sum())
    if n_scored == len(scores):
        return _ASSESSED
    if n_scored:
        return (
            f"{_ASSESSED} for {n_scored} of {len(scores)} sites or wells; for the rest, {why_not}"
        )
    return f"cannot assess: {why_not}"


def _summary(
    plate: str, layout: Layout, scores: pd.DataFrame, evidence: str, check: ChipCheck
) -> PlateSummary:
    why_no_doublets = "; ".join(sorted(set(scores["cannot_assess"]) - {""}))
    empty_sites = _assessed(
        scores, "empty_score", f"fewer than {FEWEST_FOR_TYPICAL} sites or wells"
    )
    doublets = _assessed(scores, "doublet_score", why_no_doublets)
    if evidence and not check.mix_up:
        source = "the picture" if evidence == "picture" else "the cells seen"
        empty_sites, doublets = (
            f"{_ASSESSED} from {source} {'alone' if scores[name].isna().all() else 'and the counts'}"
            for name in ("empty_score", "doublet_score")
        )
    return PlateSummary(
        plate=plate,
        layout=layout.name,
        rows=layout.rows,
        columns=layout.columns,
        libraries=len(scores),
        evidence=evidence,
        empty_sites=empty_sites,
        doublets=doublets,
        chip_check=check.summary,
    )


def note_plates(
    sites: pd.DataFrame,
    layout: Layout,
    scores: pd.DataFrame,
    checks: dict[str, ChipCheck],
    notes: Notes,
) -> None:
    """``scores`` has the `c1_scores` of those of ``sites`` that have counts."""
    note_unassessed(notes, set(scores["cannot_assess"]))
    if _evidence(sites) and len(scores):
        _note_checks(checks, _evidence(sites), notes)
    summaries = []
    for plate, own in sites.groupby("plate_id"):
        own_scores = scores[scores.index.isin(own.index)]
        summaries.append(
            _summary(str(plate), layout, own_scores, _evidence(own), checks[str(plate)])
        )
    notes.decisions["plates"] = [asdict(summary) for summary in summaries]
