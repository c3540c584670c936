"""The reasons for which rows fail QC."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools
from cellsight.core.qc_limits import Limits
from cellsight.runs.artifacts.cells import HIGH_MITO, LOW_GENES


def count_faults(metrics: pd.DataFrame, limits: Limits) -> dict[str, Bools]:
    """Mark, for each reason, which rows of ``metrics`` are beyond its limit."""
    n_genes = metrics["n_genes"].to_numpy(float)
    pct_mito = metrics["pct_mito"].to_numpy(float)
    return {
        LOW_GENES: (n_genes > 0) & (n_genes < (limits.min_genes or 0)),
        "high_genes": n_genes > (np.inf if limits.max_genes is None else limits.max_genes),
        HIGH_MITO: pct_mito > (np.inf if limits.max_mito is None else limits.max_mito),
    }


def join_reasons(flags: dict[str, Bools], otherwise: str) -> Array:
    """(rows,): the names of each row's ``flags``, joined by semicolons."""
    # A row's flags are the bits of one number, so each combination is spelt out only once.
    bits = {name: 1 << i for i, name in enumerate(flags)}
    numbers = np.sum([flags[name] * bit for name, bit in bits.items()], axis=0)
    combinations, combination_of_row = np.unique(numbers, return_inverse=True)
    texts = [
        ";".join(name for name, bit in bits.items() if combination & bit) or otherwise
        for combination in combinations
    ]
    return np.array(texts, object)[combination_of_row]
