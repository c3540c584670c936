"""Puts the final rows of a study's members one under another, with their labels as they are."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellsight.core.arrays import Floats
from cellsight.models.annotator.card import ModelCard
from cellsight.runs.artifacts.cells import CELLS, QC_GROUP, USER_COLUMNS
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.lanes import Lanes
from cellsight.runs.artifacts.plan import CARD, LABELS, PROBABILITIES
from cellsight.runs.artifacts.provenance import Provenance, provenance_of, write_members
from cellsight.runs.artifacts.tables import write_table
from cellsight.runs.columns import COLUMN_NAMES
from cellsight.runs.conditions import MEMBER
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import RunOutputs


@dataclass(frozen=True)
class _Part:
    """One member's share of the study. ``cells`` and ``columns`` are indexed alike."""

    cells: pd.DataFrame
    columns: pd.DataFrame
    probabilities: Floats | None
    n_matrix_rows: int
    lanes: Lanes
    provenance: Provenance


def _raised(numbers: "pd.Series[int]", by: int) -> "pd.Series[int]":
    """A negative number stands for none, and stays."""
    return numbers.mask(numbers >= 0, numbers + by)


def _sample_names(rows: pd.DataFrame, lanes: Lanes) -> "pd.Series[str]":
    """A tool's `donor0` of one lane is not that of another, so such names get their lane's."""
    anonymous = [lane.name for lane in lanes.lanes if lane.pool and lane.pool.is_anonymous]
    is_renamed = rows["lane"].isin(anonymous) & (rows["sample"] != "")
    return rows["sample"].mask(is_renamed, rows["lane"] + "-" + rows["sample"])


def _part(name: str, member: FinalRows, first_matrix_row: int, first_qc_group: int) -> _Part:
    assert member.counts is not None, "A study's members have counts"
    is_kept = (member.table["qc"] != "empty_droplet").to_numpy()
    own = member.table[is_kept]
    cells = own.filter(COLUMN_NAMES).assign(
        cell_id=f"{name}:" + own["cell_id"],
        sample=_sample_names(own, member.lanes),
        # Sites of several chips have no one map.
        row=np.nan,
        col=np.nan,
        votes="",
        matrix_row=_raised(own["matrix_row"], first_matrix_row),
        **{MEMBER: name, QC_GROUP: _raised(own[QC_GROUP], first_qc_group)},
    )
    return _Part(
        cells=cells,
        # Only some members may have this column, and it would then hide the others' samples.
        columns=member.columns[is_kept].rename(columns={"sample": "input_sample"}),
        probabilities=None if member.probabilities is None else member.probabilities[is_kept],
        n_matrix_rows=len(member.counts.obs),
        lanes=member.lanes,
        provenance=provenance_of(member.outputs, member.card, member.work),
    )


def _share_a_model(card: ModelCard | None, other: ModelCard | None) -> bool:
    """Two cards of one model may differ in what they say of their own samples."""
    return bool(card and other and (card.classes, card.types) == (other.classes, other.types))


def _write_labels(
    parts: list[_Part], cells: pd.DataFrame, card: ModelCard, work: Workspace
) -> None:
    has_counts = (cells["matrix_row"] >= 0).to_numpy()
    probabilities = np.concatenate([p.probabilities for p in parts if p.probabilities is not None])
    np.save(
        work.out / PROBABILITIES, probabilities if has_counts.all() else probabilities[has_counts]
    )
    write_table(work.out / LABELS, cells.loc[has_counts, ["matrix_row"]])
    (work.out / CARD).write_text(card.model_dump_json(), encoding="utf-8")


def store_merged_cells(members: Mapping[str, RunOutputs], work: Workspace) -> None:
    """The rows refer to the counts as `store_merged_counts` stacks them."""
    parts: list[_Part] = []
    card = None
    n_matrix_rows = n_qc_groups = 0
    for name, outputs in members.items():
        member = FinalRows(outputs, work)
        card = member.card if not parts or _share_a_model(card, member.card) else None
        parts.append(_part(name, member, n_matrix_rows, n_qc_groups))
        n_matrix_rows += parts[-1].n_matrix_rows
        n_qc_groups += len(parts[-1].lanes.qc_groups)

    cells = pd.concat([part.cells for part in parts], ignore_index=True)
    write_table(work.out / CELLS, cells)
    write_table(work.out / USER_COLUMNS, pd.concat([p.columns for p in parts], ignore_index=True))
    Lanes.joined(part.lanes for part in parts).write(work.out)
    write_members(work.out, {name: p.provenance for name, p in zip(members, parts, strict=True)})
    if card:
        _write_labels(parts, cells, card, work)
