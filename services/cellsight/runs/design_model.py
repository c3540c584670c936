"""The linear model of a comparison, over its units. A unit is one replicate in one condition."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Floats

UNIT = ["condition", "replicate"]
# Numbers that take up to this many values, and repeat, are more likely labels than measurements.
_MOST_NUMBERED_LEVELS = 10


def is_measurement(values: "pd.Series[str]", n_replicates: int) -> bool:
    """Tell a covariate such as age, which has a slope, from one whose numbers name batches."""
    numbers = pd.to_numeric(pd.Series(values.unique()), errors="coerce")
    if not np.isfinite(numbers).all():
        return False
    counts_up = set(numbers - numbers.min()) == set(range(len(numbers))) and numbers.min() <= 1
    repeats = len(numbers) <= n_replicates / 2
    return not (repeats and (counts_up or len(numbers) <= _MOST_NUMBERED_LEVELS))


def covariate_terms(units: pd.DataFrame, values: "pd.Series[str]", *, slope: bool) -> pd.DataFrame:
    """Give a covariate's columns of the model, from the ``units`` and ``values`` of the cells.

    A unit whose cells lie in several batches belongs to each by its share of them.
    """
    keys = [units[name] for name in UNIT]
    if not slope:
        return pd.crosstab(keys, values, normalize="index")
    means = values.astype(float).groupby(keys).mean()
    return ((means - means.mean()) / (means.std() or 1)).to_frame()


def _independent(columns: Floats) -> Floats:
    """Keep each of ``columns`` (units, terms) that those before it don't add up to."""
    kept = columns[:, :1]
    for column in columns.T[1:]:
        wider = np.column_stack([kept, column])
        if np.linalg.matrix_rank(wider, tol=1e-8) > kept.shape[1]:
            kept = wider
    return kept


def nuisance_terms(
    units: pd.MultiIndex, covariates: Mapping[str, pd.DataFrame], *, paired: bool
) -> Floats:
    """Give (units, terms): the intercept, the pairs and the covariates, with none to spare."""
    blocks = [np.ones((len(units), 1))]
    if paired:
        blocks.append(pd.get_dummies(units.get_level_values("replicate")).to_numpy(float))
    blocks += [terms.loc[units].to_numpy(float) for terms in covariates.values()]
    return _independent(np.hstack(blocks))


def is_confounded(nuisance: Floats, in_group: Bools) -> bool:
    """Say whether the terms (units, terms) tell the conditions (units,) apart by themselves."""
    whole = np.column_stack([nuisance, in_group])
    return bool(np.linalg.matrix_rank(whole, tol=1e-8) == nuisance.shape[1])


def model_matrix(nuisance: Floats, in_group: Bools) -> Floats | None:
    """Add the condition as the last term. It is None if its effect or its error can't be told."""
    n_units, n_terms = nuisance.shape
    if n_units <= n_terms + 1 or is_confounded(nuisance, in_group):
        return None
    return np.column_stack([nuisance, in_group])
