"""What differs between arms or samples without being biology, and what a run says of it."""

from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from cellsight.analysis.compared_cells import ComparedCells
from cellsight.analysis.composition import compare_shares
from cellsight.analysis.deseq import deseq
from cellsight.analysis.differential import compare_expression
from cellsight.analysis.explained import by_one_replicate
from cellsight.analysis.expression import sum_expression
from cellsight.analysis.statistics import moderated_effects
from cellsight.reporting.methods import methods_paragraph
from cellsight.runs.design import plan_contrast
from cellsight.runs.options import RunOptions
from cellsight.runs.populations import Ancestry, Population
from tests.analysis.test_comparison import model_of
from tests.analysis.test_populations import TREE, named, sure
from tests.samples import saved
from tests.simulated_studies import droplets, mixture, profiles

N_CELLS = 1440
IS_TREATED = np.arange(N_CELLS) >= N_CELLS / 2
DONORS = np.arange(N_CELLS) // 12 % 3


def study(**columns):
    arms = np.where(IS_TREATED, "t", "c")
    return droplets(mixture(N_CELLS), arm=arms, donor=DONORS, **columns)


def with_genes(cells, **counts):
    extra = sparse.csr_matrix(np.column_stack([*counts.values()]).astype(np.float32))
    genes = pd.DataFrame(index=[*cells.var_names, *counts])
    return anndata.AnnData(sparse.hstack([cells.X, extra], format="csr"), cells.obs, genes)


def ran(cells, folder, **options):
    options = {"annotator": "none", "populations": "lineage", "integration": False, **options}
    counts = saved(cells, folder / "s.h5ad")
    return cellsight.run(out=folder / "out", counts=counts, umis=False, **options)


@pytest.fixture(scope="module")
def dirty(tmp_path_factory):
    """The treated arm has a tenth more soup, globin and Y genes, an induced gene and a bursting one."""
    rng = np.random.default_rng(0)
    cells = study(
        sample=[f"{arm:d}-{donor}" for arm, donor in zip(IS_TREATED, DONORS, strict=True)]
    )
    soup = rng.poisson(cells.X.mean(axis=0).A1 / 9 * IS_TREATED[:, None])
    cells.X = sparse.csr_matrix(cells.X + soup)
    is_b = (cells.obs["lineage"] == "B").to_numpy()
    bursts = np.zeros(N_CELLS)
    bursts[[721, 733, 745]] = 150
    cells = with_genes(
        cells,
        INDUCED=rng.poisson(np.where(IS_TREATED & is_b, 2, 0.2)),
        BURSTS=rng.poisson(0.3 + bursts),
        HBB=rng.poisson(np.where(IS_TREATED, 25, 0.1)),
        XIST=rng.poisson(1.0 * ~IS_TREATED),
        RPS4Y1=rng.poisson(1.0 * IS_TREATED),
    )
    folder = tmp_path_factory.mktemp("dirty")
    result = ran(cells, folder, compare="arm")
    genes = pd.read_csv(folder / "out/differential.csv", index_col=["cell_type", "gene"])
    return SimpleNamespace(cells=cells, out=folder / "out", record=result.record, genes=genes)


def test_ambient_rna_is_estimated_and_is_no_change_in_expression(dirty):
    shares = pd.read_csv(dirty.out / "samples.csv").groupby("arm")["ambient_share"].mean()
    assert shares["t"] - shares["c"] == pytest.approx(0.1, abs=0.03)
    significant = dirty.genes.query("p_adjusted < 0.05").drop(["XIST", "RPS4Y1"], level="gene")
    assert significant.index[0] == ("B", "INDUCED")
    assert len(significant) <= 5
    for gene in ("LYZ", "HBB"):
        row = dirty.genes.loc["NK", gene]
        assert row["log2_fold_change"] > 0.5
        assert row["ambient_share"] > 0.25
        assert (row["not_tested_because"], np.isnan(row["p_value"])) == ("ambient RNA", True)


def test_a_gene_of_a_few_cells_keeps_its_row_without_a_p_value(dirty):
    row = dirty.genes.loc["Mono", "BURSTS"]
    assert row["not_tested_because"] == "a few cells"
    assert row[["p_value", "p_adjusted"]].isna().all()


@pytest.mark.parametrize("paired", [True, False])
def test_a_gene_that_is_high_in_one_replicate_is_set_aside(paired):
    rng = np.random.default_rng(0)
    means = np.tile(rng.lognormal(4, 1, 300), (8, 1))
    means[:, 0] = [5, 5, 5, 5, 5, 5, 5, 2000]
    means[:, 1] = [5, 200, 5, 200, 5, 200, 5, 900]
    counts = rng.poisson(means * rng.gamma(30, 1 / 30, means.shape)).astype(float)
    in_group = np.arange(8) % 2 == 1
    pairs = np.arange(8) // 2 if paired else np.arange(8)
    found = deseq(counts, model_of(in_group, pairs if paired else None)).sort_index()
    # Whether DESeq2 alone is taken in depends on the other genes, so it is assumed here.
    found.loc[0, "p_value"] = 0.001
    set_aside = by_one_replicate(found, counts, counts.sum(axis=1), in_group, pairs)
    assert list(np.flatnonzero(set_aside)) == [0]
    assert found.loc[0, "is_outlier"] == (not paired)


def test_the_run_says_that_soup_globin_and_sex_differ(dirty):
    (comparison,) = dirty.record["findings"]["comparisons"]
    cautions = {caution["kind"]: caution["text"] for caution in comparison["cautions"]}
    assert set(cautions) == {"ambient", "globin", "sex"}
    assert "t has 3 male, and c has 3 female" in cautions["sex"]
    assert set(cautions.values()) <= set(dirty.record["warnings"])
    assert "t was compared with c (3 against 3 by donor, paired)" in methods_paragraph(dirty.record)


def test_the_pseudobulks_are_the_sums_that_were_tested(dirty):
    sums = anndata.read_h5ad(dirty.out / "pseudobulk.h5ad")
    own = sums[sums.obs.eval("cell_type == 'NK' and condition == 't' and replicate == '1'")]
    passes = (pd.read_csv(dirty.out / "cells.csv")["qc"] == "pass").to_numpy()
    cells = dirty.cells[passes & dirty.cells.obs.eval("lineage == 'NK' and sample == '1-1'")]
    assert own.obs[["cells", "sample"]].values.tolist() == [[cells.n_obs, "1-1"]]
    assert np.array_equal(own.X.toarray(), cells.X.sum(axis=0))


def test_a_confounded_batch_gives_fold_changes_alone_and_odd_samples_are_flagged(tmp_path):
    sample = (3 * IS_TREATED + DONORS)[::2]
    shift = np.random.default_rng(0).lognormal(0, 0.8, len(profiles()))
    cells = droplets(
        mixture(len(sample)),
        gains=np.where((sample == 4)[:, None], shift / shift.mean(), 1),
        sizes=np.where(sample == 1, 0.15, 1),
        sample=[f"s{number}" for number in sample],
        arm=np.where(sample >= 3, "t", "c"),
        run=sample // 3,
    )
    record = ran(cells, tmp_path, compare="arm", covariates=["run"], min_genes=20).record
    assert any("run and arm can't be told apart" in text for text in record["not_assessed"])
    assert "Benjamini" not in methods_paragraph(record)
    for name in ("differential.csv", "composition.csv"):
        table = pd.read_csv(tmp_path / "out" / name)
        assert table.filter(regex="p_value|p_adjusted").isna().all(axis=None)
        assert "design" in set(table["not_tested_because"])
    flagged = record["findings"]["flagged_samples"]
    assert flagged == {"s1": ["low_depth"], "s4": ["expression_outlier"]}


def test_samples_of_sorted_cells_stay_apart(tmp_path):
    cells = droplets(mixture(300), sample=mixture(300))
    table = ran(cells, tmp_path, annotator="atlas", populations="", integration=True).cells()
    data = anndata.read_h5ad(tmp_path / "out/cells.h5ad")[table["qc"].to_numpy() == "pass"]
    assert (data.obs.groupby("cluster", observed=True)["sample"].nunique() == 1).all()
    moves = np.linalg.norm(data.obsm["X_pca_harmony"] - data.obsm["X_pca"], axis=1)
    assert np.median(moves) == 0


def contrast_of(cells):
    table = cells.assign(row="", col="")
    return plan_contrast(table, cells[["donor"]], "t", "c", RunOptions(compare="condition"))


def test_a_change_in_a_lineages_mix_is_no_change_in_its_expression():
    data = study()
    is_lost = IS_TREATED & (data.obs["lineage"] == "B") & (np.arange(N_CELLS) // 36 % 3 > 0)
    data = data[~is_lost & (data.obs["lineage"] != "Mono")]
    cells = data.obs.reset_index(drop=True).rename(columns={"arm": "condition"})
    cells = cells.assign(sample="s", matrix_row=cells.index, n_counts=data.X.sum(axis=1).A1)
    counts = SimpleNamespace(
        genes=pd.DataFrame({"name": data.var_names, "symbol": "", "is_gene": True}),
        chunks=lambda rows: [sparse.csr_array(data.X[rows])],
        soups={},
    )
    contrast = contrast_of(cells)
    expression = sum_expression(counts, cells.assign(population=cells["lineage"]), [contrast])
    lineage = Population("Lymphocyte", "", is_lineage=True, cells=len(cells))

    def n_significant(branches):
        genes = compare_expression(expression, contrast, lineage, branches).genes
        return (genes["p_adjusted"] < 0.05).sum()

    assert n_significant({"B": "B", "NK": "NK"}) == 0
    assert n_significant({"B": "pooled", "NK": "pooled"}) > 30


def shares_of(treated, control, depth_ratio=1):
    """Compare three pairs of samples, of which each has these kinds of cells."""
    arms = [named(*kinds) for kinds in (treated, control) * 3]
    tables = [
        cells.assign(condition="tc"[i % 2], donor=i // 2, sample="s")
        for i, (cells, _) in enumerate(arms)
    ]
    cells = pd.concat(tables, ignore_index=True)
    cells["population"] = cells["cell_type"].replace("T", "Treg")
    run = SimpleNamespace(card=TREE, probabilities=np.vstack([chances for _, chances in arms]))
    compared = ComparedCells(cells, Ancestry.of(TREE), labelled=run)
    return compare_shares(compared, contrast_of(cells), depth_ratio).set_index("cell_type")


def test_a_share_adds_up_probabilities_within_each_cells_own_name():
    unsure = ("T", 100, {"Treg": 0.63, "CD8 naive T": 0.27, "CD14 Mono": 0.05})
    monocytes = sure("CD14 Mono", 100)
    table = shares_of([unsure, monocytes], [sure("Treg", 70), sure("CD8 naive T", 30), monocytes])
    expected = {"T": 0.5, "Treg": 0.35, "CD8 naive T": 0.15, "CD14 Mono": 0.5}
    assert table["share"].to_dict() == pytest.approx(expected)
    assert table["share_against"].to_dict() == pytest.approx(expected)
    assert list(table["parent"]) == ["", "T", "T", ""]


def test_a_change_that_depth_could_cause_is_not_significant():
    def p_value(n_treg, depth_ratio):
        treated = [sure("Treg", n_treg), sure("CD14 Mono", 2000 - n_treg)]
        control = [sure("Treg", 1000), sure("CD14 Mono", 1000)]
        return shares_of(treated, control, depth_ratio).loc["Treg", "p_value"]

    assert p_value(880, depth_ratio=1) < 0.01
    assert p_value(880, depth_ratio=0.4) > 0.2
    assert p_value(500, depth_ratio=0.4) < 0.001


def test_the_moderated_test_is_limmas():
    values = np.sin(np.square(np.arange(30.0))).reshape(6, 5) * [0.2, 0.5, 1, 2, 4]
    model = np.column_stack([np.ones(6), np.arange(6) % 2])
    # From eBayes(lmFit(t(values), model)).
    expected = [0.770063, 0.000439128, 0.864937, 0.572152, 0.621793]
    assert list(moderated_effects(values, model).p_values()) == pytest.approx(expected, rel=1e-4)
