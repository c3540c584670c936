"""How unlikely a droplet's counts are as a draw from the soup, as in EmptyDrops (Lun et al. 2019).

The model and the statistic are the paper's: a Dirichlet-multinomial around the soup's profile, and
a droplet's log-likelihood under it. The paper simulates that statistic's distribution. Here its
first three cumulants are computed, so that p-values need no seed and have no lower bound.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from cellsight.core.arrays import Array, Floats

# The upper end is as good as a multinomial.
_CONCENTRATIONS = np.geomspace(10, 1e6, 41)
# Above this count, Turing's correction is smaller than its own noise.
_LARGEST_CORRECTED = 3
_FEWEST_GENES_TO_CORRECT = 50
# Genes whose shares differ by less than this, as a logarithm, add the same to the cumulants.
_SHARE_STEP = 0.02
# The cumulants are computed at totals this far apart, as a logarithm, and interpolated between.
_TOTAL_STEP = 0.2
# Rounding can leave a droplet of fractional counts with fewer than the approximation needs.
_LEAST_TOTAL = 10


def skewed_tail(scores: Floats, skews: Floats) -> Floats:
    """How often a standardised value is over its score, by the gamma distribution of that skew."""
    shapes = 4 / np.maximum(skews, 0.01) ** 2
    return np.asarray(special.gammaincc(shapes, np.maximum(shapes + scores * np.sqrt(shapes), 0)))


def _whole(counts: sparse.csr_array) -> sparse.csr_array:
    """Some tools share a molecule out among the genes that it could be from."""
    return sparse.csr_array((np.round(counts.data), counts.indices, counts.indptr), counts.shape)


def soup_shares(sums: Floats) -> Floats:
    """Each gene's share of the soup, from its ``sums`` (genes,) over empty droplets.

    Good-Turing: the genes seen r times together have the share that those seen r + 1 times had.
    """
    seen = sums.astype(np.int64)
    n_genes = np.bincount(
        np.minimum(seen, _LARGEST_CORRECTED + 2), minlength=_LARGEST_CORRECTED + 3
    )
    expected = sums.astype(np.float64)
    expected[seen == 0] = max(n_genes[1], 1) / max(n_genes[0], 1)
    for times in range(1, _LARGEST_CORRECTED + 1):
        if min(n_genes[times], n_genes[times + 1]) >= _FEWEST_GENES_TO_CORRECT:
            expected[seen == times] = (times + 1) * n_genes[times + 1] / n_genes[times]
    shares: Floats = expected / expected.sum()
    return shares


def _log_ways(counts: Array, weights: Array) -> Array:
    """A gene's term in the log-likelihood. It is 0 for a count of 0."""
    terms: Array = (
        special.gammaln(counts + weights) - special.gammaln(weights) - special.gammaln(counts + 1)
    )
    return terms


def _concentration(empty: sparse.csr_array, shares: Floats) -> float:
    """The likeliest concentration for ``empty`` (droplets, genes). A lower one means they differ more."""
    totals, n_droplets = np.unique(empty.sum(axis=1, dtype=np.float64), return_counts=True)
    # Most values are a gene's first or second count, so few of these pairs are distinct.
    places = empty.indices + len(shares) * empty.data.astype(np.int64)
    pairs, n_times = np.unique(places, return_counts=True)
    counts, genes = np.divmod(pairs, len(shares))
    likelihoods = [
        n_times @ _log_ways(counts, concentration * shares[genes])
        - n_droplets @ _log_ways(totals, concentration)
        for concentration in _CONCENTRATIONS
    ]
    return float(_CONCENTRATIONS[np.argmax(likelihoods)])


@dataclass(frozen=True)
class SoupModel:
    """``shares`` is (genes,), and adds up to 1."""

    shares: Floats
    concentration: float

    @cached_property
    def _kinds_of_genes(self) -> tuple[Floats, Array]:
        """The Dirichlet weights of groups of genes with alike shares, and each group's size."""
        steps = np.round(np.log(self.shares) / _SHARE_STEP)
        _, kind_of, n_genes = np.unique(steps, return_inverse=True, return_counts=True)
        return self.concentration * np.bincount(kind_of, self.shares) / n_genes, n_genes

    def _cumulants(self, total: float) -> tuple[float, float, float]:
        """The mean, variance and third cumulant of the statistic, among empty droplets of this total.

        Independent negative binomials are a Dirichlet-multinomial once their sum is fixed. So the
        genes' cumulants add up, after the part that follows that sum is taken out.
        """
        weights, n_genes = self._kinds_of_genes
        odds = total / self.concentration
        means = weights * odds
        spans = np.ceil(means + 8 * np.sqrt(means * (1 + odds)) + 10 * (1 + odds)).astype(int)
        # A row for each count that each kind of gene can have.
        kinds = np.repeat(np.arange(len(spans)), spans)
        counts = np.arange(len(kinds)) - (np.cumsum(spans) - spans)[kinds]
        terms = _log_ways(counts, weights[kinds])
        chances = np.exp(terms + counts * np.log(odds) - (counts + weights[kinds]) * np.log1p(odds))
        mean_terms = np.bincount(kinds, chances * terms)

        n_expected = chances * n_genes[kinds]
        count_offsets = counts - means[kinds]
        term_offsets = terms - mean_terms[kinds]
        total_variance = total * (1 + odds)
        slope = n_expected @ (term_offsets * count_offsets) / total_variance
        rests = term_offsets - slope * count_offsets
        curvature = n_expected @ (rests * count_offsets**2) / total_variance
        mean = n_genes @ mean_terms - curvature / 2
        return mean, n_expected @ rests**2, n_expected @ rests**3

    def _statistics(self, droplets: sparse.csr_array) -> Floats:
        """(droplets,): the part of the log-likelihood that the total doesn't fix."""
        weights = self.concentration * self.shares[droplets.indices]
        counts = droplets.data
        # A single count, as most are, needs no gamma function.
        terms = np.log(weights)
        others = np.flatnonzero(counts != 1)
        terms[others] = _log_ways(counts[others].astype(np.float64), weights[others])
        by_droplet = sparse.csr_array((terms, droplets.indices, droplets.indptr), droplets.shape)
        return np.asarray(by_droplet.sum(axis=1))

    def p_values(self, pieces: Iterable[sparse.csr_array]) -> Floats:
        """(droplets,): how often an empty droplet of the same total is as unlikely as each of these."""
        measured = [(self._statistics(piece), piece.sum(axis=1)) for piece in map(_whole, pieces)]
        statistics, totals = np.concatenate(measured, axis=1)
        if not len(totals):
            return np.zeros(0)
        totals = np.maximum(totals, _LEAST_TOTAL)
        logged = np.log(totals)
        grid = np.arange(
            logged.min() - 2 * _TOTAL_STEP, logged.max() + 3 * _TOTAL_STEP, _TOTAL_STEP
        )
        per_count = np.array([self._cumulants(total) for total in np.exp(grid)]).T / np.exp(grid)
        mean, variance, third = (totals * np.interp(logged, grid, row) for row in per_count)
        return skewed_tail((mean - statistics) / np.sqrt(variance), -third / variance**1.5)


def fit_soup(empty: sparse.csr_array) -> SoupModel:
    """The model of these empty droplets (droplets, genes)."""
    empty = _whole(empty)
    shares = soup_shares(empty.sum(axis=0, dtype=np.float64))
    return SoupModel(shares, _concentration(empty, shares))
