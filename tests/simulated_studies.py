"""Simulated droplets of three lineages, drawn from the profiles of real blood cells."""

from functools import cache

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from tests import samples

LINEAGES = {"B": "CD19+ B", "Mono": "CD14+ Monocyte", "NK": "CD56+ NK"}


@cache
def profiles():
    """Each lineage's shares of the genes."""
    real = samples.pbmc()
    sums = {
        name: real[real.obs["label"] == label].X.sum(axis=0).A1 for name, label in LINEAGES.items()
    }
    table = pd.DataFrame(sums, real.var_names) + 0.5
    return table / table.sum()


def droplets(lineages, seed=0, gains=1, sizes=1, **columns):
    """A cell for each of ``lineages``. ``gains`` scale genes or (cells, genes), and ``sizes`` cells."""
    rng = np.random.default_rng(seed)
    shares = profiles()[list(lineages)].to_numpy().T
    depths = 1200 * sizes * rng.lognormal(0, 0.25, len(shares))
    means = shares * gains * depths[:, None] * rng.gamma(5, 1 / 5, shares.shape)
    ids = [f"ACGTACGT{i:05d}-1" for i in range(len(shares))]
    return anndata.AnnData(
        sparse.csr_matrix(rng.poisson(means).astype(np.float32)),
        pd.DataFrame({"lineage": list(lineages), **columns}, ids),
        pd.DataFrame(index=profiles().index),
    )


def mixture(n_cells):
    return np.resize(list(LINEAGES), n_cells)
