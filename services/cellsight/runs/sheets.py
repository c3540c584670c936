"""Reads the small tables that people keep in spreadsheets: sample sheets, metadata, column maps."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from cellsight.core import limits
from cellsight.core.chip.sites import parse_column
from cellsight.core.errors import InputError
from cellsight.core.missing import blank_missing
from cellsight.runs.sheet_rows import filled_width, read_rows

__all__ = [
    "column_key",
    "read_column_map",
    "read_rows",
    "read_sheet",
    "table_below",
    "with_numbers",
]

# No leading zeros, which make a code of digits, and no more digits than a float keeps.
_NUMBER = r"[-+]?(?:(?:0|[1-9]\d{0,14})(?:[.,]\d+)?|\.\d+)(?:[eE](?:\+?\d{1,2}|-\d{1,3}))?|-?[Ii]nf"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"
_COMMAS_THEN_POINT = r"[-+]?\d{1,3}(?:,\d{3})+\.\d+"
_POINTS_THEN_COMMA = r"[-+]?\d{1,3}(?:\.\d{3})+,\d+"
_MOST_ROWS_ABOVE_A_HEADER = 1000


def column_key(title: str) -> str:
    """Spells a title so that `Batch key`, `batch-key` and `batch_key` are one column."""
    return re.sub(r"[\s_-]+", "_", title.strip().lower())


def _ungrouped(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Drops the marks between thousands, where some value shows which marks those are."""
    texts = texts.str.normalize("NFKC").str.replace(r"(?<=\d) (?=\d{3}\b)", "", regex=True)
    for pattern, mark in ((_COMMAS_THEN_POINT, ","), (_POINTS_THEN_COMMA, ".")):
        if texts.str.fullmatch(pattern).any():
            return texts.str.replace(mark, "", regex=False)
    return texts


def _as_numbers(column: "pd.Series[str]") -> "pd.Series[float] | None":
    """Returns None unless every value is a number or missing, and different texts are different numbers."""
    written = pd.Series(column.unique(), dtype=object)
    written = written[blank_missing(written) != ""]
    if written.empty:
        return None
    texts = _ungrouped(written)
    if not texts.str.fullmatch(_NUMBER).all():
        return None
    with_comma = texts[texts.str.contains(",")]
    if len(with_comma) and with_comma.str.fullmatch(_MAYBE_THOUSANDS).all():
        return None
    numbers = pd.to_numeric(texts.str.replace(",", "."))
    # As labels, 1.1 and 1.10 are two. 1 and 1.0 are one number written twice.
    if numbers.nunique() < texts.str.replace(r"[.,]0+$", "", regex=True).nunique():
        return None
    if (numbers % 1 == 0).all() and numbers.abs().max() < 2**53:
        numbers = numbers.astype(np.int64)
    return column.map(dict(zip(written, numbers, strict=True)))


def with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Turns each column of text that holds only numbers into numbers. Samples stay names."""
    typed = {}
    for title, column in table.items():
        is_settled = column_key(str(title)) == "sample" or pd.api.types.is_numeric_dtype(column)
        numbers = None if is_settled else _as_numbers(column)
        typed[title] = column if numbers is None else numbers
    return pd.DataFrame(typed, table.index, table.columns, copy=False)


def table_below(name: str, rows: dict[int, list[str]], header_row: int) -> pd.DataFrame:
    """Returns the table that has that header, as text, indexed by its rows' numbers."""
    header = rows[header_row]
    numbers = [n for n, row in rows.items() if n > header_row and not row[0].startswith("# ")]
    body = [rows[number] for number in numbers]
    if not body:
        raise InputError(name, "has no rows below its header", "Check that it is the right file")
    # R leaves the corner out, so its header is one field short.
    if all(len(row) == len(header) + 1 and row[-1] for row in body):
        header = ["", *header]
    keys = Counter(map(column_key, header))
    if repeated := [key for key, times in keys.items() if key and times > 1]:
        raise InputError(name, f"has two columns named '{repeated[0]}'", "Rename or remove one")
    for number, row in zip(numbers, body, strict=True):
        if any(row[len(header) :]):
            cause = f"has more values in row {number} than its header has names"
            raise InputError(name, cause, "Name every column, and quote values that hold a comma")

    # Commas at the ends of the lines make no columns.
    width = max(map(filled_width, [header, *body]))
    values = np.full((len(body), width), "", object)
    for place, row in enumerate(body):
        values[place, : len(row)] = row[:width]
    in_use = [i for i in range(width) if header[i] or values[:, i].any()]
    titles = [header[i] or f"column {place + 1}" for place, i in enumerate(in_use)]
    return pd.DataFrame(values[:, in_use], numbers, titles, dtype=object)


def read_sheet(
    name: str, path: Path, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> pd.DataFrame:
    """Reads the table below the header as text, indexed by the row numbers of a spreadsheet.

    ``is_header`` is given each row's `column_key`s, which skips titles; ``wanted`` words that test.
    """
    rows = read_rows(name, path)
    for number, row in islice(rows.items(), _MOST_ROWS_ABOVE_A_HEADER):
        if is_header([column_key(title) for title in row]):
            return table_below(name, rows, number)
    raise InputError(name, f"has no header row with {wanted}", "See docs/sheets.md")


def read_column_map(name: str, path: Path) -> pd.DataFrame:
    """Reads each chip column's sample: ``library`` as written, ``col`` and the other columns.

    Control tubes are numbered beyond the chip's 20 columns, as in ``NC-COL90``.
    """
    table = read_sheet(
        name, path, lambda keys: {"column", "sample"} <= {*keys}, "column and sample"
    )
    required = [title for title in table if column_key(title) in ("column", "sample")]
    table = table.rename(columns={title: column_key(title) for title in required})
    limits.require_at_most(name, len(table), limits.SHEET_ROWS, "rows")
    numbers: dict[int, int] = {}
    for row, library in table["column"].items():
        number = int(library) if re.fullmatch(r"\d{1,6}", library) else parse_column(library)
        if not number or number in numbers.values() or not table["sample"][row]:
            raise InputError(
                name,
                f"row {row} ('{library}') has no sample, or is not a chip column of its own",
                "List each column once, as 3 or COL03, with its sample",
            )
        numbers[int(str(row))] = number
    return table.rename(columns={"column": "library"}).assign(col=list(numbers.values()))
