"""Takes its tissue's ambient RNA out of a table of mean profiles.

Every profile of a lung holds some SFTPC, and every one of a pancreas some INS. A type that is known
from one tissue alone would be taught as a cell with that tissue's soup.
"""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Floats

# With fewer lineages, a gene's usual level can't be told from what some of them express.
_FEWEST_LINEAGES = 3
# A gene is some type's own where that type has this many times the usual level.
_LEAST_EXCESS = 20
# Types take up unequal amounts of soup: up to this many times the usual.
_MOST_UPTAKE = 5


def without_soup(profiles: Floats, lineages: Array) -> Floats:
    """``profiles`` (types, genes) of one table and one scale, given their ``lineages`` (types,).

    Only the genes of few lineages change. What the other lineages usually have of those is soup.
    """
    by_lineage = pd.DataFrame(profiles).groupby(lineages).mean().to_numpy()
    if len(by_lineage) < _FEWEST_LINEAGES:
        return profiles
    usual = np.quantile(by_lineage, 0.5, axis=0, method="lower")
    soup = np.where(profiles.max(axis=0) >= _LEAST_EXCESS * usual, usual, 0)
    return np.where(profiles > _MOST_UPTAKE * soup, profiles - soup, 0).astype(np.float32)
