"""What every kind of annotator does. The stages know no more of one than this.

A sample is labelled in four steps, each a task of its own:

1. `Annotator.fit` looks at the whole sample once, and returns its plan.
2. `Annotator.drawer` turns blocks of counts into the network's input, and whatever else needs counts.
3. `Annotator.classify` runs the network on one shard.
4. `Annotator.decide` names all cells together.

Steps hand each other plain arrays by name, which the stages store without knowing what they mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Array, Bools, Floats, Ints
from cellsight.core.inference import Inference
from cellsight.core.notes import Notes
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.manifest import AnnotatorManifest
from cellsight.models.format import Bundle

UNKNOWN = "Unknown"
# Among drawn arrays: uint8 (cells, side, side). The report shows each class's mean image.
IMAGES = "images"
# Among the evidence: (cells, classes).
PROBABILITIES = "probabilities"

Arrays: TypeAlias = dict[str, Array]
# From counts (cells, features) and each cell's batch (cells,) to arrays that join along their first
# axis. It is called from several threads, and with no cells for a shard that has none.
Drawer: TypeAlias = Callable[[sparse.csr_array, Ints], Arrays]


class Counts(Protocol):
    """A sample's count matrix, which may be too large to hold at once."""

    def rows(self, rows: Ints) -> sparse.csr_array:
        """Some distinct rows (rows, features), in the order asked for."""

    def sample(self, rows: Ints, most: int) -> Ints:
        """At most ``most`` of ``rows``, picked and ordered by content and not by position."""


@dataclass(frozen=True)
class Sample:
    """What an annotator is told of a sample, and what the user asked of it."""

    name: str
    species: str
    # A row for each column of the counts, with ``name``, ``symbol``, ``id`` and ``is_gene``.
    features: pd.DataFrame
    counts: Counts
    # (cells,) each one's batch, numbered from 0, and whether it passes QC.
    batches: Ints
    passing: Bools
    batch_correction: str = "auto"
    tissue: str = ""

    @property
    def n_batches(self) -> int:
        return int(self.batches.max()) + 1

    def pick(self, most: int) -> list[Ints]:
        """For each batch, the rows of at most ``most`` cells that pass QC."""
        members = (self.passing & (self.batches == batch) for batch in range(self.n_batches))
        return [self.counts.sample(np.flatnonzero(mask), most) for mask in members]


@dataclass(frozen=True)
class Labels:
    """What an annotator says of some cells. Each array has a row for each cell.

    Ontology ids and broad types follow from ``cell_type``, through the model's card.
    """

    # (cells, classes), as users get them.
    probabilities: Floats
    # The likeliest class, and its chance.
    best_guess: Array
    confidence: Floats
    # Any of the card's types or `UNKNOWN`, and the chance that a type's name is right.
    cell_type: Array
    cell_type_confidence: Floats
    # Blank unless the cell is Unknown.
    unknown_because: Array
    # Cells that fit a type with few genes by nature, such as platelets. QC's own lower limit on
    # genes doesn't hold for them, though one that the user fixed does.
    small_by_nature: Bools | None = None


class Annotator(Protocol):
    @property
    def bundle(self) -> Bundle[Any]:
        """The bundle whose networks it runs."""

    @property
    def manifest(self) -> AnnotatorManifest: ...

    def card(self, plan: Arrays | None = None, unknown_quota: float = 0) -> ModelCard:
        """Its ``methods`` are true of a run with this plan and quota, or of the model alone."""

    def fit(self, sample: Sample, inference: Inference, notes: Notes) -> Arrays:
        """The sample's plan. Raises `InputError` for a sample or option that it can't serve."""

    def two_types(self, plan: Arrays, counts: sparse.csr_array) -> Bools:
        """Which of a chip's sites (sites, features) look like two types at once."""

    def drawer(self, plan: Arrays) -> Drawer:
        """Made once for many shards, so it is the place to prepare tables."""

    def classify(self, drawn: Arrays, inference: Inference) -> Arrays:
        """One shard's evidence: `PROBABILITIES`, and all else that `decide` needs of a cell."""

    def decide(
        self, plan: Arrays, evidence: Arrays, passing: Bools, unknown_quota: float, notes: Notes
    ) -> Labels:
        """Labels for all cells, also those that aren't ``passing`` QC, which a review may admit."""
