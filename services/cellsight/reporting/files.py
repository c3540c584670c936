"""Writes the small result files: the CSV and JSON ones, and the pseudobulks."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.runs import outputs
from cellsight.runs.artifacts.analysis import Analysis, Pseudobulk

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _without_formulas(column: "pd.Series[Any]") -> "pd.Series[Any]":
    risky = [text for text in column.unique() if str(text).startswith(_FORMULA_STARTS)]
    return column.mask(column.isin(risky), "'" + column.astype(str)) if risky else column


def _formatted(column: "pd.Series[float]") -> "pd.Series[str]":
    """Rounded numbers repeat, and pandas would format every one of them in Python."""
    codes, numbers = pd.factorize(column)
    # NaN has the code -1, and so takes the blank at the end.
    texts = np.array([*(f"{number:.10g}" for number in numbers.tolist()), ""], object)
    return pd.Series(texts[codes], column.index, dtype=object)


def write_csv(path: Path | TextIO, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.copy(deep=False)
    for name, column in table.items():
        if pd.api.types.is_string_dtype(column.dtype):
            safe[name] = _without_formulas(column)
        elif column.dtype.kind == "f":
            safe[name] = _formatted(column)
    safe.to_csv(path, index=False, lineterminator="\n")


def as_json(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_bytes(as_json(content))


def _write_pseudobulk(path: Path, pseudobulk: Pseudobulk) -> None:
    """Genes are named as in differential.csv, in the column ``gene`` even where two share a name."""
    # It takes a second to import, which a run without --compare is spared.
    import anndata

    names = anndata.utils.make_index_unique(pd.Index(pseudobulk.genes["gene"]).rename(None))
    # HDF5 would take a slash in a title for a folder.
    units = pseudobulk.units.rename(index=str, columns=lambda title: title.replace("/", "_"))
    genes = pseudobulk.genes.set_axis(names)
    anndata.AnnData(sparse.csr_matrix(pseudobulk.counts), units, genes).write_h5ad(path)


def write_analysis(folder: Path, analysis: Analysis) -> None:
    if analysis.pseudobulk:
        _write_pseudobulk(folder / outputs.PSEUDOBULK, analysis.pseudobulk)
    tables = {
        outputs.MARKERS: analysis.markers,
        outputs.DIFFERENTIAL: analysis.differential,
        outputs.COMPOSITION: analysis.composition,
        outputs.SAMPLES: analysis.samples,
    }
    for name, table in tables.items():
        if table is not None:
            write_csv(folder / name, table)
