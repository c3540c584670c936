"""Fisher's information of many genes' linear models, in time that grows gently with the pairs.

A paired design has a term for each pair, and no unit belongs to two. Such terms are `separate`: their
part of the information is diagonal. Only its Schur complement, of the few `shared` terms, is inverted.
"""

from dataclasses import dataclass

import numpy as np

from cellsight.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Terms:
    """Holds a model's ``matrix`` (units, terms), and which terms (terms,) have no unit in common."""

    matrix: Floats
    is_separate: Bools

    @property
    def separate(self) -> Floats:
        return self.matrix[:, self.is_separate]

    @property
    def shared(self) -> Floats:
        return self.matrix[:, ~self.is_separate]


def part_terms(matrix: Floats) -> Terms:
    """Find many terms of ``matrix`` (units, terms) with no unit in common, the narrowest first."""
    has_unit = matrix != 0
    is_separate = np.zeros(matrix.shape[1], bool)
    for term in np.argsort(has_unit.sum(axis=0), kind="stable"):
        is_separate[term] = not has_unit[has_unit[:, term]][:, is_separate].any()
    return Terms(matrix, is_separate)


def _weighted_products(weights: Floats, left: Floats, right: Floats) -> Floats:
    """Give ``left.T @ diag(w) @ right`` for each gene's column w of ``weights`` (units, genes)."""
    products = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
    shape = weights.shape[1], left.shape[1], right.shape[1]
    return np.asarray(weights.T @ products).reshape(shape)


class Information:
    """Stands for ``X.T @ diag(w) @ X + ridge * I`` of each gene. ``weights`` are (units, genes)."""

    def __init__(self, terms: Terms, weights: Floats, ridge: float = 0) -> None:
        self._terms = terms
        self._weights = weights
        separate, shared = terms.separate, terms.shared
        # (genes, separate)
        self._diagonal = weights.T @ np.square(separate) + ridge
        # (genes, separate, shared)
        border = _weighted_products(weights, separate, shared)
        self._slopes = border / self._diagonal[:, :, None]
        # (genes, shared, shared)
        corner = _weighted_products(weights, shared, shared) + ridge * np.eye(shared.shape[1])
        self._complement = corner - border.mT @ self._slopes

    def log_determinants(self) -> Floats:
        of_complement = np.linalg.slogdet(self._complement).logabsdet
        return np.asarray(np.log(self._diagonal).sum(axis=1) + of_complement)

    def solve(self, values: Floats) -> Floats:
        """Multiply each gene's ``values`` (genes, terms) by the inverse of its information."""
        is_separate = self._terms.is_separate
        of_separate = values[:, is_separate, None]
        rest = values[:, ~is_separate, None] - self._slopes.mT @ of_separate
        shared = np.linalg.solve(self._complement, rest)
        separate = of_separate / self._diagonal[:, :, None] - self._slopes @ shared
        solved = np.empty(values.shape)
        solved[:, is_separate] = separate[:, :, 0]
        solved[:, ~is_separate] = shared[:, :, 0]
        return solved

    def leverages(self) -> Floats:
        """Give the hat matrix's diagonal, (units, genes)."""
        separate = self._terms.separate
        by_separate = np.square(separate) @ (1 / self._diagonal).T
        # (genes, units, shared): what the separate terms leave of the shared ones.
        rest = self._terms.shared - separate @ self._slopes
        by_shared = ((rest @ np.linalg.inv(self._complement)) * rest).sum(axis=2)
        return np.asarray((by_separate + by_shared.T) * self._weights)
