"""The figures of run.json that sum up the table of results, for the run and for each sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from cellsight.core.chip.sites import DOUBLET, MISSING
from cellsight.core.errors import examples
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.conditions import MEMBER

_MEDIANS = {"median_counts": "n_counts", "median_genes": "n_genes", "median_pct_mito": "pct_mito"}
# More than this are no samples, but a column of something else under that title.
_MOST_SAMPLES = 5000


def tally(column: "pd.Series[str]") -> dict[str, int]:
    """Count the rows that have each value but the blank, the commonest first."""
    return {str(value): int(n) for value, n in column.value_counts().items() if value != ""}


def _count(rows: "pd.Series[bool]") -> int:
    return int(rows.sum())


def _figures(table: pd.DataFrame) -> dict[str, Any]:
    passes = table["qc"] == PASS
    medians = {
        name: table.loc[passes, column].dropna().median() for name, column in _MEDIANS.items()
    }
    return {
        "rows": len(table),
        "pass_qc": _count(passes),
        "needs_review": _count(table["needs_review"] != ""),
        "doublets_unassessed": _count(table.loc[passes, "occupancy"] == ""),
        **{name: None if pd.isna(m) else round(float(m), 2) for name, m in medians.items()},
    }


def summarise(table: pd.DataFrame) -> dict[str, Any]:
    return {
        **_figures(table),
        "reviewed": _count(table["reviewed_by"] != ""),
        "corrected": _count(table["corrected_by"] != ""),
        **{name: tally(table[name]) for name in ("image_call", "occupancy", "qc", "cell_type")},
        "population": tally(table["population"]),
    }


def _count_if_assessed(column: "pd.Series[str]", value: str) -> int | None:
    """Return None where nothing was assessed, since zero would read as an all-clear."""
    return None if column.isin(["", MISSING]).all() else _count(column == value)


def summarise_samples(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Sum up each sample, in the order of their first rows. Droplets of no sample are left out.

    In a study, ``members`` are the runs that hold the sample's cells, and ``member`` is the first.
    """
    samples = table.groupby(table["sample"].mask(table["sample"] == ""), sort=False)
    if samples.ngroups > _MOST_SAMPLES:
        return []
    return [
        {
            "name": name,
            "member": own[MEMBER].iloc[0] if MEMBER in own else "",
            "members": own[MEMBER].unique().tolist() if MEMBER in own else [],
            **_figures(own),
            "doublets": _count_if_assessed(own["occupancy"], DOUBLET),
            "unknown": _count_if_assessed(own["cell_type"], UNKNOWN),
        }
        for name, own in samples
    ]


def _where_unassessed(
    samples: Sequence[Mapping[str, Any]], plates: Sequence[Mapping[str, Any]]
) -> str:
    unassessed = [plate["plate"] for plate in plates if plate["doublets"].startswith("cannot")]
    if len(plates) > 1 and unassessed:
        return f" on {len(unassessed)} of {len(plates)} plates ({examples(unassessed, 20)})"
    if len(samples) > 1:
        names = [sample["name"] for sample in samples if sample["doublets_unassessed"]]
        return f" in {len(names)} of {len(samples)} samples ({examples(names, 20)})"
    return ""


def doublets_not_assessed(
    summary: Mapping[str, Any],
    samples: Sequence[Mapping[str, Any]],
    causes: Sequence[str],
    plates: Sequence[Mapping[str, Any]] = (),
) -> list[str]:
    """Give a sentence if some cells pass without a call, or if the counts were no evidence for some."""
    why = f": {'; '.join(causes)}" if causes else ""
    n_cells = summary["doublets_unassessed"]
    if not n_cells:
        return [f"Doublets were not assessed from expression{why}."] if causes else []
    where = _where_unassessed(samples, plates)
    return [f"Doublets were not assessed{where}{why}. {n_cells:,} cells pass QC unchecked."]
