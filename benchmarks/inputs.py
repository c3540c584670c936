"""Large count files' memory and time, and old models' genes in new files: `make bench-inputs`."""

import json
import os
import subprocess
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
from isal import igzip
from scipy import sparse

from benchmarks.annotation import model
from benchmarks.common import CELLSIGHT, WORK, measure, real_data, run_parts, scratch, target
from cellsight.core.gene_index import gene_facts
from cellsight.core.gene_match import match_by_route
from cellsight.core.genes import gene_table, identify
from cellsight.models.annotator.bundle import open_annotator

# The list of barcodes of 10x's 3' v3 chemistry, each of which a raw matrix has a column for.
_ALL_BARCODES = 6_794_880
_ROWS_AT_ONCE = 5000
_SAVE_SEURAT = """
suppressMessages(library(Seurat))
paths <- commandArgs(TRUE)
saveRDS(NormalizeData(CreateSeuratObject(Read10X(paths[1])), verbose = FALSE), paths[2])
"""


def _barcodes(n):
    digits = (np.arange(n)[:, None] * 631 >> np.arange(30, -2, -2, dtype=np.uint32)) & 3
    letters = np.frombuffer(b"ACGT", "S1")[digits]
    return np.strings.add(letters.view("S16").ravel(), b"-1")


def _cells(rng, real, n):
    """Real cells, resampled and thinned so that no two are alike."""
    counts = real.X[rng.integers(real.n_obs, size=n)].astype(np.int32)
    counts.data = rng.binomial(counts.data, 0.9).astype(np.int32)
    counts.eliminate_zeros()
    return counts


def _raw_matrix(rng, real, n_cells):
    """Cells among droplets of ambient RNA: 80,000 of about 60 counts, and 1.5 million of a few."""
    depths = np.zeros(_ALL_BARCODES - n_cells, int)
    depths[:80_000] = rng.poisson(60, 80_000)
    depths[80_000:1_580_000] = rng.geometric(0.5, 1_500_000)
    ambient = np.asarray(real.X.sum(axis=0), float).ravel()
    genes = rng.choice(real.n_vars, depths.sum(), p=ambient / ambient.sum()).astype(np.int32)
    arrays = np.ones(len(genes), np.int32), genes, np.append(0, np.cumsum(depths))
    droplets = sparse.csr_matrix(arrays, (len(depths), real.n_vars))
    droplets.sum_duplicates()
    together = sparse.vstack([_cells(rng, real, n_cells), droplets], format="csr")
    return together[rng.permutation(_ALL_BARCODES)]


def _write_h5(path, counts, real):
    columns = {
        "data": counts.data,
        "indices": counts.indices.astype(np.int64),
        "indptr": counts.indptr.astype(np.int64),
        "shape": counts.shape[::-1],
        "barcodes": _barcodes(counts.shape[0]),
        "features/id": np.array(list(real.var["gene_ids"]), "S"),
        "features/name": np.array(list(real.var_names), "S"),
    }
    with h5py.File(path, "w") as root:
        for key, values in columns.items():
            root.create_dataset(f"matrix/{key}", data=values, compression=1)


def _write_folder(folder, counts, real):
    folder.mkdir()
    with igzip.open(folder / "matrix.mtx.gz", "wb", 1) as file:
        scipy.io.mmwrite(file, counts.T)
    with igzip.open(folder / "barcodes.tsv.gz", "wb", 1) as file:
        file.write(np.strings.add(_barcodes(counts.shape[0]), b"\n").tobytes())
    features = pd.DataFrame({"id": real.var["gene_ids"], "name": real.var_names})
    features.to_csv(folder / "features.tsv.gz", sep="\t", header=False, index=False)


def _filtered_matrix(rng, real, n_cells):
    parts = [_cells(rng, real, _ROWS_AT_ONCE) for _ in range(n_cells // _ROWS_AT_ONCE)]
    return sparse.vstack(parts, format="csr")


def _input(name, write, simulate, n_cells):
    """Made once, from Hao 2021's cells: they have 2,000 genes each, as today's chemistry gives."""
    path = WORK / "inputs" / name
    if not path.exists():
        real = anndata.read_h5ad(real_data() / "counts/hao2021_unlabelled.h5ad")
        real.var["gene_ids"] = list(
            gene_facts(identify(gene_table(list(real.var_names))).numbers)["id"]
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch() as folder:
            write(Path(folder, name), simulate(np.random.default_rng(0), real, n_cells), real)
            Path(folder, name).rename(path)
    return path


def _run(counts, n_rows, most_gigabytes):
    with scratch() as out:
        cost = measure(*CELLSIGHT, "run", "--counts", counts, "--out", out)
        with Path(out, "cells.csv").open("rb") as file:
            n_lines = sum(1 for _ in file)
        with h5py.File(Path(out, "cells.h5ad")) as root:
            n_stored = root["X"].attrs["shape"][0]
        summary = json.loads(Path(out, "run.json").read_bytes())["summary"]
    print(f"       {counts.name}: {cost}; {summary['qc']}")
    target("peak gigabytes", cost.gigabytes, most=most_gigabytes)
    target("share of rows kept", min(n_lines - 1, n_stored) / n_rows, least=1)


def raw_h5():
    _run(_input("raw.h5", _write_h5, _raw_matrix, 10_000), _ALL_BARCODES, 1.2)


def raw_mtx():
    _run(_input("raw", _write_folder, _raw_matrix, 10_000), _ALL_BARCODES, 1.2)


def filtered_mtx():
    _run(_input("filtered", _write_folder, _filtered_matrix, 100_000), 100_000, 1.5)


def _children_seconds():
    times = os.times()
    return times.children_user + times.children_system


def save_seurat(folder, saved):
    subprocess.run(["Rscript", "-", folder, saved], input=_SAVE_SEURAT, text=True, check=True)


def seurat():
    """A normalised Seurat object of 10,000 cells, against the folder of counts that it was made from."""
    folder = _input("cells", _write_folder, _filtered_matrix, 10_000)
    saved = folder.with_suffix(".rds")
    if not saved.exists():
        save_seurat(folder, saved)
    seconds, tables = [], []
    for counts in (folder, saved):
        with scratch() as out:
            before = _children_seconds()
            cost = measure(*CELLSIGHT, "run", "--counts", counts, "--sample", "s", "--out", out)
            seconds.append(_children_seconds() - before)
            tables.append(Path(out, "cells.csv").read_bytes())
        print(f"       {counts.name}: {seconds[-1]:.1f} s of CPU, {cost.gigabytes:.2f} GB")
    target("cells.csv is the same", tables[0] == tables[1], least=1)
    target("CPU time over that of the counts", seconds[1] / seconds[0], most=2)


def gene_match():
    """pbmc3k's annotation is of 2013. Hao 2021 has only symbols, of 2018."""
    image = open_annotator(model("pbmc3k")).image
    new = anndata.read_h5ad(real_data() / "counts/hao2021_unlabelled.h5ad", backed="r")
    match = match_by_route(gene_table(list(new.var_names)), image.genes)
    found = np.isin(image.genes.index, match.gene_of)[: image.n_drawn]
    still_exist = (gene_facts(identify(image.genes).numbers)["id"] != "").to_numpy()
    found = found[still_exist[: image.n_drawn]]
    print(f"       {found.sum():,} of the model's {len(found):,} genes that still exist")
    target("share matched", found.mean(), least=0.99)


if __name__ == "__main__":
    run_parts(raw_h5, raw_mtx, filtered_mtx, seurat, gene_match)
