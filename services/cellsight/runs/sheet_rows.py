"""Reads a small table's rows from text, gzipped text or a workbook, checking its limits as it goes."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator
from itertools import compress, count
from pathlib import Path
from typing import TextIO

from cellsight.core import limits
from cellsight.core.errors import InputError, reading
from cellsight.runs.workbooks import workbook_rows

# A gateway gets a review's content without its name, so the first bytes tell the format.
_ZIP_START = b"PK\x03\x04"
_GZIP_START = b"\x1f\x8b"
# Enough of a file to tell its separator by.
_CHARACTERS_JUDGED = 20_000


def not_utf8(name: str) -> InputError:
    return InputError(name, "is not UTF-8 text", "Save it as 'CSV UTF-8'")


def require_no_nul(name: str, text: str, first_line: int = 1) -> None:
    """HDF5 can't store a NUL, and no text that people write has one."""
    if "\0" in text:
        line = first_line + text.count("\n", 0, text.index("\0"))
        cause = f"has a NUL character in line {line}"
        raise InputError(name, cause, "Check that it was copied whole, and save it as UTF-8")


def filled_width(row: list[str]) -> int:
    """Counts a row's values up to the last that isn't blank."""
    return max(compress(count(1), row), default=0)


def _parsed(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator_of(head: str) -> str:
    def split_lines(separator: str) -> int:
        return sum(len(row) > 1 for row in _parsed(io.StringIO(head), separator))

    separator = max("\t;,|", key=split_lines)
    # R's write.table parts quoted names by spaces.
    return " " if not split_lines(separator) and '" "' in head else separator


def _csv_rows(allowance: limits.Allowance, file: TextIO, longest_row: int) -> Iterator[list[str]]:
    name = allowance.name
    separator = _separator_of(file.read(_CHARACTERS_JUDGED))
    file.seek(0)
    # A quoted value may hold line breaks, so it is the row that is limited, and not the line.
    in_row = 0

    def lines() -> Iterator[str]:
        nonlocal in_row
        in_file = 0
        for number in count(1):
            line = file.readline(longest_row + 1)
            if not line:
                return
            in_row += len(line)
            in_file += len(line)
            unit = "or more characters in a row"
            limits.require_at_most(name, in_row, longest_row, unit)
            limits.require_at_most(name, in_file, limits.SMALL_FILE_BYTES, "or more characters")
            allowance.require(in_file, limits.CHARACTERS_PER_MB, "characters")
            require_no_nul(name, line, number)
            yield line

    for row in _parsed(lines(), separator):
        in_row = 0
        yield row


def _text_rows(
    allowance: limits.Allowance, path: Path, longest_row: int, *, is_packed: bool
) -> Iterator[list[str]]:
    opener = gzip.open if is_packed else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from _csv_rows(allowance, file, longest_row)
    except UnicodeDecodeError:
        raise not_utf8(allowance.name) from None


def _filled_rows(
    allowance: limits.Allowance, rows: Iterable[list[str]], most_columns: int
) -> dict[int, list[str]]:
    kept: dict[int, list[str]] = {}
    # Most values repeat, and then cost a pointer each.
    texts: dict[str, str] = {}
    n_values = table_width = 0
    for number, written in enumerate(rows, 1):
        row = list(map(str.strip, written))
        width = filled_width(row)
        if not width:
            limits.require_few_blank_lines(allowance.name, number - len(kept))
            continue
        limits.require_at_most(allowance.name, width, most_columns, "columns")
        del row[most_columns:]
        kept[number] = list(map(texts.setdefault, row, row))
        n_values += len(row)
        table_width = max(table_width, width)
        # A table fills up its short rows with blanks.
        n_places = max(n_values, table_width * len(kept))
        allowance.require(n_places, limits.VALUES_PER_MB, "values and blanks")
        allowance.require(len(kept), limits.ROWS_PER_MB, "rows")
    return kept


def read_rows(name: str, path: Path, *, wide: bool = False) -> dict[int, list[str]]:
    """Reads the rows that aren't blank, by the numbers that a spreadsheet shows.

    A ``wide`` table may have a column for each droplet.
    """
    with reading(name, "a CSV, TSV or .xlsx table"):
        allowance = limits.Allowance(name, path.stat().st_size)
        limits.require_at_most(name, allowance.n_bytes, limits.SMALL_FILE_BYTES, "bytes")
        most_columns, longest_row = limits.TABLE_COLUMNS, limits.TABLE_ROW_CHARACTERS
        if wide:
            most_columns = limits.CELLS
            # Each character of a row may be a value.
            longest_row = min(allowance.limit(limits.VALUES_PER_MB), limits.LINE_BYTES)
        with path.open("rb") as file:
            start = file.read(len(_ZIP_START))
        if start == _ZIP_START:
            rows = workbook_rows(allowance, path)
        else:
            rows = _text_rows(allowance, path, longest_row, is_packed=start.startswith(_GZIP_START))
        return _filled_rows(allowance, rows, most_columns)
