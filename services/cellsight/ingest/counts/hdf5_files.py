"""Reads the HDF5 formats: .h5ad, Cell Ranger's .h5 and .loom."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from cellsight.core.arrays import Array
from cellsight.core.errors import InputError
from cellsight.ingest.counts.anndata_files import read_h5ad
from cellsight.ingest.counts.chunks import sliced_columns, sparse_rows
from cellsight.ingest.counts.features import IS_PROBED
from cellsight.ingest.counts.genomes import one_or_all_genomes
from cellsight.ingest.counts.matrix import (
    GENES_IN_ROWS,
    Capture,
    Matrix,
    named,
    require_size,
    text_array,
)

ANNDATA = "AnnData (.h5ad)"
LOOM = "Loom"
CELL_RANGER = "Cell Ranger (.h5)"
# The share of doublets for each 1,000 cells recovered, by the chemistry's name. The first match
# counts. Flex has none, as its name doesn't tell its generations or its probe barcodes.
_DOUBLET_RATES = {
    r"\bHT\b|3' v4|5'.* v3": 0.004,
    r"3' v[123](?!.*LT)|5'|Multiome": 0.008,
}


def require_self_contained(name: str, root: h5py.File) -> None:
    """A link to another file would read data that the run's digest doesn't cover, or may not see."""

    def points_outside(path: str, link: Any) -> str | None:
        item = root[path] if isinstance(link, h5py.HardLink) else None
        stored_outside = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
        return path if stored_outside or isinstance(link, h5py.ExternalLink) else None

    if path := root.visititems_links(points_outside):
        raise InputError(
            name, f"keeps '{path}' in another file", "Save it again as one self-contained file"
        )


def _cell_ranger(name: str, group: Any) -> Matrix:
    n_features, n_cells = map(int, group["shape"][:])
    require_size(name, max(n_cells, len(group["barcodes"])), n_features, len(group["data"]))
    if "features" in group:
        table = group["features"]
        columns = {key: table[key] for key in ("id", "feature_type", "genome") if key in table}
        features = named(table["name"], **columns)
        if panels := [rows[:] for rows in table.get("target_sets", {}).values()]:
            features[IS_PROBED] = np.isin(np.arange(len(features)), np.concatenate(panels))
    else:
        features = named(group["gene_names"], id=group["genes"])
    if len(features) != n_features:
        raise ValueError(f"it names {len(features)} features of {n_features}")
    barcodes = text_array(group["barcodes"])
    return Matrix("X", barcodes, features, sparse_rows(group, n_features), GENES_IN_ROWS)


def _capture(root: h5py.File) -> Capture:
    stored = np.ravel(root.attrs.get("chemistry_description", ""))
    chemistry = ", ".join(dict.fromkeys(text_array(stored).tolist()))
    rates = (rate for name, rate in _DOUBLET_RATES.items() if re.search(name, chemistry))
    return Capture(chemistry=chemistry, doublets_per_thousand=next(rates, None))


def _cell_ranger_groups(root: h5py.File) -> dict[str, h5py.Group]:
    """Cell Ranger 2 wrote a group for each genome, and later versions write one named matrix."""
    return {
        title: item
        for title, item in root.items()
        if isinstance(item, h5py.Group) and "barcodes" in item and "indptr" in item
    }


def holds_something_else(path: Path) -> bool:
    """Whether this is a sound HDF5 file with no count matrix, such as CellBender's posterior."""
    try:
        with h5py.File(path) as root:
            require_self_contained(path.name, root)
            return not ("obs" in root or "row_attrs" in root or _cell_ranger_groups(root))
    except Exception:  # Reading the file will name its fault.
        return False


def _loom_axis(stored: Any, titles: tuple[str, ...], length: int) -> tuple[Array, pd.DataFrame]:
    """An axis's names, from the first of ``titles`` that it has, and its other attributes."""
    columns = {}
    for title, values in stored.items():
        if getattr(values, "shape", None) == (length,):
            is_numeric = values.dtype.kind in "biuf"
            columns[title] = values[:] if is_numeric else text_array(values).tolist()
    title = next((title for title in titles if title in columns), None)
    names = columns.pop(title) if title else np.arange(length)
    return text_array(names), pd.DataFrame(columns, index=range(length))


def _loom(name: str, root: Any) -> list[Matrix]:
    n_features, n_cells = root["matrix"].shape
    require_size(name, n_cells, n_features, n_cells * n_features)
    cell_titles = ("CellID", "obs_names", "cell_id", "colnames")
    barcodes, attributes = _loom_axis(root["col_attrs"], cell_titles, n_cells)
    names, features = _loom_axis(root["row_attrs"], ("Gene", "var_names", "rownames"), n_features)
    features = features.set_axis(names.tolist())
    layers = {"X": root["matrix"], **root.get("layers", {})}
    return [
        Matrix(where, barcodes, features, sliced_columns(values), GENES_IN_ROWS, attributes)
        for where, values in layers.items()
    ]


def read_hdf5(name: str, path: Path, root: h5py.File, layer: str) -> tuple[str, list[Matrix]]:
    """The format's name and its matrices. Content decides, as .h5 is used for all three."""
    require_self_contained(name, root)
    if "obs" in root and "var" in root:
        return ANNDATA, read_h5ad(name, path, root)
    if "row_attrs" in root:
        return LOOM, _loom(name, root)
    groups = _cell_ranger_groups(root)
    if not groups:
        raise InputError(
            name,
            "is an HDF5 file, but not AnnData, Loom or a Cell Ranger matrix",
            "Give the count matrix, such as filtered_feature_bc_matrix.h5",
        )
    by_genome = {genome: _cell_ranger(name, group) for genome, group in groups.items()}
    matrix = one_or_all_genomes(name, by_genome, layer)
    return CELL_RANGER, [replace(matrix, capture=_capture(root))]
