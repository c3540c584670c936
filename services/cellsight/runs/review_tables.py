"""Reads corrected cell types from a table that was made in R or a spreadsheet."""

from datetime import UTC, datetime

import pandas as pd
from pydantic import ValidationError

from cellsight.core.errors import InputError, examples
from cellsight.core.missing import blank_missing
from cellsight.runs.reviews import LONGEST_TYPE_NAME, NothingNewError, Reviews, TypeDecision
from cellsight.runs.sheets import column_key, read_sheet
from cellsight.runs.stored import StoredRun

_ID_COLUMNS = ("cell_id", "barcode", "barcodes", "cell")
# cells.csv has an apostrophe before text that a spreadsheet would run as a formula.
_ESCAPE = r"^'(?=[=+\-@])"
# The columns of cells.csv that a later run or review changes along with a type.
_SIGNS_OF_AGE = ["best_guess", "corrected_by"]


def _key(title: str) -> str:
    """R turns the space in a column's name into a dot."""
    return column_key(title.replace(".", "_"))


def _read(name: str, content: bytes, run: StoredRun) -> pd.DataFrame:
    path = run.scratch / "review"
    run.scratch.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    try:
        table = read_sheet(
            name, path, lambda keys: "cell_type" in map(_key, keys), "cell_id and cell_type"
        )
    except InputError as error:
        cause = f"is not a review file, and as a table it {error.cause}"
        raise InputError(name, cause, error.remedy) from None
    table = table.rename(columns=_key)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise InputError(name, f"has two columns named '{repeated}'", "Rename or remove one")
    return table


def _present(run: StoredRun) -> pd.DataFrame:
    """Gives each cell's present ``cell_type``, ``best_guess`` and ``corrected_by``, by its id."""
    return run.cells.set_index("cell_id")[["cell_type", *_SIGNS_OF_AGE]]


def _edits(name: str, rows: pd.DataFrame, copy: pd.DataFrame, run: StoredRun) -> pd.DataFrame:
    """Picks those of ``rows`` that someone changed in this ``copy`` of cells.csv.

    In an outdated copy, rows that nobody touched differ too, and would undo later decisions.
    """
    present = _present(run).reindex(rows["cell_id"]).set_axis(rows.index)
    differs = rows["cell_type"] != present["cell_type"]
    for column in copy.columns.intersection(_SIGNS_OF_AGE):
        as_copied = copy.loc[rows.index, column].str.replace(_ESCAPE, "", regex=True)
        as_copied = blank_missing(as_copied)
        if (differs & present[column].notna() & (as_copied != present[column])).any():
            raise InputError(
                name,
                "is a copy of cells.csv from before a later review or run",
                "Edit the present cells.csv, or give only cell_id and cell_type of the cells to change",
            )
    return rows[differs]


def read_type_table(name: str, content: bytes, run: StoredRun) -> Reviews:
    """Each row with a type is a decision, made now. Of an edited cells.csv, only the edits are."""
    table = _read(name, content, run)
    # R writes the cells' names as a first column with no title.
    id_column = next((key for key in _ID_COLUMNS if key in table), table.columns[0])
    if id_column == "cell_type":
        raise InputError(name, "has no column named cell_id", "Add one, with the ids of cells.csv")
    # A pasted no-break space must not make a second type of the same name.
    names = {text: " ".join(text.split()) for text in table["cell_type"].unique()}
    rows = pd.DataFrame(
        {
            "cell_id": table[id_column].str.replace(_ESCAPE, "", regex=True),
            "cell_type": table["cell_type"].map(names).str.replace(_ESCAPE, "", regex=True),
            "reviewer": table.get("reviewer", ""),
        }
    )
    rows = rows[blank_missing(rows["cell_type"]) != ""].drop_duplicates(["cell_id", "cell_type"])
    repeated = rows.loc[rows["cell_id"].duplicated(), "cell_id"]
    if len(repeated):
        raise InputError(name, f"gives two types for {examples(repeated)}", "Keep one row a cell")
    if "best_guess" in table:
        rows = _edits(name, rows, table, run)
    if rows.empty:
        raise NothingNewError(
            name, "changes no cell's type", "Fill in or edit its column cell_type"
        )

    now = datetime.now(UTC)
    decisions = []
    for (cell_type, reviewer), cells in rows.groupby(["cell_type", "reviewer"], sort=False):
        try:
            decision = TypeDecision(
                subject=run.subjects.types,
                cell_type=str(cell_type),
                cell_ids=tuple(cells["cell_id"]),
                reviewer=str(reviewer),
                at=now,
            )
        except ValidationError:
            raise InputError(
                name,
                f"has no type's name in row {cells.index[0]}",
                f"Give one line of at most {LONGEST_TYPE_NAME} characters",
            ) from None
        decisions.append(decision)
    return Reviews(cell_types=decisions)
