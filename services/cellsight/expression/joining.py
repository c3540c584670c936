"""One row for each site or library, with what the picture and the counts each say of it."""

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
_FROM_LIBRARIES = ["cell_id", "row", "col", "n_counts", "n_genes", "pct_mito", "is_empty"]


def _joined(calls: pd.DataFrame, libraries: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    on_chip = libraries["row"].notna()
    pictured = on_chip & libraries["cell_id"].isin(calls["cell_id"])
    if not pictured.any():
        raise InputError(
            "--counts",
            f"names its libraries like {examples(libraries['cell_id'])}, which are not the sites "
            f"of the picture ({examples(calls['cell_id'])}), each named once",
            "Give one chip's counts, named like COL03_ROW17, or run the two inputs separately",
        )
    n_without_library = len(calls) - pictured.sum()
    n_without_site = (on_chip & ~pictured).sum()
    if n_without_library or n_without_site:
        notes.warnings.append(
            f"{n_without_library} sites of the picture have no library, and {n_without_site} "
            "libraries have no site in it. All keep their rows."
        )
    table = libraries.merge(calls, how="outer", on=["cell_id", "row", "col"])
    return table.sort_values(["col", "row"])


def join_sites(
    calls: pd.DataFrame | None, libraries: pd.DataFrame | None, notes: Notes
) -> pd.DataFrame:
    """Every site and every library once. ``matrix_row`` is the row of the count matrix, or -1."""
    if libraries is None:
        assert calls is not None, "A run has a picture or counts"
        table = calls
    else:
        table = libraries[_FROM_LIBRARIES].assign(matrix_row=np.arange(len(libraries)))
        if calls is not None:
            table = _joined(calls, table, notes)
    table = table.reset_index(drop=True)
    for name, blank in _BLANK.items():
        table[name] = table[name].where(table[name].notna(), blank) if name in table else blank
    return table.astype({"matrix_row": int, "is_empty": bool})
