"""What a study's record takes over from its members': their methods, models, limits and warnings."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from cellsight.core.errors import examples
from cellsight.runs.record_notes import CALLING_METHODS, PASSED_FOR_TYPE, WHY_NO_DOUBLET_CALLS

Record = Mapping[str, Any]


def _quality(records: Mapping[str, Record]) -> dict[str, Any]:
    limits = {}
    causes: set[str] = set()
    passed: Counter[str] = Counter()
    for name, record in records.items():
        quality = record["decisions"]["quality"]
        for sample, own in quality.get("qc_limits", {}).items():
            limits[sample if sample == name else f"{name}:{sample}"] = own
        causes.update(quality.get(WHY_NO_DOUBLET_CALLS, []))
        passed.update(quality.get(PASSED_FOR_TYPE, {}))
    return {
        "qc_limits": limits,
        PASSED_FOR_TYPE: dict(passed),
        WHY_NO_DOUBLET_CALLS: sorted(causes),
    }


def _models(records: Mapping[str, Record]) -> dict[str, list[Record]]:
    """The different models of each kind that the members used."""
    used: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in records.values():
        for kind, model in record["models"].items():
            used[kind][model["sha256"]] = model
    return {kind: list(models.values()) for kind, models in used.items()}


def _members_by_sentence(records: Mapping[str, Record], key: str) -> dict[str, list[str]]:
    members_of = defaultdict(list)
    for name, record in records.items():
        for sentence in record[key]:
            members_of[sentence].append(name)
    return members_of


def _methods(records: Mapping[str, Record]) -> list[str]:
    """Each sentence stands once. Where the members differ, it names those that it is about."""
    return [
        sentence if len(names) == len(records) else f"In {', '.join(names)}: {sentence}"
        for sentence, names in _members_by_sentence(records, CALLING_METHODS).items()
    ]


def _warnings(records: Mapping[str, Record], annotators: list[Record]) -> list[str]:
    by_sentence = _members_by_sentence(records, "warnings")
    warnings = [f"{examples(names, 8)}: {sentence}" for sentence, names in by_sentence.items()]
    if len(annotators) > 1:
        warnings.append(
            f"The samples were labelled by different models ({examples(m['name'] for m in annotators)}), "
            "so a difference in their types may be the models' own."
        )
    return warnings


def with_members(study: Record, members: Mapping[str, Record]) -> dict[str, Any]:
    """Each record is a `provenance_record`, and ``members`` are by their names."""
    models = _models(members)
    return {
        **study,
        "warnings": _warnings(members, models.get("annotator", [])) + study["warnings"],
        "models": {kind: used[0] for kind, used in models.items() if len(used) == 1},
        "decisions": {**study["decisions"], "quality": _quality(members)},
        CALLING_METHODS: _methods(members) + study[CALLING_METHODS],
    }
