"""The marker genes' levels in the listed cells, for colouring the map and explaining a cell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd

from cellsight.core.arrays import Ints, Pixels
from cellsight.core.gene_match import match_genes
from cellsight.core.genes import gene_table
from cellsight.runs.artifacts.counts import StoredCounts

# Of log(1 + counts per 10,000), which is at most 9.3. Coarse steps compress well.
STEP = 0.1
_MOST_GENES = 2000


@dataclass(frozen=True)
class GeneLevels:
    """``levels`` (genes, rows) counts in `STEP`s, and is 0 only where a gene has no count."""

    names: list[str]
    levels: Pixels

    @staticmethod
    def none(n_rows: int) -> "GeneLevels":
        return GeneLevels([], np.zeros((0, n_rows), np.uint8))


def best_first(rankings: Iterable[Sequence[str]]) -> list[str]:
    """List every ranking's first gene, then every one's second, and so on."""
    by_rank = (gene for genes in zip_longest(*rankings) for gene in genes if gene)
    return list(dict.fromkeys(by_rank))[:_MOST_GENES]


def _features_of(wanted: list[str], features: pd.DataFrame) -> dict[str, int]:
    """Find each wanted gene's feature, where the sample has it under this name or another."""
    genes = features[features["is_gene"]]
    found: dict[str, int] = {}
    for column in ("name", "id", "symbol"):
        named = genes.loc[genes[column].isin(wanted), column].drop_duplicates()
        found |= dict(zip(named, named.index, strict=True))
    if absent := [gene for gene in wanted if gene not in found]:
        gene_of = match_genes(features, gene_table(absent))
        found |= {
            absent[gene_of[feature]]: int(feature) for feature in np.flatnonzero(gene_of >= 0)
        }
    return {gene: found[gene] for gene in wanted if gene in found}


def read_gene_levels(counts: StoredCounts, matrix_rows: Ints, wanted: list[str]) -> GeneLevels:
    """``matrix_rows`` has each listed row's row of the count matrix, or -1 if it has none."""
    features = _features_of(wanted, counts.genes) if wanted else {}
    if not features:
        return GeneLevels.none(len(matrix_rows))
    levels = np.zeros((len(features), len(matrix_rows)), np.uint8)
    sequenced = np.flatnonzero(matrix_rows >= 0)
    in_matrix_order = sequenced[np.argsort(matrix_rows[sequenced])]
    totals = counts.obs["n_counts"].to_numpy()
    start = 0
    for chunk in counts.chunks(matrix_rows[in_matrix_order]):
        found = chunk[:, list(features.values())].tocoo()
        rows = in_matrix_order[start + found.row]
        per_10k = 1e4 * found.data / np.maximum(totals[matrix_rows[rows]], 1e-9)
        levels[found.col, rows] = np.clip(np.round(np.log1p(per_10k) / STEP), 1, 255)
        start += chunk.shape[0]
    return GeneLevels(list(features), levels)
