"""A principal-component space fitted on some cells, into which all the others can be placed.

scanpy has these steps too, but importing it takes longer than they do on 10,000 cells.
"""

from dataclasses import dataclass

import numpy as np

from cellsight.core.arrays import Floats

# The default of Seurat's tutorials.
COMPONENTS = 30
# Keeps a gene seen in three cells from weighing as much as a real marker once genes are scaled.
_LEAST_SPREAD = 0.3
# Subspace iteration (Halko et al. 2011) with these finds every axis that stands out from the noise.
_SPARE_AXES = 15
_ITERATIONS = 3


def _leading_subspace(centred: Floats, size: int) -> Floats:
    """(genes, size) orthonormal columns that span about the leading axes."""
    axes = np.random.default_rng(0).standard_normal((centred.shape[1], size), np.float32)
    for _ in range(_ITERATIONS):
        axes = np.linalg.qr(centred.T @ (centred @ axes)).Q
    return axes


def exact_axes(centred: Floats, most: int) -> Floats:
    """(genes, axes): the leading principal axes of ``centred`` (cells, genes), free of any seed."""
    return np.asarray(np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :most])


def principal_axes(centred: Floats, most: int, *, spare: int = _SPARE_AXES) -> Floats:
    """Nearly `exact_axes`, in a fraction of the time for thousands of genes.

    The more ``spare`` axes are tried beside those asked for, the nearer the last ones come.
    """
    subspace = _leading_subspace(centred, min(most + spare, *centred.shape))
    return subspace @ exact_axes(centred @ subspace, most)


@dataclass(frozen=True)
class Embedding:
    """``basis`` is (variable genes, components), and ``points`` (fitted cells, components)."""

    basis: Floats
    origin: Floats
    points: Floats

    @staticmethod
    def fit(expression: Floats) -> "Embedding":
        """From ``expression`` (cells, variable genes), as `expression_of` gives it."""
        mean = expression.mean(axis=0)
        scaled = expression - mean
        variance = np.einsum("cg,cg->g", scaled, scaled) / len(scaled)
        spread = np.maximum(np.sqrt(variance), _LEAST_SPREAD)
        scaled /= spread
        axes = principal_axes(scaled, COMPONENTS)
        basis = axes / spread[:, None]
        return Embedding(basis, mean @ basis, scaled @ axes)

    def place(self, expression: Floats) -> Floats:
        """(cells, components), from ``expression`` (cells, variable genes)."""
        return expression @ self.basis - self.origin
