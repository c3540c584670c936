"""From any count file to the canonical matrix, with a record of what was decided on the way.

The steps are `open_counts`, `choose_matrix`, and then `store_counts` or `count_chunks`.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core import limits
from cellsight.core.arrays import Bools
from cellsight.core.errors import InputError
from cellsight.core.genes import MIXED, is_mitochondrial
from cellsight.core.notes import Notes
from cellsight.ingest.counts import libraries
from cellsight.ingest.counts.choice import choose_matrix, count_chunks
from cellsight.ingest.counts.chunks import any_array, picked_rows
from cellsight.ingest.counts.features import note_set_aside
from cellsight.ingest.counts.formats import open_counts
from cellsight.ingest.counts.matrix import Matrix, named, text_array
from cellsight.ingest.counts.scale import FRACTIONAL, Kind, Scale
from cellsight.runs.artifacts.barcodes import write_barcodes
from cellsight.runs.artifacts.counts import (
    ATTRIBUTES,
    OBS,
    POSITION,
    CountFacts,
    write_cell_shards,
    write_shards,
)
from cellsight.runs.artifacts.tables import write_table
from cellsight.runs.workspace import Workspace

__all__ = ["choose_matrix", "count_chunks", "open_counts", "store_counts", "store_fastq_counts"]

# Empty droplets cost next to nothing, so a shard takes many more of them than of cells.
_SHARD_FACTOR = 64
_MOST_VALUES_IN_A_DROPLET = 20
_MOST_VALUES_IN_A_SHARD = 16_000_000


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
            yield chunk if len(waiting) == 1 else sparse.vstack(waiting, format="csr")
            waiting = []
            n_rows = n_values = 0
    if waiting:
        yield sparse.vstack(waiting, format="csr")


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
    if libraries.UNDETERMINED in matrix.set_aside:
        notes.decisions["undetermined_reads_set_aside"] = matrix.set_aside[libraries.UNDETERMINED]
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
    return genes[columns]


def _find_empty_droplets(matrix: Matrix, metrics: pd.DataFrame) -> Bools:
    """None on a chip, whose empty sites are judged otherwise."""
    is_empty = libraries.empty_droplets(metrics["n_counts"].to_numpy())
    may_be_a_chip = is_empty.any() and len(is_empty) <= limits.SITES
    if may_be_a_chip and libraries.chip_sites(matrix.barcodes.tolist())["row"].notna().any():
        return np.zeros_like(is_empty)
    return is_empty


def _compact(metrics: pd.DataFrame) -> pd.DataFrame:
    """Single precision holds an empty droplet's few counts, and halves what reporting must load."""
    types = {"shard": np.int32, "n_counts": np.float32, "n_genes": np.int32, "pct_mito": np.float32}
    return pd.DataFrame(
        {title: metrics[title].to_numpy(kind) for title, kind in types.items()}, copy=False
    )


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
        cause = f"holds no genes, only {' and '.join(notes.decisions['set_aside'])}"
        raise InputError(name, cause, "Give the gene expression matrix")
    chunks = count_chunks(name, matrix, scale, cells_per_shard)
    metrics = write_shards(work.out, _as_shards(chunks, cells_per_shard), genes, work.send)
    barcodes = libraries.unique_barcodes(matrix.barcodes, notes)
    attributes = _plain_attributes(matrix.attributes)
    notes.decisions["libraries"] = len(barcodes)

    is_empty = _find_empty_droplets(matrix, metrics)
    if is_empty.any():
        notes.decisions["empty_droplets"] = int(is_empty.sum())
        notes.warnings.append(
            f"{name} is an unfiltered droplet matrix: {is_empty.sum():,} of its "
            f"{len(is_empty):,} barcodes are marked as empty droplets and get no type."
        )
        write_barcodes(work.out, barcodes, _compact(metrics), attributes)
        cells = np.flatnonzero(~is_empty)
        barcodes = barcodes[cells]
        attributes = attributes.reindex(cells)
        metrics = metrics.iloc[cells].reset_index(drop=True).assign(**{POSITION: cells})
        chunks = picked_rows(count_chunks(name, matrix, scale, cells_per_shard), ~is_empty)
        metrics["shard"] = write_cell_shards(work.out, _as_shards(chunks, cells_per_shard))

    notes.decisions.setdefault("umis", libraries.look_like_umis(metrics))
    CountFacts(
        name=name,
        species=notes.decisions["species"],
        is_counts=scale.kind != Kind.RELATIVE,
        umis=notes.decisions["umis"],
        n_empty_droplets=int(is_empty.sum()),
    ).write(work.out)
    table = pd.concat([libraries.chip_sites(barcodes.tolist()), metrics], axis=1)
    write_table(work.out / OBS, table.assign(is_empty=False))
    write_table(work.out / ATTRIBUTES, attributes)
    return int(table["shard"].max()) + 1


def store_fastq_counts(counts: pd.DataFrame, work: Workspace, cells_per_shard: int) -> int:
    """kallisto's estimates, (gene, symbol) by library, which need no check of their scale."""
    if not counts.to_numpy().any():
        cause = "has no read with a row barcode that aligns to the index"
        raise InputError(
            "--fastq", cause, "Check the index's species, and that R1 has the barcodes"
        )
    features = named(counts.index.get_level_values(0), symbol=counts.index.get_level_values(1))
    matrix = Matrix("X", text_array(counts.columns), features, any_array(counts.to_numpy().T))
    work.notes.decisions |= {"format": "FASTQ, quantified with kallisto", "umis": False}
    return store_counts("--fastq", matrix, FRACTIONAL, work, cells_per_shard)
