"""Splits a chip column's reads by row barcode, by the rules of the vendor's script."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import dnaio

from cellsight.chip.barcodes import ROW_BARCODES
from cellsight.ingest.text_files import open_bytes
from cellsight.runtime.errors import InputError, reading

UNDETERMINED = 0
_BUFFER = 1 << 18

Pair = tuple[Path, Path]


@cache
def row_of_barcode() -> dict[str, int]:
    """Every barcode with at most one substitution, where an N counts as one. No two rows share any."""
    return {
        barcode[:i] + base + barcode[i + 1 :]: row
        for row, barcode in enumerate(ROW_BARCODES, 1)
        for i in range(len(barcode))
        for base in "ACGTN"
    }


def read_pairs(pair: Pair) -> Iterator[tuple[dnaio.SequenceRecord, dnaio.SequenceRecord]]:
    """Unlike the vendor's script, this insists that the mates have the same names and number."""
    name = f"{pair[0].name} and {pair[1].name}"
    with (
        reading(name, "a pair of FASTQ files"),
        open_bytes(pair[0]) as one,
        open_bytes(pair[1]) as two,
    ):
        firsts, seconds = iter(dnaio.FastqReader(one)), iter(dnaio.FastqReader(two))
        for first in firsts:
            second = next(seconds, None)
            if second is None or not first.is_mate(second):
                raise _mismatch(name, first.name)
            yield first, second
        if surplus := next(seconds, None):
            raise _mismatch(name, surplus.name)


def _mismatch(name: str, read: str) -> InputError:
    cause = f"are not mates: read '{read[:60]}' is not at the same place in both"
    return InputError(name, cause, "Check that both files are whole and come from one run")


def demultiplex(pairs: Sequence[Pair], folder: Path, *, whole: bool = False) -> list[int]:
    """Write read 2 of each row to ``<row>.fastq``, and return the pairs of each row from 0.

    Read 1 holds only the barcode and poly-T, so it isn't kept. Row 0 is counted but not written,
    unless the library is to stay ``whole``: then it gets every read.
    """
    n_pairs, row_of = [0] * (len(ROW_BARCODES) + 1), ({} if whole else row_of_barcode()).get
    with ExitStack() as files:
        paths = (folder / f"{row}.fastq" for row in range(len(n_pairs)))
        write = [files.enter_context(path.open("wb", _BUFFER)).write for path in paths]
        for pair in pairs:
            for first, second in read_pairs(pair):
                row = row_of(first.sequence[:6], UNDETERMINED)
                n_pairs[row] += 1
                if row or whole:
                    write[row](second.fastq_bytes())
    return n_pairs
