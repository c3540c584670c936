"""From any count file to the canonical matrix, with a record of what was decided on the way.

The steps are `open_counts`, `choose_matrix`, and then `store_counts` or `count_chunks`.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core import limits
from cellsight.core.arrays import Array, Ints
from cellsight.core.errors import InputError, reading
from cellsight.core.genes import MIXED, is_mitochondrial
from cellsight.core.notes import Notes
from cellsight.ingest.counts import rows
from cellsight.ingest.counts.choice import choose_matrix, count_chunks
from cellsight.ingest.counts.chunks import any_array
from cellsight.ingest.counts.droplets import Droplets, sort_droplets, soups_beside
from cellsight.ingest.counts.features import note_set_aside
from cellsight.ingest.counts.formats import open_counts
from cellsight.ingest.counts.lanes import barcode_lanes
from cellsight.ingest.counts.matrix import Filtering, Matrix, named, text_array
from cellsight.ingest.counts.scale import FRACTIONAL, Kind, Scale
from cellsight.runs.artifacts.barcodes import write_barcodes
from cellsight.runs.artifacts.counts import (
    ATTRIBUTES,
    OBS,
    POSITION,
    CountFacts,
    read_written,
    write_cell_shards,
    write_shards,
)
from cellsight.runs.artifacts.embeddings import is_storable, write_embeddings
from cellsight.runs.artifacts.soup import Soup, write_soups
from cellsight.runs.artifacts.tables import write_table
from cellsight.runs.workspace import Workspace

__all__ = ["choose_matrix", "count_chunks", "open_counts", "store_counts", "store_fastq_counts"]

# Empty droplets cost next to nothing, so a shard takes many more of them than of cells.
_SHARD_FACTOR = 64
_MOST_VALUES_IN_A_DROPLET = 20
_MOST_VALUES_IN_A_SHARD = 16_000_000


def _taken_together(waiting: list[sparse.csr_array]) -> sparse.csr_array:
    """Empties ``waiting``, so that a shard is not held twice while it is written."""
    shard = waiting[0] if len(waiting) == 1 else sparse.vstack(waiting, format="csr")
    waiting.clear()
    return shard


def _as_shards(chunks: Iterable[sparse.csr_array], n_cells: int) -> Iterator[sparse.csr_array]:
    waiting: list[sparse.csr_array] = []
    n_rows = n_values = 0
    for chunk in chunks:
        waiting.append(chunk)
        n_rows += chunk.shape[0]
        n_values += chunk.nnz
        mostly_empty = n_values < _MOST_VALUES_IN_A_DROPLET * n_rows
        is_full = n_rows >= n_cells * (_SHARD_FACTOR if mostly_empty else 1)
        # Chunks are shorter than asked for where they hold as many values as memory should.
        if is_full or n_values >= _MOST_VALUES_IN_A_SHARD:
            yield _taken_together(waiting)
            n_rows = n_values = 0
    if waiting:
        yield _taken_together(waiting)


def _plain_attributes(attributes: pd.DataFrame) -> pd.DataFrame:
    """Tables keep only NumPy's numbers as numbers, so pandas' nullable ones become those."""
    columns = {}
    for title, column in attributes.items():
        is_nullable = not isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
        columns[str(title)] = column.astype(float) if is_nullable else column
    return pd.DataFrame(columns)


def _note_input(name: str, matrix: Matrix, scale: Scale, notes: Notes) -> None:
    genes, about_genes = matrix.described
    notes.decisions |= {
        "name": name,
        "matrix": matrix.where,
        "scale": scale.description,
        "is_counts": scale.kind != Kind.RELATIVE,
        "orientation": matrix.orientation,
        **about_genes.decisions,
        "mitochondrial_genes": int((is_mitochondrial(genes) & genes["is_gene"]).sum()),
    }
    notes.warnings += [*matrix.warnings, *about_genes.warnings]
    note_set_aside(notes, matrix.set_aside)
    if matrix.genome:
        notes.decisions["genome"] = matrix.genome
    if rows.UNDETERMINED in matrix.set_aside:
        notes.decisions["undetermined_reads_set_aside"] = matrix.set_aside[rows.UNDETERMINED]
    if scale.kind == Kind.RELATIVE:
        notes.decisions["umis"] = False
        notes.warnings.append(
            f"{name} holds {scale.description}. Cells are labelled, but n_counts is no depth, and "
            "doublets and differences between conditions can't be assessed. Give counts for those."
        )


def _stored_genes(matrix: Matrix) -> pd.DataFrame:
    """The columns that later stages need, and that cells.h5ad shows."""
    genes, notes = matrix.described
    columns = ["name", "symbol", "id", "is_gene"]
    if (genes["name"] != genes["input_name"]).any():
        columns.append("input_name")
    if notes.decisions["species"] == MIXED or matrix.genome:
        columns += ["genome", "species"]
    if not genes["is_gene"].all():
        columns += ["feature_type", "set_aside"]
    return genes[columns]


def _lanes(matrix: Matrix) -> pd.Categorical:
    if len(matrix.origins):
        return pd.Categorical(matrix.origins["lane"])
    return barcode_lanes(matrix.barcodes)


def _may_have_empty_droplets(matrix: Matrix, scale: Scale) -> bool:
    """A chip has none, as its empty sites are judged otherwise."""
    if matrix.capture.filtering == Filtering.FILTERED or scale.kind == Kind.RELATIVE:
        return False
    is_small = len(matrix.barcodes) <= limits.SITES
    return not (is_small and rows.chip_sites(matrix.barcodes.tolist())["row"].notna().any())


def _note_lanes(
    lanes: pd.Categorical, soups: dict[str, Soup], facts: CountFacts, notes: Notes
) -> None:
    found = {
        "lanes": list(lanes.categories) if len(lanes.categories) > 1 else None,
        "chemistry": facts.chemistry,
        "empty_droplets": facts.n_empty_droplets,
        "ambient_share": {lane: soup.ambient_share for lane, soup in soups.items()},
    }
    notes.decisions |= {key: value for key, value in found.items() if value}


def _compact(metrics: pd.DataFrame, lanes: pd.Categorical) -> pd.DataFrame:
    """Single precision holds an empty droplet's few counts, and halves what reporting must load."""
    types = {"shard": np.int32, "n_counts": np.float32, "n_genes": np.int32, "pct_mito": np.float32}
    columns = {title: metrics[title].to_numpy(kind) for title, kind in types.items()}
    if len(lanes.categories) > 1:
        columns["lane"] = lanes
    return pd.DataFrame(columns, copy=False)


def _readable_obsm(name: str, matrix: Matrix, notes: Notes) -> Iterator[tuple[str, Any]]:
    for key, load in matrix.obsm.items():
        try:
            with reading(name, "an array"):
                values = load()
                if values.shape[0] != len(matrix.barcodes) or not is_storable(values):
                    raise ValueError("it is no array or table of the cells")
        except InputError as error:
            notes.warnings.append(f"The obsm '{key}' of {name} is left out: it {error.cause}.")
        else:
            yield key, _plain_attributes(values) if isinstance(values, pd.DataFrame) else values


def _store_cells(
    folder: Path, matrix: Matrix, barcodes: Array, metrics: pd.DataFrame, cells: Ints
) -> None:
    """The tables about the ``cells``, which are rows of the matrix. ``metrics`` has only theirs."""
    table = pd.concat([rows.chip_sites(barcodes[cells].tolist()), metrics], axis=1)
    if len(matrix.origins):
        table["sample"] = matrix.origins["sample"].to_numpy()[cells]
    write_table(folder / OBS, table.assign(is_empty=False))
    write_table(folder / ATTRIBUTES, _plain_attributes(matrix.attributes).reindex(cells))


def store_counts(
    name: str, matrix: Matrix, scale: Scale, work: Workspace, cells_per_shard: int
) -> int:
    """Write the canonical matrix as the task's output, and return its number of shards.

    An unfiltered matrix's empty droplets are stored apart, so that later stages cost what its cells do.
    """
    notes = work.notes
    _note_input(name, matrix, scale, notes)
    genes = _stored_genes(matrix)
    if not genes["is_gene"].any():
        cause = f"holds no genes, only {' and '.join(sorted(set(genes['set_aside'])))}"
        raise InputError(name, cause, "Give the gene expression matrix")
    is_to_be_sorted = _may_have_empty_droplets(matrix, scale)
    shards = _as_shards(count_chunks(name, matrix, scale, cells_per_shard), cells_per_shard)
    # A shard that was sent can't be read again, as sorting the droplets needs.
    metrics = write_shards(
        work.out, shards, genes, (lambda _: None) if is_to_be_sorted else work.send
    )
    read_rows = partial(read_written, work.out, metrics["shard"].to_numpy())
    barcodes = rows.unique_barcodes(matrix.barcodes, notes)
    notes.decisions["libraries"] = len(barcodes)

    lanes = _lanes(matrix)
    if is_to_be_sorted:
        droplets = Droplets(
            metrics["n_counts"].to_numpy(), genes["is_gene"].to_numpy(bool), read_rows
        )
        is_empty, soups = sort_droplets(name, droplets, lanes, matrix.capture.filtering, notes)
    else:
        is_empty, soups = np.zeros(len(barcodes), bool), soups_beside(matrix, lanes, notes)
    cells = np.flatnonzero(~is_empty)
    if is_empty.any():
        attributes = _plain_attributes(matrix.attributes)
        write_barcodes(work.out, barcodes, _compact(metrics, lanes), attributes)
        metrics = metrics.iloc[cells].reset_index(drop=True).assign(**{POSITION: cells})
        metrics["shard"] = write_cell_shards(
            work.out, _as_shards(read_rows(cells), cells_per_shard)
        )
    _store_cells(work.out, matrix, barcodes, metrics.assign(lane=lanes[cells]), cells)

    if soups:
        write_soups(work.out, soups)
    capture = matrix.capture
    facts = CountFacts(
        name=name,
        species=notes.decisions["species"],
        is_counts=scale.kind != Kind.RELATIVE,
        umis=notes.decisions.setdefault("umis", rows.look_like_umis(metrics)),
        n_empty_droplets=int(is_empty.sum()),
        has_soups=bool(soups),
        chemistry=capture.chemistry,
        doublets_per_thousand=capture.doublets_per_thousand,
        demultiplexed=capture.demultiplexed,
        metrics=list(capture.metrics),
        obsm_keys=write_embeddings(work.out, _readable_obsm(name, matrix, notes)),
    )
    facts.write(work.out)
    _note_lanes(lanes, soups, facts, notes)
    return int(metrics["shard"].max()) + 1


def store_fastq_counts(counts: pd.DataFrame, work: Workspace, cells_per_shard: int) -> int:
    """kallisto's estimates, (gene, symbol) by site, which need no check of their scale."""
    if not counts.to_numpy().any():
        cause = "has no read with a row barcode that aligns to the index"
        raise InputError(
            "--fastq", cause, "Check the index's species, and that R1 has the barcodes"
        )
    features = named(counts.index.get_level_values(0), symbol=counts.index.get_level_values(1))
    matrix = Matrix("X", text_array(counts.columns), features, any_array(counts.to_numpy().T))
    work.notes.decisions |= {"format": "FASTQ, quantified with kallisto", "umis": False}
    return store_counts("--fastq", matrix, FRACTIONAL, work, cells_per_shard)
