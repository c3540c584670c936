"""Refuses a sample that a model can't label: another species, or too few of its genes."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Ints
from cellsight.core.errors import InputError, examples
from cellsight.core.gene_match import match_by_route
from cellsight.core.notes import Notes
from cellsight.models.annotator.manifest import AnnotatorManifest
from cellsight.models.annotator.protocol import Sample

# Shares of a model's accuracy. They are a policy and weren't fitted: losing a tenth deserves a
# warning, and losing three tenths a refusal.
_REFUSE_BELOW = 0.7
_WARN_BELOW = 0.9
# With this share of its genes, a model isn't put to the test.
_SURELY_ENOUGH = 0.9


class UnservedSampleError(InputError):
    """The sample is sound, but this model can't label it. A run without types would succeed."""


def require_species(sample_name: str, species: str, manifest: AnnotatorManifest) -> None:
    if species != manifest.species and "unknown" not in (species, manifest.species):
        raise UnservedSampleError(
            sample_name,
            f"has {species} genes, and the model '{manifest.name}' is for {manifest.species} cells",
            "Train a model for this species with `cellsight train annotator`, or use --annotator none",
        )


def refuse_tissue(sample: Sample, manifest: AnnotatorManifest) -> None:
    """For a model that doesn't know where its types are found."""
    if sample.tissue:
        raise InputError(
            f"--tissue {sample.tissue}",
            f"means nothing to the model '{manifest.name}', whose types have no tissues",
            "Leave it out, or use --annotator atlas",
        )


def match_sample(
    sample: Sample,
    manifest: AnnotatorManifest,
    genes: pd.DataFrame,
    notes: Notes,
    model_genes: Ints | None = None,
) -> Ints:
    """For each of a sample's features, its row in ``genes`` or -1. Notes how they were found.

    ``model_genes`` are the rows that the network sees, where it doesn't see all.
    """
    match = match_by_route(sample.features, genes, manifest.species)
    among = None if model_genes is None else np.isin(np.arange(len(genes)), model_genes)
    notes.decisions["genes_matched_by"] = match.counts_by_route(among)
    return match.gene_of


def require_some_genes(
    sample: Sample,
    manifest: AnnotatorManifest,
    gene_names: Sequence[str],
    measured: Bools,
    notes: Notes,
) -> None:
    """Note how many of a model's ``gene_names`` are ``measured``, and refuse a sample with none."""
    notes.decisions["model_genes_found"] = int(measured.sum())
    notes.decisions["model_genes"] = len(measured)
    notes.decisions["share_of_model_genes"] = round(float(measured.mean()), 3)
    if not measured.any():
        raise UnservedSampleError(
            sample.name,
            f"has none of the genes of the model '{manifest.name}': it names genes like "
            f"{examples(sample.features['name'])}, and the model like {examples(gene_names)}",
            "Name the genes by their symbols or Ensembl ids",
        )


def require_genes(
    sample: Sample,
    manifest: AnnotatorManifest,
    gene_names: Sequence[str],
    measured: Bools,
    accuracy_on: Callable[[Bools], float],
    notes: Notes,
) -> None:
    """Note how many of a model's genes a sample has, and refuse it if they are too few.

    ``measured`` (genes,) marks them among ``gene_names``. ``accuracy_on`` scores the model, given
    such a mask, on cells that stand in for its reference.
    """
    require_some_genes(sample, manifest, gene_names, measured, notes)
    if measured.mean() >= _SURELY_ENOUGH:
        return
    with_all_genes = accuracy_on(np.ones_like(measured))
    kept = min(accuracy_on(measured) / max(with_all_genes, 1e-9), 1)
    notes.decisions["accuracy_kept_on_these_genes"] = round(kept, 3)
    cause = (
        f"has {measured.sum():,} of the {len(measured):,} genes of the model '{manifest.name}', "
        f"on which it keeps {kept:.0%} of its accuracy on reference profiles"
    )
    if kept < _REFUSE_BELOW:
        remedy = "Give the counts of all genes, or train a model on these ones"
        raise UnservedSampleError(sample.name, cause, remedy)
    if kept < _WARN_BELOW:
        notes.warnings.append(f"{sample.name} {cause}. Expect close types to be confused.")
