"""From the joined rows to each one's occupancy, QC and reasons for review."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools
from cellsight.core.chip.sites import DOUBLET, MISSING, SINGLET, UNREADABLE
from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits, adapt_limits
from cellsight.expression.chips.review import review_priority
from cellsight.expression.quality import count_faults, join_reasons
from cellsight.expression.verdicts import Verdicts
from cellsight.runs.artifacts.cells import PASS, QC_GROUP, UNASSIGNED
from cellsight.runs.artifacts.lanes import QcGroup

# Well above what healthy cells of most tissues have. It only raises a warning.
_DYING_MITO_PERCENT = 25


def _only(values: "pd.Series[str]") -> str:
    return str(values.iloc[0]) if (values == values.iloc[0]).all() else ""


def _has_counts(cells: pd.DataFrame) -> "pd.Series[bool]":
    return (cells["n_genes"] > 0) & ~cells["is_empty"]


def fit_groups(
    cells: pd.DataFrame, groups: "pd.Series[str]", verdicts: Verdicts, fixed: Limits
) -> list[QcGroup]:
    """Fit limits to each of ``groups``, in their order, on the rows that seem to hold one cell.

    Droplets without a sample are often debris, so they are judged by their lane's other cells.
    """
    is_typical = _has_counts(cells) & ~np.isin(verdicts.occupancy, [MISSING, DOUBLET])
    is_typical &= cells["sample"] != ""
    has_mito = cells["pct_mito"].notna().any()
    table = cells[["n_genes", "pct_mito", "sample", "lane"]].assign(is_typical=is_typical)
    fitted = []
    for name, own in table.groupby(groups, sort=False):
        peers = table[table["lane"].isin(own["lane"])] if (own["sample"] == "").all() else own
        limits = adapt_limits(peers[peers["is_typical"]], fixed)
        if not has_mito:
            limits = replace(limits, max_mito=None)
        lane, sample = _only(own["lane"]), _only(own["sample"])
        fitted.append(QcGroup(name=str(name), lane=lane, sample=sample, limits=limits))
    return fitted


def find_faults(
    cells: pd.DataFrame, groups: list[QcGroup], fixed: Limits, notes: Notes
) -> dict[str, Bools]:
    """Say what is wrong with each row's counts, by the limits of its ``qc_group``."""
    metrics = cells.loc[_has_counts(cells), ["n_genes", "pct_mito", QC_GROUP]]
    faults = {name: np.zeros(len(cells), bool) for name in count_faults(metrics[:0], fixed)}
    if fixed.max_mito is not None and len(metrics) and metrics["pct_mito"].isna().all():
        notes.warnings.append(
            "The counts have no mitochondrial genes, so --max-mito excludes nothing."
        )
    limits_by_name = {}
    for number, rows in metrics.groupby(QC_GROUP).indices.items():
        group, own = groups[int(str(number))], metrics.iloc[rows]
        limits_by_name[group.name] = vars(group.limits)
        for name, found in count_faults(own, group.limits).items():
            faults[name][own.index] = found
        if (own["pct_mito"] > _DYING_MITO_PERCENT).mean() > 0.5:
            notes.warnings.append(
                f"Most cells of {group.name} are over {_DYING_MITO_PERCENT}% mitochondrial: "
                "they may be dying."
            )
    notes.decisions["qc_limits"] = dict(sorted(limits_by_name.items()))
    return faults


def _occupancy_faults(cells: pd.DataFrame, verdicts: Verdicts) -> dict[str, Bools]:
    """Find the reasons to fail that are about what a row held, and not about its counts."""
    is_empty = cells["is_empty"].to_numpy()
    is_in_matrix = (cells["matrix_row"] >= 0).to_numpy()
    has_counts = (cells["n_counts"] > 0).to_numpy()
    held = np.where(verdicts.binding & ~is_empty, verdicts.occupancy, SINGLET)
    return {
        "missing": held == MISSING,
        "doublet": held == DOUBLET,
        # A site that can't be seen is judged by its counts, if it has any.
        "unreadable": (held == UNREADABLE) & ~is_in_matrix,
        UNASSIGNED: (cells["sample"] == "").to_numpy() & (held != DOUBLET),
        "control": cells["is_control"].to_numpy(),
        "empty_droplet": is_empty,
        "no_counts": is_in_matrix.any() & ~has_counts & ~is_empty,
    }


def _reasons_for_review(cells: pd.DataFrame, verdicts: Verdicts) -> Array:
    """List those from joining the picture and the counts, and then the verdicts' own."""
    first: Array = cells["doubts"].to_numpy(object)
    if not verdicts.doubts:
        return first
    second = join_reasons(verdicts.doubts, "")
    return np.where((first != "") & (second != ""), first + ";" + second, first + second)


def conclude(
    cells: pd.DataFrame, verdicts: Verdicts, faults: dict[str, Bools], notes: Notes
) -> pd.DataFrame:
    """Return ``cells`` with their occupancy, QC and reasons for review, given the counts' ``faults``."""
    is_empty = cells["is_empty"].to_numpy()
    occupancy = np.where(is_empty, MISSING, verdicts.occupancy)
    qc = join_reasons(_occupancy_faults(cells, verdicts) | faults, PASS)
    n_passing = (qc == PASS).sum()
    n_rows = (~is_empty).sum()
    if (cells["matrix_row"] >= 0).any() and n_passing < n_rows / 2:
        notes.warnings.append(f"Only {n_passing:,} of {n_rows:,} cells pass QC.")
    return cells.drop(columns=["doubts", "is_control"]).assign(
        doublet_score=verdicts.doublet_score,
        occupancy=occupancy,
        occupancy_confidence=verdicts.confidence,
        review_priority=review_priority(occupancy, verdicts.confidence),
        qc=qc,
        needs_review=_reasons_for_review(cells, verdicts),
    )
