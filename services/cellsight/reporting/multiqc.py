"""A run's row of a table that MultiQC picks up as custom content."""

import html
from collections.abc import Mapping
from typing import Any

from cellsight.core.chip.sites import DOUBLET, MISSING, SINGLET, UNREADABLE
from cellsight.models.annotator.protocol import UNKNOWN

_WHOLE = {"format": "{:,.0f}", "min": 0}
_PERCENT = {"format": "{:,.1f}", "suffix": "%", "min": 0, "scale": "OrRd"}
_HEADERS = {
    "Rows": {"description": "Barcodes or sites", **_WHOLE},
    "Pass QC": _WHOLE,
    "Median counts": {"description": "Of the cells that pass QC", **_WHOLE},
    "Median genes": {"description": "Of the cells that pass QC", **_WHOLE},
    "Mitochondrial": {"description": "Median share of the cells that pass QC", **_PERCENT},
    "Doublets": {"description": "Share of the singlets and doublets", **_PERCENT},
    "Doublets not assessed": {"description": "Cells that pass QC without a call", **_WHOLE},
    "Unknown": {"description": "Share of the cells that pass QC", **_PERCENT},
    "Unknown type": _WHOLE,
    "Needs review": _WHOLE,
}


def _percent(tally: Mapping[str, int], value: str) -> float | None:
    return round(100 * tally.get(value, 0) / sum(tally.values()), 2) if tally else None


def _doublet_percent(occupancy: Mapping[str, int]) -> float | None:
    """Without a Singlet nothing was assessed, though two species may have given some doublets away."""
    if SINGLET not in occupancy:
        return None
    return _percent({call: occupancy.get(call, 0) for call in (SINGLET, DOUBLET)}, DOUBLET)


def multiqc_content(record: Mapping[str, Any]) -> dict[str, Any]:
    """What wasn't assessed is left blank, not zero."""
    summary = record["summary"]
    types = summary["cell_type"]
    row = {
        "Rows": summary["rows"],
        "Pass QC": summary["pass_qc"],
        "Median counts": summary["median_counts"],
        "Median genes": summary["median_genes"],
        "Mitochondrial": summary["median_pct_mito"],
        "Doublets": _doublet_percent(summary["occupancy"]),
        "Doublets not assessed": summary["doublets_unassessed"],
        "Unknown": _percent(types, UNKNOWN),
        "Unknown type": types.get(UNKNOWN, 0) if types else None,
        "Needs review": summary["needs_review"],
        **summary["occupancy"],
    }
    row = {title: value for title, value in row.items() if value is not None}
    return {
        "id": "cellsight",
        "section_name": "cellsight",
        "description": "Whether each droplet, well or site held one cell, and whether its type is known.",
        "plot_type": "table",
        "pconfig": {"id": "cellsight_table", "title": "cellsight"},
        "headers": _HEADERS | dict.fromkeys((SINGLET, DOUBLET, MISSING, UNREADABLE), _WHOLE),
        # MultiQC puts a sample's name into its page as it is.
        "data": {html.escape(record["sample"]): row},
    }
