"""The annotator protocol for CellTypist models, with CellTypist's own arithmetic.

CellTypist scales every gene of every cell, which makes a sparse matrix dense. But all cells share
the scaled value of a zero count. So a cell's scores are those of a cell with no counts, its
baseline, plus the weights of what its expressed genes add, and only that excess is stored.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse, special

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.core.inference import Inference
from cellsight.core.notes import Notes
from cellsight.models.annotator.card import CellType, ModelCard, broad_type_of
from cellsight.models.annotator.celltypist.bundle import NETWORK, CellTypistManifest, LinearModel
from cellsight.models.annotator.celltypist.fitting import CellTypistFit, fit_sample, log_normalised
from cellsight.models.annotator.protocol import PROBABILITIES, Arrays, Drawer, Labels, Sample
from cellsight.models.annotator.storage import from_arrays, to_arrays
from cellsight.models.annotator.unknown import least_confident, likeliest_class, quota_sentence
from cellsight.models.format import Bundle, open_bundle

CAVEATS = (
    "A CellTypist model's scores are not calibrated: a confidence of 0.9 is not a 90% chance of "
    "being right, and a cell's scores don't sum to one.",
    "It can't know a type that it never saw. Such a cell gets one of the model's own types, often "
    "with a high score, and is never called Unknown.",
)
# The dense input is made for this many cells at a time.
_CELLS_AT_ONCE = 1024


@dataclass(frozen=True)
class CellTypistAnnotator:
    bundle: Bundle[CellTypistManifest]
    model: LinearModel

    @property
    def manifest(self) -> CellTypistManifest:
        return self.bundle.manifest

    def card(self, plan: Arrays | None = None, unknown_quota: float = 0) -> ModelCard:
        manifest = self.manifest
        types = [
            CellType(
                name=name,
                ontology_id=manifest.ontology_ids.get(name, ""),
                broad_type=broad_type_of(name, manifest.ontology_ids.get(name, "")),
                markers=manifest.markers[name],
            )
            for name in manifest.classes
        ]
        fitted = from_arrays(CellTypistFit, plan) if plan else None
        corrected = fitted and fitted.is_corrected
        correction = " after ComBat correction towards its reference" if corrected else ""
        quota = f" {quota_sentence(unknown_quota)}" if unknown_quota else ""
        return ModelCard.of(
            manifest,
            types=types,
            calibrated=False,
            methods=f"Cell types were assigned by the CellTypist model {manifest.name}{correction}, "
            f"as each cell's best match and without majority voting.{quota}",
            caveats=CAVEATS,
        )

    def fit(self, sample: Sample, inference: Inference, notes: Notes) -> Arrays:
        return to_arrays(fit_sample(sample, self.model, self.manifest, notes))

    def two_types(self, plan: Arrays, counts: sparse.csr_array) -> Bools:
        """It has no profiles to tell by."""
        return np.zeros(counts.shape[0], bool)

    def drawer(self, plan: Arrays) -> Drawer:
        model = self.model
        fitted = from_arrays(CellTypistFit, plan)
        limit = self.manifest.most_scaled
        # (batches, genes) A value is corrected and scaled by one multiplication and one addition.
        slope = (fitted.gain / model.scale).astype(np.float32)
        at_zero = (fitted.offset - model.mean) / model.scale
        room = np.maximum(limit - at_zero, 0).astype(np.float32)
        # A gene that the sample lacks is left out, which is not the same as a count of zero.
        empty_cell = np.minimum(at_zero, limit) * fitted.measured
        baseline = (empty_cell @ model.coefficients.T + model.intercepts).astype(np.float32)
        gene_number = np.min_scalar_type(len(model.genes))

        def draw(counts: sparse.csr_array, batches: Ints) -> Arrays:
            values = log_normalised(counts, fitted.matching, self.manifest.depth)
            n_expressed = np.diff(values.indptr)
            place = np.repeat(batches * len(model.genes), n_expressed) + values.indices
            return {
                "excess": np.minimum(values.data * slope.take(place), room.take(place)),
                "genes": values.indices.astype(gene_number),
                "n_expressed": n_expressed,
                "baseline": baseline[batches],
            }

        return draw

    def scores(self, drawn: Arrays, inference: Inference) -> Floats:
        """CellTypist's decision scores (cells, classes)."""
        scores: Floats = drawn["baseline"].copy()
        starts = np.append(0, np.cumsum(drawn["n_expressed"]))
        shape = len(scores), len(self.model.genes)
        excess = sparse.csr_array((drawn["excess"], drawn["genes"], starts), shape)
        for start in range(0, len(scores), _CELLS_AT_ONCE):
            block = slice(start, start + _CELLS_AT_ONCE)
            (logits,) = inference.run(self.bundle, NETWORK, excess[block].toarray())
            scores[block] += logits
        return scores

    def classify(self, drawn: Arrays, inference: Inference) -> Arrays:
        scores = self.scores(drawn, inference)
        # High scores all round to a probability of one, so the best is taken before that.
        return {PROBABILITIES: special.expit(scores), "best": scores.argmax(axis=1)}

    def decide(
        self, plan: Arrays, evidence: Arrays, passing: Bools, unknown_quota: float, notes: Notes
    ) -> Labels:
        probabilities = evidence[PROBABILITIES]
        confidence = probabilities.max(axis=1)
        # Under one half is where CellTypist's `prob match` mode says Unassigned.
        n_unassigned = np.count_nonzero(confidence[passing] < 0.5)
        if 2 * n_unassigned > passing.sum():
            notes.warnings.append(
                f"{n_unassigned / passing.sum():.0%} of the cells score under 0.5 for every type of "
                f"the model '{self.manifest.name}', which names them all the same. Check that it is "
                "a model of this tissue."
            )
        unknown_because = least_confident(confidence, passing, unknown_quota)
        return likeliest_class(
            probabilities, evidence["best"], self.manifest.classes, unknown_because
        )


def load(folder: Path) -> CellTypistAnnotator:
    return CellTypistAnnotator(open_bundle(folder, CellTypistManifest), LinearModel.load(folder))
