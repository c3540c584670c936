"""Decides which droplets held two cells, library by library."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.core.chip.sites import DOUBLET, SINGLET
from cellsight.core.notes import Notes
from cellsight.expression.chips.review import review_priority
from cellsight.expression.droplets.scores import DoubletModel, can_fit
from cellsight.expression.verdicts import note_unassessed
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_chunks, gene_counts

FEWEST_CELLS = 100
_FEWEST_PASSING = 50
# A larger library is fitted on this many cells, and all the others are scored by that fit.
MOST_FITTED = 4000
# 10x Genomics' rule for its standard chips: 0.8% for each 1,000 cells.
_RATE_PER_CELL = 0.008 / 1000
# A file that the rule would give more than this is several lanes merged, or another platform's.
_MOST_EXPECTED = 0.2
# Excluding a real cell can lose a rare type, so a call asks for odds of two to one.
CALLED_ABOVE = 2 / 3
DOUBTFUL_BELOW = 0.75


def expected_rate(n_cells: int) -> float:
    return min(_RATE_PER_CELL * n_cells, _MOST_EXPECTED)


def _score(counts: StoredCounts, model: DoubletModel, fitted: Ints, rows: Ints) -> Floats:
    """(rows,): the chance of a doublet for the ascending ``rows``, of which ``fitted`` are some."""
    chances = np.empty(len(rows))
    chances[np.searchsorted(rows, fitted)] = model.fitted
    others = np.flatnonzero(~np.isin(rows, fitted))
    for place, chunk in gene_chunks(counts, rows[others]):
        chances[others[place]] = model.probabilities(chunk)
    return chances


def doublet_chances(
    counts: StoredCounts,
    cells: pd.DataFrame,
    libraries: Array,
    types: Array,
    rate: float | None,
    notes: Notes,
) -> Floats:
    """(rows,): the chance that each droplet held two cells, or NaN where it can't be assessed.

    ``cells`` has a row for each row of ``counts``. ``libraries`` (rows,) names each one's library,
    and ``types`` (rows,) its cell type, which may be blank. ``rate`` replaces the expected one.
    """
    chances = np.full(len(cells), np.nan)
    passes = (cells["qc"] == PASS).to_numpy()
    droplets = np.flatnonzero((cells["n_genes"] > 0) & ~cells["is_empty"])
    rates = {}
    causes = set()
    used_types = False
    for name, members in pd.Series(droplets).groupby(libraries[droplets]):
        rows = members.to_numpy()
        if len(rows) < FEWEST_CELLS:
            causes.add(f"fewer than {FEWEST_CELLS} cells")
            continue
        if passes[rows].sum() < _FEWEST_PASSING:
            causes.add(f"fewer than {_FEWEST_PASSING} cells pass QC")
            continue
        fitted = counts.sample(rows[passes[rows]], MOST_FITTED)
        matrix = gene_counts(counts, fitted)
        if not can_fit(matrix):
            causes.add("too few genes")
            continue
        expected = rate or expected_rate(len(rows))
        model = DoubletModel(matrix, types[fitted], expected)
        chances[rows] = _score(counts, model, fitted, rows)
        rates[str(name)] = {"expected": round(expected, 4), "fitted": round(model.rate, 4)}
        used_types |= model.used_types

    note_unassessed(notes, causes)
    if rates:
        with_types = ", with the cell types as evidence" if used_types else ""
        notes.decisions["expression_doublets"] = f"a classifier on artificial doublets{with_types}"
        notes.decisions["doublet_rates"] = rates
    return chances


def with_doublet_calls(cells: pd.DataFrame, chances: Floats) -> pd.DataFrame:
    """``cells`` with the verdicts that follow from ``chances`` (rows,).

    A row without a chance stays as it is, and one that is a doublet already only gets its score.
    """
    cells = cells.assign(doublet_score=chances)
    scored = cells[np.isfinite(chances) & (cells["occupancy"] != DOUBLET)]
    chance = chances[scored.index]
    is_doublet = chance > CALLED_ABOVE
    confidence = np.where(is_doublet, chance, 1 - chance)
    passed = (scored["qc"] == PASS).to_numpy()
    # A cell that fails anyway needs no second look.
    doubtful = passed & (confidence < DOUBTFUL_BELOW)
    doubts = np.where(is_doublet, "doubtful doublet", "possible doublet")
    qc_of_doublet = np.where(passed, "doublet", "doublet;" + scored["qc"])

    cells.loc[scored.index, "occupancy"] = np.where(is_doublet, DOUBLET, SINGLET)
    cells.loc[scored.index, "occupancy_confidence"] = confidence
    cells.loc[scored.index, "qc"] = np.where(is_doublet, qc_of_doublet, scored["qc"])
    cells.loc[scored.index[doubtful], "needs_review"] = doubts[doubtful]
    cells["review_priority"] = review_priority(
        cells["occupancy"].to_numpy(), cells["occupancy_confidence"].to_numpy()
    )
    return cells
