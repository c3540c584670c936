"""The user's own columns about each cell, and the sample that it belongs to."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from cellsight.core import limits
from cellsight.core.chip.layouts import C1_HT
from cellsight.core.chip.sites import parse_column, parse_site
from cellsight.core.errors import InputError
from cellsight.core.missing import blank_missing
from cellsight.core.notes import Notes
from cellsight.expression.barcodes import are_barcodes, beats_chance, require_match, spelt_like
from cellsight.expression.chips.wells import ids_by_well
from cellsight.expression.lanes import are_too_small
from cellsight.runs.artifacts.cells import as_text
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.sheets import column_key, read_column_map, read_rows, table_below, with_numbers
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import AssessCells

_ID_COLUMNS = ("cell_id", "barcode", "barcodes", "cell", "site", "id")
_MOST_HEADER_ROWS = 10
# Ours, then muscat's and Seurat's.
_SAMPLE_COLUMNS = ("sample", "sample_id", "orig.ident")


def _may_be_a_header(row: list[str]) -> bool:
    """A header has two titles, or one after the empty corner that R and pandas leave."""
    return sum(map(bool, row)) > 1 or (not row[0] and bool(row[-1]))


def _continues_header(header: list[str], row: list[str], cell_ids: "pd.Series[str]") -> bool:
    """Say whether a row is about no cell, and has no id or else fills the header's gaps."""
    if cell_ids.isin(row).any() or parse_site(row[0]):
        return False
    return not row[0] or (not all(header[1:]) and all(row[1:]))


def _header_row(name: str, rows: dict[int, list[str]], cell_ids: "pd.Series[str]") -> int:
    """Find the row that titles the ids, or else the first that could be a header."""
    head = list(islice((n for n, row in rows.items() if _may_be_a_header(row)), _MOST_HEADER_ROWS))
    if not head:
        raise InputError(name, "has no header row with names", "See docs/sheets.md")
    first, *others = head
    for number in head:
        if any(column_key(title) in _ID_COLUMNS for title in rows[number]):
            return number
        # A title, or a row of headings over the columns' own, leaves some columns blank.
        if sum(map(bool, rows[number])) == max(sum(map(bool, rows[n])) for n in head):
            break
    if cell_ids.isin(rows[first][:1]).any():
        cause = f"has no header: row {first} is about the cell {rows[first][0]}"
        raise InputError(name, cause, "Add a row that names the columns")
    if others and _continues_header(rows[first], rows[others[0]], cell_ids):
        cause = f"has two header rows, {first} and {others[0]}"
        raise InputError(name, cause, "Keep the one with the names")
    return first


def _titles(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """List the table's titles for those of ``keys`` that it has, in that order."""
    titles = {column_key(str(title)): title for title in table}
    return [titles[key] for key in keys if key in titles]


def _ids_within(
    ids: "pd.Series[str]", owners: "pd.Series[str]", cells: pd.DataFrame, by: str
) -> "pd.Series[str]":
    """Return the ids that name a cell of their row's owner, which is a sample or a lane."""
    own_cells = dict(list(cells["cell_id"].groupby(cells[by])))
    found = [ids[:0]]
    for owner, listed in ids.groupby(owners):
        if (cell_ids := own_cells.get(owner)) is not None:
            respelt = spelt_like(listed, cell_ids)
            found.append(
                respelt[respelt.isin(cell_ids)] if beats_chance(respelt, cell_ids) else ids[:0]
            )
    return pd.concat(found)


def _own_ids(table: pd.DataFrame, ids: "pd.Series[str]", cells: pd.DataFrame) -> "pd.Series[str]":
    """Leave out the rows about other samples' cells, and spell the others' ids as the cells do.

    Barcodes recur from lane to lane, so a whole study's table is joined on sample and barcode. But
    where barcodes alone find more cells than chance would add, its samples are news about a pool.
    """
    cell_ids = cells["cell_id"]
    alone = spelt_like(ids, cell_ids)
    is_ours = alone.isin(cell_ids)
    is_ambiguous = alone[is_ours].duplicated().any()
    if is_ours.all() and not is_ambiguous:
        return alone
    keys = [(title, "lane") for title in _titles(table, ["lane"])]
    keys += [(title, "sample") for title in _titles(table, _SAMPLE_COLUMNS)]
    for title, by in keys:
        within = _ids_within(ids, table[title], cells, by)
        finds_more = beats_chance(alone.drop(within.index), cell_ids[~cell_ids.isin(within)])
        if len(within) and (is_ambiguous or not finds_more):
            return within
    return alone


def read_metadata(name: str, path: Path, cells: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Return a metadata file's columns in the order of ``cells``, blank for those that it doesn't list.

    ``cells`` has ``cell_id``, and the ``sample`` and ``lane`` that are known without the file.
    """
    cell_ids = cells["cell_id"]
    rows = read_rows(name, path)
    table = table_below(name, rows, _header_row(name, rows, cell_ids))
    # A title alone proves nothing: `site` may be the tumour's, and `id` the patient's.
    titles = [*_titles(table, _ID_COLUMNS), *table]
    id_column = max(titles, key=lambda title: cell_ids.isin(table[title]).sum())
    if not cell_ids.isin(table[id_column]).any():
        id_column = max(titles, key=lambda title: are_barcodes(table[title]))
    by_well = ids_by_well(table, id_column, cell_ids)
    ids = table.pop(id_column) if by_well is None else by_well
    if len(cell_ids) <= limits.SITES and not ids.isin(cell_ids).all():
        known = set(cell_ids)
        ids = ids.map(lambda cell: cell if cell in known else str(parse_site(cell) or cell))
    ids = _own_ids(table, ids[ids != ""], cells)
    require_match(name, ids, cell_ids)
    ids = ids[ids.isin(cell_ids)]
    if len(ids) < len(cell_ids):
        notes.warnings.append(
            f"{name} doesn't list {len(cell_ids) - len(ids):,} cells, whose columns stay blank."
        )
    table = table.rename(columns=dict.fromkeys(_titles(table, ["sample"]), "sample"))
    return table.loc[ids.index].set_axis(ids).reindex(cell_ids, fill_value="").set_axis(cells.index)


def _own_samples(columns: pd.DataFrame) -> "pd.Series[str] | None":
    """Return the first column of samples that parts the cells into several, as text."""
    for title in _titles(columns, _SAMPLE_COLUMNS):
        samples = blank_missing(as_text(columns[title]))
        named = samples[samples != ""]
        if named.nunique() > 1 and not are_too_small(named):
            return samples
    return None


def _name_samples(cells: pd.DataFrame, samples: "pd.Series[str] | None") -> None:
    """A row that ``samples`` leaves blank keeps the sample that it has."""
    if samples is not None:
        cells["sample"] = samples.where(samples != "", cells["sample"])


def _column_map(task: AssessCells, work: Workspace, cells: pd.DataFrame) -> pd.DataFrame:
    """Return what `--columns` says of each site. Sets ``is_control``."""
    by_column = read_column_map(task.columns.name, work.source(task.columns)).set_index("col")
    if cells["col"].isna().all():
        cause = "names chip columns, and the counts' cells are not named after sites"
        raise InputError(task.columns.name, cause, "Name them like COL03_ROW17, or use --metadata")
    col = cells["col"].fillna(cells["cell_id"].map(parse_column).astype(float))
    cells["is_control"] = col > C1_HT.columns
    return by_column.drop(columns="library").reindex(col, fill_value="").set_axis(cells.index)


def _joined(columns: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Add a table's columns but for ``sample``, in place of their namesakes."""
    kept = columns.drop(columns=table.columns, errors="ignore")
    return kept.join(table.drop(columns="sample", errors="ignore"))


def user_columns(
    task: AssessCells, work: Workspace, cells: pd.DataFrame, counts: StoredCounts | None
) -> pd.DataFrame:
    """Return the counts' own columns, then the sheet's, the column map's and the metadata's.

    Sets ``sample`` and ``is_control`` in ``cells``, which must have the file's ``lane``.
    """
    cells["sample"] = task.sample
    cells["is_control"] = False
    columns = pd.DataFrame(index=cells.index)
    if counts is not None:
        columns = counts.attributes.reindex(cells["matrix_row"]).set_axis(cells.index)
        _name_samples(cells, _own_samples(columns))
        if "sample" in counts.obs:
            declared = counts.obs["sample"].reindex(cells["matrix_row"], fill_value="")
            _name_samples(cells, declared.astype(object).set_axis(cells.index))
    # A sheet's values stay text: seen one at a time, the donors 1.1 and 1.10 would be one number.
    from_sheet = pd.DataFrame(dict(sorted(task.attributes.items())), index=cells.index)
    columns = _joined(columns, from_sheet)
    if task.HasField("columns"):
        table = _column_map(task, work, cells)
        _name_samples(cells, table["sample"])
        columns = _joined(columns, with_numbers(table))
    if task.HasField("metadata"):
        table = read_metadata(task.metadata.name, work.source(task.metadata), cells, work.notes)
        named = blank_missing(table["sample"]) if "sample" in table else _own_samples(table)
        _name_samples(cells, named)
        columns = _joined(columns, with_numbers(table))
    return columns
