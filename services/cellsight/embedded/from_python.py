"""Gives a run what a Python program holds in memory, as files that last as long as the run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellsight.core.digests import digest_of
from cellsight.core.errors import writing
from cellsight.core.names import unique_names
from cellsight.models.format import built_in_names
from cellsight.runs.options import MODEL_OPTIONS, PATH_OPTIONS
from cellsight.runs.sheets import column_key
from cellsight.runs.sources import RUN_STATE

if TYPE_CHECKING:
    from anndata import AnnData


@contextmanager
def _kept_for_a_run(out: Path, identity: str, name: str) -> Iterator[Path]:
    """Yields a path within ``out`` that is the same for the same ``identity``.

    A folder takes changed content from the path that it had before, and refuses another sample's.
    """
    out = out.expanduser().absolute()
    folder = out / RUN_STATE / "given" / identity
    made_here = [parent for parent in folder.parents if not parent.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder / name
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        for parent in made_here:
            # Those that hold results by now stay.
            with suppress(OSError):
                parent.rmdir()


def _storable_column(column: "pd.Series[Any]") -> Any:
    """HDF5 takes numbers and text, but neither dates nor a mix."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    values = column.astype(object)
    return pd.Categorical(values.where(values.isna(), values.map(str)))


def _storable(frame: Any) -> pd.DataFrame:
    """``frame`` may still be on disk, where anndata's lazy reader leaves ``obs`` and ``var``."""
    table = frame if isinstance(frame, pd.DataFrame) else frame.to_memory()
    # A slash would start a folder within the file.
    titles = unique_names([str(title).replace("/", "_") for title in table])
    columns = [_storable_column(column) for _, column in table.items()]
    index = pd.Index(table.index.astype(str).to_numpy(object))
    return pd.DataFrame(dict(zip(titles, columns, strict=True)), index)


def _write_counts(adata: "AnnData", path: Path) -> None:
    """Writes only what a run reads. `write_h5ad` would also change the caller's columns."""
    import h5py
    from anndata.io import write_elem

    parts: dict[str, Any] = {"obs": _storable(adata.obs), "var": _storable(adata.var)}
    if adata.X is not None:
        parts["X"] = adata.X
    parts["layers"] = {name: layer for name, layer in adata.layers.items() if name is not None}
    parts["obsm"] = {
        name: _storable(values) if isinstance(values, pd.DataFrame) else values
        for name, values in adata.obsm.items()
    }
    if adata.raw is not None:
        parts["raw"] = {"X": adata.raw.X, "var": _storable(adata.raw.var)}
    with h5py.File(path, "w") as file:
        file.attrs["encoding-type"] = "anndata"
        for name, part in parts.items():
            write_elem(file, name, part)


@contextmanager
def counts_file(adata: "AnnData", out: Path) -> Iterator[Path]:
    """Yields ``adata`` as an .h5ad file. It stays the same sample while its cells' names do."""
    from cellsight.ingest.counts.anndata_files import read_in_memory

    # This refuses what is no AnnData, or has its genes as rows.
    read_in_memory(adata)
    with _kept_for_a_run(out, digest_of("\n".join(adata.obs_names)), "adata.h5ad") as path:
        with writing(out):
            _write_counts(adata, path)
        yield path


def _from_working_directory(option: str, value: object) -> object:
    if not isinstance(value, str | Path) or not value:
        return value
    path = Path(value).expanduser()
    is_a_name = option in MODEL_OPTIONS and (value in built_in_names() or not path.exists())
    return value if is_a_name else path.absolute()


@contextmanager
def sheet_file(sheet: pd.DataFrame, out: Path) -> Iterator[Path]:
    """Yields ``sheet`` as a file. Its paths are relative to the working directory."""
    has_named_rows = any(name is not None and name not in sheet for name in sheet.index.names)
    # Whole numbers with gaps are floats in pandas, and a donor 1 must not become 1.0.
    table = sheet.reset_index(drop=not has_named_rows).convert_dtypes()
    for title in table:
        option = column_key(str(title))
        if option in (*PATH_OPTIONS, *MODEL_OPTIONS):
            table[title] = [_from_working_directory(option, value) for value in table[title]]
    with _kept_for_a_run(out, "sheet", "samplesheet.tsv") as path:
        with writing(out):
            table.to_csv(path, sep="\t", index=False)
        yield path
