"""Writes cells.h5ad: the counts with their results, laid out as scanpy expects them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata.io import write_elem
from scipy import sparse

from cellsight.core.arrays import Ints
from cellsight.core.hdf5 import create_hdf5
from cellsight.core.names import unique_names
from cellsight.reporting.gathered import Results
from cellsight.reporting.h5ad_counts import write_counts
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.record_notes import CARD_IN_UNS, RECORD_IN_UNS


def _plain_index(names: Iterable[str]) -> pd.Index:
    """Of objects. pandas' own text type would be stored in a form that R and older readers lack."""
    return pd.Index(names, dtype=object)


def _as_categories(column: "pd.Series[Any]") -> pd.Categorical:
    """Blanks become missing values."""
    codes, texts = pd.factorize(column, sort=True)
    categories = _plain_index([str(text) for text in texts])
    values = pd.Categorical.from_codes(codes, categories)
    if "" in categories:
        return values.set_categories(categories.drop(""))
    return values


def _stored_values(column: "pd.Series[Any]") -> Any:
    if pd.api.types.is_string_dtype(column.dtype):
        return _as_categories(column)
    # CELLxGENE's viewer refuses a file that has pandas' nullable integers.
    if isinstance(column.dtype, pd.Int64Dtype):
        return (
            column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy(np.int64)
        )
    return column.array


def _hdf5_title(title: object) -> str:
    """A slash would make an HDF5 group, and AnnData keeps _index for itself."""
    return f"column{title}" if title in ("_index", "", ".") else str(title).replace("/", "_")


def _for_hdf5(table: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    titles = unique_names([_hdf5_title(title) for title in table.columns])
    columns = [_stored_values(column) for _, column in table.items()]
    return pd.DataFrame(dict(zip(titles, columns, strict=True)), index, copy=False)


def _obs(results: pd.DataFrame, user_columns: pd.DataFrame, cell_ids: pd.Index) -> pd.DataFrame:
    """The input's column of a result's name gets ``input_``."""
    theirs = user_columns.rename(columns={title: f"input_{title}" for title in results})
    obs = _for_hdf5(pd.concat([results.drop(columns="cell_id"), theirs], axis=1), cell_ids)
    obs.insert(0, "cell_id", pd.Series(cell_ids, cell_ids, dtype=object))
    return obs


def _var(genes: pd.DataFrame) -> pd.DataFrame:
    names = _plain_index(unique_names(list(genes["name"])))
    var = genes.drop(columns="name").rename(columns={"id": "gene_ids"}).set_axis(names)
    return var.astype(dict.fromkeys(var.columns.drop("is_gene"), object))


def _scanpy_parts(analysis: Analysis) -> dict[str, dict[str, Any]]:
    """``obsm``, ``obsp`` and ``uns``, under the keys that scanpy's own steps would use."""
    embeddings = {
        "X_pca": analysis.components,
        "X_pca_harmony": analysis.integrated,
        "X_umap": analysis.umap,
    }
    obsm = {key: values for key, values in embeddings.items() if values is not None}
    if analysis.graph is None:
        return {"obsm": obsm, "obsp": {}, "uns": {}}
    graph_of = "X_pca" if analysis.integrated is None else "X_pca_harmony"
    uns = {"neighbors": analysis.graph.uns(graph_of)}
    return {"obsm": obsm, "obsp": analysis.graph.obsp, "uns": uns}


def _in_order(counts: StoredCounts, library: Ints) -> Iterator[sparse.csr_array]:
    if np.array_equal(library, np.arange(len(counts.obs))):
        yield from counts.chunks()
        return
    # Only a chip's rows are reordered, and a chip is small. A site with no library gets zeros.
    nothing = sparse.csr_array((1, len(counts.genes)), dtype=np.float32)
    yield sparse.vstack([*counts.chunks(), nothing], format="csr")[library]


def write_h5ad(
    path: Path, run: Results, analysis: Analysis, shown: pd.DataFrame, record: Mapping[str, Any]
) -> None:
    """``shown`` is the public columns of ``analysis.table``. The run must have counts."""
    counts = run.counts
    assert counts is not None
    table = analysis.table
    cell_ids = _plain_index(table["cell_id"].to_numpy(object))
    parts = _scanpy_parts(analysis)
    parts["obsm"] |= {key: _for_hdf5(frame, cell_ids) for key, frame in run.obsm.items()}
    # Without its timings, the same run gives the same file.
    lasting = {key: value for key, value in record.items() if key not in ("status", "timings")}
    # As JSON, because HDF5 can hold neither a list of records nor a name with a slash.
    parts["uns"][RECORD_IN_UNS] = json.dumps(lasting)
    if run.card:
        parts["uns"][CARD_IN_UNS] = run.card.model_dump_json()

    with create_hdf5(path) as root:
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        rows = _in_order(counts, table["matrix_row"].to_numpy())
        write_counts(
            root, rows, (len(table), len(counts.genes)), compress=run.work.runtime.compresses
        )
        write_elem(root, "obs", _obs(shown, run.columns, cell_ids))
        write_elem(root, "var", _var(counts.genes))
        for key in ("obsm", "obsp", "uns", "layers", "varm", "varp"):
            write_elem(root, key, parts.get(key, {}))
