"""The map, clusters, markers and what cells.h5ad hands on."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score

import cellsight
from cellsight.analysis import cell_map, steps
from cellsight.analysis.statistics import adjusted_p_of
from cellsight.numerics.neighbours import nearest
from cellsight.reporting import stage
from tests.samples import saved
from tests.simulated_studies import droplets, mixture, profiles

# Doublets have their own tests.
NO_DOUBLETS = {"umis": False}


def analysed(cells, folder, **options):
    folder.mkdir(exist_ok=True)
    counts = saved(cells, folder / "s.h5ad")
    result = cellsight.run(out=folder / "out", counts=counts, **NO_DOUBLETS, **options)
    return result, anndata.read_h5ad(folder / "out/cells.h5ad")


def share_of_like_neighbours(points, labels):
    labels = np.asarray(labels)
    neighbours, _ = nearest(points, points, 11)
    return (labels[neighbours[:, 1:]] == labels[:, None]).mean()


def test_clusters_and_markers_also_beyond_the_fitted_cells(pbmc, tmp_path, monkeypatch):
    monkeypatch.setattr(cell_map, "MOST_CELLS", 400)
    monkeypatch.setattr(cell_map, "MOST_CELLS_FOR_COMPONENTS", 300)
    result, data = analysed(pbmc, tmp_path, annotator="pbmc")
    data = data[data.obs["qc"] == "pass"]
    cells = data.obs
    assert result.record["decisions"]["analysis"]["cells_fitted"] == 400
    assert cells["cluster"].notna().all()
    assert adjusted_rand_score(cells["label"], cells["cluster"]) > 0.35
    assert share_of_like_neighbours(data.obsm["X_umap"], cells["cluster"]) > 0.9
    # A graph of some of the cells would mislead scanpy's next step.
    assert not data.obsp
    markers = pd.read_csv(tmp_path / "out/markers.csv").query("by == 'cell_type'")
    commonest_of_b_cells = cells.loc[cells["label"] == "CD19+ B", "cell_type"].mode()[0]
    assert "CD79A" in list(markers.loc[markers["group"] == commonest_of_b_cells, "gene"][:5])


def test_pseudotime_starts_from_its_root(pbmc, tmp_path, monkeypatch):
    monkeypatch.setattr(cell_map, "MOST_CELLS", 400)
    cells = analysed(pbmc, tmp_path, trajectory_root="2")[1].obs
    assert cells.groupby("cluster", observed=True)["pseudotime"].median().idxmin() == "2"


def test_a_higher_resolution_gives_more_clusters(pbmc, tmp_path):
    coarse, fine = (
        analysed(pbmc, tmp_path / name, resolution=resolution, annotator="none")[1]
        .obs["cluster"]
        .nunique()
        for name, resolution in (("coarse", 0.2), ("fine", 2))
    )
    assert fine > coarse + 2


@pytest.mark.parametrize("most_cells", [1000, 300])
def test_samples_are_integrated_and_their_types_stay_apart(tmp_path, monkeypatch, most_cells):
    monkeypatch.setattr(cell_map, "MOST_CELLS", most_cells)
    is_second = np.arange(600) >= 300
    shift = np.random.default_rng(0).lognormal(0, 0.45, len(profiles()))
    cells = droplets(mixture(600), gains=np.where(is_second[:, None], shift, 1))
    samples = pd.DataFrame({"sample": np.where(is_second, "b", "a")}, cells.obs_names)
    samples.to_csv(tmp_path / "m.csv")
    result, data = analysed(cells, tmp_path, metadata=tmp_path / "m.csv")
    assert result.record["decisions"]["analysis"]["integrated_by"] == "sample"
    assert share_of_like_neighbours(data.obsm["X_pca"], is_second) > 0.95
    assert share_of_like_neighbours(data.obsm["X_umap"], is_second) < 0.7
    assert adjusted_rand_score(data.obs["lineage"], data.obs["cluster"]) > 0.95


def test_the_h5ad_is_written_once_and_is_ready_for_scanpy(pbmc, tmp_path, monkeypatch):
    written = []
    write_h5ad = stage.write_h5ad
    monkeypatch.setattr(
        stage, "write_h5ad", lambda *given, **named: written.append(write_h5ad(*given, **named))
    )
    result, data = analysed(pbmc, tmp_path, min_genes=220)
    assert len(written) == 1
    assert json.loads(data.uns["cellsight"])["summary"] == result.record["summary"]
    passes = (data.obs["qc"] == "pass").to_numpy()
    assert 0 < passes.mean() < 1
    assert np.array_equal(np.isfinite(data.obsm["X_pca"]).all(axis=1), passes)

    data = data[passes].copy()
    neighbours, _ = nearest(data.obsm["X_pca"], data.obsm["X_pca"], 15)
    assert set(data.obsp["distances"][7].indices) == set(neighbours[7, 1:])
    scanpy.tl.leiden(data, 0.5, flavor="igraph", n_iterations=2)
    assert adjusted_rand_score(data.obs["leiden"], data.obs["cluster"]) > 0.75

    scanpy.pp.normalize_total(data, target_sum=1e4)
    scanpy.pp.log1p(data)
    scanpy.tl.rank_genes_groups(data, "cluster", method="t-test_overestim_var", n_genes=25)
    theirs = scanpy.get.rank_genes_groups_df(data, "1")
    ours = pd.read_csv(tmp_path / "out/markers.csv").query("group == '1'")
    assert list(ours["gene"]) == list(theirs["names"])
    assert list(ours["score"]) == pytest.approx(list(theirs["scores"]), abs=0.01)
    assert list(ours["log2_fold_change"]) == pytest.approx(list(theirs["logfoldchanges"]), abs=0.01)
    assert list(ours["p_adjusted"]) == pytest.approx(list(theirs["pvals_adj"]), rel=0.02, abs=0)


def test_multiqc_gets_the_figures_and_no_markup(pbmc, tmp_path):
    counts = saved(pbmc[:150].copy(), tmp_path / "s.h5ad")
    result = cellsight.run(out=tmp_path / "out", counts=counts, annotator="pbmc", sample="<b>a&b")
    cells = result.cells()
    passing = cells.query("qc == 'pass'")
    content = json.loads((tmp_path / "out/cellsight_mqc.json").read_text())
    row = content["data"]["&lt;b&gt;a&amp;b"]
    assert row["Median counts"] == passing["n_counts"].median()
    assert row["Median genes"] == passing["n_genes"].median()
    assert row["Doublets"] == pytest.approx(
        100 * (cells["occupancy"] == "Doublet").mean(), abs=0.01
    )
    assert row["Unknown"] == pytest.approx(
        100 * (passing["cell_type"] == "Unknown").mean(), abs=0.01
    )


def test_a_failed_analysis_keeps_the_labels(pbmc, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr(steps, "draw_map", fail)
    with pytest.raises(MemoryError):
        cellsight.run(
            out=tmp_path / "out",
            counts=saved(pbmc, tmp_path / "s.h5ad"),
            annotator="pbmc",
            **NO_DOUBLETS,
        )
    assert pd.read_csv(tmp_path / "out/cells.csv")["best_guess"].notna().sum() == 700
    assert json.loads((tmp_path / "out/run.json").read_text())["status"].startswith(
        "labels written"
    )


def test_evaluate_shows_what_removal_gains(cli, pbmc, tmp_path):
    cells = pbmc[pbmc.obs["label"].isin(["CD19+ B", "CD14+ Monocyte"]), :250].copy()
    empty = np.arange(cells.n_obs) % 4 == 0
    ambient = np.random.default_rng(0).poisson(cells.X.mean(axis=0).A1 * 0.04, cells.shape)
    cells.X = sparse.csr_matrix(np.where(empty[:, None], ambient, cells.X.toarray()))
    cells.obs["held"] = np.where(empty, "Missing", "Singlet")
    cellsight.run(out=tmp_path / "out", counts=saved(cells, tmp_path / "s.h5ad"), analysis=False)
    scores = json.loads(
        cli("evaluate", "removal", tmp_path / "out", "--label", "label", "--occupancy", "held").out
    )
    assert scores["standard_genes"] > 20
    assert scores["with_removal"]["ami"] > scores["without_removal"]["ami"]
    assert scores["with_removal"]["true_types"] == {
        "precision": 1,
        "recall": 1,
        "true_negative_rate": 1,
    }
    assert scores["without_removal"]["leiden_clusters"]["recall"] < 1


@pytest.mark.parametrize("shift", [0, 3, 10, 60])
def test_markers_are_adjusted_as_if_every_gene_had_its_p_value(shift):
    rng = np.random.default_rng(shift)
    t = rng.normal(0, 2, 5000) + shift * rng.choice([-1, 0, 1], 5000, p=[0.02, 0.97, 0.01])
    freedom = rng.uniform(2, 400, 5000)
    chosen = np.argsort(-t)[:25]
    expected = stats.false_discovery_control(2 * stats.t.sf(np.abs(t), freedom))[chosen]
    np.testing.assert_allclose(adjusted_p_of(chosen, t, freedom), expected, rtol=1e-9)
