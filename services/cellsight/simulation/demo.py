"""The demo's inputs: a rendered chip whose sites hold real PBMC profiles."""

import warnings

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.core.chip.geometry import LOW_MAGNIFICATION
from cellsight.core.chip.sites import Site, call_for
from cellsight.ingest.counts.scale import find_scale, invert
from cellsight.simulation.pictures.chip import Shot, random_occupancy, render_chip

WHAT_IS_SIMULATED = (
    "Simulated: the chip's picture, which cells lie at which site, the doublets (sums of cells) and the "
    "empty sites (a little mixed RNA). Real: each cell's counts, from 10x Genomics' 68k PBMC data "
    "(Zheng et al. 2017), in the 700 cells and 765 genes that scanpy ships."
)


def pbmc_profiles() -> tuple[Floats, list[str], Array]:
    """Counts (cells, genes) recovered from the log values of scanpy's data set, its genes and its labels."""
    import scanpy

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data = scanpy.datasets.pbmc68k_reduced()
    logged = sparse.csr_array(data.raw.X)
    counts, verified = invert(logged, find_scale(logged))
    return (
        counts.toarray()[verified],
        list(data.raw.var_names),
        data.obs["bulk_labels"].to_numpy()[verified],
    )


def site_counts(rng: Generator, n_cells: Ints, profiles: Floats) -> tuple[Ints, list[Ints]]:
    """Counts (sites, genes) for sites in the order of ``n_cells.ravel()``, and each one's cells."""
    order = np.resize(rng.permutation(len(profiles)), n_cells.sum())
    members = np.split(order, np.cumsum(n_cells.ravel())[:-1])
    ambient = rng.poisson(profiles.mean(axis=0) * rng.lognormal(-3.3, 0.4, (len(members), 1)))
    own = np.array([profiles[cells].sum(axis=0) for cells in members]).astype(int)
    return own + ambient, members


def demo_inputs(
    grid: tuple[int, int], seed: int = 0, scale: float = LOW_MAGNIFICATION
) -> dict[str, bytes]:
    """The picture, the counts and the truth behind them, by file name."""
    rng = np.random.default_rng(seed)
    n_cells = random_occupancy(rng, grid)
    profiles, genes, labels = pbmc_profiles()
    counts, members = site_counts(rng, n_cells, profiles)
    chip = render_chip(rng, n_cells, Shot(scale, degrees=0.3, drift=6, scale_bar=grid[1] > 4))
    sites = pd.Index([str(Site(row + 1, col + 1)) for row, col in np.ndindex(grid)], name="cell_id")
    truth = {
        "true_occupancy": [call_for(len(cells)) for cells in members],
        "published_label": [" + ".join(labels[cells]) for cells in members],
    }
    _, jpeg = cv2.imencode(".jpg", chip.picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return {
        "simulated-chip.jpg": jpeg.tobytes(),
        "simulated-demo.csv": pd.DataFrame(counts, sites, genes).to_csv().encode(),
        "truth.csv": pd.DataFrame(truth, sites).to_csv().encode(),
    }
