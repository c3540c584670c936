"""Tells doublets from singlets, given real cells of unknown kind and artificial doublets.

Real cells are a mixture: a share ``rate`` of doublets, which look like the artificial ones, and
singlets. If ``s`` is the log of how much likelier a cell's features are for a doublet than for a
singlet, then real cells outnumber artificial doublets there by

    (cells / pairs) * (rate + (1 - rate) * exp(-s)).

Some doublets look just like singlets, since one cell is tiny or both are alike. So ``exp(s)`` is
their share plus the exponential of a linear function of the features, which they then don't
flatten. We fit that function to the ratio above, so the real doublets don't count against it either.
The rate then follows from the cells' ``s`` and from its prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from cellsight.core.arrays import Bools, Floats

# The ridge penalties on the weights of standardised features: of the signs of a doublet, and of
# the others, in which artificial doublets also differ from real ones.
_PENALTY_ON_SIGNS = 0.5
_PENALTY_ON_OTHERS = 3.0
_UNSEEN_SHARE = 0.1
# The weights are fitted as if at least this share were doublets. At the share that a small lane
# expects, its real doublets would be taken for a rare type.
_LEAST_ASSUMED_RATE = 0.08
# A lane that shows this many times the assumed share is fitted again at its own.
_OVERLOADED = 1.7
# Of the rate's logarithm: two times in three, the rate lies within a factor of e of the expected.
_PRIOR_SPREAD = 1.0
_RATES = np.geomspace(1e-4, 0.5, 200)


def _evidence(linear: Floats) -> Floats:
    return np.asarray(np.logaddexp(np.log(_UNSEEN_SHARE), linear))


@dataclass(frozen=True)
class DoubletClassifier:
    """``weights`` is (features,). ``rate`` is the fitted share of doublets among the real cells."""

    weights: Floats
    intercept: float
    rate: float

    def evidence(self, features: Floats) -> Floats:
        """Return ``s`` (cells,) for ``features`` (cells, features)."""
        return _evidence(features @ self.weights + self.intercept)


def _log_mixture(evidence: Floats, rate: float) -> Floats:
    """Return the log of how much likelier the features are for a real cell than for a doublet."""
    return np.asarray(np.logaddexp(np.log(rate), np.log1p(-rate) - evidence))


def _fit_weights(
    real: Floats, artificial: Floats, only_raise: Bools, rate: float
) -> tuple[Floats, float]:
    """Fit the weights (features,) and the intercept of the linear function."""
    features = np.vstack([real, artificial], dtype=np.float64)
    is_real = np.arange(len(features)) < len(real)
    centre = features.mean(axis=0)
    spread = np.maximum(features.std(axis=0), 1e-6)
    features = (features - centre) / spread
    log_imbalance = np.log(len(real) / len(artificial))
    penalty = np.where(only_raise, _PENALTY_ON_SIGNS, _PENALTY_ON_OTHERS)

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        intercept, weights = parameters[0], parameters[1:]
        linear = features @ weights + intercept
        evidence = _evidence(linear)
        log_odds_real = log_imbalance + _log_mixture(evidence, rate)
        loss = np.logaddexp(0, log_odds_real).sum() - log_odds_real[is_real].sum()
        is_singlet = special.expit(-evidence - special.logit(rate))
        by_evidence = (is_real - special.expit(log_odds_real)) * is_singlet
        by_linear = by_evidence * np.exp(linear - evidence)
        gradient = np.append(by_linear.sum(), by_linear @ features + penalty * weights)
        return loss + (penalty * weights) @ weights / 2, gradient

    lowest = np.append(-np.inf, np.where(only_raise, 0, -np.inf))
    best = optimize.minimize(
        loss_and_gradient, np.zeros(len(lowest)), jac=True, bounds=optimize.Bounds(lowest)
    ).x
    weights = best[1:] / spread
    return weights, best[0] - centre @ weights


def _likeliest_rate(evidence: Floats, expected_rate: float) -> float:
    likelihood = np.array([_log_mixture(evidence, rate).sum() for rate in _RATES])
    surprise = np.log(_RATES / expected_rate) / _PRIOR_SPREAD
    return float(_RATES[np.argmax(likelihood - surprise**2 / 2)])


def fit_classifier(
    real: Floats, artificial: Floats, only_raise: Bools, expected_rate: float
) -> DoubletClassifier:
    """Fit it to the features of the cells (cells, features) and of the pairs (pairs, features).

    ``only_raise`` (features,) marks those that are signs of a doublet. Set against each other, they
    could tell real doublets from artificial ones, so none may have a negative weight.
    """
    assumed = max(expected_rate, _LEAST_ASSUMED_RATE)
    while True:
        weights, intercept = _fit_weights(real, artificial, only_raise, assumed)
        rate = _likeliest_rate(_evidence(real @ weights + intercept), expected_rate)
        if rate <= _OVERLOADED * assumed:
            return DoubletClassifier(weights, intercept, rate)
        assumed = rate
