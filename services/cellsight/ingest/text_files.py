"""Reads large text files, gzipped or not, within the limits on their unpacked size."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from isal import igzip

from cellsight.core import limits
from cellsight.runs.sheet_rows import not_utf8, require_no_nul

_BLOCK_CHARACTERS = 1 << 20
_SEPARATORS = ' \t,;|"'


def open_bytes(path: Path) -> BinaryIO:
    opened: BinaryIO = igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
    return opened


def is_blank(line: str) -> bool:
    """A spreadsheet saves an empty row as separators alone."""
    return not line.strip(_SEPARATORS)


def _text_blocks(name: str, path: Path) -> Iterator[str]:
    """Yields pieces of the text that each end where a line does."""
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as file:
        try:
            while block := file.read(_BLOCK_CHARACTERS):
                rest = file.readline(limits.LINE_BYTES + 1)
                limits.require_at_most(
                    name, len(rest), limits.LINE_BYTES, "or more bytes in a line"
                )
                yield block + rest
        except UnicodeDecodeError:
            raise not_utf8(name) from None


def line_blocks(name: str, path: Path) -> Iterator[list[str]]:
    """Yields all lines without their endings, about a megabyte of them at a time."""
    n_characters = n_lines = n_blank = 0
    for text in _text_blocks(name, path):
        n_characters += len(text)
        limits.require_at_most(name, n_characters, limits.TEXT_BYTES, "or more bytes of text")
        require_no_nul(name, text, first_line=n_lines + 1)
        block = text.removesuffix("\n").split("\n")
        n_lines += len(block)
        n_blank += sum(map(is_blank, block))
        limits.require_few_blank_lines(name, n_blank)
        yield block


def lines(name: str, path: Path) -> Iterator[str]:
    return chain.from_iterable(line_blocks(name, path))
