"""What the manifests of all kinds of annotator share."""

from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeInt

from cellsight.models.format import Manifest

# The files of a bundle that draws gene images, beside its network.
GENES = "genes.json"
ARRAYS = "arrays.safetensors"


class AnnotatorManifest(Manifest):
    """It reads any annotator's manifest. Each kind's own subclass forbids unknown fields again."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    kind: Literal["annotator"] = "annotator"
    # Which kind of annotator it is. Bundle format 1 had only one, and doesn't say.
    method: str = "flat"
    species: str
    # Of its gene images, in pixels. Zero for a model that draws none.
    side: NonNegativeInt = 0
    # The names that it can give besides its classes: the nodes above them.
    broader_types: list[str] = Field(default_factory=list)
