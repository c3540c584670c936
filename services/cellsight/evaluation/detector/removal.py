"""What removing doublets and empty sites does to the analysis, by the ImageDoubler paper's measures."""

from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score

from cellsight.analysis.deseq import deseq, two_groups
from cellsight.analysis.steps import FEWEST_CELLS
from cellsight.analysis.structure import CellGraph
from cellsight.core.arrays import Array, Bools
from cellsight.core.chip.sites import SINGLET
from cellsight.core.errors import InputError, reading
from cellsight.ingest.counts.matrix import text_column
from cellsight.numerics.normalising import expression_of, log_normalised
from cellsight.numerics.pca import Embedding
from cellsight.numerics.variable_genes import VARIABLE_GENES, variable_genes
from cellsight.runs import outputs
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.columns import COLUMN_NAMES
from cellsight.runs.options import RunOptions

_MOST_CELLS = 2000
_FEWEST_OF_A_TYPE = 3
# The paper's limits for a differential gene.
_MOST_P_ADJUSTED = 0.05
_LEAST_LOG2_FOLD_CHANGE = 0.99


def _significant(counts: sparse.csr_array, groups: Array, pair: Array) -> Bools:
    """Mark the genes of ``counts`` (cells, genes) that differ between a ``pair`` of the ``groups``."""
    significant = np.zeros(counts.shape[1], bool)
    if min((groups == group).sum() for group in pair) >= _FEWEST_OF_A_TYPE:
        members = np.isin(groups, pair)
        found = deseq(counts[members].toarray(), two_groups(groups[members] == pair[0]))
        is_large = found["log2_fold_change"].abs() > _LEAST_LOG2_FOLD_CHANGE
        significant[found.index[is_large & (found["p_adjusted"] < _MOST_P_ADJUSTED)]] = True
    return significant


def _agreement(found: Bools, standard: Bools) -> dict[str, float | None]:
    shares = {
        "precision": standard[found],
        "recall": found[standard],
        "true_negative_rate": ~found[~standard],
    }
    return {
        name: round(float(hits.mean()), 4) if len(hits) else None for name, hits in shares.items()
    }


def _scores(counts: sparse.csr_array, types: Array, pair: Array, standard: Bools) -> dict[str, Any]:
    genes = variable_genes([log_normalised(counts)], VARIABLE_GENES)
    points = Embedding.fit(expression_of(genes, counts)).points
    clusters = CellGraph(points).clusters(RunOptions().resolution)
    commonest = pd.Series(types).groupby(clusters).transform(lambda own: own.mode().iloc[0])
    return {
        "cells": len(types),
        "ami": round(float(adjusted_mutual_info_score(types, clusters)), 4),
        "true_types": _agreement(_significant(counts, types, pair), standard),
        "leiden_clusters": _agreement(_significant(counts, commonest.to_numpy(), pair), standard),
    }


def _stored_title(title: str) -> str:
    """Give a column's title in cells.h5ad. ``sample`` is the user's, and the paper's true type."""
    return f"input_{title}" if title in COLUMN_NAMES and title != "sample" else title


def evaluate_removal(run: Path, label: str, occupancy: str) -> dict[str, Any]:
    """The standard is the two commonest true types compared in the true singlets.

    Without a column of true occupancy, the cells that pass QC stand in for those.
    """
    path = run / outputs.CELLS_H5AD
    with reading(path, "a run's results"):
        data = anndata.read_h5ad(path, backed="r")
    types = text_column(str(path), data.obs, _stored_title(label))
    rows = np.flatnonzero((types != "") & (data.obs["n_genes"].fillna(0) > 0))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_CELLS])
    cells = data.obs.iloc[rows]
    types = types[rows]
    pair = pd.Series(types).value_counts().index[:2].to_numpy()
    passing = (cells["qc"] == PASS).to_numpy()
    if len(pair) < 2 or passing.sum() < FEWEST_CELLS:
        raise InputError(
            path, f"has too few cells of two types in '{label}'", "Choose another --label"
        )
    counts = sparse.csr_array(data.X[rows])[:, data.var["is_gene"].to_numpy()]
    singlets = passing
    if occupancy:
        singlets = text_column(str(path), cells, _stored_title(occupancy)) == SINGLET
    standard = _significant(counts[singlets], types[singlets], pair)
    return {
        "compared": list(pair),
        "standard_genes": int(standard.sum()),
        "with_removal": _scores(counts[passing], types[passing], pair, standard),
        "without_removal": _scores(counts, types, pair, standard),
    }
