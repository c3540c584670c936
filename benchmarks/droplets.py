"""The parts of `make bench-qc` that are about droplets. Every figure comes from a whole default run."""

import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import average_precision_score

import cellsight
from benchmarks.common import real_data, scratch, target

KNOWN = {
    "Mimitou": "studies/mimitou2019_hashing",
    "Stoeckius": "counts/stoeckius2018_hashing",
    "Macosko": "studies/macosko2015_species_mix",
}
PBMC = (
    "counts/pbmc3k",
    "counts/zheng2017_facs",
    "counts/kang2018_ctrl_12k",
    "counts/kang2018_ifnb_stim",
    "counts/hao2021_unlabelled",
    "counts/ding2020_indrops",
    "studies/hao2021_third_of_genes",
    "studies/swanson2021_pbmc",
)
# For the studies without a `lineage` column, by how their labels begin. Model-labelled.
_LINEAGES = {
    "B": ("B", "Plasmablast"),
    "Myeloid": ("CD14", "CD16", "Mono", "DC", "cDC", "pDC", "ASDC"),
    "T/NK": ("CD4", "CD8", "T", "NK", "MAIT", "gdT", "dnT", "ILC"),
    "Platelet": ("Platelet",),
}
# A small study is tried with several draws, until it has had this many pairs.
_FEWEST_PAIRS = 150


def read(name):
    return anndata.read_h5ad(real_data() / f"{name}.h5ad")


def called(counts, genes, **options):
    """The results for bare counts, so that no label or other column can bear on them."""
    cells = pd.DataFrame(index=[f"cell{i}" for i in range(counts.shape[0])])
    with scratch() as folder:
        path = Path(folder) / "counts.h5ad"
        anndata.AnnData(sparse.csr_matrix(counts), cells, genes).write_h5ad(path)
        return cellsight.run(out=Path(folder) / "out", counts=path, **options).cells()


def _scrublet(data, seed):
    import scanpy

    data = data.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        scanpy.pp.scrublet(
            data, threshold=0.25, random_state=seed, use_approx_neighbors=False, verbose=False
        )
    return data.obs["doublet_score"].fillna(0)


def known_doublets():
    """Doublets that hashtags or a second species gave away."""
    for study, name in KNOWN.items():
        data = read(name)
        truth = (data.obs["doublet_truth"] == "doublet").to_numpy()
        # Without their names, the genes of a second species give nothing away.
        genes = pd.DataFrame(index=[f"gene{i}" for i in range(data.n_vars)])
        cells = called(data.X, genes if study == "Macosko" else data.var)
        ours = average_precision_score(truth, cells["doublet_score"].fillna(0))
        theirs = np.mean(
            [average_precision_score(truth, _scrublet(data, seed)) for seed in range(3)]
        )
        calls = (cells["occupancy"] == "Doublet").to_numpy()
        print(
            f"       {study}: average precision {ours:.3f}, Scrublet's {theirs:.3f}; "
            f"{calls.sum()} calls, {truth[calls].sum()} of them among the {truth.sum()} known"
        )
        target(f"{study}, average precision over Scrublet's", ours / theirs, least=1.2)


def blood_lineages(data):
    """Blank where the label gives none."""
    if "lineage" in data.obs:
        return data.obs["lineage"].astype(str).replace("unassigned", "").to_numpy()
    labels = data.obs.get("author_label")
    if labels is None:
        hao = pd.read_csv(real_data() / "studies/hao2021_labels.csv", index_col=0)
        labels = hao.loc[data.obs_names, "author_label"]
    is_of = [labels.astype(str).str.startswith(starts) for starts in _LINEAGES.values()]
    return np.select(is_of, list(_LINEAGES), "")


def _with_pairs(data, lineages, seed):
    """Each droplet's kind and results, after summed pairs of 5% as many as the cells are added."""
    n_pairs = round(0.05 * data.n_obs)
    order = np.random.default_rng(seed).permutation(data.n_obs)
    first, second = order[:n_pairs], order[n_pairs : 2 * n_pairs]
    differ = (
        (lineages[first] != lineages[second]) & (lineages[first] != "") & (lineages[second] != "")
    )
    cells = called(sparse.vstack([data.X, data.X[first] + data.X[second]]), data.var)
    kinds = ["cell"] * data.n_obs + list(np.where(differ, "unlike pair", "like pair"))
    return cells.assign(kind=kinds)


def summed_pairs():
    for name in PBMC:
        data = read(name)
        lineages = blood_lineages(data)
        n_draws = int(np.ceil(_FEWEST_PAIRS / (0.05 * data.n_obs)))
        cells = pd.concat(_with_pairs(data, lineages, seed) for seed in range(100, 100 + n_draws))
        share = 100 * (cells["occupancy"] == "Doublet").groupby(cells["kind"]).mean()
        study = Path(name).name
        target(f"{study}, % of pairs of two lineages called", share["unlike pair"], least=70)
        target(f"{study}, % of the other cells called", share["cell"], most=3)
        print(
            f"       {share['like pair']:.0f}% of the other pairs are called, "
            f"and {cells['needs_review'].notna().mean():.1%} of all need review"
        )


def large_cells():
    """Dendritic cells are pbmc3k's largest, and lie between its other types."""
    data = read("counts/pbmc3k")
    is_dendritic = (data.obs["cell_type"] == "DC").to_numpy()
    for annotator in ("none", "atlas"):
        calls = called(data.X, data.var, annotator=annotator)["occupancy"] == "Doublet"
        print(f"       annotator {annotator}: {calls.sum()} of {len(calls):,} cells are called")
        target(
            f"of {is_dendritic.sum()} dendritic cells, called", calls[is_dendritic].sum(), most=2
        )
