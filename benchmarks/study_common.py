"""Makes studies with a known truth out of real cells, and compares their arms.

A study's cells are checked and named once for each treatment, such as thinning, by a whole run. Each
seed then deals them into donors and arms anew, and runs the product's populations and comparison.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import cellsight
from benchmarks.common import real_data, scratch
from cellsight.analysis import steps
from cellsight.core.notes import Notes
from cellsight.expression.populations import with_populations
from cellsight.models.annotator.card import ModelCard
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.findings import SIGNIFICANT
from cellsight.runs.artifacts.lanes import Lanes
from cellsight.runs.columns import TEXT_COLUMNS
from cellsight.runs.options import RunOptions
from cellsight.runs.record_notes import CARD_IN_UNS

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


@dataclass(frozen=True)
class Named:
    """Holds cells as a run left them. ``table`` also has the study's own columns, such as labels."""

    table: pd.DataFrame
    counts: sparse.csr_array
    probabilities: np.ndarray
    genes: pd.DataFrame
    card: ModelCard

    def __len__(self):
        return len(self.table)

    def __getitem__(self, rows):
        rows = np.arange(len(self))[np.asarray(rows)]
        table = self.table.iloc[rows]
        return Named(table, self.counts[rows], self.probabilities[rows], self.genes, self.card)

    def __add__(self, other):
        return replace(
            self,
            table=pd.concat([self.table, other.table]),
            counts=sparse.vstack([self.counts, other.counts], format="csr"),
            probabilities=np.vstack([self.probabilities, other.probabilities]),
        )

    def assign(self, **columns):
        return replace(self, table=self.table.assign(**columns))


@cache
def real_cells(study):
    """Read a study's counts, without the genes that no cell has."""
    cells = anndata.read_h5ad(real_data() / f"{study}.h5ad")
    cells = cells[:, np.asarray(cells.X.sum(axis=0)).ravel() > 0].copy()
    cells.X = sparse.csr_matrix(cells.X, dtype=np.float32)
    return cells


@cache
def named(study, treatment=None):
    """Check and name a study's cells with the atlas, after a ``treatment(cells, rng)`` if any."""
    cells = real_cells(study).copy()
    if treatment:
        cells = treatment(cells, np.random.default_rng(0))
    with scratch() as name:
        path, out = Path(name) / "cells.h5ad", Path(name) / "out"
        cells.write_h5ad(path)
        cellsight.run(out=out, counts=path, annotator="atlas", analysis=False)
        written = anndata.read_h5ad(out / "cells.h5ad")
    table = written.obs.astype(
        dict.fromkeys(written.obs.columns.intersection(TEXT_COLUMNS), object)
    )
    table = table.fillna(dict.fromkeys(TEXT_COLUMNS, "")).set_axis(cells.obs_names)
    names = cells.var_names.to_numpy()
    return Named(
        table,
        sparse.csr_array(cells.X),
        np.asarray(written.obsm["probabilities"], np.float32),
        pd.DataFrame({"name": names, "symbol": names, "id": "", "is_gene": True}),
        ModelCard.model_validate_json(written.uns[CARD_IN_UNS]),
    )


def two_arms(study, treatment, seed, n_donors=4):
    """Deal each donor's cells into the arms `a` and `b`, of which the second gets the treatment.

    A study of fewer donors is first dealt into ``n_donors``. With no variation between such donors,
    the tests are as keen as they can be, and so is any fault in them.
    """
    rng = np.random.default_rng(seed)
    plain, treated = named(study), named(study, treatment)
    donors = plain.table.get("donor")
    if donors is None or donors.nunique() < n_donors:
        donors = rng.integers(n_donors, size=len(plain))
    arms = rng.choice(["a", "b"], len(plain))
    design = pd.DataFrame({"arm": arms, "donor": np.asarray(donors)}, plain.table.index)
    first = plain.assign(**design)
    second = treated.assign(**design)
    return first[first.table["arm"] == "a"] + second[second.table["arm"] == "b"]


def thinned(counts, kept, rng):
    """Keep each count with the chance ``kept``, which may be one for each gene."""
    counts = counts.copy()
    chances = np.broadcast_to(kept, counts.shape[1])[counts.indices]
    counts.data = rng.binomial(counts.data.astype(int), chances).astype(np.float32)
    counts.eliminate_zeros()
    return counts


def compared(cells, *, expression=True, **options):
    """Compare arm `b` with `a`, as `compare_cells` does. ``cells`` have ``arm`` and ``donor``."""
    options = RunOptions.model_construct(compare="arm", baseline="a", **options)
    table = cells.table.reset_index(drop=True).assign(matrix_row=np.arange(len(cells)))
    table["sample"] = table["arm"] + " " + table["donor"].astype(str)
    counts = SimpleNamespace(
        genes=cells.genes,
        chunks=lambda rows: [cells.counts[rows]],
        facts=SimpleNamespace(is_counts=expression),
        soups={},
    )
    run = SimpleNamespace(
        table=with_populations(table, cells.probabilities, cells.card),
        columns=table[["arm", "donor", *options.covariates]],
        counts=counts,
        lanes=Lanes(),
        card=cells.card,
        probabilities=cells.probabilities,
    )
    return steps.compare(run, Analysis(run.table), options, Notes())


def significant(table):
    return table[table["p_adjusted"] < SIGNIFICANT]
