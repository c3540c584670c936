"""Writes cells.h5ad: the counts with their results, laid out as scanpy expects them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from scipy import sparse

from cellsight.core.arrays import Bools, Ints
from cellsight.core.hdf5 import create_hdf5
from cellsight.core.names import unique_names
from cellsight.reporting.empty_droplets import AllBarcodes, all_barcodes
from cellsight.reporting.gathered import Results
from cellsight.reporting.h5ad_counts import write_counts
from cellsight.reporting.h5ad_rows import GZIP, make_frame, write_names, write_spread
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.counts import ANTIBODIES, StoredCounts
from cellsight.runs.record_notes import CARD_IN_UNS, RECORD_IN_UNS

_TAG_TYPE = re.compile(r"multiplex|hto|cmo|hash", re.IGNORECASE)
# These parts of the record would give the same cells another file, or aren't known yet.
_NOT_OF_THE_CELLS = ("status", "timings", "findings")


@dataclass(frozen=True)
class _Rows:
    """The file's rows: those of the results, and an unfiltered input's ``barcodes`` around them.

    ``matrix_rows`` (results,) is each one's row in the stored counts, or -1 for a site without any.
    """

    counts: StoredCounts
    matrix_rows: Ints
    barcodes: AllBarcodes | None

    def __len__(self) -> int:
        return self.barcodes.n_rows if self.barcodes else len(self.matrix_rows)

    @property
    def of_results(self) -> Ints:
        return self.barcodes.positions if self.barcodes else np.arange(len(self))

    @property
    def are_reordered(self) -> bool:
        """Only a chip's are, and a chip is small."""
        return not np.array_equal(self.matrix_rows, np.arange(len(self.counts.obs)))

    def in_order(self, values: Any) -> Any:
        """Put a table or an array of the input's rows in the file's order."""
        if not self.are_reordered:
            return values
        if isinstance(values, pd.DataFrame):
            return values.reindex(self.matrix_rows)
        if sparse.issparse(values):
            nothing = sparse.csr_array((1, values.shape[1]), dtype=values.dtype)
            return sparse.vstack([values, nothing], format="csr")[self.matrix_rows]
        return np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[self.matrix_rows]

    def count_chunks(self) -> Iterator[sparse.csr_array]:
        if self.barcodes:
            return self.counts.barcode_chunks(self.barcodes.barcodes)
        if self.are_reordered:
            return iter([self.in_order(sparse.vstack(list(self.counts.chunks()), format="csr"))])
        return self.counts.chunks()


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
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _hdf5_title(title: object) -> str:
    """A slash would make an HDF5 group, and AnnData keeps _index for itself."""
    return f"column{title}" if title in ("_index", "", ".") else str(title).replace("/", "_")


def _hdf5_titles(titles: Iterable[object]) -> list[str]:
    return unique_names([_hdf5_title(title) for title in titles])


def _write_obs(
    root: h5py.File, shown: pd.DataFrame, own: pd.DataFrame, rows: _Rows
) -> h5py.Dataset:
    """Return the rows' names. The user's ``own`` column of a result's name gets ``input_``."""
    obs = root.create_group("obs")
    blocks = rows.barcodes.barcodes.name_blocks() if rows.barcodes else [shown["cell_id"].tolist()]
    names = write_names(obs, blocks, len(rows))
    theirs = own.rename(columns={title: f"input_{title}" for title in shown})
    columns = [*shown.items(), *theirs.items()]
    titles = _hdf5_titles(title for title, _ in columns)
    make_frame(obs, names, titles)
    for key, (title, column) in zip(titles, columns, strict=True):
        if key == "cell_id":
            obs[key] = names
        elif rows.barcodes:
            values = rows.barcodes.full_column(title, _stored_values(column))
            write_elem(obs, key, values, dataset_kwargs=GZIP)
            # Millions of rows are not to be held while the next column is made.
            del values
        else:
            write_elem(obs, key, _stored_values(column))
    return names


def _var(genes: pd.DataFrame) -> pd.DataFrame:
    names = _plain_index(unique_names(list(genes["name"])))
    var = genes.drop(columns="name").rename(columns={"id": "gene_ids"}).set_axis(names)
    if var["is_gene"].all():
        var = var.drop(columns=["feature_type", "set_aside"])
    return var.astype(dict.fromkeys(var.columns.drop("is_gene"), object))


def _write_x(root: h5py.File, rows: _Rows, is_antibody: Bools) -> sparse.csc_array:
    """Write all features but the antibodies and tags, whose counts (rows, those) are returned."""
    antibodies = [sparse.csr_array((0, is_antibody.sum()), dtype=np.float32)]

    def without_antibodies() -> Iterator[sparse.csr_array]:
        for chunk in rows.count_chunks():
            antibodies.append(chunk[:, is_antibody])
            yield chunk[:, ~is_antibody]

    chunks = without_antibodies() if is_antibody.any() else rows.count_chunks()
    write_counts(root, chunks, (len(rows), int((~is_antibody).sum())))
    return sparse.vstack(antibodies, format="csr").tocsc()


def _write_antibodies(
    obsm: h5py.Group, names: h5py.Dataset, features: pd.DataFrame, counts: sparse.csc_array
) -> None:
    """They have tables of their own, as scanpy would normalise them with the genes in ``X``."""
    keys = np.array(
        ["tags" if _TAG_TYPE.match(t) else "antibodies" for t in features["feature_type"]]
    )
    for key in np.unique(keys).tolist():
        columns = np.flatnonzero(keys == key)
        titles = _hdf5_titles(features["name"].iloc[columns])
        frame = make_frame(obsm.create_group(key), names, titles)
        for title, column in zip(titles, columns, strict=True):
            own = slice(*counts.indptr[column : column + 2])
            write_spread(frame, title, counts.data[own], counts.indices[own], len(names), fill=0)


def _write_result_obsm(
    obsm: h5py.Group, names: h5py.Dataset, run: Results, analysis: Analysis, rows: _Rows
) -> None:
    """The embeddings have the keys that scanpy's own steps would use."""
    embeddings = {
        "X_pca": analysis.components,
        "X_pca_harmony": analysis.integrated,
        "X_umap": analysis.umap,
    }
    for key, values in embeddings.items():
        if values is not None:
            write_spread(obsm, key, values, rows.of_results, len(rows))
    for key, table in run.obsm.items():
        titles = _hdf5_titles(table.columns)
        frame = make_frame(obsm.create_group(key), names, titles)
        for title, (_, column) in zip(titles, table.items(), strict=True):
            write_spread(frame, title, column.to_numpy(), rows.of_results, len(rows))


def _write_input_obsm(obsm: h5py.Group, names: h5py.Dataset, rows: _Rows) -> None:
    """One that has the key of a result gets ``input_``, as a column does."""
    for given_key, stored in rows.counts.input_obsm():
        key = _hdf5_title(given_key)
        while key in obsm:
            key = f"input_{key}"
        values = rows.in_order(stored)
        if isinstance(values, pd.DataFrame):
            titles = _hdf5_titles(values.columns)
            frame = make_frame(obsm.create_group(key), names, titles)
            for title, (_, column) in zip(titles, values.items(), strict=True):
                write_elem(frame, title, _stored_values(column))
        else:
            write_elem(obsm, key, values)


def _spread_graph(graph: Any, rows: _Rows) -> Any:
    if not rows.barcodes:
        return graph
    edges = graph.tocoo()
    entries = edges.data, (rows.of_results[edges.row], rows.of_results[edges.col])
    return sparse.csr_matrix(entries, (len(rows), len(rows)))


def _uns(run: Results, analysis: Analysis, record: Mapping[str, Any]) -> dict[str, Any]:
    lasting = {key: value for key, value in record.items() if key not in _NOT_OF_THE_CELLS}
    # As JSON, because HDF5 can hold neither a list of records nor a name with a slash.
    uns: dict[str, Any] = {RECORD_IN_UNS: json.dumps(lasting)}
    if run.card:
        uns[CARD_IN_UNS] = run.card.model_dump_json()
    if analysis.graph:
        graph_of = "X_pca" if analysis.integrated is None else "X_pca_harmony"
        uns["neighbors"] = analysis.graph.uns(graph_of)
    return uns


def write_h5ad(
    path: Path, run: Results, analysis: Analysis, shown: pd.DataFrame, record: Mapping[str, Any]
) -> None:
    """``shown`` is the public columns of ``analysis.table``. The run must have counts."""
    counts = run.counts
    assert counts is not None
    barcodes = all_barcodes(shown, counts, record["sample"])
    rows = _Rows(counts, analysis.table["matrix_row"].to_numpy(), barcodes)
    is_antibody = (counts.genes["set_aside"] == ANTIBODIES).to_numpy()
    graphs = analysis.graph.obsp if analysis.graph else {}

    with create_hdf5(path) as root:
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        antibodies = _write_x(root, rows, is_antibody)
        names = _write_obs(root, shown, run.columns, rows)
        write_elem(root, "var", _var(counts.genes[~is_antibody]), dataset_kwargs=GZIP)
        for key in ("obsm", "layers", "varm", "varp"):
            write_elem(root, key, {})
        _write_antibodies(root["obsm"], names, counts.genes[is_antibody], antibodies)
        _write_result_obsm(root["obsm"], names, run, analysis, rows)
        _write_input_obsm(root["obsm"], names, rows)
        obsp = {key: _spread_graph(graph, rows) for key, graph in graphs.items()}
        write_elem(root, "obsp", obsp, dataset_kwargs=GZIP if barcodes else {})
        write_elem(root, "uns", _uns(run, analysis, record))
