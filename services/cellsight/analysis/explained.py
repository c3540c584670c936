"""The genes whose change ambient RNA, one replicate or a few cells explain, which get no p-value.

Arrays of counts are (units, genes), for the genes that were fitted and in the order of their results.
"""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Floats, Ints

AMBIENT_RNA = "ambient RNA"
ONE_REPLICATE = "one replicate"
A_FEW_CELLS = "a few cells"
# A gene is the soup's if that gives this share of its counts, and is this many times as rich in it.
_MOST_AMBIENT_SHARE = 0.25
_RICHER_IN_SOUP = 2
# Only a gene that seems to change is asked what changed it. Anything explains no change.
_SEEMS_CHANGED = 0.05
# One replicate stands out with this many times the level of the next on its side.
_STANDS_OUT = 3
# A change rests on a few cells if its counts are as noisy as those of fewer cells than this, if it is
# under this many errors of drawing the cells, and if DESeq2 takes it for this many times as sure.
_FEW_CELLS = 200
_SURE_OF_CELLS = 4
_OVERSTATED = 1.5


def _seems_changed(found: pd.DataFrame) -> Bools:
    return np.asarray(found["p_value"] < _SEEMS_CHANGED)


def _side_means(counts: Floats, totals: Floats, in_group: Bools) -> Floats:
    """Give (2, genes) the mean fractions of the units' ``totals`` (units,), the baseline's first."""
    fractions = counts / totals[:, None]
    return np.array([fractions[~in_group].mean(axis=0), fractions[in_group].mean(axis=0)])


def by_ambient_rna(
    found: pd.DataFrame,
    counts: Floats,
    ambient: Floats,
    totals: Floats,
    soup_totals: Floats,
    in_group: Bools,
) -> tuple[Floats, Bools]:
    """Give each gene's ambient share on its higher side, and whether the soup explains the gene.

    It does if much of the gene is another lineage's, or if the change doesn't outlast twice the
    shift that the soup is thought to cause.
    ``ambient`` is what the soup adds to ``counts``. ``totals`` and ``soup_totals`` (units,) are their
    sums over all genes.
    """
    # Half a count keeps the ratios of a gene that one side lacks finite.
    least = 0.5 / totals.sum()
    seen = _side_means(counts, totals, in_group) + least
    of_soup = np.minimum(_side_means(ambient, totals, in_group), seen - least)
    soup_shares = _side_means(soup_totals[:, None], totals, in_group)
    change = found["log2_fold_change"].to_numpy()
    higher = (change > 0).astype(int)
    share = np.choose(higher, of_soup / seen)
    is_foreign = share >= np.maximum(_MOST_AMBIENT_SHARE, _RICHER_IN_SOUP * soup_shares[higher, 0])

    kept = np.log2((seen - of_soup) / seen)
    shift = kept[0] - kept[1]
    # The size factors have already taken out the shift that the common genes share.
    is_common = (counts > 0).all(axis=0)
    shift -= np.median(shift[is_common]) if is_common.any() else 0
    errors = found["standard_error"].to_numpy()
    towards = shift * np.sign(change) / errors
    is_shifted = (
        _seems_changed(found) & (towards > 0.5) & (np.abs(change) / errors - 2 * towards < 2)
    )
    return share, is_foreign | is_shifted


def by_one_replicate(
    found: pd.DataFrame, counts: Floats, totals: Floats, in_group: Bools, pairs: Ints
) -> Bools:
    """Mark DESeq2's outliers, and the changes of which two thirds go with one replicate.

    DESeq2 looks for outliers only among three units of the same terms, so never in a paired design.
    ``pairs`` (units,) is a number that the two units of a pair share.
    """
    levels = (counts / totals[:, None]).T + 0.5 / totals.mean()
    is_higher = in_group == (found["log2_fold_change"].to_numpy() > 0)[:, None]
    on_higher_side = levels * is_higher
    second, first = np.sort(on_higher_side, axis=1)[:, -2:].T
    others = pairs != pairs[on_higher_side.argmax(axis=1), None]

    def change(among: Bools | bool) -> Floats:
        higher = levels.mean(axis=1, where=is_higher & among)
        return np.asarray(np.log(higher / levels.mean(axis=1, where=~is_higher & among)))

    rests_on_it = (first >= _STANDS_OUT * second) & (change(others) < change(True) / 3)
    # An outlier explains nothing where the two sides lie far apart with or without it.
    lowest = levels.min(axis=1, where=is_higher, initial=np.inf)
    are_apart = lowest >= _STANDS_OUT * (levels * ~is_higher).max(axis=1)
    is_outlier = found["is_outlier"].to_numpy(bool) & ~are_apart
    return np.asarray(is_outlier | (_seems_changed(found) & rests_on_it))


def by_a_few_cells(
    found: pd.DataFrame, counts: Floats, variances: Floats, totals: Floats, model: Floats
) -> Bools:
    """Mark the changes that the luck of which cells were caught can give.

    Where replicates are alike, DESeq2 draws such a gene's dispersion down to that of steady genes.
    ``variances`` are those of ``counts`` from drawing the cells, and ``model`` is (units, terms).
    """
    roots = np.sqrt(totals)
    weights = np.linalg.pinv(model * roots[:, None])[-1] * roots / totals
    of_cells = np.abs(weights @ counts) / np.sqrt(np.square(weights) @ variances + 1e-30)
    of_replicates = (found["log2_fold_change"].abs() / found["standard_error"]).to_numpy()
    is_overstated = of_cells < np.minimum(of_replicates / _OVERSTATED, _SURE_OF_CELLS)
    is_in_few = np.square(counts.sum(axis=0)) < _FEW_CELLS * variances.sum(axis=0)
    return np.asarray(_seems_changed(found) & is_in_few & is_overstated)
