"""How much of each sample's counts is ambient RNA, and what that adds to each gene.

The soup is the RNA that floats among a lane's cells. Where no empty droplets show it, it is taken to
be the mean of the sample's cells. A lineage hardly makes the genes that mark the others, so its counts
of those tell how much soup its droplets hold.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.analysis.pseudobulk import Sums
from cellsight.core.arrays import Array, Bools, Floats
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.numerics.sparse_rows import summing

# A lineage's foreign genes are the ones that it has least of, among the soup's commonest.
_COMMON_GENES = 400
_FOREIGN_GENES = 10
# Droplets of pure soup would have this many counts of those genes, or the lineage tells nothing.
_FEWEST_EXPECTED = 50
# A lineage that has more of its foreign genes than this part of the soup's level makes them itself.
_MOST_SHARE = 0.5
# A population speaks for its part if it has this share of the cells.
_MAIN_POPULATION = 0.05
# A population's own estimate counts up to this many times its part's, plus this. One that makes most
# of the soup has few foreign genes among the commonest, so that its estimate is far too high.
_MOST_TIMES_PART = 3
_LEAST_ROOM = 0.02
# Only red cells and their precursors make haemoglobin.
_GLOBINS = r"HB[ABDM]|HBA[12]|HBG[12]|HBA-A[12]|HBB-B[ST12]"
# A population with this share of haemoglobin, in every part, is of red cells.
_RED_CELLS_SHARE = 0.1


def _fractions(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-30))


@dataclass(frozen=True)
class Ambient:
    """Holds each part's estimates.

    Attributes
    ----------
    shares
        (parts,): the share of its cells' counts that is soup, or NaN where that can't be told.
    group_shares
        (groups,): the same for each population in each part, and zero where it can't be told.
    soups
        (parts, genes): each gene's fraction of the soup, which errs high where it wasn't measured.
    globin_shares
        (parts,): the share of haemoglobin in the counts of its cells that make none.
    is_globin, makes_globin
        (genes,) and (groups,), which mark haemoglobin and the red cells.
    """

    shares: Floats
    group_shares: Floats
    soups: Floats
    globin_shares: Floats
    is_globin: Bools
    makes_globin: Bools

    @property
    def least_shares(self) -> Floats:
        """Give the shares (parts,) with the haemoglobin, which shows even in cells of one lineage."""
        is_telling = np.isfinite(self.shares) | (self.globin_shares >= 0.01)
        return np.where(is_telling, np.fmax(self.shares, self.globin_shares), np.nan)

    def expected(self, sums: Sums, groups: Array, into_units: sparse.csr_array) -> Floats:
        """Give the counts (units, genes) that the soup adds to some ``groups`` of ``sums``.

        ``into_units`` (units, groups) sums those groups.
        """
        parts = sums.groups["part"].to_numpy()[groups]
        of_soup = self.group_shares[groups] * sums.groups["counts"].to_numpy()[groups]
        expected: Floats = into_units @ summing(parts, sums.n_parts, of_soup).T @ self.soups
        in_red_cells = of_soup[:, None] * self.soups[:, self.is_globin][parts]
        in_others = sums.counts[groups][:, self.is_globin].toarray()
        globins = np.where(self.makes_globin[groups, None], in_red_cells, in_others)
        expected[:, self.is_globin] = into_units @ globins
        return expected


def _lineage_shares(own: Floats, soups: Floats) -> tuple[Floats, Floats]:
    """Give one lineage's estimate for each part and an upper bound, from its counts (parts, genes)."""
    totals = own.sum(axis=1)
    common = np.argsort(-soups.mean(axis=0), kind="stable")[:_COMMON_GENES]
    seen = own[:, common]
    expected = totals[:, None] * soups[:, common]
    # Genes that were chosen for being low in the same cells would be low by luck.
    has_others = (totals < totals.sum() / 1.5)[:, None]
    levels = (seen.sum(axis=0) - seen * has_others + 1) / (
        expected.sum(axis=0) - expected * has_others + 1
    )
    foreign = np.argsort(levels, axis=1, kind="stable")[:, :_FOREIGN_GENES]
    n_seen = np.take_along_axis(seen, foreign, axis=1).sum(axis=1)
    n_expected = np.take_along_axis(expected, foreign, axis=1).sum(axis=1)
    n_expected[n_expected < _FEWEST_EXPECTED] = np.nan
    return n_seen / n_expected, (n_seen + 2 * np.sqrt(n_seen) + 2) / n_expected


def _soup_shares(sums: Sums, soups: Floats) -> tuple[Floats, Floats]:
    """Give the share of soup in each part (parts,) and in each group (groups,).

    A cell's own counts can only add to an estimate, so a part takes the lowest of its main
    populations'. A group keeps its own where that is higher: a small cell holds as much soup as a
    large one, and the soup may be richer in some lineage's genes than the mean of the cells is.
    """
    groups = sums.groups.assign(share=np.nan, bound=np.nan)
    for name, parts in groups.groupby("population")["part"]:
        own = sums.by_part((groups["population"] == name).to_numpy())
        shares, bounds = _lineage_shares(own, soups)
        groups.loc[parts.index, ["share", "bound"]] = np.column_stack([shares, bounds])[parts]
    is_telling = groups["bound"] < _MOST_SHARE
    of_cells = groups["cells"] / groups.groupby("part")["cells"].transform("sum")
    is_main = (of_cells >= _MAIN_POPULATION) & (groups["population"] != UNKNOWN)
    lowest = groups[is_telling & is_main].sort_values("bound").groupby("part")["share"].first()
    of_parts = lowest.reindex(range(sums.n_parts)).to_numpy()
    least = of_parts[groups["part"]]
    own = np.fmin(groups["share"], _MOST_TIMES_PART * least + _LEAST_ROOM).where(is_telling)
    of_groups = np.fmax(least, own.to_numpy())
    return of_parts, np.nan_to_num(of_groups)


def _red_cells(sums: Sums, globins: Floats) -> Bools:
    """Mark the groups (groups,) of red cells, from their counts of haemoglobin (groups,)."""
    groups = sums.groups.assign(share=globins / np.maximum(sums.groups["counts"], 1))
    by_name = groups["population"].str.contains(r"(?i)eryth|\brbc|red (?:blood )?cell|reticulo")
    by_counts = groups.groupby("population")["share"].transform("min") >= _RED_CELLS_SHARE
    return np.asarray(by_name | by_counts)


def _measured_soups(
    cells: pd.DataFrame, lane_soups: Mapping[str, Floats]
) -> Iterator[tuple[int, Floats]]:
    """Give each part whose lanes all have empty droplets, with the mean of their soups (genes,)."""
    for part, lanes in enumerate(own for _, own in cells.groupby("part")["lane"]):
        weights = lanes.value_counts(normalize=True)
        if weights.index.isin(list(lane_soups)).all():
            measured = _fractions(np.array([lane_soups[lane] for lane in weights.index]))
            yield part, weights.to_numpy() @ measured


def estimate_ambient(
    sums: Sums, genes: Array, cells: pd.DataFrame, lane_soups: Mapping[str, Floats]
) -> Ambient:
    """Estimate each part's soup and its share.

    ``genes`` (genes,) are names, and ``cells`` has each cell's ``part`` and ``lane``. ``lane_soups``
    has the counts (genes,) of the empty droplets of the lanes that came with any.
    """
    soups = _fractions(sums.by_part())
    # A sample may have caught no cell of a rare type, such as plasma cells, that fills its soup.
    richest = np.maximum(soups, _fractions(sums.counts.sum(axis=0)))
    for part, measured in _measured_soups(cells, lane_soups):
        soups[part] = richest[part] = measured
    is_globin = pd.Series(genes).str.fullmatch(_GLOBINS, case=False).to_numpy(bool)
    globins = sums.counts[:, is_globin].sum(axis=1)
    makes_globin = _red_cells(sums, globins)
    parts = sums.groups["part"]
    foreign_globins = np.bincount(parts, globins * ~makes_globin)
    totals = np.bincount(parts, sums.groups["counts"] * ~makes_globin)
    globin_shares = foreign_globins / np.maximum(totals, 1)
    shares, group_shares = _soup_shares(sums, soups)
    return Ambient(shares, group_shares, richest, globin_shares, is_globin, makes_globin)
