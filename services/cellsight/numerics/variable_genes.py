"""The genes that tell cells apart."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Ints
from cellsight.numerics.sparse_rows import in_double_precision, squared

# The default of Seurat's tutorials.
VARIABLE_GENES = 2000
# A gene's variance is compared with the median of this many genes of about its mean.
_TREND_WINDOW = 101


def variable_genes(pieces: Iterable[sparse.csr_array], most: int) -> Ints:
    """The genes that vary most beyond others of their mean, best first.

    ``pieces`` are (cells, genes), as `log_normalised` gives them. This follows scran's modelGeneVar
    (Lun et al. 2016), with a running median for the trend.
    """
    n_cells = 0
    sums = squares = np.zeros(1)
    for logged in pieces:
        ones = np.ones(logged.shape[0])
        exact = in_double_precision(logged)
        n_cells += logged.shape[0]
        sums = sums + ones @ exact
        squares = squares + ones @ squared(exact)
    # Rounded, so that genes with equal counts stay equal in whatever order the cells were summed.
    mean = (sums / n_cells).astype(np.float32)
    variance = (squares / n_cells - np.square(sums / n_cells)).astype(np.float32)
    expressed = np.flatnonzero(mean > 0)
    by_mean = expressed[np.argsort(mean[expressed], kind="stable")]
    window = pd.Series(variance[by_mean]).rolling(_TREND_WINDOW, center=True, min_periods=1)
    excess = variance[by_mean] - window.median().to_numpy()
    return by_mean[np.argsort(-excess, kind="stable")[:most]]
