import numpy as np
import pytest

from cellsight.core import ontology
from cellsight.core.notes import Notes
from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.tree.malignancy import note_progenitors
from cellsight.models.annotator.tree.manifest import Calibration
from cellsight.models.annotator.tree.naming import NO_NAME, Namer
from cellsight.models.annotator.tree.taxonomy import ROOT, Taxonomy
from cellsight.training.annotator.train import constants_for

TREE = reference_tree()
LEAVES = ["CD4 naive T", "CD4 memory T", "CD8 naive T", "Naive B", "CD14 Mono", "Kupffer", "Acinar"]
SMALL = Taxonomy(TREE.pruned(LEAVES), LEAVES, [ROOT, "Epithelial"])
OUTPUTS = [*LEAVES, "other", "other epithelial"]
CONSTANTS = constants_for(SMALL, learned_untaught=True)


def chances(shares):
    row = np.array([[shares.get(name, 1e-5) for name in OUTPUTS]], np.float32)
    return row / row.sum()


def named(own, neighbours=None, tissue=""):
    around = chances(neighbours) if neighbours else None
    (node,) = Namer(SMALL, CONSTANTS, tissue).name(chances(own), around).node
    return "Unknown" if node == NO_NAME else SMALL.tree.names[node]


def test_the_tree_agrees_with_the_cell_ontology():
    ids = [node.ontology_id for node in TREE]
    assert len(set(ids)) == len(ids)
    assert not [term for term in ids if ontology.terms()[term].obsolete]
    departures = {
        node.name
        for node in TREE
        if node.parent and not ontology.is_a(node.ontology_id, TREE[node.parent].ontology_id)
    }
    # docs/annotator.md says why.
    assert departures == {"Mural", "Smooth muscle", "Airway basal"}


def test_types_follow_their_parents_and_are_found_where_their_subtypes_are():
    for place, node in enumerate(TREE):
        assert not node.parent or TREE.names.index(node.parent) < place
        assert node.tissues
        assert not node.parent or set(node.tissues) <= set(TREE[node.parent].tissues)
    assert TREE.common_ancestor(["Treg", "MAIT"]) == "T"
    assert TREE.common_ancestor(["Treg", "Acinar"]) == ROOT


def test_blood_keeps_its_nine_broad_types():
    in_blood = {TREE[leaf].broad_type for leaf in TREE.leaves if TREE[leaf].is_found_in("blood")}
    nine = {"B", "CD4 T", "CD8 T", "NK", "CD14 Mono", "CD16 Mono", "DC", "Platelet", "HSPC"}
    assert nine <= in_blood


@pytest.mark.parametrize(
    ("own", "name"),
    [
        ({"CD4 naive T": 0.95, "CD8 naive T": 0.05}, "CD4 naive T"),
        ({"CD4 naive T": 0.5, "CD4 memory T": 0.5}, "CD4 T"),
        ({"CD4 naive T": 0.6, "CD8 naive T": 0.4}, "T"),
        ({"CD4 naive T": 0.6, "Naive B": 0.4}, "Lymphocyte"),
        ({"CD4 naive T": 0.6, "Acinar": 0.4}, "Unknown"),
        ({"other epithelial": 0.9, "Acinar": 0.1}, "Epithelial"),
        ({"other": 0.9, "Acinar": 0.1}, "Unknown"),
    ],
)
def test_a_cell_gets_the_deepest_name_that_is_sure(own, name):
    assert named(own) == name


def test_a_tissue_settles_doubts_but_forces_no_name():
    assert named({"CD14 Mono": 0.5, "Kupffer": 0.5}) == "Mononuclear phagocyte"
    assert named({"CD14 Mono": 0.5, "Kupffer": 0.5}, tissue="blood") == "CD14 Mono"
    assert named({"Kupffer": 1}, tissue="blood") == "Mononuclear phagocyte"
    assert named({"Acinar": 1, "Naive B": 0.001}, tissue="blood") == "Unknown"


def test_neighbours_refine_a_name_but_spare_a_rare_cell():
    around = {"CD4 naive T": 1}
    assert named({"CD4 naive T": 0.6, "CD8 naive T": 0.4}, around) == "CD4 naive T"
    assert named({"Naive B": 0.93, "CD4 naive T": 0.07}, around) == "Naive B"
    assert named({"CD8 naive T": 0.7, "CD4 naive T": 0.3}, around) == "T"


@pytest.mark.parametrize("tissue", ["", "blood"])
def test_no_neighbours_can_take_a_cell_out_of_the_type_that_it_is_sure_of(tissue):
    rng = np.random.default_rng(0)
    own, around = rng.dirichlet(np.full(len(OUTPUTS), 0.1), (2, 3000)).astype(np.float32)
    namer = Namer(SMALL, CONSTANTS, tissue)
    alone = namer.name(own).node
    together = namer.name(own, around).node
    sure = alone != NO_NAME
    assert (together[sure] != NO_NAME).all()
    assert SMALL.tree.under(SMALL.tree.names)[together[sure], alone[sure]].all()
    assert (together != alone).any()


@pytest.mark.parametrize(("n_progenitors", "n_warnings"), [(0, 0), (2, 0), (3, 1)])
def test_too_many_progenitors_get_a_warning(n_progenitors, n_warnings):
    nodes = np.repeat([TREE.names.index("HSPC"), NO_NAME], [n_progenitors, 10 - n_progenitors])
    notes = Notes()
    note_progenitors(nodes, TREE, notes)
    assert len(notes.warnings) == n_warnings


def test_a_calibration_keeps_the_order_and_never_adds_confidence():
    raw = np.linspace(0, 1, 101)
    chance = Calibration(slope=0.4, offset=0.5).chance(raw)
    assert (np.diff(chance) >= 0).all()
    assert (chance <= raw + 1e-6).all()
    assert chance[-1] < 0.98
