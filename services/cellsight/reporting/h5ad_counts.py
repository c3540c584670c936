"""Writes the counts of an .h5ad, a shard at a time.

`anndata.io` writes all the rest. It can append shards too, but took four times as long to compress them.
"""

from collections.abc import Iterable
from concurrent.futures import Executor

import h5py
import numpy as np
from isal import isal_zlib
from scipy import sparse

from cellsight.core.arrays import Array
from cellsight.core.threads import side_by_side

_CHUNK = 1 << 17
_GZIP = {"shuffle": True, "compression": "gzip", "compression_opts": 1}


def _packed(chunk: Array) -> bytes:
    """What HDF5's shuffle and gzip filters would store, which ISA-L makes several times as fast."""
    shuffled = chunk.view(np.uint8).reshape(len(chunk), -1).T.copy()
    return isal_zlib.compress(shuffled.data, 1)


def _append(stored: h5py.Dataset, values: Array, pool: Executor) -> None:
    start = len(stored)
    values = values.astype(stored.dtype, copy=False)
    stored.resize((start + len(values),))
    # The values from `head` to `tail` fill whole chunks.
    head = min(-start % _CHUNK, len(values))
    tail = head + (len(values) - head) // _CHUNK * _CHUNK
    chunks = pool.map(_packed, values[head:tail].reshape(-1, _CHUNK))
    # A chunk that two shards share goes through HDF5's own filters.
    stored[start : start + head] = values[:head]
    stored[start + tail :] = values[tail:]
    for i, chunk in enumerate(chunks):
        stored.id.write_direct_chunk((start + head + i * _CHUNK,), chunk)


def write_counts(
    root: h5py.File,
    shards: Iterable[sparse.csr_array],
    shape: tuple[int, int],
) -> None:
    """``X`` of ``shape`` (cells, genes), from ``shards`` of its rows."""
    group = root.create_group("X")
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
    layout = {"maxshape": (None,), "chunks": (_CHUNK,)} | _GZIP
    data = group.create_dataset("data", (0,), np.float32, **layout)
    indices = group.create_dataset("indices", (0,), np.int32, **layout)
    pointers = [np.zeros(1, np.int64)]
    with side_by_side() as pool:
        for shard in shards:
            pointers.append(shard.indptr[1:].astype(np.int64) + len(data))
            _append(data, shard.data, pool)
            _append(indices, shard.indices, pool)
    group["indptr"] = np.concatenate(pointers).astype(np.int32 if len(data) < 2**31 else np.int64)
