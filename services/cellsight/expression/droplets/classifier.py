"""Tells doublets from singlets, given real cells of unknown kind and artificial doublets.

Real cells are a mixture: a share ``rate`` of doublets, which look like the artificial ones, and
singlets. If ``s`` is the log of how much likelier a cell's features are for a doublet than for a
singlet, then real cells outnumber artificial doublets there by

    (cells / pairs) * (rate + (1 - rate) * exp(-s)).

Two cells of one type, or a cell and a tiny one, look much like a singlet. Fitted with the others,
they would flatten the evidence of two lineages. So ``exp(s)`` is a sum of two terms, each the
exponential of a linear function: one for plain doublets, and one with a small weight for those
faint ones. We fit each to the ratio above, so the real doublets don't count against the classifier.
The rate then follows from the cells' ``s`` and from its prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from cellsight.core.arrays import Bools, Floats

# The ridge penalty on the weights of standardised features.
_PENALTY = 0.5
# The weight of faint doublets. With more, large cells are called.
_FAINT_SHARE = 0.15
# With fewer artificial doublets of either kind, they aren't told apart.
_FEWEST_OF_A_KIND = 200
# The weights are fitted as if at least this share were doublets. At the share that a small lane
# expects, its real doublets would be taken for a rare type.
_LEAST_ASSUMED_RATE = 0.065
# A lane that shows this many times the assumed share is fitted again at its own.
_OVERLOADED = 1.7
# Of the rate's logarithm: two times in three, the rate lies within a factor of e of the expected.
_PRIOR_SPREAD = 1.0
_RATES = np.geomspace(1e-4, 0.5, 200)


@dataclass(frozen=True)
class _Linear:
    weights: Floats
    intercept: float

    def __call__(self, features: Floats) -> Floats:
        return np.asarray(features @ self.weights + self.intercept)


def _evidence(plain: Floats, faint: Floats | float) -> Floats:
    return np.asarray(np.logaddexp(plain, np.log(_FAINT_SHARE) + faint))


@dataclass(frozen=True)
class DoubletClassifier:
    """``rate`` is the fitted share of doublets among the real cells.

    ``plain`` sees all features, and ``faint`` those that ``signs`` (features,) marks.
    """

    plain: _Linear
    faint: _Linear
    signs: Bools
    rate: float

    def evidence(self, features: Floats) -> Floats:
        """Return ``s`` (cells,) for ``features`` (cells, features)."""
        return _evidence(self.plain(features), self.faint(features[:, self.signs]))


def _log_mixture(evidence: Floats, rate: float) -> Floats:
    """Return the log of how much likelier the features are for a real cell than for a doublet."""
    return np.asarray(np.logaddexp(np.log(rate), np.log1p(-rate) - evidence))


def _fit_linear(
    real: Floats, artificial: Floats, only_raise: Bools, rate: float, *, beside: float
) -> _Linear:
    """Fit one term of ``s``, with the other's linear function held at the value ``beside``."""
    features = np.vstack([real, artificial], dtype=np.float64)
    is_real = np.arange(len(features)) < len(real)
    centre = features.mean(axis=0)
    spread = np.maximum(features.std(axis=0), 1e-6)
    features = (features - centre) / spread
    log_imbalance = np.log(len(real) / len(artificial))

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        intercept, weights = parameters[0], parameters[1:]
        linear = features @ weights + intercept
        evidence = _evidence(linear, beside)
        log_odds_real = log_imbalance + _log_mixture(evidence, rate)
        loss = np.logaddexp(0, log_odds_real).sum() - log_odds_real[is_real].sum()
        is_singlet = special.expit(-evidence - special.logit(rate))
        by_evidence = (is_real - special.expit(log_odds_real)) * is_singlet
        by_linear = by_evidence * np.exp(linear - evidence)
        gradient = np.append(by_linear.sum(), by_linear @ features + _PENALTY * weights)
        return loss + _PENALTY * weights @ weights / 2, gradient

    lowest = np.append(-np.inf, np.where(only_raise, 0, -np.inf))
    best = optimize.minimize(
        loss_and_gradient, np.zeros(len(lowest)), jac=True, bounds=optimize.Bounds(lowest)
    ).x
    weights = best[1:] / spread
    return _Linear(weights, best[0] - centre @ weights)


def _likeliest_rate(evidence: Floats, expected_rate: float) -> float:
    likelihood = np.array([_log_mixture(evidence, rate).sum() for rate in _RATES])
    surprise = np.log(_RATES / expected_rate) / _PRIOR_SPREAD
    return float(_RATES[np.argmax(likelihood - surprise**2 / 2)])


def fit_classifier(
    real: Floats, artificial: Floats, of_two_types: Bools, signs: Bools, expected_rate: float
) -> DoubletClassifier:
    """Fit it to the features of the cells (cells, features) and of the pairs (pairs, features).

    ``of_two_types`` is (pairs,). ``signs`` (features,) marks the signs of a doublet. Set against each
    other, they could tell real doublets from artificial ones, so none may have a negative weight.
    """
    assumed = max(expected_rate, _LEAST_ASSUMED_RATE)
    faint = _Linear(np.zeros(signs.sum()), 0)
    if min(of_two_types.sum(), (~of_two_types).sum()) >= _FEWEST_OF_A_KIND:
        alike = artificial[~of_two_types][:, signs]
        faint = _fit_linear(real[:, signs], alike, signs[signs], assumed, beside=-np.inf)
        artificial = artificial[of_two_types]
    while True:
        plain = _fit_linear(real, artificial, signs, assumed, beside=0)
        rate = _likeliest_rate(_evidence(plain(real), faint(real[:, signs])), expected_rate)
        if rate <= _OVERLOADED * assumed:
            return DoubletClassifier(plain, faint, signs, rate)
        assumed = rate
