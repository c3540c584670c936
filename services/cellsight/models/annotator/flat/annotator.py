"""The annotator protocol for bundles of format 1."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Bools, Ints
from cellsight.core.inference import Inference
from cellsight.core.notes import Notes
from cellsight.models.annotator.card import CellType, ModelCard, broad_type_of
from cellsight.models.annotator.coverage import match_sample, refuse_tissue, require_genes
from cellsight.models.annotator.flat import labels, mixtures
from cellsight.models.annotator.flat.adaptation import corrected_values, smooth
from cellsight.models.annotator.flat.fitting import FlatFit, fit_sample
from cellsight.models.annotator.flat.gene_model import GeneModel
from cellsight.models.annotator.flat.manifest import FlatManifest
from cellsight.models.annotator.flat.network import Network
from cellsight.models.annotator.novelty import ProfileFit, profile_fitter
from cellsight.models.annotator.protocol import (
    IMAGES,
    PROBABILITIES,
    Arrays,
    Drawer,
    Labels,
    Sample,
)
from cellsight.models.annotator.storage import from_arrays, to_arrays
from cellsight.models.annotator.unknown import quota_sentence
from cellsight.models.format import Bundle, open_bundle

_NEIGHBOURS = "neighbours"
_CORRECTIONS = {
    "auto": " after class-aware per-gene gain correction, with probabilities smoothed over neighbours",
    "cca": " after CCA anchor correction towards the reference",
    "harmony": " after Harmony correction towards the reference",
    "combat": " after ComBat correction towards the reference",
}


@dataclass(frozen=True)
class FlatAnnotator:
    bundle: Bundle[FlatManifest]
    model: GeneModel

    @property
    def manifest(self) -> FlatManifest:
        return self.bundle.manifest

    def card(self, plan: Arrays | None = None, unknown_quota: float = 0) -> ModelCard:
        manifest = self.manifest
        types = [
            CellType(
                name=name,
                ontology_id=manifest.ontology_ids.get(name, ""),
                broad_type=broad_type_of(name, manifest.ontology_ids.get(name, "")),
                markers=manifest.markers[name],
                learned_from="cells",
            )
            for name in manifest.classes
        ]
        pixels = dict(zip(self.model.model_names, self.model.arrays.pixel.tolist(), strict=True))
        fitted = from_arrays(FlatFit, plan) if plan else None
        correction = _CORRECTIONS.get(fitted.method, "") if fitted else ""
        rule = "Cells that fitted no type, or lay between types, were left Unknown."
        return ModelCard.of(
            manifest,
            types=types,
            marker_pixels={gene: pixels[gene] for kind in types for gene in kind.markers},
            methods="Cell types were assigned by a network over DeepInsight gene images, after "
            f"scDeepInsight (model {manifest.name}){correction}. "
            + (quota_sentence(unknown_quota) if unknown_quota else rule),
        )

    def fit(self, sample: Sample, inference: Inference, notes: Notes) -> Arrays:
        refuse_tissue(sample, self.manifest)
        network = Network(self.bundle, self.model, inference)
        model_genes = self.model.arrays.model_genes
        gene_of = match_sample(sample, self.manifest, self.model.genes, notes, model_genes)
        measured = self.model.measured(gene_of)
        names = self.model.model_names
        require_genes(sample, self.manifest, names, measured, network.balanced_accuracy, notes)
        return to_arrays(fit_sample(sample, gene_of, network, notes))

    def two_types(self, plan: Arrays, counts: sparse.csr_array) -> Bools:
        gene_of = from_arrays(FlatFit, plan).gene_of
        return mixtures.two_types(counts, gene_of, self.model.arrays, self.manifest.constants)

    def drawer(self, plan: Arrays) -> Drawer:
        model = self.model
        fitted = from_arrays(FlatFit, plan)
        fit_profiles = profile_fitter(fitted.gene_of, model.arrays, self.manifest.constants)

        def draw(counts: sparse.csr_array, batches: Ints) -> Arrays:
            cells = model.cells(counts, fitted.gene_of)
            values = np.empty(cells.counts.shape, np.float32)
            for batch in np.unique(batches):
                # A slice spares the usual sample, of one batch, a copy.
                members = slice(None) if len(fitted.corrections) == 1 else batches == batch
                values[members] = corrected_values(fitted.corrections[batch], model, cells[members])
            drawn = {IMAGES: model.draw(values, cells.measured), **fit_profiles(counts)._asdict()}
            if fitted.landmarks and len(values):
                drawn[_NEIGHBOURS] = fitted.landmarks.around(values)
            return drawn

        return draw

    def classify(self, drawn: Arrays, inference: Inference) -> Arrays:
        probabilities = Network(self.bundle, self.model, inference).classify(drawn[IMAGES])
        if _NEIGHBOURS in drawn:
            probabilities = smooth(probabilities, drawn[_NEIGHBOURS], self.manifest.constants)
        return {PROBABILITIES: probabilities, **{name: drawn[name] for name in ProfileFit._fields}}

    def decide(
        self, plan: Arrays, evidence: Arrays, passing: Bools, unknown_quota: float, notes: Notes
    ) -> Labels:
        fit = ProfileFit(*(evidence[name] for name in ProfileFit._fields))
        probabilities = evidence[PROBABILITIES]
        return labels.decide(probabilities, fit, passing, self.manifest, unknown_quota, notes)


def load(folder: Path) -> FlatAnnotator:
    bundle = open_bundle(folder, FlatManifest)
    manifest = bundle.manifest
    return FlatAnnotator(bundle, GeneModel.load(folder, manifest.side, manifest.constants.depth))
