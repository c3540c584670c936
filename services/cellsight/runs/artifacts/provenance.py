"""The notes of a run's tasks, under the headings that run.json gives them."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from cellsight.core.notes import Notes
from cellsight.models.annotator.card import ModelCard
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import RunOutputs

MEMBERS = "members.json"
# What run.json says of a model.
MODEL_FIELDS = {"name", "preset", "description", "methods", "caveats"}
_HEADINGS = {
    "sites": "picture",
    "counts": "counts",
    "cells": "quality",
    "doublets": "quality",
    "rows": "quality",
    "plan": "genes",
    "labels": "labels",
    "map": "analysis",
    "comparison": "analysis",
}


class Provenance(BaseModel):
    """How a run's rows came about. A study keeps each member's, and so reads no member again."""

    notes: dict[str, Notes]
    # The `MODEL_FIELDS` of its annotator's card.
    annotator: dict[str, object] | None = None


_BY_MEMBER = TypeAdapter(dict[str, Provenance])


def provenance_of(outputs: RunOutputs, card: ModelCard | None, work: Workspace) -> Provenance:
    notes: dict[str, Notes] = defaultdict(Notes)
    # One task of a study fills two roles.
    seen = {""}
    for role, heading in _HEADINGS.items():
        artifacts = getattr(outputs, role)
        if artifacts.key not in seen:
            seen.add(artifacts.key)
            notes[heading].add(work.notes_of(artifacts))
    return Provenance(
        notes=notes, annotator=card.model_dump(include=MODEL_FIELDS) if card else None
    )


def write_members(folder: Path, by_member: dict[str, Provenance]) -> None:
    (folder / MEMBERS).write_bytes(_BY_MEMBER.dump_json(by_member))


def read_members(path: Path) -> dict[str, Provenance]:
    return _BY_MEMBER.validate_json(path.read_bytes())
