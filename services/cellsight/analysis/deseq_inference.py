"""PyDESeq2's three fits of each gene, done for many genes at once.

Its own inference class calls an optimiser for each gene, which takes minutes for a study's types.
Arrays keep PyDESeq2's names and shapes: ``counts`` and ``mu`` are (units, genes), and
``design_matrix`` is (units, terms).
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pydeseq2.default_inference import DefaultInference
from scipy import special

from cellsight.analysis.information import Information, Terms, part_terms
from cellsight.core.arrays import Bools, Floats

# Both are PyDESeq2's own. Most genes need under ten iterations. One that outlasts them all is
# creeping along a ridge of its likelihood, where any place is as good as another.
_RIDGE = 1e-6
_MOST_ITERATIONS = 250
_COEFFICIENT_TOLERANCE = 1e-4
# No iteration moves a unit's log mean further than this.
_LONGEST_STEP = 2
# Within this range of log dispersions, the loss is as good as a parabola.
_PARABOLIC_WIDTH = 0.5
_VALUES_AT_ONCE = 800_000
_GOLDEN = (np.sqrt(5) - 1) / 2


def _blocks(terms: Terms, n_genes: int) -> Iterator[slice]:
    step = max(_VALUES_AT_ONCE // max(terms.shared.size, 1), 1)
    return (slice(start, start + step) for start in range(0, n_genes, step))


def _weights(mu: Floats, dispersions: Floats) -> Floats:
    return mu / (1 + mu * dispersions)


def _least_place(loss: Callable[[Floats], Floats], low: Floats, width: float) -> Floats:
    """Find where each of many functions of one number is least, between ``low`` and ``low + width``.

    A golden-section search narrows the range, and one step of Newton's ends it.
    """
    best: Floats = low + _GOLDEN * width
    best_loss = loss(best)
    while width > _PARABOLIC_WIDTH:
        mirrored = 2 * low + width - best
        mirrored_loss = loss(mirrored)
        improves = mirrored_loss < best_loss
        worse = np.where(improves, best, mirrored)
        best = np.where(improves, mirrored, best)
        best_loss = np.where(improves, mirrored_loss, best_loss)
        low = np.where(worse < best, worse, low)
        width *= _GOLDEN

    step = width / 4
    below, above = loss(best - step), loss(best + step)
    curvature = np.maximum(below + above - 2 * best_loss, 1e-12)
    vertex = best - step * (above - below) / (2 * curvature)
    return np.asarray(vertex.clip(low, low + width))


def _dispersion_loss(
    counts: Floats, terms: Terms, mu: Floats, prior_mean: Floats, prior_variance: float
) -> Callable[[Floats], Floats]:
    """Give minus the Cox-Reid adjusted log posterior of each log dispersion, but for a constant."""
    # The gamma functions cancel for a count of zero, which most counts of single cells are.
    unit, gene = np.nonzero(counts)
    seen = counts[unit, gene]
    totals = counts.sum(axis=0)

    def loss(log_dispersions: Floats) -> Floats:
        dispersions = np.exp(log_dispersions)
        sizes = 1 / dispersions
        gammas = special.gammaln(seen + sizes[gene]) - special.gammaln(sizes)[gene]
        likelihood = np.bincount(gene, gammas, len(sizes)) + totals * log_dispersions
        likelihood -= ((counts + sizes) * np.log1p(mu * dispersions)).sum(axis=0)
        adjustment = Information(terms, _weights(mu, dispersions)).log_determinants() / 2
        penalty = np.square(log_dispersions - prior_mean) / (2 * prior_variance)
        return np.asarray(adjustment + penalty - likelihood)

    return loss


def _fit_coefficients(
    counts: Floats, size_factors: Floats, terms: Terms, dispersions: Floats, min_mu: float
) -> tuple[Floats, Bools]:
    """Fit (genes, terms) by iteratively reweighted least squares, and say which converged."""
    sizes = size_factors[:, None]
    design = terms.matrix
    coefficients = (np.linalg.pinv(design) @ np.log(counts / sizes + 0.1)).T
    moving = np.arange(counts.shape[1])
    last_steps = np.zeros_like(coefficients)
    damping = np.ones(len(coefficients))
    for _ in range(_MOST_ITERATIONS):
        mu = np.maximum(sizes * np.exp(design @ coefficients[moving].T), min_mu)
        weights = _weights(mu, dispersions[moving])
        response = np.log(mu / sizes) + counts[:, moving] / mu - 1
        updated = Information(terms, weights, _RIDGE).solve((weights * response).T @ design)
        steps = updated - coefficients[moving]
        # Where replicates differ widely, whole steps overshoot and swing to and fro for ever.
        taken_back = -(steps * last_steps[moving]).sum(axis=1)
        swings = taken_back > np.square(last_steps[moving]).sum(axis=1) / 2
        damping[moving[swings]] /= 2
        last_steps[moving] = steps
        # The first steps of such a gene can also throw its means so far that they never return.
        reach = np.abs(steps @ design.T).max(axis=1).clip(min=_LONGEST_STEP)
        shares = np.minimum(damping[moving], _LONGEST_STEP / reach)
        coefficients[moving] += shares[:, None] * steps
        moving = moving[np.abs(steps).max(axis=1) > _COEFFICIENT_TOLERANCE]
        if not len(moving):
            break
    return coefficients, ~np.isin(np.arange(counts.shape[1]), moving)


class BatchedInference(DefaultInference):  # type: ignore[misc]
    """Plugs into PyDESeq2's interface for inference, and serves two-sided Wald tests."""

    def __init__(self) -> None:
        super().__init__(n_cpus=1)

    def lin_reg_mu(
        self, counts: Floats, size_factors: Floats, design_matrix: Floats, min_mu: float
    ) -> Floats:
        sizes = size_factors[:, None]
        fitted = design_matrix @ (np.linalg.pinv(design_matrix) @ (counts / sizes))
        return np.asarray(np.maximum(sizes * fitted, min_mu))

    def irls(
        self,
        counts: Floats,
        size_factors: Floats,
        design_matrix: Floats,
        disp: Floats,
        min_mu: float,
        beta_tol: float,
    ) -> tuple[Floats, Floats, Floats, Bools]:
        terms = part_terms(design_matrix)
        coefficients = np.empty((len(disp), design_matrix.shape[1]))
        converged = np.empty(len(disp), bool)
        for genes in _blocks(terms, len(disp)):
            coefficients[genes], converged[genes] = _fit_coefficients(
                counts[:, genes], size_factors, terms, disp[genes], min_mu
            )
        mu = size_factors[:, None] * np.exp(design_matrix @ coefficients.T)
        leverages = np.empty_like(mu)
        for genes in _blocks(terms, len(disp)):
            weights = _weights(np.maximum(mu[:, genes], min_mu), disp[genes])
            leverages[:, genes] = Information(terms, weights, _RIDGE).leverages()
        return coefficients, mu, leverages, converged

    def alpha_mle(
        self,
        counts: Floats,
        design_matrix: Floats,
        mu: Floats,
        alpha_hat: Floats,
        min_disp: float,
        max_disp: float,
        prior_disp_var: float = np.inf,
        **_: Any,
    ) -> tuple[Floats, Bools]:
        terms = part_terms(design_matrix)
        log_dispersions = np.full(len(alpha_hat), np.log(min_disp))
        for genes in _blocks(terms, len(alpha_hat)):
            loss = _dispersion_loss(
                counts[:, genes],
                terms,
                mu[:, genes],
                np.log(alpha_hat[genes]),
                prior_disp_var,
            )
            log_dispersions[genes] = _least_place(
                loss, log_dispersions[genes], np.log(max_disp / min_disp)
            )
        return np.exp(log_dispersions), np.ones(len(alpha_hat), bool)

    def wald_test(
        self,
        design_matrix: Floats,
        disp: Floats,
        lfc: Floats,
        mu: Floats,
        ridge_factor: Floats,
        contrast: Floats,
        **_: Any,
    ) -> tuple[Floats, Floats, Floats]:
        terms = part_terms(design_matrix)
        errors = np.empty(len(disp))
        for genes in _blocks(terms, len(disp)):
            weights = _weights(mu[:, genes], disp[genes])
            # Without a prior on the fold changes, PyDESeq2's ridge is the same for every term.
            information = Information(terms, weights, ridge_factor[0, 0])
            solved = information.solve(np.tile(contrast, (weights.shape[1], 1)))
            errors[genes] = np.sqrt((weights * np.square(design_matrix @ solved.T)).sum(axis=0))
        statistics = lfc @ contrast / errors
        return 2 * special.ndtr(-np.abs(statistics)), statistics, errors
