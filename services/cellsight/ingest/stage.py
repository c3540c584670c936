"""The ingest stage's tasks. Each imports its own readers, as a run rarely needs them all."""

import json
from itertools import chain
from pathlib import Path

import pandas as pd

from cellsight.core.chip.sites import Site
from cellsight.runs.artifacts.tables import read_table, write_table
from cellsight.runs.workspace import Workspace
from cellsight.v1 import tasks_pb2 as pb

_LIBRARIES, _TX2GENE, _COLUMN = "libraries.json", "tx2gene.table", "column.table"


def ingest_picture(task: pb.IngestPicture, work: Workspace) -> None:
    from cellsight.ingest.pictures.intake import store_picture

    store_picture(task, work)


def ingest_counts(task: pb.IngestCounts, work: Workspace) -> None:
    from cellsight.ingest.counts.intake import choose_matrix, open_counts, store_counts

    source = task.counts.matrix
    options = work.options
    path = work.source(source)
    # A worker reads its own copy, whose path would mean nothing to the user.
    shown_as = path if str(path) == source.location else Path(source.name)
    with open_counts(
        source.name,
        path,
        work.notes,
        layer=options.layer,
        genes_in=options.genes_in,
        shown_as=shown_as,
    ) as matrices:
        matrix, scale = choose_matrix(source.name, matrices, options.layer)
        work.shards = store_counts(source.name, matrix, scale, work, task.cells_per_shard)


def plan_reads(task: pb.PlanReads, work: Workspace) -> None:
    from cellsight.ingest.reads.fastq_folders import find_libraries
    from cellsight.ingest.reads.quantify import read_tx2gene, require_kallisto
    from cellsight.runs.sheets import read_column_map

    require_kallisto()
    reads = task.reads
    columns = read_column_map(task.columns.name, work.source(task.columns))
    libraries = find_libraries(reads.fastq.name, [file.path for file in reads.fastq.files], columns)
    tx2gene = read_tx2gene(reads.tx2gene.name, work.source(reads.tx2gene))
    write_table(work.out / _TX2GENE, tx2gene.reset_index())
    (work.out / _LIBRARIES).write_text(json.dumps([vars(library) for library in libraries]))
    work.shards = len(libraries)


def quantify_column(task: pb.QuantifyColumn, work: Workspace) -> None:
    from cellsight.ingest.reads import demultiplex, quantify
    from cellsight.ingest.reads.fastq_folders import ColumnLibrary

    reads = task.reads
    library = ColumnLibrary(**json.loads(work.file(task.plan, _LIBRARIES).read_bytes())[task.shard])
    folder = work.source(reads.fastq, only=set(chain(*library.pairs)))
    pairs = [(folder / first, folder / second) for first, second in library.pairs]
    n_pairs = demultiplex.demultiplex(pairs, work.scratch, whole=library.is_control)
    if library.is_control:
        rows = {demultiplex.UNDETERMINED: f"control-{library.name}"}
    else:
        rows = {row: str(Site(row, library.col)) for row in range(1, len(n_pairs))}
        if n_pairs[demultiplex.UNDETERMINED] > 0.5 * sum(n_pairs):
            work.notes.warnings.append(f"Most reads of {library.name} have no C1 HT row barcode.")
    index, out = work.source(reads.index), work.scratch / "kallisto"
    by_site = {
        name: quantify.run_kallisto(reads.index.name, index, work.scratch / f"{row}.fastq", out)
        for row, name in rows.items()
        if n_pairs[row]
    }
    tx2gene = read_table(work.file(task.plan, _TX2GENE)).set_index("transcript")
    genes = pd.DataFrame(index=pd.Index([], dtype=object))
    if by_site:
        genes = quantify.sum_to_genes(reads.tx2gene.name, pd.DataFrame(by_site), tx2gene)
    symbols = tx2gene.drop_duplicates("gene").set_index("gene")["symbol"].reindex(genes.index)
    table = genes.reindex(columns=list(rows.values()), fill_value=0.0)
    write_table(work.out / _COLUMN, table.assign(gene=genes.index, symbol=symbols))
    undetermined = 0 if library.is_control else n_pairs[demultiplex.UNDETERMINED]
    work.notes.decisions[library.name] = {"pairs": sum(n_pairs), "undetermined": undetermined}


def merge_columns(task: pb.MergeColumns, work: Workspace) -> None:
    from cellsight.ingest.counts.intake import store_fastq_counts

    tables = [read_table(work.file(c, _COLUMN)).set_index(["gene", "symbol"]) for c in task.columns]
    reads: dict[str, object] = {}
    for notes in map(work.notes_of, task.columns):
        reads |= notes.decisions
        work.notes.warnings += notes.warnings
    counts = pd.concat(tables, axis=1).fillna(0).sort_index()
    work.shards = store_fastq_counts(counts, work, task.cells_per_shard)
    work.notes.decisions["reads"] = reads


def merge_counts(task: pb.MergeCounts, work: Workspace) -> None:
    from cellsight.ingest.merged_counts import store_merged_counts

    store_merged_counts({member.name: member.outputs.counts for member in task.members}, work)


def merge_cells(task: pb.MergeCells, work: Workspace) -> None:
    from cellsight.ingest.merged_cells import store_merged_cells

    store_merged_cells({member.name: member.outputs for member in task.members}, work)
