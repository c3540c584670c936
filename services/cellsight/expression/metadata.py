"""The user's own columns about each cell, and the sample that it belongs to."""

from itertools import islice
from pathlib import Path

import pandas as pd

from cellsight.core import limits
from cellsight.core.arrays import Array
from cellsight.core.chip.layouts import C1_HT
from cellsight.core.chip.sites import parse_column, parse_site
from cellsight.core.errors import InputError, examples
from cellsight.core.notes import Notes
from cellsight.core.qc_limits import FEWEST_TO_ADAPT
from cellsight.expression.chips.wells import libraries_by_well
from cellsight.runs.artifacts.cells import as_text
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.sheets import column_key, read_column_map, read_rows, table_below, with_numbers
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import AssessCells

_ID_COLUMNS = ("cell_id", "barcode", "barcodes", "cell", "site", "id")
_MOST_HEADER_ROWS = 10
_ALL_SAMPLES = "all samples"


def _may_be_a_header(row: list[str]) -> bool:
    """Two titles, or one after the empty corner that R and pandas leave."""
    return sum(map(bool, row)) > 1 or (not row[0] and bool(row[-1]))


def _continues_header(header: list[str], row: list[str], cell_ids: "pd.Series[str]") -> bool:
    """A row about no cell, which has no id or else fills the header's gaps."""
    if cell_ids.isin(row).any() or parse_site(row[0]):
        return False
    return not row[0] or (not all(header[1:]) and all(row[1:]))


def _header_row(name: str, rows: dict[int, list[str]], cell_ids: "pd.Series[str]") -> int:
    """The row that titles the ids, or else the first that could be a header. Titles may precede it."""
    head = list(islice((n for n, row in rows.items() if _may_be_a_header(row)), _MOST_HEADER_ROWS))
    if not head:
        raise InputError(name, "has no header row with names", "See docs/inputs.md")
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


def read_metadata(name: str, path: Path, cell_ids: "pd.Series[str]", notes: Notes) -> pd.DataFrame:
    """A metadata file's columns in the order of ``cell_ids``, blank for cells that it doesn't list."""
    rows = read_rows(name, path)
    table = table_below(name, rows, _header_row(name, rows, cell_ids))
    keys = {column_key(title): title for title in table}
    titled = [keys[key] for key in _ID_COLUMNS if key in keys]
    # A title alone proves nothing: `site` may be the tumour's, and `id` the patient's.
    id_column = max([*titled, *table], key=lambda title: cell_ids.isin(table[title]).sum())
    by_well = libraries_by_well(table, id_column, cell_ids)
    ids = table.pop(id_column) if by_well is None else by_well
    if len(cell_ids) <= limits.SITES and not ids.isin(cell_ids).all():
        known = set(cell_ids)
        ids = ids.map(lambda cell: cell if cell in known else str(parse_site(cell) or cell))
    table = table[ids != ""]
    ids = ids[ids != ""]
    if ids.duplicated().any():
        raise InputError(
            name, f"lists {examples(ids[ids.duplicated()])} twice", "Keep one row a cell"
        )
    listed = cell_ids.isin(ids)
    if not listed.any():
        cause = f"names cells like {examples(ids)}, and the sample like {examples(cell_ids)}"
        raise InputError(name, cause, "Put the sample's own ids in a column named cell_id")
    if not listed.all():
        notes.warnings.append(
            f"{name} doesn't list {(~listed).sum():,} cells, whose columns stay blank."
        )
    table = table.rename(columns={keys.get("sample", "sample"): "sample"}).set_axis(ids)
    return table.reindex(cell_ids, fill_value="").reset_index(drop=True)


def _are_too_small(samples: "pd.Series[str]") -> bool:
    """Whether the average sample has too few cells to fit QC limits to.

    In many plate studies, each cell is its own "sample".
    """
    return bool(samples.value_counts().mean() < FEWEST_TO_ADAPT)


def _own_samples(columns: pd.DataFrame) -> "pd.Series[str] | None":
    """The input's own ``sample`` column as text, if it parts the cells into several samples."""
    titles = [title for title in columns if column_key(str(title)) == "sample"]
    if not titles:
        return None
    samples = as_text(columns[titles[0]])
    named = samples[samples != ""]
    return samples if named.nunique() > 1 and not _are_too_small(named) else None


def user_columns(
    task: AssessCells, work: Workspace, cells: pd.DataFrame, counts: StoredCounts | None
) -> pd.DataFrame:
    """The counts' own columns, then the sheet's, the column map's and the metadata's. Sets ``sample``."""
    columns = pd.DataFrame(index=cells.index)
    if counts is not None:
        columns = counts.attributes.reindex(cells["matrix_row"]).set_axis(cells.index)
    cells["sample"] = task.sample
    cells["is_control"] = False
    own_samples = _own_samples(columns)
    if own_samples is not None:
        cells["sample"] = own_samples.where(own_samples != "", task.sample)
    given = [pd.DataFrame(dict(sorted(task.attributes.items())), index=cells.index)]
    if task.HasField("columns"):
        by_column = read_column_map(task.columns.name, work.source(task.columns)).set_index("col")
        if cells["col"].isna().all():
            cause = "names chip columns, and the counts' libraries are not named after sites"
            raise InputError(
                task.columns.name, cause, "Name them like COL03_ROW17, or use --metadata"
            )
        col = cells["col"].fillna(cells["cell_id"].map(parse_column).astype(float))
        cells["is_control"] = col > C1_HT.columns
        given.append(
            by_column.drop(columns="library").reindex(col, fill_value="").set_axis(cells.index)
        )
    if task.HasField("metadata"):
        path = work.source(task.metadata)
        given.append(read_metadata(task.metadata.name, path, cells["cell_id"], work.notes))
    for table in given:
        if "sample" in table:
            cells["sample"] = table["sample"].where(table["sample"] != "", cells["sample"])
        columns = columns.drop(columns=table.columns, errors="ignore")
        columns = columns.join(with_numbers(table.drop(columns="sample", errors="ignore")))
    return columns


def qc_groups(cells: pd.DataFrame, batches: Array) -> "pd.Series[str]":
    """For each row, the group whose cells its QC limits are fitted to.

    That is its sample, or ``sample / batch`` where ``batches`` (rows,) part a sample. Batches too
    small to fit limits to stay together under the sample's name, and so do a plate's "samples"
    of a cell or a few.
    """
    samples = cells["sample"].astype(object)
    if samples.nunique() > 1 and _are_too_small(samples):
        samples = pd.Series(_ALL_SAMPLES, cells.index, dtype=object)
    batch = pd.Series(batches, cells.index, dtype=object)
    is_parted = batch.groupby(samples).transform("nunique") > 1
    is_large = batch.groupby([samples, batch]).transform("size") >= FEWEST_TO_ADAPT
    return samples.mask(is_parted & is_large, samples + " / " + batch)
