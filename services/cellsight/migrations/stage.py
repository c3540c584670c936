"""The task that upgrades the stage outputs of 0.1.0 and 0.2.0. It copies no counts."""

import json
import shutil

import pandas as pd

from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits
from cellsight.migrations import tables
from cellsight.migrations.cards import recovered_card
from cellsight.runs.artifacts.cells import CELLS
from cellsight.runs.artifacts.counts import FACTS, OBS, POSITION, CountFacts
from cellsight.runs.artifacts.final import card_of
from cellsight.runs.artifacts.plan import CARD, LABELS, read_labels
from cellsight.runs.artifacts.tables import column_titles, read_table, write_table
from cellsight.runs.record_notes import PASSED_FOR_TYPE
from cellsight.runs.workspace import NOTES, Workspace
from cellsight.v1.tasks_pb2 import UpgradeOutputs


def _upgrade_counts(task: UpgradeOutputs, work: Workspace) -> None:
    obs = work.file(task.inputs.counts, "libraries.table")
    shutil.copyfile(obs, work.out / f"counts.{OBS}")
    decisions = work.notes_of(task.inputs.counts).decisions
    # The first release kept empty droplets among the cells, where they are counted already.
    are_apart = POSITION in column_titles(obs)
    facts = CountFacts(
        name=decisions["name"],
        species=decisions["species"],
        is_counts=decisions.get("is_counts", True),
        umis=decisions["umis"],
        n_empty_droplets=decisions["empty_droplets"] if are_apart else 0,
    )
    (work.out / f"counts.{FACTS}").write_text(facts.model_dump_json(), encoding="utf-8")


def _upgrade_labels(
    task: UpgradeOutputs, work: Workspace, cells: pd.DataFrame, quality: Notes
) -> "pd.Series[bool]":
    """Returns which of ``cells`` passed QC only for being of their type."""
    labels = tables.upgraded_labels(read_labels(work.folder(task.inputs.labels)))
    write_table(work.out / f"labels.{LABELS}", labels)
    card = card_of(task.inputs, work) or recovered_card(task, work)
    (work.out / f"labels.{CARD}").write_text(card.model_dump_json(), encoding="utf-8")

    fixed = Limits(work.options.min_genes, work.options.max_genes, work.options.max_mito)
    by_row = tables.labels_by_row(cells, labels)
    passed = tables.passed_for_their_type(cells, by_row, card, fixed)
    if passed.any():
        lineages = by_row["cell_type"][passed].map(card.broad_types)
        quality.decisions[PASSED_FOR_TYPE] = lineages.value_counts().to_dict()
    return passed


def _quality_notes(task: UpgradeOutputs, work: Workspace, cells: pd.DataFrame) -> Notes:
    notes = work.notes_of(task.inputs.cells)
    decisions = notes.decisions
    notes.not_assessed += decisions.pop("not_assessed", [])
    is_described = "doublet_rates" in decisions or "picture_and_counts" in decisions
    if "expression_doublets" in decisions and not is_described and (cells["occupancy"] != "").any():
        notes.methods.append(f"Doublets from expression: {decisions['expression_doublets']}.")
    return notes


def upgrade_outputs(task: UpgradeOutputs, work: Workspace) -> None:
    cells = tables.upgraded_cells(read_table(work.file(task.inputs.cells, CELLS)))
    quality = _quality_notes(task, work, cells)
    if task.inputs.HasField("counts"):
        _upgrade_counts(task, work)
    passed = pd.Series(data=False, index=cells.index)
    if task.inputs.HasField("labels"):
        passed = _upgrade_labels(task, work, cells, quality)
    write_table(work.out / f"cells.{CELLS}", tables.with_settled_qc(cells, passed))
    (work.out / f"cells.{NOTES}").write_text(json.dumps(vars(quality)), encoding="utf-8")
