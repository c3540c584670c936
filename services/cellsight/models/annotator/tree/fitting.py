"""Fits what a sample's cells are labelled with, on an order-independent sample of them."""

from dataclasses import dataclass

import numpy as np

from cellsight.core.arrays import Ints
from cellsight.core.notes import Notes
from cellsight.models.annotator.correction import Correction
from cellsight.models.annotator.drawing import Cells
from cellsight.models.annotator.protocol import Sample
from cellsight.models.annotator.published import FEWEST_CELLS, fit_published, note_batches
from cellsight.models.annotator.tree.adaptation import Neighbourhoods, fit_neighbourhoods
from cellsight.models.annotator.tree.gene_image import GeneImage
from cellsight.models.annotator.tree.manifest import TreeManifest
from cellsight.models.annotator.tree.network import Network

# These bound the time that fitting takes. `auto` runs the network three times on each cell.
_MOST_CELLS = 3000
MOST_FOR_LARGE_NETWORKS = 400
_REFERENCE_CELLS = 3000


@dataclass(frozen=True)
class TreeFit:
    """The plan of a tree annotator for one sample."""

    # (features,) each one's row among the model's genes, or -1.
    gene_of: Ints
    tissue: str
    # One for each batch under a published correction, and else none.
    corrections: list[Correction]
    neighbourhoods: Neighbourhoods | None = None
    # The correction that was fitted, which may be less than was asked for.
    method: str = "none"


def _cells_of_batches(sample: Sample, gene_of: Ints, image: GeneImage, most: int) -> list[Cells]:
    picked = sample.pick(max(most // sample.n_batches, 2 * FEWEST_CELLS))
    cells = image.cells(sample.counts.rows(np.concatenate(picked)), gene_of)
    rows = np.split(np.arange(len(cells)), np.cumsum([len(part) for part in picked])[:-1])
    return [cells[part] for part in rows]


def fit_sample(
    sample: Sample, gene_of: Ints, network: Network, manifest: TreeManifest, notes: Notes
) -> TreeFit:
    method = sample.batch_correction
    image = network.image
    uncorrected = TreeFit(gene_of, sample.tissue, [])
    notes.decisions["batch_correction"] = method
    if method == "none":
        return uncorrected
    if sample.passing.sum() < FEWEST_CELLS:
        notes.decisions["batch_correction"] = f"none: fewer than {FEWEST_CELLS} cells pass QC"
        return uncorrected

    slow = method == "auto" and manifest.large_network
    batches = _cells_of_batches(
        sample, gene_of, image, MOST_FOR_LARGE_NETWORKS if slow else _MOST_CELLS
    )
    note_batches(batches, notes)
    if method == "auto":
        large = [cells for cells in batches if len(cells) >= FEWEST_CELLS]
        around = fit_neighbourhoods(large, network, manifest.constants) if large else None
        return TreeFit(gene_of, sample.tissue, [], around, method) if around else uncorrected
    measured = image.measured(gene_of)
    reference = image.normalise(image.stand_ins(_REFERENCE_CELLS, measured)[0])
    corrections = [fit_published(method, reference, image.normalise(c), measured) for c in batches]
    return TreeFit(gene_of, sample.tissue, corrections, method=method)
