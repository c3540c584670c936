"""What a group's record takes over from its members': their methods, models, limits and warnings."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import h5py
from anndata.io import read_elem

from cellsight.core.errors import examples
from cellsight.core.notes import Notes
from cellsight.runs.record_notes import (
    CALLING_METHODS,
    CARD_IN_UNS,
    OF_MEMBERS,
    PASSED_FOR_TYPE,
    RECORD_IN_UNS,
    SHARED_CARD,
    WHY_NO_DOUBLET_CALLS,
)

Record = Mapping[str, Any]


def _decisions(record: Record, heading: str) -> Mapping[str, Any]:
    return dict(record.get("decisions", {}).get(heading, {}))


def _quality(records: Mapping[str, Record]) -> dict[str, Any]:
    limits = {}
    causes: set[str] = set()
    passed: Counter[str] = Counter()
    for name, record in records.items():
        quality = _decisions(record, "quality")
        for sample, own in quality.get("qc_limits", {}).items():
            limits[sample if sample == name else f"{name}:{sample}"] = own
        causes.update(quality.get(WHY_NO_DOUBLET_CALLS, []))
        passed.update(quality.get(PASSED_FOR_TYPE, {}))
    return {
        "qc_limits": limits,
        PASSED_FOR_TYPE: dict(passed),
        WHY_NO_DOUBLET_CALLS: sorted(causes),
    }


def _models(records: Mapping[str, Record], notes: Notes) -> dict[str, Any]:
    """Each kind of model of which the members used just one."""
    used: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in records.values():
        for kind, model in record.get("models", {}).items():
            used[kind][model["sha256"]] = model
    annotators = used.get("annotator", {}).values()
    if len(annotators) > 1:
        notes.warnings.append(
            f"The samples were labelled by different models ({examples(m['name'] for m in annotators)}), "
            "so a difference in their types may be the models' own."
        )
    return {kind: next(iter(models.values())) for kind, models in used.items() if len(models) == 1}


def _methods(records: Mapping[str, Record]) -> list[str]:
    """Each sentence once. Where the members differ, it names those that it is about."""
    members_of = defaultdict(list)
    for name, record in records.items():
        unrecorded = ["Cells were called and named as each sample's own report describes."]
        for sentence in record.get(CALLING_METHODS, unrecorded):
            members_of[sentence].append(name)
    return [
        sentence if len(names) == len(records) else f"In {', '.join(names)}: {sentence}"
        for sentence, names in members_of.items()
    ]


def _texts_in_uns(members: Mapping[str, h5py.File], key: str) -> dict[str, str]:
    """By the names of the members that have it. The first release's files have nothing there."""
    path = f"uns/{key}"
    return {name: read_elem(root[path]) for name, root in members.items() if path in root}


def note_members(members: Mapping[str, h5py.File], notes: Notes) -> None:
    """From each member's open cells.h5ad, by its name."""
    stored = _texts_in_uns(members, RECORD_IN_UNS)
    records = {name: json.loads(stored.get(name, "{}")) for name in members}
    cards = set(_texts_in_uns(members, CARD_IN_UNS).values())
    members_of = defaultdict(list)
    for name, record in records.items():
        for warning in record.get("warnings", []):
            members_of[warning].append(name)
    notes.warnings += [f"{examples(names, 8)}: {warning}" for warning, names in members_of.items()]
    notes.decisions["is_counts"] = all(
        _decisions(record, "counts").get("is_counts", True) for record in records.values()
    )
    notes.decisions[OF_MEMBERS] = {
        "quality": _quality(records),
        "models": _models(records, notes),
        CALLING_METHODS: _methods(records),
        SHARED_CARD: cards.pop() if len(cards) == 1 else None,
    }
