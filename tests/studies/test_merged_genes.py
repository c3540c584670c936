"""Which genes a study keeps where its files list different ones."""

import anndata
import numpy as np
import pandas as pd
import pytest

from cellsight.core.progress import Silent
from cellsight.embedded.batches import run_samplesheet
from cellsight.ingest.merged_genes import known_in_all
from cellsight.ingest.merged_names import may_be_one_gene
from tests.count_files import barcodes, real_genes

N_GENES = 5000
SHARES = np.random.default_rng(0).lognormal(0, 2, N_GENES)
SHARES /= SHARES.sum()
NO_MITO = np.zeros(N_GENES, bool)


def detected(n_counts, seed, gains=1, listed=True):
    """A file's totals, if it lists those of the ``listed`` genes that it detected."""
    totals = np.random.default_rng(seed).poisson(n_counts * SHARES * gains)
    return np.where(listed & (totals > 0), totals, np.nan)


@pytest.mark.parametrize(("n_cut", "n_counts"), [(1, 1e6), (1, 1e8), (100, 1e6)])
def test_files_cut_to_a_panel_are_seen_however_large_and_many(n_cut, n_counts):
    in_panel = np.quantile(SHARES, 0.8) < SHARES
    cut = [detected(n_counts, seed, listed=in_panel) for seed in range(n_cut)]
    known = known_in_all([*cut, detected(1e6, 1000)], NO_MITO)
    assert (known == in_panel).all()


def test_genes_that_one_annotation_lacks_are_not_taken_as_zero():
    is_coding = (np.arange(N_GENES) % 10 > 0) | (SHARES > 2e-4)
    assert SHARES[~is_coding].sum() < 0.03
    known = known_in_all([detected(2e6, 0, listed=is_coding), detected(2e6, 1)], NO_MITO)
    assert not known[~is_coding].any()


def test_genes_that_a_treatment_switches_on_are_kept():
    # Some of the 500 genes that it raises were off before, and more were only low.
    gains = np.ones(N_GENES)
    gains[:500] = np.geomspace(1e-3, 0.3, 500)
    control, treated = detected(2e6, 0, gains), detected(2e6, 1)
    assert np.count_nonzero(np.isnan(control) & (treated > 20)) > 20
    assert known_in_all([control, treated], NO_MITO).all()


def test_a_repeated_symbol_that_only_some_files_part_is_left_out():
    genes = pd.DataFrame(
        [
            ("PSMA2", "", True),
            ("PSMA2-1", "", False),
            ("TBCE", "", True),
            ("TBCE.1", "", True),
            ("MATR3", "ENSG00000015479", True),
            ("MATR3-1", "ENSG00000280987", False),
            ("NKX2-1", "", False),
        ],
        columns=["symbol", "id", "is_shared"],
    )
    is_parted = may_be_one_gene(genes, genes["is_shared"].to_numpy())
    assert list(genes["symbol"][is_parted]) == ["PSMA2", "PSMA2-1"]


def genes_of_study(tmp_path, control, treated):
    """The genes in a study of two files, each of which detected all the genes that it names."""
    for seed, (name, symbols) in enumerate({"control": control, "treated": treated}.items()):
        values = np.random.default_rng(seed).poisson(3, (len(symbols), 30))
        pd.DataFrame(values, symbols, barcodes(30)).to_csv(tmp_path / f"{name}.csv")
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("sample,counts,group\ncontrol,control.csv,pair\ntreated,treated.csv,pair")
    run_samplesheet(sheet, {"annotator": "none", "analysis": False}, tmp_path / "out", Silent())
    return set(anndata.read_h5ad(tmp_path / "out/group-pair/cells.h5ad").var_names)


def test_a_gene_that_the_index_lacks_is_one_gene_in_any_letter_case(tmp_path):
    symbols = [*real_genes("mouse")["symbol"], "l7Rn6", "tdTomato"]
    treated = [symbol.upper() for symbol in [*symbols, "Egfp"]]
    assert genes_of_study(tmp_path, symbols, treated) == {*symbols, "EGFP"}


def test_a_gene_is_not_zero_in_a_file_that_has_it_as_r_spells_it(tmp_path):
    symbols = list(real_genes("mouse")["symbol"])
    control = [*symbols, "Gt(ROSA)26Sor", "7SK-like"]
    treated = [*symbols, "Gt.ROSA.26Sor", "X7SK.like", "Egfp"]
    assert genes_of_study(tmp_path, control, treated) == {*symbols, "Egfp"}


def test_a_gene_is_not_zero_in_a_file_of_another_annotation(tmp_path):
    renamed = {"IL8": "CXCL8", "GNB2L1": "RACK1", "SDPR": "CAVIN2", "IGJ": "JCHAIN", "AES": "TLE5"}
    symbols = sorted(set(real_genes("human")["symbol"][:300]) - {*renamed.values()})
    # Cell Ranger's first human reference has no genes of the T cell receptor.
    kept = genes_of_study(tmp_path, [*symbols, *renamed], [*symbols, *renamed.values(), "TRBC2"])
    assert kept == {*symbols, *renamed}
