"""Learns how nuclei differ from whole cells, from the types that the references have as both.

A nucleus is rich in the unspliced RNA of long genes, and poor in what piles up in the cytoplasm.
Both mostly follow the gene and not the type, so any type can be drawn as its nuclei. Gains alone won't
do: whole cells often show nothing of a long gene, and nuclei also get what most nuclei have of those.
"""

import numpy as np
from numpy.random import Generator

from cellsight.core.arrays import Bools, Floats
from cellsight.training.annotator.prototypes import Prototypes

# As parts of the mean gene's share: the floor under a ratio, and the level at which a type's ratio
# counts half. A type that hardly expresses a gene shows only its soup.
_FLOOR = 0.05
_HALF_EXPRESSED = 1.0
# What a gene's abundance predicts counts as much as this many types that express it.
_PRIOR_TYPES = 1.0
_LARGEST_EFFECT = 3.5
# The chance that a whole cell is drawn as a nucleus, and that a nucleus is drawn as a whole cell.
_AS_NUCLEUS = 0.3
_AS_WHOLE_CELL = 0.4
# Protocols differ in how much cytoplasm they leave on, and in how many introns they count.
_STRENGTHS = np.linspace(0.2, 1.2, 6, dtype=np.float32)
_UNSPLICED_SHARE = (0.05, 0.6)
# A gene with this log gain is mostly counted unspliced.
_LONG_GENE_EFFECT = 0.5
_N_UNSPLICED = 200


def nuclear_effect(prototypes: Prototypes, allowed: Floats) -> Floats:
    """Each gene's log gain in nuclei (genes,), or zeros where no type is known as both."""
    shares, is_nuclei = prototypes.shares, prototypes.is_nuclei
    meanings = allowed[prototypes.label] == 1
    peers = (meanings[is_nuclei] @ meanings[~is_nuclei].T) * prototypes.weight[~is_nuclei]
    has_peers = peers.any(axis=1)
    if not has_peers.any():
        return np.zeros(shares.shape[1], np.float32)
    paired = np.flatnonzero(is_nuclei)[has_peers]
    peers = peers[has_peers] / peers[has_peers].sum(axis=1, keepdims=True)

    # (paired, genes), in units of the mean gene's share.
    in_nuclei = shares[paired] * shares.shape[1]
    in_cells = peers @ shares[~is_nuclei] * shares.shape[1]
    ratios = np.log((in_nuclei + _FLOOR) / (in_cells + _FLOOR))
    level = np.maximum(in_nuclei, in_cells) ** 2
    weights = level / (level + _HALF_EXPRESSED**2) * prototypes.measured[paired]
    evidence = weights.sum(axis=0)
    summed = (weights * ratios).sum(axis=0)

    # The more of a gene some whole cell has, the more of it lies in the cytoplasm.
    abundance = np.log(shares[~is_nuclei].max(axis=0) * shares.shape[1] + _FLOOR)
    trust = evidence / (evidence + _PRIOR_TYPES)
    line = np.polyfit(abundance, summed / np.maximum(evidence, 1e-9), 1, w=np.sqrt(trust))
    effect = (summed + _PRIOR_TYPES * np.polyval(line, abundance)) / (evidence + _PRIOR_TYPES)
    return np.asarray(effect.clip(-_LARGEST_EFFECT, _LARGEST_EFFECT), np.float32)


class Nuclei:
    """Turns some training cells into nuclei, and some nuclei into whole cells."""

    def __init__(self, rng: Generator, prototypes: Prototypes, allowed: Floats) -> None:
        effect = nuclear_effect(prototypes, allowed)
        self._is_learned = bool(effect.any())
        self._gains = np.exp(_STRENGTHS[:, None] * effect)
        if self._is_learned:
            of_nuclei = prototypes.shares[prototypes.is_nuclei] * (effect > _LONG_GENE_EFFECT)
            # The median of three types' long genes has none that marks one of them.
            common = np.median(rng.choice(of_nuclei, (_N_UNSPLICED, 3)), axis=1)
            self._unspliced = _shares(common)

    def redraw(self, rng: Generator, rates: Floats, is_nucleus: Bools) -> Bools:
        """Change ``rates`` (cells, genes) in place, keeping their totals. Returns which are nuclei now."""
        if not self._is_learned:
            return is_nucleus
        chance = rng.random(len(rates))
        to_nucleus = ~is_nucleus & (chance < _AS_NUCLEUS)
        to_cell = is_nucleus & (chance < _AS_WHOLE_CELL)

        cells = rates[to_nucleus]
        spliced = _shares(cells * rng.choice(self._gains, len(cells)))
        unspliced = rng.choice(self._unspliced, len(cells))
        part = rng.uniform(*_UNSPLICED_SHARE, (len(cells), 1)).astype(np.float32)
        rates[to_nucleus] = ((1 - part) * spliced + part * unspliced) * _totals(cells)

        nuclei = rates[to_cell]
        rates[to_cell] = _shares(nuclei / rng.choice(self._gains, len(nuclei))) * _totals(nuclei)
        return np.asarray(to_nucleus | (is_nucleus & ~to_cell))


def _totals(rates: Floats) -> Floats:
    return np.asarray(rates.sum(axis=1, keepdims=True))


def _shares(rates: Floats) -> Floats:
    return rates / np.maximum(_totals(rates), np.float32(1e-9))
