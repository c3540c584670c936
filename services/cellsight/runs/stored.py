"""A finished run, as both modes read it through its manifest."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from cellsight.core.store import Store
from cellsight.runs.artifacts.final import ROWS
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.identity import Subjects, subjects_of
from cellsight.runs.reviews import Reviews
from cellsight.runs.workspace import key_of
from cellsight.v1.tasks_pb2 import RunManifest, RunSpec


@dataclass(frozen=True)
class StoredRun:
    manifest: RunManifest
    # All that have been applied to it.
    reviews: Reviews
    store: Store
    scratch: Path

    @property
    def spec(self) -> RunSpec:
        return self.manifest.spec

    @property
    def subjects(self) -> Subjects:
        return subjects_of(self.spec)

    def has(self, role: str) -> bool:
        return self.manifest.stages.outputs.HasField(role)

    def file(self, role: str, name: str) -> Path:
        """One of a stage's outputs. ``role`` is a field of `RunOutputs`."""
        artifacts = getattr(self.manifest.stages.outputs, role)
        return self.store.download(key_of(artifacts, name), self.scratch)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The final rows, with all reviews applied."""
        return read_table(self.file("rows", ROWS))
