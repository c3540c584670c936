"""Whole runs on the inputs that reach beyond the readers: raw matrices, two genomes, metadata."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from cellsight import InputError
from cellsight.runs.artifacts import barcodes
from tests.count_files import barcodes as make_barcodes
from tests.count_files import study, with_soup, write_h5, write_lines, write_trio
from tests.samples import QUICK, read_counts, saved


def run(tmp_path, counts, **options):
    if isinstance(counts, anndata.AnnData):
        counts = saved(counts, tmp_path / "s.h5ad")
    return cellsight.run(out=tmp_path / "out", counts=counts, **QUICK | options)


def stored(result):
    return anndata.read_h5ad(result.folder / "cells.h5ad")


@pytest.fixture
def unfiltered(pbmc):
    """300 cells among 5,000 droplets, some with names that a CSV file must quote."""
    rng = np.random.default_rng(0)
    ambient = sparse.random(5000, pbmc.n_vars, 0.003, "csr", random_state=rng, data_rvs=np.ones)
    order = rng.permutation(5300)
    names = [*make_barcodes(5298), "=odd", 'two,\n"lines"']
    columns = {"half": np.where(order % 2, "a", "b"), "reads": order, "is_cell": order < 300}
    counts = sparse.vstack([pbmc.X[:300], ambient], format="csr", dtype=np.float32)[order]
    return anndata.AnnData(counts, pd.DataFrame(columns, names), pbmc.var)


def test_empty_droplets_keep_their_rows_and_change_no_cell(unfiltered, tmp_path, monkeypatch):
    monkeypatch.setattr(barcodes, "_NAMES_IN_A_LINE", 2000)
    is_cell = unfiltered.obs["is_cell"].to_numpy()
    result = run(tmp_path, unfiltered, annotator="pbmc", analysis=True)
    (tmp_path / "filtered").mkdir()
    filtered = run(
        tmp_path / "filtered", unfiltered[is_cell].copy(), annotator="pbmc", analysis=True
    )

    cells = result.cells()
    assert list(cells["cell_id"].str.removeprefix("'")) == list(unfiltered.obs_names)
    assert list(cells["qc"] == "empty_droplet") == list(~is_cell)
    assert list(cells["n_counts"]) == list(unfiltered.X.sum(axis=1).A1)
    pd.testing.assert_frame_equal(cells[is_cell].reset_index(drop=True), filtered.cells())
    assert result.record["summary"]["rows"] == 5300
    assert result.record["summary"]["qc"]["empty_droplet"] == 5000

    whole, part = stored(result), stored(filtered)
    assert (whole.X != unfiltered.X).nnz == 0
    assert list(whole.obs_names) == list(whole.obs["cell_id"]) == list(unfiltered.obs_names)
    for title in ("qc", "n_genes", "sample"):
        assert list(whole.obs[title]) == list(cells[title])
    for title, column in unfiltered.obs.items():
        assert list(whole.obs[title]) == list(column)
    pd.testing.assert_frame_equal(whole.obs[is_cell], part.obs, check_categorical=False)
    for key, values in part.obsm.items():
        np.testing.assert_array_equal(whole[is_cell].obsm[key], values)
        assert np.isnan(np.asarray(whole.obsm[key])[~is_cell]).all()
    assert (whole[is_cell].obsp["distances"] != part.obsp["distances"]).nnz == 0


@pytest.mark.filterwarnings("ignore:AnnData is an unfiltered")
def test_annotate_gives_empty_droplets_their_rows(unfiltered):
    table = cellsight.annotate(unfiltered, annotator="pbmc")
    assert list(table["cell_id"]) == list(table.index) == list(unfiltered.obs_names)
    assert list(table["qc"] != "empty_droplet") == list(unfiltered.obs["is_cell"])
    assert list(table["confidence"].notna()) == list(unfiltered.obs["is_cell"])


def test_annotate_takes_backed_and_lazy_matrices(pbmc, tmp_path):
    cells = pbmc[:100].copy()
    cells.layers["by_gene"] = cells.X.tocsc()
    expected = cellsight.annotate(cells, annotator="pbmc")
    path = saved(cells, tmp_path / "s.h5ad")
    with h5py.File(path) as root:
        lazy = anndata.AnnData(
            anndata.io.sparse_dataset(root["layers/by_gene"]), cells.obs, cells.var
        )
        for data in (lazy, anndata.read_h5ad(path, backed="r")):
            pd.testing.assert_frame_equal(cellsight.annotate(data, annotator="pbmc"), expected)
    with pytest.raises(InputError, match="is a DataFrame, not an AnnData"):
        cellsight.annotate(cells.to_df(), annotator="pbmc")


def test_annotate_takes_metadata(pbmc, tmp_path):
    samples = ["a", "b"] * 30
    pd.DataFrame({"sample": samples}, pbmc.obs_names[:60]).to_csv(tmp_path / "meta.csv")
    table = cellsight.annotate(pbmc[:60], annotator="pbmc", metadata=tmp_path / "meta.csv")
    assert list(table["sample"]) == samples


def barnyard(human):
    """40 human cells, 30 mouse cells and 10 of both, with a hundredth of the other's RNA in each."""
    mouse = study("mouse", 80)
    human = human[:80].copy()
    human.var["gene_ids"] = ""
    human.X = sparse.csr_matrix(
        np.floor(human.X.toarray() * np.repeat([[1], [0.01], [1]], [40, 30, 10], 0))
    )
    mouse.X = sparse.csr_matrix(
        np.floor(mouse.X.toarray() * np.repeat([[0.01], [1], [1]], [40, 30, 10], 0))
    )
    mouse.obs_names = human.obs_names
    for genome, data in (("GRCh38_", human), ("mm10___", mouse)):
        data.var_names = genome + data.var_names
    return human, mouse


@pytest.mark.parametrize("layout", ["one matrix", "a group each", "a folder each"])
def test_two_genomes_are_read_together_or_one_alone(pbmc, tmp_path, layout):
    human, mouse = barnyard(pbmc)
    path = tmp_path / "s.h5"
    if layout == "one matrix":
        write_h5(path, {"matrix": anndata.concat([human, mouse], axis=1)})
    elif layout == "a group each":
        write_h5(path, {"GRCh38": human, "mm10": mouse})
    else:
        path = tmp_path / "outs"
        write_trio(path / "filtered_gene_bc_matrices/GRCh38", human)
        write_trio(path / "filtered_gene_bc_matrices/mm10", mouse)
    totals = {"human": human.X.sum(axis=1).A1, "mouse": mouse.X.sum(axis=1).A1}
    shares = read_counts(path).obs["pct_human"]
    np.testing.assert_allclose(shares, 100 * totals["human"] / sum(totals.values()), rtol=1e-5)
    for layer, species in (("GRCh38", "human"), ("mm10", "mouse"), ("mouse", "mouse")):
        read = read_counts(path, layer=layer)
        assert read.notes.decisions["species"] == species
        assert list(read.obs["n_counts"]) == list(totals[species])


def test_mixed_cells_are_doublets_and_no_mouse_cell_gets_a_human_type(pbmc, tmp_path):
    path = write_h5(tmp_path / "s.h5", {"matrix": anndata.concat(barnyard(pbmc), axis=1)})
    for layer, qc_of_mouse in (("", "pass"), ("GRCh38", "other_species")):
        cells = run(tmp_path, path, annotator="pbmc", layer=layer).cells()
        assert list(cells["occupancy"] == "Doublet") == [False] * 70 + [True] * 10
        assert list(cells["pct_mouse"] > 90) == [False] * 40 + [True] * 30 + [False] * 10
        assert list(cells["cell_type"].notna()) == [True] * 40 + [False] * 40
        assert cells["qc"][40:70].str.contains(qc_of_mouse).all()


@pytest.mark.parametrize("column", ["sample", "lane"])
def test_a_shallow_sample_is_judged_by_its_own_cells(tmp_path, column):
    samples = [study(n_cells=200, depth=3), study(n_cells=40, depth=0.05)]
    merged = anndata.concat(samples, index_unique="-")
    # Suffixes would part the samples as lanes, whatever the column says.
    merged.obs_names = make_barcodes(240)
    merged.obs[column] = ["deep"] * 200 + ["shallow"] * 40
    # With types, small cells of a known type would pass in any case.
    cells = run(tmp_path, merged, batch_key="lane" * (column == "lane"), annotator="none").cells()
    assert not cells["qc"].str.contains("low_genes").any()
    del merged.obs[column]
    together = run(tmp_path, merged, annotator="none").cells()
    assert together["qc"].str.contains("low_genes").sum() > 30


def test_no_mitochondrial_limit_is_claimed_without_such_genes(tmp_path):
    record = run(tmp_path, study()[:, :-13].copy(), max_mito=4).record
    assert record["decisions"]["quality"]["qc_limits"]["s"]["max_mito"] is None
    assert any("no mitochondrial genes" in warning for warning in record["warnings"])


def test_numbers_in_metadata_stay_numbers_and_codes_stay_text(tmp_path):
    data = study(n_cells=3)
    data.obs["visits"] = pd.array([1, None, 3], "Int64")
    columns = ["9;0,5;007;1.1", "100;;010;1.10", "45;12,25;011;2"]
    lines = ["Details;;Values;;", "barcode;age;dose;patient;version"]
    write_lines(tmp_path / "meta.csv", [*lines, *(data.obs_names + ";" + columns)])
    obs = stored(run(tmp_path, data, metadata=tmp_path / "meta.csv")).obs
    assert list(obs["age"]) == [9, 100, 45]
    np.testing.assert_array_equal(obs["dose"], [0.5, np.nan, 12.25])
    np.testing.assert_array_equal(obs["visits"], [1, np.nan, 3])
    assert list(obs["patient"]) == ["007", "010", "011"]
    assert list(obs["version"]) == ["1.1", "1.10", "2"]


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (["barcode,donor", "x,d\x001"], "NUL character in line 2"),
        (["Details,,Values", "name,donor,age"], "two header rows, 1 and 2"),
        ([], "has no header"),
    ],
)
def test_unclear_metadata_is_refused_with_the_cause(tmp_path, head, cause):
    data = study(n_cells=3)
    write_lines(tmp_path / "meta.csv", [*head, *(data.obs_names + ",d1,9")])
    with pytest.raises(InputError, match=cause):
        run(tmp_path, data, metadata=tmp_path / "meta.csv")


def test_a_sample_for_each_cell_leaves_the_limits_fitted(tmp_path):
    data = anndata.concat([study(depth=5), study(n_cells=3, depth=0.06, seed=1)], index_unique="-")
    samples = pd.DataFrame({"sample": [f"GSM{n}" for n in range(data.n_obs)]}, data.obs_names)
    samples.to_csv(tmp_path / "meta.csv")
    cells = run(tmp_path, data, metadata=tmp_path / "meta.csv").cells()
    assert cells["sample"].is_unique
    assert (cells["n_genes"][-3:] > 10).all()
    assert cells["qc"][-3:].str.contains("low_genes").all()


@pytest.mark.parametrize(
    ("name", "how"), [("m.csv.gz", {}), ("m.txt", {"sep": " ", "index_label": False, "quoting": 2})]
)
def test_metadata_is_joined_by_the_column_that_has_the_ids(tmp_path, name, how):
    data = study()
    columns = {"site": np.resize(["tumour", "blood"], data.n_obs), "p": 1e-120}
    pd.DataFrame(columns, data.obs_names).to_csv(tmp_path / name, **how)
    run(tmp_path, data, metadata=tmp_path / name)
    obs = anndata.read_h5ad(tmp_path / "out/cells.h5ad").obs
    assert (list(obs["site"][:2]), obs["p"].max()) == (["tumour", "blood"], 1e-120)


@pytest.mark.parametrize("n_empty", [0, 1000])
def test_antibodies_tags_and_the_inputs_obsm_are_kept_beside_the_genes(tmp_path, n_empty):
    data = with_soup(study(depth=4), n_empty, size=20)
    data.obs_names = [name[:-1] + str(1 + row % 2) for row, name in enumerate(data.obs_names)]
    types = ["Antibody Capture"] * 2 + ["Multiplexing Capture"]
    data.var["feature_types"] = types + ["Gene Expression"] * (data.n_vars - 3)
    data.var_names = ["CD3", "CD4/8", "CMO301", *data.var_names[3:]]
    places = np.arange(2.0 * data.n_obs).reshape(-1, 2)
    own = pd.DataFrame({"n": places[:, 0], "kind": "x"}, data.obs_names)
    data.obsm = {"spatial": places, "peaks": sparse.csr_matrix(places), "tags": own}
    result = run(tmp_path, data, annotator="none")

    cells = stored(result)
    assert list(cells.var_names) == list(data.var_names[3:])
    assert (data.X[:, 3:] != cells.X).nnz == 0
    assert list(cells.obsm["antibodies"]) == ["CD3", "CD4_8"]
    np.testing.assert_array_equal(cells.obsm["antibodies"], data.X[:, :2].toarray())
    np.testing.assert_array_equal(cells.obsm["tags"], data.X[:, 2].toarray())
    np.testing.assert_array_equal(cells.obsm["spatial"], places)
    np.testing.assert_array_equal(cells.obsm["peaks"].toarray(), places)
    assert cells.obsm["input_tags"].to_dict("list") == own.to_dict("list")
    lanes = list(result.cells()["lane"].astype(str))
    assert lanes == list(cells.obs["lane"]) == lanes[:2] * (data.n_obs // 2)
    assert len(set(lanes)) == 2

    again = cellsight.run(
        out=tmp_path / "again", counts=tmp_path / "s.h5ad", annotator="none", **QUICK
    )
    assert (again.folder / "cells.h5ad").read_bytes() == (result.folder / "cells.h5ad").read_bytes()
