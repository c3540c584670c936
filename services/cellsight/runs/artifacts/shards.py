"""One shard of a count matrix on disk.

A shard is a row of NumPy arrays: those of a CSR matrix, and its shape. If it starts with the line
`_PACKED`, its values and their columns are compressed, to about a byte and a half for each value.
"""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from numcodecs import Blosc
from scipy import sparse

from cellsight.core.arrays import Array, Ints

_PACKED = b"cellsight shard 2\n"
# Zstandard and ISA-L give a fifth less, and take three to four times as long to read.
_CODEC = Blosc("lz4", shuffle=Blosc.BITSHUFFLE)


def _save_packed(file: BinaryIO, values: Array) -> None:
    """An empty array that gives the type, and then the compressed bytes."""
    np.save(file, values[:0])
    np.save(file, np.frombuffer(_CODEC.encode(values) if len(values) else b"", np.uint8))


def _load_packed(file: BinaryIO, n_values: int) -> Array:
    values = np.empty(n_values, np.load(file).dtype)
    packed = np.load(file)
    if n_values:
        _CODEC.decode(packed, out=values)
    return values


def write_shard(path: Path, matrix: sparse.csr_array) -> bool:
    """Store ``matrix`` (cells, features), and return whether its values are small whole numbers."""
    values = matrix.data
    if values.min(initial=0) >= 0 and values.max(initial=0) < 2**16:
        small = values.astype(np.uint16)
        if (small == values).all():
            values = small
    columns = matrix.indices.astype(np.uint16 if matrix.shape[1] < 2**16 else np.uint32)
    # The steps between a row's columns are small. The step back to the next row's first wraps round.
    steps = np.diff(columns, prepend=columns.dtype.type(0))
    with path.open("wb") as file:
        file.write(_PACKED)
        np.save(file, matrix.indptr)
        np.save(file, matrix.shape)
        _save_packed(file, np.ascontiguousarray(values))
        _save_packed(file, steps)
    return bool(values.dtype == np.uint16)


def _read_arrays(file: BinaryIO) -> tuple[Array, ...]:
    """The values, their columns, the rows' starts and the shape."""
    if file.read(len(_PACKED)) != _PACKED:
        file.seek(0)
        return tuple(np.load(file) for _ in range(4))
    indptr = np.load(file)
    shape = np.load(file)
    values = _load_packed(file, indptr[-1])
    steps = _load_packed(file, indptr[-1])
    return values, np.cumsum(steps, dtype=steps.dtype, out=steps), indptr, shape


def read_shard(path: Path, rows: Ints | None = None) -> sparse.csr_array:
    """A shard's counts (cells, features), or those of some of its ascending ``rows``."""
    with path.open("rb") as file:
        data, indices, indptr, (n_rows, n_features) = _read_arrays(file)
    if rows is not None and len(rows) < n_rows:
        # Picked before they are widened, as a sample takes few of a shard's rows.
        is_picked = np.zeros(n_rows, bool)
        is_picked[rows] = True
        in_picked_row = np.repeat(is_picked, np.diff(indptr))
        data, indices = data[in_picked_row], indices[in_picked_row]
        indptr = np.append(0, np.cumsum(np.diff(indptr)[rows]))
    # SciPy would widen the columns to match wider starts.
    indptr = indptr.astype(np.int32, copy=False)
    arrays = data.astype(np.float32, copy=False), indices.astype(np.int32, copy=False), indptr
    return sparse.csr_array(arrays, shape=(len(indptr) - 1, n_features))
