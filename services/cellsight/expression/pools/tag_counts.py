"""Finds the tags' counts: in the counts file, in a table, or in CITE-seq-Count's folder.

Each way gives a table of droplets by tags, whose columns are the `tag_key`s that were asked for.
"""

import re
from collections.abc import Iterable, Set
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse

from cellsight.core import limits
from cellsight.core.errors import InputError, examples, reading
from cellsight.expression.pools.tag_table import tag_key
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.sheets import read_rows, table_below

_TAG_TYPE = re.compile(r"multiplex|hto|hash|cmo", re.IGNORECASE)
_TAG_NAME = re.compile(r"hash.?tag|(?<![a-z])(?:hto|cmo\d|sample.?tag)", re.IGNORECASE)
_ROWS_SEARCHED = 10


def tags_among_features(counts: StoredCounts) -> list[str]:
    """List the features that are sample tags, by their type or their name."""
    others = counts.genes[~counts.genes["is_gene"]]
    is_tag = others["feature_type"].str.match(_TAG_TYPE) | others["name"].str.contains(_TAG_NAME)
    return list(others["name"][is_tag])


def _require_tags(name: str, keys: Set[str], titles: Iterable[str], remedy: str) -> None:
    names = [title for title in titles if title]
    if absent := sorted(keys - set(map(tag_key, names))):
        has = f"It has {examples(names, 12)}. " if names else ""
        raise InputError(name, f"has no counts of the tag {examples(absent)}", has + remedy)


def _whole_counts(name: str, table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.has_duplicates:
        cause = f"has the tag {table.columns[table.columns.duplicated()][0]} twice"
        raise InputError(name, cause, "Rename or remove one")
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    rows, tags = np.nonzero(~((numbers >= 0) & (numbers % 1 == 0)).to_numpy())
    if len(rows):
        value, droplet, tag = (
            table.iloc[rows[0], tags[0]],
            table.index[rows[0]],
            table.columns[tags[0]],
        )
        cause = f"has '{value}' for the tag {tag} of {droplet}, which is no count"
        raise InputError(name, cause, "Give the tags' raw counts")
    return numbers


def _tag_columns(name: str, table: pd.DataFrame, keys: Set[str]) -> pd.DataFrame:
    keyed = table.rename(columns=lambda title: tag_key(str(title)))
    return _whole_counts(name, keyed.loc[:, keyed.columns.isin(keys)])


def _feature_columns(names: pd.DataFrame, keys: Set[str]) -> dict[str, int]:
    """Find each tag's feature by any of its ``names``, which has a column for each kind of name."""
    found: dict[str, int] = {}
    for _, spellings in names.items():
        for feature, spelling in zip(names.index, spellings, strict=True):
            if tag_key(spelling) in keys:
                found.setdefault(tag_key(spelling), feature)
    return found


def tags_in_counts(counts: StoredCounts, keys: Set[str]) -> pd.DataFrame | None:
    """Return a row for each row of the matrix, or None if the file has none of the tags.

    They may be features, a table in ``obsm``, or columns of ``obs`` as scanpy's hashsolo has them.
    """
    others = counts.genes[~counts.genes["is_gene"]]
    features = _feature_columns(others[["id", "name"]], keys)
    remedy = "Spell the tags in --tags as the counts do"
    if features:
        _require_tags("--counts", keys - set(features), others["name"], remedy)
        parts = [chunk[:, list(features.values())].toarray() for chunk in counts.chunks()]
        # Removing ambient molecules leaves fractions.
        return pd.DataFrame(np.vstack(parts).round(), columns=list(features), dtype=float)
    for table in (*counts.obsm.values(), counts.attributes):
        titles = [str(title) for title in getattr(table, "columns", [])]
        if keys & set(map(tag_key, titles)):
            _require_tags("--counts", keys, titles, remedy)
            return _tag_columns("--counts", pd.DataFrame(table), keys).reset_index(drop=True)
    if as_genes := [name for name in counts.genes["name"] if tag_key(name) in keys]:
        raise InputError(
            "--counts",
            f"has the tags {examples(as_genes)} among its genes, with nothing to tell them apart",
            "Give them the feature type Multiplexing Capture, or move them to --tag-counts",
        )
    return None


def _file_in(name: str, folder: Path, stem: str) -> Path:
    for path in (folder / stem, folder / f"{stem}.gz"):
        if path.is_file():
            return path
    remedy = "Give CITE-seq-Count's umi_count folder, or a table of droplets and tags"
    raise InputError(name, f"has no {stem}", remedy)


def _read_folder(name: str, folder: Path, keys: Set[str]) -> pd.DataFrame:
    if (folder / "umi_count").is_dir():
        folder = folder / "umi_count"
    features, barcodes = (
        pd.DataFrame(read_rows(f"{name}/{path.name}", path).values(), dtype=object).fillna("")
        for path in (_file_in(name, folder, f"{stem}.tsv") for stem in ("features", "barcodes"))
    )
    path = _file_in(name, folder, "matrix.mtx")
    with reading(f"{name}/{path.name}", "a Matrix Market file"):
        n_features, n_barcodes, n_values = io.mminfo(path)[:3]
        if (n_features, n_barcodes) != (len(features), len(barcodes)) or not n_values:
            cause = (
                f"has {n_values:,} counts of {n_features:,} tags in {n_barcodes:,} droplets, and "
                f"names {len(features):,} tags and {len(barcodes):,} droplets"
            )
            raise InputError(name, cause, "Check that its three files belong together")
        limits.require_at_most(name, n_values, limits.VALUES_IN_MEMORY, "values")
        matrix = sparse.csr_array(io.mmread(path))
    found = _feature_columns(features.iloc[:, :2], keys)
    _require_tags(name, keys - set(found), features[0], "Spell the tags in --tags as it does")
    values = matrix[list(found.values())].toarray().T
    return _whole_counts(name, pd.DataFrame(values, barcodes[0], list(found)))


def _read_table(name: str, path: Path, keys: Set[str]) -> pd.DataFrame:
    rows = read_rows(name, path, wide=True)
    remedy = "Spell the tags in --tags as it does"
    of_tags = [row for row in rows.values() if tag_key(row[0]) in keys]
    head = list(rows)[:_ROWS_SEARCHED]
    if len(of_tags) and len(of_tags[0]) > 1 and tag_key(of_tags[0][1]) not in keys:
        # The tags are rows. R leaves the corner out, so the barcodes are counted from the right.
        _require_tags(name, keys, (row[0] for row in rows.values()), remedy)
        width = len(of_tags[0]) - 1
        header = next(rows[n] for n in rows if sum(map(bool, rows[n])) >= width)
        if any(len(row) != width + 1 for row in of_tags) or header is of_tags[0]:
            cause = "has no header of barcodes, or rows of different lengths"
            raise InputError(name, cause, "Check that it was copied whole")
        columns = {row[0]: row[1:] for row in of_tags}
        return _tag_columns(name, pd.DataFrame(columns, header[-width:]), keys)
    header_row = next((n for n in head if keys & set(map(tag_key, rows[n]))), None)
    if header_row is None:
        cause = f"names none of the tags, such as {examples(sorted(keys))}, in its header or first column"
        raise InputError(name, cause, remedy)
    table = table_below(name, rows, header_row)
    _require_tags(name, keys, list(table), remedy)
    others = [title for title in table if tag_key(title) not in keys]
    if not others:
        raise InputError(name, "has no column of barcodes", "Put them in its first column")
    # pandas' row numbers may stand before the barcodes.
    id_title = next((title for title in others if not table[title].str.isdigit().all()), others[0])
    return _tag_columns(name, table.set_index(id_title), keys)


def read_tag_counts(name: str, path: Path, keys: Set[str]) -> pd.DataFrame:
    """Read `--tag-counts`, which may have the tags as rows or as columns. Barcodes index the result."""
    return _read_folder(name, path, keys) if path.is_dir() else _read_table(name, path, keys)
