"""How unlike its likeliest class a neighbourhood of cells is.

A network takes an untaught type for the taught one whose markers it shares, as acinar cells share
the duct's. One cell's counts are too few to show all that differs, but its neighbours' together do.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.models.annotator.tree.gene_image import GeneImage

# With fewer other classes in the sample, what the platform does can't be told from what a type does.
_FEWEST_OTHER_CLASSES = 2
# No gene counts for more than this share, since a soup's haemoglobin or insulin can be half of all.
_LARGEST_SHARE = 0.02
_DEPTHS = np.geomspace(1, 1e6, 25)


def _capped(values: Floats) -> Floats:
    return np.asarray(np.minimum(values, _LARGEST_SHARE * values.sum(axis=-1, keepdims=True)))


def _overlap(counts: Floats, profile: Floats) -> Floats:
    """Give Bhattacharyya's overlap of each row of ``counts`` (rows, genes) with a ``profile`` (genes,).

    It is scaled to be one for counts that were drawn from the profile, however few they are.
    """
    shares = profile / max(profile.sum(), 1e-12)
    depths = np.maximum(counts.sum(axis=1), 1)
    found = np.sqrt(counts) @ np.sqrt(shares) / np.sqrt(depths)
    means = _DEPTHS[:, None] * shares
    # This is within 4% of the mean root of a Poisson count.
    roots = np.sqrt(means * -np.expm1(-means))
    by_depth = roots @ np.sqrt(shares) / np.sqrt(_DEPTHS)
    expected = np.interp(np.log(depths), np.log(_DEPTHS), by_depth)
    return np.asarray(found / np.maximum(expected, 1e-12))


def _beyond_the_platform(distances: "pd.Series[float]", classes: Ints) -> "pd.Series[float]":
    """Take from each distance what is usual for the sample's other classes."""
    of_classes = distances.groupby(classes).median().dropna()
    if len(of_classes) <= _FEWEST_OTHER_CLASSES:
        return distances * np.nan
    usual = pd.Series({own: of_classes.drop(own).median() for own in of_classes.index})
    return distances - usual.reindex(classes).to_numpy()


def unlikeness(
    counts: Floats,
    measured: Bools,
    neighbours: Ints,
    guesses: Ints,
    classes: Ints,
    image: GeneImage,
) -> Floats:
    """Give each neighbourhood's distance from its class, (cells,), and zero where it can't be told.

    ``counts`` is (cells, drawn genes), and ``neighbours`` (cells, neighbours). ``guesses`` (cells,) are
    the cells' own likeliest classes, and ``classes`` (cells,) their neighbourhoods'. Only the
    neighbours that agree with the neighbourhood count.
    """
    arrays = image.arrays
    agrees = guesses[neighbours] == classes[:, None]
    is_judged = agrees.mean(axis=1) >= 0.5
    rows = np.nonzero(agrees)[0]
    entries = np.ones(len(rows), np.float32), (rows, neighbours[agrees])
    pooling = sparse.csr_array(entries, (len(counts), len(counts)))

    distances = np.full(len(counts), np.nan)
    for kind in np.unique(classes[is_judged]):
        own = np.flatnonzero(is_judged & (classes == kind))
        pooled = _capped(pooling[own] @ counts)
        profiles = np.vstack([arrays.profiles[kind], arrays.variants[arrays.variant_class == kind]])
        on_measured = _capped(profiles[:, : image.n_drawn] * measured)
        distances[own] = 1 - np.max([_overlap(pooled, profile) for profile in on_measured], axis=0)
    return np.asarray(_beyond_the_platform(pd.Series(distances), classes).fillna(0), np.float32)
