"""From the joined rows to each one's occupancy, QC and reasons for review."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools
from cellsight.core.chip.sites import DOUBLET, MISSING, SINGLET, UNREADABLE
from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits, adapt_limits
from cellsight.expression.chips.review import review_priority
from cellsight.expression.quality import join_reasons, library_faults
from cellsight.expression.verdicts import Verdicts
from cellsight.runs.artifacts.cells import PASS

# Well above what healthy cells of most tissues have. It only raises a warning.
_DYING_MITO_PERCENT = 25


def find_faults(
    cells: pd.DataFrame, groups: "pd.Series[str]", verdicts: Verdicts, fixed: Limits, notes: Notes
) -> dict[str, Bools]:
    """What is wrong with each library itself, by limits fitted to its own sample in ``groups``."""
    has_counts = (cells["n_genes"] > 0).to_numpy() & ~cells["is_empty"].to_numpy()
    typical = has_counts & ~np.isin(verdicts.occupancy, [MISSING, DOUBLET])
    faults = {name: np.zeros(len(cells), bool) for name in library_faults(cells[:0], fixed)}
    notes.decisions["qc_limits"] = {}
    has_mito = cells["pct_mito"].notna().any()
    if fixed.max_mito is not None and has_counts.any() and not has_mito:
        notes.warnings.append(
            "The counts have no mitochondrial genes, so --max-mito excludes nothing."
        )
    for sample, rows in cells[has_counts].groupby(groups).groups.items():
        own = cells.loc[rows, ["n_genes", "pct_mito"]]
        limits = adapt_limits(own[typical[rows]], fixed)
        if not has_mito:
            limits = replace(limits, max_mito=None)
        notes.decisions["qc_limits"][sample] = vars(limits)
        for name, found in library_faults(own, limits).items():
            faults[name][rows] = found
        if (own["pct_mito"] > _DYING_MITO_PERCENT).mean() > 0.5:
            notes.warnings.append(
                f"Most libraries of {sample} are over {_DYING_MITO_PERCENT}% mitochondrial: "
                "cells may be dying."
            )
    return faults


def _occupancy_faults(cells: pd.DataFrame, verdicts: Verdicts) -> dict[str, Bools]:
    """The reasons to fail that are about what a row held, and not about its library's quality."""
    is_empty = cells["is_empty"].to_numpy()
    has_library = (cells["matrix_row"] >= 0).to_numpy()
    has_counts = (cells["n_counts"] > 0).to_numpy()
    held = np.where(verdicts.binding & ~is_empty, verdicts.occupancy, SINGLET)
    return {
        "missing": held == MISSING,
        "doublet": held == DOUBLET,
        # A site that can't be seen is judged by its library, if there is one.
        "unreadable": (held == UNREADABLE) & ~has_library,
        "control": cells["is_control"].to_numpy(),
        "empty_droplet": is_empty,
        "no_counts": has_library.any() & ~has_counts & ~is_empty,
    }


def _reasons_for_review(cells: pd.DataFrame, verdicts: Verdicts) -> Array:
    """Those from joining the picture and the counts, and then the verdicts' own."""
    first: Array = cells["doubts"].to_numpy(object)
    if not verdicts.doubts:
        return first
    second = join_reasons(verdicts.doubts, "")
    return np.where((first != "") & (second != ""), first + ";" + second, first + second)


def conclude(
    cells: pd.DataFrame, verdicts: Verdicts, faults: dict[str, Bools], notes: Notes
) -> pd.DataFrame:
    """``cells`` with their occupancy, QC and reasons for review. ``faults`` are the libraries' own."""
    is_empty = cells["is_empty"].to_numpy()
    occupancy = np.where(is_empty, MISSING, verdicts.occupancy)
    qc = join_reasons(_occupancy_faults(cells, verdicts) | faults, PASS)
    n_passing = (qc == PASS).sum()
    n_libraries = (~is_empty).sum()
    if (cells["matrix_row"] >= 0).any() and n_passing < n_libraries / 2:
        notes.warnings.append(f"Only {n_passing:,} of {n_libraries:,} libraries pass QC.")
    return cells.drop(columns=["doubts", "is_control"]).assign(
        doublet_score=verdicts.doublet_score,
        occupancy=occupancy,
        occupancy_confidence=verdicts.confidence,
        review_priority=review_priority(occupancy, verdicts.confidence),
        qc=qc,
        needs_review=_reasons_for_review(cells, verdicts),
    )
