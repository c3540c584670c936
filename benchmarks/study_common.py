"""Makes studies with a known truth out of real cells, and runs them."""

from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import cellsight
from benchmarks.common import real_data, scratch

SEEDS = range(5)
BLOOD = "counts/pbmc3k"
PANCREAS = "studies/baron2016_pancreas"
LIVER = "studies/he2020_liver"
# This one has eight donors and 12,261 cells, but only 1,287 genes.
DONORS = "counts/kang2018_ctrl_12k"
INTERFERON = "studies/kang2018_8_donors_ctrl_stim"
WITH_ALL_GENES = (BLOOD, PANCREAS, LIVER)


def short(study):
    return study.split("/")[1]


def real_cells(study):
    """Read a study's counts, without the genes that no cell has."""
    cells = anndata.read_h5ad(real_data() / f"{study}.h5ad")
    cells = cells[:, np.asarray(cells.X.sum(axis=0)).ravel() > 0].copy()
    cells.X = sparse.csr_matrix(cells.X, dtype=np.float32)
    return cells


def null_study(study, rng, n_donors=4):
    """Deal each donor's cells into two arms, `a` and `b`, so that nothing differs between those.

    A study of one donor is first dealt into ``n_donors``. With no variation between such donors,
    the tests are as keen as they can be, and so is any fault in them.
    """
    cells = real_cells(study)
    donors = cells.obs.get("donor")
    if donors is None or donors.nunique() < n_donors:
        donors = rng.integers(n_donors, size=cells.n_obs)
    return with_design(cells, rng.choice(["a", "b"], cells.n_obs), donors)


def with_design(cells, arms, donors):
    obs = pd.DataFrame({"arm": arms, "donor": np.asarray(donors).astype(str)}, cells.obs_names)
    obs["sample"] = obs["arm"] + "-" + obs["donor"]
    cells.obs = obs.assign(truth=cells.obs["author_label"].astype(str))
    return cells


def in_second_arm(cells):
    return (cells.obs["arm"] == "b").to_numpy()


def thinned(counts, kept, rng):
    """Keep each count with the chance ``kept`` (cells,) of its cell."""
    counts = counts.copy()
    chances = np.repeat(kept, np.diff(counts.indptr))
    counts.data = rng.binomial(counts.data.astype(int), chances).astype(np.float32)
    counts.eliminate_zeros()
    return counts


def soup_counts(profile, sizes, rng):
    """Draw (cells, genes) about ``sizes`` (cells,) counts from the ``profile`` (genes,)."""
    rows = np.repeat(np.arange(len(sizes)), rng.poisson(sizes))
    genes = rng.choice(len(profile), len(rows), p=profile / profile.sum())
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_matrix((ones, (rows, genes)), (len(sizes), len(profile)))


@dataclass(frozen=True)
class Outcome:
    record: dict
    cells: pd.DataFrame
    composition: pd.DataFrame
    differential: pd.DataFrame
    pseudobulk: anndata.AnnData

    @property
    def shares(self):
        return self.composition[self.composition["p_adjusted"] < 0.05]

    @property
    def genes(self):
        return self.differential[self.differential["p_adjusted"] < 0.05]


def compared(cells, **options):
    """Run the cells as a user would, with arm `b` against `a`."""
    options = {"compare": "arm", "baseline": "a", "annotator": "atlas", **options}
    with scratch() as name:
        path, out = Path(name) / "study.h5ad", Path(name) / "out"
        cells.write_h5ad(path)
        result = cellsight.run(out=out, counts=path, **options)
        return Outcome(
            result.record,
            result.cells(),
            pd.read_csv(out / "composition.csv"),
            pd.read_csv(out / "differential.csv", low_memory=False),
            anndata.read_h5ad(out / "pseudobulk.h5ad"),
        )
