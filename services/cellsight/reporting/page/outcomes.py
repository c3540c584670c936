"""Counts what became of a run's rows: in all, on each plate, in each sample and of each type.

A row that fails for several reasons counts once, under the first, so that every table adds up.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from cellsight.core.chip.sites import DOUBLET, MISSING, SINGLET, UNREADABLE
from cellsight.reporting.page.listing import EMPTY_DROPLET
from cellsight.runs.artifacts.cells import PASS

# Each value of the column `qc`, with its title and its colour.
_OUTCOMES = {
    PASS: ("Pass QC", "#8cc7ec"),
    "doublet": ("Doublet", "#e69f00"),
    "missing": ("Missing (no cell)", "#c3cad3"),
    "unassigned": ("No clear sample", "#8d949c"),
    "unreadable": ("Unreadable", "#cc79a7"),
    "low_genes": ("Too few genes", "#b3261e"),
    "high_genes": ("Too many genes", "#882255"),
    "high_mito": ("High mitochondrial share", "#6a3fa8"),
    "no_counts": ("No counts", "#566273"),
    "other_species": ("Other species", "#999933"),
    "control": ("Control", "#44aa99"),
}
_OTHER_COLOUR = "#661100"
# A failing row of these kinds may hold one cell, so that its type says something.
_OF_SINGLE_CELLS = (PASS, "low_genes", "high_genes", "high_mito")
_CALL_PHRASES = {
    SINGLET: "called Singlet",
    DOUBLET: "called Doublet by the counts alone",
    MISSING: "called Missing by the counts alone",
    UNREADABLE: "Unreadable, and judged by the counts",
    "": "not checked for doublets",
}


def _first_reason(qc: str) -> str:
    return qc.partition(";")[0]


def first_reasons(table: pd.DataFrame) -> "pd.Series[str]":
    return table["qc"].map({qc: _first_reason(qc) for qc in table["qc"].unique()})


def outcomes(qc: Mapping[str, int]) -> list[dict[str, Any]]:
    """Sum up a tally of the column ``qc``, passing rows first, and without empty droplets."""
    counts: Counter[str] = Counter()
    for reasons, n in qc.items():
        counts[_first_reason(reasons)] += n
    del counts[EMPTY_DROPLET]
    described = []
    for reason in sorted(counts, key=lambda reason: (reason != PASS, -counts[reason])):
        title, colour = _OUTCOMES.get(
            reason, (reason.replace("_", " ").capitalize(), _OTHER_COLOUR)
        )
        described.append({"reason": reason, "title": title, "colour": colour, "n": counts[reason]})
    return described


def calls_of_passing(table: pd.DataFrame) -> str:
    """Say what the passing rows were called, unless all are Singlets or none has a call."""
    calls = table.loc[table["qc"] == PASS, "occupancy"].value_counts()
    if set(calls.index) in ({SINGLET}, {""}):
        return ""
    return "; ".join(f"{n:,} {_CALL_PHRASES[str(call)]}" for call, n in calls.items())


def overruled_calls(table: pd.DataFrame) -> int:
    """Count the sites whose verdict is not the picture's own call, leaving people's calls aside."""
    judged = table[table["image_call"].isin([MISSING, SINGLET, DOUBLET])]
    return int(
        ((judged["occupancy"] != judged["image_call"]) & (judged["reviewed_by"] == "")).sum()
    )


def plate_results(table: pd.DataFrame, plates: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Add to run.json's ``plates`` their passing, failing and flagged wells, and put the worst first."""
    if not plates:
        return []
    wells = pd.DataFrame(
        {
            "passing": table["qc"] == PASS,
            "failing": ~first_reasons(table).isin([PASS, "control"]),
            "flagged": table["needs_review"] != "",
        }
    )
    names = [plate["plate"] for plate in plates]
    sums = wells.groupby(table["plate_id"]).sum().reindex(names, fill_value=0)
    results = [{**plate, **own} for plate, own in zip(plates, sums.to_dict("records"), strict=True)]

    def badness(plate: Mapping[str, Any]) -> tuple[float, int]:
        return plate["failing"] / max(plate["passing"] + plate["failing"], 1), plate["flagged"]

    return sorted(results, key=badness, reverse=True)


def failures_by_type(table: pd.DataFrame, lineages: "pd.Series[str]") -> list[dict[str, Any]]:
    """Count the cells that the limits fail in each broad type, the worst hit first.

    ``lineages`` has the model's broad type of each row, whether it passes or not, or a blank.
    """
    reasons = first_reasons(table)
    is_cell = reasons.isin(_OF_SINGLE_CELLS) & (lineages != "")
    if (reasons[is_cell] == PASS).all():
        return []
    counts = reasons[is_cell].groupby(lineages[is_cell]).value_counts().unstack(fill_value=0)
    counts = counts.reindex(columns=_OF_SINGLE_CELLS, fill_value=0)
    counts["cells"] = counts.sum(axis=1)
    counts["failing"] = counts["cells"] - counts[PASS]
    # The added cells keep a type of one failing cell from leading the list.
    severity = counts["failing"] / (counts["cells"] + 10)
    worst = counts.loc[severity[severity > 0].sort_values(ascending=False, kind="stable").index]
    return [{"name": name, **own} for name, own in worst.to_dict("index").items()]
