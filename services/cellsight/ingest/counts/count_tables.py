"""Reads CSV and TSV count tables, as R, pandas, featureCounts, BD and spreadsheets write them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core import limits
from cellsight.core.arrays import Array
from cellsight.core.errors import InputError, examples
from cellsight.core.genes import share_of_genes
from cellsight.ingest.counts.chunks import any_array
from cellsight.ingest.counts.gene_parts import TRANSCRIPT_TITLE
from cellsight.ingest.counts.matrix import Matrix, require_size, text_array
from cellsight.ingest.counts.rows import NOT_CELLS, describes_genes
from cellsight.ingest.counts.table_layout import (
    FIELD_AND_CELL,
    Layout,
    Line,
    find_layout,
    list_columns,
    looks_like_cell,
    split_line,
)
from cellsight.ingest.text_files import is_blank, lines

_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TOTAL = r"(?i)(grand )?total:?|((row|col)[ _.]?)?sums?"
_TOTAL_LINE = re.compile(r"\W*((grand )?total|sum)\W", re.IGNORECASE)
# What RSEM, salmon, kallisto and StringTie say about each gene, in a file for one cell.
_MEASURE = re.compile(r"expected_count|est_counts|numreads|tpm|[fr]pkm", re.IGNORECASE)
# Another species has thousands of genes that the index lacks. A few such names are something else.
_FEWEST_UNKNOWN_GENES = 50
# A few symbols stand for two genes, which add up.
_LEAST_SHARE_LISTED_ONCE = 0.99
_HEAD_LINES = 40
_BLOCK_VALUES = 4_000_000
_BLOCK_LINES = 200_000
_BLOCK_CHARACTERS = 16_000_000
# What a table may unfold to for each megabyte of its file. Zeros are not kept, so they are free.
_COUNTS_PER_MB = 5_000_000
_HEAD_CHARACTERS_PER_MB = 5_000_000
_PLAIN_NUMBERS = "Write every count as a plain number, zeros too"


class _ThousandsWatch:
    """Notices a table whose every point or comma could as well group thousands, as in 1.234."""

    def __init__(self) -> None:
        # For each mark that has not yet been seen where it can only be a decimal one, its first use.
        self._first_use = {".": "", ",": ""}

    def see(self, line: Line) -> None:
        for mark in [mark for mark in self._first_use if mark in line.text]:
            marked = [value for value in line.text.split() if mark in value]
            if not all(map(_THOUSANDS.fullmatch, marked)):
                del self._first_use[mark]
            elif not self._first_use[mark]:
                self._first_use[mark] = f"'{marked[0]}' in line {line.number}"

    def require_no_doubt(self, name: str) -> None:
        for use in filter(None, self._first_use.values()):
            raise InputError(
                name,
                f"has {use}, which could be a decimal or a thousands separator",
                "Save it with no thousands separators, and decimals in full",
            )


def _bad_value(name: str, layout: Layout, block: Iterable[Line]) -> InputError:
    columns = layout.value_titles
    for number, text in block:
        values = text.rstrip("\t ").split("\t")
        if len(values) != len(columns):
            cause = f"has {len(values)} values in line {number}, for {len(columns)} columns"
            return InputError(name, cause, "Check that it was copied whole, and has no notes below")
        for column, value in zip(columns, values, strict=True):
            try:
                # Python takes underscores and other scripts' digits for numbers, and NumPy doesn't.
                float(value.replace(",", ".").replace("_", "?").encode())
            except ValueError:
                cause = f"has '{value[:30]}' in line {number}, column {column}, which is no number"
                return InputError(name, cause, _PLAIN_NUMBERS)
    return InputError(name, "has values that are no numbers", _PLAIN_NUMBERS)


def _parse(name: str, layout: Layout, block: Sequence[Line]) -> Array:
    try:
        texts = [line.text.replace(",", ".").rstrip("\t ") or "?" for line in block]
        values = np.loadtxt(texts, np.float32, comments=None, delimiter="\t", ndmin=2)
    except ValueError:
        raise _bad_value(name, layout, block) from None
    if values.shape[1] != len(layout.value_titles):
        raise _bad_value(name, layout, block)
    return values


def _part_line(text: str, layout: Layout) -> tuple[list[str], str]:
    """A line's labels, and its values as text parted by tabs."""
    separator = layout.separator
    if '"' in text or separator == " " or layout.n_after:
        fields = split_line(text, separator)
        end = len(fields)
        if layout.n_after:
            end = len(layout.header) - layout.n_after
            fields += [""] * (len(layout.header) - len(fields))
        labels = fields[: layout.n_before] + fields[end : end + layout.n_after]
        return labels, "\t".join(fields[layout.n_before : end] + fields[end + layout.n_after :])
    # Most tables take this way, which makes no string of each value.
    fields = text.split(separator, layout.n_before)
    labels = [field.strip() for field in fields[: layout.n_before]]
    return labels, "".join(fields[layout.n_before :]).replace(separator, "\t")


def _filled_lines(name: str, path: Path, allowance: limits.Allowance) -> Iterator[Line]:
    """The first lines are all split at once, and each later one must be no longer than they may be."""
    filled = (Line(i, text) for i, text in enumerate(lines(name, path), 1) if not is_blank(text))
    n_characters = 0
    for n_before, line in enumerate(filled):
        n_characters = len(line.text) + (n_characters if n_before < _HEAD_LINES else 0)
        allowance.require(n_characters, _HEAD_CHARACTERS_PER_MB, "characters in a few lines")
        yield line


def _next_block(body: Iterator[Line], most_lines: int) -> list[Line]:
    block = []
    n_characters = 0
    for line in islice(body, most_lines):
        block.append(line)
        n_characters += len(line.text)
        if n_characters > _BLOCK_CHARACTERS:
            break
    return block


def _read_blocks(
    allowance: limits.Allowance, layout: Layout, body: Iterator[Line]
) -> Iterator[tuple[list[list[str]], Array]]:
    """Some lines' labels and their values (lines, columns), until the table ends."""
    name = allowance.name
    thousands = _ThousandsWatch()
    n_lines = max(min(_BLOCK_VALUES // len(layout.header), _BLOCK_LINES), 1)
    n_labels = layout.n_before + layout.n_after
    n_values = 0
    while block := _next_block(body, n_lines):
        labels = []
        value_lines = []
        for number, text in block:
            own_labels, values_text = _part_line(text, layout)
            labels.append(own_labels + [""] * (n_labels - len(own_labels)))
            value_lines.append(Line(number, values_text))
            thousands.see(value_lines[-1])
        values = _parse(name, layout, value_lines)
        n_values += int(np.count_nonzero(values))
        limits.require_at_most(name, n_values, limits.VALUES_IN_MEMORY, "or more values in a table")
        allowance.require(n_values, _COUNTS_PER_MB, "counts")
        yield labels, values
    thousands.require_no_doubt(name)


def _picked_columns(body: Iterable[Line], separator: str, columns: list[int]) -> Iterator[Line]:
    for number, text in body:
        fields = split_line(text, separator) if '"' in text else text.split(separator)
        picked = [fields[column].replace("\t", " ") for column in columns if column < len(fields)]
        yield Line(number, "\t".join(picked))


def _read_list(allowance: limits.Allowance, layout: Layout, body: Iterator[Line]) -> Matrix:
    """From lines of two names and a count. The first names become the rows."""
    name = allowance.name
    row_of: dict[str, int] = {}
    column_of: dict[str, int] = {}
    rows, columns, values = [], [], []
    n_lines = 0
    no_totals = (line for line in body if not _TOTAL_LINE.match(line.text))
    for labels, block in _read_blocks(allowance, layout, no_totals):
        n_lines += len(labels)
        allowance.require(n_lines, _COUNTS_PER_MB, "lines")
        rows.append(
            np.array([row_of.setdefault(first, len(row_of)) for first, _ in labels], np.int32)
        )
        columns.append(
            np.array(
                [column_of.setdefault(second, len(column_of)) for _, second in labels], np.int32
            )
        )
        values.append(block.ravel())
    if not values:
        raise InputError(name, "has no rows of counts", "Check that it was copied whole")
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
    summed = sparse.csr_array(entries, (len(row_of), len(column_of)))
    if summed.nnz < _LEAST_SHARE_LISTED_ONCE * len(entries[0]):
        cause = "lists genes more than once for a cell, as a list of several samples does"
        raise InputError(name, cause, "Give each sample's rows as a file of its own")
    chunks = any_array(summed)
    return Matrix("X", text_array(list(row_of)), pd.DataFrame(index=list(column_of)), chunks)


def _row_names(rows: pd.DataFrame, about_genes: list[str]) -> "pd.Series[str]":
    """From the labels of each row. The column that gives them is taken out of ``rows``."""
    if all(title in rows for title in FIELD_AND_CELL):
        field, cell = FIELD_AND_CELL
        return rows[field] + "_" + rows[cell]
    if not len(rows.columns):
        return pd.Series(rows.index.astype(str))
    # The first label that isn't a number names the rows.
    named = [t for t in rows if t not in about_genes and not rows[t].str.isdigit().all()]
    title = named[0] if named else rows.columns[0]
    # A column of transcripts stays, to say that the rows are no genes yet.
    return rows[title] if TRANSCRIPT_TITLE.fullmatch(title) else rows.pop(title)


def _read_grid(allowance: limits.Allowance, layout: Layout, body: Iterator[Line]) -> Matrix:
    """As if the rows were cells."""
    name = allowance.name
    labels: list[list[str]] = []
    n_label_characters = 0
    blocks = []
    for own_labels, values in _read_blocks(allowance, layout, body):
        labels += own_labels
        n_label_characters += sum(len(label) + 1 for row in own_labels for label in row)
        allowance.require(len(labels), limits.ROWS_PER_MB, "rows")
        allowance.require(n_label_characters, limits.CHARACTERS_PER_MB, "characters of names")
        blocks.append(sparse.csr_array(values))
        require_size(name, len(labels), min(len(labels), len(layout.header)))
    rows = pd.DataFrame(labels, columns=layout.label_titles, index=range(len(labels)), dtype=object)
    rows = rows.loc[:, ~rows.columns.duplicated()]
    about_genes = [title for title in rows if describes_genes(title)]
    names = _row_names(rows, about_genes)
    if len(names) > 100 and 2 * names.nunique() < len(names) and len(layout.value_titles) < 8:
        raise InputError(
            name,
            f"names {names.nunique():,} things in {len(names):,} lines, like a list of gene, cell and count",
            "Keep just those three columns, titled gene, cell and count",
        )
    titles = pd.Series(layout.value_titles)
    kept_rows = ~names.str.fullmatch(_TOTAL).to_numpy(bool)
    kept_columns = ~titles.str.fullmatch(_TOTAL).to_numpy(bool)
    if all(title in rows for title in FIELD_AND_CELL):
        # Cell 0 is the total of what lies in no cell.
        kept_rows &= (rows[FIELD_AND_CELL[1]] != "0").to_numpy()
    values = sparse.vstack(blocks, format="csr")
    if not (kept_rows.all() and kept_columns.all()):
        values = values[kept_rows][:, kept_columns]
    others = [title for title in rows if title not in (*about_genes, *FIELD_AND_CELL)]
    about_genes += [title for title in others if rows[title].str.fullmatch(r"[\d.,]+").all()]
    totals = [*names[~kept_rows], *titles[~kept_columns]]
    set_aside = {NOT_CELLS: about_genes, "totals": totals}
    return Matrix(
        "X",
        text_array(names[kept_rows].to_numpy()),
        pd.DataFrame(index=titles[kept_columns].tolist()),
        any_array(values),
        attributes=rows[kept_rows].reset_index(drop=True),
        set_aside={reason: names for reason, names in set_aside.items() if names},
    )


def _gene_likeness(names: Sequence[str]) -> float:
    """The share that are genes, less the share that look like cells."""
    some = names[:: len(names) // 2000 + 1]
    return share_of_genes(some) - sum(map(looks_like_cell, some)) / max(len(some), 1)


def _genes_are_in_rows(name: str, matrix: Matrix) -> bool:
    rows = matrix.barcodes.tolist()
    columns = matrix.features.index.tolist()
    # Rows may be named by numbers or probes, with their symbols in another column.
    labels = [column.tolist() for _, column in matrix.attributes.items()]
    rows = next((names for names in labels if share_of_genes(names) > 0.5), rows)
    lead = _gene_likeness(rows) - _gene_likeness(columns)
    genes = rows if lead > 0 else columns
    if len(genes) < _FEWEST_UNKNOWN_GENES and not share_of_genes(genes) and lead:
        cause = f"has no genes, but names like {examples(genes)}"
        raise InputError(name, cause, "Give the table of counts, or --genes-in if these are genes")
    if abs(lead) < 0.02:
        raise InputError(
            name,
            "has names that don't tell whether its rows or its columns are the genes",
            "Say which with --genes-in rows or --genes-in columns",
        )
    return lead > 0


def read_count_table(name: str, path: Path, genes_in: str) -> Matrix:
    """A table of genes by cells or cells by genes, or a list of gene, cell and count.

    In a list without those titles, ``genes_in`` rows means that the genes are in the first column.
    """
    allowance = limits.Allowance(name, path.stat().st_size)
    numbered = _filled_lines(name, path, allowance)
    head = list(islice(numbered, _HEAD_LINES))
    if titled := list_columns(head):
        if genes_in == "columns":
            cause = "is a list whose titles say which column has the genes"
            raise InputError(name, cause, "Leave --genes-in out")
        header_index, separator, columns = titled
        body = _picked_columns(chain(head[header_index + 1 :], numbered), separator, columns)
        layout = Layout("\t", ["gene", "cell", "count"], n_before=2, n_after=0, first_row=0)
        matrix = _read_list(allowance, layout, body)
        genes_in = "rows"
    else:
        layout, is_list = find_layout(name, head)
        if measures := [title for title in layout.value_titles if _MEASURE.fullmatch(title)]:
            cause = f"has the columns {examples(measures)}, which measure one cell in several ways"
            remedy = "Join the cells' counts into one table, as tximport does"
            raise InputError(name, cause, remedy)
        body = chain(head[layout.first_row :], numbered)
        matrix = (_read_list if is_list else _read_grid)(allowance, layout, body)
    if not any(matrix.barcodes.tolist()):
        raise InputError(name, "has no names in its first column", "Name the genes and the cells")
    if genes_in == "rows" or (not genes_in and _genes_are_in_rows(name, matrix)):
        matrix = matrix.turned()
    require_size(name, len(matrix.barcodes), len(matrix.features))
    return matrix
