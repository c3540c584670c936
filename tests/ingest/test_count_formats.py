"""Every way to store the same counts must read as the same counts, and give the same labels."""

import gzip
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

import cellsight
from cellsight import InputError
from cellsight.core.genes import gene_table, identify
from cellsight.ingest.counts import chunks
from tests.samples import QUICK, read_counts, saved


def ids_of(data):
    return list(data.var.get("gene_ids", [f"ENSG{90_000_000_000 + i}" for i in range(data.n_vars)]))


def write_market(folder, data, names, *, by_cell=False, gz=""):
    folder.mkdir(parents=True)
    values, genes, barcodes = names
    with (gzip.open if gz else open)(folder / (values + gz), "wb", *[1] * bool(gz)) as file:
        scipy.io.mmwrite(file, data.X if by_cell else data.X.T)
    features = pd.DataFrame({"id": ids_of(data), "name": data.var_names, "type": "Gene Expression"})
    features.iloc[:, : {"genes.tsv": 2, "features.tsv": 3}.get(genes, 1)].to_csv(
        folder / (genes + gz), sep="\t", header=False, index=False
    )
    pd.Series(data.obs_names).to_csv(folder / (barcodes + gz), header=False, index=False)


V3 = "matrix.mtx", "features.tsv", "barcodes.tsv"


def cell_ranger_h5(data, path, version):
    with h5py.File(path, "w") as root:
        group = root.create_group("matrix" if version == 3 else "GRCh38")
        group.update(
            data=data.X.data, indices=data.X.indices, indptr=data.X.indptr, shape=data.shape[::-1]
        )
        group["barcodes"] = np.array(data.obs_names, "S")
        ids, names = np.array(ids_of(data), "S"), np.array(data.var_names, "S")
        if version == 3:
            group.create_group("features").update(
                id=ids, name=names, feature_type=[b"Gene Expression"] * data.n_vars
            )
        else:
            group.update(genes=ids, gene_names=names)
    return path


def logged(data, base=np.e):
    values = sparse.csr_matrix(sparse.diags(1e4 / data.X.sum(axis=1).A1) @ data.X).log1p() / np.log(
        base
    )
    return anndata.AnnData(values.astype(np.float32), data.obs, data.var)


def write(form, data, folder):
    h5ad = folder / "s.h5ad"
    match form:
        case "csr":
            return saved(data, h5ad)
        case "csc" | "dense":
            return saved(
                anndata.AnnData(
                    data.X.tocsc() if form == "csc" else data.X.toarray(), data.obs, data.var
                ),
                h5ad,
            )
        case "log" | "log2":
            return saved(logged(data, 2 if form == "log2" else np.e), h5ad)
        case "layer":
            return saved(
                anndata.AnnData(-data.X, data.obs, data.var, layers={"counts": data.X}), h5ad
            )
        case "raw":
            scaled = anndata.AnnData(data.X[:, :50].toarray() - 0.5, data.obs, data.var[:50])
            scaled.raw = logged(data)
            return saved(scaled, h5ad)
        case "zarr":
            data.write_zarr(folder / "s.zarr")
            return folder / "s.zarr"
        case "loom":
            with h5py.File(folder / "s.loom", "w") as root:
                root["matrix"] = data.X.T.toarray()
                root["row_attrs/Gene"], root["col_attrs/CellID"] = (
                    np.array(n, "S") for n in (data.var_names, data.obs_names)
                )
            return folder / "s.loom"
        case "h5 v2" | "h5 v3":
            return cell_ranger_h5(data, folder / "s.h5", int(form[-1]))
        case "folder v2":
            write_market(folder / "s/hg19", data, ("matrix.mtx", "genes.tsv", "barcodes.tsv"))
        case "outs":
            write_market(folder / "s/filtered_feature_bc_matrix", data, V3, gz=".gz")
            write_market(folder / "s/raw_feature_bc_matrix", data[:3], V3, gz=".gz")
            cell_ranger_h5(data, folder / "s/filtered_feature_bc_matrix.h5", 3)
        case "starsolo":
            write_market(folder / "s/GeneFull/filtered", data, V3)
            for other in ("GeneFull/raw", "Gene/filtered"):
                write_market(folder / "s" / other, data[:3], V3)
        case "bustools":
            names = [f"cells_x_genes.{ending}" for ending in ("mtx", "genes.txt", "barcodes.txt")]
            write_market(folder / "s/counts_unfiltered", data, names, by_cell=True)
            (folder / "s/counts_unfiltered/cells_x_genes.genes.names.txt").write_text(
                "\n".join(data.var_names)
            )
        case "csv" | "R tsv.gz":
            by_cell = form == "csv"
            rows, columns = (data.obs_names, data.var_names)[:: 1 if by_cell else -1]
            values, separator = (
                (data.X if by_cell else data.X.T).toarray().astype(np.int32),
                "," if by_cell else "\t",
            )
            path = folder / f"s.{form.removeprefix('R ')}"
            with open(path, "w") if by_cell else gzip.open(path, "wt", 1) as file:  # noqa: PTH123
                print(*[""] * by_cell, *columns, sep=separator, file=file)
                for name, row in zip(rows, values, strict=True):
                    print(
                        name,
                        str(row.tolist())[1:-1].replace(", ", separator),
                        sep=separator,
                        file=file,
                    )
            return path
    return folder / "s"


FORMS = [
    "csr",
    "csc",
    "dense",
    "log",
    "log2",
    "layer",
    "raw",
    "zarr",
    "loom",
    "h5 v2",
    "h5 v3",
    "folder v2",
    "outs",
    "starsolo",
    "bustools",
    "csv",
    "R tsv.gz",
]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:(anndata|zarr)")


@pytest.mark.parametrize("form", FORMS)
def test_each_format_reads_as_the_same_counts(form, pbmc, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_SPARSE_BLOCK", 50_000)
    read = read_counts(write(form, pbmc, tmp_path))
    np.testing.assert_array_equal(read.values, pbmc.X.toarray())
    assert list(read.obs["cell_id"]) == list(pbmc.obs_names)
    assert list(read.genes["symbol"]) == list(pbmc.var_names)


@pytest.fixture(scope="module")
def pbmc3k(data):
    """Without the few expressed genes whose symbol of 2013 is another gene's, then or today."""
    cells = anndata.read_h5ad(data / "counts/pbmc3k.h5ad")
    genes = gene_table(list(cells.var_names))
    by_symbol = identify(genes).numbers
    by_id = identify(genes.assign(id=list(cells.var["gene_ids"]))).numbers
    has_passed_on = (by_symbol >= 0) & (by_symbol != by_id) & (cells.X.getnnz(axis=0) > 0)
    assert has_passed_on.sum() < 100
    # Only its id tells that NDUFB8-1 is the gene, and NDUFB8 a read-through.
    names = cells.var_names
    is_repeated = names.isin(names + "-1") | (names + "-1").isin(names)
    assert is_repeated.sum() < 250
    cells = cells[:, ~has_passed_on & ~is_repeated].copy()
    return cells, list(cellsight.annotate(cells, annotator="pbmc")["best_guess"])


def labels_of(path, tmp_path):
    result = cellsight.run(out=tmp_path / "out", counts=path, annotator="pbmc", **QUICK)
    labels = list(result.cells()["best_guess"])
    shutil.rmtree(tmp_path)
    return labels, result.record


@pytest.mark.parametrize("form", FORMS)
def test_pbmc3k_gets_the_same_labels_from_each_format(form, pbmc3k, tmp_path):
    assert labels_of(write(form, pbmc3k[0].copy(), tmp_path), tmp_path)[0] == pbmc3k[1]


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize(
    "spelling",
    [
        "ids",
        "versions",
        "symbols in a column",
        "shuffled",
        "repeated",
        "dates",
        "R names",
        "other features",
    ],
)
def test_pbmc3k_gets_the_same_labels_from_each_spelling(spelling, pbmc3k, tmp_path):
    cells, expected = pbmc3k
    values, symbols, ids = (
        cells.X,
        cells.var_names,
        pd.Index(cells.var["gene_ids"].astype(str)).rename(None),
    )
    genes = pd.DataFrame(index=symbols)
    if spelling in ("ids", "versions"):
        genes.index = ids + (".12" if spelling == "versions" else "")
    elif spelling == "symbols in a column":
        genes = pd.DataFrame({"feature_name": symbols}, index=np.arange(len(ids)).astype(str))
    elif spelling == "shuffled":
        order = np.random.default_rng(0).permutation(len(ids))
        values, genes = values[:, order], genes.iloc[order]
    elif spelling == "repeated":
        # The first half of the cells have CD3D in one column and the rest in another.
        column, early = values[:, [symbols.get_loc("CD3D")]], np.arange(cells.n_obs)[:, None] < 1350
        values = sparse.hstack(
            [values[:, symbols != "CD3D"], column.multiply(early), column.multiply(~early)],
            format="csr",
        )
        genes = pd.DataFrame(index=[*symbols[symbols != "CD3D"], "CD3D", "CD3D"])
    elif spelling == "dates":
        genes.index = symbols.str.replace(r"^SEPT?(\d+)$", r"\1-Sep", regex=True).str.replace(
            r"^MARCH?(\d+)$", r"\1-Mar", regex=True
        )
    elif spelling == "R names":
        genes.index = symbols.str.replace("-", ".")
    else:
        values = sparse.hstack([values, np.full((cells.n_obs, 3), 5000)], format="csr")
        kinds = ["Gene Expression"] * (len(ids) + 1) + ["Antibody Capture", "CRISPR Guide Capture"]
        genes = pd.DataFrame(
            {"feature_types": kinds}, index=[*symbols, "ERCC-00002", "CD4", "guide1"]
        )
    labels, record = labels_of(
        saved(anndata.AnnData(values, cells.obs[[]], genes), tmp_path / "s.h5ad"), tmp_path
    )
    assert labels == expected
    assert any("into dates" in warning for warning in record["warnings"]) == (spelling == "dates")


@pytest.mark.parametrize(
    ("path", "shape", "total", "decided"),
    [
        ("cellranger_v2_layout/hg19_chr21", (12, 343), 12, {}),
        ("cellranger_v2_layout/filtered_gene_bc_matrices_h5.h5", (12, 343), 12, {}),
        ("cellranger_v3", (1107, 507), 41549, {"gene_ids": "Ensembl ids and symbols"}),
        ("cellranger_v3/filtered_feature_bc_matrix", (1107, 507), 41549, {"species": "human"}),
        ("soupx_toy_v2_layout", (62, 226), None, {}),
        ("dense/sc_dropseq.count.csv.gz", (225, 15127), None, {"orientation": "genes in rows"}),
        ("h5ad/old_pbmc68k_reduced_scaled.h5ad", (724, 2956), None, {"matrix": "raw"}),
        ("h5ad/citeseq_pbmc10k_200cells.h5ad", (200, 16727), None, {"scale": "counts"}),
        ("h5ad/cellxgene_schema_fixture.h5ad", (2, 7), None, {"gene_ids": "Ensembl ids"}),
        ("h5ad/cellxgene_census_extract.h5ad", (220, 18357), None, {"scale": "counts"}),
        ("loom/L1_DRG_20_example.loom", (20, 20), None, {"species": "mouse"}),
    ],
)
def test_published_files_run(data, tmp_path, path, shape, total, decided):
    result = cellsight.run(out=tmp_path, counts=data / "formats" / path, **QUICK)
    counts = anndata.read_h5ad(tmp_path / "cells.h5ad").X
    assert counts.shape == shape
    assert (counts.data == counts.data.round()).all()
    assert total in (None, counts.sum())
    assert decided.items() <= result.record["decisions"]["counts"].items()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("cellranger_v2_layout/multiple_genomes.h5", "several genomes"),
        ("dense/tung_ercc_logcpm_not_counts.txt", "holds no genes, only spike-ins"),
        ("dense/sc_dropseq.metadata.csv.gz", "has no genes, but names like"),
        ("loom/L1_DRG_20_example.loom", "has mouse genes"),
        ("cellranger_v3", "of its accuracy on reference profiles"),
    ],
)
def test_published_files_are_refused_for_the_true_reason(data, tmp_path, path, cause):
    with pytest.raises(InputError, match=cause):
        cellsight.run(out=tmp_path, counts=data / "formats" / path, annotator="pbmc", **QUICK)


def test_a_genome_can_be_chosen(data):
    read = read_counts(
        data / "formats/cellranger_v2_layout/multiple_genomes.h5", layer="hg19_chr21"
    )
    assert read.genes["symbol"][0] == "DSCAM"


def test_hdf5_that_points_at_other_files_is_refused(pbmc, tmp_path):
    elsewhere, path = saved(pbmc, tmp_path / "elsewhere.h5ad"), saved(pbmc, tmp_path / "s.h5ad")
    with h5py.File(path, "a") as root:
        del root["X"]
        root["X"] = h5py.ExternalLink(elsewhere, "X")
    with pytest.raises(InputError, match="keeps 'X' in another file"):
        read_counts(path)
    with h5py.File(path, "a") as root:
        del root["X"]
        root.create_dataset(
            "X", pbmc.shape, "f4", external=[(str(elsewhere), 0, h5py.h5f.UNLIMITED)]
        )
    with pytest.raises(InputError, match="keeps 'X' in another file"):
        read_counts(path)


def test_an_r_object_gets_told_how_to_export(tmp_path):
    (tmp_path / "s.qs").write_bytes(b"\x1f\x8b")
    with pytest.raises(InputError, match="saveRDS"):
        read_counts(tmp_path / "s.qs")


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("5 30000000 1", "cells"),
        ("600000 600000 1", "genes"),
        ("400000 9000000 30000000000", "values"),
    ],
)
def test_declared_sizes_past_the_limits_are_refused_unread(tmp_path, header, unit):
    (tmp_path / "matrix.mtx").write_text(
        f"%%MatrixMarket matrix coordinate integer general\n{header}\n"
    )
    with pytest.raises(InputError, match=f"{unit}.*the limit is"):
        read_counts(tmp_path)


def test_a_gzip_bomb_is_refused_at_its_first_line(tmp_path):
    (tmp_path / "s.csv.gz").write_bytes(gzip.compress(b"0" * 10_000_000) * 2000)
    with pytest.raises(InputError, match="bytes in a line"):
        read_counts(tmp_path / "s.csv.gz")
