"""References brought onto one list of genes and one list of labels, and split for validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse

from cellsight.core.arrays import Array, Bools, Floats, Ints
from cellsight.core.errors import InputError, examples
from cellsight.core.gene_match import match_genes, symbol_keys
from cellsight.core.genes import species_of
from cellsight.ingest.counts.matrix import text_column
from cellsight.models.annotator.tree.taxonomy import Taxonomy
from cellsight.training.annotator.mislabels import look_mislabelled
from cellsight.training.annotator.references import Reference
from cellsight.training.annotator.soup import without_soup
from cellsight.training.annotator.vocabulary import Vocabulary

FEWEST_CELLS = 3
_MOST_LABELS = 500
_VALIDATION_SHARE = 0.15
_DONOR_SPLITS_TRIED = 20


@dataclass(frozen=True)
class AlignedReference:
    """A reference on the shared genes and labels. Its rows are cells, or with ``is_profiles`` types."""

    name: str
    is_profiles: bool
    is_nuclei: bool
    # (rows, features), and (features,) each one's row among the shared genes or -1.
    counts: sparse.csr_array
    gene_of: Ints
    # The same rows before a table's soup was taken out.
    published_counts: sparse.csr_array
    # (rows,) each one's place in `TrainingSet.allowed`.
    labels: Ints
    training: Ints
    validation: Ints
    # Rows that are in neither, since they look like another of the study's types.
    n_mislabelled: int

    def on_genes(self, rows: Ints, genes: Ints, n_genes: int) -> sparse.csr_array:
        """Counts (rows, genes) of some of the ``n_genes`` shared genes."""
        column = np.full(n_genes + 1, -1)
        column[genes] = np.arange(len(genes))
        features = np.flatnonzero(column[self.gene_of] >= 0)
        entries = np.ones(len(features), np.float32), (features, column[self.gene_of[features]])
        return self.counts[rows] @ sparse.csr_array(entries, (len(self.gene_of), len(genes)))

    def measured(self, n_genes: int) -> Bools:
        return np.isin(np.arange(n_genes), self.gene_of)


@dataclass(frozen=True)
class TrainingSet:
    genes: pd.DataFrame
    species: str
    taxonomy: Taxonomy
    # (labels, outputs) the chance that an output's cells would be given each label.
    allowed: Floats
    studies: list[AlignedReference]

    def teaches(self, labels: Ints) -> Bools:
        """(labels, classes): for each class, those of ``labels`` that say it most exactly."""
        named = self.allowed[labels, : len(self.taxonomy.classes)] == 1
        breadth = np.where(named, named.sum(axis=1, keepdims=True), np.inf)
        teaching: Bools = named & (breadth == breadth.min(axis=0))
        return teaching

    def on_genes(self, genes: Ints) -> "TrainingSet":
        """The same with only some of its genes, in the order given."""
        place = np.full(len(self.genes) + 1, -1)
        place[genes] = np.arange(len(genes))
        studies = [replace(study, gene_of=place[study.gene_of]) for study in self.studies]
        return replace(self, genes=self.genes.iloc[genes].reset_index(drop=True), studies=studies)


def _shared_symbols(genes: pd.DataFrame) -> set[str]:
    """Those that name several genes, also where `var_names_make_unique` has hidden it."""
    keys = symbol_keys(genes["symbol"])
    stems = keys.str.replace(r"-[1-9]$", "", regex=True)
    made_unique = (stems != keys) & stems.isin(keys)
    return {*keys[keys.duplicated() | made_unique], *stems[made_unique]} - {""}


def union_of_genes(references: Sequence[Reference]) -> pd.DataFrame:
    """Without genes whose symbol is shared in any study, as it would match otherwise than their id."""
    tables = [
        r.features[r.features["is_gene"]].drop_duplicates(["symbol", "id"]) for r in references
    ]
    tables.sort(key=len, reverse=True)
    shared = set().union(*map(_shared_symbols, tables))

    def unambiguous(table: pd.DataFrame) -> pd.DataFrame:
        repeated_id = (table["id"] != "") & table["id"].duplicated(keep=False)
        return table[~symbol_keys(table["symbol"]).isin(shared) & ~repeated_id]

    genes = unambiguous(tables[0]).reset_index(drop=True)
    for theirs in map(unambiguous, tables[1:]):
        found = match_genes(theirs, genes)
        for column in ("symbol", "id"):
            blank = (found >= 0) & (genes[column].to_numpy()[found] == "")
            genes.loc[found[blank], column] = theirs[column].to_numpy()[blank]
        known = symbol_keys(theirs["symbol"]).isin(set(symbol_keys(genes["symbol"])) - {""})
        genes = pd.concat([genes, theirs[(found < 0) & ~known]], ignore_index=True)
    return genes[["symbol", "id"]]


def split_cells(rng: Generator, labels: Ints, donors: Array) -> Bools:
    """Which cells are held out: whole donors if that leaves every label enough, else some of each."""
    sizes = pd.Series(donors).value_counts().sort_index()
    for _ in range(_DONOR_SPLITS_TRIED if len(sizes) >= 3 else 0):
        shuffled = sizes.iloc[rng.permutation(len(sizes))]
        shares = shuffled.cumsum().to_numpy() / len(donors)
        n_donors = np.abs(shares - _VALIDATION_SHARE).argmin() + 1
        held: Bools = np.isin(donors, shuffled.index[:n_donors])
        kept_enough = all(held[labels == label].mean() < 0.5 for label in np.unique(labels))
        if kept_enough and abs(held.mean() - _VALIDATION_SHARE) < 0.1:
            return held
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        held[members[: max(round(_VALIDATION_SHARE * len(members)), len(members) > 2)]] = True
    return held


def without_rare_labels(references: Sequence[Reference]) -> tuple[list[Reference], list[str]]:
    """The references without the labels that have no profile and too few cells, and those labels."""
    sizes = pd.Series(np.concatenate([r.labels for r in references])).value_counts()
    profiled = [label for r in references if r.is_profiles for label in r.labels]
    usable = sizes.index[(sizes >= FEWEST_CELLS) | sizes.index.isin(profiled)]
    if not 2 <= len(usable) <= _MOST_LABELS:
        raise InputError(
            examples(reference.name for reference in references),
            f"has {len(usable)} labels with at least {FEWEST_CELLS} cells, "
            f"and 2 to {_MOST_LABELS} are needed",
            "Check that --label names the column of cell types",
        )
    kept = [r.only(pd.Index(r.labels).isin(usable)) for r in references]
    return [r for r in kept if len(r.labels)], sorted(sizes.index.difference(usable))


def _species(references: Sequence[Reference]) -> str:
    found = {species_of(r.features[r.features["is_gene"]]) for r in references} - {"unknown"}
    if len(found) > 1:
        names = examples(reference.name for reference in references)
        raise InputError(names, f"are of different species ({examples(found)})", "Train one each")
    return min(found, default="unknown")


def _study(
    rng: Generator,
    reference: Reference,
    gene_of: Ints,
    labels: Ints,
    allowed: Floats,
    taxonomy: Taxonomy,
) -> AlignedReference:
    rows = np.arange(len(labels))
    held = np.zeros(len(rows), bool)
    doubted = np.zeros(len(rows), bool)
    counts = reference.counts
    if reference.is_profiles:
        lineages = taxonomy.likeliest_lineage(allowed[labels])
        counts = sparse.csr_array(without_soup(counts.toarray(), lineages))
    else:
        held = split_cells(rng, labels, reference.donors)
        doubted[~held] = look_mislabelled(counts[~held], labels[~held], allowed)
    if "corrected_by" in reference.cells:
        # A person who overruled the model in a review meant to.
        doubted &= text_column(reference.name, reference.cells, "corrected_by") == ""
    return AlignedReference(
        name=reference.name,
        is_profiles=reference.is_profiles,
        is_nuclei=reference.is_nuclei,
        counts=counts,
        gene_of=gene_of,
        published_counts=reference.counts,
        labels=labels,
        training=rows[~held & ~doubted],
        validation=rows[held],
        n_mislabelled=int(doubted.sum()),
    )


def _by_symbol(features: pd.DataFrame, genes: pd.DataFrame) -> Ints:
    found = pd.Index(genes["symbol"]).get_indexer(pd.Index(features["symbol"]))
    return np.where(features["is_gene"], found, -1)


def make_training_set(
    rng: Generator,
    references: Sequence[Reference],
    vocabulary: Vocabulary,
    genes: pd.DataFrame | None = None,
) -> TrainingSet:
    """On all the genes that any of the references has, or on ``genes``.

    Those are found by their symbols alone, which the references must have been brought onto.
    """
    species = _species(references) if genes is None else species_of(genes)
    find_genes = match_genes if genes is None else _by_symbol
    genes = union_of_genes(references) if genes is None else genes
    names = pd.Index(sorted({label for reference in references for label in reference.labels}))
    allowed = np.array([vocabulary.allowed(name) for name in names])
    studies = []
    for reference in references:
        labels = names.get_indexer(pd.Index(reference.labels))
        gene_of = find_genes(reference.features, genes)
        studies.append(_study(rng, reference, gene_of, labels, allowed, vocabulary.taxonomy))
    return TrainingSet(genes, species, vocabulary.taxonomy, allowed, studies)
