"""One comparison of two groups of units, by PyDESeq2."""

import warnings

import numpy as np
import pandas as pd
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats

from cellsight.analysis.deseq_inference import BatchedInference
from cellsight.analysis.statistics import adjusted
from cellsight.core.arrays import Bools, Floats

# A gene below these can't be tested, and only costs time and power.
_LEAST_SHARE_OF_UNITS = 0.1
_FEWEST_UNITS = 2
_FEWEST_COUNTS = 10
# The trend of the dispersions and the units' size factors are fitted over genes.
_FEWEST_GENES = 10
# With fewer genes that every unit has, the median of their ratios is noisier than the totals are.
_FEWEST_GENES_FOR_RATIOS = 50
# Fitted means are floored at DESeq2's 0.5 counts. Most genes average less in one cell, and their
# fold changes would be lost. A far lower floor loses the genes that one side lacks altogether.
PSEUDOBULK_FLOOR = 0.5
SINGLE_CELL_FLOOR = 0.05
# Genes are ranked by their fold change less this many of its standard errors. The least p-values
# go to abundant genes that changed little.
_STANDARD_ERRORS = 3
# DESeq2 refits its trend this often at most, on the genes within these factors of it.
_MOST_TREND_ROUNDS = 10
_ON_TREND = (1e-4, 15)
_TOTALS = "totals"
_COLUMNS = {
    "baseMean": "base_mean",
    "log2FoldChange": "log2_fold_change",
    "lfcSE": "standard_error",
    "pvalue": "p_value",
}


def testable_genes(counts: Floats) -> Bools:
    """Say which genes (genes,) have enough ``counts`` (units, genes) for a test."""
    n_units = np.count_nonzero(counts >= 0.5, axis=0)
    fewest_units = max(_FEWEST_UNITS, _LEAST_SHARE_OF_UNITS * len(counts))
    return np.asarray((n_units >= fewest_units) & (counts.sum(axis=0) >= _FEWEST_COUNTS))


def two_groups(in_group: Bools) -> Floats:
    """Give the model (units, 2) that sets the units ``in_group`` against the others."""
    return np.column_stack([np.ones(len(in_group)), in_group])


class _DataSet(DeseqDataSet):  # type: ignore[misc]
    def fit_dispersion_trend(self, vst: bool = False) -> None:
        """Fit DESeq2's trend, as PyDESeq2 does but for its loop over the genes.

        That loop takes longer than all other steps of a test together.
        """
        dispersions = self.var["genewise_dispersions"]
        inverse_means = pd.Series(1 / self.layers["normed_counts"].mean(axis=0), self.var_names)
        kept = np.ones(self.n_vars, bool)
        before = np.ones(2)
        for _ in range(_MOST_TREND_ROUNDS):
            terms, _, converged = self.inference.dispersion_trend_gamma_glm(
                inverse_means[kept], dispersions[kept]
            )
            if not converged or min(terms) <= 1e-10:
                self.fit_type = "mean"
                super().fit_dispersion_trend(vst)
                return
            trend = terms[0] + terms[1] * inverse_means
            kept &= (dispersions / trend).between(*_ON_TREND).to_numpy()
            if np.square(np.log(terms / before)).sum() < 1e-6:
                break
            before = terms
        self.var["fitted_dispersions"] = trend


def _fitted(counts: pd.DataFrame, model: Floats, floor: float) -> DeseqDataSet:
    control_genes = None
    if (counts > 0).all().sum() < _FEWEST_GENES_FOR_RATIOS:
        # The units are then sized by their totals, which stand in as the one control gene. PyDESeq2's
        # `poscounts` overstates a small unit's size, so that all of its genes would seem to fall.
        counts = counts.assign(**{_TOTALS: counts.sum(axis=1).clip(lower=1)})
        control_genes = [_TOTALS]
    data = _DataSet(
        counts=counts,
        metadata=pd.DataFrame(index=counts.index),
        design=pd.DataFrame(model, counts.index).rename(columns=str),
        control_genes=control_genes,
        min_mu=floor,
        # An outlier's gene is flagged, and no count is replaced by a made-up one.
        refit_cooks=False,
        inference=BatchedInference(),
        quiet=True,
    )
    data.deseq2()
    return data


def deseq(counts: Floats, model: Floats, floor: float = PSEUDOBULK_FLOOR) -> pd.DataFrame:
    """Test the last term of ``model`` (units, terms) on ``counts`` (units, genes).

    The result is indexed by the tested genes' columns, with the strongest first. It is empty if too
    few can be tested. ``is_outlier`` marks the genes that DESeq2 would blank for a Cook's distance.
    """
    genes = np.flatnonzero(testable_genes(counts))
    if len(genes) < _FEWEST_GENES:
        titles = [*_COLUMNS.values(), "p_adjusted", "is_outlier"]
        return pd.DataFrame(columns=titles, index=genes[:0], dtype=float)
    whole = pd.DataFrame(counts[:, genes].round().astype(np.int64), columns=genes.astype(str))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        data = _fitted(whole.rename(index=str), model, floor)
        test = DeseqStats(
            data,
            np.eye(model.shape[1])[-1],
            cooks_filter=False,
            independent_filter=False,
            inference=data.inference,
            quiet=True,
        )
        test.summary()
    found = test.results_df[list(_COLUMNS)].rename(columns=_COLUMNS)
    found = found.assign(is_outlier=data.cooks_outlier())[: len(genes)].set_axis(genes)
    found["p_adjusted"] = adjusted(found["p_value"].to_numpy())
    surely_changed_by = found["log2_fold_change"].abs() - _STANDARD_ERRORS * found["standard_error"]
    return found.loc[surely_changed_by.sort_values(ascending=False, kind="stable").index]
