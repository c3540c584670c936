"""One row for each site, well or droplet, with what the picture and the counts each say of it."""

import numpy as np
import pandas as pd

from cellsight.core.errors import InputError, examples
from cellsight.core.notes import Notes
from cellsight.runs.artifacts.sites import PICTURE_ODDS

_BLANK = {
    **dict.fromkeys(["row", "col", "x", "y", "n_cells", *PICTURE_ODDS], np.nan),
    **dict.fromkeys(["n_counts", "n_genes", "pct_mito"], np.nan),
    **dict.fromkeys(["image_call", "votes", "doubts", "plate_id"], ""),
    **dict.fromkeys(["is_empty", "is_well", "counted_by_eye"], False),
    "matrix_row": -1,
}
_FROM_COUNTS = ["cell_id", "row", "col", "n_counts", "n_genes", "pct_mito", "is_empty"]


def _joined(calls: pd.DataFrame, counted: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    on_chip = counted["row"].notna()
    pictured = on_chip & counted["cell_id"].isin(calls["cell_id"])
    if not pictured.any():
        raise InputError(
            "--counts",
            f"names its cells like {examples(counted['cell_id'])}, which are not the sites "
            f"of the picture ({examples(calls['cell_id'])}), each named once",
            "Give one chip's counts, named like COL03_ROW17, or run the two inputs separately",
        )
    n_without_counts = len(calls) - pictured.sum()
    n_without_site = (on_chip & ~pictured).sum()
    if n_without_counts or n_without_site:
        notes.warnings.append(
            f"{n_without_counts} sites of the picture have no counts, and {n_without_site} "
            "sites of the counts are not in it. All keep their rows."
        )
    table = counted.merge(calls, how="outer", on=["cell_id", "row", "col"])
    return table.sort_values(["col", "row"])


def join_sites(
    calls: pd.DataFrame | None, counted: pd.DataFrame | None, notes: Notes
) -> pd.DataFrame:
    """List every site and every row of the counts once. ``matrix_row`` is -1 without counts."""
    if counted is None:
        assert calls is not None, "A run has a picture or counts"
        table = calls
    else:
        table = counted[_FROM_COUNTS].assign(matrix_row=np.arange(len(counted)))
        if calls is not None:
            table = _joined(calls, table, notes)
    table = table.reset_index(drop=True)
    for name, blank in _BLANK.items():
        table[name] = table[name].where(table[name].notna(), blank) if name in table else blank
    return table.astype({"matrix_row": int, "is_empty": bool})
