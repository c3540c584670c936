"""QC's limits allow for what is usual for a cell's type."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits, fitted_max_mito
from cellsight.expression.labelled import labelled
from cellsight.models.annotator.card import CellType, ModelCard

TYPES = [CellType(name=name) for name in ("Platelet", "Leukocyte")]
TYPES += [CellType(name=name, parent="Leukocyte") for name in ("Monocyte", "B", "T")]
CARD = ModelCard(name="", description="", preset="", species="", classes=[], types=TYPES)


def results(rows, fixed=None):
    """``rows`` have the columns of both the assessed cells and their labels."""
    table = pd.DataFrame(rows).assign(matrix_row=lambda t: range(len(t)), unknown_because="")
    cells = table.filter(["matrix_row", "qc", "pct_mito", "n_genes", "qc_group"])
    cells = cells.assign(occupancy="", reviewed_by="", needs_review="")
    labels = table.assign(confidence=0.9, cell_type_confidence=0.9)
    return labelled(cells, labels, np.array([], int), CARD, fixed or Limits(), Notes())


def cell(kind, pct_mito, **others):
    qc = "high_mito" if pct_mito > 15 else "pass"
    usual = {"best_guess": kind, "cell_type": kind, "qc_group": 0, "small_by_nature": False}
    return usual | {"qc": qc, "pct_mito": pct_mito, "n_genes": 3000} | others


MONOCYTES = [cell("Monocyte", percent) for percent in np.linspace(20, 30, 30)]
B_CELLS = [cell("B", percent) for percent in np.linspace(2, 6, 100)]


@pytest.mark.parametrize("min_genes", [None, 200])
def test_a_type_that_is_small_by_nature_passes_only_the_adaptive_limit(min_genes):
    faults = ["low_genes", "low_genes", "low_genes;high_mito"]
    rows = [
        cell("Platelet", 0, qc=qc, n_genes=100, small_by_nature=is_small)
        for qc, is_small in zip(faults, [True, False, True], strict=True)
    ]
    table = results(rows, Limits(min_genes=min_genes))
    assert list(table["qc"]) == ["low_genes" if min_genes else "pass", *faults[1:]]
    assert list(table["cell_type"]) == ["" if min_genes else "Platelet", "", ""]


def small(kind, n_genes=600, **others):
    return cell(kind, 2, **{"qc": "low_genes", "n_genes": n_genes} | others)


@pytest.mark.parametrize("n_cells", [1, 12, 120])
def test_small_cells_of_a_known_type_pass_among_large_ones(n_cells):
    rows = [small("T")] * n_cells + B_CELLS
    assert set(results(rows)["qc"]) == {"pass"}
    assert list(results(rows, Limits(min_genes=1000))["qc"][:n_cells]) == ["low_genes"] * n_cells


@pytest.mark.parametrize(
    "debris",
    [
        small("B"),
        small("T", n_genes=150),
        small("T", cell_type="Leukocyte"),
        small("T", cell_type="Unknown"),
        small("T", qc="low_genes;high_mito"),
    ],
)
def test_small_cells_admit_no_debris(debris):
    assert results([debris, *[small("T", 400)] * 12, *B_CELLS])["qc"][0] == debris["qc"]


@pytest.mark.parametrize(("median", "limit"), [(0, 5), (0.3, 5), (1, 10), (2, 15), (6, 15)])
def test_nuclei_get_a_mitochondrial_limit_of_their_own(median, limit):
    assert fitted_max_mito(median * np.linspace(0.8, 1.2, 101)) == limit


def test_real_t_cells_pass_among_a_tumours_cells_and_its_fragments_fail(data):
    tumour = anndata.read_h5ad(data / "studies/gao2021_breast_tumour.h5ad")
    tumour = tumour[np.argsort(-tumour.X.sum(axis=1).A1)[:100]]
    blood = anndata.read_h5ad(data / "counts/pbmc3k.h5ad")
    t_cells = blood[blood.obs["cell_type"] == "CD4 T"][:25]
    fragments = tumour[:10].copy()
    fragments.X.data = np.random.default_rng(0).binomial(fragments.X.data.astype(int), 0.015)
    fragments.X.eliminate_zeros()
    cells = anndata.concat([t_cells, fragments, tumour], index_unique="-")
    cells.obs_names = [f"cell{number}" for number in range(cells.n_obs)]
    qc = cellsight.annotate(cells, annotator="atlas")["qc"]
    assert set(qc[:25]) == {"pass"}
    assert qc[25:35].str.contains("low_genes").all()


def test_a_lineage_is_judged_by_its_own_mitochondrial_share():
    table = results(MONOCYTES + B_CELLS)
    assert list(table["cell_type"][:30]) == ["Monocyte"] * 30
    fixed = results(MONOCYTES + B_CELLS, Limits(max_mito=15))
    assert list(fixed["qc"][:30]) == ["high_mito"] * 30


@pytest.mark.parametrize(
    "outlier",
    [
        cell("Monocyte", 60),
        cell("B", 25),
        cell("Platelet", 25),
        cell("Monocyte", 25, cell_type="Leukocyte"),
        cell("Monocyte", 25, cell_type="Unknown"),
        cell("Monocyte", 25, qc_group=1),
        cell("Monocyte", 25, qc="doublet;high_mito"),
    ],
)
def test_a_lineages_limit_admits_no_other_cell(outlier):
    assert results([outlier, *MONOCYTES, *B_CELLS])["qc"][0] == outlier["qc"]


def test_a_stored_run_whose_qc_is_settled_keeps_it():
    rows = pd.DataFrame(MONOCYTES + B_CELLS).assign(qc_group=-1)
    assert list(results(rows)["qc"]) == list(rows["qc"])


def test_swansons_monocytes_pass_and_the_report_says_why(data, tmp_path):
    counts = data / "studies/swanson2021_pbmc.h5ad"
    run = cellsight.run(out=tmp_path, counts=counts, annotator="pbmc", analysis=False)
    monocytes = run.cells().query("best_guess == 'CD14 Mono'")
    assert (monocytes["qc"] == "pass").mean() > 0.9
    assert run.record["decisions"]["quality"]["passed_for_their_type"]["CD14 Mono"] > 50
    assert "usual for their type" in (tmp_path / "report.html").read_text()


def test_damaged_cells_still_fail(data):
    """A fifth of real cells lose nine tenths of their cytoplasm's counts."""
    cells = anndata.read_h5ad(data / "counts/hao2021_unlabelled.h5ad")
    counts = cells.X.toarray().astype(int)
    lost = np.ix_(np.arange(200), ~cells.var_names.str.startswith("MT-"))
    counts[lost] = np.random.default_rng(0).binomial(counts[lost], 0.1)
    cells.X = sparse.csr_matrix(counts)
    said = cellsight.annotate(cells, annotator="atlas", min_genes=1)
    over_the_limit = said[:200].query("pct_mito > 20")
    assert len(over_the_limit) > 150
    assert (over_the_limit["qc"] == "high_mito").mean() > 0.97
