"""Principal components of a sample of cells, over the genes that were measured."""

import numpy as np

from cellsight.core.arrays import Bools, Floats
from cellsight.models.annotator.correction import Projection
from cellsight.numerics.pca import exact_axes


def principal_components(
    values: Floats, measured: Bools, n: int, *, scaled: bool = False
) -> Projection:
    """Exact and so free of any seed. With ``scaled``, each gene has unit spread."""
    centre = values.mean(axis=0)
    weight = measured / (np.maximum(values.std(axis=0), 1e-3) if scaled else 1)
    centred = (values - centre).compress(measured, axis=1).astype(np.float32, copy=False)
    centred *= weight[measured].astype(np.float32)
    vectors = exact_axes(centred, min(n, len(values) - 1))
    basis = np.zeros((len(measured), vectors.shape[1]), np.float32)
    basis[measured] = vectors * weight[measured, None]
    return Projection(centre, basis)
