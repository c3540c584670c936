"""A row for each sample, with flags on those that stand apart from the others."""

import numpy as np
import pandas as pd

from cellsight.analysis.expression import Expression
from cellsight.analysis.pseudobulk import Sums, sum_rows
from cellsight.core.arrays import Array, Bools, Floats
from cellsight.core.chip.sites import DOUBLET
from cellsight.runs.artifacts.cells import PASS

# Of two samples, neither is the one that stands apart.
_FEWEST_SAMPLES = 3
# A sample is flagged this far from the median sample: by a factor, or by a difference of shares.
_DEPTH_FACTOR = 2.5
_PASS_SHARE_GAP = 0.25
_MITO_FACTOR = 2
_MITO_PERCENT_GAP = 3
_AMBIENT_GAP = 0.1
# Expression is compared on the commonest genes, where counting adds the least noise.
_COMMON_GENES = 1000
# An outlier's nearest sample is this many times as far as is usual, and at least this far, as the
# root mean square of the genes' log ratios.
_DISTANCE_FACTOR = 2
_LEAST_DISTANCE = 0.3

_FEMALE_GENES = ("XIST",)
_MALE_GENES = ("RPS4Y1", "DDX3Y", "EIF1AY", "KDM5D", "UTY", "EIF2S3Y")
# One sex's genes must have this share of all counts, this many counts, and this many times the other's.
_LEAST_SEX_SHARE = 2e-5
_FEWEST_SEX_COUNTS = 5
_SEX_FACTOR = 4


def inferred_sex(counts: Floats, genes: Array) -> Array:
    """Call each row of ``counts`` (rows, genes) female or male, or leave it blank, as for a pool."""
    symbols = pd.Series(genes).str.upper()
    female = counts[:, symbols.isin(_FEMALE_GENES)].sum(axis=1)
    male = counts[:, symbols.isin(_MALE_GENES)].sum(axis=1)
    least = np.maximum(_LEAST_SEX_SHARE * counts.sum(axis=1), _FEWEST_SEX_COUNTS)
    is_female = female >= np.maximum(least, _SEX_FACTOR * male)
    is_male = male >= np.maximum(least, _SEX_FACTOR * female)
    return np.select([is_female, is_male], ["female", "male"], "").astype(object)


def constant_columns(columns: pd.DataFrame, keys: list["pd.Series[str]"]) -> pd.DataFrame:
    """Give the user's columns that have one value within each group of ``keys``, indexed by those."""
    grouped = columns.groupby(keys, sort=False)
    is_constant = (grouped.nunique(dropna=False) == 1).all()
    return grouped.first().loc[:, is_constant]


def _quality(table: pd.DataFrame) -> pd.DataFrame:
    passes = table["qc"] == PASS
    is_doublet = (table["occupancy"] == DOUBLET).where(table["occupancy"] != "").astype(float)
    medians = table[passes].groupby("sample")[["n_counts", "n_genes", "pct_mito"]].median()
    by_sample = passes.groupby(table["sample"], sort=False)
    quality = by_sample.agg(rows="size", pass_qc="sum", pass_share="mean")
    return quality.assign(
        median_counts=medians["n_counts"],
        median_genes=medians["n_genes"],
        median_pct_mito=medians["pct_mito"],
        doublet_share=is_doublet.groupby(table["sample"]).mean(),
    )


def _log_profiles(counts: Floats) -> tuple[Floats, Floats]:
    """Give the common genes' log levels (samples, genes), and each sample's variance from counting."""
    fractions = counts / counts.sum(axis=1, keepdims=True)
    typical = np.median(fractions, axis=0)
    common = np.argsort(-typical, kind="stable")[: min(_COMMON_GENES, np.count_nonzero(typical))]
    expected = counts.sum(axis=1, keepdims=True) * typical[common]
    # The same count on both sides of the ratio keeps a shallow sample's noise from becoming a shift.
    logs = np.log((counts[:, common] + 1) / (expected + 1))
    return logs, (expected / np.square(expected + 1)).mean(axis=1)


def _expression_outliers(logs: Floats, noise: Floats) -> Bools:
    squares = np.array([np.square(logs - own).mean(axis=1) for own in logs])
    distances = np.sqrt(np.maximum(squares - noise - noise[:, None], 0))
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1)
    return np.asarray(nearest > max(_DISTANCE_FACTOR * np.median(nearest), _LEAST_DISTANCE))


def _components(logs: Floats) -> tuple[Floats, list[float]]:
    """Give the samples' first two principal components, and their shares of the variance."""
    left, sizes, _ = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)
    points = left[:, :2] * sizes[:2]
    # The signs are arbitrary, and so are fixed by the first sample.
    points *= np.where(points[0] > 0, -1, 1)
    shares = np.square(sizes[:2]) / max(np.square(sizes).sum(), 1e-30)
    return points, shares.round(4).tolist()


def _flags(samples: pd.DataFrame, is_outlier: "pd.Series[bool]") -> "pd.Series[str]":
    figures = samples[["median_counts", "pass_share", "median_pct_mito", "ambient_share"]]
    typical = figures.dropna(axis=1, how="all").median().reindex(figures.columns)
    ratios = figures / typical
    gaps = figures - typical
    flags = pd.DataFrame(
        {
            "low_depth": ratios["median_counts"] < 1 / _DEPTH_FACTOR,
            "high_depth": ratios["median_counts"] > _DEPTH_FACTOR,
            "low_pass_share": gaps["pass_share"] < -_PASS_SHARE_GAP,
            "high_mito": (ratios["median_pct_mito"] > _MITO_FACTOR)
            & (gaps["median_pct_mito"] > _MITO_PERCENT_GAP),
            "high_ambient": gaps["ambient_share"] > _AMBIENT_GAP,
            "expression_outlier": is_outlier.reindex(samples.index, fill_value=False),
        }
    )
    return pd.Series([";".join(flags.columns[row]) for row in flags.to_numpy()], samples.index)


def ambient_by(keys: Array, sums: Sums, of_parts: Floats) -> "pd.Series[float]":
    """Average a share of each part (parts,) over the counts of the groups' ``keys`` (groups,)."""
    shares = pd.Series(of_parts[sums.groups["part"]])
    weights = sums.groups["counts"].where(shares.notna())
    return (shares * weights).groupby(keys).sum() / weights.groupby(keys).sum()


def describe_samples(
    table: pd.DataFrame, columns: pd.DataFrame, expression: Expression
) -> tuple[pd.DataFrame, list[float]]:
    """Give the table of samples.csv, and the shares of the variance of its two components.

    ``table`` has all rows of the run but its empty droplets, and ``columns`` are the user's own.
    """
    sums = expression.sums
    codes, names = pd.factorize(sums.groups["sample"])
    counts = sum_rows(sums.counts, codes, len(names))
    samples = _quality(table).assign(
        ambient_share=ambient_by(
            sums.groups["sample"].to_numpy(), sums, expression.ambient.least_shares
        ),
        inferred_sex=pd.Series(inferred_sex(counts, expression.genes), names),
        pc1=np.nan,
        pc2=np.nan,
        flags="",
    )
    axes: list[float] = []
    is_outlier = pd.Series(False, names)
    logs, noise = _log_profiles(counts)
    if min(logs.shape) >= _FEWEST_SAMPLES:
        points, axes = _components(logs)
        samples.loc[names, ["pc1", "pc2"]] = points
        is_outlier[:] = _expression_outliers(logs, noise)
    if len(samples) >= _FEWEST_SAMPLES:
        samples["flags"] = _flags(samples, is_outlier)
    own = constant_columns(columns.loc[table.index], [table["sample"]])
    own = own.drop(columns="sample", errors="ignore")
    own = own.rename(columns={title: f"input_{title}" for title in samples})
    samples = own.join(samples.fillna({"inferred_sex": ""}).round(4))
    return samples.rename_axis("sample").reset_index(), axes
