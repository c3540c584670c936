"""Studies in a sample sheet's folder."""

import shutil
import subprocess
import sys

import anndata
import pandas as pd
import pytest

import cellsight
from cellsight.core.progress import Silent
from cellsight.embedded import side_by_side
from cellsight.embedded.batches import run_samplesheet
from cellsight.embedded.reviewing import apply_review
from tests import released
from tests.reviews import cells_in, snapshot
from tests.samples import Steps, saved
from tests.simulated_studies import droplets, mixture
from tests.studies.contract import StudyContract, record_in, write_sheet

OPTIONS = {"compare": "condition", "annotator": released.SECOND.folder / "annotator"}


class Interrupting(Steps):
    def log(self, message):
        if message.startswith("Refreshing"):
            raise KeyboardInterrupt


class Laptop:
    def __init__(self, sheet, out):
        self.sheet, self.out = sheet, out

    def results(self, name):
        return self.out / name

    def extend(self, name, **options):
        counts = self.sheet.with_name(f"{name}.h5ad")
        cellsight.run(out=self.out / name, counts=counts, annotator=OPTIONS["annotator"], **options)

    def review(self, name, table):
        apply_review(table, self.out / name, "Lin", Silent())

    def cancelled_review(self, name, table):
        with pytest.raises(KeyboardInterrupt):
            apply_review(table, self.out / name, "Lin", Steps(("Writing the report", 0)))

    def review_without_refresh(self, name, table):
        with pytest.raises(KeyboardInterrupt):
            apply_review(table, self.out / name, "Lin", Interrupting())

    def take_up(self, name, table):
        """On a laptop, that is the same command again."""
        self.review("ctrl", table)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    sheet = write_sheet(folder)
    assert [o.error for o in run_samplesheet(sheet, OPTIONS, folder / "out", Silent())] == [""] * 3
    return Laptop(sheet, folder / "out")


@pytest.fixture
def mode(first, tmp_path):
    return Laptop(first.sheet, shutil.copytree(first.out, tmp_path / "out"))


class TestOnALaptop(StudyContract):
    pass


def test_a_run_that_is_interrupted_leaves_the_earlier_results(mode):
    before = snapshot(mode.out)
    with pytest.raises(KeyboardInterrupt):
        mode.extend("ctrl", min_genes=300, progress=Steps(("Mapping cells", 0)))
    assert snapshot(mode.out) == before


def test_another_baseline_repeats_only_the_comparison_and_the_report(mode):
    written = {path: path.stat().st_mtime_ns for path in mode.out.glob("*/cells.*")}
    assert len(written) == 6
    steps = Steps()
    run_samplesheet(mode.sheet, OPTIONS | {"baseline": "stim"}, mode.out, steps)
    assert steps.seen - {"Samples"} == {
        "Checking the comparison",
        "Comparing samples",
        "Writing the report",
    }
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert set(pd.read_csv(mode.out / "group-pair/composition.csv")["against"]) == {"stim"}


def test_a_study_copies_no_counts_and_keeps_any_column(first):
    study = first.out / "group-pair"
    assert not list(study.glob(".cellsight/**/shard-*"))
    merged = anndata.read_h5ad(study / "cells.h5ad")
    members = [anndata.read_h5ad(first.sheet.with_name(f"{n}.h5ad")) for n in ("ctrl", "stim")]
    assert (merged.X != anndata.concat(members, index_unique=":").X).nnz == 0
    assert set(merged.obs["dose mg_kg"].astype(int)) == {0, 1}


def test_samples_side_by_side_give_the_same_study(first, tmp_path, monkeypatch):
    monkeypatch.setattr(side_by_side, "n_processes", lambda *_: 2)
    monkeypatch.setenv("CELLSIGHT_THREADS", "2")
    run_samplesheet(first.sheet, OPTIONS, tmp_path, Silent())
    for name in ("index.html", "group-pair/cells.csv", "group-pair/composition.csv"):
        assert (tmp_path / name).read_bytes() == (first.out / name).read_bytes()
    digests = [record_in(out / "group-pair")["inputs"] for out in (tmp_path, first.out)]
    assert digests[0] == digests[1]


_IN_TWO_PROCESSES = """
import sys
import cellsight
from cellsight.embedded import side_by_side

side_by_side.n_processes = lambda *_: 2
cellsight.run(samplesheet=sys.argv[1], out=sys.argv[2], annotator="none", analysis=False)
"""


def test_samples_side_by_side_leave_python_nothing_to_warn_of(first, tmp_path, monkeypatch):
    monkeypatch.setenv("CELLSIGHT_THREADS", "2")
    command = [sys.executable, "-c", _IN_TWO_PROCESSES, first.sheet, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "resource_tracker" not in done.stderr


@pytest.mark.parametrize(
    ("megabytes", "cores", "gigabytes", "expected"),
    [
        ([70] * 12, 64, 500, 12),
        ([70] * 12, 2, 500, 2),
        ([70] * 12, 64, 4, 3),
        ([0.1] * 200, 64, 500, 1),
    ],
)
def test_processes_fit_the_cores_the_memory_and_the_work(megabytes, cores, gigabytes, expected):
    sizes = [int(size * 1e6) for size in megabytes]
    assert side_by_side.n_processes(sizes, cores, gigabytes * 10**9) == expected


@pytest.mark.parametrize("cut", ["undetected", "to a panel"])
def test_a_gene_that_a_file_lacks_is_zero_only_if_it_lists_what_it_detected(tmp_path, cut):
    sheet = write_sheet(tmp_path)
    control = droplets(mixture(45))
    control = control[:, control.X.sum(axis=0).A1 > 0]
    kept = control.var_names.drop("ISG20") if cut == "undetected" else control.var_names[:300]
    saved(control[:, kept.drop("ISG20", errors="ignore")].copy(), tmp_path / "ctrl.h5ad")
    run_samplesheet(sheet, {"annotator": "none", "analysis": False}, tmp_path / "out", Silent())

    study = anndata.read_h5ad(tmp_path / "out/group-pair/cells.h5ad").to_df()
    assert list(study.index) == list(cells_in(tmp_path / "out/group-pair").index)
    if cut == "to a panel":
        assert "ISG20" not in study
    else:
        treated = anndata.read_h5ad(tmp_path / "stim.h5ad").to_df()["ISG20"]
        assert list(study["ISG20"]) == [0] * 45 + list(treated)


def test_malat1_is_not_zero_in_a_file_from_which_it_was_removed(tmp_path):
    sheet = write_sheet(tmp_path)
    cells = droplets(mixture(45))
    cells = cells[:, cells.X.sum(axis=0).A1 > 0].copy()
    cells.var = cells.var[[]]
    saved(cells[:, 2:].copy(), tmp_path / "ctrl.h5ad")
    undetected = cells.var_names[1]
    cells.var_names = ["MALAT1", *cells.var_names[1:]]
    saved(cells, tmp_path / "stim.h5ad")
    run_samplesheet(sheet, {"annotator": "none", "analysis": False}, tmp_path / "out", Silent())

    genes = anndata.read_h5ad(tmp_path / "out/group-pair/cells.h5ad").var_names
    assert undetected in genes
    assert "MALAT1" not in genes


def test_a_tools_numbered_donors_of_two_lanes_stay_apart(tmp_path):
    write_sheet(tmp_path)
    barcodes = droplets(mixture(45)).obs_names
    calls = {"barcode": barcodes, "status": "singlet", "assignment": [0] * 20 + [1] * 25}
    pd.DataFrame(calls).to_csv(tmp_path / "clusters.tsv", sep="\t", index=False)
    options = {"assignments": tmp_path / "clusters.tsv", "annotator": "none", "analysis": False}
    run_samplesheet(tmp_path / "sheet.csv", options, tmp_path / "out", Silent())
    samples = cells_in(tmp_path / "out/group-pair")["sample"]
    assert sorted(samples.value_counts()) == [20, 20, 25, 25]


def test_a_sample_that_is_run_alone_cannot_take_another_name(mode):
    before = snapshot(mode.out)
    with pytest.raises(cellsight.InputError, match="would rename the sample sheet's ctrl"):
        mode.extend("ctrl", sample="other")
    assert snapshot(mode.out) == before


def test_cells_that_outlast_a_comparison_are_those_that_a_fresh_run_writes(mode, tmp_path):
    options = {"annotator": OPTIONS["annotator"], "counts": tmp_path / "both.h5ad"}
    mode.results("group-pair").joinpath("cells.h5ad").rename(options["counts"])
    again = cellsight.run(out=tmp_path / "again", compare="condition", **options).folder
    assert (again / "differential.csv").exists()
    cellsight.run(out=again, **options)
    fresh = cellsight.run(out=tmp_path / "fresh", **options).folder
    assert {path.name for path in again.iterdir()} == {path.name for path in fresh.iterdir()}
    for name in ("cells.csv", "cells.h5ad"):
        assert (again / name).read_bytes() == (fresh / name).read_bytes()


def test_cells_that_were_removed_are_written_again_under_another_baseline(mode):
    written = mode.results("group-pair") / "cells.h5ad"
    before = written.read_bytes()
    written.unlink()
    run_samplesheet(mode.sheet, OPTIONS | {"baseline": "stim"}, mode.out, Silent())
    assert written.read_bytes() == before
