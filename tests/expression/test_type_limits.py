"""QC's limits allow for what is usual for a cell's type."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits
from cellsight.expression.labelled import labelled
from cellsight.models.annotator.card import CellType, ModelCard

TYPES = [CellType(name=name) for name in ("Platelet", "Monocyte", "B", "Leukocyte")]
CARD = ModelCard(name="", description="", preset="", species="", classes=[], types=TYPES)


def results(rows, fixed=None):
    """``rows`` have the columns of both the assessed cells and their labels."""
    table = pd.DataFrame(rows).assign(matrix_row=lambda t: range(len(t)), unknown_because="")
    cells = table.filter(["matrix_row", "qc", "pct_mito", "qc_group"])
    cells = cells.assign(occupancy="", reviewed_by="", needs_review="")
    labels = table.assign(confidence=0.9, cell_type_confidence=0.9)
    return labelled(cells, labels, np.array([], int), CARD, fixed or Limits(), Notes())


def cell(kind, pct_mito, **others):
    qc = "high_mito" if pct_mito > 15 else "pass"
    usual = {"best_guess": kind, "cell_type": kind, "qc_group": 0, "small_by_nature": False}
    return usual | {"qc": qc, "pct_mito": pct_mito} | others


MONOCYTES = [cell("Monocyte", percent) for percent in np.linspace(20, 30, 30)]
B_CELLS = [cell("B", percent) for percent in np.linspace(2, 6, 100)]


@pytest.mark.parametrize("min_genes", [None, 200])
def test_a_type_that_is_small_by_nature_passes_only_the_adaptive_limit(min_genes):
    faults = ["low_genes", "low_genes", "low_genes;high_mito"]
    rows = [
        cell("Platelet", 0, qc=qc, small_by_nature=is_small)
        for qc, is_small in zip(faults, [True, False, True], strict=True)
    ]
    table = results(rows, Limits(min_genes=min_genes))
    assert list(table["qc"]) == ["low_genes" if min_genes else "pass", *faults[1:]]
    assert list(table["cell_type"]) == ["" if min_genes else "Platelet", "", ""]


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
