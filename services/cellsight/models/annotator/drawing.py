"""From counts to images. Training and inference both go through these functions and no others."""

from dataclasses import dataclass, fields, replace
from typing import Self

import cv2
import numpy as np
from scipy import sparse

from cellsight.core.arrays import Array, Bools, Floats, Ints, Pixels

# Every cell is scaled to this many counts over the model's genes, whatever file it came in.
DEPTH = 3000.0


@dataclass(frozen=True)
class Cells:
    """Counts (n, genes) of the model's genes, with what else normalisation needs.

    ``measured`` has shape (genes,) or (n, genes). ``totals`` estimates each whole library's size, and
    ``covariates`` (n, 3), mitochondrial, S phase and G2M phase, are NaN where their genes weren't measured.
    """

    counts: Floats
    measured: Bools
    totals: Floats
    covariates: Floats

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Array | slice) -> Self:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        shared = {"measured"} if self.measured.ndim == 1 else set()
        return replace(self, **{k: v[rows] for k, v in parts.items() if k not in shared})


@dataclass(frozen=True)
class Residuals:
    """SCTransform's regularised negative binomial for each gene, and what is regressed out after it."""

    intercept: Floats
    slope: Floats
    theta: Floats
    clip: Floats
    covariate_mean: Floats
    covariate_effect: Floats

    def of(self, cells: Cells) -> Floats:
        mean = np.exp(self.intercept + self.slope * np.log10(np.maximum(cells.totals, 1))[:, None])
        pearson = (cells.counts - mean) / np.sqrt(mean + mean**2 / self.theta)
        centred = np.nan_to_num(cells.covariates - self.covariate_mean)
        residuals: Floats = pearson.clip(-self.clip, self.clip) - centred @ self.covariate_effect
        return residuals.astype(np.float32)


def normalise(
    cells: Cells, share: Floats, residuals: Residuals | None, scale_to: float = DEPTH
) -> Floats:
    """Log-normalised values, or SCTransform's residuals. Those of unmeasured genes mean nothing.

    ``share`` is each gene's usual part of the counts, so a cell's depth can be told from any subset.
    """
    if residuals is not None:
        return residuals.of(cells)
    depth = cells.counts.sum(axis=1) / np.maximum(cells.measured @ share, 1e-9)
    values: Floats = cells.counts * (scale_to / np.maximum(depth, 1e-3)).astype(np.float32)[:, None]
    values += 1
    # OpenCV's logarithm is ten times as fast as NumPy's.
    return np.asarray(cv2.log(values)) if values.size else values


def draw(
    values: Floats, measured: Bools, low: Floats, high: Floats, pixel: Ints, side: int
) -> Pixels:
    """Images (n, side, side): 1 to 255 from each gene's least to its most, and 0 for no measurement.

    Genes that share a pixel are averaged.
    """
    levels = values - low
    levels *= 254 / (high - low)
    np.clip(levels, 0, 254, out=levels)
    levels += 1.5
    levels *= measured
    used, place = np.unique(pixel, return_inverse=True)
    if len(used) < len(pixel):
        genes = np.arange(len(pixel))
        binning = sparse.csr_array((np.ones(len(pixel), np.float32), (genes, place)))
        levels = levels @ binning / np.maximum(np.atleast_2d(measured) @ binning, 1)
    # One spare column of zeros serves all empty pixels, and gathering is faster than scattering.
    source = np.full(side * side, levels.shape[1])
    source[used if len(used) < len(pixel) else pixel] = np.arange(levels.shape[1])
    padded = np.zeros((len(levels), levels.shape[1] + 1), np.uint8)
    padded[:, :-1] = levels
    return padded.take(source, axis=1).reshape(-1, side, side)


def library_sums(
    counts: sparse.csr_array, gene_of: Ints, usual: Floats, covariate_genes: Bools
) -> tuple[Floats, Floats]:
    """Gives each cell's total as if all genes were measured, and its covariates as root shares."""
    matched = gene_of >= 0
    members = np.column_stack([matched, covariate_genes[gene_of] & matched[:, None]])
    sums = counts @ members.astype(np.float32)
    totals = sums[:, 0] / usual[np.unique(gene_of[matched])].sum()
    shares = sums[:, 1:] / np.maximum(totals, 1)[:, None]
    return totals, np.where(members[:, 1:].any(axis=0), np.sqrt(shares), np.nan)
