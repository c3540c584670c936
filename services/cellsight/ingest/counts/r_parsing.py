"""Parses an .rds file as it is unpacked. The rdata library does that, and runs no R code."""

import bz2
import lzma
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip
from rdata.parser import DEFAULT_ALTREP_MAP, RObject
from rdata.parser._xdr import ParserXDR

from cellsight.core import limits
from cellsight.core.arrays import Array
from cellsight.core.errors import InputError

# saveRDS's three kinds of compression, by their first bytes.
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": igzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
_OF_SAVE_RDS = b"X\n"
# How R's files start that `save` wrote, or `saveRDS` with `ascii = TRUE` or `xdr = FALSE`.
_OF_OTHER_FORMS = (b"RD", b"A\n", b"A\r", b"B\n")
_BLOCK_BYTES = 1 << 22


def _bounded_sequence(name: str, expand: Callable[[RObject], Any], state: RObject) -> Any:
    """R stores 1:n in a few bytes, whatever n is."""
    limits.require_at_most(name, int(state.value[0]), limits.CELLS, "numbers in a sequence")
    return expand(state)


class _StreamParser(ParserXDR):
    """Reads each vector straight into its array, where rdata's own holds the whole file three times."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        expanders = dict(DEFAULT_ALTREP_MAP)
        for kind in (b"compact_intseq", b"compact_realseq"):
            expanders[kind] = partial(_bounded_sequence, name, expanders[kind])
        super().__init__(memoryview(b""), expand_altrep=True, altrep_constructor_dict=expanders)
        self._name = name
        self._stream = stream
        self._n_bytes = 0

    def _expect(self, n_bytes: int) -> None:
        if n_bytes < 0:
            raise ValueError("a vector has a negative length")
        self._n_bytes += n_bytes
        limits.require_at_most(
            self._name, self._n_bytes, limits.TEXT_BYTES, "or more bytes unpacked"
        )

    def _read(self, n_bytes: int) -> bytes:
        content = self._stream.read(n_bytes)
        if len(content) < n_bytes:
            raise EOFError("it ends early")
        return content

    def parse_string(self, length: int) -> bytes:
        self._expect(length)
        return self._read(length)

    def parse_int(self) -> int:
        return int.from_bytes(self.parse_string(4), "big", signed=True)

    def _parse_array_values(self, dtype: Any, length: int) -> Array:
        stored = np.dtype(dtype).newbyteorder(">")
        self._expect(length * stored.itemsize)
        values = np.empty(length, dtype)
        step = _BLOCK_BYTES // stored.itemsize
        for start in range(0, length, step):
            block = values[start : start + step]
            block[:] = np.frombuffer(self._read(block.nbytes), stored)
        return values


def parse_rds(name: str, path: Path) -> RObject:
    with path.open("rb") as file:
        opener = _OPENERS.get(file.read(2), open)
    with opener(path, "rb") as stream:
        form = stream.read(2)
        if form in _OF_OTHER_FORMS:
            cause = "was saved by save(), or by saveRDS() with ascii = TRUE or xdr = FALSE"
            raise InputError(name, cause, 'Save the object in R with saveRDS(x, "counts.rds")')
        if form != _OF_SAVE_RDS:
            raise ValueError("it doesn't start as R's files do")
        # It warns of parts of R's functions that it passes over.
        with warnings.catch_warnings(action="ignore"):
            parsed = _StreamParser(name, stream).parse_all().object
        # Only at its end is a compressed file's checksum compared.
        if stream.read(1):
            raise ValueError("it goes on after its object")
        return parsed
