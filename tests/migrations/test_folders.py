"""The first release's run folders open whole, with its install, models and inputs gone."""

import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight.ingest.pictures.crop_sets import read_crop_sets
from cellsight.runs.kinds import KINDS
from tests import released
from tests.reviews import call_file, cells_in, snapshot, types_table


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Opened by a planner in which every kind of task has moved on."""
    for name, kind in KINDS.items():
        monkeypatch.setitem(KINDS, name, kind._replace(version=kind.version + 1))
    return released.unpack("folders", tmp_path)


def record_in(folder):
    return json.loads((folder / "run.json").read_text())


def test_a_chip_takes_a_review_and_keeps_all_else(cli, folders, tmp_path):
    chip = folders / "chip"
    before, record = cells_in(chip), record_in(chip)
    counts = anndata.read_h5ad(chip / "cells.h5ad")
    subject = record["inputs"]["image"]["digest"]
    review = call_file(tmp_path / "review.json", subject, "COL02_ROW02", "Singlet", version=1)
    assert cli("review", "apply", review, "--out", chip).code == 0

    after = cells_in(chip)
    changed = ["occupancy", "qc", "reviewed_by", "cell_type"]
    assert list(after.loc["COL02_ROW02", changed]) == ["Singlet", "pass", "Grace", "CD14 Mono"]
    assert list(after.loc["COL01_ROW01", changed]) == ["Doublet", "doublet", "Ada", ""]
    pd.testing.assert_frame_equal(
        after[before.columns].drop("COL02_ROW02"), before.drop("COL02_ROW02")
    )
    now = anndata.read_h5ad(chip / "cells.h5ad")
    np.testing.assert_array_equal(now.X.toarray(), counts.X.toarray())
    pd.testing.assert_frame_equal(now.obsm["probabilities"], counts.obsm["probabilities"])
    for kind, model in record["models"].items():
        assert model.items() <= record_in(chip)["models"][kind].items()
    settings = record_in(chip)["settings"]
    assert [settings[name] for name in ("grid", "threshold", "min_genes")] == ["4x4", 0.6, 50]

    # The second review starts from the manifest that the first one wrote.
    table = types_table(tmp_path / "types.csv", {"COL01_ROW02": "NK"})
    assert cli("review", "apply", table, "--out", chip, "--reviewer", "Lin").code == 0
    corrected = cells_in(chip).loc["COL01_ROW02", ["cell_type", "cell_ontology_id"]]
    assert list(corrected) == ["NK", "CL:0000623"]
    assert cells_in(chip).loc["COL02_ROW02", "reviewed_by"] == "Grace"


def test_a_chip_exports_its_reviewed_boxes(cli, folders, tmp_path):
    assert cli("review", "export", folders / "chip", "--out", tmp_path / "labels").code == 0
    (crop,) = read_crop_sets([tmp_path / "labels"])
    assert (crop.name, len(crop.boxes)) == ("chip_1_1", 2)


def test_a_chip_whose_results_were_deleted_still_takes_a_review(cli, folders, tmp_path):
    chip = folders / "chip"
    before = cells_in(chip)
    for name in ("cells.csv", "cells.h5ad", "report.html", "run.json"):
        (chip / name).unlink()
    table = types_table(tmp_path / "types.csv", {"COL01_ROW02": "CD14 Mono"})
    assert cli("review", "apply", table, "--out", chip, "--reviewer", "Lin").code == 0
    assert list(cells_in(chip)["cell_type"]) == list(before["cell_type"])


def test_a_chip_that_has_lost_a_file_says_so_and_changes_nothing(cli, folders, tmp_path):
    chip = folders / "chip"
    shutil.rmtree(next(chip.glob(".cellsight/run/outputs/join_labels-*")))
    before = snapshot(chip)
    table = types_table(tmp_path / "types.csv", {"COL01_ROW02": "NK"})
    ended = cli("review", "apply", table, "--out", chip, "--reviewer", "Lin")
    assert ended.code == 2
    assert "Run `cellsight run` into it again" in ended.errors[0]
    assert snapshot(chip) == before


def test_a_chip_is_run_again_and_keeps_its_review(folders):
    cells = cellsight.run(
        out=folders / "chip",
        image=released.INPUTS / "chip.jpg",
        counts=released.INPUTS / "chip.csv",
        grid="4x4",
        detector=released.DETECTOR,
        analysis=False,
    ).cells()
    assert list(cells.loc[0, ["occupancy", "reviewed_by"]]) == ["Doublet", "Ada"]


def test_a_review_of_a_studys_sample_reaches_its_group_and_index(cli, folders, tmp_path):
    study = folders / "study"
    before = cells_in(study / "stim")
    renamed = before.index[before["cell_type"] == "NK"]
    table = types_table(tmp_path / "types.csv", dict.fromkeys(renamed, "CD8 T"))
    assert cli("review", "apply", table, "--out", study / "stim", "--reviewer", "Lin").code == 0

    after = anndata.read_h5ad(study / "stim/cells.h5ad")
    assert list(after.obs_names[after.obs["cell_type"] == "CD8 T"]) == list(renamed)
    assert set(after.obs["input_lane"]) == {"L1", "L2"}
    assert after.obsm["probabilities"].shape == (75, 9)
    group = cells_in(study / "group-pair")
    assert list(group.index[group["cell_type"] == "CD8 T"]) == [f"stim:{id}" for id in renamed]
    assert list(group["broad_type"]) == list(group["cell_type"])
    # The release left its own review of this cell out of the group.
    assert group.loc[f"stim:{before.index[0]}", "qc"] == "doublet"
    index = (study / "index.html").read_text()
    for kept in ("ctrl/report.html", "group-pair/report.html", "has no rows that end", ">149<"):
        assert kept in index
