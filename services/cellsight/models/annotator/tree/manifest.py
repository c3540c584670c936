"""The manifest of an annotator that labels on a tree."""

from typing import Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    field_validator,
)
from scipy import special

from cellsight.core import type_tree
from cellsight.core.arrays import Floats
from cellsight.models.annotator import card
from cellsight.models.annotator.drawing import DEPTH
from cellsight.models.annotator.manifest import AnnotatorManifest
from cellsight.models.annotator.novelty import MisfitConstants
from cellsight.models.annotator.tree.taxonomy import Taxonomy

# Beyond odds of this many nats, a network's certainty says nothing more.
_MOST_LOG_ODDS = 8
# Some bundles state these under `misfit` too, where nothing reads them.
_UNUSED_IN_MISFIT = frozenset(
    [
        "depth",
        "gain_rounds",
        "most_counts_in_gains",
        "components",
        "neighbours",
        "own_weight",
        "neighbour_floor",
    ]
)


class Constants(BaseModel):
    """What a bundle labels with. Each bundle states them, so a new default changes no old labels.

    Those that aren't a policy were chosen in the atlases' cross-validation by study.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    # The counts that a cell is scaled to over the drawn genes.
    depth: PositiveFloat = DEPTH
    # A type is named when it has this probability. Lower gives finer names, and more wrong ones.
    sure: float = Field(0.92, gt=0.5, le=1)
    # A cell's neighbours can't take it out of a type that it has this probability of by itself.
    sure_alone: float = Field(0.92, gt=0.5, le=1)
    # Nor can they name it for a type that it has less than this probability of by itself.
    least_alone: float = Field(0.0, ge=0, le=0.5)
    # The prior odds of a type that isn't found in the sample's tissue, beside one that is.
    foreign_tissue_odds: float = 0.05
    # The prior odds of an untaught type, beside those that the network was trained with.
    untaught_odds: PositiveFloat = 1.0
    # A cell whose misfit is above this fits no type. A deeper cell is allowed the noise of one with
    # these counts, since depth doesn't average a platform's effects away.
    most_misfit: float = 0.55
    most_counts_in_misfit: int = 500
    # Surprise follows the platform far more than shortfall does.
    misfit: MisfitConstants = MisfitConstants(surprise_weight=0.25, most_platform_surprise=1.5)
    # A misfit counts only if the network gives untaught lineages this much. A network that learned none
    # has no say, and this is zero.
    least_untaught: float = 0.0
    # A cell doesn't get a leaf's name if its neighbourhood's `unlikeness` to that leaf is above this.
    most_unlikeness: float | None = None

    # The `auto` correction. A deeper cell weighs no more in the gains than one with these counts.
    gain_rounds: int = 2
    most_counts_in_gains: int = 1000
    largest_gain: float = 10.0
    components: int = 20
    neighbours: int = 15
    # The power of a cell's own probabilities beside its neighbours', and the floor under theirs.
    own_weight: float = 0.5
    neighbour_floor: float = 0.005

    @field_validator("misfit", mode="before")
    @classmethod
    def _without_unused(cls, stated: Any) -> Any:
        if not isinstance(stated, dict):
            return stated
        return {name: value for name, value in stated.items() if name not in _UNUSED_IN_MISFIT}


def log_odds(probability: Floats) -> Floats:
    least = special.expit(-_MOST_LOG_ODDS)
    return np.asarray(special.logit(np.clip(probability, least, 1 - least)))


class Calibration(BaseModel):
    """From a name's probability to the chance that it is right: a line in log odds (Platt 1999)."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    slope: PositiveFloat = 1.0
    offset: float = 0.0

    def chance(self, probability: Floats) -> Floats:
        """Never above ``probability``: held-out cells are easier than the next study's."""
        on_line = special.expit(self.slope * log_odds(probability) + self.offset)
        return np.asarray(np.minimum(on_line, probability), np.float32)


class TreeType(card.CellType):
    # Where it is found. None listed means anywhere.
    tissues: list[str] = Field(default_factory=list)
    # Whether its cells have few genes by nature, as platelets do.
    small_by_nature: bool = False


def taxonomy_of(types: list[TreeType], classes: list[str], open_types: list[str]) -> Taxonomy:
    nodes = (
        type_tree.CellType(t.name, t.ontology_id, t.parent, t.broad_type, tuple(t.tissues))
        for t in types
    )
    return Taxonomy(type_tree.TypeTree(nodes), classes, open_types)


class TreeManifest(AnnotatorManifest):
    """The network maps uint8 images (cells, side, side) to logits for `Taxonomy.outputs`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["tree"] = "tree"
    side: PositiveInt
    preprocessing: dict[str, JsonValue]
    # Every node of the tree, each after its parent.
    types: list[TreeType]
    open_types: list[str]
    # What --tissue may be: the tissues that the model learned from.
    tissues: list[str] = Field(default_factory=list)
    # Whether it is known to have no malignant type, which its runs then say where it matters.
    healthy_types_only: bool = False
    constants: Constants = Constants()
    # For cells that are named alone, and for those that are named with their neighbours.
    calibration: Calibration = Calibration()
    calibration_with_neighbours: Calibration = Calibration()
    # By Grad-CAM, the paper's method.
    activation_markers: dict[str, list[str]] = Field(default_factory=dict)

    @property
    def ontology_ids(self) -> dict[str, str]:
        return {kind.name: kind.ontology_id for kind in self.types if kind.ontology_id}
