"""The genes that mark each cluster and population, by scanpy's ``t-test_overestim_var``.

The test needs only sums, so the cells are read a few at a time.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.analysis.statistics import adjusted_p_of
from cellsight.core.arrays import Array, Floats, Ints
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.numerics.normalising import log_normalised
from cellsight.numerics.sparse_rows import add_by_group, in_double_precision, squared
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_chunks

MARKERS = 25
# The largest get markers. The sums of each take half a megabyte.
MOST_GROUPS = 150
_FEWEST_CELLS = 3


def _mean_and_variance(sums: Floats, squares: Floats, n_cells: int) -> tuple[Floats, Floats]:
    mean = sums / n_cells
    return mean, np.maximum(squares - sums * mean, 0) / (n_cells - 1)


def _highest(scores: Floats) -> Ints:
    """Give the places of the `MARKERS` highest positive ``scores`` (genes,), the highest first."""
    least = np.sort(scores)[-MARKERS:].min()
    candidates = np.flatnonzero((scores >= least) & (scores > 0))
    return candidates[np.argsort(-scores[candidates], kind="stable")[:MARKERS]]


class _Grouping:
    """Sums the log-normalised expression of ``groups`` (cells,), in arrays of (groups, genes)."""

    def __init__(self, groups: pd.Categorical, n_genes: int) -> None:
        sizes = groups.value_counts().drop(UNKNOWN, errors="ignore")
        self._names = (
            sizes[sizes >= _FEWEST_CELLS].nlargest(MOST_GROUPS).sort_index().index.astype(object)
        )
        # The cells of no tested group are summed in one more row, since they are part of the rest.
        n_rows = len(self._names) + 1
        self._codes = self._names.get_indexer(pd.Index(groups, object)) % n_rows
        self._sizes = np.bincount(self._codes)
        self._sums = np.zeros((n_rows, n_genes))
        self._squares = np.zeros_like(self._sums)

    def __len__(self) -> int:
        return len(self._names)

    def add(self, cells: slice, logged: sparse.csr_array, squares: sparse.csr_array) -> None:
        add_by_group(self._sums, logged, self._codes[cells])
        add_by_group(self._squares, squares, self._codes[cells])

    def markers(self, genes: Array) -> Iterator[pd.DataFrame]:
        expressed = self._sums.any(axis=0)
        sums = self._sums[:, expressed]
        squares = self._squares[:, expressed]
        all_sums = sums.sum(axis=0)
        all_squares = squares.sum(axis=0)
        for group, name in enumerate(self._names):
            size = self._sizes[group]
            mean, variance = _mean_and_variance(sums[group], squares[group], size)
            rest_mean, rest_variance = _mean_and_variance(
                all_sums - sums[group], all_squares - squares[group], len(self._codes) - size
            )
            # Welch's test, as if the rest were no more cells than the group: that keeps small groups modest.
            both = np.maximum(variance + rest_variance, 1e-12)
            score = (mean - rest_mean) / np.sqrt(both / size)
            freedom = (size - 1) * both**2 / np.maximum(variance**2 + rest_variance**2, 1e-24)
            best = _highest(score)
            fold = (np.expm1(mean[best]) + 1e-9) / (np.expm1(rest_mean[best]) + 1e-9)
            yield pd.DataFrame(
                {
                    "group": name,
                    "gene": genes[expressed][best],
                    "score": score[best].round(2),
                    "log2_fold_change": np.log2(fold).round(2),
                    "p_adjusted": adjusted_p_of(best, score, freedom),
                }
            )


def find_markers(
    counts: StoredCounts, rows: Ints, genes: Array, groupings: Mapping[str, pd.Categorical]
) -> pd.DataFrame | None:
    """List the genes most raised in each group over the other cells, in the categories' order.

    ``rows`` (cells,) ascend, and each of ``groupings`` is (cells,). ``genes`` (genes,) are names.
    """
    by_title = {title: _Grouping(groups, len(genes)) for title, groups in groupings.items()}
    by_title = {title: own for title, own in by_title.items() if len(own) >= 2}
    if not by_title:
        return None
    for cells, chunk in gene_chunks(counts, rows):
        logged = in_double_precision(log_normalised(chunk))
        squares = squared(logged)
        for grouping in by_title.values():
            grouping.add(cells, logged, squares)
    tables = [
        table.assign(by=title)[["by", *table.columns]]
        for title, grouping in by_title.items()
        for table in grouping.markers(genes)
    ]
    return pd.concat(tables, ignore_index=True)
