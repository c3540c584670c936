"""One comparison of two groups of units, by PyDESeq2."""

import warnings

import numpy as np
import pandas as pd
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats

from cellsight.analysis.deseq_inference import BatchedInference
from cellsight.core.arrays import Array, Bools, Floats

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
_COLUMNS = {
    "baseMean": "base_mean",
    "log2FoldChange": "log2_fold_change",
    "pvalue": "p_value",
    "padj": "p_adjusted",
}


def testable_genes(counts: Floats) -> Bools:
    """(genes,), from ``counts`` (units, genes)."""
    n_units = np.count_nonzero(counts >= 0.5, axis=0)
    fewest_units = max(_FEWEST_UNITS, _LEAST_SHARE_OF_UNITS * len(counts))
    return np.asarray((n_units >= fewest_units) & (counts.sum(axis=0) >= _FEWEST_COUNTS))


def size_factors(counts: Floats) -> Floats:
    """(units,), from ``counts`` (units, genes): the median of ratios, or else the totals.

    PyDESeq2's `poscounts` leaves each unit's zeros out, which overstates a small unit's size. All
    of a type's genes would then seem to fall in the condition that has fewer of its cells.
    """
    in_every_unit = (counts > 0).all(axis=0)
    if in_every_unit.sum() >= _FEWEST_GENES_FOR_RATIOS:
        logs = np.log(counts[:, in_every_unit])
        log_sizes = np.median(logs - logs.mean(axis=0), axis=1)
    else:
        log_sizes = np.log(np.maximum(counts.sum(axis=1), 1))
    return np.asarray(np.exp(log_sizes - log_sizes.mean()))


def _set_size_factors(data: DeseqDataSet, factors: Floats) -> None:
    """Leaves what PyDESeq2's own `fit_size_factors` does."""
    data.obs["size_factors"] = factors
    data.layers["normed_counts"] = data.X / factors[:, None]
    data.var["_normed_means"] = data.layers["normed_counts"].mean(axis=0)


def deseq(
    counts: Floats, in_group: Bools, pairs: Array | None = None, floor: float = PSEUDOBULK_FLOOR
) -> pd.DataFrame:
    """The units ``in_group`` (units,) against the others, from ``counts`` (units, genes).

    Units that share a value of ``pairs`` (units,) are compared with each other. The result is
    indexed by the tested genes' columns, with the strongest first. It is empty if too few can be.
    """
    genes = np.flatnonzero(testable_genes(counts))
    if len(genes) < _FEWEST_GENES:
        return pd.DataFrame(columns=list(_COLUMNS.values()), index=genes[:0], dtype=float)
    # Users' names are kept out of the formula, where they would be parsed.
    units = pd.DataFrame({"side": np.where(in_group, "group", "against")}).rename(index=str)
    if pairs is not None:
        units["pair"] = [f"pair{code}" for code in pd.factorize(pairs)[0]]
    whole = pd.DataFrame(counts[:, genes].round().astype(np.int64), units.index, genes.astype(str))
    inference = BatchedInference()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        data = DeseqDataSet(
            counts=whole,
            metadata=units,
            design="~ side" if pairs is None else "~ pair + side",
            min_mu=floor,
            refit_cooks=False,
            inference=inference,
            quiet=True,
        )
        _set_size_factors(data, size_factors(whole.to_numpy(float)))
        # Each step runs those before it that are missing.
        data.fit_LFC()
        test = DeseqStats(
            data,
            ["side", "group", "against"],
            cooks_filter=False,
            independent_filter=False,
            inference=inference,
            quiet=True,
        )
        test.summary()
    found = test.results_df.set_axis(genes)
    surely_changed_by = found["log2FoldChange"].abs() - _STANDARD_ERRORS * found["lfcSE"]
    found = found.loc[surely_changed_by.sort_values(ascending=False, kind="stable").index]
    return found[list(_COLUMNS)].rename(columns=_COLUMNS)
