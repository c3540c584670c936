"""The evidence that each droplet of one lane held two cells."""

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.expression.droplets.artificial import artificial_doublets
from cellsight.expression.droplets.classifier import fit_classifier
from cellsight.expression.droplets.evidence import ExclusiveGenes, Neighbourhoods, TypeMixtures
from cellsight.expression.droplets.soup import with_one_soup
from cellsight.numerics.normalising import log_normalised
from cellsight.numerics.variable_genes import variable_genes

_GENES = 1000
# There is a pair for each cell. A small lane gets more, up to a limit for each of its cells.
_FEWEST_PAIRS = 3000
_MOST_PAIRS_PER_CELL = 6
_FEWEST_GENES = 30


def can_fit(counts: sparse.csr_array) -> bool:
    """Say whether ``counts`` (cells, genes) has enough expressed genes."""
    return int(np.count_nonzero(counts.sum(axis=0))) >= _FEWEST_GENES


class DoubletModel:
    """It is fitted on ``counts`` (cells, genes) and their ``types`` (cells,), which may be blank.

    Attributes
    ----------
    fitted
        (cells,): the log of how much likelier each of those cells' counts are for a doublet.
    rate
        The share of doublets that the lane shows, with those that can't be told from singlets.
    used_types
        Whether the types were evidence.
    """

    def __init__(self, counts: sparse.csr_array, types: Array, expected_rate: float) -> None:
        usual_size = float(np.median(counts.sum(axis=1)))
        self._genes = variable_genes([log_normalised(counts, scale=usual_size)], _GENES)
        cells = counts[:, self._genes].toarray()
        n_pairs = min(max(len(cells), _FEWEST_PAIRS), _MOST_PAIRS_PER_CELL * len(cells))
        pairs = with_one_soup(artificial_doublets(cells, n_pairs), cells, types)
        self._neighbourhoods = Neighbourhoods(cells, pairs)
        self._exclusive_genes = ExclusiveGenes(cells)
        self._type_mixtures = TypeMixtures(cells, types)

        own_rows = np.arange(len(cells))[:, None]
        real = self._features(cells, self._neighbourhoods.cells, own_rows)
        artificial = self._features(pairs.counts, self._neighbourhoods.pairs, pairs.parents)
        is_evidence = np.arange(real.shape[1]) >= self._neighbourhoods.cells.shape[1]
        of_two_types = types[pairs.parents[:, 0]] != types[pairs.parents[:, 1]]
        self._classifier = fit_classifier(
            real, artificial, of_two_types, is_evidence, expected_rate
        )
        self.fitted = self._classifier.evidence(real)
        self.rate = self._classifier.rate
        self.used_types = self._type_mixtures.n_types >= 2

    def _features(self, counts: Floats, points: Floats, parents: Ints) -> Floats:
        """Return (droplets, features): each one's place, and then the evidence."""
        return np.hstack(
            [
                points,
                self._neighbourhoods.measure(counts, points, parents),
                self._exclusive_genes.measure(counts),
                self._type_mixtures.measure(counts),
            ]
        )

    def evidence(self, counts: sparse.csr_array) -> Floats:
        """Return (cells,) as in ``fitted``, for ``counts`` (cells, genes) that weren't fitted."""
        cells = counts[:, self._genes].toarray()
        no_parents = np.full((len(cells), 1), -1)
        features = self._features(cells, self._neighbourhoods.place(cells), no_parents)
        return self._classifier.evidence(features)
