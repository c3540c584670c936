"""Finds the plate and the well of each row, from its name or from the user's columns."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cellsight.core.chip.layouts import WELLS_384
from cellsight.core.chip.wells import Well, parse_well
from cellsight.core.notes import Notes
from cellsight.runs.sheets import column_key

PLATE_COLUMNS = ("plate", "chip", "plate_id", "chip_id")
_WELL_COLUMNS = ("well", "well_id")
# The rest may be controls, such as bulk RNA in a tube.
_LEAST_SHARE_OF_WELLS = 0.8
# With fewer on the typical plate, the "well" is a sample's name and the "plate" a droplet's barcode.
_FEWEST_WELLS = 3
_NAMES_TRIED = 200

Wells = Sequence[Well | None]


def find_column(columns: pd.DataFrame, *keys: str) -> "pd.Series[str] | None":
    """The first of the user's columns that has one of these names in any spelling, as text."""
    titles = {column_key(str(title)): title for title in columns}
    title = next((titles[key] for key in keys if key in titles), None)
    if title is None:
        return None
    # A column of whole numbers with a blank in it is read as decimals.
    return columns[title].astype("string").fillna("").astype(str).str.removesuffix(".0")


def _parse_all(names: "pd.Series[str]", *, well_first: bool = False) -> Wells | None:
    """Nothing, and quickly, for a million droplets' barcodes."""
    some = names.iloc[:: len(names) // _NAMES_TRIED + 1]
    if not any(parse_well(str(name)) for name in some):
        return None
    return [parse_well(str(name), well_first=well_first) for name in names]


def _wells_in_names(names: "pd.Series[str]") -> Wells | None:
    """Wells lie in several rows. C1, C2 and C3 are numbered cells, and P1 and P2 numbered plates."""
    for well_first in (False, True):
        wells = _parse_all(names, well_first=well_first)
        if wells and len({well.site.row for well in wells if well}) > 1:
            return wells
    return None


def _on_plates(wells: Wells, plates: Sequence[str]) -> Wells:
    return [well and well._replace(plate=plate) for well, plate in zip(wells, plates, strict=True)]


def _are_plates(wells: Wells) -> bool:
    """Whether nearly every row has a well, and has it to itself."""
    found = [well for well in wells if well]
    if len(found) < _LEAST_SHARE_OF_WELLS * len(wells) or len(set(found)) < len(found):
        return False
    wells_by_plate = Counter(well.plate for well in found)
    return float(np.median([wells_by_plate[well.plate] for well in found])) >= _FEWEST_WELLS


def _readings(names: "pd.Series[str]", columns: pd.DataFrame) -> Iterator[Wells]:
    """Ways to read the rows as wells. What the user's columns say comes first."""
    well_column = find_column(columns, *_WELL_COLUMNS)
    plates = find_column(columns, *PLATE_COLUMNS)
    stated = None if well_column is None else _parse_all(well_column)
    named = _wells_in_names(names)
    if plates is not None:
        yield from (_on_plates(wells, list(plates)) for wells in (stated, named) if wells)
    if stated and named:
        yield _on_plates(stated, [well.plate if well else "" for well in named])
    yield from (wells for wells in (stated, named) if wells)


def place_wells(cells: pd.DataFrame, columns: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """``cells`` with ``plate_id``, ``row`` and ``col`` filled in, if its rows are wells."""
    if cells["row"].notna().any():
        return cells
    wells = next(filter(_are_plates, _readings(cells["cell_id"], columns)), None)
    if wells is None:
        well_column = find_column(columns, *_WELL_COLUMNS)
        # A 10x chip's few wells each hold thousands of droplets, and are no news.
        if well_column is not None and well_column.nunique() > 16:
            notes.warnings.append(
                "The column well was not used to place the cells on plates. For that, give each "
                "cell its own well from A01 to P24, and name several plates in a column plate."
            )
        return cells
    return cells.assign(
        is_well=[well is not None for well in wells],
        plate_id=[well.plate if well else "" for well in wells],
        row=[float(well.site.row) if well else np.nan for well in wells],
        col=[float(well.site.col) if well else np.nan for well in wells],
    )


def ids_by_well(
    table: pd.DataFrame, id_column: str, cell_ids: "pd.Series[str]"
) -> "pd.Series[str] | None":
    """The id that each row of a lab's table of wells is about: ``A1`` may be ``chip7_A01``.

    Returns nothing if the table gives those ids itself, or if either side is not of wells.
    """
    ids = table[id_column]
    if ids.isin(cell_ids).all() or cell_ids.isin(ids).all():
        return None
    own = _wells_in_names(cell_ids) or _parse_all(cell_ids)
    listed = next(filter(_are_plates, _readings(ids, table)), None)
    if own is None or listed is None or not _are_plates(own):
        return None
    own_plates, listed_plates = ({w.plate for w in side if w} for side in (own, listed))
    # If one side names no plate, and the other only one, both mean that one.
    if len(own_plates) == len(listed_plates) == 1 and "" in own_plates | listed_plates:
        listed = _on_plates(listed, [*own_plates] * len(listed))
    id_of = {well: name for well, name in zip(own, cell_ids, strict=True) if well}
    if not any(well in id_of for well in listed):
        return None
    names = [
        id_of.get(well, _well_name(well)) if well else str(name)
        for well, name in zip(listed, ids, strict=True)
    ]
    return pd.Series(names, table.index)


def _well_name(well: Well) -> str:
    return f"{well.plate} {WELLS_384.site_name(*well.site)}".strip()
