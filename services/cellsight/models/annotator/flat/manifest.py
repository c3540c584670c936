"""The manifest of a flat annotator."""

from typing import Literal

from pydantic import ConfigDict, JsonValue, PositiveFloat, PositiveInt

from cellsight.models.annotator.manifest import AnnotatorManifest
from cellsight.models.annotator.novelty import MisfitConstants


class Constants(MisfitConstants):
    """What a bundle's network and thresholds were fitted with.

    Bundles of format 1 don't state them, and these defaults are what they assume. Changing a default
    would change those bundles' labels.
    """

    # The counts that a cell is scaled to over the model's genes.
    depth: PositiveFloat = 3000.0

    # The `auto` correction. A deeper cell weighs no more in the gains than one with these counts.
    gain_rounds: int = 2
    most_counts_in_gains: int = 2000
    components: int = 20
    neighbours: int = 15
    # The power of a cell's own probabilities beside its neighbours', and the floor under theirs.
    own_weight: float = 0.3
    neighbour_floor: float = 0.01


class FlatManifest(AnnotatorManifest):
    """The network maps uint8 images (n, side, side) to logits (n, classes)."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["flat"] = "flat"
    side: PositiveInt
    ontology_ids: dict[str, str]
    preprocessing: dict[str, JsonValue]
    temperature: PositiveFloat
    least_confidence: float
    most_misfit: float
    constants: Constants = Constants()
    markers: dict[str, list[str]]
    activation_markers: dict[str, list[str]]
