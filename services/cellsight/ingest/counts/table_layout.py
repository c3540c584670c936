"""Works out from a text table's first lines how it is laid out."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cellsight.core import limits
from cellsight.core.chip.sites import is_undetermined, parse_site
from cellsight.core.errors import InputError
from cellsight.core.genes import share_of_genes
from cellsight.ingest.counts.rows import describes_genes

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|na|nan|inf", re.IGNORECASE)
_CELL = re.compile(r"[ACGT]{8}|^(cell|sample|well|srr|gsm)[ _.-]?\d", re.IGNORECASE)
_LIST_TITLES = [
    re.compile(title, re.IGNORECASE)
    for title in (
        r"(gene|feature)s?([ _.]?(id|name|symbol))?|symbol",
        r"(cell[ _.]?)?barcodes?|cells?([ _.]?(id|name|index))?|cb",
        r"(umi[ _.]?)?counts?|umis?|value|n|molecules",
    )
]
# CosMx numbers the cells within each field of view, so it takes both numbers to name one.
FIELD_AND_CELL = ("fov", "cell_ID")
# Columns of text are looked for among this many at each end.
_MOST_LABELS = 12
_MOST_TITLE_LINES = 12
# This many counts of one cell or gene repeat, and have a zero among them.
_FEWEST_TELLING_ROWS = 20

# Split on the wrong separator, as finding the right one does, a whole line is one field.
csv.field_size_limit(limits.LINE_BYTES)


class Line(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True)
class Layout:
    """A row is ``n_before`` labels, its values, and ``n_after`` more labels."""

    separator: str
    header: list[str]
    n_before: int
    n_after: int
    # The index, among the lines that aren't blank, of the first that holds values.
    first_row: int

    @property
    def value_titles(self) -> list[str]:
        return self.header[self.n_before : len(self.header) - self.n_after]

    @property
    def label_titles(self) -> list[str]:
        titles = [title or f"column {i + 1}" for i, title in enumerate(self.header)]
        return titles[: self.n_before] + titles[len(titles) - self.n_after :]


def split_line(line: str, separator: str) -> list[str]:
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def looks_like_cell(name: str) -> bool:
    return bool(_CELL.search(name) or parse_site(name))


def _is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def _holds_values(fields: Sequence[str]) -> bool:
    """It ends in a number, or is mostly numbers and ends in a label such as a symbol."""
    if len(fields) < 2:
        return False
    return _is_number(fields[-1]) or 2 * sum(map(_is_number, fields[1:200])) > len(fields[1:200])


def _split_rows(name: str, head: Sequence[Line]) -> tuple[str, list[list[str]]]:
    """The first separator that gives most lines values, and the lines as it splits them."""
    for separator in "\t;, |":
        rows = [split_line(line.text, separator) for line in head]
        n_with_values = sum(map(_holds_values, rows))
        if n_with_values and n_with_values >= (len(rows) - _MOST_TITLE_LINES) / 2:
            return separator, rows
    raise InputError(name, "has no rows of counts", "Give a table of genes by cells")


def _is_list(body: list[list[str]]) -> bool:
    """Whether each line is a gene, a cell and a count, with the first two in either order."""
    if not body or len(body[0]) != 3:
        return False
    firsts, seconds, _ = zip(*body, strict=True)
    if all(map(_is_number, seconds)):
        return False
    has_cells = all(map(looks_like_cell, firsts)) or all(map(looks_like_cell, seconds))
    return has_cells or 2 * min(len(set(firsts)), len(set(seconds))) <= len(body)


def list_columns(head: Sequence[Line]) -> tuple[int, str, list[int]] | None:
    """If some line titles a gene, a cell and a count: its index, its separator and those columns."""
    for index, line in enumerate(head[:_MOST_TITLE_LINES]):
        for separator in "\t;,":
            titles = line.text.split(separator, _MOST_LABELS)
            if not 3 <= len(titles) <= _MOST_LABELS:
                continue
            titles = split_line(line.text, separator)
            found = [
                [i for i, t in enumerate(titles) if title.fullmatch(t)] for title in _LIST_TITLES
            ]
            if not all(found):
                continue
            genes, cells, values = found
            # Beside `count`, a `value` is something else, such as its logarithm.
            counts = [i for i in values if "count" in titles[i].lower()] or values
            # R's header has no title for its row names.
            next_lines = head[index + 1 : index + 2]
            shift = any(len(split_line(n.text, separator)) == len(titles) + 1 for n in next_lines)
            return index, separator, [column + shift for column in (genes[0], cells[0], counts[0])]
    return None


def _are_numbered_cells(row: list[str]) -> bool:
    """A row of numbers is a header if they are consecutive, or if a blank corner precedes them."""
    corner, *titles = row
    if not all(title.isdecimal() for title in titles):
        return False
    if not corner and len(set(titles)) == len(titles):
        return True
    first = int(titles[0])
    return [int(title) for title in titles] == list(range(first, first + len(titles)))


@dataclass(frozen=True)
class _Column:
    """A column's title, and its fields in the table's first rows."""

    title: str
    fields: Sequence[str]
    # Whether nearly all of the table's titles look like cells.
    is_among_cells: bool

    @property
    def is_text(self) -> bool:
        return not any(_is_number(field) and field != "NA" for field in self.fields)

    @property
    def is_titled_as_counts(self) -> bool:
        return looks_like_cell(self.title) or share_of_genes([self.title]) > 0

    @property
    def could_be_ids(self) -> bool:
        """Row numbers and Entrez ids are whole, and seldom repeat as counts do."""
        are_whole = all(field.isdecimal() or field == "NA" for field in self.fields)
        return are_whole and len(set(self.fields)) > 0.75 * len(self.fields)

    @property
    def is_plainly_ids(self) -> bool:
        is_telling = len(self.fields) >= _FEWEST_TELLING_ROWS
        return is_telling and self.could_be_ids and not looks_like_cell(self.title)

    @property
    def is_unlike_the_cells(self) -> bool:
        """Among titles of cells it has another, and no zero, as a column of GC content has."""
        has_zero = any(not field.strip("0.,") for field in self.fields)
        is_cell = looks_like_cell(self.title) or is_undetermined(self.title)
        is_odd = self.is_among_cells and not is_cell
        return is_odd and not has_zero and len(self.fields) >= _FEWEST_TELLING_ROWS

    @property
    def is_label(self) -> bool:
        is_titled_as_one = describes_genes(self.title) or self.title in FIELD_AND_CELL
        return is_titled_as_one or self.is_text or self.is_unlike_the_cells


def _names_the_rows(first: _Column, *, has_last_label: bool) -> bool:
    """The first column does, unless it is plainly one of the counts."""
    if first.is_label or first.is_plainly_ids:
        return True
    if first.is_titled_as_counts:
        return False
    return first.could_be_ids or not has_last_label


def _count_labels(header: list[str], body: list[list[str]]) -> tuple[int, int]:
    """How many columns before the values, and how many after them, hold no counts."""
    width = len(header)
    are_cells = sum(map(looks_like_cell, header)) > max(width - _MOST_LABELS, width / 2)

    def column_at(place: int) -> _Column:
        return _Column(header[place], [row[place] for row in body], are_cells)

    n_after = 0
    while n_after < min(_MOST_LABELS, width - 2) and column_at(width - 1 - n_after).is_label:
        n_after += 1
    n_before = int(_names_the_rows(column_at(0), has_last_label=n_after > 0))
    # Numbers before a label are labels too, as row numbers and Entrez ids are.
    for place in range(n_before, min(width - 1 - n_after, _MOST_LABELS)):
        column = column_at(place)
        if column.is_text or (column.is_label and place == n_before):
            n_before = place + 1
        elif column.is_titled_as_counts:
            break
    return n_before, n_after


def _padded_header(header: Line, first_row: Line, separator: str, width: int) -> list[str]:
    """R leaves the corner out, and a spreadsheet leaves a last column's missing title blank."""
    titles = split_line(header.text, separator)
    blanks = [""] * (width - len(titles))
    ends_blank = header.text.endswith(separator) and not first_row.text.endswith(separator)
    return titles + blanks if ends_blank else blanks + titles


def find_layout(name: str, head: Sequence[Line]) -> tuple[Layout, bool]:
    """The layout, and whether the table is a list of gene, cell and count."""
    if head and head[0].text.startswith("%%MatrixMarket"):
        raise InputError(name, "is a Matrix Market file", "Rename it to end in .mtx")
    separator, rows = _split_rows(name, head)
    widths = [len(row) for row in rows if _holds_values(row)]
    width = max(set(widths), key=lambda w: (widths.count(w), w))
    # A row is shorter than the rest if its last label is blank.
    first = next(i for i, row in enumerate(rows) if _holds_values(row) and len(row) >= width - 1)
    while len(rows[first]) != width and not (first and len(rows[first - 1]) == width):
        first += 1
    # A gene's row with a bad value is no header. Reading it will name the value.
    while first > 1 and len(rows[first - 2]) >= width - 1 and share_of_genes(rows[first - 1][:1]):
        first -= 1
    body = [row for row in rows[first:] if len(row) == width]

    if first == 0 or len(rows[first - 1]) < width - 1:
        if _is_list(body):
            return Layout(separator, ["", "", ""], 2, 0, first), True
        if not _are_numbered_cells(rows[first]):
            cause = f"has no header with a name for each column of line {head[first].number}"
            raise InputError(name, cause, "Name the genes and the cells")
        first += 1
        body = body[1:]
    if first > 1 and len(rows[first - 2]) >= max(width - 1, 3) and head[first - 2].text[0] != "#":
        numbers = f"{head[first - 2].number} and {head[first - 1].number}"
        raise InputError(
            name, f"has two header rows, in lines {numbers}", "Keep the one with the names"
        )
    header = _padded_header(head[first - 1], head[first], separator, width)
    if len(header) > width or not body:
        raise InputError(
            name,
            f"has a header of {len(header)} columns that no rows of counts match",
            "Check that it was copied whole, and fill empty cells",
        )
    if _is_list(body):
        return Layout(separator, header, 2, 0, first), True
    layout = Layout(separator, header, *_count_labels(header, body), first)
    if "" in layout.value_titles:
        column = layout.n_before + layout.value_titles.index("") + 1
        raise InputError(name, f"has no title for column {column}", "Name it, or remove it")
    return layout, False
