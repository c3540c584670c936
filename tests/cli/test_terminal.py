"""What the commands print, whatever the names, the locale and the folders are."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import cellsight
from cellsight.runs.summary_lines import folded_warnings, summary_lines
from tests import released
from tests.reviews import types_table

INPUTS = released.SECOND.folder / "inputs"
QUICK = ("--annotator", "none", "--no-analysis")
NOBODY = 65534


def test_a_study_prints_a_line_for_each_sample_and_no_name_adds_one(cli, tmp_path):
    names = ["a\nerror: forged", "b\x1b[2J", "c\u2028d"]
    counts = [INPUTS / f"{name}.h5ad" for name in ("anna-ctrl", "anna-stim", "ben-ctrl")]
    sheet = pd.DataFrame({"sample": names, "counts": counts, "group": "g\r\nh"})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    ended = cli("run", "--samplesheet", tmp_path / "sheet.csv", *QUICK, "--out", tmp_path / "out")
    assert (ended.code, ended.errors) == (0, [])
    assert all(line.isprintable() for line in (ended.out + ended.err).split("\n"))
    assert sum(": 120 of 120 pass" in line for line in ended.err.splitlines()) == 3
    assert "Reading counts" not in ended.err
    assert ended.out.startswith("g h: 360 of 360 pass")
    assert ended.out.count("Report: ") == 1


def test_a_sheets_faults_have_a_line_each(cli, tmp_path):
    (tmp_path / "sheet.csv").write_text('sample,counts\na,"x\nerror: y"\nb,z\x1b\n')
    ended = cli("run", "--samplesheet", tmp_path / "sheet.csv", "--out", tmp_path / "out")
    assert ended.err.splitlines()[1:] == [
        "  row 2, column counts: x error: y doesn't exist",
        "  row 3, column counts: z? doesn't exist. Nothing was run.",
    ]


def test_an_accented_type_is_printed_in_an_ascii_locale(tmp_path):
    out = tmp_path / "out"
    result = cellsight.run(counts=INPUTS / "query.h5ad", annotator="none", analysis=False, out=out)
    table = types_table(tmp_path / "types.csv", dict.fromkeys(result.cells()["cell_id"], "Mémoire"))
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "cellsight.cli", "review", "apply", table, "--out", out]
    ended = subprocess.run(
        [*command, "--reviewer", "R"],
        env=os.environ | ascii_locale,
        capture_output=True,
        check=False,
    )
    assert (ended.returncode, rb"M\xe9moire 100%" in ended.stdout) == (0, True), ended.stderr


@contextmanager
def without_privileges():
    """Permissions don't bind root."""
    own = os.geteuid()
    os.seteuid(own or NOBODY)
    try:
        yield
    finally:
        os.seteuid(own)


def test_a_read_only_folder_gets_a_message(cli):
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run = ("run", "--counts", shutil.copy(INPUTS / "query.h5ad", folder), *QUICK, "--out")
        assert cli(*run, folder / "old").code == 0
        for path in folder.rglob("*"):
            path.chmod(0o777)
        # Its state can still be written, so the refusal comes when the results are put in place.
        for path in (folder, folder / "old"):
            path.chmod(0o555)
        for name in ("old", "new"):
            with without_privileges():
                ended = cli(*run, folder / name, "--min-genes", 5)
            assert (ended.code, "Permission denied" in ended.errors[0]) == (2, True)


def test_a_blank_path_is_not_the_working_directory(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = ("run", "--counts", INPUTS / "query.h5ad", *QUICK)
    assert cli(*run, "--out", "").code == 2
    assert cli("run", "--samplesheet", "", "--out", "out").code == 2
    assert "--counts: is needed" in cli("run", "--counts", "", "--out", "out").err
    assert list(tmp_path.iterdir()) == []
    assert cli(*run, "--metadata", "", "--out", "out").code == 0


@pytest.fixture
def record():
    design = {"by": "arm", "group": "drug", "against": "none", "replicate_column": "donor"}
    genes = [
        {"cell_type": "B", "up": 0, "down": 0, "set_aside": 0, "leading": []},
        {"cell_type": "NK", "up": 2, "down": 1, "set_aside": 0, "leading": ["ISG15", "IFI6"]},
    ]
    comparison = {
        "design": design | {"replicates": 3, "replicates_against": 4},
        "shares": [
            {"cell_type": "NK", "share": 0.045, "share_against": 0.3, "p_adjusted": 0.00123}
        ],
        "genes": genes,
    }
    summary = {"rows": 100, "pass_qc": 80, "needs_review": 0, "image_call": {}, "cell_type": {}}
    summary["qc"] = {"pass": 80, "low_genes;high_mito": 12, "high_mito": 3, "doublet": 5}
    return {
        "sample": "pilot",
        "summary": summary | {"population": {"NK": 20, "B": 60}},
        "findings": {"comparisons": [comparison], "flagged_samples": {"s2": ["low_depth"]}},
        "samples": [{"member": name} for name in ("s1", "s2", "s3")],
    }


def test_a_run_ends_with_why_cells_failed_its_populations_and_what_changed(record):
    assert summary_lines(record) == [
        "pilot: 80 of 100 pass",
        "  Failed: high_mito 15, low_genes 12, doublet 5",
        "  Populations: B 75%, NK 25%",
        "  drug against none (3 against 4 by donor):",
        "    Shares changed: NK from 30% to 4.5% (adjusted p 0.0012)",
        "    Genes changed in 1 of 2 types, most of all in",
        "      NK: 2 up, 1 down (ISG15, IFI6)",
        "  Samples that stand apart: s2 (far fewer counts a cell)",
    ]


def test_a_design_without_p_values_claims_no_absence_of_change(record):
    record["findings"]["comparisons"][0]["design"]["no_p_values_because"] = "Too few."
    assert summary_lines(record)[3:-1] == ["  drug against none: fold changes only"]


def test_what_several_samples_warn_of_is_said_once(record):
    record["warnings"] = ["s1: a.h5 has 1,200 gaps.", "s2: It is odd.", "s3: b.h5 has 7 gaps."]
    assert folded_warnings(record) == ["s1: a.h5 has 1,200 gaps. Likewise: s3.", "s2: It is odd."]
