"""Every barcode of an unfiltered matrix, for the files that keep a row for each.

Only the barcodes that hold a cell are among a run's rows. The rest can be millions, so their
names are stored, and read back, a block at a time.
"""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd

from cellsight.core.arrays import Array
from cellsight.runs.artifacts.tables import read_table, write_table

_NAMES = "barcodes.jsonl"
_METRICS = "barcodes.table"
_ATTRIBUTES = "barcode-attributes.table"
_NAMES_IN_A_LINE = 250_000


def write_barcodes(
    folder: Path, names: Array, metrics: pd.DataFrame, attributes: pd.DataFrame
) -> None:
    with (folder / _NAMES).open("w", encoding="utf-8") as file:
        for start in range(0, len(names), _NAMES_IN_A_LINE):
            print(json.dumps(names[start : start + _NAMES_IN_A_LINE].tolist()), file=file)
    write_table(folder / _METRICS, metrics)
    write_table(folder / _ATTRIBUTES, attributes)


class StoredBarcodes:
    """Reads what `write_barcodes` wrote. Each table has a row for each row of the input."""

    def __init__(self, file: Callable[[str], Path]) -> None:
        self._file = file

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """``shard``, ``n_counts``, ``n_genes`` and ``pct_mito``, and ``lane`` if there are several."""
        return read_table(self._file(_METRICS))

    @cached_property
    def attributes(self) -> pd.DataFrame:
        """The input's own columns. It has no rows if there are none."""
        return read_table(self._file(_ATTRIBUTES))

    def name_blocks(self) -> Iterator[list[str]]:
        with self._file(_NAMES).open(encoding="utf-8") as file:
            yield from map(json.loads, file)
