"""How badly a cell fits every known type, judged on all genes and not only the network's.

A network must choose among its classes, and is often sure of a type that it has never seen. Two
measures under the classes' expression profiles catch that: surprise and shortfall.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints

_FEWEST_CLEAR_CELLS = 10


class MisfitConstants(BaseModel):
    """What misfit is measured with. A bundle that doesn't state one of these assumes its default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # No gene weighs more than one with this share of a class's counts.
    largest_gene_share: float = 0.002
    # In nats a count: what a platform may add to all cells' surprise, and to one type's beyond that.
    most_platform_surprise: float = 0.5
    most_type_surprise: float = 0.5
    # Under this shortfall, a cell is clearly of its type.
    clear_shortfall: float = 0.3
    # Of surprise, beside shortfall.
    surprise_weight: float = 1.0
    # One count's spread in surprise plus shortfall, which shallow cells are allowed for.
    count_noise: float = 4.0


class ClassProfiles(Protocol):
    """The parts of a bundle's arrays that a cell's fit is judged by."""

    @property
    def profiles(self) -> Floats: ...
    @property
    def variants(self) -> Floats: ...
    @property
    def variant_class(self) -> Ints: ...
    @property
    def informative(self) -> Bools: ...


class ProfileFit(NamedTuple):
    """How some cells fit the profile that suits each best. Every field has shape (cells,)."""

    # Nats a count by which the cell is less likely than that class's own cells are.
    surprise: Floats
    # The share that it lacks of the evidence with which that class's cells stand out from the mean.
    shortfall: Floats
    # The counts that the two rest on.
    n_counts: Floats
    best_class: Ints


class WeightedProfiles(NamedTuple):
    # (genes,)
    weight: Floats
    # (profiles, genes) the classes' and then their variants', and (profiles,) each one's class.
    shares: Floats
    classes: Ints


def weighted_profiles(
    arrays: ClassProfiles, genes: Ints, constants: MisfitConstants
) -> WeightedProfiles:
    """The model's profiles over some of its reference's ``genes``."""
    # The few most abundant genes vary most between platforms, so their weight is limited.
    largest = arrays.profiles[:, genes].max(axis=0)
    weight = np.minimum(1, constants.largest_gene_share / (largest + 1e-12))
    shares = np.vstack([arrays.profiles, arrays.variants])[:, genes].astype(np.float64) * weight
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    # No gene is impossible in any class: there is always some ambient RNA.
    shares = 0.89 * shares + 0.1 * shares.mean(axis=0) + 0.01 / len(genes)
    classes = np.append(np.arange(len(arrays.profiles)), arrays.variant_class)
    return WeightedProfiles(weight, shares, classes)


def profile_fitter(
    gene_of: Ints, arrays: ClassProfiles, constants: MisfitConstants
) -> Callable[[sparse.csr_array | Floats], ProfileFit]:
    """A function of counts (cells, features), given `match_genes` of those features."""
    used = (gene_of >= 0) & arrays.informative[gene_of]
    genes, place = np.unique(gene_of[used], return_inverse=True)
    profiles = weighted_profiles(arrays, genes, constants)
    cost = -np.log(profiles.shares)
    cost_of_mean = -np.log(profiles.shares[: len(arrays.profiles)].mean(axis=0))
    entropy = (profiles.shares * cost).sum(axis=1)
    standing_out = np.maximum(profiles.shares @ cost_of_mean - entropy, 1e-6)

    # One product then gives a cell's cost under each profile and under their mean, and its counts.
    by_gene = np.column_stack([cost.T, cost_of_mean, np.ones(len(genes))])
    table = np.zeros((len(gene_of), by_gene.shape[1]), np.float32)
    table[used] = (by_gene * profiles.weight[:, None])[place]

    def fit(counts: sparse.csr_array | Floats) -> ProfileFit:
        under_profiles, under_mean, total = np.split(counts @ table, [-2, -1], axis=1)
        n_counts = np.maximum(total.ravel(), 1)
        per_count = under_profiles / n_counts[:, None]
        best = per_count.argmin(axis=1)
        lowest = per_count.min(axis=1)
        evidence = under_mean.ravel() / n_counts - lowest
        return ProfileFit(
            surprise=(lowest - entropy[best]).astype(np.float32),
            shortfall=(1 - evidence / standing_out[best]).astype(np.float32),
            n_counts=n_counts.astype(np.float32),
            best_class=profiles.classes[best],
        )

    return fit


def platform_surprise(fit: ProfileFit, n_classes: int, constants: MisfitConstants) -> Floats:
    """For each class, the surprise that the sample's clearly typed cells share, which is the platform's.

    Foreign cells can pass for one or two types at once, but not for three: only then is any amount of
    surprise put down to the platform.
    """
    clear = fit.shortfall < constants.clear_shortfall
    if clear.sum() <= 0.2 * len(clear):
        return np.zeros(n_classes)
    n_clear = np.bincount(fit.best_class[clear], minlength=n_classes)
    n_common_types = np.count_nonzero(n_clear >= max(0.1 * len(clear), _FEWEST_CLEAR_CELLS))
    shared = float(np.median(fit.surprise[clear]))
    if n_common_types < 3 and shared >= constants.most_platform_surprise:
        return np.zeros(n_classes)

    # A platform suits some types less than others.
    platform = np.full(n_classes, shared)
    n_cells = np.bincount(fit.best_class, minlength=n_classes)
    for kind in np.flatnonzero(n_clear >= np.maximum(n_cells / 2, _FEWEST_CLEAR_CELLS)):
        own = np.median(fit.surprise[clear & (fit.best_class == kind)])
        platform[kind] = min(own, shared + constants.most_type_surprise)
    return platform.clip(min=0)


def misfit(fit: ProfileFit, platform: Floats, constants: MisfitConstants) -> Floats:
    """(cells,) what neither the ``platform`` (classes,) nor few counts explain."""
    beyond_platform = constants.surprise_weight * (fit.surprise - platform[fit.best_class])
    allowance = constants.count_noise / np.sqrt(fit.n_counts)
    total: Floats = beyond_platform + np.maximum(fit.shortfall, 0) - allowance
    return total
