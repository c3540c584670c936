"""Doublet calls in small lanes: real cells, with summed pairs and ambient RNA that are simulated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import droplets
from benchmarks.common import real_data, target
from cellsight.core.ontology import is_a

# Every study of droplets that has labels of two lineages and over 500 cells.
STUDIES = (
    *droplets.PBMC,
    "studies/bassez2021_tumour_immune",
    "studies/he2020_liver",
    "studies/vangalen2019_marrow",
    "studies/baron2016_pancreas",
    "studies/mouse_baron2016_pancreas",
    "studies/tabulasapiens2022_lung",
    "studies/wu2021_breast_tumour",
    "studies/moncada2020_pancreas_tumour",
    "studies/wang2022_retina_nuclei",
    "studies/kanemaru2023_heart_nuclei",
    "studies/tosti2021_pancreas_nuclei",
)
# The first of these terms that a label lies under is its lineage.
_LINEAGES = {
    "CL:0000945": "B",
    "CL:0000542": "T/NK",
    "CL:0000764": "Erythroid",
    "CL:0000766": "Myeloid",
    "CL:0000113": "Myeloid",
    "CL:0000115": "Endothelial",
    "CL:0000163": "Endocrine",
    "CL:0000540": "Neuron",
    "CL:0000125": "Glia",
    "CL:0000066": "Epithelial",
    "CL:0000187": "Stroma",
    "CL:0002320": "Stroma",
}
_CELLS = 1000
_PAIRS = 50
_AMBIENT_SHARE = 0.1


@dataclass(frozen=True)
class SmallLane:
    """``counts`` is (droplets, genes). The first ``n_pairs`` droplets hold two lineages."""

    counts: sparse.csr_matrix
    n_pairs: int


def lineages(name, data):
    """Blank where the label gives none."""
    if name in droplets.PBMC:
        return droplets.blood_lineages(data)
    truth = pd.read_csv(real_data() / "studies/truth.csv").dropna()
    own = truth[truth["file"] == f"{name}.h5ad"]
    first_terms = own["accepted"].str.split("|").str[0]
    of_label = {
        label: next((lineage for top, lineage in _LINEAGES.items() if is_a(term, top)), "")
        for label, term in zip(own["author_label"], first_terms, strict=True)
    }
    return data.obs["author_label"].astype(str).map(of_label).fillna("").to_numpy()


def with_soup(counts, rng):
    """Every droplet gets as much of the lane's mean profile, which makes a tenth of all counts."""
    soup = np.asarray(counts.mean(axis=0)).ravel() * _AMBIENT_SHARE / (1 - _AMBIENT_SHARE)
    rows = np.repeat(np.arange(counts.shape[0]), rng.poisson(soup.sum(), counts.shape[0]))
    genes = rng.choice(len(soup), len(rows), p=soup / soup.sum())
    return counts + sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, genes)), counts.shape)


def small_lane(counts, lineage, seed, *, soupy):
    """No cell is both in a pair and on its own."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(lineage))
    first, second = order[: len(order) // 2 * 2].reshape(2, -1)
    differ = (lineage[first] != lineage[second]) & (lineage[first] != "") & (lineage[second] != "")
    n_pairs = round(_PAIRS * min(len(order) / _CELLS, 1))
    first, second = first[differ][:n_pairs], second[differ][:n_pairs]
    singles = np.setdiff1d(order, [first, second])
    singles = rng.permutation(singles)[: _CELLS - len(first)]
    counts = sparse.csr_matrix(counts, dtype=np.float32)
    lane = sparse.vstack([counts[first] + counts[second], counts[singles]], format="csr")
    return SmallLane(with_soup(lane, rng) if soupy else lane, len(first))


def small_lanes():
    for name in STUDIES:
        data = droplets.read(name)
        lineage = lineages(name, data)
        for soupy in (False, True):
            lane = small_lane(data.X, lineage, seed=100 + soupy, soupy=soupy)
            cells = droplets.called(lane.counts, data.var)
            is_called = 100 * (cells["occupancy"] == "Doublet").to_numpy()
            what = Path(name).name + (" in soup" if soupy else "")
            target(f"{what}, % of pairs called", is_called[: lane.n_pairs].mean(), least=70)
            target(f"{what}, % of other cells called", is_called[lane.n_pairs :].mean(), most=3)
