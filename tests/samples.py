"""Small inputs that tests share, and a way to read counts as ingest does."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.notes import Notes
from cellsight.ingest.counts.intake import choose_matrix, open_counts, store_counts
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.workspace import Workspace
from cellsight.simulation.demo import demo_inputs, pbmc_profiles

GRID = "10x8"
QUICK = {"analysis": False}


@cache
def pbmc():
    counts, genes, labels = pbmc_profiles()
    cells = pd.DataFrame(
        {"label": labels.astype(str)}, index=[f"ACGTACGT{i:04d}-1" for i in range(len(counts))]
    )
    return anndata.AnnData(sparse.csr_matrix(counts), cells, pd.DataFrame(index=genes))


@dataclass(frozen=True)
class Chip:
    image: Path
    counts: Path
    truth: Path

    @property
    def options(self):
        return {"image": self.image, "counts": self.counts, "grid": GRID, "umis": True}


def write_chip(folder):
    files = demo_inputs((10, 8))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return Chip(*(folder / name for name in files))


def saved(data, path):
    data.write_h5ad(path)
    return path


@dataclass(frozen=True)
class Read:
    values: np.ndarray
    obs: pd.DataFrame
    genes: pd.DataFrame
    notes: Notes

    @property
    def table(self):
        return pd.DataFrame(self.values, self.obs["cell_id"], self.genes["name"])


def read_counts(path, layer="", genes_in="", cells_per_shard=300):
    notes = Notes()
    with tempfile.TemporaryDirectory() as folder:
        with open_counts(path.name, path, notes, layer=layer, genes_in=genes_in) as matrices:
            matrix, scale = choose_matrix(path.name, matrices, layer)
            work = Workspace(None, Path(folder), Path(folder), notes=notes)
            store_counts(path.name, matrix, scale, work, cells_per_shard)
        counts = StoredCounts(Path(folder).joinpath)
        return Read(sparse.vstack(list(counts.chunks())).toarray(), counts.obs, counts.genes, notes)


class Steps:
    """A progress display that remembers which steps had work to do."""

    def __init__(self, interrupt_at=None):
        self.seen, self._interrupt_at = set(), interrupt_at

    def update(self, step, done, total):
        if (step, done) == self._interrupt_at:
            raise KeyboardInterrupt
        self.seen.add(step)

    def log(self, message):
        pass
