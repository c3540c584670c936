"""Finds a matrix's empty droplets, and each lane's soup, in it or in the raw matrix beside it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.core.errors import InputError
from cellsight.core.notes import Notes
from cellsight.ingest.counts.cell_calling import Calls, Lane, call_cells, some_rows, soup_beside
from cellsight.ingest.counts.choice import tidy_chunks
from cellsight.ingest.counts.chunks import picked_rows
from cellsight.ingest.counts.lanes import barcode_lanes
from cellsight.ingest.counts.matrix import NAMES_AT_ONCE, Filtering, Matrix
from cellsight.runs.artifacts.soup import RankCurve, Soup

_FEWEST_BARCODES = 500
# The median barcode of a whole raw matrix has under the first, and that of a cut one under the second.
_NEXT_TO_NOTHING = 20
_LITTLE = 200
_CURVE_POINTS = 200
_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Droplets:
    """The rows of a matrix.

    ``totals`` (barcodes,) are over the features that ``is_gene`` marks. ``read`` gives the counts
    of all features for some ascending rows, in pieces.
    """

    totals: Floats
    is_gene: Bools
    read: Callable[[Ints], Iterator[sparse.csr_array]]

    def lane(self, rows: Ints) -> Lane:
        def read_genes(own: Ints) -> Iterator[sparse.csr_array]:
            pieces = self.read(rows[own])
            return pieces if self.is_gene.all() else (piece[:, self.is_gene] for piece in pieces)

        return Lane(self.totals[rows], read_genes)


def _most_hold_under(most: float, totals: Floats) -> bool:
    """Whether the median barcode has under ``most`` counts, and under a tenth of the largest cells'."""
    if len(totals) < _FEWEST_BARCODES:
        return False
    # The tenth largest, as a few barcodes can be clumps of cells.
    large = np.partition(totals, -10)[-10]
    return bool(np.median(totals) < min(most, large / 10))


def _is_unfiltered(filtering: Filtering, totals: Floats) -> bool:
    if filtering == Filtering.RAW:
        return True
    return _most_hold_under(_LITTLE if filtering == Filtering.HINTED else _NEXT_TO_NOTHING, totals)


def _rank_curve(totals: Floats, is_cell: Bools) -> RankCurve:
    filled = np.flatnonzero(totals > 0)
    ranked = filled[np.argsort(-totals[filled], kind="stable")]
    ranks = np.unique(np.geomspace(1, len(ranked), _CURVE_POINTS).round().astype(int))
    n_cells = np.diff(np.cumsum(is_cell[ranked])[ranks - 1], prepend=0)
    return RankCurve(ranks, totals[ranked[ranks - 1]], n_cells / np.diff(ranks, prepend=0))


def _soup(droplets: Droplets, rows: Ints, calls: Calls, *, given: bool) -> Soup | None:
    """The soup of the lane that has these ``rows``, if it has both cells and empty droplets."""
    totals = droplets.totals[rows]
    if not (calls.is_soup.any() and calls.is_cell.any()):
        return None
    sample = some_rows(np.flatnonzero(calls.is_soup), totals)
    sums = sum(piece.sum(axis=0, dtype=np.float64) for piece in droplets.read(rows[sample]))
    # Half of the soup's counts lie in larger droplets. Misread barcodes are many, but hold few.
    sizes = np.sort(totals[calls.is_soup])
    typical = sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)]
    return Soup(
        profile=sums * typical / totals[sample].sum(),
        ambient_share=round(min(float(typical / totals[calls.is_cell].mean()), 1.0), 4),
        n_barcodes=int(np.count_nonzero(totals)),
        n_cells=int(calls.is_cell.sum()),
        cells_are_given=given,
        curve=_rank_curve(totals, calls.is_cell),
    )


def _rows_by_lane(lanes: pd.Categorical) -> Iterator[tuple[str, Ints]]:
    for code, lane in enumerate(lanes.categories):
        yield lane, np.flatnonzero(lanes.codes == code)


def sort_droplets(
    name: str, droplets: Droplets, lanes: pd.Categorical, filtering: Filtering, notes: Notes
) -> tuple[Bools, dict[str, Soup]]:
    """(barcodes,): which are empty, and the soup of each lane that has any."""
    is_empty = np.zeros(len(lanes), bool)
    soups = {}
    is_unfiltered = _is_unfiltered(filtering, droplets.totals)
    for lane, rows in _rows_by_lane(lanes):
        calls = call_cells(droplets.lane(rows), is_unfiltered=is_unfiltered)
        is_empty[rows] = ~calls.is_cell
        if soup := _soup(droplets, rows, calls, given=False):
            soups[lane] = soup
    if is_empty.all():
        cause = "is an unfiltered matrix in which no barcode stands out from the empty droplets"
        raise InputError(name, cause, "Check that the capture worked, or give its filtered matrix")
    if is_empty.any():
        notes.warnings.append(
            f"{name} is an unfiltered droplet matrix: {is_empty.sum():,} of its "
            f"{len(is_empty):,} barcodes are marked as empty droplets and get no type."
        )
    elif is_unfiltered:
        notes.warnings.append(
            f"{name} is named as an unfiltered matrix, but no empty droplets stand apart in it, "
            "and all its barcodes were taken for cells."
        )
    elif _most_hold_under(_LITTLE, droplets.totals):
        notes.warnings.append(
            f"Most barcodes of {name} hold under a tenth of the largest ones' counts, and all were "
            "taken for cells. If it has empty droplets, give the whole raw matrix, or put the "
            "word 'raw' in its name."
        )
    return is_empty, soups


def _feature_keys(matrix: Matrix) -> pd.Index:
    return pd.Index(matrix.features.get("id", matrix.features.index), dtype=object)


def _on_features_of(matrix: Matrix, name: str, raw: Matrix) -> Droplets:
    """The raw matrix's rows, on the filtered one's features. Under Flex it has more of them."""
    keys, raw_keys = _feature_keys(matrix), _feature_keys(raw)
    columns = np.arange(len(keys)) if keys.equals(raw_keys) else raw_keys.get_indexer_for(keys)
    if len(columns) != len(keys) or (columns < 0).any():
        raise InputError(name, "lacks some features of the filtered one", "Check where it is from")
    is_gene = matrix.described[0]["is_gene"].to_numpy(bool)
    is_counted = np.isin(np.arange(len(raw_keys)), columns[is_gene]).astype(np.float32)

    def chunks() -> Iterator[sparse.csr_array]:
        return tidy_chunks(name, raw, _ROWS_AT_ONCE)

    def read(rows: Ints) -> Iterator[sparse.csr_array]:
        is_read = np.zeros(len(raw.barcodes), bool)
        is_read[rows] = True
        return (piece[:, columns] for piece in picked_rows(chunks(), is_read))

    totals = np.concatenate([chunk @ is_counted for chunk in chunks()], dtype=np.float64)
    return Droplets(totals, is_gene, read)


def _are_among(raw: Matrix, totals: Floats, cells: set[str]) -> Bools:
    """(barcodes,): which are named in ``cells``. Only those with counts are looked up."""
    is_cell = np.zeros(len(totals), bool)
    filled = np.flatnonzero(totals)
    for rows in np.array_split(filled, len(filled) // NAMES_AT_ONCE + 1):
        is_cell[rows] = [barcode in cells for barcode in raw.barcodes[rows].tolist()]
    return is_cell


def _soups_in(name: str, raw: Matrix, matrix: Matrix, lanes: pd.Categorical) -> dict[str, Soup]:
    """The soups of those lanes whose cells ``raw`` has too."""
    droplets = _on_features_of(matrix, name, raw)
    raw_lanes = barcode_lanes(raw.barcodes)
    soups = {}
    for lane, cells in _rows_by_lane(lanes):
        is_cell = _are_among(raw, droplets.totals, set(matrix.barcodes[cells].tolist()))
        # A few barcodes are in another lane's raw matrix by chance.
        if is_cell.sum() > len(cells) / 2:
            rows = np.flatnonzero(np.isin(raw_lanes.codes, raw_lanes.codes[is_cell]))
            calls = soup_beside(droplets.lane(rows), is_cell[rows])
            if soup := _soup(droplets, rows, calls, given=True):
                soups[lane] = soup
    return soups


def soups_beside(matrix: Matrix, lanes: pd.Categorical, notes: Notes) -> dict[str, Soup]:
    """Each lane's soup, from the raw matrices that came with a filtered one."""
    soups: dict[str, Soup] = {}
    for name, open_raw in matrix.capture.raw_matrices.items():
        try:
            with open_raw() as raw:
                soups |= _soups_in(name, raw, matrix, lanes)
        except InputError as error:
            notes.warnings.append(f"The ambient share is unknown, because {name} {error.cause}.")
    return soups
