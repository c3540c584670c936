"""What a run says of how its cells were named, and of the cells that it couldn't name."""

import numpy as np
import pytest

from cellsight.core.notes import Notes
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.storage import to_arrays
from cellsight.models.annotator.tree.fitting import TreeFit
from cellsight.models.annotator.tree.malignancy import note_unplaced
from cellsight.models.annotator.tree.manifest import Constants


def methods(quota=0, **fitted):
    plan = to_arrays(TreeFit(**{"gene_of": np.arange(3), "tissue": "", "corrections": []} | fitted))
    return open_annotator("atlas-human").card(plan, quota).methods


def test_the_methods_follow_the_plan_and_the_quota():
    assert "before calibration" in methods()
    assert "correction" not in methods()
    assert "ComBat" in methods(method="combat")
    assert "found in lung" in methods(tissue="lung")
    assert "least confident 1%" in methods(0.01)
    assert "finest type" not in methods(0.01)


def test_a_manifest_states_each_constant_once():
    stated = Constants.model_validate({"own_weight": 0.5, "misfit": {"own_weight": 0.3}})
    assert stated.own_weight == 0.5
    assert stated.model_dump_json().count("own_weight") == 1


@pytest.mark.parametrize(
    ("name", "because", "warns"),
    [
        ("Epithelial", "", True),
        ("Unknown", "fits no known type", True),
        ("Unknown", "between types", False),
        ("AT2", "", False),
    ],
)
def test_many_unplaced_cells_bring_the_word_on_malignant_ones(name, because, warns):
    notes = Notes()
    note_unplaced(np.repeat([name, "T"], [2, 8]), np.repeat([because, ""], [2, 8]), notes)
    assert ("knows no malignant cells" in "".join(notes.warnings)) == warns
