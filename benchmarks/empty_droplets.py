"""Cells and empty droplets, in simulated soups and against DropletUtils: part of `make bench-lanes`."""

import subprocess
import time
from pathlib import Path

import anndata
import numpy as np
from scipy import sparse

import cellsight
from benchmarks import inputs
from benchmarks.common import real_data, run_parts, scratch, target
from cellsight.ingest.counts.intake import choose_matrix, open_counts, store_counts
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.workspace import Workspace

_SOUP_SIZES = (15, 60, 200, 600)
_N_CELLS = 500
_N_EMPTY = 5000
_N_MISREAD = 20_000
_EMPTYDROPS = """
suppressMessages(library(DropletUtils))
folder <- commandArgs(TRUE)[1]
counts <- as(Matrix::readMM(file.path(folder, "matrix.mtx.gz")), "CsparseMatrix")
barcodes <- readLines(file.path(folder, "barcodes.tsv.gz"))
set.seed(1)
took <- system.time(calls <- emptyDrops(counts))
cat(took[["user.self"]] + took[["sys.self"]], barcodes[which(calls$FDR <= 0.001)], sep = "\n")
"""


def _soup(rng, shares, sizes):
    genes = rng.choice(len(shares), sizes.sum(), p=shares).astype(np.int32)
    arrays = np.ones(len(genes), np.float32), genes, np.append(0, np.cumsum(sizes))
    droplets = sparse.csr_matrix(arrays, (len(sizes), len(shares)))
    droplets.sum_duplicates()
    return droplets


def _lane(rng, cells, size, n_misread):
    """The cells, each with a droplet's soup, then the empty droplets, then misread barcodes."""
    sums = np.asarray(cells.sum(axis=0), float).ravel()
    sizes = rng.poisson(size * rng.lognormal(0, 0.3, cells.shape[0] + _N_EMPTY))
    soup = _soup(rng, sums / sums.sum(), np.append(sizes, rng.geometric(0.6, n_misread)))
    n_cells = cells.shape[0]
    return sparse.vstack([cells + soup[:n_cells], soup[n_cells:]], format="csr")


def _thinned(rng, counts, median):
    counts = counts.copy()
    share = min(1, median / np.median(counts.sum(axis=1).A1))
    counts.data = rng.binomial(counts.data.astype(int), share).astype(np.float32)
    counts.eliminate_zeros()
    return counts


def _companies(rng):
    """Real cells and their genes: blood, nuclei, and T cells beside a tumour's largest cells."""
    for name in ("counts/pbmc3k", "studies/kanemaru2023_heart_nuclei"):
        study = anndata.read_h5ad(real_data() / f"{name}.h5ad")
        yield Path(name).name, study.X[rng.permutation(study.n_obs)[:_N_CELLS]], study.var
    tumour = anndata.read_h5ad(real_data() / "studies/kim2020_lung_tumour.h5ad")
    labels = tumour.obs["author_label"].astype(str)
    small = _thinned(rng, tumour.X[(labels == "T lymphocytes").to_numpy()], 500)
    large = tumour.X[(labels == "Epithelial cells").to_numpy()]
    large = _thinned(rng, large[np.argsort(-large.sum(axis=1).A1)[:60]], 25_000)
    sizes = [round(np.median(own.sum(axis=1).A1)) for own in (small, large)]
    name = f"{small.shape[0]} T cells of {sizes[0]} counts beside {large.shape[0]} of {sizes[1]:,}"
    yield name, sparse.vstack([small, large], format="csr"), tumour.var


def _qc(counts, genes):
    """Of a whole default run, on a file whose name doesn't say that it is raw."""
    with scratch() as folder:
        path = Path(folder, "lane.h5ad")
        anndata.AnnData(counts, var=genes).write_h5ad(path)
        return cellsight.run(out=Path(folder, "out"), counts=path, analysis=False).cells()["qc"]


def simulated_soups():
    """A cell may be called, and still fail another limit."""
    rng = np.random.default_rng(0)
    for name, cells, genes in _companies(rng):
        for size, n_misread in zip(_SOUP_SIZES, (0, _N_MISREAD) * 2, strict=True):
            qc = _qc(_lane(rng, cells, size, n_misread), genes)
            of_cells, of_empty = qc[: cells.shape[0]], qc[cells.shape[0] :][:_N_EMPTY]
            print(f"       {name}, in a soup of {size}: {of_cells.value_counts().to_dict()}")
            target("cells that are called", (of_cells != "empty_droplet").mean(), least=0.95)
            target("cells that pass", (of_cells == "pass").mean(), least=0.95)
            target("empty droplets that pass", (of_empty == "pass").mean(), most=0.01)


def _our_calls(folder):
    """The cells, and the CPU seconds from the files to the stored counts."""
    with scratch() as out:
        work = Workspace(None, Path(out), Path(out))
        started = time.process_time()
        with open_counts(folder.name, folder, work.notes) as matrices:
            store_counts(folder.name, *choose_matrix(folder.name, matrices, ""), work, 10_000)
        seconds = time.process_time() - started
        return set(StoredCounts(Path(out).joinpath).obs["cell_id"]), seconds


def against_emptydrops():
    """R is timed on emptyDrops alone, and cellsight on reading and storing the counts too."""
    for folder in sorted((real_data() / "droplets").iterdir()):
        done = subprocess.run(
            ["Rscript", "-", folder], input=_EMPTYDROPS, capture_output=True, text=True, check=True
        )
        their_seconds, *theirs = done.stdout.split()
        ours, seconds = _our_calls(folder)
        n_both = len(ours & set(theirs))
        print(f"       {folder.name}: {len(ours)} cells, emptyDrops {len(theirs)}, both {n_both}")
        target("emptyDrops' cells that are ours too", n_both / len(theirs), least=0.9)
        # The lane without stored calls has cells of about 150 counts, many of which emptyDrops
        # takes into its soup. There, ours are meant to be more.
        if (folder / "emptydrops.csv").exists():
            target("our cells that are emptyDrops' too", n_both / len(ours), least=0.9)
        target("share of emptyDrops' CPU time", seconds / float(their_seconds), most=0.5)


def raw_lane():
    inputs.raw_h5()


PARTS = (simulated_soups, against_emptydrops, raw_lane)

if __name__ == "__main__":
    run_parts(*PARTS)
