"""A small simulated study on real genes' names, and writers of the files that tools make of it."""

import gzip
from functools import cache

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from cellsight.core.gene_index import gene_facts, look_up, name_keys
from cellsight.ingest.counts.intake import choose_matrix, open_counts, store_counts
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.workspace import Workspace

N_CELLS = 60
N_GENES = 400


@cache
def real_genes(species):
    """Coding genes from all over the genome, the last 13 of them mitochondrial."""
    prefix = {"human": "ENSG", "mouse": "ENSMUSG"}[species]
    numbers = look_up("ensembl", name_keys([f"{prefix}{n:011}" for n in range(230_000)]))
    genes = gene_facts(np.unique(numbers[numbers >= 0]))
    genes = genes[genes["is_coding"] & (genes["symbol"] != "")].drop_duplicates("symbol")
    nuclear = genes[~genes["is_mitochondrial"]].sample(N_GENES - 13, random_state=0)
    return pd.concat([nuclear, genes[genes["is_mitochondrial"]]], ignore_index=True)


def barcodes(n):
    letters = np.random.default_rng(0).choice(list("ACGT"), (n, 16))
    return ["".join(row) + "-1" for row in letters]


def study(species="human", n_cells=N_CELLS, depth=1.0, seed=0):
    rng = np.random.default_rng(seed)
    genes = real_genes(species)
    means = depth * np.outer(rng.lognormal(0, 0.3, n_cells), rng.lognormal(-0.5, 1.5, N_GENES))
    return anndata.AnnData(
        sparse.csr_matrix(rng.poisson(means).astype(np.float32)),
        pd.DataFrame(index=barcodes(n_cells)),
        pd.DataFrame({"gene_ids": genes["id"].to_numpy(object)}, index=list(genes["symbol"])),
    )


def soup_droplets(cells, n_droplets, size):
    """Draws from the mean of ``cells``, of about ``size`` counts each."""
    rng = np.random.default_rng(1)
    sums = np.asarray(cells.sum(axis=0), float).ravel()
    totals = rng.poisson(size * rng.lognormal(0, 0.25, n_droplets))
    return sparse.csr_matrix(rng.multinomial(totals, sums / sums.sum()), dtype=np.float32)


def with_soup(data, n_droplets, size):
    """A raw matrix: the cells, and then the empty droplets."""
    counts = sparse.vstack([data.X, soup_droplets(data.X, n_droplets, size)], format="csr")
    return anndata.AnnData(counts, pd.DataFrame(index=barcodes(counts.shape[0])), data.var)


def stored_counts(path, scratch):
    """What later tasks see of a file, which is stored below ``scratch``."""
    work = Workspace(None, scratch, scratch / "stored")
    work.out.mkdir()
    with open_counts(path.name, path, work.notes) as matrices:
        store_counts(path.name, *choose_matrix(path.name, matrices, ""), work, 300)
    return StoredCounts(work.out.joinpath)


def as_table(data, names=None):
    """Genes by cells."""
    index = list(data.var_names if names is None else names)
    return pd.DataFrame(data.X.T.toarray().astype(int), index, list(data.obs_names))


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)


def write_mtx(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        scipy.io.mmwrite(file, values, field="integer", symmetry="general")


def write_trio(folder, data, matrix="matrix.mtx", genes="features.tsv", cells="barcodes.tsv"):
    write_mtx(folder / matrix, data.X.T)
    write_lines(folder / genes, data.var["gene_ids"] + "\t" + data.var_names)
    write_lines(folder / cells, data.obs_names)
    return folder


def write_h5(path, by_group, **feature_columns):
    """As Cell Ranger 3 for ``{"matrix": data}``, and as Cell Ranger 2 for data by genome."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as root:
        for title, data in by_group.items():
            ids = np.array(list(data.var["gene_ids"]), "S")
            names = np.array(list(data.var_names), "S")
            group = root.create_group(title)
            group.update(data=data.X.data, indices=data.X.indices, indptr=data.X.indptr)
            group.update(shape=data.shape[::-1], barcodes=np.array(list(data.obs_names), "S"))
            if title == "matrix":
                columns = {key: np.array(values, "S") for key, values in feature_columns.items()}
                group.create_group("features").update(id=ids, name=names, **columns)
            else:
                group.update(genes=ids, gene_names=names)
    return path
