"""The genes whose change ambient RNA or one replicate explains, which get no p-value.

Arrays of counts are (units, genes), for the genes that were fitted and in the order of their results.
"""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Floats, Ints

AMBIENT_RNA = "ambient RNA"
ONE_REPLICATE = "one replicate"
# A gene is the soup's if that gives this share of its counts, and is this many times as rich in it.
_MOST_AMBIENT_SHARE = 0.25
_RICHER_IN_SOUP = 2
# Only a gene that seems to change is asked what changed it. Anything explains no change.
_SEEMS_CHANGED = 0.05
# One replicate stands out with this many times the level of the next on its side.
_STANDS_OUT = 3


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

    It does if the gene is mostly another lineage's, or if it gives half of the gene's change.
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
    shift -= np.median(shift[seen.min(axis=0) >= np.median(seen.min(axis=0))])
    is_shifted = (found["p_value"] < _SEEMS_CHANGED).to_numpy() & (shift * change >= change**2 / 2)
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
    seems_changed = (found["p_value"] < _SEEMS_CHANGED).to_numpy()
    return np.asarray(found["is_outlier"].to_numpy(bool) | (seems_changed & rests_on_it))
