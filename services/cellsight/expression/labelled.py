"""Lays the annotator's labels over the assessed cells."""

import pandas as pd

from cellsight.core.arrays import Ints
from cellsight.core.chip.sites import SINGLET
from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits
from cellsight.expression.chips.review import TWO_TYPES
from cellsight.expression.type_limits import qc_by_type
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.cells import NO_QC_GROUP, PASS, QC_GROUP
from cellsight.runs.columns import with_blanks


def _doubts(cells: pd.DataFrame, two_types: Ints) -> "pd.Series[str]":
    """Return ``needs_review``, with a reason added for unreviewed singlets that look like two types."""
    mixed = cells["matrix_row"].isin(two_types)
    mixed &= (cells["occupancy"] == SINGLET) & (cells["reviewed_by"] == "")
    doubts = cells["needs_review"].copy()
    doubts[mixed] = (doubts[mixed] + f";{TWO_TYPES}").str.lstrip(";")
    return doubts


def labelled(
    cells: pd.DataFrame,
    labels: pd.DataFrame,
    two_types: Ints,
    card: ModelCard,
    fixed: Limits,
    notes: Notes,
) -> pd.DataFrame:
    """Return ``cells`` with their types. ``labels`` and ``two_types`` name rows of the count matrix.

    Their QC allows for their types, but for the limits that the user ``fixed``.
    """
    own = labels.set_index("matrix_row").reindex(cells["matrix_row"]).set_axis(cells.index)
    is_settled = (cells[QC_GROUP] == NO_QC_GROUP).all()
    qc = cells["qc"] if is_settled else qc_by_type(cells, own, card, fixed, notes)
    named = (qc == PASS) & own["best_guess"].notna()
    cell_type = own["cell_type"].where(named, "")
    return with_blanks(cells).assign(
        qc=qc,
        needs_review=_doubts(cells, two_types),
        best_guess=own["best_guess"].fillna(""),
        confidence=own["confidence"].astype(float),
        cell_type=cell_type,
        cell_ontology_id=cell_type.map(card.ontology_ids).astype(object).fillna(""),
        cell_type_confidence=own["cell_type_confidence"].astype(float).where(named),
        broad_type=cell_type.map({**card.broad_types, UNKNOWN: UNKNOWN, "": ""}),
        unknown_because=own["unknown_because"].where(named, ""),
    )
