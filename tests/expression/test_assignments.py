"""Samples from other tools' calls."""

import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight.core.errors import InputError
from cellsight.expression.pools.assignments import read_assignments
from tests.expression.hashed_lanes import barcodes, write_hashed_lane

QUICK = {"annotator": "none", "analysis": False}
# Each has a singlet of sample A with a confidence of 0.9 where it gives one, a doublet and neither.
FILES = {
    "vireo": "cell\tdonor_id\tprob_max\tprob_doublet\nx\tA\t9e-01\t0.1\n"
    "y\tdoublet\t0\t0.95\nz\tunassigned\t0.5\t0.7",
    "souporcell": "barcode\tstatus\tassignment\tlog_prob_singleton\tlog_prob_doublet\n"
    "x\tsinglet\tA\t-10\t-12.197\ny\tdoublet\t0/1\t-9\t-3\nz\tunassigned\t1\t-5\t-5",
    "demuxlet": "BARCODE\tBEST\tSNG.1ST\tPRB.DBL\tPRB.SNG1\nx\tSNG-A\tA\t0.1\t1\n"
    "y\tDBL-A-B-0.500\tA\t1\t1\nz\tAMB-A-B-A/B\tA\t0.3\t0.5",
    "popscle": "INT_ID\tBARCODE\tDROPLET.TYPE\tSNG.POSTERIOR\tSNG.BEST.GUESS\tSNG.ONLY.POSTERIOR\n"
    "0\tx\tSNG\t0.9\tA\t1\n1\ty\tDBL\t0\tA\t1\n2\tz\tAMB\t0.5\tB\t0.5",
    "confidence": ",Barcode,Multiplet,Assignment,Assignment_Probability\n0,x,0.1,A,0.9\n"
    "1,y,1,Multiplet,1\n2,z,0,Blank,1",
    "tag calls": "cell_barcode,num_features,feature_call,num_umis\nx,1,A,9\ny,2,A|B,5|7\nz,0,None,0",
    "plain": "barcode,sample\nx,A\ny,Doublet\nz,Negative",
}


@pytest.mark.parametrize("form", FILES)
def test_each_tools_calls_are_read(tmp_path, form):
    (tmp_path / "calls").write_text(FILES[form])
    _, calls = read_assignments("calls", tmp_path / "calls")
    assert calls["sample"].to_dict() == {"x": "A", "y": "", "z": ""}
    assert list(calls["two_samples"] > 0.5) == [False, True, False]
    confidence = np.nan if form in ("tag calls", "plain") else 0.9
    expected = pytest.approx([confidence, np.nan, np.nan], abs=1e-3, nan_ok=True)
    assert list(calls["sample_confidence"]) == expected


@pytest.mark.parametrize(
    ("path", "tool", "n_assigned", "n_doublets"),
    [
        ("genetic/vireo_donor_ids.tsv", "vireo", 445, 41),
        ("genetic/souporcell_clusters.tsv", "souporcell", 396, 80),
        ("genetic/demuxlet_kang2018_ctrl.best.gz", "demuxlet", 13030, 1565),
    ],
)
def test_real_files_are_read(data, path, tool, n_assigned, n_doublets):
    found, calls = read_assignments(path, data / "formats" / path)
    assert found == tool
    assert calls["sample_confidence"].notna().sum() == n_assigned
    assert (calls["two_samples"] == 1).sum() == n_doublets


@pytest.fixture(scope="module")
def lane(tmp_path_factory):
    return write_hashed_lane(tmp_path_factory.mktemp("pool"), n_cells=200)


def vireo_file(folder, cell_ids, donors):
    path = folder / "donor_ids.tsv"
    table = pd.DataFrame({"cell": cell_ids, "donor_id": donors, "prob_max": 0.99})
    table.to_csv(path, sep="\t", index=False)
    return path


DONORS = ["doublet"] * 10 + ["unassigned"] * 10 + ["donor0", "donor1"] * 85


def test_a_tools_doublets_never_pass_and_a_table_names_its_donors(lane, tmp_path):
    calls = vireo_file(tmp_path, lane.truth.index[:190], DONORS)
    (tmp_path / "t.csv").write_text("tag,sample\ndonor0,Ann\ndonor1,Bob\n")
    options = {"assignments": calls, "tags": tmp_path / "t.csv", "annotator": "none"}
    cells = cellsight.run(out=tmp_path / "out", counts=lane.counts, **options).cells()
    assert set(cells["qc"][:10]) == {"doublet"}
    assert set(cells["qc"][10:20]) <= {"unassigned", "doublet"}
    assert set(cells["qc"][190:]) == {"unassigned"}
    assert list(cells["sample"].fillna("")) == [""] * 20 + ["Ann", "Bob"] * 85 + [""] * 10


def test_genotypes_add_their_doublets_to_those_of_the_tags(lane, tmp_path):
    calls = vireo_file(tmp_path, lane.truth.index[::-1][:190], DONORS)
    options = {"assignments": calls, "tags": lane.tags, **QUICK}
    cells = cellsight.run(out=tmp_path / "out", counts=lane.counts, **options).cells()
    assert set(cells["qc"][190:]) == {"doublet"}
    assert (cells["sample"] == lane.truth["sample"].to_numpy())[20:190].mean() > 0.97


def test_a_study_keeps_two_lanes_unnamed_donors_apart(lane, tmp_path):
    calls = vireo_file(tmp_path, lane.truth.index[:190], DONORS)
    other = write_hashed_lane(tmp_path, "other", n_cells=190, seed=1)
    (tmp_path / "b").mkdir()
    others = vireo_file(tmp_path / "b", other.truth.index, DONORS)
    rows = [
        "lane,counts,assignments,group",
        f"A,{lane.counts},{calls},g",
        f"B,{other.counts},{others},g",
    ]
    (tmp_path / "sheet.csv").write_text("\n".join(rows))
    result = cellsight.run(out=tmp_path / "out", samplesheet=tmp_path / "sheet.csv", **QUICK)
    assert set(result.cells()["sample"].dropna()) == {
        "A-donor0",
        "A-donor1",
        "B-donor0",
        "B-donor1",
    }


def test_another_lanes_calls_are_refused(lane, tmp_path):
    calls = vireo_file(tmp_path, [*barcodes(186, seed=9), *lane.truth.index[:4]], DONORS)
    with pytest.raises(InputError, match="only 4 of the 200 barcodes"):
        cellsight.run(out=tmp_path / "out", counts=lane.counts, assignments=calls, **QUICK)


def test_a_demultiplexers_words_in_a_column_of_samples_are_no_samples(lane, tmp_path):
    pd.DataFrame({"sample": DONORS + ["donor0"] * 10}, lane.truth.index).to_csv(tmp_path / "m.csv")
    result = cellsight.run(out=tmp_path, counts=lane.counts, metadata=tmp_path / "m.csv", **QUICK)
    assert list(result.cells()["qc"][:21]) == ["doublet"] * 10 + ["unassigned"] * 10 + ["pass"]
