"""Tables on disk, with their types and without pickles.

These are NumPy archives: `anndata.io` took 1.6 times as long to write and read 100,000 rows, and 7
times as long for a chip's 800.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array


def _as_bytes(value: object) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Numbers keep their type. Everything else is text, where a missing value is blank."""
    arrays = {"names": _as_bytes(list(table.columns))}
    for i, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            arrays[f"values{i}"] = column.to_numpy()
        else:
            codes, texts = pd.factorize(column)
            arrays[f"values{i}"] = codes.astype(np.min_scalar_type(-len(texts) - 1))
            arrays[f"texts{i}"] = _as_bytes([*map(str, texts.tolist()), ""])
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def column_titles(path: Path) -> list[str]:
    with np.load(path) as arrays:
        return list(json.loads(arrays["names"].tobytes()))


def read_table(path: Path) -> pd.DataFrame:
    with np.load(path) as arrays:
        columns = {}
        for i, name in enumerate(json.loads(arrays["names"].tobytes())):
            columns[name] = arrays[f"values{i}"]
            if f"texts{i}" in arrays:
                texts = np.array(json.loads(arrays[f"texts{i}"].tobytes()), dtype=object)
                columns[name] = texts[columns[name]]
    return pd.DataFrame(columns)
