"""Finds what the first release left in a run's folder, and in a sample sheet's."""

import html
import re
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

from google.protobuf.json_format import ParseDict

from cellsight.core.store import Store
from cellsight.migrations.first_release import ReleasedPlan, upgraded_spec
from cellsight.migrations.v1.released_pb2 import Released
from cellsight.runs import outputs
from cellsight.runs.workspace import read_done
from cellsight.v1.tasks_pb2 import RunManifest

# It listed a sheet's runs only on the index page, in rows like these.
_INDEX_ROW = re.compile(
    r'<tr><td>(?:<a href="\./(?P<folder>[^"]*)/report\.html">)?(?P<name>[^<]*)(?:</a>)?</td>'
    r'(?:<td colspan="4"><p class="warning">Failed\. (?P<error>[^<]*))?'
)


def manifest_from_state(
    state: Mapping[str, Any], store: Store, results: Mapping[str, str]
) -> RunManifest | None:
    """That release kept the run's spec in the folder's state, as protobuf JSON, and no manifest."""
    stored = state.get("spec")
    if not stored:
        return None
    spec = ParseDict(stored, Released.RunSpec())
    try:
        plan = ReleasedPlan(spec, partial(read_done, store, "run"))
    except LookupError:
        return RunManifest(spec=upgraded_spec(spec))
    run_json = store.read(results[outputs.RUN_JSON]) if outputs.RUN_JSON in results else None
    return plan.manifest(results, run_json)


def _parts(section: str) -> list[dict[str, str]]:
    return [
        {
            "name": html.unescape(row["name"]),
            "folder": unquote(row["folder"] or ""),
            "error": html.unescape(row["error"] or ""),
        }
        for row in _INDEX_ROW.finditer(section)
    ]


def listing_from_index(name: str, page: str) -> dict[str, Any]:
    """The fields of a sheet's `Listing`, for a folder whose state lacks them."""
    samples, _, groups = page.partition("<h2>Groups</h2>")
    return {"name": name, "samples": _parts(samples), "groups": _parts(groups)}
