"""Ranks genes by how well they tell the references' types apart."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.training.annotator.training_set import AlignedReference, TrainingSet

_CELLS_PER_LABEL = 3000
# How many of the most similar types each type is contrasted with.
_RIVALS = 10
# Differences are of log(share + floor). Under one count in 10,000, most cells show nothing of a gene.
_SHARE_FLOOR = 1e-4
# A type with few counts gets a floor of this many, so that a stray count isn't taken for a marker.
_COUNT_FLOOR = 3
_FEWEST_COUNTS = 5


@dataclass(frozen=True)
class LabelMeans:
    """One study's mean shares (labels, genes), as parts of a library with all genes measured."""

    labels: Ints
    shares: Floats
    n_counts: Floats
    measured: Bools


def _own_means(study: AlignedReference, n_genes: int) -> LabelMeans:
    labels = np.unique(study.labels[study.training])
    shares = np.zeros((len(labels), n_genes), np.float32)
    n_counts = np.zeros(len(labels))
    for place, label in enumerate(labels):
        rows = study.training[study.labels[study.training] == label]
        rows = rows[:: len(rows) // _CELLS_PER_LABEL + 1]
        counts = study.on_genes(rows, np.arange(n_genes), n_genes)
        totals = np.maximum(counts.sum(axis=1), 1)
        shares[place] = (sparse.diags_array(1 / totals) @ counts).mean(axis=0)
        n_counts[place] = totals.sum()
    return LabelMeans(labels, shares, n_counts, study.measured(n_genes))


def label_means(data: TrainingSet) -> tuple[list[LabelMeans], Floats]:
    """Each study's means, and each gene's usual share of a library (genes,).

    A study's shares are of its own genes, so they are scaled to what those hold in the wider studies.
    """
    own = [_own_means(study, len(data.genes)) for study in data.studies]
    total = np.zeros(len(data.genes))
    n_studies = np.zeros(len(data.genes))
    for means in sorted(own, key=lambda means: -means.measured.sum()):
        shared = means.measured & (n_studies > 0)
        mean = means.shares.mean(axis=0)
        if mean[shared].any() and total[shared].any():
            scale = (total[shared] / n_studies[shared]).sum() / mean[shared].sum()
            np.multiply(means.shares, scale, out=means.shares)
        total += means.shares.mean(axis=0)
        n_studies += means.measured
    usual = total / np.maximum(n_studies, 1)
    return own, (usual / usual.sum()).astype(np.float32)


def _contrast(studies: list[LabelMeans], label: int, rival: int) -> Floats | None:
    """Each gene's log ratio within the studies that have both labels, which no platform can fake."""
    ratios = []
    measured = []
    for means in studies:
        places = np.flatnonzero(means.labels == label), np.flatnonzero(means.labels == rival)
        if len(places[0]) and len(places[1]):
            pair = np.concatenate(places)
            ours, theirs = means.shares[pair]
            floor = np.float32(_SHARE_FLOOR + _COUNT_FLOOR / means.n_counts[pair].min())
            ratios.append(np.log((ours + floor) / (theirs + floor)))
            measured.append(means.measured)
    if not ratios:
        return None
    return np.asarray(np.sum(ratios, axis=0) / np.maximum(np.sum(measured, axis=0), 1))


def marker_scores(studies: list[LabelMeans], allowed: Floats, eligible: Bools) -> Floats:
    """Higher for a gene (genes,) that leads the contrast of some two labels, and -inf if unusable.

    Ranking within each pair gives close and rare types their markers, where one F-score over all
    types spends the genes on what parts the lineages.
    """
    total = np.zeros((len(allowed), len(eligible)), np.float32)
    n_studies = np.zeros_like(total)
    for means in studies:
        total[means.labels] += means.shares
        n_studies[means.labels] += means.measured
    known = n_studies > 0
    pooled = total / np.maximum(n_studies, 1)
    logged = np.log(pooled + _SHARE_FLOOR)
    usable = eligible & (sum(means.n_counts @ means.shares for means in studies) >= _FEWEST_COUNTS)

    roots = np.sqrt(pooled * usable)
    overlap = np.square(roots) @ known.T
    likeness = roots @ roots.T / np.sqrt(np.maximum(overlap * overlap.T, 1e-12))
    exclusive = allowed @ allowed.T == 0
    best_rank = np.full(len(usable), float(len(usable)))
    for label in np.flatnonzero(known.any(axis=1)).tolist():
        by_likeness = np.argsort(-likeness[label], kind="stable")
        for rival in by_likeness[exclusive[label, by_likeness]][:_RIVALS]:
            contrast = _contrast(studies, label, rival)
            if contrast is None:
                contrast = (logged[label] - logged[rival]) * (known[label] & known[rival])
            raised = np.flatnonzero(usable & (contrast > 0))
            ranked = raised[np.argsort(-contrast[raised], kind="stable")]
            best_rank[ranked] = np.minimum(best_rank[ranked], np.arange(len(ranked)))
    return np.where(usable, -best_rank, -np.inf)
