"""`--compare`: differential expression within types, and composition."""

import numpy as np
import pandas as pd
import pytest
from pydeseq2.default_inference import DefaultInference
from pydeseq2.utils import nb_nll
from scipy import stats

import cellsight
from cellsight import InputError
from cellsight.analysis import deseq
from cellsight.analysis.composition import share_effects
from cellsight.analysis.deseq_inference import BatchedInference
from cellsight.analysis.statistics import adjusted
from tests.samples import saved
from tests.simulated_studies import droplets, mixture, profiles

RAISED = "CD79A"


@pytest.fixture(scope="module")
def study():
    """Four donors. The drug raises one gene in B cells, and leaves a quarter of the monocytes."""
    lineages = mixture(960)
    is_treated = np.arange(960) >= 480
    is_raised = (is_treated & (lineages == "B"))[:, None] & (profiles().index == RAISED)
    cells = droplets(
        lineages,
        gains=np.where(is_raised, 4, 1),
        arm=np.where(is_treated, "a drug + x", "vehicle"),
        donor=np.arange(960) // 12 % 4,
    )
    return cells[~(is_treated & (lineages == "Mono") & (np.arange(960) // 3 % 4 > 0))].copy()


def compared(cells, folder, **options):
    counts = saved(cells, folder / "s.h5ad")
    result = cellsight.run(out=folder / "out", counts=counts, compare="arm", umis=False, **options)
    differential = pd.read_csv(folder / "out/differential.csv")
    return result, differential, pd.read_csv(folder / "out/composition.csv", index_col="cell_type")


def type_of(lineage, study, result):
    return result.cells()["population"][study.obs["lineage"].to_numpy() == lineage].mode()[0]


def test_a_change_in_composition_is_found_and_is_no_change_in_expression(study, tmp_path):
    result, differential, composition = compared(study, tmp_path, annotator="pbmc")
    method = result.record["decisions"]["analysis"]["differential_expression"]
    assert method == "pseudobulk by donor, paired, within each cell type"
    assert set(differential["against"]) == {"vehicle"}
    assert differential["cell_level_p_value"].isna().all()
    best = differential.loc[differential["p_value"].idxmin()]
    assert (best["gene"], best["cell_type"]) == (RAISED, type_of("B", study, result))
    assert best["log2_fold_change"] == pytest.approx(2, abs=0.3)
    assert (differential["p_adjusted"] < 0.05).sum() <= 3

    monocytes = composition.loc[type_of("Mono", study, result)]
    assert monocytes["ratio"] == pytest.approx(1 / 3, abs=0.05)
    assert monocytes["p_value"] < 0.05
    top = composition[composition["parent"].isna()]
    assert top[["share", "share_against"]].sum().tolist() == pytest.approx([1, 1])


def test_without_replicates_there_are_fold_changes_and_no_p_values(study, tmp_path):
    cells = study[study.obs["lineage"] == "B"].copy()
    del cells.obs["donor"]
    result, differential, composition = compared(
        cells, tmp_path, baseline="A Drug + X", annotator="none"
    )
    assert differential[["p_value", "p_adjusted"]].isna().all(axis=None)
    assert composition[["p_value", "p_adjusted"]].isna().all(axis=None)
    best = differential.iloc[0]
    assert best[["gene", "group", "cell_type"]].tolist() == [RAISED, "vehicle", "All cells"]
    assert best["log2_fold_change"] == pytest.approx(-2, abs=0.3)
    assert best["cell_level_p_adjusted"] < 1e-10
    assert any("Significance was not assessed" in s for s in result.record["not_assessed"])
    assert any("all cells were compared together" in w for w in result.record["warnings"])


def test_a_type_that_one_condition_lacks_is_named_and_not_tested(study, tmp_path):
    cells = study[(study.obs["lineage"] != "Mono") | (study.obs["arm"] == "vehicle")].copy()
    result, differential, composition = compared(cells, tmp_path, annotator="pbmc")
    monocytes = type_of("Mono", cells, result)
    assert monocytes not in set(differential["cell_type"])
    assert any(monocytes in sentence for sentence in result.record["not_assessed"])
    assert composition.loc[monocytes, "share"] == 0


def test_a_baseline_that_is_no_condition_is_refused_before_any_result(study, tmp_path):
    with pytest.raises(InputError, match=r"--baseline ctrl: is not a value of arm.*vehicle"):
        compared(study, tmp_path, baseline="ctrl")
    assert not (tmp_path / "out/cells.csv").exists()


def model_of(in_group, pairs=None):
    nuisance = (
        np.ones((len(in_group), 1)) if pairs is None else pd.get_dummies(pairs).to_numpy(float)
    )
    return np.column_stack([nuisance, in_group])


@pytest.mark.parametrize("paired", [True, False])
def test_shares_are_tested_between_replicates_and_not_between_cells(paired):
    rng = np.random.default_rng(0)

    def p_values(n_cells):
        units = np.arange(len(n_cells))
        model = model_of(units % 2, units // 2 if paired else None)
        return share_effects(n_cells, n_cells.sum(axis=1), model).p_values()

    usual = [60, 40, 30, 20, 20, 10, 10, 5]
    null = [p_values(rng.multinomial(2000, rng.dirichlet(usual, 6))) for _ in range(300)]
    assert 0.02 < np.mean(np.array(null) < 0.05) < 0.07
    # Two replicates of ten cells that agree by luck show nothing.
    assert p_values(np.array([[6.0, 4], [4, 6]] * 2)).min() > 0.2


def test_the_adjustment_is_scipys():
    p_values = np.random.default_rng(0).random(50) ** 3
    expected = [np.nan, *stats.false_discovery_control(p_values)]
    assert list(adjusted(np.append(np.nan, p_values))) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("pairs", [None, np.arange(12) // 2])
def test_the_batched_fits_agree_with_pydeseq2s_own(monkeypatch, pairs):
    rng = np.random.default_rng(0)
    in_group = np.arange(12) % 2 == 1
    means = rng.lognormal(4, 1, 120) * np.where(in_group[:, None] & (np.arange(120) < 15), 3, 1)
    means[in_group, -1] = 0
    counts = rng.poisson(means * rng.gamma(8, 1 / 8, means.shape)).astype(float)
    theirs = DefaultInference(n_cpus=1)
    checked = set()

    class Checked(BatchedInference):
        def lin_reg_mu(self, **given):
            mu = super().lin_reg_mu(**given)
            assert mu == pytest.approx(theirs.lin_reg_mu(**given))
            return mu

        def irls(self, **given):
            found = super().irls(**given)
            expected = theirs.irls(**given)
            assert found[0] == pytest.approx(expected[0], abs=0.01)
            assert found[2] == pytest.approx(expected[2], abs=0.01)
            checked.add("coefficients")
            return found

        def alpha_mle(self, **given):
            found = super().alpha_mle(**given)
            expected, _ = theirs.alpha_mle(**given)
            # PyDESeq2's optimiser stays at its lower bound for some genes, where the slope is flat.
            moved = expected > 1e-3
            assert moved.mean() > 0.8
            assert found[0][moved] == pytest.approx(expected[moved], rel=0.03)
            checked.add("dispersions")
            return found

        def wald_test(self, **given):
            found = super().wald_test(**given)
            assert np.array(found) == pytest.approx(np.array(theirs.wald_test(**given)))
            checked.add("tests")
            return found

    monkeypatch.setattr(deseq, "BatchedInference", Checked)
    strongest = deseq.deseq(counts, model_of(in_group, pairs)).index[:16]
    assert checked == {"coefficients", "dispersions", "tests"}
    assert len(set(strongest) & {*range(15), 119}) >= 14


@pytest.mark.parametrize("seed", [0, 8])
def test_fits_of_wildly_differing_replicates_are_as_likely_as_pydeseq2s(seed):
    """Whole steps swing for ever with the first seed, and fly off with the second."""
    rng = np.random.default_rng(seed)
    model = np.column_stack([np.ones(6), rng.normal(size=6), np.arange(6) % 2])
    counts = rng.poisson(300 * rng.gamma(1 / 4, 4, (6, 100))).astype(float)
    # Dispersions are drawn towards their trend, so a wild gene's is too low for it.
    dispersions = np.ones(100)
    given = counts, np.ones(6), model, dispersions, 0.5, 1e-8

    _, means, _, _ = BatchedInference().irls(*given)
    _, their_means, _, _ = DefaultInference(n_cpus=1).irls(*given)

    ours, theirs = (nb_nll(counts, mu.clip(0.5), dispersions) for mu in (means, their_means))
    # Under the floor, their optimiser calls a mean of nothing as good as one of half a count.
    is_above_floor = their_means.min(axis=0) > 0.5
    assert is_above_floor.mean() > 0.8
    assert (ours < theirs + 0.1)[is_above_floor].all()


def sparse_cells(rng, n_cells, depth=2000, gains=1):
    """(cells, genes) of one type, most of whose genes a cell has no count of."""
    shares = np.random.default_rng(1).lognormal(0, 2, 3000)
    means = depth * gains * shares / shares.sum()
    return rng.poisson(means * rng.gamma(4, 1 / 4, (n_cells, len(shares)))).astype(float)


def test_a_type_that_gets_ten_times_rarer_changes_no_gene():
    rng = np.random.default_rng(0)
    sums = np.array([sparse_cells(rng, n_cells).sum(axis=0) for n_cells in [120] * 8 + [12] * 8])
    found = deseq.deseq(sums, deseq.two_groups(np.arange(16) >= 8))
    assert len(found) > 2000
    assert (found["p_adjusted"] < 0.05).sum() <= 5


def test_fold_changes_between_cells_follow_the_genes_and_not_the_depth():
    rng = np.random.default_rng(0)
    is_lowered = np.arange(3000) % 50 == 0
    shallow = sparse_cells(rng, 200, depth=1000, gains=np.where(is_lowered, 0.25, 1))
    counts = np.vstack([sparse_cells(rng, 200), shallow])
    found = deseq.deseq(
        counts, deseq.two_groups(np.arange(400) >= 200), floor=deseq.SINGLE_CELL_FLOOR
    )
    changes = found["log2_fold_change"].groupby(is_lowered[found.index]).median()
    assert changes.tolist() == pytest.approx([0, -2], abs=0.3)
