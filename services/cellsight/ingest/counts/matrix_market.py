"""Reads a Matrix Market file a block of text at a time, in whatever order it lists its values."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import scipy.io
from scipy import sparse

from cellsight.core import limits
from cellsight.core.errors import InputError
from cellsight.core.threads import read_ahead
from cellsight.ingest.counts.chunks import Chunks, Spool, any_array, spooled
from cellsight.ingest.counts.matrix import CELLS_IN_ROWS, GENES_IN_ROWS, Matrix, require_size
from cellsight.ingest.counts.name_files import read_barcodes, read_features
from cellsight.ingest.text_files import open_bytes

_BLOCK_BYTES = 1 << 25
_MOST_HEADER_LINES = 10_000
_MOST_BYTES_IN_A_LINE = 100
_WHOLE = "Check that it was copied whole"
# A row or column as R writes a round one: 1e+05.
_INDEX_WITH_EXPONENT = re.compile(rb"(?<!\S)\d(\.\d+)?e\+\d+(?=[ \t]+\S)")
# These tools write cells in rows, which only matters where a matrix is square.
_BY_CELL_NAMES = ("cells_x_genes", "quants_mat", "count_matrix.mtx", "DGE.mtx")


@dataclass(frozen=True)
class _Header:
    n_rows: int
    n_columns: int
    n_values: int
    layout: str
    symmetry: str

    @property
    def lists_entries(self) -> bool:
        """Whether each line is a row, a column and a value. Dense and symmetric files are otherwise."""
        return self.layout == "coordinate" and self.symmetry == "general"


def _read_header(name: str, file: BinaryIO) -> _Header:
    """Leaves ``file`` at the first value."""
    banner = file.readline(limits.LINE_BYTES).decode("utf-8-sig", "replace").lower().split()
    if len(banner) < 5 or not banner[0].endswith("%matrixmarket"):
        cause = "has a .mtx file that doesn't start with %%MatrixMarket"
        raise InputError(
            name, cause, "Check that it is the right file, and gzipped only if named .gz"
        )
    layout, field, symmetry = banner[2:5]
    if field not in ("integer", "real", "double", "unsigned-integer"):
        raise InputError(
            name, f"has a .mtx file of {field} entries, not of counts", "Give raw counts"
        )
    if layout not in ("coordinate", "array") or symmetry not in ("general", "symmetric"):
        cause = f"has a .mtx file of the unknown kind '{layout[:20]} {symmetry[:20]}'"
        raise InputError(name, cause, _WHOLE)
    for _ in range(_MOST_HEADER_LINES):
        line = file.readline(limits.LINE_BYTES).strip()
        if line and not line.startswith(b"%"):
            # R writes a round number such as 100000 as 1e+05.
            n_rows, n_columns, *declared = (int(float(number)) for number in line.split())
            n_values = declared[0] if declared else n_rows * n_columns
            return _Header(n_rows, n_columns, n_values, layout, symmetry)
    raise InputError(name, "has only blank lines or comments where its size should be", _WHOLE)


def _text_blocks(file: BinaryIO) -> Iterator[bytes]:
    while block := file.read(_BLOCK_BYTES):
        yield block + file.readline(limits.LINE_BYTES)


def _parse(header: _Header, text: bytes, n_lines: int) -> Any:
    """SciPy's parser is compiled and reads only whole files, so a block is dressed as one.

    It is never given the file itself or a NUL, as either can crash the process.
    """
    if b"\0" in text:
        raise ValueError("it has a NUL character")
    sizes = f"{header.n_rows} {header.n_columns} {n_lines if header.layout == 'coordinate' else ''}"
    start = f"%%MatrixMarket matrix {header.layout} real {header.symmetry}\n{sizes}\n".encode()
    return scipy.io.mmread(io.BytesIO(start + text), spmatrix=False)


def _with_plain_indices(text: bytes) -> bytes:
    return _INDEX_WITH_EXPONENT.sub(lambda index: b"%d" % float(index[0]), text)


def _require_one_value(name: str, text: bytes) -> None:
    """SciPy would read the first of an entry's values, and ignore the others."""
    first_line = text[:1000].lstrip().partition(b"\n")[0]
    if (n_values := len(first_line.split()) - 2) > 1:
        raise InputError(
            name,
            f"has {n_values} values in each line of its .mtx file, as STARsolo's Velocyto had",
            "Give the matrix of GeneFull or Gene",
        )


def _entries(name: str, path: Path) -> Iterator[sparse.coo_array]:
    n_values = n_blank = 0
    with open_bytes(path) as file:
        header = _read_header(name, file)
        for text in read_ahead(_text_blocks(file)):
            if not text.endswith(b"\n"):
                text += b"\n"
            _require_one_value(name, text)
            n_lines = text.count(b"\n")
            # The shortest entry, "1 1 1", takes six bytes.
            limits.require_few_blank_lines(name, n_blank + n_lines - len(text) // 6)
            try:
                entries = _parse(header, text, n_lines)
            except ValueError:
                filled = [line for line in text.splitlines(keepends=True) if line.strip()]
                n_blank += n_lines - len(filled)
                limits.require_few_blank_lines(name, n_blank)
                entries = _parse(header, _with_plain_indices(b"".join(filled)), len(filled))
            n_values += entries.nnz
            if n_values > header.n_values:
                break
            yield entries
    if n_values != header.n_values:
        found = f"only {n_values:,}" if n_values < header.n_values else "more"
        raise InputError(name, f"declares {header.n_values:,} values and holds {found}", _WHOLE)


def _chunks(name: str, path: Path, header: _Header, *, by_cell: bool) -> Chunks:
    if not header.lists_entries:
        limits.require_at_most(name, header.n_values, limits.VALUES_IN_MEMORY, "values")
        with open_bytes(path) as file:
            _read_header(name, file)
            text = file.read(_MOST_BYTES_IN_A_LINE * header.n_values)
        values = _parse(header, text + b"\n", header.n_values)
        return any_array(values if by_cell else values.T)

    def fill(spool: Spool) -> None:
        for entries in _entries(name, path):
            cells, genes = entries.coords if by_cell else entries.coords[::-1]
            spool.add(cells, genes, entries.data)

    if by_cell:
        return spooled(fill, header.n_rows, header.n_columns)
    return spooled(fill, header.n_columns, header.n_rows)


def read_matrix_market(name: str, path: Path, genes_in: str) -> Matrix:
    with open_bytes(path) as file:
        header = _read_header(name, file)
    shape = f"{header.n_rows} x {header.n_columns}"
    sides = sorted((header.n_rows, header.n_columns))
    require_size(name, max(sides), min(sides), header.n_values)
    if header.n_values > header.n_rows * header.n_columns:
        cause = f"declares {header.n_values:,} values, which is more than a {shape} matrix holds"
        raise InputError(name, cause, "Check that it is the right file")
    barcodes, attributes = read_barcodes(name, path)
    features = read_features(name, path)
    require_size(name, len(barcodes), len(features))
    if sides != sorted((len(barcodes), len(features))):
        raise InputError(
            name,
            f"has a {shape} matrix for {len(features)} genes and {len(barcodes)} barcodes",
            "Check that its three files are whole, come from one run and have at most one header line",
        )
    by_cell = header.n_rows == len(barcodes)
    if header.n_rows == header.n_columns:
        by_cell = genes_in == "columns" if genes_in else path.name.startswith(_BY_CELL_NAMES)
    chunks = _chunks(name, path, header, by_cell=by_cell)
    orientation = CELLS_IN_ROWS if by_cell else GENES_IN_ROWS
    return Matrix("X", barcodes, features, chunks, orientation, attributes)
