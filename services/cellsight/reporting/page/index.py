"""Renders index.html, which links the reports of a sample sheet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cellsight.reporting.page.samples import flag_phrases
from cellsight.reporting.page.templates import TEMPLATES
from cellsight.runs.artifacts.findings import Findings


class Entry(Protocol):
    """A sample or a study has either its run.json, or the ``error`` that says why it has none."""

    @property
    def name(self) -> str: ...
    @property
    def folder(self) -> str: ...
    @property
    def record(self) -> Mapping[str, Any] | None: ...
    @property
    def error(self) -> str: ...


def _findings(entry: Entry) -> Findings:
    """A record that was written before studies had findings has none."""
    return Findings.model_validate((entry.record or {}).get("findings", {}))


def _flags_by_run(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Say how a sample stands apart beside each run that holds it, by the runs' names."""
    sentences = defaultdict(list)
    for entry in entries:
        members = {
            own["name"]: own.get("members") for own in (entry.record or {}).get("samples", [])
        }
        for sample, flags in _findings(entry).flagged_samples.items():
            sentence = (
                f"{sample} stands apart from the other samples: {'; '.join(flag_phrases(flags))}."
            )
            for name in {entry.name, *(members.get(sample) or [])}:
                sentences[name].append(sentence)
    return dict(sentences)


def render_index(name: str, samples: Sequence[Entry], groups: Sequence[Entry]) -> str:
    return TEMPLATES.get_template("index.html").render(
        name=name,
        samples=samples,
        groups=groups,
        findings_of=_findings,
        flags_by_run=_flags_by_run([*groups, *samples]),
    )
