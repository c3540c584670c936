"""Writes the parts of an .h5ad that have a row for each droplet, well or site, a column at a time."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
from anndata.io import write_elem
from isal import isal_zlib

from cellsight.core.arrays import Array, Ints

GZIP = {"compression": "gzip", "compression_opts": 1}
_INDEX = "_index"
_CHUNK_VALUES = 1 << 16


def _mark(element: h5py.HLObject, kind: str) -> None:
    element.attrs.update({"encoding-type": kind, "encoding-version": "0.2.0"})


def write_names(frame: h5py.Group, blocks: Iterable[list[str]], n_rows: int) -> h5py.Dataset:
    """Write a table's index, which the other tables link to."""
    names = frame.create_dataset(_INDEX, (n_rows,), h5py.string_dtype())
    _mark(names, "string-array")
    start = 0
    for block in blocks:
        names[start : start + len(block)] = np.array(block, dtype=object)
        start += len(block)
    return names


def make_frame(frame: h5py.Group, names: h5py.Dataset, titles: list[str]) -> h5py.Group:
    """Make a group AnnData's table of these columns, which the caller then writes into it."""
    _mark(frame, "dataframe")
    frame.attrs.update({"_index": _INDEX, "column-order": np.array(titles, h5py.string_dtype())})
    if _INDEX not in frame:
        frame[_INDEX] = names
    return frame


def write_spread(
    parent: h5py.Group, key: str, values: Array, rows: Ints, n_rows: int, fill: Any = np.nan
) -> None:
    """Write an array of ``n_rows`` that has ``values`` in the ascending ``rows``, and else ``fill``.

    The rest packs to next to nothing. ISA-L does that many times as fast as HDF5's own filter, and a
    model may have hundreds of types.
    """
    if len(rows) == n_rows:
        write_elem(parent, key, np.ascontiguousarray(values))
        return
    row_shape = values.shape[1:]
    step = min(max(_CHUNK_VALUES // int(np.prod(row_shape)), 1), n_rows)
    full = parent.create_dataset(
        key, (n_rows, *row_shape), values.dtype, chunks=(step, *row_shape), fillvalue=fill, **GZIP
    )
    _mark(full, "array")
    for start in np.unique(rows // step) * step:
        own = slice(*np.searchsorted(rows, [start, start + step]))
        chunk = np.full((step, *row_shape), fill, values.dtype)
        chunk[rows[own] - start] = values[own]
        corner = (start, *[0] * len(row_shape))
        full.id.write_direct_chunk(corner, isal_zlib.compress(chunk.data, 1))
