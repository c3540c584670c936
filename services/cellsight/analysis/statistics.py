"""Student's and limma's t-tests, and the adjustment of their p-values.

scipy.stats has the first and the last too, but its import would take a tenth of a whole run.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cellsight.core.arrays import Floats, Ints

# The degrees of freedom of the variances' prior are looked up among these.
_PRIOR_FREEDOMS = np.geomspace(1e7, 1e-2, 4000)


def two_sided_p(t: Floats | float, degrees_of_freedom: Floats | float) -> Floats:
    """Give the p-value of Student's t."""
    return np.asarray(2 * special.stdtr(degrees_of_freedom, -np.abs(t)))


def adjusted(p_values: Floats) -> Floats:
    """Adjust ``p_values`` (tests,) by Benjamini and Hochberg's method. NaN is no test, and stays."""
    n_tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:n_tests]
    scaled = p_values[order] * n_tests / np.arange(1, n_tests + 1)
    result = np.full(len(p_values), np.nan)
    result[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return result


def adjusted_p_of(chosen: Ints, t: Floats, degrees_of_freedom: Floats) -> Floats:
    """Give the adjusted p-values of the ``chosen`` among all of Student's ``t`` (tests,).

    Student's tail is slow to compute, so it is left out where it can't bear on the result: an adjusted
    p-value is at most its own times the number of tests, and no larger p-value changes it.
    """
    largest = len(t) * two_sided_p(t[chosen], degrees_of_freedom[chosen]).max(initial=0)
    # The normal tail is never the heavier one.
    may_bear = 2 * special.ndtr(-np.abs(t)) <= largest
    may_bear[chosen] = True
    p_values = np.ones(len(t))
    p_values[may_bear] = two_sided_p(t[may_bear], degrees_of_freedom[may_bear])
    return adjusted(p_values)[chosen]


@dataclass(frozen=True)
class Effects:
    """Holds one term's estimates and their standard errors, both (features,)."""

    estimates: Floats
    errors: Floats
    degrees_of_freedom: float

    def p_values(self, beyond: Floats | float = 0) -> Floats:
        """Test that each effect is larger than ``beyond``, as limma's `treat` does."""
        sizes = np.abs(self.estimates)
        near = special.stdtr(self.degrees_of_freedom, (beyond - sizes) / self.errors)
        far = special.stdtr(self.degrees_of_freedom, (-beyond - sizes) / self.errors)
        return np.asarray(near + far)


def _variance_prior(variances: Floats, freedom: int) -> tuple[float, float]:
    """Fit the prior's variance and degrees of freedom to the moments of the log variances."""
    if len(variances) < 2:
        return 0, 0
    # A variance of zero has no logarithm, and limma raises it in the same way.
    variances = np.maximum(variances, 1e-5 * (np.median(variances) or 1))
    logs = np.log(variances) - special.digamma(freedom / 2) + np.log(freedom / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, freedom / 2)
    if excess <= 0:
        return variances.mean(), _PRIOR_FREEDOMS[0]
    half = np.interp(excess, special.polygamma(1, _PRIOR_FREEDOMS / 2), _PRIOR_FREEDOMS / 2)
    return np.exp(logs.mean() + special.digamma(half) - np.log(half)), float(2 * half)


def residual_variances(values: Floats, model: Floats) -> Floats:
    """Give the variances (features,) that ``model`` (units, terms) leaves of ``values``."""
    residuals = values - model @ np.linalg.pinv(model) @ values
    return np.asarray(np.square(residuals).sum(axis=0) / (model.shape[0] - model.shape[1]))


def moderated_effects(values: Floats, model: Floats) -> Effects:
    """Fit ``model`` (units, terms) to ``values`` (units, features), and give its last term.

    A few replicates tell little of one feature's variance, so each is drawn towards those of the
    others. This is limma's `lmFit` and `eBayes` (Smyth 2004).
    """
    solver = np.linalg.pinv(model)
    freedom = model.shape[0] - model.shape[1]
    variances = residual_variances(values, model)
    prior, prior_freedom = _variance_prior(variances, freedom)
    moderated = (prior_freedom * prior + freedom * variances) / (prior_freedom + freedom)
    return Effects(
        estimates=solver[-1] @ values,
        errors=np.sqrt(moderated * np.square(solver[-1]).sum()),
        degrees_of_freedom=min(freedom + prior_freedom, freedom * len(variances)),
    )
