"""Draws training images batch by batch, as other protocols might have measured the cells.

Depth, gene gains, ambient RNA and missing genes are drawn without regard to a cell's type or study,
so none of them can become a clue to a type. A cell that is shallower than its drawn depth, or lacks
some genes, gets the rest from its prototype. A profile is a prototype with no cell.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints, Pixels
from cellsight.models.annotator.drawing import Cells
from cellsight.models.annotator.tree.gene_image import GeneImage
from cellsight.models.annotator.tree.taxonomy import Taxonomy
from cellsight.training.annotator.imagined_types import ImaginedTypes, imagine_types
from cellsight.training.annotator.nuclei import Nuclei
from cellsight.training.annotator.prototypes import Prototypes, platform_effects
from cellsight.training.annotator.recipe import MANY_TYPES
from cellsight.training.annotator.training_set import TrainingSet

# Whole libraries' sizes and their quantiles: from almost empty droplets to plates' reads.
_LIBRARY_SIZES = (20, 300, 1500, 6000, 50_000)
_LIBRARY_QUANTILES = (0, 0.1, 0.5, 0.88, 1)
# The standard deviation of genes' log gains. Two platforms differ by about the upper end.
_GAIN_SPREAD = (0.1, 0.9)
# How much of some study's platform effect a cell gets. Below zero, it is undone.
_PLATFORM_STRENGTH = (-1.0, 1.5)
# The most of a cell's counts that is one other type's, or with many types its tissue's soup. A model
# of few types does worse on other studies if it learns from soups, which are near its mean cell.
_MOST_OF_ANOTHER_TYPE = 0.15
_MOST_AMBIENT = 0.2
# A gamma's shape. Rounding a rate times this noise at random gives about a Poisson's zeros, with
# real cells' extra spread in abundant genes, at a tenth of the cost of drawing from a Poisson.
_BURST_SHAPE = 1.5
_NOISE_VALUES = 300_000
_MASKS = 1024
_LEAST_MEASURED = 0.04
# Nuclei lie in the cytoplasm of all the cells that were broken for them, and their gains vary more.
_MOST_AMBIENT_OF_NUCLEI = 0.5
_EXTRA_SPREAD_OF_NUCLEI = 0.3
# Each study gets this many soups of its own types, in which a few of those dominate.
_SOUPS_PER_STUDY = 12
_SOUP_EVENNESS = 0.15
_OWN_SOUP = 0.5


@dataclass(frozen=True)
class Batch:
    images: Pixels
    # (cells, outputs) the chance that each output's cells would have this cell's label.
    allowed: Floats


@dataclass(frozen=True)
class Examples:
    """What cells are drawn from. Each array has a row for each example."""

    # (examples, drawn genes), and empty for a profile.
    counts: sparse.csr_array
    prototype: Ints
    # As in `Cells`.
    totals: Floats
    covariates: Floats


def _soups(rng: Generator, prototypes: Prototypes) -> Floats:
    """(studies, soups, genes) the ambient RNA that each study's tissue might have."""
    soups = []
    for study in range(prototypes.study.max() + 1):
        own = prototypes.shares[prototypes.study == study]
        soups.append(rng.dirichlet(np.full(len(own), _SOUP_EVENNESS), _SOUPS_PER_STUDY) @ own)
    return np.array(soups, np.float32)


def _masks(rng: Generator, share: Floats, of_studies: Bools) -> Bools:
    """Sets of measured genes (masks, genes): all, some at random, the abundant ones, or a study's."""
    n_each = _MASKS // 8
    kept = _LEAST_MEASURED ** rng.random((3 * n_each, 1)) ** 1.5
    at_random = rng.random((2 * n_each, len(share)))
    abundance = np.log(share + 1e-9) + rng.standard_normal((n_each, len(share)))
    by_abundance = (-abundance).argsort(axis=1).argsort(axis=1) / len(share)
    some = np.vstack([at_random, by_abundance]) < kept
    studies = of_studies[rng.integers(len(of_studies), size=2 * n_each)]
    return np.vstack([np.ones((3 * n_each, len(share)), bool), some, studies])


class CellBatches:
    """Training's cells. With ``augment`` off, only profiles are drawn from and cells are as given."""

    def __init__(
        self,
        rng: Generator,
        data: TrainingSet,
        image: GeneImage,
        prototypes: Prototypes,
        examples: Examples,
        *,
        augment: bool,
    ) -> None:
        self.prototypes = prototypes
        self._image = image
        self._augment = augment
        self._examples = examples
        self._shares = prototypes.shares
        self._measured = prototypes.measured
        self._allowed = data.allowed[prototypes.label]
        self._n_known = len(prototypes.shares)
        sizes = np.bincount(examples.prototype)
        self._chance = (prototypes.weight / sizes / prototypes.weight.sum())[examples.prototype]
        self._study = prototypes.study
        self._is_nuclei = prototypes.is_nuclei
        # Beside cells as given, drawn ones would be told apart by being drawn, which teaches nothing.
        if augment:
            self._add_imagined(imagine_types(rng, prototypes, data), data.taxonomy)
        self._cumulative = np.cumsum(self._chance) / self._chance.sum()

        self._platforms = platform_effects(prototypes, data.allowed)
        self._nuclei = Nuclei(rng, prototypes, data.allowed)
        has_many_types = len(data.taxonomy.classes) > MANY_TYPES
        self._soups = _soups(rng, prototypes) if has_many_types else None
        self._most_ambient = _MOST_AMBIENT if has_many_types else _MOST_OF_ANOTHER_TYPE
        self._masks = _masks(rng, image.arrays.share, np.unique(prototypes.measured, axis=0))
        # Any window of these is a fresh row of noise, and far cheaper than drawing one.
        self._normal = rng.standard_normal(_NOISE_VALUES, np.float32)
        self._uniform = rng.random(_NOISE_VALUES, np.float32)
        self._bursts = rng.standard_gamma(_BURST_SHAPE, _NOISE_VALUES, np.float32) / _BURST_SHAPE

    def _add_imagined(self, imagined: ImaginedTypes, taxonomy: Taxonomy) -> None:
        shares = imagined.shares
        n = len(shares)
        outputs = [len(taxonomy.classes) + taxonomy.open_types.index(t) for t in imagined.open_type]
        allowed = np.eye(len(taxonomy.outputs), dtype=np.float32)[outputs]
        no_cells = sparse.csr_array(shares.shape, dtype=np.float32)
        self._examples = Examples(
            counts=sparse.vstack([self._examples.counts, no_cells], format="csr"),
            prototype=np.append(self._examples.prototype, len(self._shares) + np.arange(n)),
            totals=np.append(self._examples.totals, np.zeros(n)),
            covariates=np.vstack([self._examples.covariates, np.full((n, 3), np.nan)]),
        )
        self._shares = np.vstack([self._shares, shares])
        self._measured = np.vstack([self._measured, np.ones(shares.shape, bool)])
        self._allowed = np.vstack([self._allowed, allowed])
        self._chance = np.append(self._chance, imagined.chance)
        # Each gets some known study's soup, and is taken for a whole cell.
        self._study = np.resize(self._study, len(self._shares))
        self._is_nuclei = np.append(self._is_nuclei, np.zeros(n, bool))

    @property
    def has_imagined_types(self) -> bool:
        return len(self._shares) > self._n_known

    def __len__(self) -> int:
        return len(self._chance)

    def _noise(self, rng: Generator, pool: Floats, n: int) -> Floats:
        windows = sliding_window_view(pool, self._image.n_drawn)
        return windows[rng.integers(len(windows), size=n)]

    def _ambient(self, rng: Generator, prototype: Ints) -> Floats:
        """Shares (cells, genes): a soup of each cell's own study or of any, or else any one type."""
        n = len(prototype)
        if self._soups is None:
            return self._shares[rng.integers(self._n_known, size=n)]
        any_study = rng.integers(len(self._soups), size=n)
        study = np.where(rng.random(n) < _OWN_SOUP, self._study[prototype], any_study)
        return self._soups[study, rng.integers(_SOUPS_PER_STUDY, size=n)]

    def _log_gains(self, rng: Generator, is_nucleus: Bools) -> Floats:
        """(cells, genes): by chance, and as some study's platform has them."""
        n = len(is_nucleus)
        spread = rng.uniform(*_GAIN_SPREAD, n) + _EXTRA_SPREAD_OF_NUCLEI * is_nucleus
        spread = spread.astype(np.float32)[:, None]
        log_gains: Floats = (self._noise(rng, self._normal, n) - spread / 2) * spread
        platforms = self._platforms[rng.integers(len(self._platforms), size=n)]
        log_gains += platforms * rng.uniform(*_PLATFORM_STRENGTH, (n, 1)).astype(np.float32)
        return log_gains

    def _redrawn(self, rng: Generator, cells: Cells, prototype: Ints) -> Cells:
        """``cells`` as another protocol might measure them, given each one's ``prototype``."""
        n = len(cells)
        shares = self._shares[prototype]
        sizes = np.exp(np.interp(rng.random(n), _LIBRARY_QUANTILES, np.log(_LIBRARY_SIZES)))
        depth = (sizes / self._image.library_size(np.ones(1))).astype(np.float32)[:, None]
        measured_part = (shares * cells.measured).sum(axis=1, keepdims=True)
        given_depth = cells.counts.sum(axis=1, keepdims=True) / np.maximum(measured_part, 1e-6)
        used_depth = np.minimum(given_depth, depth)
        bursts = self._noise(rng, self._bursts, n)
        rates = shares * (depth - used_depth * cells.measured) * bursts
        rates += cells.counts * (used_depth / np.maximum(given_depth, 1e-6))
        is_nucleus = self._nuclei.redraw(rng, rates, self._is_nuclei[prototype])

        most_ambient = np.where(is_nucleus, _MOST_AMBIENT_OF_NUCLEI, self._most_ambient)
        ambient_part = (most_ambient * rng.random(n) ** 3).astype(np.float32)[:, None]
        rates *= 1 - ambient_part
        rates += self._ambient(rng, prototype) * (depth * ambient_part) * bursts
        rates *= np.exp(self._log_gains(rng, is_nucleus))
        rates += self._noise(rng, self._uniform, n)
        measured = self._masks[rng.integers(len(self._masks), size=n)]
        return replace(cells, counts=np.floor(rates) * measured, measured=measured, totals=sizes)

    def cells(self, rng: Generator, members: Ints) -> Cells:
        examples = self._examples
        prototype = examples.prototype[members]
        given = Cells(
            examples.counts[members].toarray(),
            self._measured[prototype],
            examples.totals[members],
            examples.covariates[members],
        )
        if self._augment:
            return self._redrawn(rng, given, prototype)
        is_profile = np.flatnonzero(given.counts.sum(axis=1) == 0)
        drawn = self._redrawn(rng, given[is_profile], prototype[is_profile])
        given.counts[is_profile] = drawn.counts
        given.measured[is_profile] = drawn.measured
        given.totals[is_profile] = drawn.totals
        return given

    def pick(self, rng: Generator, n: int) -> Ints:
        return np.searchsorted(self._cumulative, rng.random(n)).clip(max=len(self) - 1)

    def sample(self, rng: Generator, n: int) -> Batch:
        members = self.pick(rng, n)
        cells = self.cells(rng, members)
        images = self._image.draw(self._image.normalise(cells), cells.measured)
        return Batch(images, self._allowed[self._examples.prototype[members]])
