"""Samples from hashtags."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import cellsight
from cellsight.core.errors import InputError
from cellsight.expression.droplets.lane_scores import combined_chances
from cellsight.expression.pools.tag_counts import read_tag_counts
from cellsight.expression.pools.tag_mixture import tag_chances
from cellsight.expression.pools.tag_table import read_tag_table
from cellsight.expression.pools.verdicts import with_unassigned
from tests.expression.hashed_lanes import CONDITIONS, barcodes, tag_counts, write_hashed_lane

QUICK = {"annotator": "none", "analysis": False}


def mixture_of(shares, n=1500):
    """Each droplet's tag, its second tag or -1, and the fit. The last share is of untagged cells."""
    rng = np.random.default_rng(0)
    first, second = rng.choice([*range(len(shares) - 1), -1], (2, n), p=shares)
    second[n // 10 :] = -1
    return first, second, tag_chances(tag_counts(first, second, len(shares) - 1))


@pytest.mark.parametrize(
    "shares",
    [
        [0.25, 0.25, 0.25, 0.25, 0],
        [0.9, 0.1, 0],
        [0.6, 0.4],
        [0.35, 0.35, 0, 0.3],
        [0.5, 0, 0.5],
        [0.6, 0.38, 0.02, 0, 0],
        [*[0.04] * 24, 0.04],
    ],
    ids=["even", "lopsided", "one tag", "failed", "one of two failed", "rare and unused", "many"],
)
def test_the_mixture_finds_each_cells_tag(shares):
    first, second, chances = mixture_of(shares)
    assert list(chances.separation > 0) == [share > 0 for share in shares[:-1]]
    called = np.where(chances.single.max(axis=1) > 0.5, chances.single.argmax(axis=1), -1)
    assert (called == first)[second == -1].mean() > 0.97
    of_two_tags = (first >= 0) & (second >= 0) & (first != second)
    assert (chances.pair[of_two_tags] > 0.5).sum() >= 0.9 * of_two_tags.sum()


@pytest.mark.parametrize("shape", [(0, 3), (3, 3), (500, 1), (500, 2), (500, 6)])
@pytest.mark.parametrize("level", [0, 20])
def test_background_alone_gives_no_tag_any_cells(shape, level):
    rng = np.random.default_rng(0)
    counts = rng.poisson(level * rng.lognormal(0, 0.5, (shape[0], 1)), shape)
    assert not tag_chances(counts).single.any()


def test_tags_and_rna_weigh_together():
    suspicious = np.log(20)
    alone, with_clear_tags, with_doubtful_tags = combined_chances(
        np.full(3, suspicious), 0.02, np.array([np.nan, 0, 0.4])
    )
    assert alone == with_clear_tags == pytest.approx(0.4 / 1.38)
    assert with_doubtful_tags > 0.9


def test_no_verdict_lets_a_droplet_without_a_sample_pass():
    qc = ["pass", "pass", "low_genes", "doublet;unassigned"]
    cells = pd.DataFrame({"sample": ["a", "", "", ""], "qc": qc})
    expected = ["pass", "unassigned", "unassigned;low_genes", "doublet"]
    assert list(with_unassigned(cells)["qc"]) == expected


@pytest.fixture(scope="module")
def lane(tmp_path_factory):
    return write_hashed_lane(tmp_path_factory.mktemp("hashed"), n_cells=600)


def test_a_hashed_lane_goes_straight_to_a_comparison(lane, tmp_path):
    result = cellsight.run(
        out=tmp_path, counts=lane.counts, tags=lane.tags, annotator="pbmc", compare="condition"
    )
    cells, truth = result.cells().set_index("cell_id"), lane.truth
    is_single = truth["second_sample"] == ""
    of_two_samples = ~is_single & (truth["second_sample"] != truth["sample"])
    assert (cells["sample"] == truth["sample"])[is_single].mean() > 0.98
    assert (cells["qc"][is_single] == "pass").mean() > 0.97
    assert (cells["qc"][of_two_samples] == "doublet").all()
    assert (cells["qc"][~of_two_samples & truth["two_lineages"]] == "doublet").mean() > 0.5
    assert cells["sample_confidence"].notna().equals(cells["sample"].notna())
    assert set(cells["lane"]) == {"lane"}
    doublets = cells[cells["occupancy"] == "Doublet"]
    assert doublets["occupancy_confidence"].equals(doublets["doublet_score"])
    assert set(CONDITIONS) <= set(result.record["decisions"]["quality"]["qc_limits"])
    obs = anndata.read_h5ad(tmp_path / "cells.h5ad").obs.query("qc == 'pass'")
    assert list(obs["condition"]) == [CONDITIONS[sample] for sample in obs["sample"]]
    assert pd.read_csv(tmp_path / "differential.csv")["p_value"].notna().any()


def test_a_failed_tag_is_reported_and_takes_no_cells(tmp_path):
    lane = write_hashed_lane(tmp_path, failed=["t2"])
    result = cellsight.run(out=tmp_path / "out", counts=lane.counts, tags=lane.tags, **QUICK)
    cells = result.cells().set_index("cell_id")
    assert set(cells["sample"].dropna()) == {"c1", "c2", "t1"}
    untagged = lane.truth.query("sample == 't2' and second_sample == ''").index
    assert set(cells["qc"][untagged]) == {"unassigned"}
    assert any("Hashtag_4 (t2) failed" in warning for warning in result.record["warnings"])


def test_tags_without_a_table_are_pointed_out(lane, tmp_path):
    result = cellsight.run(out=tmp_path, counts=lane.counts, **QUICK)
    assert any("Hashtag_1" in text and "--tags" in text for text in result.record["warnings"])


def test_tag_counts_beside_the_file_give_the_same_calls_in_any_order(lane, tmp_path):
    whole = anndata.read_h5ad(lane.counts)
    whole[:, :-4].copy().write_h5ad(tmp_path / "lane.h5ad")
    tags = whole[::-1, -4:].to_df().astype(int)
    tags.rename(index=lambda barcode: barcode[:-2]).T.to_csv(tmp_path / "hto.csv")
    inside = cellsight.run(out=tmp_path / "a", counts=lane.counts, tags=lane.tags, **QUICK)
    options = {"counts": tmp_path / "lane.h5ad", "tags": lane.tags, **QUICK}
    beside = cellsight.run(out=tmp_path / "b", tag_counts=tmp_path / "hto.csv", **options)
    assert beside.cells().equals(inside.cells())
    with pytest.raises(InputError, match="--tag-counts"):
        cellsight.run(out=tmp_path / "c", **options)


def test_a_misspelt_tag_is_refused(lane, tmp_path):
    (tmp_path / "tags.csv").write_text(lane.tags.read_text().replace("Hashtag_4", "Hashtag_9"))
    with pytest.raises(InputError, match=r"no counts of the tag hashtag-9.*Hashtag_4"):
        cellsight.run(out=tmp_path / "out", counts=lane.counts, tags=tmp_path / "tags.csv", **QUICK)


def test_tags_that_would_count_as_genes_are_refused(lane, tmp_path):
    cells = anndata.read_h5ad(lane.counts)
    cells.var = pd.DataFrame(index=cells.var_names.str.replace("Hashtag_", "Pool"))
    cells.write_h5ad(tmp_path / "lane.h5ad")
    (tmp_path / "tags.csv").write_text(lane.tags.read_text().replace("Hashtag_", "Pool"))
    with pytest.raises(InputError, match="among its genes"):
        cellsight.run(
            out=tmp_path / "out", counts=tmp_path / "lane.h5ad", tags=tmp_path / "tags.csv", **QUICK
        )


def test_one_table_serves_a_sheet_whose_lanes_share_samples(tmp_path):
    swapped = dict(reversed(CONDITIONS.items()))
    lanes = {
        "A": write_hashed_lane(tmp_path, "A", n_cells=200),
        "B": write_hashed_lane(tmp_path, "B", swapped, n_cells=200, seed=1),
    }
    tables = [pd.read_csv(lane.tags).assign(lane=name) for name, lane in lanes.items()]
    pd.concat(tables).to_csv(tmp_path / "tags.csv", index=False)
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("lane,counts,tags,group\nA,A.h5ad,tags.csv,g\nB,B.h5ad,tags.csv,g\n")
    out = tmp_path / "out"
    cellsight.run(samplesheet=sheet, out=out, annotator="none", compare="condition")
    cells = pd.read_csv(out / "group-g/cells.csv", index_col="cell_id").query("qc == 'pass'")
    truth = pd.concat(lane.truth.add_prefix(f"{name}:", axis=0) for name, lane in lanes.items())
    assert (cells["sample"] == truth["sample"][cells.index]).mean() > 0.99
    assert cells.groupby("sample")["lane"].nunique().to_dict() == dict.fromkeys(CONDITIONS, 2)


def tag_table(folder, text):
    (folder / "tags.csv").write_text(text)
    return read_tag_table("tags.csv", folder / "tags.csv")


def test_a_multi_config_is_a_table_of_tags(tmp_path):
    table = tag_table(
        tmp_path,
        "[libraries],,\nfastq_id,fastqs,feature_types\nx,y,Gene Expression\n,,\n[samples],,\n"
        "sample_id,cmo_ids,description\na,CMO301|CMO302,sick\nb,CMO303,\n[feature],,\nreference,f,\n",
    )
    assert table.samples_in(["any"]).to_dict() == {"CMO301": "a", "CMO302": "a", "CMO303": "b"}
    assert table.metadata["description"].to_dict() == {"a": "sick", "b": ""}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hash,name\nA,a\n", "no header row with tag and sample"),
        ("tag,sample\nA,a\nB,\n", "lacks a tag or a sample in row 3"),
        ("tag,sample\nA,a\nA,b\n", "lists the tag A twice"),
        ("tag,sample,sex\nA,a,f\nB,a,m\n", "gives the sample a more than one value of sex"),
        ("tag,sample,lane\nA,a,L2\n", "no row for the lane L1"),
    ],
)
def test_a_faulty_table_of_tags_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        tag_table(tmp_path, text).samples_in(["L1"])


@pytest.mark.parametrize("form", ["long", "numbered", "wide", "wide from R", "folder"])
def test_each_form_of_tag_counts_reads_alike(tmp_path, form):
    table = pd.DataFrame({"HTO_1": [5, 0, 70], "HTO_2": [900, 3, 1], "unmapped": 4}, barcodes(3))
    path = tmp_path / "tags.csv"
    if form == "folder":
        path = tmp_path
        io.mmwrite(path / "matrix.mtx", sparse.coo_array(table.T))
        (path / "features.tsv").write_text("HTO-1-GGAGAAGA\nHTO-2-CCACAATG\nunmapped\n")
        (path / "barcodes.tsv").write_text("\n".join(table.index))
    elif form == "numbered":
        table.reset_index(names="barcode").to_csv(path)
    else:
        (table if form == "long" else table.T).to_csv(
            path, index_label=form != "wide from R" and ""
        )
    found = read_tag_counts(path.name, path, {"hto-1", "hto-2"})
    assert found.to_numpy().tolist() == [[5, 900], [0, 3], [70, 1]]
    assert list(found.index) == list(table.index)


@pytest.mark.parametrize("value", ["1.37", "-2", "", "many"])
def test_tag_counts_must_be_counts(tmp_path, value):
    (tmp_path / "t.csv").write_text(f"barcode,A,B\nx,1,2\ny,{value},4\n")
    with pytest.raises(InputError, match="for the tag a of y, which is no count"):
        read_tag_counts("t.csv", tmp_path / "t.csv", {"a", "b"})


def test_real_noisy_tags_are_called_better_than_by_demultiplex2(data):
    table = pd.read_csv(data / "hashing/mcginnis2021_pbmc_bd_antibody.csv.gz", index_col=0)
    tags = table.filter(regex="^Bar")
    chances = tag_chances(tags.to_numpy()).single
    called = np.where(chances.max(axis=1) > 0.55, tags.columns[chances.argmax(axis=1)], "")
    is_single = table["truth"].isin(tags.columns)
    # deMULTIplex2 has 0.75 and 0.009.
    assert (called == table["truth"])[is_single].mean() > 0.9
    assert ((called != table["truth"]) & (called != ""))[is_single].mean() < 0.02
