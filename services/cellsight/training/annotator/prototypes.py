"""Mean profiles over the drawn genes, from which training draws cells at any depth."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.training.annotator.training_set import TrainingSet

_CELLS_PER_PROTOTYPE = 40
_PROTOTYPES_PER_LABEL = 10
# A smaller group's mean would be those cells' own data.
_SMALLEST_GROUP = 10
_CLUSTERED_CELLS = 1000
# A profile counts as much as this many cells of a study, and no label counts for more than the most.
_CELLS_IN_A_PROFILE = 60
_MOST_CELLS_COUNTED = 10_000
# The counts in the drawn genes of a typical droplet, which a profile doesn't state.
_PROFILE_DEPTH = 1000
# An unmeasured gene gets the median of this many other studies, so that one odd match can't set it.
_DONOR_STUDIES = 3
# A gene under this part of the mean share is too faint to show a platform's effect.
_EFFECT_FLOOR = 0.03
_LARGEST_EFFECT = 2.5


@dataclass(frozen=True)
class Prototypes:
    """``shares`` and ``measured`` are (prototypes, drawn genes), and the rest (prototypes,)."""

    shares: Floats
    measured: Bools
    study: Ints
    label: Ints
    is_nuclei: Bools
    # How often training draws from each, and its cells' median counts in the drawn genes.
    weight: Floats
    depth: Floats
    # For each study, the prototype of each of its training rows.
    of_rows: list[Ints]


def _groups(counts: sparse.csr_array, seed: int) -> Ints:
    """Cells of one label (cells, genes) in groups of like ones, numbered from 0."""
    n_cells = counts.shape[0]
    n_groups = min(n_cells // _CELLS_PER_PROTOTYPE, _PROTOTYPES_PER_LABEL)
    if n_groups < 2:
        return np.zeros(n_cells, np.int64)
    roots = (sparse.diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts).sqrt()
    roots = sparse.csr_array(roots.astype(np.float32))
    roots.indices, roots.indptr = roots.indices.astype(np.int32), roots.indptr.astype(np.int32)
    clustering = KMeans(n_groups, n_init=1, max_iter=10, init="random", random_state=seed)
    groups = clustering.fit(roots[:: n_cells // _CLUSTERED_CELLS + 1]).predict(roots)
    sizes = np.bincount(groups)
    groups[sizes[groups] < _SMALLEST_GROUP] = sizes.argmax()
    return np.unique(groups, return_inverse=True)[1]


@dataclass(frozen=True)
class _Group:
    """One row of `Prototypes`."""

    study: int
    label: int
    shares: Floats
    weight: float
    depth: float


def _mean_shares(counts: sparse.csr_array) -> Floats:
    """In which no cell outweighs a typical one by being deep."""
    totals = np.maximum(counts.sum(axis=1), 1)
    summed: Floats = np.minimum(1, np.median(totals) / totals) @ counts
    return summed / max(float(summed.sum()), 1e-9)


def find_prototypes(data: TrainingSet, drawn_genes: Ints, seed: int) -> Prototypes:
    """Each profile, and the mean of each group of like cells that share a study and a label."""
    n_genes = len(data.genes)
    found: list[_Group] = []
    of_rows: list[Ints] = []
    for index, study in enumerate(data.studies):
        counts = study.on_genes(study.training, drawn_genes, n_genes)
        labels = study.labels[study.training]
        of_rows.append(np.zeros(len(labels), np.int64))
        for label in np.unique(labels).tolist():
            rows = np.flatnonzero(labels == label)
            groups = np.arange(len(rows)) if study.is_profiles else _groups(counts[rows], seed)
            n_cells = len(rows) * (_CELLS_IN_A_PROFILE if study.is_profiles else 1)
            # Square roots give small types and small studies a hearing without drowning the large.
            label_weight = np.sqrt(min(n_cells, _MOST_CELLS_COUNTED))
            of_rows[-1][rows] = len(found) + groups
            for group in range(groups.max() + 1):
                members = counts[rows[groups == group]]
                depth = _PROFILE_DEPTH if study.is_profiles else np.median(members.sum(axis=1))
                weight = label_weight * np.mean(groups == group)
                found.append(_Group(index, label, _mean_shares(members), weight, max(depth, 1)))

    study_of = np.array([group.study for group in found])
    label_of = np.array([group.label for group in found])
    # Nor does a type that every tissue has drown those of one tissue.
    taught = {(group.study, group.label) for group in found}
    n_studies_with_label = np.bincount([label for _, label in taught])
    measured = np.array([study.measured(n_genes)[drawn_genes] for study in data.studies])
    return Prototypes(
        shares=np.array([group.shares for group in found], np.float32),
        measured=measured[study_of],
        study=study_of,
        label=label_of,
        is_nuclei=np.array([study.is_nuclei for study in data.studies])[study_of],
        weight=np.array([group.weight for group in found])
        / np.sqrt(n_studies_with_label[label_of]),
        depth=np.array([group.depth for group in found], np.float32),
        of_rows=of_rows,
    )


def fill_unmeasured(prototypes: Prototypes) -> Prototypes:
    """Give each prototype the genes that its study lacks, from the likest types of other studies.

    Training can then hide any genes from any type, so that a study's set of genes is no clue.
    """
    shares, measured = prototypes.shares, prototypes.measured
    # (ours, theirs) the part of our counts that lies in genes which they measured too.
    overlap = np.maximum(shares @ measured.T.astype(np.float32), 1e-9)
    likeness = np.sqrt(shares) @ np.sqrt(shares).T / np.sqrt(overlap * overlap.T)
    likeness += prototypes.label[:, None] == prototypes.label

    filled = shares.copy()
    for ours in np.flatnonzero(~measured.all(axis=1)):
        by_likeness = np.argsort(-likeness[ours], kind="stable")
        first_of_study = np.unique(prototypes.study[by_likeness], return_index=True)[1]
        donors = by_likeness[np.sort(first_of_study)]
        missing = np.flatnonzero(~measured[ours])
        able = measured[np.ix_(donors, missing)]
        consulted = able & (able.cumsum(axis=0) <= _DONOR_STUDIES)
        shares_a_gene = overlap[donors, ours] > 1e-6
        scale = np.where(shares_a_gene, overlap[ours, donors] / overlap[donors, ours], 1)
        offers = np.where(consulted, shares[np.ix_(donors, missing)] * scale[:, None], np.inf)
        lower_median = (consulted.sum(axis=0) - 1) // 2
        filled[ours, missing] = np.sort(offers, axis=0)[lower_median, np.arange(len(missing))]
    totals = np.maximum(filled.sum(axis=1), 1e-9)
    return replace(prototypes, shares=filled / totals[:, None], depth=prototypes.depth * totals)


def platform_effects(prototypes: Prototypes, allowed: Floats) -> Floats:
    """Each study's log gain in each gene (studies, genes), against the same types in the others.

    Real platforms differ along a few lines, such as nuclear against cytoplasmic RNA, that independent
    gains for each gene don't imitate. A study that shares no type with another has no effect.
    """
    meanings = allowed[prototypes.label]
    other_study = prototypes.study[:, None] != prototypes.study
    peers = (meanings @ meanings.T > 0) * other_study * prototypes.weight
    expected = peers @ prototypes.shares / np.maximum(peers.sum(axis=1, keepdims=True), 1e-9)
    members = prototypes.study == np.unique(prototypes.study)[:, None]
    mix = members * prototypes.weight * peers.any(axis=1)
    mix /= np.maximum(mix.sum(axis=1, keepdims=True), 1e-9)
    floor = _EFFECT_FLOOR / prototypes.shares.shape[1]
    effects = np.log((mix @ prototypes.shares + floor) / (mix @ expected + floor))
    return np.asarray(effects.clip(-_LARGEST_EFFECT, _LARGEST_EFFECT), np.float32)
