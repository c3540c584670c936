"""Runs the peers beside cellsight, and checks its reimplementations against R's."""

import subprocess
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse
from sklearn.metrics import f1_score

from benchmarks.common import WORK, real_data, scratch, target
from cellsight.models.annotator.anchors import find_anchors, fit_anchors
from cellsight.models.annotator.drawing import Cells
from cellsight.numerics.normalising import log_normalised
from cellsight.training.annotator.sctransform import fit_sctransform

HERE = Path(__file__).parent
PEERS_PYTHON = HERE.parent / ".peers/bin/python"
PYTHON_PEERS = [PEERS_PYTHON, HERE / "peers/python_peers.py"]
# Debian's r-cran-seurat and r-cran-sctransform.
R_PEERS = ["Rscript", HERE / "peers/r_peers.R"]


def counts_file(name):
    return real_data() / f"counts/{name}.h5ad"


def recorded_scores():
    return pd.read_csv(real_data() / "counts/peer-scores.csv")


def pairs():
    return list(
        recorded_scores()[["reference", "query"]]
        .drop_duplicates()
        .itertuples(index=False, name=None)
    )


def call(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])


def for_r(cells, folder):
    folder.mkdir()
    scipy.io.mmwrite(folder / "matrix.mtx", cells.X.T)
    (folder / "genes.txt").write_text("\n".join([*cells.var_names.str.replace("_", "-"), ""]))
    (folder / "labels.txt").write_text("\n".join([*cells.obs["cell_type"], ""]))
    return folder


def celltypist_model(reference):
    if not (path := WORK / f"celltypist-{reference}.pkl").exists():
        call(*PYTHON_PEERS, "train", counts_file(reference), path)
    return path


def peers():
    rows = []
    for reference, query in pairs():
        known, cells = (anndata.read_h5ad(counts_file(name)) for name in (reference, query))
        known, truth = (
            known[known.obs["cell_type"] != "unassigned"],
            cells.obs["cell_type"].astype(str).to_numpy(),
        )
        scored = np.isin(truth, known.obs["cell_type"].astype(str))
        with scratch() as name:
            folder = Path(name)
            for peer, command in {
                "celltypist": [
                    *PYTHON_PEERS,
                    "celltypist",
                    celltypist_model(reference),
                    counts_file(query),
                ],
                "singler": [*PYTHON_PEERS, "singler", counts_file(reference), counts_file(query)],
                "seurat": [
                    *R_PEERS,
                    "transfer",
                    for_r(known, folder / "reference"),
                    for_r(cells, folder / "query"),
                ],
            }.items():
                call(*command, folder / "labels")
                guess = np.array((folder / "labels").read_text().splitlines())[scored]
                f1 = f1_score(
                    truth[scored], guess, labels=np.unique(truth[scored]), average="macro"
                )
                rows.append((reference, query, peer, np.mean(guess == truth[scored]), f1))
                print("      ", *rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=recorded_scores().columns)
    table.to_csv(WORK / "peers.csv", index=False)
    print(table.groupby("peer")[["accuracy", "macro_f1"]].mean().round(3))


def _correlations(ours, theirs):
    a, b = (values - values.mean(axis=0) for values in (ours, theirs))
    return (a * b).sum(axis=0) / np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))


def sctransform():
    cells = anndata.read_h5ad(counts_file("pbmc3k"))
    cells = cells[:, cells.X.getnnz(axis=0) >= 5]
    with scratch() as name:
        call(*R_PEERS, "sct", for_r(cells, Path(name) / "counts"), out := Path(name) / "residuals")
        genes = cells.var_names.str.replace("_", "-").get_indexer(
            out.with_suffix(".genes").read_text().split()
        )
        theirs = np.fromfile(out, np.float32).reshape(cells.n_obs, -1)
    counts, measured = sparse.csr_array(cells.X, dtype=np.float32), np.ones(cells.shape, bool)
    model, variance = fit_sctransform(
        np.random.default_rng(0), counts, measured, counts.sum(axis=1)
    )
    ours = model.of(
        Cells(counts.toarray(), measured, counts.sum(axis=1), np.zeros((cells.n_obs, 3)))
    )[:, genes]
    print(
        f"       {np.isin(np.argsort(-variance)[:3000], genes).mean():.1%} of 3,000 variable genes are R's"
    )
    target(
        "least residual correlation with sctransform", _correlations(ours, theirs).min(), least=0.98
    )


def anchors():
    known, cells = (
        anndata.read_h5ad(counts_file(name)) for name in ("pbmc3k", "kang2018_ifnb_stim")
    )
    shared = known.var_names.intersection(cells.var_names)
    detected = np.minimum(
        *(data[:, shared].X.getnnz(axis=0) / data.n_obs for data in (known, cells))
    )
    known, cells = (data[:, shared[np.argsort(-detected)[:1500]]] for data in (known[:1500], cells))
    with scratch() as name:
        folder = Path(name)
        call(
            *R_PEERS,
            "anchors",
            for_r(known, folder / "reference"),
            for_r(cells, folder / "query"),
            folder / "values",
        )
        their_pairs = set(pd.read_csv(folder / "values.csv").itertuples(index=False, name=None))
        theirs = np.fromfile(folder / "values", np.float32).reshape(cells.shape)
    reference, query = (
        log_normalised(sparse.csr_array(d.X, dtype=np.float32)).toarray() for d in (known, cells)
    )
    our_pairs = set(zip(*find_anchors(reference, query)[:2], strict=True))
    shifts = fit_anchors(reference, query, np.ones(1500, bool)).field.at(query)
    print(
        f"       anchors: ours {len(our_pairs)}, Seurat's {len(their_pairs)}, "
        f"shared {len(our_pairs & their_pairs)}"
    )
    target(
        "correlation of the shifts with Seurat's",
        np.corrcoef(shifts.ravel(), (theirs - query).ravel())[0, 1],
        least=0.9,
    )
