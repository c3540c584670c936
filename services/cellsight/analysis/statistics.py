"""Two formulas that scipy.stats has too, but its import would take a tenth of a whole run."""

import numpy as np
from scipy import special

from cellsight.core.arrays import Floats


def two_sided_p(t: Floats | float, degrees_of_freedom: Floats | float) -> Floats:
    """Of Student's t."""
    return np.asarray(2 * special.stdtr(degrees_of_freedom, -np.abs(t)))


def adjusted(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment of ``p_values`` (tests,). NaN is no test, and stays."""
    n_tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:n_tests]
    scaled = p_values[order] * n_tests / np.arange(1, n_tests + 1)
    result = np.full(len(p_values), np.nan)
    result[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return result
