"""Names of capture sites, and the words for what one holds."""

import re
from collections.abc import Iterable
from typing import NamedTuple

MISSING, SINGLET, DOUBLET, UNREADABLE = "Missing", "Singlet", "Doublet", "Unreadable"
# In the order of the number of cells: none, one, more.
CALLS = (MISSING, SINGLET, DOUBLET)

_COLUMN = re.compile(r"(?<![a-z])col(?:umn)?[ _.-]?(\d{1,3})(?!\d)", re.IGNORECASE)
_ROW = re.compile(r"(?<![a-z])row[ _.-]?(\d{1,3})(?!\d)", re.IGNORECASE)
_BLOCK = re.compile(r"image\d+_(\d{1,3})_(\d{1,3})", re.IGNORECASE)
_FILE = re.compile(r"(?:.*_)?(\d{1,3})_(\d{1,3})")
_UNDETERMINED = re.compile(r"R[12][._]f(ast)?q|undetermined", re.IGNORECASE)


class Site(NamedTuple):
    """A position on the chip, from 1."""

    row: int
    col: int

    def __str__(self) -> str:
        return f"COL{self.col:02d}_ROW{self.row:02d}"


def parse_column(name: str) -> int | None:
    """The chip column that a name such as ``SUM149_COL03_S3`` mentions."""
    numbers = {int(number) for number in _COLUMN.findall(name)}
    return numbers.pop() if len(numbers) == 1 else None


def parse_site(name: str) -> Site | None:
    """The site of ``COL01_ROW02``, ``row2-col1`` or the paper's ``Image5_2_1`` (row first)."""
    column, rows = parse_column(name), _ROW.findall(name)
    if column is not None and len(rows) == 1:
        site = Site(int(rows[0]), column)
    elif block := _BLOCK.fullmatch(name.strip()):
        site = Site(int(block[1]), int(block[2]))
    else:
        return None
    return site if min(site) >= 1 else None


def site_of_file(stem: str) -> Site | None:
    """The site of a picture named ``<anything>_<row>_<col>``, or named after its site."""
    numbered = _FILE.fullmatch(stem)
    return parse_site(stem) or (Site(int(numbered[1]), int(numbered[2])) if numbered else None)


def is_undetermined(name: str) -> bool:
    """Whether a row of this name holds a chip column's reads that had no row barcode."""
    return bool(_UNDETERMINED.search(name) and parse_column(name) and not _ROW.search(name))


def call_for(n_cells: int) -> str:
    return CALLS[min(n_cells, 2)]


def vote(calls: Iterable[str]) -> str:
    """The commonest call. Ties go to Doublet, then Singlet, as in the paper."""
    cast = list(calls)
    return max(reversed(CALLS), key=cast.count)
