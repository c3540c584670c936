"""Small simulated lanes of hashed samples."""

from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from tests.simulated_studies import LINEAGES, droplets

CONDITIONS = {"c1": "ctrl", "c2": "ctrl", "t1": "treated", "t2": "treated"}


def barcodes(n, seed=0, suffix="-1"):
    bases = np.random.default_rng(seed).choice(list("ACGT"), (n, 16))
    return ["".join(own) + suffix for own in bases]


def tag_counts(first, second, n_tags, seed=0, signal=300):
    """(droplets, tags). ``first`` and ``second`` number each droplet's cells' tags, or are -1."""
    rng = np.random.default_rng(seed)
    n = len(first)
    means = rng.uniform(4, 15, n_tags) * rng.lognormal(0, 0.4, (n, 1))
    for tags in (first, second):
        means += (tags[:, None] == np.arange(n_tags)) * signal * rng.lognormal(0, 0.5, (n, 1))
    return rng.poisson(means)


@dataclass(frozen=True)
class HashedLane:
    """``truth`` is indexed by barcode, and has ``sample``, ``second_sample`` and ``two_lineages``."""

    counts: Path
    tags: Path
    truth: pd.DataFrame


def write_hashed_lane(folder, name="lane", conditions=CONDITIONS, n_cells=400, seed=0, failed=()):
    """Write NAME.h5ad with a hashtag for each sample, and NAME-tags.csv with their conditions.

    The first tenth of the droplets are doublets. The samples in ``failed`` have no tag on their cells.
    """
    rng = np.random.default_rng(seed)
    samples = np.array(list(conditions))
    n_doublets = n_cells // 10
    lineages = rng.choice(list(LINEAGES), n_cells + n_doublets)
    of_cells = rng.integers(len(samples), size=len(lineages))
    cells = droplets(lineages, seed=seed)
    second_cells = cells.X[n_cells:]
    second_cells.resize(n_cells, cells.n_vars)

    tagged = np.where(np.isin(samples[of_cells], failed), -1, of_cells)
    second_tags = np.append(tagged[n_cells:], np.full(n_cells - n_doublets, -1))
    tags = tag_counts(tagged[:n_cells], second_tags, len(samples), seed)
    names = [f"Hashtag_{number + 1}" for number in range(len(samples))]
    kinds = ["Gene Expression"] * cells.n_vars + ["Antibody Capture"] * len(names)
    truth = pd.DataFrame(
        {"sample": samples[of_cells[:n_cells]], "second_sample": "", "two_lineages": False},
        barcodes(n_cells, seed),
    )
    doublets = truth.index[:n_doublets]
    truth.loc[doublets, "second_sample"] = samples[of_cells[n_cells:]]
    truth.loc[doublets, "two_lineages"] = lineages[:n_doublets] != lineages[n_cells:]

    lane = HashedLane(folder / f"{name}.h5ad", folder / f"{name}-tags.csv", truth)
    anndata.AnnData(
        sparse.hstack([cells.X[:n_cells] + second_cells, tags], "csr", np.float32),
        truth[[]],
        pd.DataFrame({"feature_types": kinds}, [*cells.var_names, *names]),
    ).write_h5ad(lane.counts)
    table = pd.DataFrame({"tag": names, "sample": samples, "condition": conditions.values()})
    table.to_csv(lane.tags, index=False)
    return lane
