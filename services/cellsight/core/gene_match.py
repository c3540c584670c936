"""Matches a sample's features to a list of genes, such as a model's, through the gene index."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools, Ints
from cellsight.core.gene_index import NOT_FOUND, SPECIES
from cellsight.core.genes import Identities, Route, identify

# Lists from one annotation differ only in the few names that a tool made unique. Successive
# annotations share about two thirds of their names.
SHARED_BY_ONE_ANNOTATION = 0.99
# What scanpy and R add to the second feature of a symbol, as in PSMA2-1 and PSMA2.1.
MADE_UNIQUE = re.compile(r"[-.][1-9]$")


@dataclass(frozen=True)
class GeneMatch:
    """For each feature, its row in the list of genes or -1, and the `Route` that led there."""

    gene_of: Ints
    routes: Ints

    def counts_by_route(self, among: Bools | None = None) -> dict[str, int]:
        """How many of the list's genes were found by ``id``, ``symbol`` and ``former_symbol``.

        ``among`` has a value for each gene of the list, and picks those to count.
        """
        matched = self.gene_of != NOT_FOUND
        surest = pd.Series(self.routes[matched]).groupby(self.gene_of[matched]).min()
        if among is not None:
            surest = surest[among[surest.index]]
        routes = (Route.ID, Route.SYMBOL, Route.FORMER_SYMBOL)
        return {route.name.lower(): int((surest == route).sum()) for route in routes}


def symbol_keys(symbols: "pd.Series[str]") -> "pd.Series[str]":
    """Symbols without the dots and hyphens that R and Seurat put in. Letter case stays."""
    keys = [symbol.replace(".", "-").replace("_", "-") for symbol in symbols.tolist()]
    return pd.Series(keys, symbols.index, dtype=object)


def _positions_of_text(listed: Array, wanted: Array) -> Ints:
    """Where each wanted text is listed, if it is listed once and is not blank."""
    usable = np.flatnonzero((listed != "") & ~pd.Index(listed, dtype=object).duplicated(keep=False))
    found = pd.Index(listed[usable], dtype=object).get_indexer(pd.Index(wanted, dtype=object))
    positions: Ints = np.append(usable, NOT_FOUND)[found]
    return positions


def _positions_of_gene(listed: Identities, wanted: Identities) -> Ints:
    """Where each wanted gene is listed. Of a gene listed twice, the row with the surer route counts."""
    surest_first = np.argsort(listed.routes, kind="stable")
    surest_first = surest_first[listed.numbers[surest_first] != NOT_FOUND]
    numbers, first = np.unique(listed.numbers[surest_first], return_index=True)
    found = pd.Index(numbers).get_indexer(pd.Index(wanted.numbers))
    positions: Ints = np.append(surest_first[first], NOT_FOUND)[found]
    return positions


def _upper(texts: Array) -> Array:
    return np.array([text.upper() for text in texts], dtype=object)


def _positions_of_spelling(listed: Identities, wanted: Identities) -> Ints:
    listed_keys = symbol_keys(pd.Series(listed.symbols, dtype=object)).to_numpy()
    wanted_keys = symbol_keys(pd.Series(wanted.symbols, dtype=object)).to_numpy()
    positions = _positions_of_text(listed_keys, wanted_keys)
    # Letter case parts a human gene from a mouse's, and a fly's dl from its Dl.
    if listed.species in SPECIES and wanted.species == listed.species:
        lacking = positions == NOT_FOUND
        positions[lacking] = _positions_of_text(_upper(listed_keys), _upper(wanted_keys[lacking]))
    if listed.species in SPECIES:
        other_species = [name for name in SPECIES if name != listed.species]
        positions[np.isin(wanted.species_of_each, other_species)] = NOT_FOUND
    return positions


def _first_of_symbol(sample: Identities) -> Ints:
    """For each feature whose symbol a tool made unique, the feature that kept the symbol, or -1."""
    nameless = np.flatnonzero((sample.numbers == NOT_FOUND) & (sample.ids == ""))
    stems = np.array([MADE_UNIQUE.sub("", name) for name in sample.symbols[nameless]], object)
    first = np.full(len(sample.symbols), NOT_FOUND)
    if len(nameless):
        known = np.where(sample.numbers != NOT_FOUND, sample.symbols, "")
        first[nameless] = _positions_of_text(known, stems)
    return first


def _match(sample: Identities, listed: Identities) -> GeneMatch:
    by_id = _positions_of_text(listed.ids, sample.ids)
    by_index = _positions_of_gene(listed, sample)
    by_spelling = _positions_of_spelling(listed, sample)
    # With a last entry for -1 to look up.
    listed_numbers = np.append(listed.numbers, NOT_FOUND)
    listed_routes = np.append(listed.routes, Route.NONE)

    # Names pass from gene to gene between annotations, but within one a name is one gene.
    n_spelt_alike = (by_spelling != NOT_FOUND).sum()
    if n_spelt_alike >= SHARED_BY_ONE_ANNOTATION * min(len(sample.ids), len(listed.ids)):
        unclaimed = ~np.isin(by_spelling, by_id) & (by_spelling != NOT_FOUND)
        by_index = np.where(unclaimed, by_spelling, by_index)
    # Where two listed genes have since been merged, the one of the same name is meant.
    same_gene = (by_spelling != NOT_FOUND) & (listed_numbers[by_spelling] == sample.numbers)
    as_sure = listed_routes[by_spelling] <= listed_routes[by_index]
    by_index = np.where(same_gene & as_sure & (by_index != NOT_FOUND), by_spelling, by_index)
    gene_of = np.where(by_id != NOT_FOUND, by_id, by_index)

    # Spelling matches what the index lacks, such as a transgene or another species' gene. It also
    # parts two features that the index takes for one gene, where the list has them as two.
    n_features = np.bincount(gene_of[gene_of != NOT_FOUND], minlength=len(listed.ids) + 1)
    unsettled = (by_id == NOT_FOUND) & (n_features[gene_of] != 1)
    still_free = (by_spelling != NOT_FOUND) & (n_features[by_spelling] == 0)
    gene_of = np.where(unsettled & still_free, by_spelling, gene_of)

    # A match is as sure as the less sure of its two sides, unless they are spelt alike.
    routes = np.maximum(sample.routes, listed_routes[gene_of])
    routes = np.where(gene_of == by_spelling, np.minimum(routes, Route.SYMBOL), routes)
    routes[by_id != NOT_FOUND] = Route.ID
    routes[gene_of == NOT_FOUND] = Route.NONE

    # Such a copy adds to its gene, as it would have under the repeated symbol.
    first = _first_of_symbol(sample)
    copies = np.flatnonzero((gene_of == NOT_FOUND) & (first != NOT_FOUND))
    gene_of[copies] = gene_of[first[copies]]
    routes[copies] = routes[first[copies]]
    return GeneMatch(gene_of, routes)


def match_by_route(features: pd.DataFrame, genes: pd.DataFrame, species: str = "") -> GeneMatch:
    """`match_genes`, with the route of each match. ``species`` is that of ``genes``, if known."""
    is_gene = features["is_gene"].to_numpy(dtype=bool)
    # What is no gene, or of a genome that doesn't count, has no say in the species either.
    sample = identify(features[is_gene])
    of_genes = _match(sample, identify(genes, species if species in SPECIES else ""))
    gene_of = np.full(len(features), NOT_FOUND)
    gene_of[is_gene] = of_genes.gene_of
    routes = np.full(len(features), Route.NONE)
    routes[is_gene] = of_genes.routes
    return GeneMatch(gene_of, routes)


def match_genes(features: pd.DataFrame, genes: pd.DataFrame) -> Ints:
    """For each feature, its row in ``genes`` or -1. Several features may be one gene, and add up.

    Both tables have ``symbol`` and ``id``, and ``features`` has ``is_gene``.
    """
    return match_by_route(features, genes).gene_of
