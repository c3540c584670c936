"""The tree that a run's populations lie in, and how far a cell belongs to each of them.

A type says how sure we are of one cell, so counting types would measure the depth of sequencing.
Populations are one cut through the tree, which is the same for all cells of a run or a study.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cellsight.core.arrays import Bools, Floats
from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import UNKNOWN

_OTHER = "Other "
# Nobody asks for the share or the expression of these, so they get no row as lineages.
_TOO_BROAD = {"Hematopoietic", "Leukocyte", "Lymphocyte", "Connective tissue", "Neural"}


def other(name: str) -> str:
    """Name the population of a type's cells that fit none of its subtypes."""
    return _OTHER + name


@dataclass(frozen=True)
class Ancestry:
    """Says which name lies under which. ``parents`` lists each type after its own parent.

    A name that the tree lacks, such as a reviewer's own, stands at the top.
    """

    parents: dict[str, str]

    @classmethod
    def of(cls, card: ModelCard | None) -> "Ancestry":
        """Take the model's tree or, for cells that share no model, the built-in one."""
        types = reference_tree() if card is None else card.types
        return cls({kind.name: kind.parent for kind in types})

    def type_of(self, name: str) -> str:
        """Return `T` for `Other T`, and any other name as it is."""
        bare = name.removeprefix(_OTHER)
        return bare if name not in self.parents and bare in self.parents else name

    def path(self, name: str) -> list[str]:
        """List the names from the top of the tree down to ``name``, which is the last."""
        if not name:
            return []
        own_type = self.type_of(name)
        parent = self.parents.get(name, "") if own_type == name else own_type
        return [*self.path(parent), name]

    def under(self, names: Sequence[str], nodes: Sequence[str]) -> Bools:
        """Say whether each of ``names`` is each of ``nodes`` or lies under it: (names, nodes)."""
        paths = map(self.path, names)
        rows = [[node in path for node in nodes] for path in paths]
        return np.array(rows, bool).reshape(len(names), len(nodes))

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Sort names so that each comes before those under it, and relatives stand together.

        Names outside the tree follow in the order given, and Unknown is the last.
        """
        given = list(dict.fromkeys(names))
        known = dict.fromkeys([*self.parents, *(name for name in given if name != UNKNOWN)])
        places = {name: place for place, name in enumerate([*known, UNKNOWN])}
        return sorted(given, key=lambda name: [places[step] for step in self.path(name)])


def chances_of(
    populations: Sequence[str], probabilities: Floats, classes: Sequence[str], ancestry: Ancestry
) -> Floats:
    """Sum ``probabilities`` (cells, classes) within each population: (cells, populations)."""
    return np.nan_to_num(probabilities) @ ancestry.under(classes, populations).astype(np.float32)


@dataclass(frozen=True)
class Population:
    """Describes a row of the comparisons: a population, or a lineage over several of them."""

    name: str
    # The row above it, which is blank at the top.
    parent: str
    is_lineage: bool
    # The passing cells, with those of its subtypes.
    cells: int


def with_lineages(sizes: Mapping[str, int], ancestry: Ancestry) -> list[Population]:
    """List the populations of these ``sizes`` with the lineages over them, in the tree's order."""
    members: dict[str, list[str]] = {}
    branches: dict[str, set[str]] = {}
    for name in sizes:
        path = ancestry.path(name)
        for step in path:
            members.setdefault(step, []).append(name)
        for above, below in pairwise(path):
            branches.setdefault(above, set()).add(below)
    # A lineage of one branch would only repeat that branch's row.
    lineages = {name for name in branches if len(branches[name]) > 1} - _TOO_BROAD
    names = ancestry.in_order([*sizes, *lineages])
    return [
        Population(
            name,
            parent=next((step for step in ancestry.path(name)[-2::-1] if step in names), ""),
            is_lineage=name not in sizes,
            cells=sum(sizes[member] for member in members[name]),
        )
        for name in names
    ]
