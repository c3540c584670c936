"""A bundle of bundles, of which a sample's species picks one: what `atlas` and `pbmc` are.

Each member lies in a folder of the selection, whose manifest lists their files and networks as its
own. So a selection is pinned, pushed and served like any other bundle.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from pydantic import ConfigDict
from scipy import sparse

from cellsight.core.arrays import Array, Bools
from cellsight.core.errors import InputError
from cellsight.core.inference import Inference, Networks
from cellsight.core.notes import Notes
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.manifest import AnnotatorManifest
from cellsight.models.annotator.protocol import Annotator, Arrays, Drawer, Labels, Sample
from cellsight.models.format import Bundle, FileName


class SelectionManifest(AnnotatorManifest):
    """Its classes and broader types are those of all its members."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["selection"] = "selection"
    # Each species' folder.
    members: dict[str, FileName]
    # The one tissue that it is for, if any.
    tissue: str = ""

    def member_for(self, species: str) -> str:
        """For a species that it lacks, the first, so that the sample is refused in the usual way."""
        return self.members.get(species) or next(iter(self.members.values()))


@dataclass(frozen=True)
class _AsSelection:
    """Runs a member's networks under the selection's name, which is the one that is served."""

    inference: Inference
    selection: Networks

    def run(self, bundle: Networks, network: str, rows: Array) -> list[Array]:
        return self.inference.run(self.selection, f"{bundle.folder.name}/{network}", rows)


@dataclass(frozen=True)
class Selected:
    """One member, under the selection's name."""

    bundle: Bundle[SelectionManifest]
    member: Annotator
    species: str

    @cached_property
    def manifest(self) -> AnnotatorManifest:
        selection = self.bundle.manifest
        species = self.species if self.species in selection.members else selection.species
        return self.member.manifest.model_copy(update={"name": selection.name, "species": species})

    def card(self, plan: Arrays | None = None, unknown_quota: float = 0) -> ModelCard:
        card = self.member.card(plan, unknown_quota)
        return card.model_copy(update={"name": self.manifest.name})

    def fit(self, sample: Sample, inference: Inference, notes: Notes) -> Arrays:
        tissue = self.bundle.manifest.tissue
        if tissue and sample.tissue not in ("", tissue):
            cause = f"doesn't suit the model '{self.manifest.name}', which is for {tissue}"
            raise InputError(f"--tissue {sample.tissue}", cause, "Use --annotator atlas")
        sample = replace(sample, tissue=tissue or sample.tissue)
        return self.member.fit(sample, _AsSelection(inference, self.bundle), notes)

    def two_types(self, plan: Arrays, counts: sparse.csr_array) -> Bools:
        return self.member.two_types(plan, counts)

    def drawer(self, plan: Arrays) -> Drawer:
        return self.member.drawer(plan)

    def classify(self, drawn: Arrays, inference: Inference) -> Arrays:
        return self.member.classify(drawn, _AsSelection(inference, self.bundle))

    def decide(
        self, plan: Arrays, evidence: Arrays, passing: Bools, unknown_quota: float, notes: Notes
    ) -> Labels:
        return self.member.decide(plan, evidence, passing, unknown_quota, notes)
