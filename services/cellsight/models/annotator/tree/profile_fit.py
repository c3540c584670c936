"""How well cells' counts fit the classes' mean profiles, as a check that needs no network."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.models.annotator import novelty
from cellsight.models.annotator.drawing import Cells
from cellsight.models.annotator.mixtures import DISTINCT, clearly_mixed
from cellsight.models.annotator.tree.gene_image import GeneImage
from cellsight.models.annotator.tree.manifest import Constants


def fitter(
    image: GeneImage, gene_of: Ints, constants: Constants
) -> Callable[[sparse.csr_array, Cells], novelty.ProfileFit]:
    """A function of a block's counts (cells, features) and the model's view of them."""
    drawn = np.where(image.measured(gene_of), np.arange(image.n_drawn), -1)
    on_drawn_genes = novelty.profile_fitter(drawn, image.arrays, constants.misfit)
    if image.arrays.profiles.shape[1] == image.n_drawn:
        return lambda _, cells: on_drawn_genes(cells.counts)
    on_all_genes = novelty.profile_fitter(gene_of, image.arrays, constants.misfit)

    def fit(counts: sparse.csr_array, cells: Cells) -> novelty.ProfileFit:
        """Any gene can surprise, but only markers are evidence: the rest follow the platform."""
        by_markers = on_drawn_genes(cells.counts)
        by_all = on_all_genes(counts)
        return by_markers._replace(surprise=by_all.surprise, n_counts=by_all.n_counts)

    return fit


def misfit(fit: novelty.ProfileFit, passing: Bools, n_classes: int, constants: Constants) -> Floats:
    """(cells,) what neither the sample's platform nor few counts explain."""
    of_passing = novelty.ProfileFit._make(values[passing] for values in fit)
    platform = novelty.platform_surprise(of_passing, n_classes, constants.misfit)
    capped = fit._replace(n_counts=np.minimum(fit.n_counts, constants.most_counts_in_misfit))
    return novelty.misfit(capped, platform, constants.misfit)


def two_types(cells: Cells, image: GeneImage, constants: Constants) -> Bools:
    """Which rows fit their best profile far better when a distinct one is mixed in.

    Only pairs with the best profile are tried, since an atlas has thousands of pairs.
    """
    genes = np.flatnonzero(cells.measured)
    weight, shares, classes = novelty.weighted_profiles(image.arrays, genes, constants.misfit)
    weighted = cells.counts[:, genes] * weight
    logged = np.log(shares)
    alone = weighted @ logged.T
    best = alone.argmax(axis=1)
    as_two_types = alone.max(axis=1)
    for index in np.unique(best):
        divergence = ((shares - shares[index]) * (logged - logged[index])).sum(axis=1) / 2
        partners = shares[(divergence > DISTINCT) & (classes != classes[index])]
        if len(partners):
            mixtures = np.log((partners + shares[index]) / 2)
            as_two_types[best == index] = (weighted[best == index] @ mixtures.T).max(axis=1)
    return clearly_mixed(as_two_types - alone.max(axis=1), weighted.sum(axis=1))
