"""Which genes a study keeps where its files list different ones."""

import numpy as np
import pandas as pd
import pytest

from cellsight.ingest.merged_genes import known_in_all, parted_differently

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
    is_parted = parted_differently(genes, genes["is_shared"].to_numpy())
    assert list(genes["symbol"][is_parted]) == ["PSMA2", "PSMA2-1"]
