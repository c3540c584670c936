"""Turns the tables that 0.1.0 and 0.2.0 stored into today's."""

import numpy as np
import pandas as pd

from cellsight.core.qc_limits import Limits
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.cells import HIGH_MITO, LOW_GENES, NO_QC_GROUP, PASS, QC_GROUP

_RENAMED = {"library": "matrix_row"}
_FEWEST_TO_FIT = 20
_MADS = 3 * 1.4826
_MITO_LIMIT_RANGE = 15.0, 80.0


def upgraded_labels(labels: pd.DataFrame) -> pd.DataFrame:
    labels = labels.rename(columns=_RENAMED)
    if "cell_type" in labels:
        return labels
    # The first release stored only the reason why a cell is Unknown.
    named = labels["unknown"] == ""
    return labels.assign(
        cell_type=labels["best_guess"].where(named, UNKNOWN),
        cell_type_confidence=labels["confidence"].where(named),
        unknown_because=labels["unknown"],
        small_by_nature=False,
    )


def upgraded_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Both releases took each sample for a lane."""
    return cells.rename(columns=_RENAMED).assign(lane=cells["sample"])


def labels_by_row(cells: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """``labels`` on the index of ``cells``. Both are upgraded."""
    return labels.set_index("matrix_row").reindex(cells["matrix_row"]).set_axis(cells.index)


def _mito_limit(percents: "pd.Series[float]") -> float:
    """The limit that 0.2.0 fitted to a lineage, or zero where it had too few cells."""
    if len(percents) < _FEWEST_TO_FIT:
        return 0.0
    median = percents.median()
    limit = median + _MADS * (percents - median).abs().median()
    return round(float(np.clip(limit, *_MITO_LIMIT_RANGE)), 1)


def _usual_mito(cells: pd.DataFrame, labels: pd.DataFrame, card: ModelCard) -> "pd.Series[bool]":
    lineage = labels["best_guess"].map(card.broad_types)
    is_sure = labels["cell_type"].map(card.broad_types) == lineage
    percents = cells["pct_mito"][cells["qc"].isin([PASS, HIGH_MITO]) & lineage.notna()]
    limits = percents.groupby([cells[QC_GROUP], lineage]).transform(_mito_limit)
    return is_sure & (cells["pct_mito"] <= limits.reindex(cells.index))


def passed_for_their_type(
    cells: pd.DataFrame, labels: pd.DataFrame, card: ModelCard, fixed: Limits
) -> "pd.Series[bool]":
    """The cells that 0.2.0 let pass each time that it wrote their results. ``labels`` are by row."""
    passed = pd.Series(data=False, index=cells.index)
    if fixed.min_genes is None:
        passed |= (cells["qc"] == LOW_GENES) & labels["small_by_nature"].eq(True)
    if fixed.max_mito is None and QC_GROUP in cells and (cells["qc"] == HIGH_MITO).any():
        passed |= (cells["qc"] == HIGH_MITO) & _usual_mito(cells, labels, card)
    return passed


def with_settled_qc(cells: pd.DataFrame, passed: "pd.Series[bool]") -> pd.DataFrame:
    """A review must leave the other rows as they are, whatever today's rules would say of them."""
    return cells.assign(qc=cells["qc"].mask(passed, PASS), **{QC_GROUP: NO_QC_GROUP})
