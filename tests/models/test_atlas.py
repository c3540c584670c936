"""The shipped atlases, and the wrong labels that the first release's `pbmc` gave on real cells.

The atlases trained on some of these studies, so these guard against faults, and measure nothing.
"""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from cellsight.core.errors import InputError
from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.tree.adaptation import fit_neighbourhoods
from cellsight.models.annotator.tree.manifest import Constants
from cellsight.models.format import BUILT_IN
from cellsight.models.onnx_inference import OnnxInference
from cellsight.training.builtin.atlas_sources import source_table

TREE = reference_tree()


def read(data, name):
    return anndata.read_h5ad(data / f"{name}.h5ad")


def annotate(cells, annotator="pbmc", **options):
    return cellsight.annotate(cells.copy(), annotator=annotator, **options)


def warnings_of(counts, tmp_path, annotator="pbmc"):
    cellsight.run(out=tmp_path, counts=counts, annotator=annotator, analysis=False)
    return (tmp_path / "run.json").read_text()


@pytest.fixture(scope="module")
def hao(data):
    cells = read(data, "counts/hao2021_unlabelled")
    labels = pd.read_csv(data / "studies/hao2021_labels.csv", index_col="cell_id")
    cells.obs["label"] = labels["author_label"]
    return cells


@pytest.mark.parametrize(("species", "fewest"), [("human", 80), ("mouse", 50)])
def test_an_atlas_is_wide_small_and_says_where_it_came_from(species, fewest):
    folder = BUILT_IN / f"atlas-{species}"
    manifest = open_annotator(folder).manifest
    assert len(manifest.classes) >= fewest
    assert sum(TREE[leaf].is_found_in("blood") for leaf in manifest.classes) >= 20
    assert sum(file.stat().st_size for file in folder.iterdir()) < 15e6
    assert all(kind.ontology_id == TREE[kind.name].ontology_id for kind in manifest.types)
    checksums = source_table()["sha256"]
    assert all(row["sha256"] == checksums[row["name"]] for row in manifest.training_data)


@pytest.mark.parametrize("species", ["human", "mouse"])
def test_the_species_picks_the_atlas(species):
    """On cells drawn from the atlas's own profiles."""
    member = open_annotator(f"atlas-{species}")
    image = member.image
    drawn, classes = image.stand_ins(400, np.ones(image.n_drawn, bool), evenly=True)
    cells = anndata.AnnData(drawn.counts, var=pd.DataFrame(index=image.drawn_names))
    said = annotate(cells, "atlas", min_genes=1)
    truth = np.array(member.manifest.classes)[classes]
    assert (said["best_guess"] == truth).mean() > 0.85


def test_a_tissue_that_an_atlas_lacks_is_refused(pbmc):
    with pytest.raises(InputError, match="choose from adrenal, bladder"):
        annotate(pbmc, "atlas", tissue="ovary")


def test_a_library_of_thirty_counts_gets_no_confident_leaf(pbmc):
    rng = np.random.default_rng(0)
    shares = pbmc.X.toarray().astype(float)
    pbmc.X = sparse.csr_matrix(rng.multinomial(8, shares / shares.sum(axis=1, keepdims=True)))
    # These genes hold about a quarter of a library.
    said = annotate(pbmc, min_genes=1)
    assert said["confidence"].median() < 0.5
    assert said["cell_type"].isin(TREE.leaves).mean() < 0.15


def test_sorted_monocytes_stay_monocytes(hao):
    said = annotate(hao[hao.obs["label"] == "CD14 Mono"])
    assert (said["cell_type"] == "CD14 Mono").mean() > 0.9


def test_deep_cells_are_named_and_platelets_pass_qc(hao):
    said = annotate(hao)
    deepest = said["n_counts"] > said["n_counts"].quantile(0.8)
    assert (said["cell_type"][deepest] == "Unknown").mean() < 0.02
    assert (said["cell_type"][hao.obs["label"] == "Platelet"] == "Platelet").mean() > 0.9


def test_without_cd4_and_cd8_a_helper_cell_is_not_called_cd8(data):
    cells = read(data, "counts/kang2018_ctrl_12k")[::4]
    said = annotate(cells)["broad_type"][cells.obs["cell_type"] == "CD4 T"]
    assert (said == "CD8 T").mean() < 0.05
    assert said.isin(["CD4 T", "T"]).mean() > 0.9


def test_pbmc_gives_pancreas_no_name_and_no_confidence(data):
    cells = read(data, "studies/baron2016_pancreas")[::4]
    said = annotate(cells)[cells.obs["author_label"].isin(["alpha", "beta", "acinar", "ductal"])]
    assert (said["unknown_because"] == "not of this tissue").mean() > 0.95
    assert said["confidence"].max() < 0.5


def test_leukaemia_gets_a_warning(data, tmp_path):
    assert "leukaemic" in warnings_of(data / "studies/vangalen2019_leukaemia.h5ad", tmp_path)


@pytest.mark.parametrize("share", [0.15, 0.35, 1])
def test_progenitors_keep_their_name_however_many_they_are(data, share):
    cells = read(data, "studies/vangalen2019_marrow")
    labels = cells.obs["author_label"]
    progenitors = np.flatnonzero(labels.isin(["HSC", "Prog"]))[:60]
    mature = np.flatnonzero(labels.isin(["T", "CTL", "NK", "B", "Mono", "Plasma"]))
    rows = np.append(progenitors, mature)[: round(len(progenitors) / share)]
    said = annotate(cells[rows], "atlas")["broad_type"][: len(progenitors)]
    assert (said == "HSPC").mean() > 0.8


def test_one_population_gets_no_gains_that_would_confirm_its_first_guess():
    atlas = open_annotator("atlas-human")
    image = atlas.image
    rng = np.random.default_rng(0)
    profile = image.class_profiles[atlas.manifest.classes.index("Hepatocyte")]
    rates = 1000 * profile * rng.lognormal(0, 1, len(profile))
    counts = rng.poisson(rates, (100, len(rates))).astype(np.float32)
    cells = image.cells(sparse.csr_array(counts), np.arange(image.n_drawn))
    network = atlas._network(OnnxInference())
    corrected, plain = (
        fit_neighbourhoods([cells], network, Constants(gain_rounds=rounds)).probabilities
        for rounds in (2, 0)
    )
    np.testing.assert_allclose(corrected, plain, rtol=1e-3)


def test_stem_cells_are_outside_the_atlas(data, tmp_path):
    tung = data / "counts/tung2017_singlets.h5ad"
    assert "outside the scope" in warnings_of(tung, tmp_path, "atlas")
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert set(cells["cell_type"]) == {"Unknown"}
    assert cells["confidence"].max() < 0.3
