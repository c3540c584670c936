"""Made the files beside it, from simulated data, with the first release (commit 8be1e22).

They stand for what users have stored, so they are never made again. The script is their record, and
imports that release's modules. It was run in an empty folder that held a checkout as `install`:

    PYTHONPATH=install/services:install python make.py models folders bucket
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import anndata
import cv2
import numpy as np
import pandas as pd
from scipy import sparse

import cellsight
from cellsight.bundles.annotator import open_annotator
from cellsight.bundles.detector import open_detector
from cellsight.chip.sites import Site
from cellsight.runtime.progress import Silent
from cellsight.simulation.chip import Shot, render_chip

HERE = Path(__file__).parent
INPUTS = Path("inputs")
TERMS = {"B": "CL:0000236", "CD14 Mono": "CL:0001054", "NK": "CL:0000623"}
# Cells at each site of a chip of 4 rows and 4 columns.
OCCUPANCY = np.array([[1, 1, 0, 1], [1, 2, 1, 1], [1, 1, 1, 2], [0, 1, 1, 1]])
CHIP_OPTIONS = {"grid": "4x4", "threshold": 0.6, "umis": True, "min_genes": 50}


def command(*words):
    from cellsight.cli.main import main

    sys.argv = ["cellsight", *map(str, words)]
    try:
        main()
    except SystemExit as ended:
        return ended.code


def draw_cells(rng, types):
    """Counts drawn around the mean profiles that the built-in annotator holds."""
    pbmc = open_annotator("pbmc")
    arrays = pbmc.model.arrays
    profiles = arrays.profiles[[pbmc.manifest.classes.index(kind) for kind in types]]
    shares = profiles[:, arrays.model_genes]
    depth = rng.lognormal(np.log(2500), 0.25, (len(types), 1))
    counts = rng.poisson(shares * depth * rng.gamma(4, 1 / 4, shares.shape))
    barcodes = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in types]
    return anndata.AnnData(
        sparse.csr_matrix(counts, dtype=np.float32),
        pd.DataFrame({"drawn_as": types}, barcodes),
        pd.DataFrame(index=pbmc.model.model_names),
    )


def write_inputs():
    rng = np.random.default_rng(0)
    INPUTS.mkdir()
    draw_cells(rng, list(TERMS) * 100).write_h5ad("reference.h5ad")
    # The annotator has never seen a platelet.
    query = draw_cells(rng, list(TERMS) * 40 + ["Platelet"] * 10)
    query.write_h5ad(INPUTS / "query.h5ad", compression="gzip")
    for name in ("ctrl", "stim"):
        cells = draw_cells(rng, list(TERMS) * 25)
        cells.write_h5ad(INPUTS / f"{name}.h5ad", compression="gzip")
    lanes = {"cell_id": cells.obs_names, "lane": rng.choice(["L1", "L2"], len(cells))}
    pd.DataFrame(lanes).to_csv(INPUTS / "stim-metadata.csv", index=False)
    (INPUTS / "broken.csv").write_text("This is no matrix.\n")
    (INPUTS / "sheet.csv").write_text(
        "sample,counts,metadata,condition,group,compare\n"
        "ctrl,ctrl.h5ad,,ctrl,pair,condition\n"
        "stim,stim.h5ad,stim-metadata.csv,stim,pair,condition\n"
        "broken,broken.csv,,ctrl,,\n"
    )

    picture = render_chip(rng, OCCUPANCY, Shot()).picture
    cv2.imwrite(INPUTS / "chip.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])
    ambient = query.to_df().mean() * 0.02
    libraries = {}
    for (row, col), n_cells in np.ndenumerate(OCCUPANCY):
        cells = draw_cells(rng, list(rng.choice(list(TERMS), 2))).to_df()[:n_cells]
        libraries[str(Site(row + 1, col + 1))] = cells.sum() + rng.poisson(ambient)
    pd.DataFrame(libraries).astype(int).to_csv(INPUTS / "chip.csv")
    (INPUTS / "columns.csv").write_text("column,sample\n1,left\n2,left\n3,right\n4,right\n")


def models():
    from cellsight.training.builtin.c1_ht import rendered
    from cellsight.training.detector import DetectorRecipe, train_detector

    write_inputs()
    pd.Series(TERMS, name="id").rename_axis("label").to_csv("terms.csv")
    flags = ["--label", "drawn_as", "--ontology-file", "terms.csv", "--genes", 256]
    assert not command("train", "annotator", "reference.h5ad", *flags, "--out", "annotator")
    recipe = DetectorRecipe(n_models=1, epochs=1, start=open_detector("c1-ht"))
    train_detector(rendered(0, 3, 12), recipe, Path("detector"), Silent())

    query = anndata.read_h5ad(INPUTS / "query.h5ad")
    kept = ["qc", "best_guess", "confidence", "cell_type", "cell_ontology_id", "unknown_because"]
    labels = {
        method: cellsight.annotate(query, annotator="annotator", batch_correction=method)[kept]
        for method in ("auto", "none")
    }
    pd.concat(labels, names=["batch_correction", "cell_id"]).to_csv(HERE / "query-labels.csv")
    for folder in ("annotator", "detector", "inputs"):
        shutil.copytree(folder, HERE / folder)


def review(record, role, cell_id, call, boxes=None):
    decision = {"subject": record["inputs"][role]["digest"], "cell_id": cell_id, "call": call}
    decision |= {"boxes": boxes, "reviewer": "Ada", "at": "2026-01-05T10:00:00Z"}
    return json.dumps({"format_version": 1, "decisions": [decision]})


def chip_review(record):
    return review(record, "image", "COL01_ROW01", "Doublet", [[20, 30, 28, 38], [28, 32, 36, 40]])


def chip_options():
    files = {"image": "chip.jpg", "counts": "chip.csv", "columns": "columns.csv"}
    paths = {option: INPUTS / name for option, name in files.items()}
    return paths | CHIP_OPTIONS | {"annotator": "annotator", "detector": "detector"}


def pack(folder):
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(HERE / f"{folder}.tar.xz", "w:xz") as archive:
        archive.add(folder, filter=anonymous)


def folders():
    """A reviewed chip with the models above, and a study with the built-in annotator."""
    chip = cellsight.run(out="folders/chip", **chip_options(), analysis=False)
    Path("review.json").write_text(chip_review(chip.record))
    assert not command("review", "apply", "review.json", "--out", "folders/chip")

    flags = ["--samplesheet", INPUTS / "sheet.csv", "--annotator", "pbmc"]
    assert command("run", *flags, "--out", "folders/study") == 2
    record = json.loads(Path("folders/study/stim/run.json").read_bytes())
    first = pd.read_csv("folders/study/stim/cells.csv")["cell_id"][0]
    Path("review.json").write_text(review(record, "counts", first, "Doublet"))
    assert not command("review", "apply", "review.json", "--out", "folders/study/stim")
    pack("folders")


def bucket():
    """Runs in every state, on real servers. The bundles are left out: they lie beside this file."""
    from cellsight.client import Client
    from cellsight.gateway.labs import new_token
    from cellsight.v1.gateway_pb2 import SubmitRunRequest
    from infra.local.processes import until
    from infra.local.stack import Stack
    from tests.stack.helpers import bucket_of, ended, messages

    class Released(Stack):
        def environment(self, **settings):
            return super().environment(**settings) | {"PYTHONPATH": os.environ["PYTHONPATH"]}

    token, line = new_token("released")
    Path("labs").write_text(f"{line}\n")
    stack = Released("stack", labs_file=Path("labs").absolute(), sweep_seconds=2, partitions=1)
    runs = {}

    def counts_run(name, **options):
        counts = INPUTS / f"{name}.h5ad"
        return client.submit(counts=counts, annotator="annotator", analysis=False, **options).id

    try:
        stack.up()
        client, store = Client(stack.address("gateway"), token), bucket_of(Stack("stack"))
        runs["chip"] = client.submit(**chip_options(), analysis=False).id
        runs |= {name: counts_run(name) for name in ("ctrl", "stim")}
        options = {"sample": "pair", "analysis": "false"}
        group = SubmitRunRequest(options=options, member_runs=[runs["ctrl"], runs["stim"]])
        runs["group"] = client.send(group).id
        runs["failed"] = client.submit(counts=INPUTS / "broken.csv").id
        for run_id in runs.values():
            ended(client, run_id, 900)
        client.download(runs["chip"], "download")
        record = json.loads(Path("download/run.json").read_bytes())
        client.apply_review(runs["chip"], chip_review(record).encode())
        ended(client, runs["chip"], 900)

        stack.stop("imaging")
        before = len(messages(stack, "imaging"))
        for name in ("cancelled", "unfinished"):
            runs[name] = counts_run("query", min_genes=120, batch_correction="none")
        until(lambda: len(messages(stack, "imaging")) == before + 2, "both runs to wait", 900)
        client.cancel(runs["cancelled"])

        waiting = [m.value for m in messages(stack, "imaging")[before:]]
        files = {"run-ids.json": json.dumps(runs, indent=1).encode()}
        files["delivery"] = next(m for m in waiting if runs["unfinished"].encode() in m)
        for area in ("runs", "index", "active", "uploads"):
            keys = [
                key for key in store.keys(area) if not {"annotator", "detector"} & {*key.split("/")}
            ]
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
