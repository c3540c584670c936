"""The outputs of a run's other stages, put together for reporting."""

import time
from functools import cached_property
from typing import Any

import pandas as pd

from cellsight.reporting.files import write_json
from cellsight.reporting.members import with_members
from cellsight.reporting.record import provenance_record, run_record
from cellsight.runs import outputs
from cellsight.runs.artifacts.analysis import read_findings
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.provenance import MEMBERS, provenance_of, read_members
from cellsight.runs.identity import subjects_of
from cellsight.runs.reviews import FORMAT_VERSION as REVIEW_FORMAT
from cellsight.runs.reviews import Decision, Reviews, parse_reviews, rows_digest
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import WriteResults


class Results(FinalRows):
    """Reads a run's final rows, with its reviews and its record."""

    def __init__(self, task: WriteResults, work: Workspace) -> None:
        super().__init__(task.inputs, work)
        self.task = task
        self.started = time.perf_counter()

    @cached_property
    def obsm(self) -> dict[str, Any]:
        if self.card is None:
            return {}
        return {
            "probabilities": pd.DataFrame(self.probabilities, None, self.card.classes, copy=False)
        }

    @cached_property
    def reviews(self) -> Reviews:
        """Give those that are about this run's inputs. A study's are already in its samples' results."""
        spec = self.task.spec
        if not spec.HasField("reviews"):
            return Reviews()
        stored = parse_reviews(spec.reviews.name, self.work.source(spec.reviews).read_bytes())
        return stored.about(subjects_of(spec).accepted)

    @property
    def decisions(self) -> dict[str, Decision]:
        """Give the calls in force, by site."""
        return self.reviews.calls_in_force()

    @property
    def review_context(self) -> dict[str, Any]:
        """Give what the report needs to write a review file, and to know its applied decisions."""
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

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        spec = self.task.spec
        record = provenance_record(spec, provenance_of(self.outputs, self.card, self.work))
        if not spec.members:
            return record
        stored = read_members(self.work.file(self.outputs.cells, MEMBERS))
        members = {m.name: provenance_record(m.spec, stored[m.name]) for m in spec.members}
        return with_members(record, members)

    def write_record(self, table: pd.DataFrame, *, complete: bool) -> dict[str, Any]:
        seconds = dict(self.task.seconds)
        seconds["reporting"] = seconds.get("reporting", 0) + time.perf_counter() - self.started
        n_empty = self.counts.facts.n_empty_droplets if self.counts else 0
        record = run_record(self._provenance, table, n_empty, seconds, complete=complete)
        # An option that this task isn't told would pass for its default.
        told = vars(self.work.options)
        record["settings"] = {o: value for o, value in record["settings"].items() if o in told}
        findings = read_findings(self.outputs, self.work)
        record["findings"] = findings.model_dump(mode="json")
        write_json(self.work.out / outputs.RUN_JSON, record)
        return record
