"""The tree of cell types that labels live on. Its nodes are Cell Ontology terms with short names."""

import csv
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from cellsight.core.arrays import Bools

# The table is model-labelled. A blank broad type is the parent's, and only leaves list tissues.
_TABLE = Path(__file__).with_suffix(".csv")
# In the table's column of tissues: found everywhere, and found everywhere but in blood.
_ANY_TISSUE, _SOLID_TISSUES = "any", "solid"
BLOOD = "blood"


@dataclass(frozen=True)
class CellType:
    """A node of a tree. ``parent`` is blank at the top, and no ``tissues`` means any tissue."""

    name: str
    ontology_id: str = ""
    parent: str = ""
    broad_type: str = ""
    tissues: tuple[str, ...] = ()

    def is_found_in(self, tissue: str) -> bool:
        return not self.tissues or tissue in self.tissues

    def shares_a_tissue(self, other: "CellType") -> bool:
        return not self.tissues or any(map(other.is_found_in, self.tissues))


class TypeTree:
    """Types in a fixed order, each after its parent. The root has no name and is not a node."""

    def __init__(self, types: Iterable[CellType]) -> None:
        self._types = {cell_type.name: cell_type for cell_type in types}

    def __iter__(self) -> Iterator[CellType]:
        return iter(self._types.values())

    def __len__(self) -> int:
        return len(self._types)

    def __contains__(self, name: object) -> bool:
        return name in self._types

    def __getitem__(self, name: str) -> CellType:
        return self._types[name]

    @cached_property
    def names(self) -> list[str]:
        return list(self._types)

    @cached_property
    def leaves(self) -> list[str]:
        parents = {cell_type.parent for cell_type in self}
        return [name for name in self.names if name not in parents]

    @cached_property
    def tissues(self) -> list[str]:
        return sorted({tissue for cell_type in self for tissue in cell_type.tissues})

    def with_id(self, ontology_id: str) -> CellType | None:
        matches = (node for node in self if ontology_id and node.ontology_id == ontology_id)
        return next(matches, None)

    def children(self, name: str) -> list[str]:
        """The types directly under ``name``, or the top ones for a blank name."""
        return [cell_type.name for cell_type in self if cell_type.parent == name]

    def path(self, name: str) -> list[str]:
        """The names from the top of the tree down to ``name``, which is the last."""
        return [*self.path(self[name].parent), name] if name else []

    def common_ancestor(self, names: Iterable[str]) -> str:
        """The deepest type that all of ``names`` are or lie under, or blank if there is none."""
        levels = zip(*(self.path(name) for name in names), strict=False)
        shared = [level[0] for level in levels if len(set(level)) == 1]
        return shared[-1] if shared else ""

    def under(self, names: Iterable[str]) -> Bools:
        """Whether each of ``names`` is each node or lies under it: (names, nodes)."""
        rows = [np.isin(self.names, self.path(name)) for name in names]
        return np.array(rows, bool).reshape(-1, len(self))

    def pruned(self, names: Collection[str]) -> "TypeTree":
        """The tree of ``names`` and their ancestors."""
        kept = {ancestor for name in names for ancestor in self.path(name)}
        return TypeTree(cell_type for cell_type in self if cell_type.name in kept)


@cache
def reference_tree() -> TypeTree:
    """Every type that the built-in atlases name."""
    with _TABLE.open(encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table))
    listed = {tissue for row in rows for tissue in row["tissues"].split("|")}
    solid = tuple(sorted(listed - {"", _ANY_TISSUE, _SOLID_TISSUES, BLOOD}))
    shorthands = {"": (), _ANY_TISSUE: (BLOOD, *solid), _SOLID_TISSUES: solid}

    broad_types: dict[str, str] = {"": ""}
    types: dict[str, CellType] = {}
    for row in rows:
        name, parent = row["name"], row["parent"]
        broad_types[name] = row["broad_type"] or broad_types[parent]
        tissues = shorthands.get(row["tissues"], tuple(row["tissues"].split("|")))
        types[name] = CellType(name, row["ontology_id"], parent, broad_types[name] or name, tissues)

    # A type with subtypes is found wherever one of them is. Children come after their parents.
    for name in reversed(types):
        if parent := types[name].parent:
            tissues = tuple(sorted({*types[parent].tissues, *types[name].tissues}))
            types[parent] = replace(types[parent], tissues=tissues)
    return TypeTree(types.values())
