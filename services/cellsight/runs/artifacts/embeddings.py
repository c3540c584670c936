"""The input's own arrays and tables about its cells, which AnnData calls ``obsm``."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.runs.artifacts.tables import read_table, write_table

# By number, since a key may be any text.
_EMBEDDING = "obsm-{}.npz"


def is_storable(values: object) -> bool:
    """Whether it is a table, a sparse matrix or an array of numbers."""
    is_numbers = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    return is_numbers or isinstance(values, pd.DataFrame) or bool(sparse.issparse(values))


def write_embeddings(folder: Path, embeddings: Iterable[tuple[str, Any]]) -> list[str]:
    """Store each, with its row for each of the input's, and return their keys."""
    keys: list[str] = []
    for key, values in embeddings:
        path = folder / _EMBEDDING.format(len(keys))
        if isinstance(values, pd.DataFrame):
            write_table(path, values.rename(columns=str))
        elif sparse.issparse(values):
            sparse.save_npz(path, sparse.csr_matrix(values))
        else:
            np.savez(path, dense=values)
        keys.append(key)
    return keys


def _read_embedding(path: Path) -> Any:
    with np.load(path) as arrays:
        if "dense" in arrays:
            return arrays["dense"]
        return sparse.load_npz(path) if "indptr" in arrays else read_table(path)


def read_embeddings(file: Callable[[str], Path], keys: list[str]) -> Iterator[tuple[str, Any]]:
    """One at a time, given the keys that `write_embeddings` returned."""
    for number, key in enumerate(keys):
        yield key, _read_embedding(file(_EMBEDDING.format(number)))
