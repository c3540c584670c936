"""The outputs of a run's other stages, put together for reporting."""

import time
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cellsight.core.notes import Notes
from cellsight.core.qc_limits import Limits
from cellsight.models.annotator.card import ModelCard
from cellsight.reporting import results
from cellsight.reporting.corrections import corrected
from cellsight.reporting.files import write_json
from cellsight.reporting.record import run_record
from cellsight.runs import outputs
from cellsight.runs.artifacts.cells import CELLS, USER_COLUMNS
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.plan import PROBABILITIES, TWO_TYPES, read_card, read_labels
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.columns import with_blanks
from cellsight.runs.identity import subjects_of
from cellsight.runs.manifest import DetectorCard
from cellsight.runs.record_notes import OF_MEMBERS, SHARED_CARD
from cellsight.runs.reviews import FORMAT_VERSION as REVIEW_FORMAT
from cellsight.runs.reviews import Decision, Reviews, parse_reviews, rows_digest
from cellsight.runs.task_options import options_of
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import WriteResults

# The heading in run.json of each stage output's notes.
_HEADINGS = {
    "sites": "picture",
    "counts": "counts",
    "cells": "quality",
    "plan": "genes",
    "labels": "labels",
}


def _stage_notes(task: WriteResults, work: Workspace) -> dict[str, Notes]:
    """By their headings, for the stages that the run has."""
    notes = {}
    for field, heading in _HEADINGS.items():
        # A group's counts and cells are the outputs of one task.
        repeated = field == "cells" and bool(task.spec.members)
        if getattr(task, field).key and not repeated:
            notes[heading] = work.notes_of(getattr(task, field))
    return notes


class Results:
    """The upstream stages' outputs, put together.

    Reporting opens no model and no input, so that a review needs neither.
    """

    def __init__(self, task: WriteResults, work: Workspace) -> None:
        self.task = task
        self.work = work
        self.started = time.perf_counter()
        cells = read_table(work.file(task.cells, CELLS))
        self.columns = read_table(work.file(task.cells, USER_COLUMNS)).reindex(cells.index)
        self.counts = StoredCounts(work.folder(task.counts)) if task.HasField("counts") else None
        self.card = read_card(work.folder(task.labels)) if task.HasField("labels") else None
        self.obsm: dict[str, Any] = {}
        self._stage_notes = _stage_notes(task, work)
        table = self._labelled(cells, self.card) if self.card else with_blanks(cells)
        if task.spec.members:
            # A sample of the first release has no lineages, and each of its types is its own.
            lineages = table["broad_type"].mask(table["broad_type"] == "", table["cell_type"])
            table = table.assign(broad_type=lineages)
        self.table = corrected(table.assign(cluster=""), self.reviews, self.card, work.notes)

    def _labelled(self, cells: pd.DataFrame, card: ModelCard) -> pd.DataFrame:
        task, work = self.task, self.work
        labels = read_labels(work.folder(task.labels))
        probabilities = np.load(work.file(task.labels, PROBABILITIES))
        by_row = results.row_probabilities(cells, labels, probabilities)
        self.obsm["probabilities"] = pd.DataFrame(by_row, columns=card.classes, copy=False)
        two_types = np.load(work.file(task.plan, TWO_TYPES))
        options = options_of(task.spec)
        fixed = Limits(options.min_genes, options.max_genes, options.max_mito)
        return results.labelled(cells, labels, two_types, card, fixed, self._stage_notes["quality"])

    @cached_property
    def shown_card(self) -> ModelCard | None:
        """The run's own, or the one that a group's members share."""
        if not self.task.spec.members:
            return self.card
        of_members = self.work.notes_of(self.task.counts).decisions.get(OF_MEMBERS, {})
        shared = of_members.get(SHARED_CARD)
        return ModelCard.model_validate_json(shared) if shared else None

    @cached_property
    def reviews(self) -> Reviews:
        """Those that are about this run's inputs. A group's are already in its samples' results."""
        spec = self.task.spec
        if not spec.HasField("reviews"):
            return Reviews()
        stored = parse_reviews(spec.reviews.name, self.work.source(spec.reviews).read_bytes())
        return stored.about(subjects_of(spec).accepted)

    @property
    def decisions(self) -> dict[str, Decision]:
        """The calls in force, by site."""
        return self.reviews.calls_in_force()

    @property
    def review_context(self) -> dict[str, Any]:
        """What the report needs to write a review file, and to know its applied decisions."""
        spec = self.task.spec
        subjects = subjects_of(spec)
        of_members = {time for member in spec.members for time in member.types_decided_at}
        return {
            "format_version": REVIEW_FORMAT,
            "subject": "" if spec.members else subjects.sites,
            "type_subject": subjects.types,
            "rows_digest": rows_digest(self.table["cell_id"]),
            "applied_at": sorted({*self.reviews.times(), *of_members}),
        }

    @property
    def manifests(self) -> dict[str, BaseModel]:
        """What run.json says of each kind of model."""
        models: dict[str, BaseModel] = {}
        if self.task.HasField("sites"):
            models["detector"] = DetectorCard.model_validate_json(self.task.spec.detector_card)
        if self.card:
            models["annotator"] = self.card
        return models

    def write_record(self, table: pd.DataFrame, *, complete: bool) -> dict[str, Any]:
        seconds = {**self.task.seconds, "reporting": time.perf_counter() - self.started}
        notes = {"analysis": self.work.notes, **self._stage_notes}
        record = run_record(
            self.task.spec, table, notes, self.manifests, seconds, complete=complete
        )
        write_json(self.work.out / outputs.RUN_JSON, record)
        return record
