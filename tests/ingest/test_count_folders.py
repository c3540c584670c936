"""Tools' output folders, GEO's namings of them, and Matrix Market files in any order."""

import gzip
import shlex
from pathlib import Path

import anndata
import h5py
import numpy as np
import pytest
from scipy import sparse

from cellsight import InputError
from cellsight.ingest.counts import chunks, matrix_market
from tests.count_files import N_GENES, study, write_h5, write_lines, write_mtx, write_trio
from tests.samples import read_counts, saved

BANNER = "%%MatrixMarket matrix coordinate integer general"


def parse(folder, data):
    for kind, own in (("DGE_filtered", data), ("DGE_unfiltered", data[:5])):
        write_mtx(folder / kind / "count_matrix.mtx", own.X)
        genes = own.var["gene_ids"] + "," + own.var_names + ",hg38"
        write_lines(folder / kind / "all_genes.csv", ["gene_id,gene_name,genome", *genes])
        write_lines(
            folder / kind / "cell_metadata.csv", ["bc_wells,sample", *own.obs_names + ",s1"]
        )


def alevin_fry(folder, data):
    third = (data.X / 3).floor()
    write_mtx(folder / "alevin/quants_mat.mtx", sparse.hstack([data.X - 2 * third, third, third]))
    ids = [gene + suffix for suffix in ("", "-U", "-A") for gene in data.var["gene_ids"]]
    write_lines(folder / "alevin/quants_mat_cols.txt", ids)
    write_lines(folder / "alevin/quants_mat_rows.txt", data.obs_names)


def cellbender(folder, data):
    write_h5(folder / "s1_cb_filtered.h5", {"matrix": data})
    write_h5(folder / "s1_cb.h5", {"matrix": data[:5].copy()})
    with h5py.File(folder / "s1_cb_posterior.h5", "w") as root:
        root["posterior_noise_log_prob/log_prob"] = np.zeros(5)


def multi(folder, data):
    write_h5(folder / "multi/count/raw_feature_bc_matrix.h5", {"matrix": data[:5].copy()})
    counts = folder / "per_sample_outs/s1/count"
    write_h5(counts / "sample_filtered_feature_bc_matrix.h5", {"matrix": data})
    (counts / "sample_molecule_info.h5").write_bytes(b"other")


def named(*names):
    return lambda folder, data: write_trio(folder, data, *names)


def with_names(header, line):
    def write(folder, data):
        write_trio(folder, data)
        for file, names in (("features.tsv", data.var_names), ("barcodes.tsv", data.obs_names)):
            lines = [line.format(name=name, i=i) for i, name in enumerate(names, 1)]
            write_lines(folder / file, [header, *lines])

    return write


@pytest.mark.parametrize(
    "write",
    [
        parse,
        alevin_fry,
        cellbender,
        multi,
        lambda folder, data: write_h5(folder / "GSM1_P1.h5", {"matrix": data}),
        named("GSM1_matrix_P1.mtx.gz", "GSM1_features_P1.tsv.gz", "GSM1_barcodes_P1.tsv.gz"),
        named("GSM1_P1-matrix.mtx.gz", "GSE9_features.tsv.gz", "GSM1_P1-barcodes.tsv.gz"),
        named("GSE9_counts.mtx", "GSE9_geneNames.txt", "GSE9_cellNames.txt"),
        named("E-MTAB-1.counts.mtx", "E-MTAB-1.counts.mtx_rows", "E-MTAB-1.counts.mtx_cols"),
        with_names("x", "{name}"),
        with_names("0", "{name}"),
        with_names("", '"{name}"'),
        with_names('"x"', '"{i}" "{name}"'),
        with_names('"","x"', '"{i}","{name}"'),
    ],
)
def test_a_folder_reads_as_its_counts(tmp_path, write):
    data = study()
    write(tmp_path, data)
    read = read_counts(tmp_path)
    np.testing.assert_array_equal(read.values, data.X.toarray())
    assert list(read.obs["cell_id"]) == list(data.obs_names)
    assert list(read.genes["name"]) == list(data.var_names)


@pytest.mark.parametrize(
    "stems",
    [
        ("GSM1_unstim_", "GSM2_stim_filtered_"),
        ("day 0/filtered_feature_bc_matrix/", "day 7/filtered_feature_bc_matrix/"),
        ("", "stim_filtered_"),
    ],
)
def test_a_folder_of_two_samples_is_refused_with_paths_that_work(tmp_path, stems):
    for stem, n_cells in zip(stems, (60, 40), strict=True):
        names = (stem + name for name in ("matrix.mtx", "features.tsv", "barcodes.tsv"))
        write_trio(tmp_path, study(n_cells=n_cells), *names)
    with pytest.raises(InputError, match="holds 2 samples") as refusal:
        read_counts(tmp_path)
    words = shlex.split(refusal.value.remedy)
    paths = [Path(word.rstrip(",")) for word in words if word.startswith(str(tmp_path))]
    assert [len(read_counts(path).obs) for path in paths] == [60, 40]


@pytest.mark.parametrize("order", ["by cell", "by gene", "shuffled"])
def test_a_matrix_is_streamed_in_whatever_order_it_lists_its_values(tmp_path, monkeypatch, order):
    monkeypatch.setattr(matrix_market, "_BLOCK_BYTES", 5000)
    monkeypatch.setattr(chunks, "_SPOOL_BYTES_IN_MEMORY", 5000)
    data = study()
    data.X[10:30] = data.X[10:30].multiply(0)
    entries = (data.X.tocsc() if order == "by gene" else data.X).tocoo()
    lines = [
        f"{g + 1} {c + 1} {n:.0f}" for c, g, n in zip(*entries.coords, entries.data, strict=True)
    ]
    if order == "shuffled":
        lines = [*np.random.default_rng(0).permutation(lines), "", ""]
    write_trio(tmp_path, data)
    write_lines(tmp_path / "matrix.mtx", [BANNER, "%", f"{N_GENES} 60 {entries.nnz}", *lines])
    np.testing.assert_array_equal(read_counts(tmp_path, cells_per_shard=7).values, data.X.toarray())


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["400 60 24001", "1 1 1"], "more than a 400 x 60 matrix holds"),
        (["400 60 3", "1 1 1", "2 1 1"], "declares 3 values and holds only 2"),
        (["400 60 1", "1 1 1", "2 1 1"], "declares 1 values and holds more"),
        (["400 60 1", "401 1 1"], "out of bounds"),
        (["400 60 1", "\n" * 3_000_000], "blank lines"),
        (["\n" * 3_000_000], "only blank lines or comments"),
        (["400 61 1", "1 1 1"], "400 x 61 matrix for 400 genes and 60 barcodes"),
    ],
)
def test_a_damaged_matrix_is_refused_with_the_cause(tmp_path, lines, cause):
    write_trio(tmp_path, study(), "matrix.mtx.gz")
    write_lines(tmp_path / "matrix.mtx.gz", [BANNER, *lines])
    with pytest.raises(InputError, match=cause):
        read_counts(tmp_path)


def test_a_gzip_of_blank_lines_is_refused_at_its_start(tmp_path):
    (tmp_path / "s.csv.gz").write_bytes(gzip.compress(b"\n" * 1_000_000) * 5000)
    with pytest.raises(InputError, match="blank lines"):
        read_counts(tmp_path / "s.csv.gz")


def test_genes_in_is_obeyed_or_refused(tmp_path):
    data = study()
    data.var_names = [f"g{i}" for i in range(N_GENES)]
    turned = saved(anndata.AnnData(data.X.T.tocsr(), data.var[[]], data.obs), tmp_path / "t.h5ad")
    np.testing.assert_array_equal(read_counts(turned, genes_in="rows").values, data.X.toarray())
    for path in (write_h5(tmp_path / "s.h5", {"matrix": data}), write_trio(tmp_path / "s", data)):
        assert read_counts(path, genes_in="rows").values.shape == data.shape
        with pytest.raises(InputError, match="Leave --genes-in out"):
            read_counts(path, genes_in="columns")


def test_an_h5ad_whose_rows_are_named_after_genes_is_turned(tmp_path):
    data = study()
    read = read_counts(saved(data.T, tmp_path / "s.h5ad"))
    np.testing.assert_array_equal(read.values, data.X.toarray())
    assert read.notes.decisions["orientation"] == "genes in rows"


def test_a_column_of_an_unknown_encoding_is_named_and_left_out(tmp_path):
    data = study()
    data.obs["visit"] = 1
    with h5py.File(saved(data, tmp_path / "s.h5ad"), "a") as root:
        root["obs/visit"].attrs["encoding-type"] = "from-the-future"
    assert "visit" in read_counts(tmp_path / "s.h5ad").notes.warnings[0]


def test_a_gzipped_h5ad_gets_told_to_unpack(tmp_path):
    (tmp_path / "s.h5ad.gz").write_bytes(gzip.compress(b"HDF"))
    with pytest.raises(InputError, match="gunzip"):
        read_counts(tmp_path / "s.h5ad.gz")


def test_two_samples_in_different_formats_are_refused(tmp_path):
    write_trio(tmp_path, study(), "GSM1_matrix.mtx", "GSM1_features.tsv", "GSM1_barcodes.tsv")
    saved(study(seed=1), tmp_path / "GSM2_treated.h5ad")
    with pytest.raises(InputError, match="holds 2 samples"):
        read_counts(tmp_path)
