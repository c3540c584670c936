"""What annotators say, with and without corrections."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from cellsight.core.gene_match import match_genes
from cellsight.models.annotator import anchors, combat, harmony
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.drawing import draw
from cellsight.models.annotator.flat.adaptation import smooth
from cellsight.models.annotator.flat.manifest import Constants
from cellsight.models.annotator.tree import fitting
from tests import released
from tests.samples import QUICK

pytestmark = pytest.mark.filterwarnings("ignore:AnnData has")


def annotate(cells, **options):
    return cellsight.annotate(cells.copy(), annotator="pbmc", **options)


def test_an_unmeasured_gene_is_drawn_apart_from_a_zero():
    values, low, high = (
        np.float32([[0, 0, 2, 4]]),
        np.zeros(4, np.float32),
        np.full(4, 4, np.float32),
    )
    measured = np.array([True, False, True, True])
    assert draw(values, measured, low, high, np.array([3, 2, 1, 0]), 2).tolist() == [
        [[255, 128], [0, 1]]
    ]
    assert draw(values, measured, low, high, np.array([0, 1, 1, 0]), 2).tolist() == [
        [[128, 128], [0, 0]]
    ]


def test_pbmc_goes_by_the_known_markers(cli):
    markers = open_annotator("pbmc", "human").card().markers
    for kind, known in {
        "B": "CD79A MS4A1",
        "NK": "GNLY NKG7",
        "CD14 Mono": "S100A8 CD14",
        "CD16 Mono": "FCGR3A",
    }.items():
        assert set(known.split()) & set(markers[kind][:20])
    shown = cli("models", "show", "pbmc").out
    assert f"          B CL:0000236: {markers['B'][0]}" in shown
    assert "learned from profiles only" in shown


def test_markers_are_drawn_on_the_gene_image(cli, tmp_path):
    cli("models", "show", released.ANNOTATOR, "--picture", tmp_path / "markers.png")
    assert (tmp_path / "markers.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("method", ["auto", "none", "combat", "cca", "harmony"])
def test_labels_depend_on_neither_row_order_nor_shard_size(pbmc, monkeypatch, method):
    monkeypatch.setattr(fitting, "_MOST_CELLS", 400)
    first = annotate(pbmc, batch_correction=method)
    monkeypatch.setenv("CELLSIGHT_CELLS_PER_SHARD", "130")
    second = annotate(pbmc[np.random.default_rng(0).permutation(700)], batch_correction=method).loc[
        first.index
    ]
    assert first["cell_type"].equals(second["cell_type"])
    np.testing.assert_allclose(first["confidence"], second["confidence"], atol=2e-4)
    assert (first["broad_type"][pbmc.obs["label"] == "CD19+ B"].isin(["B", "Plasma"])).mean() > 0.8


def test_labels_do_not_depend_on_the_number_of_threads(pbmc, monkeypatch):
    tables = []
    for threads in ("1", "3"):
        monkeypatch.setenv("CELLSIGHT_THREADS", threads)
        tables.append(annotate(pbmc))
    pd.testing.assert_frame_equal(*tables)


def test_renamed_and_respelt_symbols_match():
    def genes(*symbols):
        return pd.DataFrame({"symbol": symbols, "id": "", "is_gene": True})

    sample = genes("SEPTIN7", "Marchf5", "HLA.DRA", "HLA_B", "MARCHF", "hla-b")
    model = genes("HLA-B", "HLA-DRA", "March5", "SEPT7", "MARCH")
    assert match_genes(sample, model).tolist() == [3, 2, 1, 0, -1, 0]


def test_without_correction_a_cell_does_not_depend_on_the_others(pbmc):
    whole, few = (annotate(cells, batch_correction="none") for cells in (pbmc, pbmc[:60]))
    assert few["best_guess"].equals(whole["best_guess"][:60])
    np.testing.assert_allclose(few["confidence"], whole["confidence"][:60], atol=2e-4)


def test_a_batch_key_undoes_one_batchs_gains(pbmc):
    rng = np.random.default_rng(0)
    gains = np.where(np.arange(700)[:, None] % 2, rng.lognormal(0, 1.5, pbmc.n_vars), 1)
    shifted = anndata.AnnData(
        sparse.csr_matrix(np.ceil(pbmc.X.toarray() * gains)),
        pbmc.obs.assign(batch=np.arange(700) % 2),
        pbmc.var,
    )
    before = annotate(pbmc)["best_guess"]
    kept = {
        name: (annotate(shifted, **options)["best_guess"] == before)[1::2].mean()
        for name, options in {
            "none": {"batch_correction": "none"},
            "keyed": {"batch_key": "batch"},
        }.items()
    }
    assert 1 - kept["keyed"] < 0.9 * (1 - kept["none"])


@pytest.mark.parametrize("fit", [combat.fit_combat, anchors.fit_anchors, harmony.fit_harmony])
def test_a_correction_moves_the_query_onto_the_reference(fit):
    rng = np.random.default_rng(0)
    centres, kinds = rng.normal(0, 2, (3, 60)), np.arange(600) % 3
    reference, query = (centres[kinds] + rng.normal(0, 1, (600, 60)) for _ in range(2))
    query += rng.normal(0, 1, 60)
    found = fit(reference, query, np.ones(60, bool))
    moved = query + found.field.at(query) if found.field else query * found.scale + found.offset

    def distance(cells):
        return np.mean([np.linalg.norm(cells[kinds == k].mean(0) - centres[k]) for k in range(3)])

    assert distance(moved) < 0.3 * distance(query)


def test_a_clear_rare_cell_outweighs_its_neighbours():
    own, neighbours = np.array([[0.99, 0.01], [0.6, 0.4]]), np.array([[0.3, 0.7]] * 2)
    assert smooth(own, neighbours, Constants()).argmax(axis=1).tolist() == [0, 1]


def test_the_papers_quota_is_an_option(pbmc):
    cells = annotate(pbmc, unknown_quota=0.01)
    unknown = cells["cell_type"] == "Unknown"
    assert unknown.sum() == 7
    assert cells["confidence"][unknown].max() <= cells["confidence"][~unknown].min()


def test_a_foreign_sample_is_unknown_and_says_so(cli, data, tmp_path):
    ended = cli(
        "run",
        "--counts",
        data / "counts/tung2017_singlets.h5ad",
        "--annotator",
        "pbmc",
        "--no-analysis",
        "--out",
        tmp_path,
    )
    assert "warning: This sample is outside the scope" in ended.err
    assert (
        "outside the scope" in (tmp_path / "report.html").read_text().partition('class="cards"')[0]
    )
    assert (anndata.read_h5ad(tmp_path / "cells.h5ad").obs["cell_type"] == "Unknown").mean() >= 0.95


def test_a_newer_chemistry_is_not_unknown(data):
    types = annotate(anndata.read_h5ad(data / "counts/hao2021_unlabelled.h5ad"))[
        "broad_type"
    ].value_counts(normalize=True)
    assert types.get("Unknown", 0) < 0.1
    assert {"CD14 Mono", "CD4 T", "CD8 T", "B", "NK"} <= set(types.index[types > 0.04])


@pytest.mark.parametrize("name", ["tung2017_singlets", "ding2020_indrops"])
def test_qc_follows_the_sample_and_the_papers_limits_are_options(data, tmp_path, name):
    options = {
        "out": tmp_path,
        "counts": data / f"counts/{name}.h5ad",
        "annotator": "pbmc",
        **QUICK,
    }
    assert (cellsight.run(**options).cells()["qc"] == "pass").mean() > 0.9
    assert (
        cellsight.run(**options, min_genes=300, max_genes=4000, max_mito=15).cells()["qc"] == "pass"
    ).mean() < 0.02
