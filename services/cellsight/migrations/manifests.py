"""Reads a run's manifest of any version."""

import json
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from cellsight.core.errors import InputError, reading
from cellsight.runs.manifest import FORMAT_VERSION
from cellsight.v1.tasks_pb2 import RunManifest


def _from_version_1(fields: dict[str, Any]) -> None:
    """Its stage outputs have no version, so they are upgraded, which may take the run's results."""
    fields.get("stages", {})["results"] = fields.get("results", {})
    fields["format_version"] = 2


def parse_manifest(name: str | Path, content: bytes) -> RunManifest:
    with reading(name, "a run's manifest"):
        fields = json.loads(content)
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(name, "was stored by a later cellsight", "Upgrade cellsight")
        if fields["format_version"] == 1:
            _from_version_1(fields)
        return json_format.ParseDict(fields, RunManifest(), ignore_unknown_fields=True)
