"""Cell Ranger's folders as wholes, and the lanes that barcodes name."""

import h5py
import numpy as np
import pytest

from cellsight import InputError
from cellsight.ingest.counts.lanes import barcode_lanes
from cellsight.ingest.counts.matrix import Filtering, text_array
from cellsight.ingest.counts.matrix_folders import filtering_of
from cellsight.runs.artifacts.counts import ANTIBODIES, Metric
from tests.count_files import (
    N_GENES,
    barcodes,
    stored_counts,
    study,
    with_soup,
    write_h5,
    write_lines,
    write_trio,
)
from tests.samples import read_counts

SEQUENCES = [barcode.removesuffix("-1") for barcode in barcodes(60)]
# Each is a word of some tool's paths.
SAMPLES = ["RAW", "analysis1", "count", "posterior"]


@pytest.mark.parametrize(
    ("first", "second", "lanes"),
    [
        ("{}-1", "{}-1", ["", ""]),
        ("{}-1", "{}-2", ["1", "2"]),
        ("ctrl_{}-1", "stim_A_{}-1", ["ctrl", "stim_A"]),
        ("s_{}-1", "s_{}-1", ["", ""]),
        ("{}-1_1", "{}-1_2", ["1_1", "1_2"]),
        ("a:{}-1", "b:{}-2", ["a-1", "b-2"]),
        ("{}", "{}-1", ["unnamed", "1"]),
        ("{}_{number}", "{}_{number}", ["", ""]),
        ("a_cell{number}", "b_cell{number}", ["", ""]),
    ],
)
def test_lanes_follow_from_what_surrounds_the_sequence(first, second, lanes):
    forms = [first] * 30 + [second] * 30
    names = [form.format(SEQUENCES[i], number=i) for i, form in enumerate(forms)]
    assert list(barcode_lanes(text_array(names))) == list(np.repeat(lanes, 30))


def test_a_suffix_that_makes_barcodes_unique_is_no_lane():
    names = [*barcodes(60), *(f"{barcode}-1" for barcode in barcodes(25))]
    assert set(barcode_lanes(text_array(names))) == {""}


def with_chemistry(path, chemistry):
    with h5py.File(path, "a") as root:
        root.attrs["chemistry_description"] = chemistry
    return path


@pytest.mark.parametrize(
    ("chemistry", "rate"),
    [
        ("Single Cell 3' v3", 0.008),
        ("Single Cell 5' R2-only", 0.008),
        ("Single Cell 3' v3 HT", 0.004),
        ("Single Cell 3' v4 (polyA)", 0.004),
        (np.bytes_(b"Single Cell 5' PE v3"), 0.004),
        ("custom", None),
    ],
)
def test_the_chemistry_gives_the_doublet_rate(tmp_path, chemistry, rate):
    path = with_chemistry(write_h5(tmp_path / "s.h5", {"matrix": study()}), chemistry)
    assert stored_counts(path, tmp_path).facts.doublets_per_thousand == rate


def write_multi(outs, version, chemistry="Single Cell 3' v3"):
    """Four samples of 15 cells, from a lane that also has 20 cells of no sample."""
    data = study(n_cells=80, depth=4)
    raw = with_soup(data, n_droplets=1000, size=60)
    count = "count" if version < 10 else ""
    write_h5(outs / ("multi/count" if count else "") / "raw_feature_bc_matrix.h5", {"matrix": raw})
    if version >= 10:
        write_h5(outs / "filtered_feature_bc_matrix.h5", {"matrix": data})
    for number, sample in enumerate(SAMPLES):
        folder = outs / "per_sample_outs" / sample
        own = data[15 * number : 15 * number + 15].copy()
        path = write_h5(folder / count / "sample_filtered_feature_bc_matrix.h5", {"matrix": own})
        with_chemistry(path, chemistry)
        write_trio(path.with_suffix(""), own)
        metrics = [
            "Category,Library Type,Grouped By,Group Name,Metric Name,Metric Value",
            "Cells,Gene Expression,,,Cells,1500",
            "Library,Gene Expression,Fastq ID,run1,Number of reads,5",
            "Library,Gene Expression,Physical library ID,GEX,Sequencing saturation,0.64763",
        ]
        write_lines(folder / "metrics_summary.csv", metrics)
    return data[:60]


@pytest.mark.parametrize(("version", "given"), [(7, "run"), (10, "run/outs")])
def test_multi_is_one_lane_whose_cells_have_their_samples(tmp_path, version, given):
    data = write_multi(tmp_path / "run/outs", version)
    counts = stored_counts(tmp_path / given, tmp_path)
    assert (counts.shard(0) != data.X).nnz == 0
    assert list(counts.obs["cell_id"]) == list(data.obs_names)
    assert list(counts.obs["sample"]) == list(np.repeat(SAMPLES, 15))
    assert set(counts.obs["lane"]) == {""}
    assert counts.facts.demultiplexed
    assert counts.soups[""].ambient_share == pytest.approx(60 / data.X.sum(axis=1).mean(), rel=0.15)
    assert counts.facts.metrics[:3] == [
        Metric(group="RAW: Gene Expression", name="Cells", value="1,500"),
        Metric(group="Library: Gene Expression", name="Sequencing saturation", value="64.76%"),
        Metric(group="analysis1: Gene Expression", name="Cells", value="1,500"),
    ]


def test_samples_that_were_multiplexed_on_the_chip_are_lanes(tmp_path):
    write_multi(tmp_path / "outs", 10, "Single Cell 3' v4 (polyA) OCM")
    counts = stored_counts(tmp_path / "outs/per_sample_outs", tmp_path)
    assert list(counts.obs["lane"]) == list(np.repeat(SAMPLES, 15))
    assert (counts.facts.demultiplexed, counts.facts.doublets_per_thousand) == (False, 0.016)


@pytest.mark.parametrize("sample", [*SAMPLES, "filtered", "SJ", "outs_1", "nucleus"])
@pytest.mark.parametrize("file", ["{}/outs/raw_feature_bc_matrix.h5", "{}.h5"])
def test_no_name_hides_a_sample(tmp_path, sample, file):
    for name in (sample, "cells"):
        write_h5(tmp_path / file.format(name), {"matrix": study()})
    with pytest.raises(InputError, match="holds 2 samples"):
        read_counts(tmp_path)


@pytest.mark.parametrize(
    ("path", "filtering"),
    [
        ("raw/outs/filtered_feature_bc_matrix/matrix.mtx.gz", Filtering.FILTERED),
        ("GSM1_P1_filtered_feature_bc_matrix.h5", Filtering.FILTERED),
        ("s1/count/sample_feature_bc_matrix.h5", Filtering.FILTERED),
        ("filtered_gene_bc_matrices/hg19/matrix.mtx", Filtering.FILTERED),
        ("filtered/sample_raw_feature_bc_matrix.h5", Filtering.RAW),
        ("unfiltered_feature_bc_matrix.h5", Filtering.RAW),
        ("Solo.out/GeneFull/raw/matrix.mtx", Filtering.RAW),
        ("GSE1_RAW/matrix.mtx", Filtering.HINTED),
        ("my_sample_feature_bc_matrix.h5", Filtering.UNKNOWN),
        ("filtered.h5ad", Filtering.UNKNOWN),
    ],
)
def test_only_a_tools_own_name_declares_whether_a_matrix_is_filtered(path, filtering):
    assert filtering_of(path) == filtering


def test_count_keeps_its_cells_and_takes_the_soup_from_the_raw_matrix(tmp_path):
    data = study(depth=4)
    raw = with_soup(data, n_droplets=1000, size=300)
    listed = raw[:65].copy()
    write_trio(tmp_path / "outs/filtered_feature_bc_matrix", listed)
    raw_path = write_h5(tmp_path / "outs/raw_feature_bc_matrix.h5", {"matrix": raw})
    write_lines(tmp_path / "outs/metrics_summary.csv", ["Cells,Valid Barcodes", '"2,272",98.3%'])
    counts = stored_counts(tmp_path / "outs", tmp_path)
    assert list(counts.obs["cell_id"]) == list(listed.obs_names)
    assert counts.barcodes is None
    soup = counts.soups[""]
    assert (soup.n_cells, soup.n_barcodes, soup.cells_are_given) == (65, 1060, True)
    np.testing.assert_allclose(soup.profile, raw.X[60:].mean(axis=0).A1, rtol=0.15, atol=0.1)
    assert [metric.value for metric in counts.facts.metrics] == ["2,272", "98.3%"]

    raw_path.write_bytes(raw_path.read_bytes()[:5000])
    read = read_counts(tmp_path / "outs")
    assert len(read.obs) == 65
    assert "ambient share is unknown, because outs/raw_feature" in read.notes.warnings[0]


def test_aggr_names_its_lanes_and_brings_its_columns(tmp_path):
    data = study()
    data.obs_names = [f"{sequence}-{2 - i % 2}" for i, sequence in enumerate(SEQUENCES)]
    write_h5(tmp_path / "outs/count/filtered_feature_bc_matrix.h5", {"matrix": data})
    rows = ["sample_id,molecule_h5,condition", "a,/a.h5,ctrl", "b,/b.h5,stim"]
    write_lines(tmp_path / "outs/aggregation.csv", rows)
    counts = stored_counts(tmp_path / "outs", tmp_path)
    assert list(counts.obs["lane"]) == list(counts.obs["sample"]) == ["b", "a"] * 30
    assert counts.attributes.to_dict("list") == {"condition": ["stim", "ctrl"] * 30}
    write_lines(tmp_path / "outs/aggregation.csv", rows[:2])
    with pytest.raises(InputError, match=r"has no row for the barcode \w+-2"):
        read_counts(tmp_path / "outs")


def test_genes_without_a_probe_are_unmeasured(tmp_path):
    data = study()
    is_probed = np.arange(N_GENES) % 4 > 0
    with h5py.File(write_h5(tmp_path / "s.h5", {"matrix": data}), "a") as root:
        root["matrix/features/target_sets/Probe Set"] = np.flatnonzero(is_probed)
    write_trio(tmp_path / "outs/raw_feature_bc_matrix", data)
    probes = [f"{gene},{kept}" for gene, kept in zip(data.var["gene_ids"], is_probed, strict=True)]
    write_lines(tmp_path / "outs/probe_set.csv", ["#panel_name=x", "gene_id,included", *probes])
    for path in (tmp_path / "s.h5", tmp_path / "outs"):
        read = read_counts(path)
        assert list(read.genes["is_gene"]) == list(is_probed)
        assert list(read.obs["n_counts"]) == list(data.X[:, is_probed].sum(axis=1).A1)


def test_only_what_is_typed_as_gene_expression_is_a_gene(tmp_path):
    data = study()
    others = ["Multiplexing Capture", "Negative Control Probe", "A Type Of The Future"]
    types = others + ["Gene Expression"] * (N_GENES - 3)
    genes = read_counts(write_h5(tmp_path / "s.h5", {"matrix": data}, feature_type=types)).genes
    assert list(genes["feature_type"]) == types
    assert list(genes["set_aside"][:4]) == [ANTIBODIES, "control probes", "other assays", ""]
    assert genes["is_gene"].sum() == N_GENES - 3
