"""Takes a lab's count of cells by eye as the picture's evidence."""

import numpy as np
import pandas as pd

from cellsight.core.chip.sites import CALLS, call_for
from cellsight.core.errors import InputError, examples
from cellsight.core.missing import blank_missing
from cellsight.core.notes import Notes
from cellsight.expression.chips.wells import PLATE_COLUMNS, find_column
from cellsight.runs.artifacts.sites import PICTURE_ODDS


def _numbers(texts: "pd.Series[str]") -> "pd.Series[float]":
    """NaN for a site that wasn't counted. ``2+`` is two."""
    texts = blank_missing(texts).str.strip()
    numbers = texts.str.extract(r"^(\d{1,4})(?:\.0*|\+)?$", expand=False).astype(float)
    # "1+" doesn't say whether there was one cell.
    unclear = numbers.isna() | (texts.str.endswith("+") & (numbers < 2))
    refused = texts[unclear & ~texts.isin(["", "?"])]
    if len(refused):
        raise InputError(
            "the column cells_seen",
            f"has values that are no number of cells ({examples(refused.unique())})",
            "Give 0, 1, 2 and so on, and leave a site blank if it wasn't counted",
        )
    return numbers


def add_cells_seen(cells: pd.DataFrame, columns: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """``cells`` with a column ``cells_seen`` of the user's as its ``image_call`` and ``n_cells``."""
    texts = find_column(columns, "cells_seen")
    if texts is None:
        return cells
    if (cells["image_call"] != "").any():
        notes.warnings.append(
            "The column cells_seen was not used, since there is a picture. To replace the picture's "
            "calls with your own, review them, or leave --image out."
        )
        return cells
    n_cells = _numbers(texts)
    calls = n_cells.dropna().astype(int).map(call_for).reindex(cells.index, fill_value="")
    odds = {
        name: np.where(calls == "", np.nan, calls == call)
        for name, call in zip(PICTURE_ODDS, CALLS, strict=True)
    }
    cells = cells.assign(image_call=calls, n_cells=n_cells, counted_by_eye=True, **odds)
    plates = find_column(columns, *PLATE_COLUMNS)
    # Without wells there is no map, but each chip's sites are still compared among themselves.
    if plates is not None and cells["row"].isna().all():
        cells["plate_id"] = plates
    return cells
