"""Doublets among droplets."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score

import cellsight
from cellsight.expression.droplets import lane_scores, verdicts
from cellsight.expression.droplets.classifier import fit_classifier
from cellsight.expression.droplets.lane_scores import combined_chances
from cellsight.expression.droplets.soup import soup_per_droplet
from cellsight.numerics.neighbours import nearest
from tests.samples import saved
from tests.simulated_studies import droplets, mixture


def with_doublets(n_cells, n_doublets, **options):
    """The first droplets get a second cell, of another lineage."""
    cells = droplets(mixture(n_cells), **options)
    second = droplets(np.roll(mixture(n_doublets), 1), seed=1).X
    second.resize(cells.shape)
    cells.X = sparse.csr_matrix(cells.X + second)
    return cells


def run(cells, folder, **options):
    folder.mkdir(exist_ok=True)
    return cellsight.run(out=folder / "out", counts=saved(cells, folder / "s.h5ad"), **options)


def test_doublets_are_called_also_beyond_the_fitted_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(lane_scores, "MOST_FITTED", 450)
    result = run(with_doublets(750, 45), tmp_path, annotator="pbmc")
    cells = result.cells()
    called = cells["occupancy"] == "Doublet"
    assert called[:45].mean() > 0.7
    assert called[45:].mean() < 0.01
    assert (called == (cells["qc"] == "doublet")).all()
    assert cells.loc[called, "cell_type"].isna().all()
    quality = result.record["decisions"]["quality"]
    assert quality["expression_doublets"].endswith("with the cell types as evidence")
    assert quality["doublet_rates"]["s"]["expected"] == 0.006
    assert quality["doublet_rates"]["s"]["fitted"] == pytest.approx(0.06, abs=0.025)
    assert result.record["not_assessed"] == []


@pytest.mark.parametrize("share", [0, 0.1])
def test_the_soup_is_told_from_the_types(share):
    lineages = mixture(600)
    own = 1000 * np.repeat(np.eye(3), 50, axis=1)[pd.factorize(lineages)[0]] / 50
    cells = np.random.default_rng(0).poisson((1 - share) * own + share * own.mean(axis=0))
    assert soup_per_droplet(cells, lineages).sum() == pytest.approx(1000 * share, abs=10)
    assert not soup_per_droplet(cells, np.full(600, "B")).any()


def test_the_rate_is_a_prior_and_no_quota(tmp_path):
    clean = droplets(mixture(450))
    low = run(clean, tmp_path / "low").cells()
    high = run(clean, tmp_path / "high", doublet_rate=0.2).cells()
    assert (high["occupancy"] == "Doublet").mean() < 0.02
    assert high["doublet_score"].mean() > 1.5 * low["doublet_score"].mean()


def test_a_rare_type_of_large_cells_is_kept(tmp_path):
    lineages = ["Mono"] * 15 + ["B", "NK"] * 220
    sizes = np.where(np.array(lineages) == "Mono", 2.5, 1)
    cells = run(droplets(lineages, sizes=sizes), tmp_path, doublet_rate=0.08).cells()
    assert (cells["occupancy"][:15] == "Singlet").all()


def test_calls_do_not_depend_on_the_order_of_cells_or_genes(tmp_path):
    cells = with_doublets(150, 9)
    forward = run(cells, tmp_path / "a").cells().set_index("cell_id")
    backward = run(cells[::-1, ::-1].copy(), tmp_path / "b").cells().set_index("cell_id")
    for column in ("occupancy", "cluster"):
        assert forward[column].equals(backward[column][::-1])


def test_doubtful_calls_ask_for_review():
    cells = pd.DataFrame(
        {
            "qc": ["pass"] * 5 + ["high_mito", "doublet"],
            "occupancy": [""] * 6 + ["Doublet"],
            "occupancy_confidence": [np.nan] * 6 + [1],
            "needs_review": "",
            "doublet_score": np.nan,
        }
    )
    called = verdicts.with_doublet_calls(cells, np.array([0.1, 0.4, 0.7, 0.9, np.nan, 0.7, 0.1]))
    assert called["qc"].tolist() == [
        *("pass", "pass", "doublet", "doublet", "pass"),
        *("doublet;high_mito", "doublet"),
    ]
    assert called["needs_review"].tolist() == [
        "",
        "possible doublet",
        "doubtful doublet",
        *[""] * 4,
    ]
    expected = [0.9, 0.6, 0.7, 0.9, np.nan, 0.7, 1]
    assert called["occupancy_confidence"].tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("rate", [0.065, 0.2])
def test_the_classifier_recovers_the_rate_and_its_chances_hold(rate):
    rng = np.random.default_rng(0)
    is_doublet = rng.random(8000) < rate
    # Some of the doublets, real or artificial, look like singlets.
    signs = 2 * (rng.random((2, 8000, 1)) < 0.85)
    real = rng.normal(signs[0] * is_doublet[:, None], size=(8000, 2))
    artificial = rng.normal(signs[1], size=(8000, 2))
    classifier = fit_classifier(real, artificial, np.ones(8000, bool), np.ones(2, bool), 0.02)
    chances = combined_chances(classifier.evidence(real), classifier.rate, np.nan)
    assert classifier.rate == pytest.approx(rate, rel=0.2)
    doubtful = (chances > 0.3) & (chances < 0.9)
    # Where there are more doublets than the weights were fitted for, the chances err low.
    assert -0.05 < is_doublet[doubtful].mean() - chances[doubtful].mean() < 0.15


def test_a_lane_of_100_is_assessed_and_a_smaller_one_is_said_not_to_be(cli, tmp_path):
    cells = droplets(mixture(199))
    samples = pd.DataFrame({"sample": ["large"] * 100 + ["small"] * 99}, cells.obs_names)
    samples.to_csv(tmp_path / "m.csv")
    counts = saved(cells, tmp_path / "s.h5ad")
    out = tmp_path / "out"
    ended = cli(
        "run",
        "--counts",
        counts,
        "--metadata",
        tmp_path / "m.csv",
        "--lane-key",
        "sample",
        "--out",
        out,
    )
    assert (
        pd.read_csv(out / "cells.csv")["occupancy"].notna().tolist() == [True] * 100 + [False] * 99
    )
    assert "99 not assessed for doublets" in ended.out
    assert "not assessed in 1 of 2 samples (small): fewer than 100 cells" in ended.out
    large, small = json.loads((out / "run.json").read_text())["samples"]
    assert (large["doublets_unassessed"], small["doublets"]) == (0, None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"analysis": False}, "analysis is off"), ({"umis": False}, "not of UMIs")],
)
def test_no_calls_is_no_all_clear(tmp_path, options, cause):
    result = run(droplets(mixture(120)), tmp_path, **options)
    (sentence,) = result.record["not_assessed"]
    assert cause in sentence
    assert sentence in result.report.read_text()
    (row,) = json.loads((tmp_path / "out/cellsight_mqc.json").read_text())["data"].values()
    assert "Doublets" not in row
    assert row["Doublets not assessed"] == 120


def test_identical_cells_are_no_doublets(tmp_path):
    cells = droplets(mixture(120))
    cells.X = cells.X[[0] * 120]
    assert (run(cells, tmp_path).cells()["occupancy"] == "Singlet").all()


@pytest.mark.parametrize(("n_others", "k"), [(3, 5), (50, 1), (1001, 7), (2000, 40)])
def test_the_neighbours_are_exact(n_others, k):
    rng = np.random.default_rng(0)
    points, others = rng.normal(size=(30, 4)), rng.normal(size=(n_others, 4))
    distances = np.linalg.norm(points[:, None] - others, axis=2)
    rows, found = nearest(points, others, k)
    assert np.array_equal(rows, distances.argsort(axis=1)[:, :k])
    assert found == pytest.approx(np.sort(distances, axis=1)[:, :k])


def test_hashed_doublets_are_found(data, tmp_path):
    cellsight.run(out=tmp_path, counts=data / "studies/mimitou2019_hashing.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad").obs
    # scanpy's Scrublet gives 0.36.
    assert (
        average_precision_score(cells["doublet_truth"] == "doublet", cells["doublet_score"]) > 0.5
    )
