"""Which gene each feature is, and of which species, by the gene index.

A table of genes has the text columns ``symbol`` and ``id`` (Ensembl's), either of which may be blank.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools, Ints
from cellsight.core.gene_index import (
    HUMAN,
    LOOK_ALIKES,
    MOUSE,
    NOT_FOUND,
    OLDER_RELEASES,
    SPECIES,
    gene_fact,
    is_listed,
    look_up,
    name_keys,
)
from cellsight.core.gene_names import split_names

MIXED = "mixed"
UNKNOWN = "unknown"

_SPECIES_OF_PREFIX = {"ENSG": HUMAN, "ENSMUSG": MOUSE, "ENSRNOG": "rat", "ENSDARG": "zebrafish"}
_ENSEMBL_DIGITS = 11
# A second genome brings thousands of genes, and a transgene or a virus only a few.
_LEAST_SHARE_OF_A_GENOME = 0.1
# Human and mouse studies have over half of their symbols in the index, and a fly has a twentieth.
LEAST_SHARE_KNOWN = 0.2
# Enough names to tell a species by, taken evenly from the list.
_NAMES_JUDGED = 3000
_MITOCHONDRIAL = re.compile(r"(.*_)?MT[-.:_]", re.IGNORECASE)
_RIBOSOMAL = re.compile(r"RP[LS](\d+[AXYL]?\d?|P\d|A)$", re.IGNORECASE)
_SPIKE_IN = re.compile(r"g?(ERCC[-._]\d|ERCC\d{5}|SIRV\d+)", re.IGNORECASE)
# NCBI names every animal's mitochondrial proteins alike, and without a prefix.
_NCBI_MITOCHONDRIAL = re.compile(r"(ND[1-6]|ND4L|COX[1-3]|ATP[68]|CYTB)$")


class Route(IntEnum):
    """How a feature's gene was found, from the surest way to the least sure."""

    ID = 0
    SYMBOL = 1
    FORMER_SYMBOL = 2
    NONE = 3


@dataclass(frozen=True)
class Identities:
    """What the index knows of a table of genes. Each array has one value for each of its rows.

    Attributes
    ----------
    species
        As `species_of` gives it.
    numbers
        The index's number for the gene, or -1. Two rows are one gene if their numbers are equal.
    routes
        The `Route` by which each was found.
    symbols, ids
        The table's own, without what a pipeline put around them.
    species_of_each
        It differs from ``species`` only in a table of two genomes, and may be blank there.
    genomes
        The genome that each symbol had as its prefix, if any.
    """

    species: str
    numbers: Ints
    routes: Ints
    symbols: Array
    ids: Array
    species_of_each: Array
    genomes: Array

    @property
    def is_known(self) -> Bools:
        """Whether any route found each row."""
        return np.asarray(self.routes != Route.NONE)


def gene_table(names: Sequence[str]) -> pd.DataFrame:
    """A table of genes from a plain list of names of any kind, for `identify` and `match_genes`."""
    return split_names(names)[["symbol", "id"]].assign(name=list(names), is_gene=True)


def evenly(names: Array | Sequence[str], enough: int = _NAMES_JUDGED) -> list[str]:
    """Names from all along a list, to judge it by: at least ``enough``, or all of a shorter one."""
    step = max(len(names) // enough, 1)
    return [str(name) for name in names[::step]]


def _is_capitalised(symbol: str) -> bool:
    """Cd3e and mt-Co1, as rodents' symbols are written. C1orf112 is human."""
    return symbol != symbol.upper() and "orf" not in symbol


def _known_to(species: str, keys: Array) -> Bools:
    listings = [f"{species}.current"]
    if species in SPECIES:
        listings += [f"{species}.former", *OLDER_RELEASES[species]]
    known = np.zeros(len(keys), bool)
    for listing in listings:
        if not known.all():
            known[~known] = is_listed(listing, keys[~known])
    return known


def _releases_by_fit(species: str, symbols: Array) -> list[str]:
    """The older releases, with the one that has the most of these symbols first."""
    keys = name_keys(evenly(symbols))
    return sorted(OLDER_RELEASES[species], key=lambda release: -is_listed(release, keys).sum())


def _species_by_symbols(symbols: list[str]) -> str:
    """The species that has these symbols. Where several do, letter case decides."""
    keys = name_keys(symbols)
    known = {species: _known_to(species, keys) for species in SPECIES}
    known_to_either = known[HUMAN] | known[MOUSE]
    if not known_to_either.any() or known_to_either.mean() < LEAST_SHARE_KNOWN:
        return UNKNOWN
    capitalised = np.array([_is_capitalised(symbol) for symbol in symbols])
    n_as_human = (known[HUMAN] & ~capitalised).sum()
    n_as_mouse = (known[MOUSE] & capitalised).sum()
    enough_for_a_genome = max(2 * _LEAST_SHARE_OF_A_GENOME * known_to_either.sum(), 20)
    if min(n_as_human, n_as_mouse) > enough_for_a_genome:
        return MIXED
    best = MOUSE if capitalised[known_to_either].mean() > 0.5 else HUMAN
    if known[best].mean() < 0.95:
        known |= {species: _known_to(species, keys) for species in LOOK_ALIKES}
    # Authors turn any species' symbols to upper or lower case, but write only a rodent's as Cd3e.
    if np.mean([symbol[:1].isupper() and symbol[1:].islower() for symbol in symbols]) > 0.5:
        del known[HUMAN]
        best = MOUSE
    for rival, known_to_rival in known.items():
        only_rival = (known_to_rival & ~known[best]).sum()
        only_best = (known[best] & ~known_to_rival).sum()
        # A clear margin, since a few odd names in a small panel prove nothing.
        if only_rival > 2 * only_best + 3:
            best = rival
    return best


def _species_by_entrez_ids(ids: list[str]) -> list[str]:
    return [str(name) for name in gene_fact("species", look_up("entrez", name_keys(ids))) if name]


def _species_of_id(gene_id: str) -> str:
    prefix = gene_id[:-_ENSEMBL_DIGITS]
    return _SPECIES_OF_PREFIX.get(prefix, prefix)


def _species(symbols: Array, stated: Array) -> str:
    """``stated`` is the species that each row's id or genome prefix gives, or blank."""
    votes = [species for species in evenly(stated) if species]
    judged = [symbol for symbol in evenly(symbols) if symbol]
    if _are_entrez_ids(symbols):
        votes = votes or _species_by_entrez_ids(judged)
    elif len(votes) < _LEAST_SHARE_OF_A_GENOME * len(judged):
        votes = []
    if not votes:
        return _species_by_symbols(judged)
    species, n_votes = Counter(votes).most_common(1)[0]
    return species if n_votes > (1 - _LEAST_SHARE_OF_A_GENOME) * len(votes) else MIXED


def _are_entrez_ids(symbols: Array) -> bool:
    """Whole numbers, but not the row numbers that stand in for names in a file that lost them."""
    numbers = [int(symbol) for symbol in evenly(symbols) if symbol.isdecimal()]
    return 2 * len(numbers) > len(evenly(symbols)) and max(numbers) > 2 * len(symbols)


@lru_cache(maxsize=8)
def _identify(names: tuple[str, ...], given_ids: tuple[str, ...], species: str) -> Identities:
    parts = split_names(names)
    symbols = parts["symbol"].to_numpy()
    ids = np.array(given_ids, dtype=object)
    ids = np.where(ids != "", ids, parts["id"].to_numpy())
    stated = parts["species"].to_numpy(copy=True)
    has_id = ids != ""
    stated[has_id] = [_species_of_id(gene_id) for gene_id in ids[has_id]]
    species = species or _species(symbols, stated)

    species_of_each = np.full(len(names), species, dtype=object)
    if species == MIXED:
        by_case = [MOUSE if _is_capitalised(symbol) else HUMAN for symbol in symbols]
        most_are_stated = (stated != "").mean() > 0.5
        species_of_each = stated if most_are_stated else np.where(stated != "", stated, by_case)

    numbers = np.full(len(names), NOT_FOUND)
    routes = np.full(len(names), Route.NONE)

    def try_listing(listing: str, names: Array, among: Bools, route: Route) -> None:
        rows = np.flatnonzero(among & (numbers == NOT_FOUND))
        if len(rows):
            numbers[rows] = look_up(listing, name_keys(names[rows].tolist()))
            routes[rows] = np.where(numbers[rows] == NOT_FOUND, Route.NONE, route)

    try_listing("ensembl", ids, has_id, Route.ID)
    if _are_entrez_ids(symbols):
        try_listing("entrez", symbols, symbols != "", Route.ID)
    for name in SPECIES:
        is_own = species_of_each == name
        try_listing(f"{name}.current", symbols, is_own, Route.SYMBOL)
        not_current = symbols[is_own & (numbers == NOT_FOUND)]
        if len(not_current):
            # How an annotation used a name says more than that several genes once had it.
            for listing in [*_releases_by_fit(name, not_current), f"{name}.former"]:
                try_listing(listing, symbols, is_own, Route.FORMER_SYMBOL)
    genomes = parts["genome"].to_numpy()
    for array in (numbers, routes, symbols, ids, species_of_each, genomes):
        array.flags.writeable = False
    return Identities(species, numbers, routes, symbols, ids, species_of_each, genomes)


def identify(genes: pd.DataFrame, species: str = "") -> Identities:
    """Each row's gene: by its id, else its current symbol, else an unambiguous former one.

    Give ``species`` if it is known and the table is too short to tell, as a list of markers is.
    """
    return _identify(tuple(genes["symbol"].tolist()), tuple(genes["id"].tolist()), species)


def species_of(genes: pd.DataFrame) -> str:
    """``human``, ``mouse``, another species' name or Ensembl prefix, ``mixed`` or ``unknown``."""
    return identify(genes).species


def share_of_genes(names: Sequence[str]) -> float:
    """The share of ``names`` that are Ensembl ids, spike-ins, or human or mouse symbols."""
    parts = split_names(evenly(names))
    keys = name_keys(parts["symbol"].tolist())
    known = (parts["id"].to_numpy() != "") | is_spike_in(parts["symbol"].tolist())
    for species in SPECIES:
        # The mouse has genes named a and T, which prove nothing.
        known |= _known_to(species, keys) & (np.strings.str_len(keys) > 1)
    return float(known.mean()) if len(known) else 0.0


def _matching(names: Sequence[str], pattern: re.Pattern[str]) -> Bools:
    return np.array([pattern.match(name) is not None for name in names], dtype=bool)


def is_mitochondrial(genes: pd.DataFrame) -> Bools:
    """The genes of chromosome M. Those of species outside the index are known by their names."""
    found = identify(genes)
    mitochondrial: Bools = gene_fact("is_mitochondrial", found.numbers)
    unknown = found.numbers == NOT_FOUND
    symbols = found.symbols[unknown].tolist()
    named = _matching(symbols, _MITOCHONDRIAL) | _matching(symbols, _NCBI_MITOCHONDRIAL)
    mitochondrial[unknown] = named
    return mitochondrial


def is_ribosomal(genes: pd.DataFrame) -> Bools:
    return _matching(genes["symbol"].tolist(), _RIBOSOMAL)


def is_spike_in(names: Sequence[str]) -> Bools:
    return _matching(names, _SPIKE_IN)
