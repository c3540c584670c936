"""Chooses among a file's matrices, and reads the chosen one as counts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Array, Bools
from cellsight.core.errors import InputError, reading
from cellsight.ingest.counts.gene_parts import with_parts_summed
from cellsight.ingest.counts.genomes import genomes_of, with_genome
from cellsight.ingest.counts.matrix import Matrix, listed
from cellsight.ingest.counts.rows import without_other_rows
from cellsight.ingest.counts.scale import Kind, Scale, find_scale, invert

# Names that say "the cell's counts" and no more. Any other word, as in spliced_counts, may mean
# a part of them or something else.
_PLAIN_COUNTS = re.compile(r"((raw|rna|umis?|counts?|original|gex|data)[-_. ]?)+", re.IGNORECASE)
_SOME_COUNTS = re.compile(r"count|umi|^raw.", re.IGNORECASE)
_SAMPLED_CELLS = 500
_SAMPLED_VALUES = 50_000
_GIVE_COUNTS = "Give raw counts"


@dataclass(frozen=True)
class _Candidate:
    matrix: Matrix
    scale: Scale
    sample: sparse.csr_array


def _is_gene(matrix: Matrix) -> Bools:
    """Those of a genome that was not chosen were normalised with the rest, so they are genes here."""
    genes, _ = matrix.described
    return np.asarray(genes["is_gene"] | (genes["genome"] != ""))


def tidy_chunks(name: str, matrix: Matrix, n_rows: int) -> Iterator[sparse.csr_array]:
    with reading(name, "a count matrix"):
        for chunk in matrix.chunks(n_rows):
            chunk.data = chunk.data.astype(np.float32, copy=False)
            chunk.sum_duplicates()
            chunk.eliminate_zeros()
            yield chunk


def _judged(name: str, matrix: Matrix) -> _Candidate:
    """Judged on the first cells that hold enough values, as unfiltered matrices start with none."""
    is_gene = _is_gene(matrix)
    parts = [sparse.csr_array((0, is_gene.sum()), dtype=np.float32)]
    n_values = 0
    for chunk in tidy_chunks(name, matrix, _SAMPLED_CELLS):
        if chunk.nnz:
            parts.append(chunk if is_gene.all() else chunk[:, is_gene])
            n_values += parts[-1].nnz
        if n_values > _SAMPLED_VALUES:
            break
    sample = sparse.vstack(parts, format="csr")
    return _Candidate(matrix, find_scale(sample), sample)


def _prepared(name: str, matrix: Matrix) -> Matrix:
    matrix = with_parts_summed(without_other_rows(matrix))
    if not len(matrix.barcodes) or not len(matrix.features):
        raise InputError(name, "holds no cells or no genes", "Check that it is the right file")
    return matrix


def _differ(first: _Candidate, second: _Candidate) -> bool:
    n_rows = min(first.sample.shape[0], second.sample.shape[0])
    return bool((first.sample[:n_rows] != second.sample[:n_rows]).nnz)


def _no_counts(name: str, tried: Sequence[_Candidate], others: Sequence[str]) -> InputError:
    found = "; ".join(f"{c.matrix.where} holds {c.scale.description}" for c in tried)
    choice = f", or choose a layer with --layer ({listed(others)})" if others else ""
    return InputError(name, f"holds no counts: {found or 'it has no X'}", _GIVE_COUNTS + choice)


def _choose(name: str, matrices: Sequence[Matrix]) -> _Candidate:
    """The usable matrix with the most genes, and of those the one nearest to counts."""
    named_counts = [m for m in matrices if _SOME_COUNTS.search(m.where)]
    plain = [m for m in named_counts if _PLAIN_COUNTS.fullmatch(m.where)]
    partial = [m.where for m in named_counts if not _PLAIN_COUNTS.fullmatch(m.where)]
    # The first wins a tie.
    likely = sorted(plain, key=lambda matrix: matrix.where.lower() != "counts")
    likely += [matrix for matrix in matrices if matrix.where in ("X", "raw")]
    tried = [_judged(name, _prepared(name, matrix)) for matrix in likely]
    usable = [candidate for candidate in tried if candidate.scale.kind != Kind.UNUSABLE]
    if not usable:
        judged = {matrix.where for matrix in likely}
        raise _no_counts(name, tried, [m.where for m in matrices if m.where not in judged])

    def rank(candidate: _Candidate) -> tuple[bool, int, Kind]:
        kind = candidate.scale.kind
        return kind == Kind.RELATIVE, -len(candidate.matrix.features), kind

    best = min(usable, key=rank)
    rivals = [c.matrix.where for c in usable if rank(c) == rank(best) and _differ(c, best)]
    has_counts_layer = any(c.matrix.where.lower() == "counts" for c in usable)
    has_whole_counts = any(c.scale.kind == Kind.WHOLE_COUNTS for c in usable)
    doubtful = [where for where in rivals if where not in ("X", "raw")]
    doubtful += [] if has_whole_counts else partial
    if doubtful and not has_counts_layer:
        choices = listed([best.matrix.where, *doubtful])
        raise InputError(name, f"could have its counts in {choices}", "Choose one with --layer")
    if rivals:
        warning = (
            f"{name} has different counts in {listed([best.matrix.where, *rivals])}. "
            "The first was used, and --layer chooses another."
        )
        return replace(best, matrix=replace(best.matrix, warnings=(*best.matrix.warnings, warning)))
    return best


def choose_matrix(name: str, matrices: Sequence[Matrix], layer: str) -> tuple[Matrix, Scale]:
    """The matrix that holds the counts, with only cells as rows. ``layer`` names it, or a genome."""
    if not matrices:
        raise InputError(name, "holds no cells or no genes", "Check that it is the right file")
    by_place = {matrix.where: matrix for matrix in matrices}
    if layer in by_place:
        asked = _judged(name, _prepared(name, by_place[layer]))
        if asked.scale.kind == Kind.UNUSABLE:
            raise _no_counts(name, [asked], [place for place in by_place if place != layer])
        return asked.matrix, asked.scale
    if layer and with_genome(matrices[0], layer) is None:
        genomes = genomes_of(matrices[0])
        choices = listed([*by_place, *(genomes if len(genomes) > 1 else [])])
        raise InputError(name, f"has no layer '{layer}'", f"Choose from {choices}")
    chosen = _choose(name, matrices)
    of_genome = with_genome(chosen.matrix, layer) if layer else None
    return of_genome or chosen.matrix, chosen.scale


def _require_valid(name: str, genes: sparse.csr_array, barcodes: Array) -> None:
    if genes.data.min(initial=0) >= 0 and np.isfinite(genes.data.max(initial=0)):
        return
    first = np.flatnonzero(~np.isfinite(genes.data) | (genes.data < 0))[0]
    cell = barcodes[np.searchsorted(genes.indptr, first, "right") - 1]
    raise InputError(name, f"has the value {genes.data[first]} in cell {cell}", _GIVE_COUNTS)


def count_chunks(
    name: str, matrix: Matrix, scale: Scale, n_rows: int
) -> Iterator[sparse.csr_array]:
    """The matrix as counts. Every gene's value is checked, not only those that decided the scale.

    Other features, such as antibodies, have a scale of their own and stay as they are.
    """
    is_gene = _is_gene(matrix)
    n_read = 0
    for chunk in tidy_chunks(name, matrix, n_rows):
        genes = chunk if is_gene.all() else chunk[:, is_gene]
        _require_valid(name, genes, matrix.barcodes[n_read:])
        if scale.kind == Kind.INVERTIBLE and genes.nnz:
            counts, verified = invert(genes, scale)
            if not verified.all():
                cause = "is normalised, and some cells' counts can't be recovered"
                raise InputError(name, cause, _GIVE_COUNTS)
            chunk.data[is_gene[chunk.indices]] = counts.data
        n_read += chunk.shape[0]
        yield chunk
    if n_read != len(matrix.barcodes):
        cause = f"has {n_read} rows of counts for {len(matrix.barcodes)} cells"
        raise InputError(name, cause, "Check that it was copied whole")
