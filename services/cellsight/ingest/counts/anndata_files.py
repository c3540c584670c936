"""Reads AnnData as .h5ad, as .zarr or from memory."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import pandas as pd

from cellsight.core import limits
from cellsight.core.arrays import Array
from cellsight.core.errors import InputError, examples
from cellsight.ingest.counts.chunks import Chunks, any_array, sliced_rows, sparse_rows, transposed
from cellsight.ingest.counts.matrix import Matrix, listed, require_size, text_array


def _stored_names(frame: Any) -> Any:
    """The array of a stored table's index. Newer anndata keeps text in a group, beside a mask."""
    index = frame[frame.attrs["_index"]]
    if hasattr(index, "shape"):
        return index
    return index["values"] if "values" in index else anndata.io.read_elem(index)


def _read_table(frame: Any, skipped: list[str]) -> tuple[Array, pd.DataFrame]:
    """A stored table's names and columns. One that can't be read is added to ``skipped``."""
    columns = {}
    for title in frame.attrs["column-order"]:
        try:
            columns[title] = anndata.io.read_elem(frame[title])
        except Exception:  # anndata has no public type for an encoding that it doesn't know.
            skipped.append(title)
    return text_array(_stored_names(frame)), pd.DataFrame(columns)


def _read_features(frame: Any, skipped: list[str]) -> pd.DataFrame:
    names, columns = _read_table(frame, skipped)
    return columns.reindex(range(len(names))).set_axis(names.tolist())


def _stored_chunks(name: str, where: str, values: Any, n_cells: int, n_genes: int) -> Chunks:
    is_dense = hasattr(values, "shape")
    shape = tuple(map(int, values.shape if is_dense else values.attrs["shape"]))
    if shape != (n_cells, n_genes):
        raise ValueError(f"{where} is {shape}, for {n_cells} cells and {n_genes} genes")
    require_size(name, n_cells, n_genes, n_cells * n_genes if is_dense else values["data"].shape[0])
    if is_dense:
        return sliced_rows(values)
    if values.attrs["encoding-type"] == "csr_matrix":
        return sparse_rows(values, n_genes)
    return transposed(sparse_rows(values, n_cells), n_cells, n_genes)


def _is_present(element: Any) -> bool:
    return element is not None and element.attrs.get("encoding-type") != "null"


def _read_embedding(name: str, element: Any) -> Any:
    values = element if hasattr(element, "shape") else element.get("data")
    n_values = getattr(values, "size", 0)
    limits.require_at_most(name, n_values, limits.VALUES_IN_MEMORY, "values in one of its obsm")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return anndata.io.read_elem(element)


def _stored_obsm(name: str, root: Any) -> dict[str, Callable[[], Any]]:
    keys = sorted(root.get("obsm", []))
    return {key: partial(_read_embedding, name, root["obsm"][key]) for key in keys}


def read_zarr(name: str, path: Path) -> list[Matrix]:
    """An AnnData, or the one table of a SpatialData."""
    import zarr

    root: Any = zarr.open_group(path, mode="r")
    if "obs" in root:
        return read_store(name, root)
    tables = sorted(root["tables"].group_keys()) if "tables" in root else []
    if len(tables) == 1:
        return read_store(name, root["tables"][tables[0]])
    if tables:
        remedy = f"Give one of {listed(f'{name}/tables/{table}' for table in tables)}"
        raise InputError(name, f"is a SpatialData with {len(tables)} tables", remedy)
    raise InputError(name, "is a Zarr store, but holds no AnnData", "Give the AnnData's own folder")


def read_store(name: str, root: Any) -> list[Matrix]:
    """X, ``.raw`` and each layer of an open HDF5 or Zarr group, with no values read yet."""
    require_size(name, _stored_names(root["obs"]).shape[0], _stored_names(root["var"]).shape[0])
    skipped: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        barcodes, attributes = _read_table(root["obs"], skipped)
        genes = _read_features(root["var"], skipped)
        found = [("X", root.get("X"), genes)]
        if _is_present(root.get("raw")) and "X" in root["raw"]:
            found.append(("raw", root["raw"]["X"], _read_features(root["raw"]["var"], skipped)))
    found += [(layer, root["layers"][layer], genes) for layer in sorted(root.get("layers", []))]
    warning = f"{name} has columns that this anndata can't read: {examples(skipped, 10)}. They are left out."
    return [
        Matrix(
            where,
            barcodes,
            features,
            _stored_chunks(name, where, values, len(barcodes), len(features)),
            attributes=attributes,
            obsm=_stored_obsm(name, root),
            warnings=(warning,) if skipped else (),
        )
        for where, values, features in found
        if _is_present(values)
    ]


def _loaded(table: Any) -> pd.DataFrame:
    """``obs`` or ``var``, which anndata's lazy reader leaves on disk."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def _matrices_of(data: anndata.AnnData) -> list[Matrix]:
    genes = _loaded(data.var)
    found = [("X", data.X, genes)]
    if data.raw is not None:
        found.append(("raw", data.raw.X, _loaded(data.raw.var)))
    # The newest anndata also lists X among the layers, under None.
    found += [(layer, data.layers[layer], genes) for layer in data.layers if layer is not None]
    barcodes = text_array(data.obs_names)
    attributes = _loaded(data.obs).reset_index(drop=True)
    obsm = {key: partial(data.obsm.__getitem__, key) for key in sorted(data.obsm)}
    return [
        Matrix(where, barcodes, features, any_array(values), attributes=attributes, obsm=obsm)
        for where, values, features in found
        if values is not None
    ]


def read_in_memory(data: anndata.AnnData) -> list[Matrix]:
    """The matrices of a caller's AnnData, whose values may still be on disk or not yet computed."""
    if not isinstance(data, anndata.AnnData):
        raise InputError(
            "adata",
            f"is a {type(data).__name__}, not an AnnData",
            "Give anndata.AnnData(table) for a table of cells by genes, or use cellsight.run for a file",
        )
    matrices = _matrices_of(data)
    if matrices and matrices[0].names_genes_as_cells():
        raise InputError("adata", "has genes as its rows, and needs cells there", "Give adata.T")
    return matrices


def read_h5ad(name: str, path: Path, root: Any) -> list[Matrix]:
    if "encoding-type" in root.attrs:
        return read_store(name, root)
    # Before anndata 0.8 the layout changed often, and only anndata itself knows every version.
    sizes: list[int] = []
    root.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
    limits.require_at_most(name, max(sizes), limits.VALUES_IN_MEMORY, "values in an old encoding")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _matrices_of(anndata.read_h5ad(path))
