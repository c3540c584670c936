"""Gives the droplets of each lane their chance of holding two cells, from RNA and any tags."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cellsight.core.arrays import Floats, Ints
from cellsight.core.notes import Notes
from cellsight.expression.droplets.scores import DoubletModel, can_fit
from cellsight.expression.verdicts import note_unassessed
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_chunks, gene_counts
from cellsight.runs.artifacts.lanes import TWO_SAMPLES, Lane

FEWEST_CELLS = 100
_FEWEST_PASSING = 50
# A larger lane is fitted on this many cells, and all the others are scored by that fit.
MOST_FITTED = 4000
# 10x Genomics' rule for its standard chips, where the counts declare no chemistry.
_DOUBLETS_PER_THOUSAND = 0.008
# A file that the rule would give more than this is several lanes merged, or another platform's.
_MOST_EXPECTED = 0.2
_MOST_IN_A_USUAL_LANE = 25_000


@dataclass(frozen=True)
class DoubletChances:
    """``chances`` (rows,) is NaN where RNA can't assess a droplet. ``lanes`` have their rates."""

    chances: Floats
    lanes: list[Lane]


def expected_rate(n_droplets: int, per_thousand: float | None) -> float:
    return min((per_thousand or _DOUBLETS_PER_THOUSAND) * n_droplets / 1000, _MOST_EXPECTED)


def _share_of_one_sample(samples: "pd.Series[str]") -> float:
    """Return the share of a pool's doublets whose two cells are of one sample."""
    shares = samples[samples != ""].value_counts(normalize=True)
    return float(np.square(shares).sum())


def combined_chances(evidence: Floats, rate: float, two_samples: Floats) -> Floats:
    """Weigh the RNA's ``evidence`` (droplets,), a log likelihood ratio, with that of the tags.

    Before its RNA is seen, a droplet holds cells of ``two_samples`` (droplets,), which is NaN without
    tags, or else two cells of one sample at the ``rate`` of those.
    """
    prior = 1 - (1 - np.nan_to_num(two_samples)) * (1 - rate)
    return np.asarray(special.expit(evidence + special.logit(prior)))


def _evidence(counts: StoredCounts, model: DoubletModel, fitted: Ints, rows: Ints) -> Floats:
    """Return (rows,) for the ascending ``rows``, of which ``fitted`` are some."""
    evidence = np.empty(len(rows))
    evidence[np.searchsorted(rows, fitted)] = model.fitted
    others = np.flatnonzero(~np.isin(rows, fitted))
    for place, chunk in gene_chunks(counts, rows[others]):
        evidence[others[place]] = model.evidence(chunk)
    return evidence


def doublet_chances(
    counts: StoredCounts,
    droplets: pd.DataFrame,
    lanes: list[Lane],
    rate: float | None,
    notes: Notes,
) -> DoubletChances:
    """Score each of ``lanes`` on its own. ``rate`` replaces the expected share of all its doublets.

    ``droplets`` is indexed by rows of ``counts``. It has ``lane``, ``sample``, ``two_samples``,
    ``lineage``, which may be blank, and ``is_sound`` for those that the model may be fitted on.
    """
    chances = np.full(len(counts.obs), np.nan)
    by_name = {lane.name: lane for lane in lanes}
    rates = {}
    causes = set()
    used_types = False
    for name, own in droplets.groupby("lane"):
        lane, rows = by_name[str(name)], own.index.to_numpy()
        if len(rows) < FEWEST_CELLS:
            causes.add(f"fewer than {FEWEST_CELLS} cells")
            continue
        if own["is_sound"].sum() < _FEWEST_PASSING:
            causes.add(f"fewer than {_FEWEST_PASSING} cells pass QC")
            continue
        fitted = counts.sample(rows[own["is_sound"]], MOST_FITTED)
        matrix = gene_counts(counts, fitted)
        if not can_fit(matrix):
            causes.add("too few genes")
            continue
        expected = rate or expected_rate(len(rows), counts.facts.doublets_per_thousand)
        if lane.pool or counts.facts.demultiplexed:
            # The doublets of two samples are known, and aren't among the fitted cells.
            expected *= _share_of_one_sample(own["sample"])
        elif len(rows) > _MOST_IN_A_USUAL_LANE and own["sample"].nunique() > 1:
            notes.warnings.append(
                f"{name} is taken for one lane of {len(rows):,} droplets, more than most lanes hold. "
                "If its samples were captured apart, give --lane-key sample for better doublet calls."
            )
        model = DoubletModel(matrix, own["lineage"].loc[fitted].to_numpy(object), expected)
        evidence = _evidence(counts, model, fitted, rows)
        chances[rows] = combined_chances(evidence, model.rate, own[TWO_SAMPLES].to_numpy(float))
        rates[lane.name] = {"expected": round(expected, 4), "fitted": round(model.rate, 4)}
        by_name[lane.name] = lane.model_copy(
            update={"expected_doublet_rate": expected, "fitted_doublet_rate": model.rate}
        )
        used_types |= model.used_types

    note_unassessed(notes, causes)
    if rates:
        with_types = ", with the cell types as evidence" if used_types else ""
        notes.decisions["expression_doublets"] = f"a classifier on artificial doublets{with_types}"
        notes.decisions["doublet_rates"] = rates
        if any(lane.pool for lane in lanes):
            notes.methods.append(
                "In pooled lanes, each droplet's chance of holding two samples was the prior for "
                "the doublet evidence of its RNA."
            )
    return DoubletChances(chances, list(by_name.values()))
