"""The numbers behind the report's plots, which the page's scripts draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cellsight.core.chip.layouts import C1_HT, layout_named
from cellsight.reporting.page.listing import EMPTY_DROPLET
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.conditions import MEMBER

_BINS = 40


def _outcomes(rows: pd.DataFrame) -> "pd.Series[str]":
    """Give the occupancy on a chip, where that is the question, and otherwise QC."""
    if rows["row"].notna().any() and (rows["occupancy"] != "").any():
        return rows["occupancy"].replace("", "Not assessed")
    return pd.Series(np.where(rows["qc"] == PASS, "Pass", "Fail"), rows.index)


def _histogram(
    values: "pd.Series[float]", outcomes: "pd.Series[str]", *, is_log: bool
) -> dict[str, Any]:
    binned = pd.Series(np.log10(values.to_numpy()), values.index) if is_log else values
    edges = np.histogram_bin_edges(binned, _BINS)
    series = [
        {
            "name": outcome,
            "counts": np.histogram(part, edges)[0].tolist(),
            "median": float(10 ** part.median() if is_log else part.median()),
        }
        for outcome, part in binned.groupby(outcomes)
    ]
    return {"is_log": is_log, "low": edges[0], "high": edges[-1], "series": series}


def histograms(table: pd.DataFrame, total_title: str) -> list[dict[str, Any]]:
    """Bin each row's total, genes and mitochondrial share, and its human share in a mixture."""
    titles = {"n_counts": total_title, "n_genes": "Genes", "pct_mito": "Mitochondrial %"}
    if "pct_human" in table:
        titles["pct_human"] = "Human % of counts"
    is_counted = (table["n_counts"] > 0) & (table["qc"] != EMPTY_DROPLET)
    rows = table.loc[is_counted, [*titles, "row", "occupancy", "qc"]]
    outcomes = _outcomes(rows)
    figures = []
    for column, title in titles.items():
        values = rows[column].dropna().astype(float)
        if not values.empty:
            histogram = _histogram(values, outcomes, is_log=column in ("n_counts", "n_genes"))
            figures.append({"title": title, **histogram})
    return figures


def described_plates(table: pd.DataFrame, quality: Mapping[str, Any]) -> list[dict[str, Any]]:
    """List run.json's plates. A chip that it doesn't describe is one C1 HT chip."""
    if "plates" in quality or MEMBER in table or table["row"].isna().all():
        return list(quality.get("plates", []))
    size = {"rows": int(table["row"].max()), "columns": int(table["col"].max())}
    return [{"plate": "", "layout": C1_HT.name, **size}]


def plates(results: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Give each chip's or plate's ``name``, ``columns`` and ``row_labels``. Droplets have none."""
    described = []
    for plate in results:
        # Wells whose cells were counted by eye may come without their places.
        if not plate["layout"]:
            continue
        layout = layout_named(plate["layout"])
        row_labels = [layout.row_label(row) for row in range(1, plate["rows"] + 1)]
        described.append(
            {"name": plate["plate"], "columns": plate["columns"], "row_labels": row_labels}
        )
    return described
