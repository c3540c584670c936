"""Puts an unfiltered matrix's empty droplets back among the results, each in its own row.

The stages see only the barcodes that hold a cell, and the result files are first written for those.
Here the files are written again with all rows, a block of rows or one column at a time.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem, write_elem
from isal import isal_zlib
from scipy import sparse

from cellsight.core.arrays import Array, Ints
from cellsight.core.chip.sites import MISSING
from cellsight.core.hdf5 import create_hdf5
from cellsight.reporting.files import write_csv
from cellsight.reporting.h5ad_counts import write_counts
from cellsight.runs import outputs
from cellsight.runs.artifacts.barcodes import StoredBarcodes
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.columns import COLUMN_NAMES, public

EMPTY_DROPLET = "empty_droplet"
_METRICS = ["n_counts", "n_genes", "pct_mito"]
# A name that a CSV file holds as it is.
_PLAIN_NAME = re.compile(r"\w[\w.:#+-]*")
_CHUNK_VALUES = 1 << 16
_GZIP = {"compression": "gzip", "compression_opts": 1}


@dataclass(frozen=True)
class _Input:
    barcodes: StoredBarcodes
    # For each row of the results so far, its row in the input.
    positions: Ints
    # What every empty droplet has in these columns.
    constants: Mapping[str, str]

    @property
    def n_rows(self) -> int:
        return len(self.barcodes.metrics)

    def results(self, rows: slice | Ints, like: pd.DataFrame) -> pd.DataFrame:
        """The results of some rows if they were all empty, with the columns of ``like``."""
        table = self.barcodes.metrics[_METRICS].iloc[rows].astype(float).assign(**self.constants)
        return public(table).reindex(columns=like.columns)


def _input_of(counts: StoredCounts, sample: str) -> _Input | None:
    barcodes = counts.barcodes
    if barcodes is None:
        return None
    constants = {"sample": sample, "occupancy": MISSING, "qc": EMPTY_DROPLET}
    return _Input(barcodes, counts.positions, constants)


def with_empty_droplets(results: pd.DataFrame, counts: StoredCounts, sample: str) -> pd.DataFrame:
    """The public table of ``results`` with all of the input's rows, for a caller that wants it whole."""
    given = _input_of(counts, sample)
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


def _records(path: Path) -> list[str]:
    """A CSV file's records as text, its header first. A record may span several lines."""
    records = []
    with path.open(encoding="utf-8", newline="") as file:
        for fields in csv.reader(file):
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerow(fields)
            records.append(text.getvalue())
    return records


def _as_records(table: pd.DataFrame, scratch: Path) -> list[str]:
    write_csv(scratch, table)
    return _records(scratch)[1:]


def _empty_records(
    given: _Input, start: int, names: list[str], like: pd.DataFrame, scratch: Path
) -> list[str]:
    """A record for each of these barcodes, as if it were empty."""
    rows = slice(start, start + len(names))
    if not all(map(_PLAIN_NAME.fullmatch, names)):
        return _as_records(given.results(rows, like).assign(cell_id=names), scratch)
    # Empty droplets differ in little but their names, which come first. So few are formatted.
    kinds = given.barcodes.metrics.iloc[rows].groupby(_METRICS, dropna=False, sort=False).ngroup()
    _, first_of_kind, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
    after_name = _as_records(given.results(start + first_of_kind, like), scratch)
    return [name + after_name[kind] for name, kind in zip(names, kind_of.tolist(), strict=True)]


def _write_csv(cells_only: Path, path: Path, given: _Input) -> None:
    header, *cell_records = _records(cells_only)
    like = pd.read_csv(cells_only, nrows=0)
    scratch = cells_only.with_suffix(".block")
    start = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(header)
        for names in given.barcodes.name_blocks():
            records = _empty_records(given, start, names, like, scratch)
            for cell in range(*np.searchsorted(given.positions, [start, start + len(names)])):
                records[given.positions[cell] - start] = cell_records[cell]
            file.write("".join(records))
            start += len(names)


def _write_names(frame: h5py.Group, given: _Input) -> h5py.Dataset:
    names = frame.create_dataset(frame.attrs["_index"], (given.n_rows,), h5py.string_dtype())
    names.attrs.update({"encoding-type": "string-array", "encoding-version": "0.2.0"})
    start = 0
    for block in given.barcodes.name_blocks():
        names[start : start + len(block)] = np.array(block, dtype=object)
        start += len(block)
    return names


def _values_of_empty(title: str, given: _Input) -> Any:
    """One value for all empty droplets, a column of the input's length, or None if they have none."""
    if title in given.constants:
        return given.constants[title]
    if title in _METRICS:
        return given.barcodes.metrics[title].astype(float).round(2)
    if title in COLUMN_NAMES:
        return None
    # The input's column of a result's name was given a prefix.
    attributes = given.barcodes.attributes
    return attributes.get(title, attributes.get(title.removeprefix("input_")))


def _full_column(of_cells: Any, of_empty: Any, given: _Input) -> Any:
    if isinstance(of_cells, pd.Categorical):
        if isinstance(of_empty, pd.Series):
            full = pd.Categorical(of_empty.astype(str).mask(of_empty == ""))
        else:
            codes = np.full(given.n_rows, -1 if of_empty is None else 0, np.int8)
            full = pd.Categorical.from_codes(codes, [] if of_empty is None else [of_empty])
        categories = of_cells.categories.astype(object).union(full.categories.astype(object))
        full = full.set_categories(categories).copy()
        full[given.positions] = of_cells.set_categories(categories)
        return full
    if isinstance(of_empty, pd.Series) and pd.api.types.is_numeric_dtype(of_empty):
        full = of_empty.astype(of_cells.dtype).array.copy()
    else:
        # NumPy's whole numbers and booleans can't be missing, and pandas' own can.
        is_float = of_cells.dtype.kind == "f"
        of_cells = pd.Series(of_cells).array if is_float else pd.array(of_cells)
        full = of_cells.take(np.full(given.n_rows, -1), allow_fill=True).copy()
    full[given.positions] = of_cells
    return pd.Series(full).values


def _write_obs(cells_only: h5py.Group, obs: h5py.Group, given: _Input) -> h5py.Dataset:
    """Returns the dataset of the barcodes' names, which other tables link to."""
    obs.attrs.update(cells_only.attrs)
    names = _write_names(obs, given)
    for title in cells_only.attrs["column-order"]:
        if title == "cell_id":
            obs[title] = names
        else:
            column = _full_column(
                read_elem(cells_only[title]), _values_of_empty(title, given), given
            )
            write_elem(obs, title, column, dataset_kwargs=_GZIP)
    return names


def _write_spread(parent: h5py.Group, name: str, cells_only: h5py.Dataset, given: _Input) -> None:
    """An array of floats with NaN for each empty droplet, which packs to next to nothing.

    ISA-L does that many times as fast as HDF5's own filter, and a model may have hundreds of types.
    """
    values: Array = cells_only[:]
    n_rows = min(max(_CHUNK_VALUES // values[0].size, 1), given.n_rows)
    chunk_shape = (n_rows, *values.shape[1:])
    full_shape = (given.n_rows, *values.shape[1:])
    full = parent.create_dataset(
        name, full_shape, values.dtype, chunks=chunk_shape, fillvalue=np.nan, **_GZIP
    )
    full.attrs.update(cells_only.attrs)
    for start in np.unique(given.positions // n_rows) * n_rows:
        cells = slice(*np.searchsorted(given.positions, [start, start + n_rows]))
        chunk = np.full(chunk_shape, np.nan, values.dtype)
        chunk[given.positions[cells] - start] = values[cells]
        corner = (start, *[0] * (values.ndim - 1))
        full.id.write_direct_chunk(corner, isal_zlib.compress(chunk.data, 1))


def _write_obsm(
    cells_only: h5py.Group, obsm: h5py.Group, names: h5py.Dataset, given: _Input
) -> None:
    obsm.attrs.update(cells_only.attrs)
    for key, element in cells_only.items():
        if isinstance(element, h5py.Dataset):
            _write_spread(obsm, key, element, given)
            continue
        frame = obsm.create_group(key)
        frame.attrs.update(element.attrs)
        frame[element.attrs["_index"]] = names
        for title in element.attrs["column-order"]:
            _write_spread(frame, title, element[title], given)


def _spread_graph(graph: Any, given: _Input) -> sparse.csr_matrix:
    edges = graph.tocoo()
    entries = edges.data, (given.positions[edges.row], given.positions[edges.col])
    return sparse.csr_matrix(entries, (given.n_rows, given.n_rows))


def _write_h5ad(cells_only: Path, path: Path, given: _Input, counts: Iterator[Any]) -> None:
    with h5py.File(cells_only) as source, create_hdf5(path) as root:
        root.attrs.update(source.attrs)
        n_genes = source["X"].attrs["shape"][1]
        write_counts(root, counts, (given.n_rows, n_genes), compress=True)
        names = _write_obs(source["obs"], root.create_group("obs"), given)
        _write_obsm(source["obsm"], root.create_group("obsm"), names, given)
        graphs = {key: _spread_graph(g, given) for key, g in read_elem(source["obsp"]).items()}
        write_elem(root, "obsp", graphs, dataset_kwargs=_GZIP)
        for key in source.keys() - root.keys():
            source.copy(key, root)


def restore_empty_droplets(folder: Path, scratch: Path, counts: StoredCounts, sample: str) -> None:
    """Rewrite whichever of cells.csv and cells.h5ad ``folder`` has. A filtered matrix's stay."""
    given = _input_of(counts, sample)
    if given is None:
        return
    csv_path = folder / outputs.CELLS_CSV
    _write_csv(csv_path.replace(scratch / csv_path.name), csv_path, given)
    h5ad_path = folder / outputs.CELLS_H5AD
    if h5ad_path.exists():
        cells_only = h5ad_path.replace(scratch / h5ad_path.name)
        _write_h5ad(cells_only, h5ad_path, given, counts.barcode_chunks(given.barcodes))
