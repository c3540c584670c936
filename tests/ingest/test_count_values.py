"""What the values and the names in a matrix mean."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cellsight
from cellsight import InputError
from cellsight.core.chip.sites import Site, parse_site
from cellsight.core.gene_match import match_genes
from cellsight.core.names import unique_names
from cellsight.ingest.counts.gene_dates import restore_symbol
from tests.count_files import study
from tests.samples import GRID, QUICK, read_counts, saved


def with_values(data, values):
    return anndata.AnnData(np.asarray(values, np.float32), data.obs, data.var)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: (x - x.mean(0)) / (x.std(0) + 1), "z-scores"),
        (lambda x: np.log1p(x * np.linspace(0.5, 2, x.shape[1])), "log-like"),
        (lambda x: np.vstack([x[:-1], -x[-1:]]), r"value -1\.0 in cell ACGTACGT0699"),
        (lambda x: np.vstack([x[:-1], x[-1:] * np.nan]), "value nan in cell ACGTACGT0699"),
    ],
)
def test_values_that_are_not_counts_are_refused(pbmc, tmp_path, spoil, cause):
    with pytest.raises(InputError, match=cause):
        read_counts(saved(with_values(pbmc, spoil(pbmc.X.toarray())), tmp_path / "s.h5ad"))


def test_fractional_counts_stay_as_they_are(pbmc, tmp_path):
    values = pbmc.X.toarray() * np.random.default_rng(0).uniform(0.7, 1, pbmc.shape).astype(
        np.float32
    )
    read = read_counts(saved(with_values(pbmc, values), tmp_path / "s.h5ad"))
    assert read.notes.decisions["scale"] == "fractional counts"
    np.testing.assert_array_equal(read.values, values)


@pytest.mark.parametrize("factor", [0.97, 0.5, 1.3, 2.5])
def test_scaled_counts_are_never_taken_for_logarithms(pbmc, tmp_path, factor):
    values = pbmc.X[:80].toarray()
    read = read_counts(saved(with_values(pbmc[:80], values * factor), tmp_path / "s.h5ad"))
    np.testing.assert_array_equal(read.values, values)


def test_a_partial_layer_is_used_only_on_request(pbmc, tmp_path):
    pbmc.layers["spliced"], pbmc.X = pbmc.X.copy(), -pbmc.X
    path = saved(pbmc, tmp_path / "s.h5ad")
    with pytest.raises(InputError, match=r"--layer \(spliced\)"):
        read_counts(path)
    assert read_counts(path, layer="spliced").values.sum() == -pbmc.X.sum()


def test_symbols_written_as_a_rodents_are_never_taken_for_human(pbmc):
    pbmc.var_names = pbmc.var_names.str.capitalize()
    with pytest.raises(InputError, match="has mouse genes"):
        cellsight.annotate(pbmc, annotator="pbmc")


def test_upper_cased_mouse_is_never_taken_for_human(data):
    mouse = anndata.read_h5ad(data / "studies/mouse_zilionis2019_upper_case.h5ad")
    with pytest.raises(InputError, match="has mouse genes"):
        cellsight.annotate(mouse, annotator="pbmc")


def test_too_few_genes_are_judged_by_the_accuracy_they_keep(pbmc):
    with pytest.raises(InputError, match=r"keeps \d+% of its accuracy"):
        cellsight.annotate(pbmc[:, :40].copy(), annotator="pbmc")


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_every_barcode_keeps_its_row(pbmc, tmp_path):
    odd = with_values(pbmc[:4], pbmc.X[:4].toarray() * [[1], [0], [1], [1]])
    odd.obs_names = ["same", "nothing", "same", "NA"]
    cells = cellsight.run(
        out=tmp_path / "a", counts=saved(odd, tmp_path / "s.h5ad"), annotator="pbmc"
    ).cells()
    assert list(cells["cell_id"]) == ["same", "nothing", "same#2", "NA"]
    assert list(cells["qc"]) == ["pass", "no_counts", "pass", "pass"]
    one = cellsight.run(
        out=tmp_path / "b", counts=saved(odd[:1].copy(), tmp_path / "t.h5ad"), annotator="pbmc"
    ).cells()
    assert list(one["best_guess"]) == [cells["best_guess"][0]]


def test_an_unfiltered_matrix_gets_types_for_its_cells_alone(pbmc, tmp_path):
    rng = np.random.default_rng(0)
    ambient = sparse.random(100_000, pbmc.n_vars, 0.003, "csr", random_state=rng, data_rvs=np.ones)
    order = rng.permutation(100_700)
    raw = anndata.AnnData(sparse.vstack([pbmc.X, ambient], format="csr")[order], var=pbmc.var)
    cells = cellsight.run(
        out=tmp_path / "out", counts=saved(raw, tmp_path / "s.h5ad"), annotator="pbmc", **QUICK
    ).cells()
    assert list(cells["qc"] == "empty_droplet") == list(order >= 700)
    assert cells["best_guess"][order >= 700].isna().all()
    filtered = cellsight.annotate(pbmc, annotator="pbmc")["best_guess"].to_numpy()
    assert list(cells["best_guess"][order < 700]) == list(filtered[order[order < 700]])


def test_the_papers_matrix_joins_to_its_picture(chip, tmp_path):
    table = pd.read_csv(chip.counts, index_col=0).T.mul(np.linspace(0.8, 1, 765), axis=0)
    table = table.drop(columns="COL02_ROW02").assign(
        COL09_ROW01=table["COL01_ROW01"], **{"COL01_R1.fastq": 9e3}
    )
    table.rename(columns={"COL03_ROW04": "Image5_4_3", "COL01_ROW02": "row2_col1"}).to_csv(
        tmp_path / "s.txt", sep="\t", index_label=False
    )
    result = cellsight.run(
        out=tmp_path / "out", **chip.options | {"counts": tmp_path / "s.txt"}, **QUICK
    )
    cells = result.cells().set_index("cell_id")
    assert len(cells) == 81
    assert result.record["decisions"]["counts"]["undetermined_reads_set_aside"] == [
        "COL01_R1.fastq"
    ]
    assert "no_counts" in cells.loc["COL02_ROW02", "qc"]
    assert pd.isna(cells.loc["COL09_ROW01", "image_call"])
    for site in ("COL03_ROW04", "COL01_ROW02"):
        assert cells.loc[site, "n_counts"] == pytest.approx(table[site].sum(), abs=0.02)


def test_ids_that_do_not_join_are_an_error(chip, pbmc, tmp_path):
    with pytest.raises(InputError, match="are not the sites of the picture"):
        cellsight.run(
            out=tmp_path / "out",
            image=chip.image,
            grid=GRID,
            counts=saved(pbmc, tmp_path / "s.h5ad"),
        )


@given(
    st.integers(1, 40),
    st.integers(1, 20),
    st.sampled_from(
        [
            "COL{c:02}_ROW{r:02}",
            "col{c}_row{r}",
            "ROW{r:02}_COL{c:02}",
            "Image5_{r}_{c}",
            "image11_{r}_{c}",
            "SUM149_COL{c:02}_S3_ROW{r:02}",
        ]
    ),
)
def test_site_names_parse(row, col, spelling):
    assert parse_site(spelling.format(r=row, c=col)) == Site(row, col)


@given(st.lists(st.sampled_from(["a", "b", "a#2", "a#3", "a#2#2", ""])))
def test_unique_names_are_unique_and_keep_the_first(names):
    unique = unique_names(names)
    assert len(set(unique)) == len(names)
    assert all(unique[names.index(name)] == name for name in names)


@given(
    st.permutations(range(12)),
    st.lists(st.sampled_from(["id", "symbol", "both", "renamed"]), min_size=12, max_size=12),
)
def test_genes_match_in_any_order_by_either_name(order, known_by):
    genes = pd.DataFrame(
        {"symbol": [f"HLA-{i}" for i in range(12)], "id": [f"ENSG{i:011}" for i in range(12)]}
    )
    features = genes.iloc[list(order)].reset_index(drop=True).assign(is_gene=True)
    how = pd.Series(known_by)
    features.loc[how == "id", "symbol"], features.loc[how == "symbol", "id"] = "", ""
    features.loc[how == "renamed", "symbol"] = "HLA-0"
    assert list(match_genes(features, genes)) == list(order)


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("7-Sep", "SEPT7"),
        ("Sep-07", "SEPT7"),
        ("2024-03-05 00:00:00", "MARCH5"),
        ("45542", "SEPT7"),
        ("1-Mar", ""),
        ("03/09/2024", ""),
        ("SEPT7", None),
        ("7SK", None),
    ],
)
def test_dates_are_restored_only_where_unambiguous(name, symbol):
    assert restore_symbol(name) == symbol


def per_million(counts, *, by_length_first):
    rates = counts / np.random.default_rng(0).lognormal(0.7, 0.6, counts.shape[1])
    return 1e6 * rates / (rates if by_length_first else counts).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("transform", "is_counts", "umis"),
    [
        (lambda x: per_million(x, by_length_first=True), False, False),
        (lambda x: per_million(x, by_length_first=True).round(), False, False),
        (lambda x: per_million(x, by_length_first=True).round(1), False, False),
        (lambda x: per_million(x, by_length_first=False), False, False),
        (lambda x: x * np.random.default_rng(0).uniform(0.8, 1, x.shape), True, True),
        (lambda x: x.clip(0, 9) * np.random.default_rng(0).uniform(0.8, 1, x.shape), True, True),
        (lambda x: x * np.random.default_rng(0).choice([30, 47, 81.37], x.shape), True, False),
    ],
    ids=["TPM", "whole TPM", "rounded TPM", "FPKM", "SoupX", "shallow SoupX", "estimated reads"],
)
def test_tpm_and_fpkm_are_no_counts_but_fractional_umis_are(tmp_path, transform, is_counts, umis):
    data = study()
    values = with_values(data, transform(data.X.toarray()))
    read = read_counts(saved(values, tmp_path / "s.h5ad"))
    np.testing.assert_array_equal(read.values, values.X)
    assert (read.notes.decisions["is_counts"], read.notes.decisions["umis"]) == (is_counts, umis)


@pytest.mark.parametrize(
    ("x", "layers", "outcome"),
    [
        ("whole", {"spliced_counts": "part", "ambient_counts": "part"}, "X"),
        ("logged", {"ambient_counts": "part", "counts": "whole"}, "counts"),
        ("logged", {"raw_counts": "whole", "spliced": "part"}, "raw_counts"),
        ("logged", {"spliced_counts": "part"}, "could have its counts in X, spliced_counts"),
        ("logged", {"raw_counts": "whole", "umi": "part"}, "counts in raw_counts, umi"),
        ("scaled", {"a_counts": "part", "b_counts": "part"}, r"--layer \(a_counts, b_counts\)"),
    ],
)
def test_the_whole_librarys_counts_are_chosen_or_the_choices_listed(tmp_path, x, layers, outcome):
    data = study()
    counts = data.X.toarray()
    logged = np.log1p(counts * 1e4 / counts.sum(axis=1, keepdims=True))
    forms = {"whole": counts, "part": counts // 2, "logged": logged, "scaled": logged - 3}
    data.X = forms[x]
    data.layers = {title: forms[form] for title, form in layers.items()}
    path = saved(data, tmp_path / "s.h5ad")
    if outcome in ("X", *layers):
        read = read_counts(path)
        assert read.notes.decisions["matrix"] == outcome
        np.testing.assert_array_equal(read.values, counts)
    else:
        with pytest.raises(InputError, match=outcome):
            read_counts(path)
