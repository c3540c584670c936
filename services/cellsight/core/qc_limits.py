"""The limits of QC, which follow the sample unless the user fixes them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellsight.core.arrays import Floats

# Fewer cells give no reliable median and MAD, and get only the two loose limits below.
FEWEST_TO_ADAPT = 20
_FEWEST_GENES = 10
_LOOSE_MITO_PERCENT = 50.0
# scater's rule for outliers: three MADs, scaled to a normal distribution's standard deviation.
_MADS = 3 * 1.4826
# However alike a sample's cells are, these never count as outliers: small cell types differ as much
# in their genes, and 15% is the scDeepInsight paper's limit.
LEAST_GENE_FOLD = 3.0
_LEAST_MITO_PERCENT = 15.0
_MOST_MITO_PERCENT = 80.0
# Clean nuclei have next to no mitochondrial RNA, so a tenth of it means cytoplasm or debris. Where
# the median is that low, the least limit is this many times the median, down to the usual 5%.
_NUCLEI_FOLD = 10
_LEAST_MITO_PERCENT_OF_NUCLEI = 5.0


@dataclass(frozen=True)
class Limits:
    min_genes: int | None = None
    max_genes: int | None = None
    max_mito: float | None = None


def _outlier_distance(values: Floats) -> float:
    """Return how far from the median an outlier lies."""
    return float(_MADS * np.median(np.abs(values - np.median(values))))


def _min_genes(n_genes: Floats) -> int:
    logged = np.log(n_genes)
    below = max(_outlier_distance(logged), np.log(LEAST_GENE_FOLD))
    return max(int(np.exp(np.median(logged) - below)), _FEWEST_GENES)


def fitted_max_mito(percents: Floats) -> float:
    """Return the mitochondrial percentage above which a cell is an outlier among these."""
    percents = percents[~np.isnan(percents)]
    if not len(percents):
        return _LOOSE_MITO_PERCENT
    median = np.median(percents)
    least = np.clip(_NUCLEI_FOLD * median, _LEAST_MITO_PERCENT_OF_NUCLEI, _LEAST_MITO_PERCENT)
    limit = median + _outlier_distance(percents)
    return round(float(np.clip(limit, least, _MOST_MITO_PERCENT)), 1)


def adapt_limits(typical: pd.DataFrame, fixed: Limits) -> Limits:
    """Fit the limits that aren't ``fixed`` to ``typical``, the rows that are thought to hold one cell."""
    min_genes = _FEWEST_GENES
    max_mito = _LOOSE_MITO_PERCENT
    if len(typical) >= FEWEST_TO_ADAPT:
        min_genes = _min_genes(typical["n_genes"].to_numpy(float))
        max_mito = fitted_max_mito(typical["pct_mito"].to_numpy(float))
    return Limits(
        min_genes=min_genes if fixed.min_genes is None else fixed.min_genes,
        max_genes=fixed.max_genes,
        max_mito=max_mito if fixed.max_mito is None else fixed.max_mito,
    )
