"""What a row's shares of human and mouse counts say about it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools
from cellsight.core.chip.sites import DOUBLET
from cellsight.core.genes import MIXED
from cellsight.core.notes import Notes
from cellsight.expression.verdicts import Verdicts
from cellsight.models.annotator.protocol import Sample
from cellsight.runs.artifacts.counts import SPECIES_SHARES, StoredCounts

# Macosko et al. 2015 took a droplet for one species' if over this much of it was.
_PURE_PERCENT = 90
# With fewer counts, one or two stray molecules would make a droplet mixed.
_FEWEST_COUNTS = 100


def with_species_shares(cells: pd.DataFrame, counts: StoredCounts | None) -> pd.DataFrame:
    """``cells`` with ``pct_human`` and ``pct_mouse``, if the counts are against both genomes."""
    if counts is None or not set(SPECIES_SHARES.values()) <= set(counts.obs):
        return cells
    shares = counts.obs[list(SPECIES_SHARES.values())].reindex(cells["matrix_row"])
    return cells.join(shares.set_axis(cells.index))


def pure_species(table: pd.DataFrame) -> Array:
    """For each row of a table that has the shares, its one species, or a blank if it has two."""
    species = np.full(len(table), "", dtype=object)
    for name, share in SPECIES_SHARES.items():
        species[(table[share] > _PURE_PERCENT).to_numpy()] = name
    return species


def _has_shares(cells: pd.DataFrame) -> bool:
    return set(SPECIES_SHARES.values()) <= set(cells)


def call_mixed_doublets(cells: pd.DataFrame, verdicts: Verdicts, notes: Notes) -> None:
    """A droplet of two species held two cells, whatever else is known of it."""
    if not _has_shares(cells):
        return
    species = pure_species(cells)
    mixed = (species == "") & (cells["n_counts"] >= _FEWEST_COUNTS).to_numpy()
    verdicts.occupancy[mixed] = DOUBLET
    verdicts.confidence[mixed] = 1
    verdicts.binding[mixed] = True
    n_pure = {name: int((species == name).sum()) for name in SPECIES_SHARES}
    notes.decisions["species_mix"] = {**n_pure, "mixed": int(mixed.sum())}


def species_faults(cells: pd.DataFrame, counts: StoredCounts | None) -> dict[str, Bools]:
    """Where one genome was chosen, the cells of the other, whose few counts are stray RNA."""
    if counts is None or not _has_shares(cells):
        return {}
    counted = set(counts.genes.loc[counts.genes["is_gene"], "species"])
    species = pure_species(cells)
    return {"other_species": (species != "") & ~np.isin(species, list(counted))}


def species_to_label(sample: Sample, counts: StoredCounts) -> str:
    """The sample's species. For human and mouse together, that of most cells."""
    if sample.species != MIXED or not _has_shares(counts.obs):
        return sample.species
    species = pure_species(counts.obs)
    return max(SPECIES_SHARES, key=lambda name: int((species == name).sum()))


def for_one_species(
    sample: Sample, species: str, counts: StoredCounts, notes: Notes
) -> tuple[Sample, Bools]:
    """What a model for ``species`` may see of the sample, and which cells it may label."""
    if not _has_shares(counts.obs) or species not in SPECIES_SHARES:
        return sample, np.ones(len(counts.obs), bool)
    is_of_another = ~np.isin(pure_species(counts.obs), [species, ""])
    if sample.species != MIXED:
        return sample, ~is_of_another
    [other] = set(SPECIES_SHARES) - {species}
    if is_of_another.any():
        notes.warnings.append(
            f"{sample.name} has human and mouse genes, and only its {species} cells are labelled. For "
            f"its {is_of_another.sum():,} {other} cells, run it with --layer {other} and a model for them."
        )
    is_gene = sample.features["is_gene"] & (sample.features["species"] == species)
    features = sample.features.assign(is_gene=is_gene)
    passing = sample.passing & ~is_of_another
    return replace(sample, species=species, features=features, passing=passing), ~is_of_another
