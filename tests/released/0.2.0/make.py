"""Made the files beside it, from simulated data, with release 0.2.0 (commit 9c90f99).

They stand for what users have stored, so they are never made again. The script is their record, and
imports that release's modules. It was run in an empty folder that held a checkout as `install`:

    PYTHONPATH=install/services:install python make.py models folders bucket
"""

import json
import os
import pickle
import shutil
import sys
import tarfile
from itertools import combinations
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import cellsight
from cellsight.simulation.demo import pbmc_profiles

HERE = Path(__file__).parent
INPUTS = Path("inputs")
# Each type's label in scanpy's PBMC sample, and its term.
TYPES = {
    "CD4 T": ("CD4+/CD25 T Reg", "CL:0000624"),
    "CD8 T": ("CD8+ Cytotoxic T", "CL:0000625"),
    "B": ("CD19+ B", "CL:0000236"),
    "Monocyte": ("CD14+ Monocyte", "CL:0000576"),
}
SAMPLES = ("anna-ctrl", "anna-stim", "ben-ctrl", "ben-stim")
# This sample's matrix is unfiltered.
RAW = "ben-stim"
INDUCED_GENES = ("IFITM1", "IFITM2", "IFITM3", "ISG20", "IRF7")
# Cells at each site of the first release's picture, which serves again.
OCCUPANCY = np.array([[1, 1, 0, 1], [1, 2, 1, 1], [1, 1, 1, 2], [0, 1, 1, 1]])
SIGNED = {"reviewer": "Ada", "at": "2026-06-05T10:00:00Z"}


def command(*words):
    from cellsight.cli.main import main

    sys.argv = ["cellsight", *map(str, words)]
    try:
        main()
    except SystemExit as ended:
        return ended.code


def mean_profiles():
    """(types, genes) shares. The annotators never see a dendritic cell."""
    counts, genes, labels = pbmc_profiles()
    names = {label: name for name, (label, _) in TYPES.items()} | {"Dendritic": "Dendritic"}
    means = pd.DataFrame(counts, columns=genes).groupby(pd.Series(labels).map(names)).mean()
    return means.div(means.sum(axis=1), axis=0)


def as_anndata(rng, counts, genes, drawn_as):
    barcodes = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in drawn_as]
    obs = pd.DataFrame({"drawn_as": drawn_as}, barcodes)
    matrix = sparse.csr_matrix(counts, dtype=np.float32)
    return anndata.AnnData(matrix, obs, pd.DataFrame(index=genes))


def draw_cells(rng, profiles, types):
    shares = profiles.loc[types].to_numpy()
    depth = rng.lognormal(np.log(900), 0.2, (len(types), 1))
    counts = rng.poisson(shares * depth * rng.gamma(4, 1 / 4, shares.shape))
    return as_anndata(rng, counts, profiles.columns, types)


def draw_sample(rng, profiles, name):
    """112 cells and 8 doublets, and 600 empty droplets if it is the raw one."""
    if name.endswith("stim"):
        profiles = profiles * np.where(profiles.columns.isin(INDUCED_GENES), 5, 1)
    cells = draw_cells(rng, profiles, list(TYPES) * 28)
    pairs = list(combinations(TYPES, 2))[1:]
    pairs += [("CD4 T", "B"), ("CD8 T", "B"), ("B", "Monocyte")]
    first, second = (draw_cells(rng, profiles, list(side)).X for side in zip(*pairs, strict=True))
    parts = [cells, as_anndata(rng, first + second, profiles.columns, ["doublet"] * 8)]
    if name == RAW:
        soup = rng.poisson(12 * profiles.mean(), (600, profiles.shape[1]))
        parts.append(as_anndata(rng, soup, profiles.columns, ["empty"] * 600))
    droplets = anndata.concat(parts)
    return droplets[rng.permutation(len(droplets))].copy()


def write_inputs():
    rng, profiles = np.random.default_rng(0), mean_profiles()
    INPUTS.mkdir()
    draw_cells(rng, profiles, list(TYPES) * 100).write_h5ad("reference.h5ad")
    query = draw_cells(rng, profiles, list(TYPES) * 30 + ["Dendritic"] * 10)
    query.write_h5ad(INPUTS / "query.h5ad", compression="gzip")
    rows = ["sample,counts,metadata,group,donor,condition"]
    for name in SAMPLES:
        droplets = draw_sample(rng, profiles, name)
        droplets.write_h5ad(INPUTS / f"{name}.h5ad", compression="gzip")
        metadata = ""
        if name == "anna-stim":
            metadata = "anna-stim-metadata.csv"
            sorted_as = {"cell_id": droplets.obs_names, "gate": rng.choice(["hi", "lo"], 120)}
            pd.DataFrame(sorted_as).to_csv(INPUTS / metadata, index=False)
        rows.append(f"{name},{name}.h5ad,{metadata},pilot,{name.replace('-', ',')}")
    (INPUTS / "sheet.csv").write_text("\n".join(rows) + "\n")
    (INPUTS / "broken.csv").write_text("This is no matrix.\n")
    (INPUTS / "other-cells.csv").write_text("cell_id,gate\nnobody,hi\nnobody else,lo\n")

    for name in ("chip.jpg", "columns.csv"):
        shutil.copy(HERE.parent / "0.1.0/inputs" / name, INPUTS)
    sites = {}
    for (row, col), n_cells in np.ndenumerate(OCCUPANCY):
        cells = draw_cells(rng, profiles, list(rng.choice(list(TYPES), 2))).to_df()[:n_cells]
        sites[f"COL{col + 1:02}_ROW{row + 1:02}"] = cells.sum() + rng.poisson(20 * profiles.mean())
    pd.DataFrame(sites).astype(int).to_csv(INPUTS / "chip.csv")


def write_celltypist_model(path):
    """Fitted to the simulated reference, and saved as CellTypist saves a model."""
    cells = anndata.read_h5ad("reference.h5ad")
    counts = cells.X.toarray().astype(float)
    values = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))[:, ::2]
    scaler = StandardScaler().fit(values)
    classifier = LogisticRegression(C=0.01, random_state=0)
    classifier.fit(np.minimum(scaler.transform(values), 10), cells.obs["drawn_as"].astype(str))
    classifier.features = np.array(list(cells.var_names[::2]))
    description = {"details": "simulated blood", "version": "v1", "number_celltypes": len(TYPES)}
    model = {"Model": classifier, "Scaler_": scaler, "description": description}
    Path(path).write_bytes(pickle.dumps(model, 4))


def models():
    write_inputs()
    terms = {name: term for name, (_, term) in TYPES.items()}
    pd.Series(terms, name="id").rename_axis("label").to_csv("terms.csv")
    flags = ["--label", "drawn_as", "--ontology-file", "terms.csv", "--genes", 256]
    assert not command("train", "annotator", "reference.h5ad", *flags, "--out", "annotator")
    write_celltypist_model("Simulated.pkl")
    flags = ["--ontology-file", "terms.csv", "--out", "celltypist"]
    assert not command("models", "import", "celltypist", "Simulated.pkl", *flags)

    query = anndata.read_h5ad(INPUTS / "query.h5ad")
    kept = ["qc", "best_guess", "confidence", "cell_type", "cell_ontology_id", "unknown_because"]
    for bundle, file in (
        ("annotator", "query-labels.csv"),
        ("celltypist", "celltypist-labels.csv"),
    ):
        labels = {
            method: cellsight.annotate(query, annotator=bundle, batch_correction=method)[kept]
            for method in ("auto", "none")
        }
        pd.concat(labels, names=["batch_correction", "cell_id"]).to_csv(HERE / file)
    for folder in ("annotator", "celltypist", "inputs"):
        shutil.copytree(folder, HERE / folder)


def review_of(folder):
    """Calls the first typed cell a doublet, and renames the next three. The last is withdrawn."""
    inputs = json.loads(Path(folder, "run.json").read_bytes())["inputs"]
    cells = pd.read_csv(Path(folder, "cells.csv"))
    first, *renamed = cells.loc[cells["qc"] == "pass", "cell_id"][:4]
    boxes = [[20, 30, 28, 38], [28, 32, 36, 40]] if "image" in inputs else None
    looked_at = inputs.get("image", inputs["counts"])["digest"]
    call = {"subject": looked_at, "cell_id": first, "call": "Doublet", "boxes": boxes, **SIGNED}
    named = {"subject": inputs["counts"]["digest"], "cell_type": "NK", **SIGNED}
    withdrawn = named | {"cell_type": None, "at": "2026-06-05T11:00:00Z"}
    types = [named | {"cell_ids": renamed}, withdrawn | {"cell_ids": renamed[-1:]}]
    return json.dumps({"format_version": 2, "decisions": [call], "cell_types": types})


def study_review_of(folder):
    """A table that renames the study's last two typed cells, which are the raw sample's."""
    cells = pd.read_csv(Path(folder, "cells.csv"))
    renamed = cells.loc[cells["qc"] == "pass", ["cell_id"]][-2:]
    return renamed.assign(cell_type="My cells", reviewer="Grace").to_csv(index=False)


def chip_options():
    files = {"image": "chip.jpg", "counts": "chip.csv", "columns": "columns.csv"}
    paths = {option: INPUTS / name for option, name in files.items()}
    return paths | {"grid": "4x4", "umis": True, "min_genes": 50, "annotator": "annotator"}


def pack(folder):
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(HERE / f"{folder}.tar.xz", "w:xz", preset=9) as archive:
        archive.add(folder, filter=anonymous)


def folders():
    """A reviewed chip with the tree bundle, and a reviewed study with the built-in atlas."""

    def apply(content, name, folder):
        Path(name).write_text(content)
        assert not command("review", "apply", name, "--out", folder)

    cellsight.run(out="folders/chip", **chip_options())
    apply(review_of("folders/chip"), "review.json", "folders/chip")

    flags = [
        "--samplesheet",
        INPUTS / "sheet.csv",
        "--annotator",
        "atlas",
        "--compare",
        "condition",
    ]
    assert not command("run", *flags, "--doublet-rate", 0.07, "--out", "folders/study")
    apply(review_of("folders/study/anna-stim"), "review.json", "folders/study/anna-stim")
    apply(study_review_of("folders/study/group-pilot"), "review.csv", "folders/study/group-pilot")
    pack("folders")


def bucket():
    """Runs in every state, on real servers. The bundles are left out: they lie beside this file."""
    from cellsight.client import Client
    from cellsight.cluster.gateway.labs import new_token
    from cellsight.runs.samplesheet import read_local_sheet
    from cellsight.runs.sheet_requests import submit_sheet
    from cellsight.v1.gateway_pb2 import STATE_FAILED, STATE_SUCCEEDED
    from infra.local.processes import until
    from infra.local.stack import Stack
    from tests.stack.helpers import bucket_of, ended, messages

    token, line = new_token("released")
    Path("labs").write_text(f"{line}\n")
    # The services start in the stack's folder.
    paths = os.environ["PYTHONPATH"].split(":")
    os.environ["PYTHONPATH"] = ":".join(str(Path(path).resolve()) for path in paths)
    stack = Stack("stack", labs_file=Path("labs").absolute(), sweep_seconds=2, partitions=1)
    runs = {}

    def query_run(**options):
        counts = INPUTS / "query.h5ad"
        return client.submit(counts=counts, annotator="annotator", analysis=False, **options).id

    def expect(name, state=STATE_SUCCEEDED):
        status = ended(client, runs[name], 1800)
        assert status.state == state, (name, status.message)

    def apply(review, name):
        client.download(runs[name], f"download/{name}")
        client.apply_review(runs[name], review(f"download/{name}").encode())
        expect(name)

    try:
        stack.up()
        client, store = Client(stack.address("gateway"), token), bucket_of(Stack("stack"))
        runs["chip"] = client.submit(**chip_options()).id
        flags = {"annotator": "annotator", "compare": "condition", "doublet_rate": 0.07}
        sheet = read_local_sheet(INPUTS / "sheet.csv", flags, remote=True)
        runs |= submit_sheet(sheet, lambda request: client.send(request).id)
        runs["extended"] = query_run()
        for name in runs:
            expect(name)
        runs["failed"] = client.submit(counts=INPUTS / "broken.csv").id
        expect("failed", STATE_FAILED)

        for name in ("chip", "extended", "anna-stim"):
            apply(review_of, name)
        expect("group-pilot")
        apply(study_review_of, "group-pilot")
        client.submit(extend=runs["extended"], metadata=INPUTS / "other-cells.csv")
        expect("extended", STATE_FAILED)

        stack.stop("imaging")
        before = len(messages(stack, "imaging"))
        for name in ("cancelled", "unfinished"):
            runs[name] = query_run(min_genes=120, batch_correction="none")
        until(lambda: len(messages(stack, "imaging")) == before + 2, "both runs to wait", 900)
        client.cancel(runs["cancelled"])

        waiting = [m.value for m in messages(stack, "imaging")[before:]]
        files = {"run-ids.json": json.dumps(runs, indent=1).encode()}
        files["delivery"] = next(m for m in waiting if runs["unfinished"].encode() in m)
        for area in ("runs", "index", "active", "uploads"):
            keys = [key for key in store.keys(area) if "annotator" not in key.split("/")]
            files |= {f"objects/{key}": store.read(key) for key in keys}
    finally:
        stack.down()
    for name, content in files.items():
        Path("bucket", name).parent.mkdir(parents=True, exist_ok=True)
        Path("bucket", name).write_bytes(content)
    pack("bucket")


if __name__ == "__main__":
    for part in sys.argv[1:]:
        {"models": models, "folders": folders, "bucket": bucket}[part]()
