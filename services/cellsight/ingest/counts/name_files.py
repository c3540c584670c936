"""Finds and reads the files that name a Matrix Market file's genes and barcodes."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from cellsight.core import limits
from cellsight.core.arrays import Array
from cellsight.core.errors import InputError
from cellsight.core.genes import share_of_genes
from cellsight.ingest.counts.matrix import listed, text_array
from cellsight.ingest.counts.matrix_folders import GEO_SAMPLE, words_of
from cellsight.ingest.counts.not_genes import GENE_EXPRESSION
from cellsight.ingest.text_files import is_blank, line_blocks, lines
from cellsight.runs.sheets import with_numbers
from cellsight.runs.sources import is_unread

_TEXT_FILE = re.compile(r"(\.(tsv|csv|txt)|mtx_(rows|cols))(\.gz)?$", re.IGNORECASE)
_FORMAT_WORDS = {"mtx", "tsv", "csv", "txt", "gz", "matrix", "mat", "count", "counts", "dge", "all"}
_GENE_WORD = re.compile(r"(gene|feature)s?(names?|ids?|list|info)?")
_BARCODE_WORD = re.compile(r"(cell)?barcodes?")
_CELL_WORD = re.compile(r"cells?(names?|ids?|list|info)?|metadata")
# alevin-fry has cells in its rows and the Expression Atlas has genes, so the names must tell.
_AXIS_WORD = re.compile(r"(row|col)(s|names)")
_CELL_TITLE = re.compile(
    r"(cell[ _.]?)?barcodes?|bc(_wells)?|cells?[ _.]?(ids?|names?|index)?", re.I
)
_OTHER_TITLE = re.compile(
    r"x|v1|index|ids?|names?|symbols?|ensembl\w*|(gene|feature)s?[ _.]?(ids?|names?|symbols?)?",
    re.I,
)
# Sorted barcodes pack well: Cell Ranger's to under three bytes each.
_NAMES_PER_MB = 2_000_000


def _role(file: Path, own_words: Counter[str]) -> str:
    """What a file names, by these words of its name."""
    for pattern, role in (
        (_BARCODE_WORD, "barcodes"),
        (_GENE_WORD, "genes"),
        (_CELL_WORD, "cells"),
    ):
        if any(map(pattern.fullmatch, own_words)):
            return role
    if any(map(_AXIS_WORD.fullmatch, own_words)):
        first_names = [line.partition("\t")[0] for line in islice(lines(file.name, file), 1000)]
        return "genes" if share_of_genes(first_names) > 0.2 else "barcodes"
    return ""


def _nearest(name: str, matrix: Path, role: str) -> Path | None:
    """The file of that role whose name is most like the matrix's, and not of another sample.

    GEO's depositors put the sample before or after the role, and may share one file of genes.
    """
    matrix_words = Counter(words_of(matrix.name))
    distances = {}
    for file in sorted(matrix.parent.iterdir()):
        if not _TEXT_FILE.search(file.name) or is_unread(file.name):
            continue
        words = Counter(words_of(file.name))
        # A word that the matrix's name has too is the sample's, unless no other tells the role.
        own_words = words - matrix_words
        if (_role(file, own_words) or _role(file, words)) != role:
            continue
        other_sample = any(map(GEO_SAMPLE.fullmatch, own_words))
        if role == "genes" or not other_sample or not any(map(GEO_SAMPLE.fullmatch, matrix_words)):
            differing = (own_words + (matrix_words - words)).elements()
            distances[file] = sum(word not in _FORMAT_WORDS for word in differing)
    nearest = [file for file, distance in distances.items() if distance == min(distances.values())]
    # A file and its gzipped copy are one choice, and Cell Ranger's features.tsv replaced genes.tsv.
    stems = {file.name.partition(".gz")[0].replace("genes", "features") for file in nearest}
    if len(stems) > 1:
        cause = f"has several files that could name the {role} of {matrix.name}"
        raise InputError(name, cause, f"Keep one of {listed(file.name for file in nearest)}")
    return nearest[0] if nearest else None


def _allowance(name: str, path: Path) -> limits.Allowance:
    return limits.Allowance(f"{name} ({path.name})", path.stat().st_size)


def _filled_blocks(name: str, path: Path) -> Iterator[list[str]]:
    allowance = _allowance(name, path)
    n_lines = n_characters = 0
    for block in line_blocks(allowance.name, path):
        n_lines += len(block)
        n_characters += sum(map(len, block))
        allowance.require(n_lines, _NAMES_PER_MB, "lines")
        allowance.require(n_characters, limits.CHARACTERS_PER_MB, "characters")
        limits.require_at_most(name, n_lines, limits.CELLS + 1, f"or more lines in {path.name}")
        if filled := [line for line in block if not is_blank(line)]:
            yield filled


def _is_header(first: list[str], second: list[str]) -> bool:
    """Column titles, R's header that is one field short, or the numbers that pandas writes."""
    if any(_CELL_TITLE.fullmatch(title) or _OTHER_TITLE.fullmatch(title) for title in first):
        return True
    numbered = first[-1].isdigit() and not second[-1].isdigit()
    return numbered or len(first) == len(second) - 1 or first[0] == "" != second[0]


def _separator(head: list[str]) -> str:
    """A space parts columns only where it follows a quote or a row number, as R writes them."""
    for separator in "\t,;":
        if separator in head[-1]:
            return separator
    return " " if re.match(r'("[^"]*"|\d+) ', head[-1]) else "\t"


def _read_table(allowance: limits.Allowance, blocks: Iterator[list[str]]) -> pd.DataFrame:
    """A name file's columns without row numbers, titled by its header or else numbered from 0."""
    text = list(chain.from_iterable(blocks))
    separator = _separator(text[:2]) if text else "\t"
    width = 1 + max((line.count(separator) for line in text), default=0)
    limits.require_at_most(allowance.name, width, limits.TABLE_COLUMNS, "columns")
    allowance.require(len(text), limits.ROWS_PER_MB, "rows")
    allowance.require(len(text) * width, limits.VALUES_PER_MB, "values")
    rows = list(csv.reader(text, delimiter=separator))
    header = rows.pop(0) if len(rows) > 1 and _is_header(rows[0], rows[1]) else None
    table = pd.DataFrame(rows, dtype=object).fillna("")
    if header is not None:
        titles = [""] * (table.shape[1] - len(header)) + header
        table.columns = pd.Index(
            [title or f"column {i + 1}" for i, title in enumerate(titles)][: table.shape[1]]
        )
    if (
        table.shape[1] > 1
        and table.iloc[0, 0] in ("0", "1")
        and table.iloc[:, 0].str.isdigit().all()
    ):
        numbers = table.iloc[:, 0].astype(int)
        if (numbers.diff().dropna() == 1).all():
            table = table.iloc[:, 1:]
    return table if header is not None else table.set_axis(range(table.shape[1]), axis=1)


def read_features(name: str, matrix: Path) -> pd.DataFrame:
    path = _nearest(name, matrix, "genes")
    if path is None:
        cause = "has no features.tsv or genes.tsv beside its matrix"
        raise InputError(name, cause, "Copy the whole folder")
    table = _read_table(_allowance(name, path), _filled_blocks(name, path))
    if table.empty:
        raise InputError(name, f"has no names in {path.name}", "Check that it was copied whole")
    # kallisto|bustools keeps the symbols in a file of their own.
    symbols = path.with_name(path.name.replace("genes.txt", "genes.names.txt"))
    if symbols != path and symbols.is_file():
        table[1] = list(chain.from_iterable(_filled_blocks(name, symbols)))
    has_symbols = 1 in table and not table[1].eq(GENE_EXPRESSION).any()
    names = table[1] if has_symbols else table.iloc[:, 0]
    # Cell Ranger's columns have no titles.
    return table.rename(columns={0: "id", 1: "name", 2: "feature_type"}).set_axis(names.tolist())


def read_barcodes(name: str, matrix: Path) -> tuple[Array, pd.DataFrame]:
    """The barcodes, and the file's other columns about them if it has titles for them."""
    path = _nearest(name, matrix, "barcodes") or _nearest(name, matrix, "cells")
    if path is None:
        raise InputError(name, "has no barcodes.tsv beside its matrix", "Copy the whole folder")
    blocks = _filled_blocks(name, path)
    first = next(blocks, None)
    if first is None:
        raise InputError(name, f"has no names in {path.name}", "Check that it was copied whole")
    head = first[:2]
    if not re.search(r'[\t,;" ]', "".join(head)):
        # One plain column, which in a raw matrix has millions of lines.
        if len(head) > 1 and _is_header(head[:1], head[1:]):
            first = first[1:]
        return np.concatenate(
            [text_array(block) for block in chain([first], blocks)]
        ), pd.DataFrame()
    table = _read_table(_allowance(name, path), chain([first], blocks))
    titled = [title for title in table if _CELL_TITLE.fullmatch(str(title))]
    barcodes = text_array(table.pop(titled[0] if titled else table.columns[0]).to_numpy())
    attributes = table[[title for title in table if isinstance(title, str)]]
    return barcodes, with_numbers(attributes)
