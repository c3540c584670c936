"""CellTypist models: reading their files, finding them by name, and giving their labels."""

import json
import os
import pickle
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.linear_model import SGDClassifier

import cellsight
from cellsight import InputError
from cellsight.core.gene_index import gene_facts
from cellsight.core.genes import gene_table, identify
from cellsight.core.notes import Notes
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.protocol import Sample
from cellsight.models.onnx_inference import OnnxInference
from tests import celltypist_models as models
from tests.samples import QUICK, Steps, saved

pytestmark = pytest.mark.filterwarnings("ignore:AnnData has")
B_CELL, PERICYTE, LUNG_PERICYTE = "CL:0000236", "CL:0000669", "CL:0009089"


@pytest.fixture(autouse=True)
def no_real_index(monkeypatch, tmp_path):
    """No test may reach the maintainers' server or the user's own models."""
    monkeypatch.setenv("CELLSIGHT_CELLTYPIST_INDEX", "unset")
    monkeypatch.setenv("CELLTYPIST_FOLDER", str(tmp_path / "celltypist"))


@pytest.fixture(scope="module")
def model():
    return models.trained()


@pytest.fixture(scope="module")
def pkl(model, tmp_path_factory):
    return models.write(model, tmp_path_factory.mktemp("celltypist") / "Blood.pkl")


def scores_of(path, cells):
    annotator, inference = open_annotator(path), OnnxInference()
    batches = np.zeros(cells.n_obs, int)
    features = gene_table(list(cells.var_names))
    sample = Sample("cells", "human", features, None, batches, batches == 0)
    draw = annotator.drawer(annotator.fit(sample, inference, Notes()))
    return annotator.scores(draw(sparse.csr_array(cells.X, dtype=np.float32), batches), inference)


@pytest.mark.parametrize(
    ("how", "protocol"),
    [
        ({}, 4),
        ({}, 3),
        ({}, 5),
        ({"classifier": SGDClassifier("log_loss", alpha=1, random_state=0)}, 4),
        ({"with_mean": False}, 4),
        ({"features": pd.Index}, 4),
        ({"types": {"CD19+ B": 7, "CD56+ NK": 3}}, 4),
    ],
    ids=[
        "usual",
        "protocol 3",
        "protocol 5",
        "SGD",
        "not centred",
        "pandas index",
        "two numbered types",
    ],
)
def test_users_own_models_give_their_scores(how, protocol, pbmc, tmp_path):
    model = models.trained(**how)
    path = models.write(model, tmp_path / "own.pkl", protocol)
    cells = pbmc[:100, 40:]
    expected = models.expected_scores(model, cells)
    np.testing.assert_allclose(scores_of(path, cells), expected, atol=1e-4)
    assert open_annotator(path).manifest.classes == list(map(str, model["Model"].classes_))


@pytest.mark.parametrize("name", ["Immune_All_Low", "Healthy_COVID19_PBMC", "Human_Lung_Atlas"])
def test_published_models_give_celltypists_labels_and_scores(name, data):
    folder = data / "celltypist"
    expected = pd.read_csv(folder / f"expected/{name}.decision.csv.gz", index_col=0)
    header, *rows = pd.read_csv(folder / "expected/counts_200.csv.gz", sep="|", header=None)[0]
    counts = np.array([row.split(",")[1:] for row in rows], np.float32)
    # CellTypist matches exact names only, so all others are hidden, though they still count.
    known = set(open_annotator(folder / f"{name}.pkl").model.genes)
    genes = header.split(",")[1:]
    others = [gene not in known for gene in genes]
    counts = np.column_stack([counts[:, ~np.array(others)], counts[:, others].sum(axis=1)])
    names = [*(gene for gene in genes if gene in known), "the-others"]
    cells = anndata.AnnData(
        sparse.csr_matrix(counts), expected[["label"]], pd.DataFrame(index=names)
    )

    scores = scores_of(folder / f"{name}.pkl", cells)
    np.testing.assert_allclose(scores, expected.drop(columns="label"), rtol=0, atol=1e-3)
    found = cellsight.annotate(cells, annotator=folder / f"{name}.pkl")
    assert list(found["best_guess"]) == list(expected["label"])


def test_published_models_import_with_hubmaps_ids(cli, data, tmp_path):
    table = data / "celltypist/hra_celltypist_v1.3.csv"
    manifests = {}
    for path in (data / "celltypist").glob("*.pkl"):
        out = tmp_path / path.stem
        # The table has no label of this model.
        ids = () if path.stem == "RIRA_TNK_v2" else ("--ontology-file", table)
        cli("models", "import", "celltypist", path, *ids, "--out", out)
        manifests[path.stem] = open_annotator(out).manifest
    assert sorted(manifest.species for manifest in manifests.values()) == ["human"] * 4 + ["mouse"]
    lung = manifests["Human_Lung_Atlas"]
    assert list(lung.ontology_ids) == lung.classes
    assert lung.ontology_ids["Pericytes"] in (PERICYTE, LUNG_PERICYTE)
    assert len(manifests["Immune_All_Low"].ontology_ids) >= 64


def test_a_run_takes_the_file_and_says_what_the_scores_are_not(model, pkl, pbmc, tmp_path):
    options = {"counts": saved(pbmc, tmp_path / "cells.h5ad"), "annotator": pkl, **QUICK}
    result = cellsight.run(out=tmp_path / "out", **options)
    cells, scores = result.cells(), models.expected_scores(model, pbmc)
    assert list(cells["best_guess"]) == list(model["Model"].classes_[scores.argmax(axis=1)])
    np.testing.assert_allclose(cells["confidence"], special.expit(scores.max(axis=1)), atol=1e-4)
    b_cells = cells[cells["cell_type"] == "B cells"]
    assert set(zip(b_cells["cell_ontology_id"], b_cells["broad_type"], strict=True)) == {
        (B_CELL, "B")
    }
    assert result.record["decisions"]["genes"]["batch_correction"] == "none"
    report = (tmp_path / "out/report.html").read_text()
    assert "not calibrated" in report
    assert "CellTypist model Blood" in report

    # Another copy of the file makes the same bundle, so nothing is computed again.
    copy, steps = tmp_path / pkl.name, Steps()
    copy.write_bytes(pkl.read_bytes())
    cellsight.run(out=tmp_path / "out", progress=steps, **options | {"annotator": copy})
    assert "Classifying cells" not in steps.seen


def test_labels_depend_on_neither_shards_nor_the_genes_names(pkl, pbmc, monkeypatch):
    first = cellsight.annotate(pbmc, annotator=pkl)
    ids = gene_facts(identify(gene_table(list(pbmc.var_names))).numbers)["id"].to_numpy()
    pbmc.var_names = np.where(ids != "", ids, pbmc.var_names)
    monkeypatch.setenv("CELLSIGHT_CELLS_PER_SHARD", "130")
    second = cellsight.annotate(pbmc, annotator=pkl)
    assert first["best_guess"].equals(second["best_guess"])
    np.testing.assert_allclose(first["confidence"], second["confidence"], atol=2e-4)


def test_two_features_of_one_gene_add_up(pkl, pbmc):
    cells = pbmc[:50]
    halves = sparse.hstack([cells.X[:, :20] / 2, cells.X[:, :20] / 2, cells.X[:, 20:]], "csr")
    names = [*cells.var_names[:20], *cells.var_names]
    with pytest.warns(UserWarning, match="not unique"):
        split = anndata.AnnData(halves, var=pd.DataFrame(index=names))
    np.testing.assert_allclose(scores_of(pkl, split), scores_of(pkl, cells), atol=1e-4)


def test_combat_is_applied_only_when_asked_for(pkl, pbmc):
    cells = pbmc[pbmc.obs["label"].isin(models.TYPES)].copy()
    before = cellsight.annotate(cells, annotator=pkl)["confidence"]
    gains = np.random.default_rng(0).lognormal(0, 1.5, cells.n_vars)
    cells.X = sparse.csr_matrix(np.ceil(cells.X.toarray() * gains))
    error = {
        method: cellsight.annotate(cells, annotator=pkl, batch_correction=method)["confidence"]
        .sub(before)
        .abs()
        .mean()
        for method in ("auto", "none", "combat")
    }
    assert error["auto"] == error["none"]
    assert error["combat"] < error["none"] / 2


def test_samples_and_options_that_it_cannot_serve_are_refused(pkl, pbmc):
    with pytest.raises(InputError, match=r"carry .* of its weight"):
        cellsight.annotate(pbmc[:, :150], annotator=pkl)
    with pytest.raises(InputError, match="needs a reference's cells"):
        cellsight.annotate(pbmc, annotator=pkl, batch_correction="harmony")
    with pytest.raises(InputError, match="whose types have no tissues"):
        cellsight.annotate(pbmc, annotator=pkl, tissue="blood")
    pbmc.var_names = [f"ENSMUSG{number:011d}" for number in range(pbmc.n_vars)]
    with pytest.raises(InputError, match="has mouse genes"):
        cellsight.annotate(pbmc, annotator=pkl)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_a_file_that_names_another_function_is_refused_unrun(cli, tmp_path, protocol):
    path = models.write({"Model": MakesAFolder(tmp_path / "ran")}, tmp_path / "bad.pkl", protocol)
    ended = cli("models", "import", "celltypist", path, "--out", tmp_path / "out")
    assert ended.code == 2
    assert ".mkdir', which a CellTypist model doesn't need" in ended.err
    assert list(tmp_path.iterdir()) == [path]


def test_damaged_files_are_refused(pkl, tmp_path):
    whole = pkl.read_bytes()
    short_of_a_gene = pickle.loads(whole)
    short_of_a_gene["Model"].features = short_of_a_gene["Model"].features[1:]
    not_finite = pickle.loads(whole)
    not_finite["Model"].coef_[0, 0] = np.nan
    contents = [b"", b"<html>Not found</html>", whole[:-100], b"\x80\x04Nr\xff\xff\xff\x7f."]
    no_text = pickle.loads(whole)
    no_text["Model"].features.view(np.uint32)[0] = 0x200041
    contents += map(pickle.dumps, ([1, 2], short_of_a_gene, not_finite, no_text))
    for content in contents:
        (tmp_path / "damaged.pkl").write_bytes(content)
        with pytest.raises(InputError, match="can't be read as a CellTypist model"):
            open_annotator(tmp_path / "damaged.pkl")


@pytest.mark.parametrize(
    ("part", "attribute", "value"),
    [
        ("Model", "coef_", 1e300),
        ("Model", "intercept_", -1e39),
        ("Scaler_", "mean_", 1e300),
        ("Scaler_", "scale_", 1e-300),
    ],
)
def test_values_that_would_overflow_the_scores_are_refused(pkl, tmp_path, part, attribute, value):
    absurd = pickle.loads(pkl.read_bytes())
    getattr(absurd[part], attribute).flat[0] = value
    with pytest.raises(InputError, match=f"its {attribute} has a value of 1e"):
        open_annotator(models.write(absurd, tmp_path / "absurd.pkl"))


def test_the_most_extreme_values_that_are_taken_still_give_scores(pkl, pbmc, tmp_path):
    extreme = pickle.loads(pkl.read_bytes())
    extreme["Model"].coef_[:] = extreme["Scaler_"].mean_[:] = 1e9
    extreme["Scaler_"].scale_[:] = 1e-9
    assert np.isfinite(scores_of(models.write(extreme, tmp_path / "extreme.pkl"), pbmc[:20])).all()


def test_no_small_file_crashes_the_reader_or_takes_much_memory(pkl, tmp_path):
    fuzzing = [sys.executable, "-m", "tests.celltypist_fuzz", pkl, tmp_path]
    ended = subprocess.run(fuzzing, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr[-2000:]
    outcomes = json.loads(ended.stdout)
    assert outcomes["built to harm"]["converted"] == 0
    # A changed weight or name still makes a model, so both outcomes must have been met.
    assert min(outcomes["damaged"].values()) > 10


@pytest.fixture
def index(pkl, tmp_path, monkeypatch):
    """An index on loopback, and the paths that it has been asked for."""
    served, asked = tmp_path / "served", []
    (served / "v1").mkdir(parents=True)
    (served / "v1/other-name.pkl").write_bytes(pkl.read_bytes())

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        urls = {
            "Blood": f"{address}/v1/other-name.pkl",
            "Gone": f"{address}/gone",
            "Local": pkl.as_uri(),
        }
        listed = [{"filename": f"{name}.pkl", "url": url} for name, url in urls.items()]
        (served / "models.json").write_text(json.dumps({"models": listed}))
        monkeypatch.setenv("CELLSIGHT_CELLTYPIST_INDEX", f"{address}/models.json")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asked
        server.shutdown()


def test_a_name_is_taken_from_the_users_folder_or_else_downloaded(cli, index, pkl, tmp_path):
    assert cli("models", "import", "celltypist", "Blood", "--out", tmp_path / "a").code == 0
    assert index == ["/models.json", "/v1/other-name.pkl"]
    assert not (tmp_path / "celltypist").exists()

    (tmp_path / "celltypist/data/models").mkdir(parents=True)
    (tmp_path / "celltypist/data/models/Blood.pkl").write_bytes(pkl.read_bytes())
    ended = cli("models", "import", "celltypist", "Blood.pkl", "--out", tmp_path / "b")
    assert len(index) == 2
    assert "not calibrated" in ended.out
    assert (
        len({open_annotator(path).bundle.digest for path in (pkl, tmp_path / "a", tmp_path / "b")})
        == 1
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Bloood", "Choose from Blood, Gone, Local"),
        ("Gone", "can't be downloaded (HTTP Error 404"),
        ("Local", "is no web address"),
        ("models/Blood.pkl", "is no file"),
    ],
)
def test_a_name_that_cannot_be_had_says_why(cli, index, tmp_path, name, message):
    ended = cli("models", "import", "celltypist", name, "--out", tmp_path / "out")
    assert message in ended.errors[0]
    assert not (tmp_path / "out").exists()


def test_an_ontology_table_names_the_types(cli, pkl, tmp_path):
    (tmp_path / "ids.csv").write_text(
        "A title,,\nDate:,today,\n"
        "Organ_Level,Annotation_Label,CL_ID\n"
        "blood_L1,My NK,CL:0000939\nspleen_L1,My NK,CL:0000938\n"
        "blood_L1,B cells,CL:0000787\nBlood_pkl,B cells,CL_0000788\n"
    )
    words = "models", "import", "celltypist", pkl, "--ontology-file", tmp_path / "ids.csv"
    assert "3 of them with an ontology id" in cli(*words, "--out", tmp_path / "out").out
    assert open_annotator(tmp_path / "out").manifest.ontology_ids == {
        "B cells": "CL:0000788",
        "Classical monocytes": "CL:0000860",
        "My NK": "CL:0000824",
    }
    assert "B cells CL:0000788: " in cli("models", "show", tmp_path / "out").out


def test_an_ontology_table_that_names_no_type_is_refused_with_both_spellings(cli, pkl, tmp_path):
    (tmp_path / "ids.csv").write_text("label,ontology_id\nB_cell,CL:0000236\n")
    words = "models", "import", "celltypist", pkl, "--ontology-file", tmp_path / "ids.csv"
    ended = cli(*words, "--out", tmp_path / "out")
    assert ended.code == 2
    assert "it has B_cell, and the model has B cells, Classical monocytes, My NK" in ended.err
    assert not (tmp_path / "out").exists()
