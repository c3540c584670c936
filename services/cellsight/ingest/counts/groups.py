"""Puts finished runs side by side on the genes that they share, with their labels as they are."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Bools, Ints
from cellsight.core.errors import InputError, examples
from cellsight.core.gene_match import match_genes
from cellsight.core.notes import Notes
from cellsight.ingest.counts.anndata_files import read_store
from cellsight.ingest.counts.features import describe_features
from cellsight.ingest.counts.group_records import note_members
from cellsight.ingest.counts.matrix import Matrix
from cellsight.runs.artifacts.cells import CELLS, USER_COLUMNS
from cellsight.runs.artifacts.counts import OBS, write_shards
from cellsight.runs.artifacts.tables import write_table
from cellsight.runs.columns import COLUMN_NAMES
from cellsight.runs.conditions import MEMBER

_FEWEST_SHARED_GENES = 10


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """Undoes what .h5ad does to columns: categories become text, and nullable integers floats."""
    texts = {
        title: column.astype(object).where(column.notna(), "")
        for title, column in table.select_dtypes("category").items()
    }
    return table.assign(**texts).astype(dict.fromkeys(table.select_dtypes("Int64"), float))


def _is_kept(matrix: Matrix) -> Bools:
    """(rows,): a raw matrix's empty droplets, which can be millions, stay in its own results only."""
    return np.asarray(matrix.cells["qc"] != "empty_droplet")


def _kept_chunks(matrix: Matrix, cells_per_shard: int) -> Iterator[sparse.csr_array]:
    is_kept = _is_kept(matrix)
    if is_kept.all():
        yield from matrix.chunks(cells_per_shard)
        return
    start = 0
    pieces = []
    for chunk in matrix.chunks(cells_per_shard):
        pieces.append(chunk[is_kept[start : start + chunk.shape[0]]])
        start += chunk.shape[0]
    cells = sparse.vstack(pieces, format="csr")
    for start in range(0, cells.shape[0], cells_per_shard):
        yield cells[start : start + cells_per_shard]


def _shards_on(
    shared: Ints, matrix: Matrix, gene_of: Ints, cells_per_shard: int
) -> Iterator[sparse.csr_array]:
    """A member's counts of the ``shared`` genes. ``gene_of`` (features,) is each feature's gene."""
    chunks = _kept_chunks(matrix, cells_per_shard)
    if np.array_equal(gene_of, shared):
        yield from chunks
        return
    features = np.flatnonzero(np.isin(gene_of, shared))
    places = features, np.searchsorted(shared, gene_of[features])
    # Features that are one gene are summed.
    onto_shared = sparse.csr_array(
        (np.ones(len(features), np.float32), places), (len(gene_of), len(shared))
    )
    for chunk in chunks:
        yield (chunk @ onto_shared).sorted_indices()


def _merge_counts(
    members: Mapping[str, Matrix], folder: Path, notes: Notes, cells_per_shard: int
) -> pd.DataFrame:
    """Write the shards, under the first member's gene names. Returns the libraries' metrics."""
    features = [describe_features(matrix.features, Notes()) for matrix in members.values()]
    genes = features[0]
    genes_of = [match_genes(own, genes) for own in features]
    shared = np.flatnonzero(np.all([np.isin(genes.index, own) for own in genes_of], axis=0))
    if len(shared) < _FEWEST_SHARED_GENES:
        raise InputError(
            examples(members),
            "share almost no genes",
            "Group samples of one species, with one kind of gene name",
        )
    notes.decisions["shared_genes"] = len(shared)
    most_genes = max(map(len, features))
    if len(shared) < most_genes / 2:
        notes.warnings.append(
            f"The samples share only {len(shared):,} of up to {most_genes:,} genes, "
            "and the group is analysed on those."
        )
    shards = (
        shard
        for matrix, gene_of in zip(members.values(), genes_of, strict=True)
        for shard in _shards_on(shared, matrix, gene_of, cells_per_shard)
    )
    return write_shards(folder, shards, genes.iloc[shared].reset_index(drop=True))


def _write_cells(members: Mapping[str, Matrix], folder: Path) -> "pd.Series[str]":
    """Write the results and the user's columns of all members. Returns the cells' ids."""
    tables = []
    for name, matrix in members.items():
        own = _plain(matrix.cells[_is_kept(matrix)])
        tables.append(own.assign(cell_id=f"{name}:" + own.index))
    table = pd.concat(tables, ignore_index=True)
    cells = table.filter(COLUMN_NAMES).drop(columns="pseudotime", errors="ignore")
    # Sites of several chips have no one map.
    cells = cells.assign(row=np.nan, col=np.nan, votes="", matrix_row=table.index)
    cells[MEMBER] = np.repeat(list(members), [len(own) for own in tables])
    write_table(folder / CELLS, cells)
    write_table(folder / USER_COLUMNS, table.drop(columns=list(COLUMN_NAMES), errors="ignore"))
    return table["cell_id"]


def merge_results(
    members: Mapping[str, Path], folder: Path, notes: Notes, cells_per_shard: int
) -> int:
    """Write a canonical matrix and the table of cells into ``folder``. Returns the number of shards."""
    notes.decisions["format"] = "results of several samples"
    notes.decisions["samples"] = list(members)
    with ExitStack() as files:
        roots = {name: files.enter_context(h5py.File(path)) for name, path in members.items()}
        note_members(roots, notes)
        matrices = {name: read_store(name, root)[0] for name, root in roots.items()}
        libraries = _merge_counts(matrices, folder, notes, cells_per_shard)
    write_table(folder / OBS, libraries.assign(cell_id=_write_cells(matrices, folder)))
    return int(libraries["shard"].max()) + 1
