"""Fits a sample's batch correction on an order-independent sample of its cells."""

from dataclasses import dataclass

import numpy as np

from cellsight.core.arrays import Ints
from cellsight.core.notes import Notes
from cellsight.models.annotator.correction import Correction
from cellsight.models.annotator.drawing import Cells
from cellsight.models.annotator.flat.adaptation import (
    Landmarks,
    corrected_values,
    fit_gains,
    fit_landmarks,
)
from cellsight.models.annotator.flat.network import Network
from cellsight.models.annotator.protocol import Sample
from cellsight.models.annotator.published import FEWEST_CELLS, fit_published, note_batches

# These bound the time that fitting takes. `auto` runs the network three times on each cell.
_MOST_CELLS = 5000
_MOST_FOR_LARGE_NETWORKS = 400
_REFERENCE_CELLS = 3000


@dataclass(frozen=True)
class FlatFit:
    """The plan of a flat annotator for one sample."""

    # (features,) each one's row among the reference's genes, or -1.
    gene_of: Ints
    # One for each batch.
    corrections: list[Correction]
    landmarks: Landmarks | None = None
    # The correction that was fitted, which may be less than was asked for.
    method: str = "none"


def _fit_batch(method: str, cells: Cells, network: Network) -> Correction:
    model = network.model
    if len(cells) < FEWEST_CELLS:
        return Correction()
    if method == "auto":
        profiles = model.arrays.profiles[:, model.arrays.model_genes]
        return fit_gains(cells, profiles, network.predict, network.bundle.manifest.constants)
    reference, _ = model.pseudo_cells(_REFERENCE_CELLS, cells.measured)
    return fit_published(method, model.normalise(reference), model.normalise(cells), cells.measured)


def _cells_of_batches(sample: Sample, gene_of: Ints, network: Network) -> list[Cells]:
    slow = sample.batch_correction == "auto" and network.bundle.manifest.large_network
    in_all = _MOST_FOR_LARGE_NETWORKS if slow else _MOST_CELLS
    picked = sample.pick(max(in_all // sample.n_batches, 6 * FEWEST_CELLS))
    cells = network.model.cells(sample.counts.rows(np.concatenate(picked)), gene_of)
    ends = np.cumsum([len(rows) for rows in picked])
    return [cells[end - len(rows) : end] for rows, end in zip(picked, ends, strict=True)]


def fit_sample(sample: Sample, gene_of: Ints, network: Network, notes: Notes) -> FlatFit:
    """One correction for each batch, from the cells that pass QC."""
    method = sample.batch_correction
    notes.decisions["batch_correction"] = method
    uncorrected = FlatFit(gene_of, [Correction()] * sample.n_batches)
    if method == "none":
        return uncorrected
    if sample.passing.sum() < FEWEST_CELLS:
        notes.decisions["batch_correction"] = f"none: fewer than {FEWEST_CELLS} cells pass QC"
        return uncorrected

    batches = _cells_of_batches(sample, gene_of, network)
    corrections = [_fit_batch(method, cells, network) for cells in batches]
    note_batches(batches, notes)
    if method != "auto":
        return FlatFit(gene_of, corrections, method=method)

    model = network.model
    measured = model.measured(gene_of)
    pairs = zip(corrections, batches, strict=True)
    values = np.vstack([corrected_values(correction, model, cells) for correction, cells in pairs])
    probabilities = network.classify(model.draw(values, measured))
    landmarks = fit_landmarks(values, measured, probabilities, network.bundle.manifest.constants)
    return FlatFit(gene_of, corrections, landmarks, method)
