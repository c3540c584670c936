"""Batch correction by Harmony (Korsunsky et al. 2019), with the reference held still."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Floats
from cellsight.models.annotator.components import principal_components
from cellsight.models.annotator.correction import Correction, ShiftField
from cellsight.numerics.neighbours import nearest


def fit_harmony(reference: Floats, query: Floats, measured: Bools) -> Correction:
    import harmonypy

    both, n = np.vstack([reference, query]), len(reference)
    projection = principal_components(both, measured, 30)
    before = projection.of(both)
    batches = pd.DataFrame({"batch": ["reference"] * n + ["query"] * len(query)})
    after = np.asarray(harmonypy.run_harmony(before, batches, "batch", verbose=False).Z_corr)
    moves = after - before
    # Harmony moves both sets to meet. The query also goes back the way its new neighbours came.
    neighbours, _ = nearest(after[n:], after[:n], 20)
    shifts = (moves[n:] - moves[neighbours].mean(axis=1)) @ projection.basis.T
    field = ShiftField(projection, before[n:], np.ones(len(query)), shifts.astype(np.float32), 10)
    return Correction(field=field)
