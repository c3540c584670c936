"""A model's tree of types, and what each of its network's outputs stands for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellsight.core.arrays import Array, Bools, Floats
from cellsight.core.type_tree import TypeTree

# The top of the tree, which has no name.
ROOT = ""


@dataclass(frozen=True)
class Taxonomy:
    """The network has an output for each of ``classes``, and then one for each of ``open_types``.

    Classes are the tree's leaves, and any node that a reference uses as a type beside its subtypes.
    An open type's output stands for the types under it that the model was never taught.
    """

    tree: TypeTree
    classes: list[str]
    open_types: list[str]

    @cached_property
    def outputs(self) -> list[str]:
        return [*self.classes, *self.open_types]

    @cached_property
    def under(self) -> Floats:
        """(outputs, nodes): 1 where an output counts towards a node."""
        return self.tree.under(self.outputs).astype(np.float32)

    @cached_property
    def is_stranger(self) -> Bools:
        """(open types,) those that are the root or a top type, and so like no known lineage."""
        return np.array([not name or not self.tree[name].parent for name in self.open_types], bool)

    def likeliest_lineage(self, probabilities: Floats) -> Array:
        """The broad type (cells,) of the likeliest class, from probabilities (cells, outputs)."""
        lineages = np.array([self.tree[name].broad_type or name for name in self.classes])
        return np.asarray(lineages[probabilities[:, : len(lineages)].argmax(axis=1)])
