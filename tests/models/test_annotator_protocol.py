"""What holds for every kind of annotator: stored plans, selections, and the table of results."""

import json
import shutil
from dataclasses import dataclass

import anndata
import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight import InputError
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.correction import Correction
from cellsight.models.annotator.storage import from_arrays, to_arrays
from cellsight.models.assembled import write_selection
from tests import released

pytestmark = pytest.mark.filterwarnings("ignore:AnnData has")


@dataclass(frozen=True)
class Fit:
    tissue: str
    corrections: list[Correction]
    spare: Correction | None


def test_a_plan_comes_back_as_it_was_stored():
    plan = Fit("blood", [Correction(), Correction(gain=np.float32([2]))], None)
    assert from_arrays(Fit, to_arrays(plan)) == plan


def changed_copy(folder, **fields):
    shutil.copytree(released.ANNOTATOR, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | fields))
    return folder


@pytest.fixture
def query():
    return anndata.read_h5ad(released.INPUTS / "query.h5ad")


def test_a_flat_bundles_constants_are_its_own(query, tmp_path):
    lenient = changed_copy(tmp_path / "lenient", constants={"count_noise": 1e6})
    for annotator, expected in ((released.ANNOTATOR, True), (lenient, False)):
        because = cellsight.annotate(query, annotator=annotator)["unknown_because"]
        assert (because == "fits no known type").any() == expected


@pytest.mark.parametrize("method", ["auto", "combat"])
def test_a_flat_bundles_labels_depend_on_neither_row_order_nor_shards(query, monkeypatch, method):
    options = {"annotator": released.ANNOTATOR, "batch_correction": method}
    first = cellsight.annotate(query, **options)
    monkeypatch.setenv("CELLSIGHT_CELLS_PER_SHARD", "70")
    second = cellsight.annotate(query[::-1].copy(), **options).loc[first.index]
    assert first["cell_type"].equals(second["cell_type"])


def test_an_annotator_of_a_later_kind_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match=r"kind 'later'.*Upgrade"):
        open_annotator(changed_copy(tmp_path / "later", method="later"))


def test_pbmc_takes_no_other_tissue_or_species(pbmc):
    with pytest.raises(InputError, match="'pbmc', which is for blood"):
        cellsight.annotate(pbmc, annotator="pbmc", tissue="liver")
    pbmc.var_names = [f"ENSMUSG{number:011d}" for number in range(pbmc.n_vars)]
    with pytest.raises(InputError, match="mouse genes, and the model 'pbmc' is for human"):
        cellsight.annotate(pbmc, annotator="pbmc")


def test_a_selection_gives_each_species_its_own_model(cli, query, tmp_path):
    members = {
        "mouse": changed_copy(tmp_path / "for-mice", species="mouse", most_misfit=-9),
        "human": changed_copy(tmp_path / "for-people", species="human"),
    }
    write_selection(tmp_path / "both", members, description="Either.")
    found = cellsight.annotate(query, annotator=tmp_path / "both")
    pd.testing.assert_frame_equal(found, cellsight.annotate(query, annotator=members["human"]))
    assert open_annotator(tmp_path / "both", "mouse").member.manifest.most_misfit == -9
    shown = cli("models", "show", tmp_path / "both").out
    assert "Species: mouse" in shown
    assert "Species: human" in shown

    query.var = pd.DataFrame(index=[f"ENSDARG{number:011d}" for number in range(query.n_vars)])
    with pytest.raises(
        InputError, match="zebrafish genes, and the model 'both' is for mouse or human"
    ):
        cellsight.annotate(query, annotator=tmp_path / "both")
