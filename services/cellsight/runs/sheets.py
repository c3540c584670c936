"""Reads the small tables that people keep in spreadsheets: sample sheets, metadata, column maps."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cellsight.core import limits
from cellsight.core.chip.sites import parse_column
from cellsight.core.errors import InputError, reading
from cellsight.core.missing import blank_missing

Rows = list[list[str]]

# No leading zeros, which make a code of digits, and no more digits than a float keeps.
_NUMBER = r"[-+]?(?:(?:0|[1-9]\d{0,14})(?:[.,]\d+)?|\.\d+)(?:[eE](?:\+?\d{1,2}|-\d{1,3}))?|-?[Ii]nf"
_MAYBE_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"
_COMMAS_THEN_POINT = r"[-+]?\d{1,3}(?:,\d{3})+\.\d+"
_POINTS_THEN_COMMA = r"[-+]?\d{1,3}(?:\.\d{3})+,\d+"
# Enough of a file to tell its separator by.
_CHARACTERS_JUDGED = 20_000


def column_key(title: str) -> str:
    """`Batch key`, `batch-key` and `batch_key` are one column."""
    return re.sub(r"[\s_-]+", "_", title.strip().lower())


def not_utf8(name: str) -> InputError:
    return InputError(name, "is not UTF-8 text", "Save it as 'CSV UTF-8'")


def require_no_nul(name: str, text: str, first_line: int = 1) -> None:
    """HDF5 can't store a NUL, and no text that people write has one."""
    if "\0" in text:
        line = first_line + text.count("\n", 0, text.index("\0"))
        cause = f"has a NUL character in line {line}"
        raise InputError(name, cause, "Check that it was copied whole, and save it as UTF-8")


def _ungrouped(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Without the marks between thousands, where some value shows which marks those are."""
    texts = texts.str.normalize("NFKC").str.replace(r"(?<=\d) (?=\d{3}\b)", "", regex=True)
    for pattern, mark in ((_COMMAS_THEN_POINT, ","), (_POINTS_THEN_COMMA, ".")):
        if texts.str.fullmatch(pattern).any():
            return texts.str.replace(mark, "", regex=False)
    return texts


def _as_numbers(column: "pd.Series[str]") -> "pd.Series[float] | None":
    """None unless every value is a number or missing, and different texts are different numbers."""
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
    """A table of text, with each column that holds only numbers as numbers. Samples stay names."""
    typed = table.copy(deep=False)
    for title, column in table.items():
        if column_key(str(title)) == "sample" or pd.api.types.is_numeric_dtype(column):
            continue
        numbers = _as_numbers(column)
        if numbers is not None:
            typed[title] = numbers
    return typed


def _workbook_rows(name: str, path: Path) -> Rows:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.require_at_most(name, size, limits.WORKBOOK_BYTES, "bytes when unpacked")
    with path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()
        rows = sheet.iter_rows(values_only=True)
        return [["" if value is None else str(value) for value in row] for row in rows]


def _text_rows(name: str, path: Path) -> Rows:
    limits.require_at_most(name, path.stat().st_size, limits.SMALL_FILE_BYTES, "bytes")
    opener = gzip.open if name.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(limits.SMALL_FILE_BYTES + 1)
    except UnicodeDecodeError:
        raise not_utf8(name) from None
    limits.require_at_most(name, len(text), limits.SMALL_FILE_BYTES, "or more bytes when unpacked")
    require_no_nul(name, text)

    def parse(part: str, separator: str) -> Rows:
        return list(csv.reader(io.StringIO(part), delimiter=separator, skipinitialspace=True))

    def split_lines(separator: str) -> int:
        return sum(len(row) > 1 for row in parse(text[:_CHARACTERS_JUDGED], separator))

    separator = max("\t;,|", key=split_lines)
    # R's write.table parts quoted names by spaces.
    return parse(text, " " if not split_lines(separator) and '" "' in text else separator)


def read_rows(name: str, path: Path) -> dict[int, list[str]]:
    """The rows that aren't blank, by the numbers that a spreadsheet shows."""
    with reading(name, "a CSV, TSV or .xlsx table"):
        is_workbook = name.lower().endswith(".xlsx")
        rows = _workbook_rows(name, path) if is_workbook else _text_rows(name, path)
    stripped = ([value.strip() for value in row] for row in rows)
    return {number: row for number, row in enumerate(stripped, 1) if any(row)}


def table_below(name: str, rows: dict[int, list[str]], header_row: int) -> pd.DataFrame:
    """The table that has that header, as text, indexed by its rows' numbers."""
    header = rows[header_row]
    body = {n: row for n, row in rows.items() if n > header_row and not row[0].startswith("# ")}
    if not body:
        raise InputError(name, "has no rows below its header", "Check that it is the right file")
    # R leaves the corner out, so its header is one field short.
    if all(len(row) == len(header) + 1 and row[-1] for row in body.values()):
        header = ["", *header]
    keys = [column_key(title) for title in header]
    if repeated := [key for key in keys if key and keys.count(key) > 1]:
        raise InputError(name, f"has two columns named '{repeated[0]}'", "Rename or remove one")
    for number, row in body.items():
        if any(row[len(header) :]):
            cause = f"has more values in row {number} than its header has names"
            raise InputError(name, cause, "Name every column, and quote values that hold a comma")
    values = [(row + [""] * len(header))[: len(header)] for row in body.values()]
    table = pd.DataFrame(values, index=list(body), columns=header, dtype=object)
    in_use = [bool(title) or any(table.iloc[:, i]) for i, title in enumerate(header)]
    table = table.loc[:, in_use]
    return table.set_axis([title or f"column {i + 1}" for i, title in enumerate(table)], axis=1)


def read_sheet(
    name: str, path: Path, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> pd.DataFrame:
    """The table below the header, as text, indexed by the row numbers that a spreadsheet shows.

    ``is_header`` is given each row's `column_key`s, which skips titles; ``wanted`` words that test.
    """
    rows = read_rows(name, path)
    for number, row in rows.items():
        if is_header([column_key(title) for title in row]):
            return table_below(name, rows, number)
    raise InputError(name, f"has no header row with {wanted}", "See docs/inputs.md")


def read_column_map(name: str, path: Path) -> pd.DataFrame:
    """Which sample is in each chip column: ``library`` as written, ``col`` and the other columns.

    Control tubes are numbered beyond the chip's 20 columns, as in ``NC-COL90``.
    """
    table = read_sheet(
        name, path, lambda keys: {"column", "sample"} <= {*keys}, "column and sample"
    )
    required = [title for title in table if column_key(title) in ("column", "sample")]
    table = table.rename(columns={title: column_key(title) for title in required})
    numbers: dict[int, int] = {}
    for row, library in table["column"].items():
        number = int(library) if library.isdecimal() else parse_column(library)
        if not number or number in numbers.values() or not table["sample"][row]:
            raise InputError(
                name,
                f"row {row} ('{library}') has no sample, or is not a chip column of its own",
                "List each column once, as 3 or COL03, with its sample",
            )
        numbers[int(str(row))] = number
    return table.rename(columns={"column": "library"}).assign(col=list(numbers.values()))
