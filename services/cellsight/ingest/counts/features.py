"""Finds each feature's symbol and Ensembl id, wherever the file keeps them, and whether it is a gene."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools
from cellsight.core.gene_index import NOT_FOUND, gene_fact
from cellsight.core.gene_names import split_names
from cellsight.core.genes import (
    MIXED,
    Identities,
    Route,
    evenly,
    identify,
    share_of_genes,
    species_of,
)
from cellsight.core.missing import SPELLINGS
from cellsight.core.notes import Notes
from cellsight.ingest.counts.gene_dates import restore_dates
from cellsight.ingest.counts.not_genes import GENE_EXPRESSION, reasons_to_set_aside
from cellsight.runs.artifacts.counts import ANTIBODIES

OTHER_GENOME = "genes of another genome"
# A column of features that is false for the genes that a panel such as Flex's can't see.
IS_PROBED = "is_probed"
_UNPROBED = "genes without a probe"
_NO_GENE_IN_INPUT = "no genes, by the input's own is_gene"
_SYMBOL_COLUMN = re.compile(r".*symbols?|(gene|feature)[ _.]?(short_)?names?|genes?|name", re.I)
_TYPE_COLUMN = re.compile(r"feature_?types?|modality", re.IGNORECASE)
# Enough rows to tell what a column holds.
_ROWS_JUDGED = 400
_PART_BREAK = re.compile(r"""[\s|:;_()'"]+""")
_PLACES_TRIED = (0, 1, 2)
_MOST_NAMES_LISTED = 300


def _texts(values: "pd.Series[str] | pd.Index[str]") -> list[str]:
    present = values.astype(object).where(values.notna(), "")
    texts = (str(value).strip() for value in present.tolist())
    return ["" if text in SPELLINGS else text for text in texts]


def _judged_parts(column: list[str]) -> pd.DataFrame:
    return split_names(evenly(column, _ROWS_JUDGED))


def _n_ids(column: list[str]) -> int:
    return int((_judged_parts(column)["id"] != "").sum())


def _n_symbols(column: list[str]) -> int:
    symbols = list(set(_judged_parts(column)["symbol"]) - {""})
    return round(share_of_genes(symbols) * len(symbols))


def _name_columns(names: list[str], columns: dict[str, list[str]]) -> tuple[list[str], list[str]]:
    """The columns that hold the most symbols and the most ids. Either may be the index, ``names``."""
    # A symbol column has the symbols as they were, before an index was made unique, so it wins ties.
    titled = [column for title, column in columns.items() if _SYMBOL_COLUMN.fullmatch(title)]
    symbols = max([*titled, names, *columns.values()], key=_n_symbols)
    return symbols, max([names, *columns.values()], key=_n_ids)


def _parts_at(column: list[str], place: int) -> list[str]:
    """That part of each name, or the whole name if it has fewer parts."""
    split = [_PART_BREAK.split(name) for name in column]
    return [
        parts[place] if place < len(parts) else name
        for parts, name in zip(split, column, strict=True)
    ]


def _symbols_within(column: list[str]) -> list[str]:
    """The symbols of a column whose names all have one make, such as ``CD4 (920)`` or ``rna_CD4``."""
    some = evenly(column, _ROWS_JUDGED)
    most_of_them = len(some) / 2
    if _n_symbols(some) > most_of_them:
        return column
    n_symbols, place = max((_n_symbols(_parts_at(some, place)), place) for place in _PLACES_TRIED)
    return _parts_at(column, place) if n_symbols > most_of_them else column


def _feature_types(columns: dict[str, list[str]]) -> list[str]:
    """The column that has such a title, or Cell Ranger's word for genes under any title."""
    for title, column in columns.items():
        if _TYPE_COLUMN.fullmatch(title) or GENE_EXPRESSION in column:
            return column
    return []


def _genomes(columns: dict[str, list[str]], found: Identities) -> Array:
    """Each feature's genome: by the file's column, by its name's prefix, or else its species."""
    if any(columns.get("genome", [])):
        return np.array(columns["genome"], dtype=object)
    return found.genomes if (found.genomes != "").mean() > 0.5 else found.species_of_each


def _readable_names(names: list[str], symbols: Array, ids: Array, plain: Bools) -> Array:
    """The symbol where the file's name is an id, a number or a compound, and else that name."""
    as_in_file = np.array(names, dtype=object)
    best = np.where(symbols != "", symbols, ids)
    readable = as_in_file.copy()
    for row in np.flatnonzero(plain & (best != "") & (best != as_in_file)):
        # A name that a tool made unique, such as TBCE.1, is readable as it is.
        suffix = names[row].removeprefix(symbols[row]) if symbols[row] else ""
        if suffix == names[row] or not suffix[1:].isdigit():
            readable[row] = best[row]
    return readable


def describe_features(features: pd.DataFrame, notes: Notes, genome: str = "") -> pd.DataFrame:
    """A row for each feature. With ``genome``, only the genes of that genome count.

    Returns
    -------
    ``input_name`` as in the file and a readable ``name``; ``symbol`` and ``id``, blank if unknown;
    ``genome`` and ``species``; the file's ``feature_type``; ``is_gene``, and if that is false, why
    it is ``set_aside``.
    """
    names = _texts(features.index)
    columns = {
        str(title): _texts(column)
        for title, column in features.items()
        if not pd.api.types.is_numeric_dtype(column)
    }
    symbol_column, id_column = _name_columns(names, columns)
    symbol_column = restore_dates(symbol_column, notes)
    bare_symbols = _symbols_within(symbol_column)
    has_other_ids = id_column != bare_symbols and _n_ids(id_column) > 0
    ids = split_names(id_column)["id"] if has_other_ids else ""
    found = identify(pd.DataFrame({"symbol": bare_symbols, "id": ids}))

    # An antibody has no entry in a column of gene symbols.
    own_names = [symbol or name for symbol, name in zip(symbol_column, names, strict=True)]
    types = _feature_types(columns)
    set_aside = reasons_to_set_aside(own_names, found, types)
    for title, reason in ((IS_PROBED, _UNPROBED), ("is_gene", _NO_GENE_IN_INPUT)):
        if title in features and pd.api.types.is_bool_dtype(features[title]):
            set_aside[(set_aside == "") & ~features[title].to_numpy(bool)] = reason
    is_of_a_genome = set_aside == ""
    genomes = np.where(is_of_a_genome, _genomes(columns, found), "")
    if genome:
        set_aside[is_of_a_genome & (genomes != genome)] = OTHER_GENOME
    is_gene = set_aside == ""

    symbols = found.symbols.copy()
    gene_ids = found.ids.copy()
    by_entrez_id = (found.routes == Route.ID) & (gene_ids == "")
    unnamed = by_entrez_id | ((symbols == "") & (found.numbers != NOT_FOUND))
    if unnamed.any():
        symbols[unnamed] = gene_fact("symbol", found.numbers[unnamed]).tolist()
        gene_ids[by_entrez_id] = gene_fact("id", found.numbers[by_entrez_id]).tolist()

    if own_ids := columns.get("id", columns.get("gene_ids")):
        # A table of tags may name them by their ids.
        gene_ids = np.where(set_aside == ANTIBODIES, np.array(own_ids, dtype=object), gene_ids)

    # While two genomes count, their prefixes keep CD4 and Cd4 apart for the reader.
    keeps_prefix = found.species == MIXED and not genome
    genes = pd.DataFrame(
        {
            "name": _readable_names(names, symbols, gene_ids, is_gene & (not keeps_prefix)),
            "input_name": names,
            "symbol": symbols,
            "id": gene_ids,
            "is_gene": is_gene,
            "set_aside": set_aside,
            "feature_type": types or "",
            "genome": genomes,
            "species": np.where(is_of_a_genome, found.species_of_each, ""),
        }
    )
    kinds = {
        "Ensembl ids": found.ids != "",
        "Entrez ids": by_entrez_id,
        "symbols": (found.symbols != "") & ~by_entrez_id,
    }
    common = [kind for kind, has in kinds.items() if 2 * has[is_gene].sum() > is_gene.sum()]
    notes.decisions |= {
        "gene_ids": " and ".join(common),
        "species": species_of(genes[is_gene]) if genome else found.species,
        "genes": int(is_gene.sum()),
        "features_left_out_of_totals": int((~is_gene).sum()),
    }
    if found.species == MIXED:
        notes.decisions["genomes"] = [name for name in pd.unique(genomes) if name]
    left_out = genes[~is_gene].groupby("set_aside")["input_name"]
    note_set_aside(notes, {str(reason): group.tolist() for reason, group in left_out})
    return genes


def note_set_aside(notes: Notes, names_by_reason: Mapping[str, list[str]]) -> None:
    for reason, names in names_by_reason.items():
        shown = names
        if len(names) > _MOST_NAMES_LISTED:
            shown = [*names[:10], f"and {len(names) - 10:,} more"]
        notes.decisions.setdefault("set_aside", {})[reason] = shown
