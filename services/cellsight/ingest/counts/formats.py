"""Opens a count file or folder with the reader that it needs."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import h5py

from cellsight.core.errors import InputError, reading
from cellsight.core.notes import Notes
from cellsight.ingest.counts import cell_ranger
from cellsight.ingest.counts.anndata_files import read_zarr
from cellsight.ingest.counts.count_tables import read_count_table
from cellsight.ingest.counts.genomes import one_or_all_genomes
from cellsight.ingest.counts.hdf5_files import CELL_RANGER, read_hdf5
from cellsight.ingest.counts.matrix import GENES_IN_ROWS, Filtering, Matrix, require_size
from cellsight.ingest.counts.matrix_folders import (
    SampleFiles,
    filtering_of,
    matrix_files,
    one_sample,
)
from cellsight.ingest.counts.matrix_market import read_matrix_market
from cellsight.ingest.counts.run_metrics import with_metrics

_MATRIX_MARKET = "Matrix Market"
_HDF5_ENDINGS = (".h5ad", ".h5", ".hdf5", ".loom")
_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".tab")
_R_ENDINGS = (".rda", ".rdata", ".h5seurat", ".qs", ".qs2")


@dataclass(frozen=True)
class _Request:
    """What the user gave. ``shown_as`` is their own path, where ``path`` is a copy."""

    name: str
    path: Path
    shown_as: Path
    layer: str
    genes_in: str

    def name_of(self, file: Path) -> str:
        """The file's path from the user's folder on, which is the same in every mode."""
        return Path(self.name, file.relative_to(self.path)).as_posix()


def _has_genes_in(matrix: Matrix, genes_in: str) -> bool:
    return (matrix.orientation == GENES_IN_ROWS) == (genes_in == "rows")


def _oriented(name: str, matrices: list[Matrix], genes_in: str) -> list[Matrix]:
    """For AnnData and Loom, whose two axes can each hold any names."""
    if not matrices:
        return matrices
    first = matrices[0]
    if _has_genes_in(first, genes_in) if genes_in else not first.names_genes_as_cells():
        return matrices
    require_size(name, len(first.features), len(first.barcodes))
    return [matrix.turned() for matrix in matrices]


def _require_genes_in(name: str, matrix: Matrix, genes_in: str) -> None:
    """For the formats that say which axis has the genes."""
    if genes_in and not _has_genes_in(matrix, genes_in):
        cause = f"says that it has {matrix.orientation}, and --genes-in says {genes_in} are genes"
        raise InputError(name, cause, "Leave --genes-in out")


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open_file(
    name: str, path: Path, layer: str, genes_in: str, files: ExitStack
) -> tuple[str, list[Matrix]]:
    ending = _ending(path)
    if ending in _TEXT_ENDINGS:
        return "text table", [read_count_table(name, path, genes_in)]
    if ending in _HDF5_ENDINGS:
        if path.suffix.lower() == ".gz":
            remedy = f"Unpack it first: gunzip {shlex.quote(path.name)}"
            raise InputError(name, "is a gzipped HDF5 file, which can't be read in parts", remedy)
        kind, matrices = read_hdf5(name, path, files.enter_context(h5py.File(path)), layer)
        if kind != CELL_RANGER:
            return kind, _oriented(name, matrices, genes_in)
        _require_genes_in(name, matrices[0], genes_in)
        return kind, matrices
    if ending == ".rds":
        from cellsight.ingest.counts.r_files import read_rds

        kind, matrices = read_rds(name, path)
        return kind, _oriented(name, matrices, genes_in)
    if ending in _R_ENDINGS:
        cause = "is a kind of R file that cellsight doesn't read"
        raise InputError(name, cause, 'Save the object in R with saveRDS(x, "counts.rds")')
    raise InputError(
        name,
        "is not a kind of count file that cellsight reads",
        "Give .h5ad, .zarr, .loom, .rds, Cell Ranger's .h5, a matrix folder, or CSV or TSV text",
    )


def _open_matrix(
    request: _Request, paths: list[Path], files: ExitStack
) -> tuple[str, list[Matrix]]:
    """``paths`` are one file, or a Matrix Market file for each genome."""
    name, layer, genes_in = request.name, request.layer, request.genes_in
    if _ending(paths[0]) != ".mtx":
        return _open_file(name, paths[0], layer, genes_in, files)
    by_genome = {file.parent.name: read_matrix_market(name, file, genes_in) for file in paths}
    matrix = one_or_all_genomes(name, by_genome, layer)
    _require_genes_in(name, matrix, genes_in)
    return _MATRIX_MARKET, [matrix]


@contextmanager
def _open_raw(request: _Request, paths: list[Path]) -> Iterator[Matrix]:
    with ExitStack() as files:
        with reading(request.name, "a count matrix"):
            _, matrices = _open_matrix(request, paths, files)
        yield matrices[0]


def _with_files(request: _Request, matrix: Matrix, counts: Path, raws: list[list[Path]]) -> Matrix:
    """With what the name of its file says, and the raw matrices that came with it."""
    openers = {request.name_of(raw[0]): partial(_open_raw, request, raw) for raw in raws if raw}
    filtering = Filtering.FILTERED if openers else filtering_of(request.name_of(counts))
    capture = replace(matrix.capture, filtering=filtering, raw_matrices=openers)
    return replace(matrix, capture=capture)


def _open_multi(
    request: _Request, multi: cell_ranger.Multi, files: ExitStack
) -> tuple[str, list[Matrix]]:
    samples = {}
    for sample, own in multi.samples.items():
        _, (samples[sample], *_) = _open_matrix(request, own.counts, files)
    matrix = cell_ranger.pooled(request.name, samples)
    raws = [own.raw for own in multi.samples.values()]
    if not (cell_ranger.has_own_droplets(matrix) and any(raws)):
        raws = [multi.pooled_raw]
    first_files = {sample: own.counts[0] for sample, own in multi.samples.items()}
    first = next(iter(first_files.values()))
    matrix = with_metrics(request.name, matrix, first_files, request.path)
    matrix = cell_ranger.with_probe_set(request.name, matrix, first, request.path)
    return "Cell Ranger multi", [_with_files(request, matrix, first, raws)]


def _open_sample(
    request: _Request, sample: SampleFiles, files: ExitStack
) -> tuple[str, list[Matrix]]:
    """One sample's matrix in a folder, with what Cell Ranger writes beside it."""
    kind, matrices = _open_matrix(request, sample.counts, files)
    first = sample.counts[0]
    if kind in (CELL_RANGER, _MATRIX_MARKET):
        matrix = with_metrics(request.name, matrices[0], {"": first}, request.path)
        matrix = cell_ranger.with_aggregation(request.name, matrix, first, request.path)
        matrices = [cell_ranger.with_probe_set(request.name, matrix, first, request.path)]
    return kind, [_with_files(request, matrix, first, [sample.raw]) for matrix in matrices]


def _open(request: _Request, notes: Notes, files: ExitStack) -> tuple[str, list[Matrix]]:
    name, path = request.name, request.path
    if (path / "zarr.json").exists() or (path / ".zgroup").exists():
        kind, matrices = "AnnData (.zarr)", _oriented(name, read_zarr(name, path), request.genes_in)
    elif not path.is_dir():
        kind, matrices = _open_matrix(request, [path], files)
    else:
        found = matrix_files(name, path, request.shown_as)
        if multi := cell_ranger.find_multi(name, found, path):
            notes.decisions["samples_of_multi"] = list(multi.samples)
            return _open_multi(request, multi, files)
        sample = one_sample(name, found, path, request.shown_as)
        notes.decisions["file"] = ", ".join(map(request.name_of, sample.counts))
        return _open_sample(request, sample, files)
    return kind, [_with_files(request, matrix, path, []) for matrix in matrices]


@contextmanager
def open_counts(
    name: str,
    path: Path,
    notes: Notes,
    *,
    layer: str = "",
    genes_in: str = "",
    shown_as: Path | None = None,
) -> Iterator[list[Matrix]]:
    """Every matrix that a file or folder holds. ``shown_as`` is the user's path, if this is a copy."""
    request = _Request(name, path, shown_as or path, layer, genes_in)
    with ExitStack() as files:
        with reading(name, "a count matrix"):
            kind, matrices = _open(request, notes, files)
        notes.decisions["format"] = kind
        yield matrices
