"""The table of all rows of a run, and the user's columns beside it."""

from typing import Any

import numpy as np
import pandas as pd

from cellsight.core.errors import InputError, examples

CELLS = "cells.table"
USER_COLUMNS = "columns.table"
DOUBLET_CHANCES = "doublets.npy"
PASS = "pass"
# The fault of a pool's droplet that is of no clear sample.
UNASSIGNED = "unassigned"
# The faults for which a cell's type can make allowance.
LOW_GENES = "low_genes"
HIGH_MITO = "high_mito"
# The column that numbers the groups of rows which share their QC limits.
QC_GROUP = "qc_group"
# Its value for a row whose QC is settled, so that its type makes no further allowance.
NO_QC_GROUP = -1


def as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Return values as labels: the number 3.0 becomes 3, and a missing value a blank."""
    codes, values = pd.factorize(column)
    texts = [
        value if isinstance(value, str) else str(value).removesuffix(".0")
        for value in values.tolist()
    ]
    # A missing value has the code -1, and so takes the blank at the end.
    return pd.Series(np.array([*texts, ""], object)[codes], column.index)


def user_column(
    option: str, name: str, columns: pd.DataFrame, cells: pd.DataFrame
) -> "pd.Series[str]":
    """Return the column that an option names, as text. The user's own comes before one of ours."""
    theirs = {str(title).lower() for title in columns}
    ours = [title for title in ("sample", "lane", "row", "col") if title in cells]
    available = {title: cells[title] for title in ours if title == "sample" or title not in theirs}
    available |= dict(columns.items())
    alike = [title for title in available if str(title).lower() == name.lower()]
    if name not in available and len(alike) != 1:
        raise InputError(
            f"{option} {name}",
            "is not a column of the counts, --metadata, --tags, --columns or the sample sheet",
            f"Choose from {examples(available, 20)}",
        )
    return as_text(available[name if name in available else alike[0]])
