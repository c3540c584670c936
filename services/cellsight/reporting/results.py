"""The table of results, with the columns of the public contract."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Floats, Ints
from cellsight.core.chip.sites import SINGLET
from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.reporting.type_limits import qc_by_type
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.columns import with_blanks


def _doubts(cells: pd.DataFrame, two_types: Ints) -> "pd.Series[str]":
    """``needs_review``, with a reason added for unreviewed singlets that look like two types."""
    mixed = cells["matrix_row"].isin(two_types)
    mixed &= (cells["occupancy"] == SINGLET) & (cells["reviewed_by"] == "")
    doubts = cells["needs_review"].copy()
    doubts[mixed] = (doubts[mixed] + ";two types' markers").str.lstrip(";")
    return doubts


def labelled(
    cells: pd.DataFrame,
    labels: pd.DataFrame,
    two_types: Ints,
    card: ModelCard,
    fixed: Limits,
    notes: Notes,
) -> pd.DataFrame:
    """``cells`` with their types. ``labels`` and ``two_types`` name rows of the count matrix.

    Their QC allows for their types, but for the limits that the user ``fixed``.
    """
    own = labels.set_index("matrix_row").reindex(cells["matrix_row"]).set_axis(cells.index)
    qc = qc_by_type(cells, own, card, fixed, notes)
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


def row_probabilities(cells: pd.DataFrame, labels: pd.DataFrame, probabilities: Floats) -> Floats:
    """(rows, classes) for each row of the results, and NaN where it has none."""
    place = pd.Index(labels["matrix_row"]).get_indexer(pd.Index(cells["matrix_row"]))
    if np.array_equal(place, np.arange(len(probabilities))):
        # The usual case, in which a million cells are spared a copy.
        return probabilities
    values = np.full((len(place), probabilities.shape[1]), np.nan, np.float32)
    values[place >= 0] = probabilities[place[place >= 0]]
    return values
