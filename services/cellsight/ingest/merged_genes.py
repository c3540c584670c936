"""The genes on which a study's members are compared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.core.errors import InputError, examples
from cellsight.core.gene_index import NOT_FOUND
from cellsight.core.gene_match import match_genes
from cellsight.core.genes import is_mitochondrial
from cellsight.core.notes import Notes
from cellsight.ingest.merged_names import are_of_one_annotation, may_be_one_gene
from cellsight.runs.artifacts.counts import StoredCounts

_FEWEST_SHARED_GENES = 10
# Genes that a sample didn't detect hold less than this of another's counts. A file that lacks
# more was cut to a panel or to its variable genes.
_MOST_UNDETECTED_SHARE = 0.05
# Chance doesn't hide a gene of which so many counts are expected.
_PLENTIFUL = 20
# A gene has fallen if it has less than this of those counts.
_FALLEN = 0.2
# So many plentiful genes may be off in a sample in which none has merely fallen.
_MOST_SWITCHED_OFF = 20
# Every nucleus has these, and labs often remove them.
_NUCLEAR_RNAS = ("MALAT1", "NEAT1")

# Opens a member's counts by its name. They are opened anew each time, so that none stays in memory.
OpenCounts = Callable[[str], StoredCounts]


@dataclass(frozen=True)
class MergedGenes:
    """``columns`` has, for each member, each feature's row in ``genes`` or `NOT_FOUND`."""

    genes: pd.DataFrame
    columns: list[Ints]


def _union(tables: Iterable[pd.DataFrame]) -> MergedGenes:
    """Every gene that any table lists, under the name of the first that does."""
    genes = pd.DataFrame()
    columns = []
    for table in tables:
        if genes.empty:
            genes = table[table["is_gene"]].reset_index(drop=True)
        found = match_genes(table, genes)
        is_new = (found == NOT_FOUND) & table["is_gene"].to_numpy()
        found[is_new] = len(genes) + np.arange(is_new.sum())
        genes = pd.concat([genes, table[is_new]], ignore_index=True)
        columns.append(found)
    return MergedGenes(genes, columns)


def on_genes(values: Floats, columns: Ints, n_genes: int) -> Floats:
    """(genes,): the ``values`` (features,) of one member, summed into their ``columns``."""
    is_kept = columns != NOT_FOUND
    return np.bincount(columns[is_kept], values[is_kept], n_genes).astype(float)


def _totals(counts: StoredCounts, columns: Ints, n_genes: int) -> Floats:
    """(genes,): one member's counts of each gene of the union, and NaN for those that it doesn't list."""
    of_features = np.sum([chunk.sum(axis=0) for chunk in counts.chunks()], axis=0)
    totals = on_genes(of_features, columns, n_genes)
    return np.where(np.isin(np.arange(n_genes), columns), totals, np.nan)


def _was_cut(own: Floats, other: Floats) -> bool:
    """Whether a file lacks genes that its cells had, to judge by an ``other``. Both are `_totals`."""
    is_listed = ~np.isnan(own)
    shares = np.nan_to_num(other) / np.nansum(other)
    if shares[~is_listed].sum() > _MOST_UNDETECTED_SHARE:
        return True
    expected = shares * np.nansum(own)
    is_plentiful = expected >= _PLENTIFUL
    n_lacked = np.count_nonzero(is_plentiful & ~is_listed)
    n_fallen = np.count_nonzero(is_plentiful & (own < _FALLEN * expected))
    # Cells that differ lower more genes than they switch off. Another annotation lowers none.
    return bool(n_lacked > n_fallen + _MOST_SWITCHED_OFF)


def _known(own: Floats, other: Floats, is_mito: Bools) -> Bools:
    """(genes,): those whose count a member's file tells, by listing them or by leaving them out.

    A file in which no gene is all zeros lists only what was detected, so what it lacks is zero.
    """
    is_listed: Bools = ~np.isnan(own)
    if (own == 0).any() or _was_cut(own, other):
        return is_listed
    # No cell is without mitochondrial RNA, so a file without any had those genes removed.
    return np.ones_like(is_listed) if (is_listed & is_mito).any() else ~is_mito


def known_in_all(totals: list[Floats], is_mito: Bools) -> Bools:
    """(genes,): those whose count is known in each member, from each one's `_totals`.

    A member is judged by the other one that detected most genes. A sum of all the others could be
    mostly of files that were cut in the same way.
    """
    fullest, next_fullest, *_ = sorted(totals, key=lambda own: -np.count_nonzero(own > 0))
    known = [_known(own, next_fullest if own is fullest else fullest, is_mito) for own in totals]
    return np.asarray(np.all(known, axis=0))


def _is_named_as(genes: pd.DataFrame, features: pd.DataFrame, columns: Ints) -> bool:
    """Whether a member's ``features`` have the names that their ``columns`` of the union have."""
    is_gene = columns != NOT_FOUND
    own = features["symbol"].to_numpy()[is_gene]
    return are_of_one_annotation(own, genes["symbol"].to_numpy()[columns[is_gene]])


def _comparable(members: list[str], opened: OpenCounts, union: MergedGenes, notes: Notes) -> Bools:
    """(genes,): those of the union whose count is known in every member."""
    n_genes = len(union.genes)
    n_listing = np.sum([np.isin(np.arange(n_genes), own) for own in union.columns], axis=0)
    is_shared: Bools = n_listing == len(members)
    if is_shared.sum() < _FEWEST_SHARED_GENES:
        raise InputError(
            examples(members),
            "share almost no genes",
            "Group samples of one species, with one kind of gene name",
        )
    if is_shared.all():
        return is_shared
    pairs = list(zip(members, union.columns, strict=True))
    # A file of another annotation may have a gene under another name, or may never have counted it.
    if not all(_is_named_as(union.genes, opened(name).genes, columns) for name, columns in pairs):
        notes.methods.append(
            "The files name their genes by different annotations, so only the genes that all of "
            "them list were kept."
        )
        return is_shared
    totals = [_totals(opened(name), columns, n_genes) for name, columns in pairs]
    is_known = known_in_all(totals, is_mitochondrial(union.genes))
    is_known &= is_shared | ~union.genes["symbol"].str.upper().isin(_NUCLEAR_RNAS).to_numpy()
    is_known &= ~may_be_one_gene(union.genes, is_shared)
    if n_filled := int((is_known & ~is_shared).sum()):
        notes.methods.append(
            f"Some files list only their detected genes, so {n_filled:,} genes were taken as zero "
            "in the samples that lack them."
        )
    return is_known


def merge_genes(members: list[str], opened: OpenCounts, notes: Notes) -> MergedGenes:
    """The genes whose count is known in each of the ``members``, whose lists of genes differ."""
    union = _union(opened(name).genes for name in members)
    is_kept = _comparable(members, opened, union, notes)
    n_kept = notes.decisions["shared_genes"] = int(is_kept.sum())
    most_genes = max(np.count_nonzero(own != NOT_FOUND) for own in union.columns)
    if n_kept < most_genes / 2:
        notes.warnings.append(
            f"The samples share only {n_kept:,} of up to {most_genes:,} genes, "
            "and the study is analysed on those."
        )
    # `NOT_FOUND` is -1, and so takes the last entry.
    place = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, NOT_FOUND), NOT_FOUND)
    genes = union.genes[is_kept].reset_index(drop=True)
    return MergedGenes(genes, [place[own] for own in union.columns])
