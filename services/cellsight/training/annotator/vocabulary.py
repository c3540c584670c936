"""What the references' labels mean: the tree that they make, and the outputs that each allows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cellsight.core import ontology
from cellsight.core.arrays import Floats
from cellsight.core.type_tree import CellType, TypeTree, reference_tree
from cellsight.models.annotator.tree.taxonomy import ROOT, Taxonomy

# Where a label can mean a type itself, the chance that a cell of a subtype is given that label.
_BROAD_LABEL_CHANCE = 0.5
# A broad label's cells are mostly of its known subtypes, so an untaught one explains them less well.
_UNTAUGHT_CHANCE = 0.2


@dataclass(frozen=True)
class Meaning:
    """A label's cells lie under one of ``types``, or are of an untaught type under ``other_under``."""

    types: tuple[str, ...] = ()
    other_under: tuple[str, ...] = ()


@dataclass(frozen=True)
class Vocabulary:
    """A label that ``meanings`` doesn't list is the name of its type."""

    taxonomy: Taxonomy
    meanings: Mapping[str, Meaning] = field(default_factory=dict)

    def allowed(self, label: str) -> Floats:
        """For each output (outputs,), the chance that its cells would be given this label."""
        taxonomy = self.taxonomy
        meaning = self.meanings.get(label, Meaning((label,)))
        n_classes = len(taxonomy.classes)
        allowed = np.zeros(len(taxonomy.outputs), np.float32)
        for name in meaning.types:
            under = taxonomy.under[:, taxonomy.tree.names.index(name)]
            if name in taxonomy.classes:
                under = under * _BROAD_LABEL_CHANCE
                under[taxonomy.classes.index(name)] = 1
            allowed = np.maximum(allowed, under)
        allowed[n_classes:] *= _UNTAUGHT_CHANCE
        for name in meaning.other_under:
            allowed[n_classes + taxonomy.open_types.index(name)] = 1
        return allowed


def open_types(tree: TypeTree) -> list[str]:
    """The root and every type with subtypes, since any of them may have a further one."""
    return [ROOT, *(name for name in tree.names if name not in tree.leaves)]


def _ancestor_ids(ontology_id: str) -> frozenset[str]:
    return ontology.ancestors(ontology.current_id(ontology_id))


def _nearest(above: Sequence[CellType]) -> CellType:
    """Of a type's ancestors, the one that lies deepest in the ontology."""
    return max(above, key=lambda node: len(_ancestor_ids(node.ontology_id)), default=CellType(ROOT))


def _grouping_types(labelled: Sequence[CellType]) -> list[CellType]:
    """The reference tree's types that gather labels, as T does CD4 T and CD8 T cells."""
    names = {node.name for node in labelled}
    ids = [node.ontology_id for node in labelled]
    by_members: dict[frozenset[str], CellType] = {}
    for node in reference_tree():
        members = frozenset(
            label.name
            for label in labelled
            if ontology.is_a(ontology.current_id(label.ontology_id), node.ontology_id)
        )
        if len(members) > 1:
            # Children follow their parents, so the narrowest name for these members stays.
            by_members[members] = CellType(node.name, node.ontology_id)
    return [
        node
        for node in by_members.values()
        if node.name not in names and ids.count(node.ontology_id) != 1
    ]


def _with_lineage(node: CellType) -> CellType:
    """The broad type and tissues that the reference tree knows for its id or an ancestor's."""
    known = reference_tree()
    same = known.with_id(node.ontology_id)
    ancestors = _ancestor_ids(node.ontology_id)
    nearest = same or _nearest([other for other in known if other.ontology_id in ancestors])
    return replace(node, broad_type=nearest.broad_type or node.name)


def tree_of_labels(labels: Collection[str], ontology_ids: Mapping[str, str]) -> TypeTree:
    """One level, but for what the labels' ontology ids say of their kinship."""
    labelled = [CellType(label, ontology_ids.get(label, "")) for label in sorted(labels)]
    grouping = _grouping_types(labelled)
    ids = [node.ontology_id for node in [*labelled, *grouping]]
    # Labels that share an id are states of one type, so none of them is the others' parent.
    parents = [*grouping, *(node for node in labelled if ids.count(node.ontology_id) == 1)]
    nodes = []
    for node in [*labelled, *grouping]:
        above = _ancestor_ids(node.ontology_id)
        if node not in grouping and node not in parents:
            above |= {node.ontology_id}
        parent = _nearest([other for other in parents if other.ontology_id in above])
        nodes.append(replace(_with_lineage(node), parent=parent.name))
    unordered = TypeTree(nodes)
    return TypeTree(sorted(nodes, key=lambda node: unordered.path(node.name)))


def vocabulary_of_labels(
    labels_by_reference: Sequence[Collection[str]], ontology_ids: Mapping[str, str]
) -> Vocabulary:
    """The vocabulary of references that name their own types.

    A label above others only says that its cells lie under it. But a reference that uses it beside
    those others may mean a type of its own: the ontology files CD16 monocytes under CD14 monocytes.
    """
    labels = set().union(*labels_by_reference)
    tree = tree_of_labels(labels, ontology_ids)
    beside_subtypes = {
        ancestor
        for used in labels_by_reference
        for label in used
        for ancestor in tree.path(label)[:-1]
        if ancestor in used
    }
    # Else all that is known of such a label's cells would name them for its only subtype.
    above_one_type = {label for label in labels if len(tree.children(label)) == 1}
    classes = sorted({*tree.leaves, *beside_subtypes, *above_one_type})
    return Vocabulary(Taxonomy(tree, classes, open_types(tree)))
