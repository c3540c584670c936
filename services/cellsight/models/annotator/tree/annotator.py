"""The annotator protocol for a DeepInsight network that labels on a tree."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints, Pixels
from cellsight.core.errors import InputError
from cellsight.core.inference import Inference
from cellsight.core.notes import Notes
from cellsight.models.annotator.card import CellType, ModelCard
from cellsight.models.annotator.coverage import match_sample, refuse_tissue, require_genes
from cellsight.models.annotator.novelty import ProfileFit
from cellsight.models.annotator.protocol import (
    IMAGES,
    PROBABILITIES,
    Arrays,
    Drawer,
    Labels,
    Sample,
)
from cellsight.models.annotator.storage import from_arrays, to_arrays
from cellsight.models.annotator.tree import labels, profile_fit
from cellsight.models.annotator.tree.fitting import TreeFit, fit_sample
from cellsight.models.annotator.tree.gene_image import GeneImage
from cellsight.models.annotator.tree.manifest import TreeManifest, taxonomy_of
from cellsight.models.annotator.tree.methods import methods_text
from cellsight.models.annotator.tree.naming import Namer
from cellsight.models.annotator.tree.network import Network
from cellsight.models.annotator.tree.taxonomy import Taxonomy
from cellsight.models.format import Bundle, open_bundle

_OPEN_PROBABILITIES = "open_probabilities"
_NEIGHBOURHOOD = "neighbourhood"
# How many stand-in cells test a sample's genes, in batches of the network.
_COVERAGE_BATCHES = 2


@dataclass(frozen=True)
class TreeAnnotator:
    bundle: Bundle[TreeManifest]
    image: GeneImage
    taxonomy: Taxonomy

    @property
    def manifest(self) -> TreeManifest:
        return self.bundle.manifest

    def _network(self, inference: Inference) -> Network:
        def logits(images: Pixels) -> Floats:
            return inference.run(self.bundle, self.manifest.networks[0], images)[0]

        return Network(self.image, self.taxonomy, logits)

    def card(self, plan: Arrays | None = None, unknown_quota: float = 0) -> ModelCard:
        manifest = self.manifest
        on_card = set(CellType.model_fields)
        pixels = dict(zip(self.image.drawn_names, self.image.arrays.pixel.tolist(), strict=True))
        fitted = from_arrays(TreeFit, plan) if plan else None
        return ModelCard.of(
            manifest,
            types=[CellType(**kind.model_dump(include=on_card)) for kind in manifest.types],
            marker_pixels={gene: pixels[gene] for kind in manifest.types for gene in kind.markers},
            methods=methods_text(manifest, fitted, unknown_quota),
        )

    def _require_tissue(self, sample: Sample) -> None:
        manifest = self.manifest
        if not manifest.tissues:
            refuse_tissue(sample, manifest)
        if sample.tissue and sample.tissue not in manifest.tissues:
            raise InputError(
                f"--tissue {sample.tissue}",
                f"is not a tissue that the model '{manifest.name}' has learned",
                f"Leave it out, or choose from {', '.join(manifest.tissues)}",
            )

    def fit(self, sample: Sample, inference: Inference, notes: Notes) -> Arrays:
        manifest = self.manifest
        image = self.image
        self._require_tissue(sample)
        network = self._network(inference)
        gene_of = match_sample(sample, manifest, image.genes, notes, np.arange(image.n_drawn))
        n_cells = max(_COVERAGE_BATCHES * manifest.batch_size, 4 * len(manifest.classes))
        accuracy_on = partial(network.top_level_accuracy, n_cells=n_cells)
        measured = image.measured(gene_of)
        require_genes(sample, manifest, image.drawn_names, measured, accuracy_on, notes)
        return to_arrays(fit_sample(sample, gene_of, network, manifest, notes))

    def two_types(self, plan: Arrays, counts: sparse.csr_array) -> Bools:
        cells = self.image.cells(counts, from_arrays(TreeFit, plan).gene_of)
        return profile_fit.two_types(cells, self.image, self.manifest.constants)

    def drawer(self, plan: Arrays) -> Drawer:
        image = self.image
        fitted = from_arrays(TreeFit, plan)
        fit_profiles = profile_fit.fitter(image, fitted.gene_of, self.manifest.constants)

        def draw(counts: sparse.csr_array, batches: Ints) -> Arrays:
            cells = image.cells(counts, fitted.gene_of)
            values = image.normalise(cells)
            for batch in np.unique(batches) if fitted.corrections else ():
                members = batches == batch
                values[members] = fitted.corrections[batch].moved(values[members])
            around = fitted.neighbourhoods
            return {
                IMAGES: image.draw(values, cells.measured),
                **fit_profiles(counts, cells)._asdict(),
                _NEIGHBOURHOOD: around.nearest_to(values) if around else np.zeros_like(batches),
            }

        return draw

    def classify(self, drawn: Arrays, inference: Inference) -> Arrays:
        probabilities = self._network(inference).classify(drawn[IMAGES])
        of_classes, of_open_types = np.split(probabilities, [len(self.taxonomy.classes)], axis=1)
        return {
            PROBABILITIES: np.ascontiguousarray(of_classes),
            _OPEN_PROBABILITIES: np.ascontiguousarray(of_open_types),
            **{name: drawn[name] for name in (_NEIGHBOURHOOD, *ProfileFit._fields)},
        }

    def decide(
        self, plan: Arrays, evidence: Arrays, passing: Bools, unknown_quota: float, notes: Notes
    ) -> Labels:
        fitted = from_arrays(TreeFit, plan)
        namer = Namer(self.taxonomy, self.manifest.constants, fitted.tissue)
        known = labels.Evidence(
            of_classes=evidence[PROBABILITIES],
            of_open_types=evidence[_OPEN_PROBABILITIES],
            fit=ProfileFit._make(evidence[name] for name in ProfileFit._fields),
            neighbourhood=evidence[_NEIGHBOURHOOD],
        )
        return labels.decide(known, fitted, namer, self.manifest, passing, unknown_quota, notes)


def load(folder: Path) -> TreeAnnotator:
    bundle = open_bundle(folder, TreeManifest)
    manifest = bundle.manifest
    image = GeneImage.load(folder, manifest.side, manifest.constants.depth)
    taxonomy = taxonomy_of(manifest.types, manifest.classes, manifest.open_types)
    return TreeAnnotator(bundle, image, taxonomy)
