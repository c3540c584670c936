"""Profiles of types that no reference has, from which a network learns to say so.

A stranger has what its relatives have in common, none of their own markers, and markers of its own.
Some of those are drawn genes, since they mark something else in another tissue. A sibling is a known
type that lacks many of its markers, so that a name needs the type's own evidence.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from cellsight.core.arrays import Floats
from cellsight.models.annotator.tree.taxonomy import ROOT
from cellsight.training.annotator.prototypes import Prototypes
from cellsight.training.annotator.training_set import TrainingSet

# How much of training is on strangers, and on siblings.
_STRANGERS_SHARE = 0.05
_SIBLINGS_SHARE = 0.08
_STRANGERS_PER_BRANCH = 150
_SIBLINGS_PER_CLASS = 60
# With fewer lineages, a branch of the tree has too little variety to imagine strangers from.
_FEWEST_LINEAGES = 3
# The ranges of how many relatives one is made from, of the share of the drawn genes that are its own
# markers, and of the share of its counts in them.
_N_RELATIVES = (3, 7)
_MARKER_GENES = (0.01, 0.1)
_STRANGERS_MARKER_COUNTS = (0.05, 0.5)
_SIBLINGS_MARKER_COUNTS = (0.0, 0.25)
_MARKER_SPREAD = 1.5
# A type's markers are the genes that it has this many times more of than its relatives, and a
# sibling lacks a share of them in this range.
_MARKER_EXCESS = 2
_MARKERS_LACKED = (0.5, 1.0)
# The chance that a sibling is that of a leaf's parent instead, and again at each step up.
_STEP_UP = 0.25


@dataclass(frozen=True)
class ImaginedTypes:
    """``shares`` is (types, drawn genes), and the rest (types,)."""

    shares: Floats
    # The open type that each lies under, and its part of training beside the known types' 1.
    open_type: list[str]
    chance: Floats


class _Imaginer:
    """Makes profiles (drawn genes,) from the prototypes whose label names one class."""

    def __init__(self, rng: Generator, prototypes: Prototypes, data: TrainingSet) -> None:
        self._rng = rng
        self._shares = prototypes.shares
        self._tree = data.taxonomy.tree
        classes = data.taxonomy.classes
        named = data.allowed[prototypes.label, : len(classes)] == 1
        exact = named & (named.sum(axis=1, keepdims=True) == 1)
        self.prototypes_of = {
            name: np.flatnonzero(rows)
            for name, rows in zip(classes, exact.T, strict=True)
            if rows.any()
        }
        self._classes_under: dict[str, list[str]] = {}
        for name in self.prototypes_of:
            for node in (ROOT, *self._tree.path(name)):
                self._classes_under.setdefault(node, []).append(name)

    def lineages_under(self, branch: str) -> list[list[str]]:
        """The classes under a top type by lineage, or those under the root by top type."""
        groups: dict[str, list[str]] = {}
        for name in self._classes_under.get(branch, []):
            group = self._tree[name].broad_type if branch else self._tree.path(name)[0]
            groups.setdefault(group, []).append(name)
        return list(groups.values())

    def _any_profile(self, classes: list[str]) -> Floats:
        rows = self.prototypes_of[classes[self._rng.integers(len(classes))]]
        return np.asarray(self._shares[self._rng.choice(rows)])

    def _in_common(self, groups: list[list[str]]) -> Floats:
        """What a few of these groups of classes share."""
        chosen = self._rng.permutation(len(groups))[: self._rng.integers(*_N_RELATIVES)]
        relatives = [self._any_profile(groups[group]) for group in chosen]
        return np.asarray(np.sort(relatives, axis=0)[(len(relatives) - 1) // 2])

    def _with_new_markers(self, profile: Floats, marker_counts: tuple[float, float]) -> Floats:
        rng = self._rng
        n_markers = max(int(len(profile) * rng.uniform(*_MARKER_GENES)), 1)
        markers = np.zeros(len(profile))
        markers[rng.choice(len(profile), n_markers)] = rng.lognormal(0, _MARKER_SPREAD, n_markers)
        own_part = rng.uniform(*marker_counts)
        inherited = (1 - own_part) * profile / max(profile.sum(), 1e-9)
        return np.asarray(inherited + own_part * markers / markers.sum(), np.float32)

    def stranger(self, lineages: list[list[str]]) -> Floats:
        return self._with_new_markers(self._in_common(lineages), _STRANGERS_MARKER_COUNTS)

    def _relatives(self, node: str) -> list[str]:
        """The nearest classes that aren't under ``node``: its siblings, or its cousins too."""
        own = set(self._classes_under[node])
        for ancestor in [*reversed(self._tree.path(node)[:-1]), ROOT]:
            others = [name for name in self._classes_under[ancestor] if name not in own]
            if len(others) >= 2:
                break
        return others

    def sibling(self, name: str) -> tuple[Floats, str] | None:
        """A sibling of a class or of a type above it, and their parent. None if it has no relatives."""
        node = name
        while self._tree[node].parent and self._rng.random() < _STEP_UP:
            node = self._tree[node].parent
        relatives = self._relatives(node)
        if not relatives:
            return None
        profile = self._any_profile([name])
        common = self._in_common([[relative] for relative in relatives])
        is_lacked = self._rng.random(len(profile)) < self._rng.uniform(*_MARKERS_LACKED)
        profile = np.where(is_lacked & (profile > _MARKER_EXCESS * common), common, profile)
        return self._with_new_markers(profile, _SIBLINGS_MARKER_COUNTS), self._tree[node].parent


def imagine_types(rng: Generator, prototypes: Prototypes, data: TrainingSet) -> ImaginedTypes:
    """Strangers under the root and the widest branches, and siblings of every class."""
    imaginer = _Imaginer(rng, prototypes, data)
    strangers = []
    for branch in (ROOT, *data.taxonomy.tree.children(ROOT)):
        lineages = imaginer.lineages_under(branch)
        if len(lineages) >= (_FEWEST_LINEAGES if branch else 2):
            strangers += [
                (imaginer.stranger(lineages), branch) for _ in range(_STRANGERS_PER_BRANCH)
            ]
    chances = [_STRANGERS_SHARE / len(strangers) for _ in strangers]

    siblings = []
    for name, rows in imaginer.prototypes_of.items():
        share = prototypes.weight[rows].sum() / prototypes.weight.sum()
        found = list(filter(None, (imaginer.sibling(name) for _ in range(_SIBLINGS_PER_CLASS))))
        siblings += found
        chances += [_SIBLINGS_SHARE * share / len(found) for _ in found]
    imagined = strangers + siblings
    return ImaginedTypes(
        shares=np.array([p for p, _ in imagined], np.float32).reshape(
            -1, prototypes.shares.shape[1]
        ),
        open_type=[open_type for _, open_type in imagined],
        chance=np.array(chances),
    )
