"""Prepares a sample for a CellTypist model: its gene match and, if asked for, ComBat."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.core.errors import InputError
from cellsight.core.genes import gene_table
from cellsight.core.notes import Notes
from cellsight.models.annotator.celltypist.bundle import CellTypistManifest, LinearModel
from cellsight.models.annotator.combat import fit_combat
from cellsight.models.annotator.coverage import match_sample, refuse_tissue, require_some_genes
from cellsight.models.annotator.protocol import Sample

# Limits on `share_of_weight`, from two blood samples cut to 15 lists of genes under three published
# models: under 0.3 about half of the labels changed, and over 0.7 never more than a fifth.
_REFUSE_BELOW = 1 / 3
_WARN_BELOW = 0.7
# A batch's means and spreads are taken from this many of its cells.
_FEWEST_CELLS = 50
_MOST_CELLS = 2000


@dataclass(frozen=True)
class Matching:
    # (features,) each one's place among the model's genes or -1, and whether it is a gene at all.
    gene_of: Ints
    is_gene: Bools
    n_genes: int


@dataclass(frozen=True)
class CellTypistFit:
    """The plan of a CellTypist model for one sample."""

    matching: Matching
    # (genes,) which of the model's genes the sample has.
    measured: Bools
    # (batches, genes) A log-normalised value is multiplied by the gain, and the offset is added.
    gain: Floats
    offset: Floats

    @property
    def is_corrected(self) -> bool:
        return bool((self.gain != 1).any() or self.offset.any())


def _of_model_genes(counts: sparse.csr_array, matching: Matching) -> sparse.csr_array:
    """Renumbering the stored values takes under half the time of SciPy's ways to pick columns."""
    genes = matching.gene_of.take(counts.indices)
    kept = np.flatnonzero(genes >= 0)
    starts = np.searchsorted(kept, counts.indptr).astype(genes.dtype)
    shape = counts.shape[0], matching.n_genes
    renumbered = sparse.csr_array((counts.data.take(kept), genes.take(kept), starts), shape)
    # The product adds up the features of one gene, without the sorting of `sum_duplicates`.
    return renumbered @ sparse.eye_array(matching.n_genes, dtype=np.float32, format="csr")


def log_normalised(counts: sparse.csr_array, matching: Matching, depth: float) -> sparse.csr_array:
    """(cells, model genes) from counts (cells, features). A cell's total is over all of its genes."""
    totals = counts @ matching.is_gene.astype(np.float32)
    values = _of_model_genes(counts, matching)
    factor = depth / np.maximum(totals, 1e-9)
    values.data = np.log1p(values.data * np.repeat(factor, np.diff(values.indptr)))
    return values


def share_of_weight(model: LinearModel, measured: Bools) -> float:
    """The part of a class's weight that lies on the ``measured`` genes, averaged over classes.

    A gene weighs what its mean expression adds to a score. Most of a model's genes are rarely
    expressed, and files that leave those out lose little.
    """
    weights = np.abs(model.coefficients * model.reference_mean / model.scale)
    return float(np.mean(weights @ measured / np.maximum(weights.sum(axis=1), 1e-30)))


def _require_weight(
    sample: Sample, model: LinearModel, name: str, measured: Bools, notes: Notes
) -> None:
    share = share_of_weight(model, measured)
    notes.decisions["share_of_model_weight"] = round(share, 3)
    cause = (
        f"has {measured.sum():,} of the {len(measured):,} genes of the model '{name}', "
        f"which carry {share:.0%} of its weight"
    )
    if share < _REFUSE_BELOW:
        remedy = "Give the counts of all genes, or use --annotator atlas"
        raise InputError(sample.name, cause, remedy)
    if share < _WARN_BELOW:
        notes.warnings.append(f"{sample.name} {cause}. Expect close types to be confused.")


def _fit_combat(
    sample: Sample, plan: CellTypistFit, model: LinearModel, depth: float, notes: Notes
) -> None:
    """Fills in the plan's gains and offsets."""
    # ComBat needs only the reference's mean and spread, which these two rows have.
    reference = np.array([model.reference_mean - model.scale, model.reference_mean + model.scale])
    picked = sample.pick(_MOST_CELLS)
    for batch, rows in enumerate(picked):
        if len(rows) < _FEWEST_CELLS:
            continue
        values = log_normalised(sample.counts.rows(rows), plan.matching, depth).toarray()
        correction = fit_combat(reference, values, plan.measured)
        if correction.scale is not None and correction.offset is not None:
            plan.gain[batch] = correction.scale
            plan.offset[batch] = correction.offset
    n_small = sum(len(rows) < _FEWEST_CELLS for rows in picked)
    if n_small < len(picked):
        notes.decisions["batch_correction"] = "combat"
    if n_small:
        notes.warnings.append(
            f"{n_small} batches have under {_FEWEST_CELLS} cells and weren't corrected."
        )


def fit_sample(
    sample: Sample, model: LinearModel, manifest: CellTypistManifest, notes: Notes
) -> CellTypistFit:
    refuse_tissue(sample, manifest)
    if sample.batch_correction not in ("auto", "none", "combat"):
        raise InputError(
            f"--batch-correction {sample.batch_correction}",
            "needs a reference's cells, and a CellTypist model has only their mean and spread",
            "Use combat, or leave it out to get CellTypist's own labels",
        )
    gene_of = match_sample(sample, manifest, gene_table(model.genes), notes)
    measured = np.isin(np.arange(len(model.genes)), gene_of)
    require_some_genes(sample, manifest, model.genes, measured, notes)
    _require_weight(sample, model, manifest.name, measured, notes)

    is_gene = sample.features["is_gene"].to_numpy(bool)
    shape = sample.n_batches, len(model.genes)
    matching = Matching(gene_of.astype(np.int32), is_gene, len(model.genes))
    plan = CellTypistFit(matching, measured, gain=np.ones(shape), offset=np.zeros(shape))
    notes.decisions["batch_correction"] = "none"
    if sample.batch_correction == "combat":
        _fit_combat(sample, plan, model, manifest.depth, notes)
    return plan
