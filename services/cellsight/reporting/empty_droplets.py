"""Puts an unfiltered matrix's empty droplets back among the results, each in its own row.

The stages see only the barcodes that hold a cell. The others can be millions, so they are filled in
while a file is written, a block of rows or one column at a time.
"""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellsight.core.arrays import Ints
from cellsight.core.chip.sites import MISSING
from cellsight.reporting.files import write_csv
from cellsight.runs.artifacts.barcodes import StoredBarcodes
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.columns import COLUMN_NAMES, public

EMPTY_DROPLET = "empty_droplet"
_METRICS = ["n_counts", "n_genes", "pct_mito"]
# A name that a CSV file holds as it is.
_PLAIN_NAME = re.compile(r"\w[\w.:#+-]*")
# A line of a CSV file, or several where a quoted value spans them.
_RECORD = re.compile(r'(?:[^"\n]++|"[^"]*+")*+\n')


@dataclass(frozen=True)
class AllBarcodes:
    """Every row of an unfiltered input.

    Attributes
    ----------
    positions
        For each row of the results, its row in the input.
    constants
        What every empty droplet has in these columns.
    lane_names
        What the results call each lane of the input, where there are several.
    """

    barcodes: StoredBarcodes
    positions: Ints
    constants: Mapping[str, str]
    lane_names: Mapping[str, str]

    @property
    def n_rows(self) -> int:
        return len(self.barcodes.metrics)

    def _lanes(self, rows: slice | Ints) -> "pd.Series[str]":
        return self.barcodes.metrics["lane"].iloc[rows].map(self.lane_names).fillna("")

    def results(self, rows: slice | Ints, like: pd.DataFrame) -> pd.DataFrame:
        """Give the results of some rows if they were all empty, with the columns of ``like``."""
        table = self.barcodes.metrics[_METRICS].iloc[rows].astype(float).assign(**self.constants)
        if self.lane_names:
            table["lane"] = self._lanes(rows)
        return public(table).reindex(columns=like.columns)

    def _values_of_empty(self, title: str) -> Any:
        """Give one value for all, a column of the input's length, or None if they have none."""
        if title == "lane" and self.lane_names:
            return self._lanes(slice(None))
        if title in self.constants:
            return self.constants[title] or None
        if title in _METRICS:
            return self.barcodes.metrics[title]
        if title in COLUMN_NAMES:
            return None
        # The input's column of a result's name was given a prefix.
        attributes = self.barcodes.attributes
        return attributes.get(title, attributes.get(title.removeprefix("input_")))

    def _full_categories(self, of_cells: pd.Categorical, of_empty: Any) -> pd.Categorical:
        if isinstance(of_empty, pd.Series):
            full = pd.Categorical(of_empty.astype(str).mask(of_empty == ""))
        else:
            codes = np.full(self.n_rows, -1 if of_empty is None else 0, np.int8)
            full = pd.Categorical.from_codes(codes, [] if of_empty is None else [of_empty])
        categories = of_cells.categories.astype(object).union(full.categories.astype(object))
        full = full.set_categories(categories).copy()
        full[self.positions] = of_cells.set_categories(categories)
        return full

    def full_column(self, title: str, of_cells: Any) -> Any:
        """Give a column of ``obs`` for all rows, from its values for the cells."""
        of_empty = self._values_of_empty(title)
        if isinstance(of_cells, pd.Categorical):
            return self._full_categories(of_cells, of_empty)
        if isinstance(of_empty, pd.Series) and pd.api.types.is_numeric_dtype(of_empty):
            full = of_empty.to_numpy(of_cells.dtype, copy=True)
            if title in _METRICS:
                full.round(2, out=full)
        elif of_cells.dtype.kind == "f":
            full = np.full(self.n_rows, np.nan, of_cells.dtype)
        else:
            # NumPy's whole numbers and booleans can't be missing, and pandas' own can.
            full = pd.array(of_cells).take(np.full(self.n_rows, -1), allow_fill=True)
        full[self.positions] = of_cells
        return full


def all_barcodes(
    results: pd.DataFrame, counts: StoredCounts | None, sample: str
) -> AllBarcodes | None:
    """Return None unless the input had empty droplets. ``results`` has a row for each of its cells."""
    barcodes = counts.barcodes if counts else None
    if counts is None or barcodes is None:
        return None
    # Where an option parts a file's lane further, its empty droplets belong to none of the parts.
    by_lane = results["lane"].astype(object).groupby(counts.obs["lane"].to_numpy()).unique()
    names = {str(lane): own[0] if len(own) == 1 else "" for lane, own in by_lane.items()}
    constants = {"sample": sample, "occupancy": MISSING, "qc": EMPTY_DROPLET}
    if "lane" in barcodes.metrics:
        return AllBarcodes(barcodes, counts.positions, constants, names)
    return AllBarcodes(barcodes, counts.positions, constants | {"lane": names[""]}, {})


def with_empty_droplets(results: pd.DataFrame, counts: StoredCounts, sample: str) -> pd.DataFrame:
    """Return the public ``results`` with all of the input's rows, for a caller that wants it whole."""
    given = all_barcodes(results, counts, sample)
    if given is None:
        return results
    names = [name for block in given.barcodes.name_blocks() for name in block]
    empty = given.results(slice(None), like=results).assign(cell_id=names).drop(given.positions)
    return pd.concat([results.set_axis(given.positions), empty]).sort_index()


def count_empty_droplets(summary: dict[str, Any], n_empty_droplets: int) -> None:
    """Add to run.json's ``summary`` the rows that the table of results didn't have."""
    n_empty = n_empty_droplets - summary["qc"].get(EMPTY_DROPLET, 0)
    if n_empty > 0:
        summary["rows"] += n_empty
        summary["qc"][EMPTY_DROPLET] = n_empty
        summary["occupancy"][MISSING] = summary["occupancy"].get(MISSING, 0) + n_empty


def _records(table: pd.DataFrame) -> list[str]:
    """Return the header and then each row, as `write_csv` writes them."""
    text = io.StringIO(newline="")
    write_csv(text, table)
    return _RECORD.findall(text.getvalue())


def _empty_records(
    given: AllBarcodes, start: int, names: list[str], like: pd.DataFrame
) -> list[str]:
    """Return a record for each of these barcodes, as if it were empty."""
    rows = slice(start, start + len(names))
    if not all(map(_PLAIN_NAME.fullmatch, names)):
        return _records(given.results(rows, like).assign(cell_id=names))[1:]
    # Empty droplets differ in little but their names, which come first. So few are formatted.
    metrics = given.barcodes.metrics.iloc[rows]
    kinds = metrics.groupby(list(metrics.columns.drop("shard")), dropna=False, sort=False).ngroup()
    _, first_of_kind, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
    after_name = _records(given.results(start + first_of_kind, like))[1:]
    return [name + after_name[kind] for name, kind in zip(names, kind_of.tolist(), strict=True)]


def write_cells_csv(
    path: Path, shown: pd.DataFrame, counts: StoredCounts | None, sample: str
) -> None:
    """Write the public columns of the results, with a row for each empty droplet too."""
    given = all_barcodes(shown, counts, sample)
    if given is None:
        write_csv(path, shown)
        return
    header, *cell_records = _records(shown)
    start = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(header)
        for names in given.barcodes.name_blocks():
            records = _empty_records(given, start, names, shown)
            for cell in range(*np.searchsorted(given.positions, [start, start + len(names)])):
                records[given.positions[cell] - start] = cell_records[cell]
            file.write("".join(records))
            start += len(names)
