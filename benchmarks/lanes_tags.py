"""Demultiplexing by tags, on real hashed lanes whose donors' genotypes give the truth."""

import shutil
import subprocess
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import cellsight
from benchmarks import droplets
from benchmarks.common import real_data, scratch, target
from cellsight.core.notes import Notes
from cellsight.expression.pools.from_tags import calls_from_tags
from cellsight.expression.verdicts import DOUBLET_ABOVE

_PEER = "call_deMULTIplex2"
_TIMED_DROPLETS = 20_000
_HTODEMUX = """
suppressMessages(library(Seurat))
tags <- t(as.matrix(read.csv(commandArgs(TRUE)[1], row.names = 1)))
lane <- suppressWarnings(CreateSeuratObject(tags, assay = "HTO"))
took <- system.time({
  lane <- NormalizeData(lane, normalization.method = "CLR", verbose = FALSE)
  HTODemux(lane, verbose = FALSE)
})
cat(took[["user.self"]] + took[["sys.self"]])
"""
_DROPLETS_WITH_RNA = 2000


def _read(name):
    """Return the table, and its columns of tags."""
    table = pd.read_csv(real_data() / f"hashing/{name}.csv.gz", index_col=0).fillna({"truth": ""})
    return table, table.iloc[:, : table.columns.get_loc("truth")]


def _called(tags):
    """Return each droplet's tag, `Doublet` or a blank."""
    samples = pd.Series(tags.columns, tags.columns)
    calls, _ = calls_from_tags("lane", tags.to_numpy(float), samples, Notes())
    return (
        calls["sample"].mask(calls["two_samples"] > DOUBLET_ABOVE, "Doublet").set_axis(tags.index)
    )


def _scores(calls, truth, tags):
    is_single, is_given = truth.isin(tags), calls.isin(tags) & (truth != "")
    is_right = is_given & (calls == truth)
    return {
        "right": is_right[is_single].mean(),
        "wrong": (is_given & ~is_right)[is_single].mean(),
        "doublets": (calls[truth == "Doublet"] == "Doublet").mean(),
        "F": 2 * is_right.sum() / (is_single.sum() + is_given.sum()),
    }


def hashing():
    ours, theirs = {}, {}
    for path in sorted((real_data() / "hashing").glob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        table, tags = _read(name)
        ours[name] = _scores(_called(tags), table["truth"], tags.columns)
        if _PEER in table:
            theirs[name] = _scores(table[_PEER], table["truth"], tags.columns)
    ours, theirs = pd.DataFrame(ours).T, pd.DataFrame(theirs).T
    print(ours.assign(peers_F=theirs["F"]).round(3).to_string())
    ours = ours.loc[theirs.index]
    print(pd.DataFrame({"cellsight": ours.mean(), "deMULTIplex2": theirs.mean()}).T.round(3))
    target("mean F", ours["F"].mean(), least=0.91)
    target("% of singlets given another sample", 100 * ours["wrong"].mean(), most=2)
    target("least lead over deMULTIplex2's F", (ours["F"] - theirs["F"]).min(), least=-0.02)


def _with_rna(truth, blood):
    """Give each droplet a real blood cell, and each true doublet a second."""
    n = len(truth)
    order = np.random.default_rng(0).permutation(blood.n_obs)
    is_doublet = (truth == "Doublet").to_numpy()
    second = blood.X[order[n + np.cumsum(is_doublet)]].multiply(is_doublet[:, None])
    counts = sparse.csr_matrix(blood.X[order[:n]] + second)
    counts.eliminate_zeros()
    return anndata.AnnData(counts, pd.DataFrame(index=truth.index), blood.var)


def tags_and_rna():
    """The tags and the truth are real, and the RNA is of other cells."""
    blood = droplets.read("counts/pbmc3k")
    for name in (
        "howitt2023_bal_batch3_capture1",
        "howitt2023_cell_lines_capture1",
        "stoeckius2018_pbmc",
    ):
        table, tags = _read(name)
        truth = table["truth"][table["truth"] != ""][:_DROPLETS_WITH_RNA]
        with scratch() as temporary:
            folder = Path(temporary)
            _with_rna(truth, blood).write_h5ad(folder / "lane.h5ad")
            tags.to_csv(folder / "tag-counts.csv")
            pd.DataFrame({"tag": list(tags), "sample": list(tags)}).to_csv(
                folder / "tags.csv", index=False
            )
            pooled = {"tags": folder / "tags.csv", "tag_counts": folder / "tag-counts.csv"}
            ways = {"tags": pooled | {"analysis": False}, "RNA": {}, "both": pooled}
            found = {}
            for way, options in ways.items():
                cells = cellsight.run(
                    out=folder / way, counts=folder / "lane.h5ad", **options
                ).cells()
                is_called = (cells["occupancy"] == "Doublet").set_axis(truth.index)
                found[way] = 100 * is_called[truth == "Doublet"].mean()
                of_singlets = is_called[truth != "Doublet"].mean()
                print(f"       {way}: {found[way]:.0f}% of doublets, {of_singlets:.1%} of singlets")
        gain = found["both"] - max(found["tags"], found["RNA"])
        target(f"{name}, points of doublets gained over either alone", gain, least=0.1)


def tag_speed():
    """Both are CPU times, without reading the file."""
    if not shutil.which("Rscript"):
        print("       Skipped: HTODemux needs R with Seurat.")
        return
    tags = _read("howitt2023_bal_batch3_capture1")[1][:_TIMED_DROPLETS]
    started = time.process_time()
    _called(tags)
    ours = time.process_time() - started
    with scratch() as folder:
        tags.to_csv(Path(folder) / "tags.csv")
        command = ["Rscript", "-e", _HTODEMUX, Path(folder) / "tags.csv"]
        theirs = float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    print(f"       cellsight {ours:.2f} s, HTODemux {theirs:.1f} s")
    target("time over HTODemux's", ours / theirs, most=0.1)
