"""Scores genes as markers that a biologist can check: high in a type, and low in its tissue's others.

What a network goes by is no such list. It gladly uses a gene that all cells have, or a tissue's soup.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Floats
from cellsight.numerics.sparse_rows import summing
from cellsight.training.annotator.prototypes import Prototypes
from cellsight.training.annotator.training_set import AlignedReference, TrainingSet

# Under this share of the counts, most cells show nothing of a gene.
_FLOOR = 1e-4
# A marker is this many times as high in its type as in most of the tissue's other types, and as in
# most of those in its own branch of the tree, where they are enough to tell.
_LEAST_LEAD = 3
_FEWEST_KIN = 10
# No other type of the tissue has this many times as much of it, as a rule.
_MOST_IN_A_RIVAL = 2
# Nor has another lineage this many times as much in any one reference. Those differ too much on
# where one sibling ends and the next begins.
_MOST_IN_ONE_REFERENCE = 5
# Fewer cells of a label may lack a marker by chance.
_FEWEST_CELLS = 10


@dataclass(frozen=True)
class _Levels:
    """The mean of each label in each reference. ``shares`` (rows, genes) is NaN where unmeasured."""

    shares: Floats
    is_nuclei: Bools
    # (rows, classes) the classes that the label is the best word for.
    teaches: Bools

    def typical(self, rows: Bools) -> Floats:
        """The median (genes,) of some rows, and zero where none of them measured a gene.

        Whole cells speak for a type that has any, since the markers that people know are theirs.
        """
        whole = rows & ~self.is_nuclei
        rows = whole if whole.any() else rows
        return np.asarray(pd.DataFrame(self.shares[rows]).median().fillna(0))


def _levels(prototypes: Prototypes, data: TrainingSet) -> _Levels:
    shares = pd.DataFrame(np.where(prototypes.measured, prototypes.shares, np.nan))
    means = shares.groupby([prototypes.study, prototypes.label]).mean()
    labels = means.index.get_level_values(1).to_numpy()
    is_nuclei = means.index.get_level_values(0).isin(prototypes.study[prototypes.is_nuclei])
    return _Levels(means.to_numpy(), is_nuclei, data.teaches(labels))


@dataclass(frozen=True)
class _Published:
    """One reference as a reader finds it, with its soup."""

    # (labels, drawn genes) shares of all counts, and (labels, classes) what each label may mean.
    shares: Floats
    may_mean: Bools

    def _within(self, classes: Bools) -> Bools:
        return np.asarray(self.may_mean.any(axis=1) & ~self.may_mean[:, ~classes].any(axis=1))

    def outdone(self, members: Bools, rivals: Bools) -> Bools:
        """The genes (genes,) that some of ``rivals`` have far more of than ``members`` do."""
        ours = self._within(members)
        if not ours.any():
            return np.zeros(self.shares.shape[1], bool)
        own = self.shares[ours].mean(axis=0)
        # A reader looks at the row that has the type's own name, whatever its subtypes' rows hold.
        for named in self.shares[(self.may_mean == members).all(axis=1)]:
            own = np.minimum(own, named)
        highest = self.shares[self._within(rivals)].max(axis=0, initial=0)
        return np.asarray(highest > np.maximum(_MOST_IN_ONE_REFERENCE * own, _FLOOR))


def _published(study: AlignedReference, data: TrainingSet, n_drawn: int) -> _Published:
    labels, place, sizes = np.unique(study.labels, return_inverse=True, return_counts=True)
    sums = replace(study, counts=summing(place, len(labels)) @ study.published_counts)
    kept = np.flatnonzero(study.is_profiles | (sizes >= _FEWEST_CELLS))
    drawn = sums.on_genes(kept, np.arange(n_drawn), len(data.genes)).toarray()
    totals = np.maximum(sums.counts[kept].sum(axis=1), 1e-9)
    may_mean = data.allowed[labels[kept], : len(data.taxonomy.classes)] == 1
    return _Published(drawn / totals[:, None], may_mean)


def specificity(prototypes: Prototypes, data: TrainingSet) -> dict[str, Floats]:
    """For each type of the tree, a score (drawn genes,) that is -inf for a gene that is no marker."""
    taxonomy = data.taxonomy
    tree = taxonomy.tree
    levels = _levels(prototypes, data)
    of_classes = np.array([levels.typical(rows) for rows in levels.teaches.T])
    published = [_published(study, data, of_classes.shape[1]) for study in data.studies]
    under = dict(zip(tree.names, taxonomy.under[: len(of_classes)].T > 0, strict=True))
    lineages = np.array([tree[name].broad_type for name in taxonomy.classes])
    scores = {}
    for node in tree:
        members = under[node.name]
        rivals = ~members & [node.shares_a_tissue(tree[name]) for name in taxonomy.classes]
        if not rivals.any():
            scores[node.name] = np.full(of_classes.shape[1], -np.inf)
            continue
        own = np.median(of_classes[members], axis=0) + _FLOOR
        of_rivals = of_classes[rivals] + _FLOOR
        siblings = rivals & under.get(node.parent, rivals)
        of_siblings = of_classes[siblings if siblings.any() else rivals].mean(axis=0) + _FLOOR
        # A lymphocyte has few genes of its own, so common genes take a larger share than elsewhere.
        kin = rivals & under[tree.path(node.name)[0]]
        of_kin = of_classes[kin if kin.sum() >= _FEWEST_KIN else rivals] + _FLOOR
        usual = np.maximum(
            *(np.quantile(of, 0.5, axis=0, method="lower") for of in (of_rivals, of_kin))
        )
        highest = of_rivals.max(axis=0)
        is_marker = (own >= _LEAST_LEAD * usual) & (highest <= _MOST_IN_A_RIVAL * own)
        for reference in published:
            is_marker &= ~reference.outdone(members, rivals & (lineages != node.broad_type))
        leads = sum(
            np.log(own / level) for level in (highest, of_siblings, of_rivals.mean(axis=0), usual)
        )
        scores[node.name] = np.where(is_marker, leads, -np.inf)
    return scores
