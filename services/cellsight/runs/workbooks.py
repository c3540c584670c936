"""Reads the first worksheet of an .xlsx file, once it is known to fit in memory."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time
from pathlib import Path
from xml.parsers import expat

from cellsight.core import limits
from cellsight.core.errors import InputError

# openpyxl lets go of these tags' content as it reads on, and keeps an object for every other tag.
_PASSING = {("sheetData", "row"), ("sst", "si")}
# Parts that can be large, and that no value depends on.
_UNREAD = ("xl/calcChain", "xl/pivotCache", "xl/media", "xl/comments", "xl/externalLinks")


class _TagCount:
    """Counts a workbook's XML without building it, and stops at the first limit that it passes."""

    def __init__(self, allowance: limits.Allowance) -> None:
        self._allowance = allowance
        self._n_nodes = 0
        self._n_held = 0
        # Each tag that is open, and how many were held before it.
        self._open = [("", 0)]

    def _start(self, qualified_tag: str, attributes: dict[str, str]) -> None:
        self._open.append((qualified_tag.rpartition(":")[2], self._n_held))
        self._n_nodes += 1 + len(attributes)
        self._n_held += 1
        self._allowance.require(self._n_nodes, limits.XML_NODES_PER_MB, "XML nodes")
        self._allowance.require(self._n_held, limits.XML_TAGS_HELD_PER_MB, "XML tags at once")

    def _end(self, _qualified_tag: str) -> None:
        tag, n_held_before = self._open.pop()
        parent, _ = self._open[-1]
        if (parent, tag) in _PASSING:
            self._n_held = n_held_before

    def _refuse_entities(self, *_declaration: object) -> None:
        cause = "declares XML entities, which no spreadsheet does"
        raise InputError(self._allowance.name, cause, "Save it again")

    def add(self, xml: bytes) -> None:
        """Raises `expat.ExpatError` if the part is no XML."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.StartDoctypeDeclHandler = self._refuse_entities
        parser.Parse(xml, True)


def _checked_copy(allowance: limits.Allowance, path: Path) -> io.BytesIO:
    """Unpacks the XML parts into a workbook of their own, so openpyxl sees only what was counted."""
    copy, tags = io.BytesIO(), _TagCount(allowance)
    with zipfile.ZipFile(path) as packed, zipfile.ZipFile(copy, "w") as unpacked:
        parts = [part for part in packed.infolist() if not part.filename.startswith(_UNREAD)]
        size = sum(part.file_size for part in parts)
        limits.require_at_most(allowance.name, size, limits.WORKBOOK_BYTES, "bytes when unpacked")
        allowance.require(size, limits.CHARACTERS_PER_MB, "bytes")
        for part in parts:
            # Only these two methods can be stopped at the size that a part declares.
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("it is not packed as workbooks are")
            with packed.open(part) as file:
                xml = file.read(part.file_size)
            with suppress(expat.ExpatError):
                tags.add(xml)
                unpacked.writestr(part.filename, xml)
    return copy


def _as_typed(value: object) -> str:
    """Spells a cell's value as the spreadsheet would save it in a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    return str(value)


def workbook_rows(allowance: limits.Allowance, path: Path) -> Iterator[list[str]]:
    import openpyxl

    copy = _checked_copy(allowance, path)
    book = openpyxl.load_workbook(copy, read_only=True, data_only=True, keep_links=False)
    sheet = book.worksheets[0]
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    n_characters = 0
    for cells in sheet.iter_rows(values_only=True):
        row = ["" if value is None else _as_typed(value) for value in cells]
        # Any number of cells can refer to one long text.
        n_characters += len(row) + sum(map(len, row))
        allowance.require(n_characters, limits.CHARACTERS_PER_MB, "characters")
        yield row
