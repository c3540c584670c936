"""Which tags each droplet's cells carried, from the tags' counts alone.

The logarithms of the counts follow a mixture of multivariate t distributions: one for the single
cells of each tag, one for each pair of tags, and one for cells without a tag. Only the first kind
is free. The others are put together from single cells, so that they can't drift into a weakly
stained sample. Full covariances let a sticky cell, in which every tag is high, stay a singlet.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cellsight.core.arrays import Bools, Floats

# Added before the logarithm, so that counting noise at 0 to 5 is no wider than at high counts.
_PSEUDOCOUNT = 4
_DEGREES_OF_FREEDOM = 4
_TRIAL_ROUNDS = 2
_ROUNDS = 4
# A larger lane is fitted on some of its droplets: this many, or more if it has many tags.
_MOST_FITTED = 4000
_MOST_FITTED_PER_TAG = 400
# The cells of each tag from which pairs and untagged cells are put together.
_DRAWS = 500
# A droplet is tried as a pair only of the tags that fit it best.
_CANDIDATES = 3
# A covariance is drawn towards the background's with the weight of this many cells for each tag.
_PRIOR_CELLS_PER_TAG = 2
_LEAST_VARIANCE = 1e-3
# Clumps of any tag stick to a few cells. So a tag works only if it has this many cells, and this
# share of the droplets or a twentieth of an even share.
_FEWEST_CELLS = 5
_LEAST_SHARE = 0.005
# Its cells must also lie this many standard deviations over its background.
_LEAST_SEPARATION = 2.0
# Any skewed distribution can be cut in two, so a tag that no other vouches for needs more.
_LEAST_LONE_SEPARATION = 3.5


@dataclass(frozen=True)
class TagChances:
    """What each droplet held. The rest of its probability is that of a cell without a tag.

    Attributes
    ----------
    single
        (droplets, tags): the chance of cells of that tag alone.
    pair
        (droplets,): the chance of cells of two tags.
    separation
        (tags,): how many standard deviations a tag's cells lie over its background. It is zero for
        a tag that sets no cells apart, and so are that tag's chances.
    """

    single: Floats
    pair: Floats
    separation: Floats


@dataclass(frozen=True)
class _Guess:
    """The chances so far, as in `TagChances`. ``works`` (tags,) marks the tags still in the fit."""

    single: Floats
    pair: Floats
    works: Bools
    log_likelihood: float = -np.inf


class _Student:
    """A multivariate t distribution over the logarithms of the tags' counts."""

    def __init__(self, centre: Floats, covariance: Floats) -> None:
        self.centre = centre
        self.covariance = covariance
        factor = np.linalg.cholesky(covariance)
        self._whitening = np.linalg.inv(factor).T
        self._log_volume = np.log(np.diag(factor)).sum()

    def distances(self, points: Floats) -> Floats:
        """Return (points,): the squared Mahalanobis distances."""
        whitened = (points - self.centre) @ self._whitening
        return np.asarray(np.einsum("pt,pt->p", whitened, whitened))

    def log_density(self, points: Floats) -> Floats:
        """Return (points,), up to a constant that all distributions of these tags share."""
        power = (_DEGREES_OF_FREEDOM + len(self.centre)) / 2
        falloff = np.log1p(self.distances(points) / _DEGREES_OF_FREEDOM)
        return np.asarray(-self._log_volume - power * falloff)


def _fit_student(points: Floats, weights: Floats, prior: Floats | None = None) -> _Student:
    """Fit weighted ``points`` (points, tags), with the covariance drawn towards ``prior``."""
    n_tags = points.shape[1]
    trust = weights.sum() / (weights.sum() + _PRIOR_CELLS_PER_TAG * n_tags)

    def moments(weights: Floats) -> _Student:
        centre = weights @ points / weights.sum()
        centred = points - centre
        covariance = (centred.T * weights) @ centred / weights.sum()
        target = np.diag(np.diag(covariance)) if prior is None else prior
        covariance = trust * covariance + (1 - trust) * target
        return _Student(centre, covariance + _LEAST_VARIANCE * np.eye(n_tags))

    fitted = moments(weights)
    for _ in range(2):
        fitted = moments(weights / (_DEGREES_OF_FREEDOM + fitted.distances(points)))
    return fitted


def _fit_members(logs: Floats, chances: Floats, prior: Floats | None = None) -> _Student:
    """Fit the droplets that have some of ``chances`` (droplets,) to be of a kind."""
    members = chances >= 0.01 * chances.max()
    return _fit_student(logs[members], chances[members], prior)


def _untagged_draws(draws: dict[int, Floats], shares: Floats) -> Floats:
    """Return (draws, tags): single cells whose own tag is as low as in another sample's like cell.

    Cells are alike if their backgrounds are as high, so that sticky cells stay sticky in all tags.
    """
    picked = [own[: 10 + round(shares[tag] * _DRAWS)] for tag, own in draws.items()]
    cells = np.vstack(picked)
    is_own = np.eye(len(shares), dtype=bool)[np.repeat(list(draws), [len(own) for own in picked])]
    background = np.where(is_own, np.nan, cells)
    heights = np.nan_to_num(background - np.nanmedian(background, axis=0))
    untagged = cells.copy()
    for tag in draws:
        by_level = np.argsort(heights.sum(axis=1) - heights[:, tag], kind="stable")
        own = by_level[is_own[by_level, tag]]
        others = by_level[~is_own[by_level, tag]]
        n_lower = np.flatnonzero(is_own[by_level, tag]) - np.arange(len(own))
        if len(shares) == 2:
            # No third tag shows how high a background is.
            n_lower = np.arange(len(own)) % len(others)
        untagged[own, tag] = cells[others[np.minimum(n_lower, len(others) - 1)], tag]
    return untagged


class _Mixture:
    """The distributions that fit ``logs`` (droplets, tags) best, given the ``last`` guess at them.

    ``separation`` (tags,) is as in `TagChances`.
    """

    def __init__(self, logs: Floats, last: _Guess) -> None:
        rng = np.random.default_rng(0)
        tags = np.flatnonzero(last.works).tolist()
        is_untagged = np.maximum(1 - last.single.sum(axis=1) - last.pair, 1e-12)
        self._n_cells = last.single.sum(axis=0)
        self._n_pairs = last.pair.sum() + 1
        self._n_untagged = is_untagged.sum() + 1
        self._shares = self._n_cells / self._n_cells.sum()
        self._draws = {
            tag: logs[rng.choice(len(logs), _DRAWS, p=last.single[:, tag] / self._n_cells[tag])]
            for tag in tags
        }
        if len(tags) > 1:
            background = _untagged_draws(self._draws, self._shares)
            self._untagged = _fit_student(background, np.ones(len(background)))
        else:
            self._untagged = _fit_members(logs, is_untagged)
        prior = self._untagged.covariance
        self._singles = {tag: _fit_members(logs, last.single[:, tag], prior) for tag in tags}

        precision = np.linalg.inv(prior)
        self.separation = np.zeros(len(last.works))
        for tag, cells in self._singles.items():
            # How far the tag lies over the background that the cells' other tags lead one to expect.
            excess = precision[tag] @ (cells.centre - self._untagged.centre)
            self.separation[tag] = excess / np.sqrt(precision[tag, tag])

    def _as_pair(self, logs: Floats, as_single: Floats) -> Floats:
        """Return (droplets,): the log density as any two of the tags that fit best alone."""
        is_candidate = np.zeros(as_single.shape, bool)
        np.put_along_axis(is_candidate, np.argsort(-as_single)[:, :_CANDIDATES], True, axis=1)
        of_two_tags = 1 - np.square(self._shares).sum()
        total = np.full(len(logs), -np.inf)
        for first, second in combinations(self._draws, 2):
            rows = np.flatnonzero(is_candidate[:, first] & is_candidate[:, second])
            if len(rows):
                # Two cells share one droplet's background, which a sum of their counts would double.
                together = np.maximum(self._draws[first], self._draws[second])
                pair = _fit_student(together, np.ones(_DRAWS), self._untagged.covariance)
                share = 2 * self._shares[first] * self._shares[second] / of_two_tags
                total[rows] = np.logaddexp(
                    total[rows], np.log(share) + pair.log_density(logs[rows])
                )
        return total

    def guess(self, logs: Floats) -> _Guess:
        """Say what any of the lane's droplets held."""
        as_single = np.full(logs.shape, -np.inf)
        for tag, cells in self._singles.items():
            as_single[:, tag] = np.log(self._n_cells[tag]) + cells.log_density(logs)
        as_pair = np.log(self._n_pairs) + self._as_pair(logs, as_single)
        as_untagged = np.log(self._n_untagged) + self._untagged.log_density(logs)
        fits = np.column_stack([as_single, as_pair, as_untagged])
        best = fits.max(axis=1, keepdims=True)
        likelihoods = np.exp(fits - best)
        total = likelihoods.sum(axis=1, keepdims=True)
        chances = likelihoods / total
        single = chances[:, :-2]
        log_likelihood = float((best + np.log(total)).sum())
        return _Guess(single, chances[:, -2], single.sum(axis=0) >= 1, log_likelihood)


def _improved(logs: Floats, guess: _Guess, rounds: int) -> _Guess:
    """Make some rounds of expectation maximisation."""
    for _ in range(rounds):
        if guess.works.any():
            guess = _Mixture(logs, guess).guess(logs)
    return guess


def _only(works: Bools, guess: _Guess, logs: Floats) -> _Guess:
    """Make the cells of all other tags untagged ones."""
    if works.sum() != 1:
        return _Guess(guess.single * works, guess.pair * works.any(), works)
    # A lone tag's background shows only in the cells that lack it, so those need a start.
    level = logs[:, works]
    is_high = level > np.quantile(level, [0.01, 0.99]).mean()
    return _Guess(0.99 * is_high * works, np.zeros(len(logs)), works & is_high.any())


def _start(logs: Floats, heights: Floats) -> _Guess:
    """Give each droplet its highest tag, and leave room for pairs and untagged cells."""
    is_highest = np.eye(logs.shape[1])[heights.argmax(axis=1)]
    guess = _Guess(0.89 * is_highest, np.full(len(logs), 0.1), is_highest.any(axis=0))
    return _only(guess.works, guess, logs)


def _working_tags(guess: _Guess, separation: Floats) -> Bools:
    n_droplets, n_tags = guess.single.shape
    least = _LEAST_LONE_SEPARATION if guess.works.sum() == 1 else _LEAST_SEPARATION
    fewest = max(_FEWEST_CELLS, n_droplets * min(_LEAST_SHARE, 0.05 / n_tags))
    return np.asarray((separation >= least) & ((guess.single > 0.5).sum(axis=0) >= fewest))


def _fit(logs: Floats) -> _Mixture | None:
    """Fit the mixture of the tags that work, or return None if none does."""
    # The largest count misleads where one tag's background is high, and the height over the median
    # where one sample has most of the cells.
    starts = (_start(logs, logs), _start(logs, logs - np.median(logs, axis=0)))
    trials = (_improved(logs, start, _TRIAL_ROUNDS) for start in starts)
    guess = max(trials, key=lambda trial: trial.log_likelihood)
    while (guess := _improved(logs, guess, _ROUNDS)).works.any():
        mixture = _Mixture(logs, guess)
        works = _working_tags(guess, mixture.separation)
        if (works == guess.works).all():
            return mixture
        guess = _only(works, guess, logs)
    return None


def tag_chances(counts: Floats) -> TagChances:
    """Fit the mixture to one lane's ``counts`` (droplets, tags), with a fixed seed."""
    n_droplets, n_tags = counts.shape
    logs = np.log(np.asarray(counts, float) + _PSEUDOCOUNT)
    most = max(_MOST_FITTED, _MOST_FITTED_PER_TAG * n_tags)
    fitted = logs[np.random.default_rng(0).permutation(n_droplets)[:most]]
    mixture = _fit(fitted) if n_droplets >= _FEWEST_CELLS else None
    if mixture is None:
        return TagChances(np.zeros(counts.shape), np.zeros(n_droplets), np.zeros(n_tags))
    guess = mixture.guess(logs)
    return TagChances(guess.single, guess.pair, mixture.separation)
