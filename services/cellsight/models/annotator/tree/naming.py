"""From the network's probabilities to the deepest type that a cell is surely of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.models.annotator.tree.manifest import Constants
from cellsight.models.annotator.tree.taxonomy import Taxonomy

NO_NAME = -1


@dataclass(frozen=True)
class Names:
    """Each array has a row for each cell. Its probabilities are not yet calibrated."""

    # The named node's place in the tree or `NO_NAME`, and its probability.
    node: Ints
    node_probability: Floats
    # (cells, classes), which leave out the two chances below.
    class_probabilities: Floats
    # That the cell is of a type that the model was never taught, or of one of another tissue.
    untaught: Floats
    of_other_tissue: Floats


def _normalised(weights: Floats) -> Floats:
    totals: Floats = np.maximum(weights.sum(axis=1, keepdims=True), np.float32(1e-30))
    return weights / totals


@dataclass(frozen=True)
class Namer:
    """Names the cells of one tissue, or with a blank ``tissue`` those of any."""

    taxonomy: Taxonomy
    constants: Constants
    tissue: str = ""

    def _in_tissue(self, names: list[str]) -> Bools:
        tree = self.taxonomy.tree
        return np.array(
            [not (self.tissue and n) or tree[n].is_found_in(self.tissue) for n in names]
        )

    @cached_property
    def _outputs_in_tissue(self) -> Bools:
        return self._in_tissue(self.taxonomy.outputs)

    @cached_property
    def _under(self) -> Floats:
        """(outputs, nodes). A macrophage in blood counts only towards its ancestors that are there."""
        return self.taxonomy.under * self._in_tissue(self.taxonomy.tree.names)

    @cached_property
    def _prior_odds(self) -> Floats:
        """(outputs,) by the tissue, and by whether the output is an untaught type's."""
        odds = np.where(self._outputs_in_tissue, 1, self.constants.foreign_tissue_odds)
        odds[len(self.taxonomy.classes) :] *= self.constants.untaught_odds
        return odds.astype(np.float32)

    def _with_prior(self, probabilities: Floats) -> Floats:
        if (self._prior_odds == 1).all():
            return probabilities
        return _normalised(probabilities * self._prior_odds)

    def _deepest_sure(
        self, probabilities: Floats, least: float, *, among: Bools | bool = True
    ) -> tuple[Ints, Floats]:
        """Nodes with over half of the probability lie on one path, whose deepest comes last.

        ``among`` (cells, nodes) marks those that may be chosen.
        """
        of_nodes = probabilities @ self._under
        sure = (of_nodes >= least) & among
        last = sure.shape[1] - 1 - sure[:, ::-1].argmax(axis=1)
        node = np.where(sure.any(axis=1), last, NO_NAME)
        return node, of_nodes[np.arange(len(node)), last]

    def _with_neighbours(self, own: Floats, neighbours: Floats) -> Floats:
        """A cell's probabilities with its neighbours' as the prior, but for what it is sure of.

        The type that it is sure of keeps at least its probability, however rare it is in the sample.
        """
        constants = self.constants
        prior = neighbours + np.float32(constants.neighbour_floor)
        pooled = _normalised(own ** np.float32(constants.own_weight) * prior)
        node, own_mass = self._deepest_sure(own, constants.sure_alone)
        inside = self._under.T[node]
        pooled_mass = (pooled * inside).sum(axis=1)
        raised = (node != NO_NAME) & (pooled_mass < own_mass)
        # A hair more, so that rounding can't take it under the threshold.
        mass = np.minimum(own_mass[raised, None] + np.float32(1e-5), 1)
        within = _normalised(pooled[raised] * inside[raised])
        without = _normalised(pooled[raised] * (1 - inside[raised]))
        pooled[raised] = within * mass + without * (1 - mass)
        return pooled

    def name(self, own: Floats, neighbours: Floats | None = None) -> Names:
        """Both are probabilities (cells, outputs)."""
        probabilities = self._with_prior(own)
        plausible: Bools | bool = True
        if neighbours is not None:
            # Else a rare cell that is unsure would take the name of a common relative.
            plausible = probabilities @ self._under >= self.constants.least_alone
            probabilities = self._with_neighbours(probabilities, self._with_prior(neighbours))
        node, node_probability = self._deepest_sure(
            probabilities, self.constants.sure, among=plausible
        )
        n_classes = len(self.taxonomy.classes)
        in_tissue = probabilities * self._outputs_in_tissue
        return Names(
            node=node,
            node_probability=node_probability,
            class_probabilities=in_tissue[:, :n_classes],
            untaught=in_tissue[:, n_classes:].sum(axis=1),
            of_other_tissue=probabilities[:, ~self._outputs_in_tissue].sum(axis=1),
        )
