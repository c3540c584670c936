"""The cut through the tree of types."""

import numpy as np
import pandas as pd

from cellsight.core.type_tree import reference_tree
from cellsight.expression.populations import with_populations
from cellsight.models.annotator.card import CellType, ModelCard
from cellsight.runs.populations import Ancestry

CLASSES = ["CD4 naive T", "Treg", "CD8 naive T", "CD14 Mono", "AT2", "Club"]


def card_of(types):
    return ModelCard(name="m", description="", preset="", species="", classes=CLASSES, types=types)


TREE = card_of(
    [
        CellType(name=node.name, parent=node.parent, ontology_id=node.ontology_id)
        for node in reference_tree().pruned(CLASSES)
    ]
)


def named(*kinds):
    """Each kind is a name, a number of cells and their probabilities. Returns cells and those."""
    rows = [(name, chances) for name, n_cells, chances in kinds for _ in range(n_cells)]
    probabilities = pd.DataFrame([chances for _, chances in rows], columns=CLASSES).fillna(0.0)
    cells = pd.DataFrame({"cell_type": [name for name, _ in rows]}).assign(
        cell_ontology_id=lambda cells: cells["cell_type"].map(TREE.ontology_ids).fillna(""),
        cell_type_confidence=0.95,
        best_guess=probabilities.idxmax(axis=1),
        corrected_by="",
        qc="pass",
    )
    return cells, probabilities.to_numpy(np.float32)


def sure(name, n_cells):
    return name, n_cells, {name: 0.95}


def sizes(cells, probabilities, card=TREE):
    return with_populations(cells, probabilities, card)["population"].value_counts().to_dict()


def test_a_cell_with_a_broader_name_goes_to_its_likeliest_population():
    # CD4 T as a whole is likelier than the likeliest class, which is CD8 naive T.
    unsure = ("T", 10, {"CD4 naive T": 0.3, "Treg": 0.3, "CD8 naive T": 0.35})
    cd4 = ("CD4 T", 30, {"CD4 naive T": 0.5, "Treg": 0.45})
    cells, probabilities = named(unsure, cd4, sure("Treg", 5), sure("CD8 naive T", 20))
    assert sizes(cells, probabilities) == {"CD4 T": 45, "CD8 naive T": 20}
    found = with_populations(cells, probabilities, TREE)
    assert found["population_ontology_id"].iloc[0] == "CL:0000624"
    assert found["cell_type"].equals(cells["cell_type"])


def test_a_type_whose_cells_mostly_stop_at_it_is_not_parted():
    unsure = ("T", 120, {"Treg": 0.5, "CD8 naive T": 0.45})
    cells = named(unsure, sure("Treg", 30), sure("CD8 naive T", 30), sure("CD14 Mono", 9))
    assert sizes(*cells) == {"T": 180, "CD14 Mono": 9}


def test_cells_of_an_untaught_type_neither_join_a_relative_nor_hide_it():
    tumour = ("Epithelial", 80, {"AT2": 0.1})
    cells = named(tumour, sure("AT2", 10), sure("Club", 5), ("Unknown", 3, {"Club": 0.4}))
    assert sizes(*cells) == {"Other Epithelial": 80, "AT2": 10, "Club": 5, "Unknown": 3}
    assert with_populations(*cells, TREE)["population_ontology_id"].iloc[0] == "CL:0000066"


def test_a_persons_name_stands():
    cells, probabilities = named(("T", 2, {"Treg": 0.9}), ("Blast", 3, {}), sure("Treg", 30))
    cells.loc[1:4, "corrected_by"] = "R"
    assert sizes(cells, probabilities) == {"Treg": 31, "T": 1, "Blast": 3}


def test_a_flat_models_types_are_its_populations():
    flat = card_of([CellType(name=name) for name in CLASSES])
    assert sizes(*named(sure("Treg", 3), sure("AT2", 2)), flat) == {"Treg": 3, "AT2": 2}


def test_cells_that_share_no_model_go_by_their_best_guess():
    cells, _ = named(("T", 2, {"Treg": 0.6}), sure("Treg", 9), sure("CD8 naive T", 9), ("", 1, {}))
    assert sizes(cells, None, None) == {"Treg": 11, "CD8 naive T": 9, "": 1}


def test_relatives_stand_together_and_unknown_comes_last():
    names = ["Unknown", "Blast", "AT2", "Other T", "CD8 naive T", "CD14 Mono", "T", "Treg"]
    expected = ["T", "Treg", "CD8 naive T", "Other T", "CD14 Mono", "AT2", "Blast", "Unknown"]
    assert Ancestry.of(TREE).in_order(names) == expected
