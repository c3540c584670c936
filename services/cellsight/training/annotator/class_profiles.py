"""Each class's mean profile, which a bundle judges cells' fit by."""

from dataclasses import dataclass

import numpy as np

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.training.annotator.gene_choice import LabelMeans
from cellsight.training.annotator.prototypes import Prototypes
from cellsight.training.annotator.training_set import TrainingSet

# A study's mean is sure enough at this many counts, and weighs no more with more.
_ENOUGH_COUNTS = 200_000
# Each variant costs every cell as much time as a class does.
_MOST_VARIANTS = 40
# In squared Hellinger distance. A profile that is nearer to its class's than this adds nothing.
_LEAST_DIFFERENCE = 0.01


@dataclass(frozen=True)
class ClassProfiles:
    """As in `ImageArrays`."""

    profiles: Floats
    variants: Floats
    variant_class: Ints


def _pooled(shares: Floats, measured: Bools, weights: Floats, is_nuclei: Bools) -> ClassProfiles:
    """From studies' ``shares`` and ``measured`` (rows, genes), and their ``weights`` (rows, classes).

    Fresh and cultured monocytes are one type, but neither looks like their mean. So the rows that
    are least like their class's profile are kept beside it. That profile is of whole cells
    wherever the class has any, and its rows of nuclei can only be such variants.
    """
    has_whole_cells = weights[~is_nuclei].any(axis=0)
    in_profile = weights * ~(is_nuclei[:, None] & has_whole_cells)
    evidence = in_profile.T @ measured
    known = in_profile.T @ (shares * measured) / np.maximum(evidence, 1e-9)
    # A gene that was never measured in a class gets the other classes' mean, not a zero.
    of_others = known.sum(axis=0) / np.maximum((evidence > 0).sum(axis=0), 1)
    profiles = np.where(evidence > 0, known, of_others)
    profiles /= np.maximum(profiles.sum(axis=1, keepdims=True), 1e-12)

    rows = np.flatnonzero(weights.any(axis=1))
    classes = weights[rows].argmax(axis=1)
    own = np.where(measured[rows], shares[rows], profiles[classes])
    own /= np.maximum(own.sum(axis=1, keepdims=True), 1e-12)
    difference = 1 - np.sqrt(own * profiles[classes]).sum(axis=1)
    # A small group differs by its noise, which its weight discounts.
    order = np.argsort(-difference * weights[rows, classes], kind="stable")
    kept = order[difference[order] > _LEAST_DIFFERENCE][: min(_MOST_VARIANTS, len(profiles))]
    return ClassProfiles(profiles.astype(np.float32), own[kept].astype(np.float32), classes[kept])


def on_all_genes(means: list[LabelMeans], data: TrainingSet, order: Ints) -> ClassProfiles:
    """With the genes of ``means`` in this ``order``."""
    shares = np.vstack([study.shares for study in means])[:, order]
    measured = np.vstack([np.tile(study.measured, (len(study.labels), 1)) for study in means])
    n_counts = np.concatenate([study.n_counts for study in means])
    teaches = data.teaches(np.concatenate([study.labels for study in means]))
    weights = teaches * np.minimum(n_counts, _ENOUGH_COUNTS)[:, None]
    is_nuclei = np.repeat([s.is_nuclei for s in data.studies], [len(m.labels) for m in means])
    return _pooled(shares, measured[:, order], weights, is_nuclei)


def on_drawn_genes(prototypes: Prototypes, data: TrainingSet) -> ClassProfiles:
    weights = data.teaches(prototypes.label) * prototypes.weight[:, None]
    return _pooled(
        prototypes.shares, np.ones_like(prototypes.measured), weights, prototypes.is_nuclei
    )
