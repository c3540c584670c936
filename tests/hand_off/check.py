"""Runs the examples of docs/hand-off.md with the real programs: `make hand-off`.

The name keeps this file out of `make test`, as the programs take minutes to install.
"""

import gzip
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pandas as pd
import pytest

import cellsight
from tests import samples

ROOT = Path(__file__).parents[2]
NAME = "<img src=x onerror=alert(1)> & co"


def example(heading, language):
    """The first block of code in that language under a heading."""
    section = (ROOT / "docs/hand-off.md").read_text().split(f"\n## {heading}\n")[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def in_own_environment(command):
    program, *arguments = shlex.split(command)
    return [ROOT / "build/hand-off" / program / "bin" / program, *arguments]


def call(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A run in which some cells fail QC."""
    folder = tmp_path_factory.mktemp("hand-off")
    counts = samples.saved(samples.pbmc().copy(), folder / "counts.h5ad")
    return cellsight.run(
        out=folder / "out", counts=counts, annotator="pbmc", sample=NAME, min_genes=220
    )


def test_scanpy(result, monkeypatch):
    monkeypatch.chdir(result.folder.parent)
    names = {}
    exec(example("scanpy", "python"), names)
    assert names["record"]["sample"] == NAME
    assert names["cells"].obs["leiden"].nunique() > names["cells"].obs["cluster"].nunique()


def test_seurat(result):
    assert shutil.which("Rscript"), "Install Debian's r-cran-seurat and r-cran-hdf5r"
    folder = result.folder.parent
    shown = 'write.csv(FetchData(cells, c("nCount_RNA", "ident", "UMAP_1")), "seurat.csv")'
    (folder / "read.R").write_text(example("A new Seurat object", "r") + shown)
    call(["Rscript", "read.R"], folder)
    found = pd.read_csv(folder / "seurat.csv", index_col=0)
    passing = result.cells().query("qc == 'pass'")
    assert list(found.index) == list(passing["cell_id"])
    assert list(found["nCount_RNA"]) == list(passing["n_counts"])
    assert list(found["ident"]) == list(passing["cell_type"])
    assert found["UMAP_1"].notna().all()


def test_back_into_seurat(tmp_path):
    saved = ROOT / "tests/ingest/r_files/seurat4.rds"
    ran = cellsight.run(out=tmp_path / "out", counts=saved, annotator="none", analysis=False)
    start = f'library(Seurat); cells <- readRDS("{saved}")\n'
    (tmp_path / "add.R").write_text(start + example("Seurat", "r") + "cat(cells$n_counts)")
    passing = ran.cells().query("qc == 'pass'")
    assert len(passing) > 0
    printed = call(["Rscript", "add.R"], tmp_path)
    assert list(map(float, printed.split())) == list(passing["n_counts"])


def test_cellxgene(result, monkeypatch):
    monkeypatch.chdir(result.folder.parent)
    exec(example("CELLxGENE", "python"), {})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def get(path, kind="application/octet-stream"):
        # As a browser asks. The viewer fails to send its binary answers uncompressed.
        headers = {"Accept": kind, "Accept-Encoding": "gzip"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/api/v0.2/{path}", headers=headers
        )
        with urllib.request.urlopen(request) as answer:
            is_packed = answer.headers["Content-Encoding"] == "gzip"
            return gzip.decompress(answer.read()) if is_packed else answer.read()

    command = in_own_environment(f"{example('CELLxGENE', 'sh')} --host 127.0.0.1 --port {port}")
    with subprocess.Popen(command, cwd=result.folder.parent) as viewer:
        try:
            schema = None
            while schema is None:
                assert viewer.poll() is None
                try:
                    schema = json.loads(get("schema", "application/json"))["schema"]
                except urllib.error.URLError as error:
                    if not isinstance(error.reason, ConnectionRefusedError):
                        raise
                    time.sleep(1)
            columns = {c["name"]: c for c in schema["annotations"]["obs"]["columns"]}
            assert schema["dataframe"]["nObs"] == result.record["summary"]["pass_qc"]
            assert set(result.record["summary"]["cell_type"]) <= set(
                columns["cell_type"]["categories"]
            )
            assert len(get("layout/obs?layout-name=umap")) > 8 * schema["dataframe"]["nObs"]
            assert b"Singlet" in get("annotations/obs")
        finally:
            viewer.terminate()


def test_snakemake(tmp_path):
    (tmp_path / "counts").mkdir()
    samples.saved(samples.pbmc()[:150].copy(), tmp_path / "counts/a.h5ad")
    (tmp_path / "Snakefile").write_text(example("Snakemake", "python"))
    for flags in ("", "--forceall"):
        call(in_own_environment(f"snakemake results/a/cells.h5ad --cores 1 {flags}"), tmp_path)
        assert (tmp_path / "results/a/cells.h5ad").exists()
        assert len(pd.read_csv(tmp_path / "results/a/cells.csv")) == 150


def test_multiqc(result, tmp_path):
    shutil.copytree(result.folder, tmp_path / "results/a")
    call(in_own_environment(example("MultiQC", "sh")), tmp_path)
    (table,) = (tmp_path / "multiqc_data").glob("multiqc_cellsight*.txt")
    (row,) = pd.read_csv(table, sep="\t").to_dict("records")
    summary = result.record["summary"]
    assert row["Median counts"] == summary["median_counts"]
    assert row["Median genes"] == summary["median_genes"]
    assert {"Doublets", "Unknown"} <= set(row)
    page = (tmp_path / "multiqc_report.html").read_text()
    assert "<img src=x" not in page
    assert "&lt;img src=x onerror=alert(1)&gt; &amp; co" in page
