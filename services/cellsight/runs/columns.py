"""The columns of cells.csv. Each is declared here once, and set by the stage that knows it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["text", "whole", "decimal"] = "text"
    decimals: int = 4
    # Whether the file has it only where some stage has set it.
    optional: bool = False

    @property
    def blank(self) -> str | float:
        return "" if self.kind == "text" else np.nan


# In the file's order. Users' programs may count on it, so a new column goes last.
RESULT_COLUMNS = (
    Column("cell_id"),
    Column("sample"),
    Column("row", "whole"),
    Column("col", "whole"),
    Column("image_call"),
    Column("n_cells", "whole"),
    Column("doublet_score", "decimal"),
    Column("occupancy"),
    Column("occupancy_confidence", "decimal"),
    Column("n_counts", "decimal", decimals=2),
    Column("n_genes", "whole"),
    Column("pct_mito", "decimal", decimals=2),
    Column("qc"),
    Column("needs_review"),
    Column("reviewed_by"),
    Column("best_guess"),
    Column("confidence", "decimal"),
    Column("cell_type"),
    Column("cell_ontology_id"),
    Column("cluster"),
    Column("x", "decimal"),
    Column("y", "decimal"),
    Column("unknown_because"),
    Column("cell_type_confidence", "decimal"),
    Column("broad_type"),
    Column("model_cell_type"),
    Column("corrected_by"),
    Column("plate_id"),
    Column("review_priority", "decimal"),
    Column("pseudotime", "decimal", optional=True),
    Column("pct_human", "decimal", decimals=2, optional=True),
    Column("pct_mouse", "decimal", decimals=2, optional=True),
    Column("population"),
    Column("population_ontology_id"),
    Column("lane"),
    Column("sample_confidence", "decimal"),
)
COLUMN_NAMES = tuple(column.name for column in RESULT_COLUMNS)
TEXT_COLUMNS = tuple(column.name for column in RESULT_COLUMNS if column.kind == "text")


def with_blanks(cells: pd.DataFrame) -> pd.DataFrame:
    """``cells`` with a blank column for each result that no stage has set."""
    absent = [c for c in RESULT_COLUMNS if c.name not in cells and not c.optional]
    return cells.assign(**{column.name: column.blank for column in absent})


def public(cells: pd.DataFrame) -> pd.DataFrame:
    """The columns that users get, in order and rounded."""
    table = with_blanks(cells)
    shown = [column for column in RESULT_COLUMNS if column.name in table]
    decimals = {column.name: column.decimals for column in shown if column.kind == "decimal"}
    whole = {column.name: "Int64" for column in shown if column.kind == "whole"}
    return table[[column.name for column in shown]].round(decimals).astype(whole)
