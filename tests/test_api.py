"""cellsight from a notebook: objects in, and a result that gives objects."""

import anndata
import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight import InputError
from tests import released

INPUTS = released.SECOND.folder / "inputs"
QUICK = {"annotator": "none", "analysis": False}


@pytest.fixture
def adata():
    return anndata.read_h5ad(INPUTS / "anna-ctrl.h5ad")


def test_the_public_names_are_listed():
    assert {"run", "annotate", "RunResult", "InputError"} < set(dir(cellsight))
    assert all(getattr(cellsight, name) for name in dir(cellsight))


@pytest.mark.parametrize("form", ["memory", "view", "backed", "raw"])
def test_an_anndata_gives_what_its_file_does(adata, tmp_path, form):
    path, expected = INPUTS / "anna-ctrl.h5ad", adata.X.copy()
    if form == "view":
        adata = adata[np.ones(len(adata), bool)]
    elif form == "backed":
        adata = anndata.read_h5ad(path, backed="r")
    elif form == "raw":
        adata.raw = adata
        adata = adata[:, :50].copy()
        adata.X = adata.X.toarray() - 0.5
    result = cellsight.run(counts=adata, out=tmp_path / "out", **QUICK)
    assert list(result.cells()["cell_id"]) == list(adata.obs_names)
    assert (expected != result.adata().X).nnz == 0
    assert not list(tmp_path.rglob("adata.h5ad"))


def test_an_anndata_is_left_unchanged_and_is_one_sample_while_its_cells_are(adata, tmp_path):
    cellsight.run(counts=adata, out=tmp_path, **QUICK)
    adata.obs["mixed"] = ["a", 1, None] * 40
    adata.obs["day"] = pd.Timestamp("2026-01-05")
    adata.obs["dose mg/kg"] = pd.array([1, None] * 60, "Int64")
    adata.obsm["X_mine"] = np.ones((120, 2))
    before = adata.obs.copy()
    result = cellsight.run(counts=adata, out=tmp_path, **QUICK)
    pd.testing.assert_frame_equal(adata.obs, before)
    assert list(result.adata().obs["mixed"][:2]) == ["a", "1"]
    assert result.adata().obsm["X_mine"].shape == (120, 2)
    assert "adata: 120 of 120 pass" in repr(result)

    with pytest.raises(InputError, match="holds the results of another sample"):
        cellsight.run(counts=adata[:100], out=tmp_path, **QUICK)
    with pytest.raises(InputError, match=r"has no differential\.csv"):
        result.differential()


def test_what_is_refused_leaves_no_folder(adata, tmp_path):
    refused = {
        "is a DataFrame, not an AnnData": {"counts": adata.to_df()},
        "can't be 'many'": {"counts": adata, "min_genes": "many"},
        "row 2, column counts": {"samplesheet": pd.DataFrame({"sample": ["a"], "counts": ["no"]})},
        "--counts: can't be given": {"samplesheet": INPUTS / "sheet.csv", "counts": "a.h5ad"},
    }
    for cause, keywords in refused.items():
        with pytest.raises(InputError, match=cause):
            cellsight.run(out=tmp_path / "new/out", **keywords)
    assert list(tmp_path.iterdir()) == []


def test_a_dataframe_is_a_sheet_and_its_result_is_its_study(tmp_path, monkeypatch):
    monkeypatch.chdir(INPUTS)
    names = pd.Index(["anna-ctrl", "anna-stim", "ben-ctrl", "ben-stim"], name="sample")
    columns = {"counts": names + ".h5ad", "dose": ["1.1", "1.10"] * 2, "cage": [1, 1, np.nan, 2]}
    sheet = pd.DataFrame(columns, names).assign(donor=[1, 1, 2, 2])
    annotator = released.SECOND.folder / "annotator"
    study = cellsight.run(samplesheet=sheet, compare="dose", annotator=annotator, out=tmp_path)

    assert (study.folder, list(study.runs)) == (tmp_path / "group-all", [*names, "group-all"])
    assert set(study.adata().obs["cage"].dropna()) - {""} == {"1", "2"}
    for table in (study.composition(), study.differential()):
        assert (set(table["group"]), set(table["against"])) == ({"1.10"}, {"1.1"})
    assert list(study.samples()["sample"]) == list(names)
    assert study.pseudobulk().n_vars > 0
    assert "CD8 T" in set(study.markers()["group"])
    assert "1.10 against 1.1 (2 against 2 by donor, paired)" in repr(study)


def test_a_sheets_failure_is_raised_once_the_other_samples_have_run(tmp_path):
    counts = [INPUTS / "broken.csv", INPUTS / "anna-ctrl.h5ad"]
    sheet = pd.DataFrame({"sample": ["bad", "good"], "counts": counts})
    with pytest.raises(InputError, match=r"1 of 2 runs that failed\. bad: broken"):
        cellsight.run(samplesheet=sheet, out=tmp_path, **QUICK)
    assert (tmp_path / "good/cells.csv").exists()

    result = cellsight.run(samplesheet=sheet[1:], out=tmp_path, **QUICK)
    assert (result.report, len(result.runs["good"].cells())) == (tmp_path / "index.html", 120)
    with pytest.raises(InputError, match=r"Choose one of result\.runs: good"):
        result.cells()


def test_annotate_gives_the_atlass_populations(adata):
    labels = cellsight.annotate(adata).join(adata.obs)
    assert labels.loc[labels["drawn_as"] == "B", "population"].str.contains("B").all()
    assert labels.loc[labels["qc"] == "pass", "population"].ne("").all()
