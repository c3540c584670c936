"""Telling cells from empty droplets, by their sizes and against the soup."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellsight import InputError
from cellsight.ingest.counts.cell_calling import Lane, call_cells
from cellsight.ingest.counts.soup_model import fit_soup
from tests.count_files import soup_droplets, stored_counts, study, with_soup, write_h5
from tests.samples import read_counts, saved


def called(counts, is_unfiltered=True):
    counts = sparse.csr_array(counts, dtype=np.float32)
    lane = Lane(counts.sum(axis=1, dtype=float), lambda rows: iter([counts[rows]]))
    return call_cells(lane, is_unfiltered=is_unfiltered).is_cell


def thinned(counts, share):
    counts = counts.copy()
    counts.data = np.random.default_rng(0).binomial(counts.data.astype(int), share).astype("f4")
    counts.eliminate_zeros()
    return counts


@pytest.mark.parametrize("concentration", [300, 1e6])
def test_p_values_of_empty_droplets_are_uniform(concentration):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(500, 0.3))
    totals = rng.integers(100, 1000, 8000)
    own_shares = rng.dirichlet(concentration * shares + 1e-9, len(totals))
    droplets = sparse.csr_array(rng.multinomial(totals, own_shares), dtype=np.float32)
    model = fit_soup(droplets[:2000])
    assert concentration / 5 < model.concentration < 1.5 * concentration
    p_values = model.p_values([droplets[2000:]])
    assert 0.03 < (p_values < 0.05).mean() < 0.07
    assert (p_values < 0.001).mean() < 0.003


@pytest.mark.parametrize("size", [15, 150, 600])
@pytest.mark.parametrize("n_misread", [0, 5000])
def test_cells_are_found_in_any_soup(pbmc, size, n_misread):
    cells = 3 * pbmc.X[:200]
    soup = soup_droplets(cells, 2200, size)
    raw = sparse.vstack([cells + soup[:200], soup[200:], soup_droplets(cells, n_misread, 1.5)])
    is_cell = called(raw)
    assert is_cell[:200].mean() >= 0.99
    assert is_cell[200:].sum() <= 2


def test_small_cells_are_found_beside_large_ones_and_within_the_soups_sizes(pbmc):
    large = study(n_cells=100, depth=40).X
    small = thinned(pbmc.X[:12, : large.shape[1]], 0.8)
    soup = soup_droplets(large, 2012, 300)
    is_cell = called(sparse.vstack([large, small + soup[:12], soup[12:]]))
    assert is_cell[:112].all()
    assert is_cell[112:].sum() <= 2


def test_cells_that_differ_little_from_the_soup_are_found_by_their_like(pbmc):
    cells = thinned(pbmc.X[:400], 0.5)
    soup = soup_droplets(cells, 4400, 400)
    is_cell = called(sparse.vstack([3 * pbmc.X[400:500], cells + soup[:400], soup[400:]]))
    assert is_cell[100:500].mean() > 0.9
    assert is_cell[500:].sum() <= 4


def test_many_small_cells_are_not_taken_for_the_soup(pbmc):
    large = 50 * pbmc.X[:40]
    for size in (2, 15):
        is_cell = called(sparse.vstack([large, pbmc.X[40:], soup_droplets(large, 3000, size)]))
        assert is_cell[:700].mean() >= 0.95
        assert not is_cell[700:].any()


def test_cells_that_are_like_the_soup_are_told_by_their_size():
    is_cell = called(with_soup(study(n_cells=300), n_droplets=3000, size=20).X)
    assert list(is_cell) == [True] * 300 + [False] * 3000


def shallow_cells(pbmc):
    return anndata.AnnData(
        sparse.vstack([thinned(pbmc.X[:640], 0.2), 5 * pbmc.X[640:]]), var=pbmc.var
    )


@pytest.mark.parametrize(("name", "n_warnings"), [("cell_feature_matrix.h5", 0), ("s.h5", 1)])
def test_a_shallow_file_of_cells_alone_keeps_them_all(pbmc, tmp_path, name, n_warnings):
    data = shallow_cells(pbmc)
    data.var["gene_ids"] = ""
    read = read_counts(write_h5(tmp_path / name, {"matrix": data}))
    assert len(read.obs) == 700
    assert sum("taken for cells" in warning for warning in read.notes.warnings) == n_warnings


def test_a_plain_soup_is_seen_under_any_name_and_each_lane_has_its_own(tmp_path):
    lanes = [with_soup(study(depth=8, seed=size), 600, size) for size in (50, 400)]
    data = anndata.concat(lanes, keys=["a", "b"], index_unique="_", merge="first")
    counts = stored_counts(saved(data, tmp_path / "s.h5ad"), tmp_path)
    lane_of = counts.obs["lane"].set_axis(counts.positions)
    assert list(lane_of[[*range(60), *range(660, 720)]]) == ["1_a"] * 60 + ["1_b"] * 60
    assert len(lane_of) <= 122
    for soup, lane, size in zip(counts.soups.values(), lanes, (50, 400), strict=True):
        assert soup.ambient_share == pytest.approx(size / lane.X[:60].sum(axis=1).mean(), rel=0.15)
        curve = soup.curve
        assert (curve.ranks[-1], curve.totals[0]) == (660, lane.X.sum(axis=1).max())
        assert set(curve.cell_shares[curve.ranks <= 60]) == {1}
        assert curve.cell_shares[curve.ranks > 65].mean() < 0.02


def test_a_matrix_whose_soup_was_removed_loses_only_its_zeros():
    cells = study(n_cells=300, depth=0.2).X
    is_cell = called(sparse.vstack([cells, sparse.csr_array((2000, cells.shape[1]))]))
    assert list(is_cell) == [True] * 300 + [False] * 2000


def test_a_raw_matrix_without_cells_is_refused(tmp_path):
    data = with_soup(study(), n_droplets=1000, size=40)[60:].copy()
    with pytest.raises(InputError, match="no barcode stands out from the empty droplets"):
        read_counts(write_h5(tmp_path / "raw_feature_bc_matrix.h5", {"matrix": data}))


@pytest.mark.parametrize(
    "name", ["mouse_neurons900_raw_first_50k", "mouse_nuclei2k_raw_1001_genes"]
)
def test_calls_agree_with_emptydrops_on_real_lanes(data, name):
    folder = data / "droplets" / name
    theirs = pd.read_csv(folder / "emptydrops.csv").query("emptydrops_fdr <= 0.001")["barcode"]
    ours = set(read_counts(folder).obs["cell_id"])
    assert len(ours & set(theirs)) / len(ours | set(theirs)) > 0.9
