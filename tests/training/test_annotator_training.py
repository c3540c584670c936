import json

import anndata
import numpy as np
import pytest

import cellsight
from cellsight.evaluation.annotator.queries import evaluate_annotator
from cellsight.models.annotator.bundle import open_annotator
from cellsight.training.annotator import fit as annotator_fit
from cellsight.training.annotator.image_fitting import fit_image
from cellsight.training.annotator.layout import fit_rectangle
from cellsight.training.annotator.markers import explain
from cellsight.training.annotator.network import CellClassifier
from cellsight.training.annotator.recipe import make_recipe
from cellsight.training.annotator.references import load_reference
from cellsight.training.annotator.train import train_annotator
from cellsight.training.annotator.training_set import make_training_set, split_cells
from cellsight.training.annotator.vocabulary import vocabulary_of_labels
from tests import samples
from tests.samples import Steps, saved

TYPES = {"CD19+ B": "CL:0000236", "CD14+ Monocyte": "CL:0001054", "CD56+ NK": "CL:0000623"}


@pytest.fixture(scope="module")
def three_types(tmp_path_factory):
    cells = samples.pbmc()[samples.pbmc().obs["label"].isin(TYPES)].copy()
    cells.obs["term"] = cells.obs["label"].map(TYPES)
    return saved(cells, tmp_path_factory.mktemp("reference") / "three.h5ad")


def fitted_image(path, recipe):
    rng = np.random.default_rng(0)
    vocabulary = vocabulary_of_labels([set(TYPES)], {})
    data = make_training_set(rng, [load_reference(path, "label")], vocabulary)
    return fit_image(rng, data, recipe)[0]


def test_kang_labels_pbmc3k(cli, data, tmp_path):
    assert (
        cli(
            "train",
            "annotator",
            data / "counts/kang2018_ctrl_12k.h5ad",
            "--label",
            "cell_type",
            "--out",
            tmp_path / "kang",
        ).code
        == 0
    )
    scores = json.loads(
        cli(
            "evaluate",
            "annotator",
            "--json",
            data / "counts/pbmc3k.h5ad",
            "--annotator",
            tmp_path / "kang",
            "--label",
            "cell_type",
        ).out
    )
    assert scores["cells"] == 2638
    assert scores["accuracy"] >= 0.91
    assert {"macro_f1", "ari", "auroc", "auprc", "calibration_error", "confusion"} <= scores.keys()


def test_an_interrupted_training_ends_with_the_same_weights(three_types, tmp_path):
    recipe, references = (
        make_recipe(genes=64, epochs=2, layout="pca"),
        [load_reference(three_types, "label")],
    )
    with pytest.raises(KeyboardInterrupt):
        train_annotator(references, recipe, tmp_path / "a", Steps(("Training", 1)), ontology_ids={})
    # A second interruption at the first epoch would show that it was done again.
    train_annotator(references, recipe, tmp_path / "a", Steps(("Training", 1)), ontology_ids={})
    train_annotator(references, recipe, tmp_path / "b", Steps(), ontology_ids={})
    assert (
        open_annotator(tmp_path / "a").manifest.files
        == open_annotator(tmp_path / "b").manifest.files
    )


def test_studies_with_other_genes_train_together(cli, three_types, tmp_path):
    cells = anndata.read_h5ad(three_types)
    halves = [
        saved(cells[i::2, genes].copy(), tmp_path / f"{i}.h5ad")
        for i, genes in enumerate((slice(0, 450), slice(350, None)))
    ]
    flags = (
        "--label",
        "label",
        "--ontology",
        "term",
        "--genes",
        256,
        "--epochs",
        2,
        "--search",
        2,
        "--normalisation",
        "sct",
        "--regress",
        "cell-cycle",
    )
    assert cli("train", "annotator", *halves, *flags, "--out", tmp_path / "model").code == 0
    annotator = open_annotator(tmp_path / "model")
    assert annotator.manifest.ontology_ids.items() >= TYPES.items()
    assert annotator.manifest.broader_types == ["Leukocyte", "Lymphocyte"]
    assert set(annotator.image.genes["symbol"]) == set(cells.var_names)
    # Each study's cells are labelled from the genes that only the other study measured.
    for i, genes in enumerate((slice(450, None), slice(0, 350))):
        unseen = cells[i::2, genes].copy()
        assert (
            cellsight.annotate(unseen, annotator=tmp_path / "model")["best_guess"]
            == unseen.obs["label"]
        ).mean() > 0.9


@pytest.mark.parametrize("layout", ["tsne", "umap", "pca", "kpca", "shuffled"])
def test_each_gene_gets_a_pixel_of_its_own(three_types, layout):
    image = fitted_image(three_types, make_recipe(genes=250, layout=layout))
    assert (image.side, len(set(image.arrays.pixel))) == (16, 250)
    places = np.column_stack(np.divmod(image.arrays.pixel, 16))
    enrichment = image.class_profiles[1] / image.class_profiles.mean(axis=0)
    own = places[np.argsort(-enrichment)[:25]]
    assert (own.var(axis=0).sum() < 0.6 * places.var(axis=0).sum()) == (layout != "shuffled")


def test_the_layout_is_turned_to_its_smallest_rectangle():
    corners = np.array([[0, 0], [10, 0], [10, 1], [0, 1], [5, 0.5]]) @ np.array(
        [[0.8, 0.6], [-0.6, 0.8]]
    )
    np.testing.assert_allclose(
        sorted(fit_rectangle(corners).round(3).tolist()),
        [[0, 0], [0, 1], [0.5, 0.5], [1, 0], [1, 1]],
    )


def test_whole_donors_are_held_out_unless_a_class_would_go_with_them():
    rng, donors = np.random.default_rng(0), np.repeat(list("abcdefg"), 100)
    held = split_cells(rng, np.arange(700) % 2, donors)
    assert (held.sum(), len(set(donors[held]))) == (100, 1)
    assert (
        np.bincount(np.arange(700)[split_cells(rng, np.arange(700) // 100, donors)] // 100).tolist()
        == [15] * 7
    )


def test_an_imagenet_network_trains_and_runs(three_types, tmp_path, monkeypatch):
    monkeypatch.setattr(annotator_fit, "_CPU_PASS", 32)
    paper = make_recipe(preset="paper")
    assert (
        paper.network,
        paper.genes,
        paper.pixels,
        paper.normalisation,
        paper.label_smoothing,
    ) == ("efficientnet-b3", 3000, "binned", "sct", 0.1)
    recipe = make_recipe(
        preset="paper",
        network="resnet18",
        pretrained=False,
        pixels="one-per-gene",
        genes=500,
        layout="pca",
        epochs=6,
        batch_size=32,
    )
    train_annotator(
        [load_reference(three_types, "label")], recipe, tmp_path / "model", Steps(), ontology_ids={}
    )
    assert evaluate_annotator(three_types, tmp_path / "model", "label")["accuracy"] > 0.8


@pytest.mark.parametrize("network", ["efficientnet-b3", "resnet50", "densenet121"])
def test_every_imagenet_network_classifies_and_explains(three_types, network):
    image = fitted_image(three_types, make_recipe(layout="pca"))
    cells, _ = image.stand_ins(4, np.ones(image.n_drawn, bool))
    images = image.draw(image.normalise(cells), cells.measured)
    classifier = CellClassifier(image, 9, make_recipe(network=network, pretrained=False))
    assert annotator_fit.logits_of(classifier, images).shape == (4, 9)
    attribution, _ = explain(classifier, images, 0)
    assert attribution.shape == (32, 32)
    assert np.isfinite(attribution).all()
    assert attribution.any()


def test_a_wrong_label_column_lists_the_columns(cli, three_types, tmp_path):
    ended = cli(
        "train", "annotator", three_types, "--label", "celltype", "--out", tmp_path / "model"
    )
    assert ended.code == 2
    assert "has no column 'celltype'. Choose from label, term" in ended.errors[0]
