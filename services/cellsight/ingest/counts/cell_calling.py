"""Tells one lane's cells from its empty droplets.

The sizes of the barcodes show which are surely empty, and which are too large to be. The first give
the soup, and those between are tested against it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.ingest.counts.cell_likeness import kinds_of_cells, leaning_p_values
from cellsight.ingest.counts.size_humps import Hump, find_humps
from cellsight.ingest.counts.soup_model import SoupModel, fit_soup, soup_shares

# These two are the defaults of DropletUtils' emptyDrops, as `lower`, and the rate that its guide uses.
UNTESTED_UP_TO = 100
FALSE_DISCOVERY_RATE = 0.001
# The commonest total of a lane's empty droplets. Smaller barcodes are mostly misread ones.
_LEAST_SOUP = 5
_MOST_SOUP = 1500
# No tool that calls cells keeps a hump of droplets this small.
_TOO_SMALL_FOR_CELLS = 200
# A lane has many more droplets than cells, and seldom this many shallow cells.
_DROPLETS_TO_A_CELL = 2
_DROPLETS_OF_A_LANE = 20_000
_LEAST_SHARE_OF_CELLS = 0.005
# Two kinds of T cell correlate at 0.93.
_LEAST_LIKENESS = 0.95
_GENES_COMPARED = 200
# Where the sizes show no valley, droplets are tested up to this total, or five times the soup's.
_TESTED_UP_TO = 2000
_COUNTS_IN_A_SAMPLE = 3_000_000
# The cells that are still to be found are most like the smallest of the others.
_SMALLEST_CELLS = 500
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Lane:
    """``totals`` is (barcodes,). ``read`` gives the genes' counts of ascending rows, in pieces."""

    totals: Floats
    read: Callable[[Ints], Iterator[sparse.csr_array]]

    def rows_between(self, least: float, under: float) -> Ints:
        return np.flatnonzero((self.totals > 0) & (self.totals >= least) & (self.totals < under))

    def sample(self, rows: Ints) -> sparse.csr_array:
        """The counts of as many of ``rows`` as an estimate needs."""
        return sparse.vstack(list(self.read(some_rows(rows, self.totals))), format="csr")


@dataclass(frozen=True)
class _Sizes:
    """Barcodes under ``soup_under`` give the soup, and those from ``cells_from`` on are cells."""

    soup_under: float
    cells_from: float


@dataclass(frozen=True)
class _Proof:
    """What shows that a hump is soup: how alike its droplets are, and if it is a mix of the cells."""

    concentration: float
    must_be_like_cells: bool


# Thinned to 500 counts, a tissue's cells are fitted at 1,000 to 6,000, and sorted ones at 13,000 to
# 32,000. The more else speaks for a soup, the less proof it takes.
_WEAK_PROOF = _Proof(6000, must_be_like_cells=False)
_FAIR_PROOF = _Proof(20_000, must_be_like_cells=False)
_FULL_PROOF = _Proof(20_000, must_be_like_cells=True)


@dataclass(frozen=True)
class Calls:
    """Both are (barcodes,). ``is_soup`` marks the empty droplets that stand for the soup."""

    is_cell: Bools
    is_soup: Bools


def some_rows(rows: Ints, totals: Floats) -> Ints:
    """Ascending rows with a few million counts together, taken evenly from all sizes."""
    step = int(totals[rows].sum() // _COUNTS_IN_A_SAMPLE) + 1
    return np.sort(rows[np.argsort(totals[rows], kind="stable")[::step]])


def discoveries(p_values: Floats, n_certain: int = 0) -> Bools:
    """Benjamini and Hochberg's rule, beside ``n_certain`` more tests whose p-value is 0."""
    ordered = np.sort(p_values)
    ranks = n_certain + 1 + np.arange(len(ordered))
    passing = ordered[ordered <= FALSE_DISCOVERY_RATE * ranks / max(n_certain + len(ordered), 1)]
    return np.asarray(p_values <= passing.max(initial=-1))


def _model_of(droplets: sparse.csr_array) -> tuple[SoupModel, float]:
    """The soup without any cells that are as small as the empty droplets, and their share."""
    model = fit_soup(droplets)
    large = np.flatnonzero(droplets.sum(axis=1) > UNTESTED_UP_TO)
    cells = large[discoveries(model.p_values([droplets[large]]))]
    if 0 < len(cells) < droplets.shape[0] / 2:
        model = fit_soup(droplets[np.delete(np.arange(droplets.shape[0]), cells)])
    return model, len(cells) / droplets.shape[0]


def _likeness(shares: Floats, other_sums: Floats) -> float:
    """The correlation of two profiles' square roots, over their commonest genes."""
    other_shares = other_sums / other_sums.sum()
    common = np.argsort(shares + other_shares)[-_GENES_COMPARED:]
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(np.sqrt([shares[common], other_shares[common]]))[0, 1])


def _is_plainly_soup(lane: Lane, hump: Hump, proof: _Proof) -> bool:
    """Whether its droplets are draws from one pool, beside which the lane has some cells."""
    end = min(hump.stop, hump.reach)
    model, share_unlike = _model_of(lane.sample(lane.rows_between(hump.start, end)))
    share_of_cells = share_unlike + len(lane.rows_between(end, np.inf)) / hump.n_barcodes
    if share_of_cells < _LEAST_SHARE_OF_CELLS or model.concentration < proof.concentration:
        return False
    if not proof.must_be_like_cells:
        return True
    # Without a hump of their own, the cells are among the largest of this one.
    cells = lane.rows_between(end if hump.stop < np.inf else hump.peak, np.inf)
    return _likeness(model.shares, lane.sample(cells).sum(axis=0)) >= _LEAST_LIKENESS


def _sizes_of(hump: Hump, humps: list[Hump], *, gives_soup: bool = True) -> _Sizes:
    """The limits for a lane whose empty droplets end with this one of its ``humps``."""
    # Only where the cells are that shallow is a barcode of under 100 counts one of them.
    smallest_cell = min(UNTESTED_UP_TO + 0.5, humps[-1].peak / 2)
    cells_from = max(hump.stop, hump.reach, smallest_cell)
    cells_from = min(cells_from, max(_TESTED_UP_TO, 5 * hump.peak))
    if not gives_soup:
        return _Sizes(hump.start, cells_from)
    most_of_the_hump = np.sqrt(hump.peak * hump.reach) if hump.peak > UNTESTED_UP_TO else 0
    return _Sizes(min(max(most_of_the_hump, UNTESTED_UP_TO + 0.5), cells_from), cells_from)


def _outnumbers_cells(hump: Hump, humps: list[Hump]) -> bool:
    n_larger = sum(other.n_barcodes for other in humps if other.peak > hump.peak)
    return hump.n_barcodes >= _DROPLETS_TO_A_CELL * n_larger > 0


def _likeliest_soup(humps: list[Hump]) -> Hump | None:
    """The fullest hump that is of a size to be empty droplets, and else that of misread barcodes."""
    small = [hump for hump in humps if hump.peak <= _MOST_SOUP]
    plateaus = [hump for hump in small if hump.peak >= _LEAST_SOUP]
    return max(plateaus or small, key=lambda hump: hump.n_barcodes, default=None)


def _sizes_if_unfiltered(lane: Lane, humps: list[Hump]) -> _Sizes | None:
    """None if the lane's only empty barcodes have no counts, as after CellBender."""
    hump = _likeliest_soup(humps)
    if hump is None:
        return None
    below = humps[: humps.index(hump)]
    has_cells_above = _outnumbers_cells(hump, humps)
    if hump.peak < _LEAST_SOUP or hump.n_barcodes >= _DROPLETS_OF_A_LANE:
        return _sizes_of(hump, humps)
    if not below:
        is_cut_from_a_raw_matrix = hump.peak <= _TOO_SMALL_FOR_CELLS and np.median(lane.totals) > 0
        if has_cells_above or is_cut_from_a_raw_matrix or _is_plainly_soup(lane, hump, _WEAK_PROOF):
            return _sizes_of(hump, humps)
        return None
    # From here on, the hump could as well be small cells over a thinner soup.
    is_over_misread_ones = below[-1].peak < _LEAST_SOUP and has_cells_above
    if is_over_misread_ones and hump.peak <= UNTESTED_UP_TO:
        return _sizes_of(hump, humps)
    if _is_plainly_soup(lane, hump, _FAIR_PROOF if is_over_misread_ones else _FULL_PROOF):
        return _sizes_of(hump, humps)
    if is_over_misread_ones:
        return _sizes_of(hump, humps, gives_soup=False)
    return _sizes_of(below[-1], humps)


def _sizes_if_unsure(lane: Lane, humps: list[Hump]) -> _Sizes | None:
    """None unless the lane's commonest droplets can't be cells."""
    hump = _likeliest_soup(humps)
    if hump is None or not _outnumbers_cells(hump, humps):
        return None
    is_a_whole_lane = hump.peak <= _TOO_SMALL_FOR_CELLS and hump.n_barcodes >= _DROPLETS_OF_A_LANE
    return (
        _sizes_of(hump, humps)
        if is_a_whole_lane or _is_plainly_soup(lane, hump, _FULL_PROOF)
        else None
    )


def _are_like_cells(lane: Lane, rows: Ints, is_cell: Bools) -> Bools:
    """Test the ``rows`` that were not yet called against those that were."""
    cells = np.flatnonzero(is_cell)
    if not len(rows) or not len(cells):
        return np.zeros(len(rows), bool)
    smallest = cells[np.argsort(lane.totals[cells], kind="stable")[:_SMALLEST_CELLS]]
    examples = lane.sample(smallest)
    # By size, so that the order of the file's rows doesn't matter.
    examples = examples[np.argsort(examples.sum(axis=1), kind="stable")]
    # Taken from all that are left, so that the largest of them are no further from it than the rest.
    left = lane.sample(np.flatnonzero((lane.totals > 0) & ~is_cell))
    shares = soup_shares(left.sum(axis=0, dtype=np.float64).round())
    kinds = kinds_of_cells(examples, shares)
    return discoveries(leaning_p_values(lane.read(rows), kinds, shares), len(cells))


def call_cells(lane: Lane, *, is_unfiltered: bool) -> Calls:
    """Where it isn't known that the lane ``is_unfiltered``, only a plain soup makes it so."""
    totals = lane.totals
    humps = find_humps(totals)
    find_sizes = _sizes_if_unfiltered if is_unfiltered else _sizes_if_unsure
    sizes = find_sizes(lane, humps)
    if sizes is None:
        return Calls((totals > 0) | (not is_unfiltered), np.zeros(len(totals), bool))
    is_cell = totals >= sizes.cells_from
    tested = lane.rows_between(UNTESTED_UP_TO + 0.5, sizes.cells_from)
    if len(tested):
        model, _ = _model_of(lane.sample(lane.rows_between(0, sizes.soup_under)))
        is_cell[tested] = discoveries(model.p_values(lane.read(tested)), int(is_cell.sum()))
        # Each round's finds show the next more clearly what a small cell is like.
        for _ in range(_MOST_ROUNDS):
            others = tested[~is_cell[tested]]
            is_cell[others] = _are_like_cells(lane, others, is_cell)
            if not is_cell[others].any():
                break
    return Calls(is_cell, (totals > 0) & (totals < sizes.soup_under) & ~is_cell)


def soup_beside(lane: Lane, is_cell: Bools) -> Calls:
    """For a raw lane whose cells are known. It may have more, such as doublets of two samples."""
    sizes = _sizes_if_unfiltered(lane, find_humps(lane.totals))
    soup_under = sizes.soup_under if sizes else 0
    return Calls(is_cell, (lane.totals > 0) & (lane.totals < soup_under) & ~is_cell)
