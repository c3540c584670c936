"""A run's record in a few lines, for the terminal and for notebooks.

Each string is one line, and may hold users' names. A record needs none of the keys that only
some runs have.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.artifacts.findings import (
    SAMPLE_FLAGS,
    Comparison,
    Findings,
    GeneChanges,
    ShareChange,
)

Record = Mapping[str, Any]
_MOST_POPULATIONS = 8
_MOST_CHANGES = 3


def _listed(parts: Sequence[str], most: int) -> str:
    rest = f", and {len(parts) - most} more" if len(parts) > most else ""
    return ", ".join(parts[:most]) + rest


def _counted(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name} {n:,}" for name, n in counts)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def members_of(record: Record) -> set[str]:
    """Names the runs that a study was made from. Any other run has none."""
    return {sample["member"] for sample in record.get("samples", [])} - {""}


def sample_line(record: Record) -> str:
    summary = record["summary"]
    line = f"{record['sample']}: {summary['pass_qc']:,} of {summary['rows']:,} pass"
    if summary["needs_review"]:
        line += f", {summary['needs_review']:,} need review"
    if unchecked := summary.get("doublets_unassessed"):
        line += f", {unchecked:,} not assessed for doublets"
    return line


def _quality_lines(summary: Record) -> Iterator[str]:
    if summary["image_call"]:
        yield f"Sites: {_counted(summary['occupancy'].items())}"
    # A row may fail for several reasons, and counts for each.
    failed: Counter[str] = Counter()
    for reasons, n_rows in summary["qc"].items():
        if reasons != PASS:
            failed.update(dict.fromkeys(reasons.split(";"), n_rows))
    if failed:
        yield f"Failed: {_counted(failed.most_common())}"


def _population_lines(summary: Record) -> Iterator[str]:
    title = "Populations" if summary.get("population") else "Types"
    cells: Counter[str] = Counter(summary.get("population") or summary["cell_type"])
    if cells:
        shares = [f"{name} {_percent(n / cells.total())}" for name, n in cells.most_common()]
        yield f"{title}: {_listed(shares, _MOST_POPULATIONS)}"


def _share_line(changes: Sequence[ShareChange]) -> str:
    if not changes:
        return "No share changed significantly."
    moves = [
        f"{change.cell_type} from {_percent(change.share_against)} to "
        f"{_percent(change.share)} (adjusted p {change.p_adjusted:.2g})"
        for change in changes
    ]
    return f"Shares changed: {_listed(moves, _MOST_CHANGES)}"


def _gene_lines(tested: Sequence[GeneChanges]) -> Iterator[str]:
    changed = [row for row in tested if row.up or row.down]
    if not tested:
        yield "No type's genes could be tested."
    elif not changed:
        yield f"No gene changed significantly in the {len(tested)} types that were tested."
    else:
        yield f"Genes changed in {len(changed)} of {len(tested)} types, most of all in"
        changed.sort(key=lambda row: -row.up - row.down)
        for row in changed[:_MOST_CHANGES]:
            counts = f"{row.up:,} up, {row.down:,} down"
            yield f"  {row.cell_type}: {counts} ({', '.join(row.leading)})"


def _comparison_lines(comparison: Comparison, *, has_shares: bool) -> Iterator[str]:
    design = comparison.design
    heading = f"{design.group} against {design.against}"
    # The reason is among the sentences on what wasn't assessed.
    if design.no_p_values_because:
        yield f"{heading}: fold changes only"
        return
    yield f"{heading} ({design.phrase}):"
    if has_shares:
        yield f"  {_share_line(comparison.shares)}"
    yield from (f"  {line}" for line in _gene_lines(comparison.genes))


def _finding_lines(findings: Findings, *, has_shares: bool) -> Iterator[str]:
    for comparison in findings.comparisons:
        yield from _comparison_lines(comparison, has_shares=has_shares)
    flagged = [
        f"{sample} ({'; '.join(SAMPLE_FLAGS[flag] for flag in flags)})"
        for sample, flags in findings.flagged_samples.items()
    ]
    if flagged:
        yield f"Samples that stand apart: {_listed(flagged, _MOST_POPULATIONS)}"


def summary_lines(record: Record) -> list[str]:
    """Says how many cells pass, why the others fail, which populations there are, and what changed."""
    summary = record["summary"]
    has_shares = bool(summary.get("population") or summary["cell_type"])
    details = [
        *_quality_lines(summary),
        *_population_lines(summary),
        *_finding_lines(
            Findings.model_validate(record.get("findings") or {}), has_shares=has_shares
        ),
        *record.get("not_assessed", []),
    ]
    return [sample_line(record), *(f"  {line}" for line in details)]


def folded_warnings(record: Record) -> list[str]:
    """Says once what several samples warn of in the same words, whatever their figures and files.

    A study repeats its members' warnings, each after its sample's name and a colon.
    """
    names = members_of(record)
    alike: dict[str, list[tuple[str, str]]] = {}
    for warning in dict.fromkeys(record["warnings"]):
        sample, _, text = warning.partition(": ")
        wording = re.sub(r"\S*(\d|\.\w)\S*", "", text) if sample in names else warning
        alike.setdefault(wording, []).append((sample, warning))
    lines = []
    for (first_sample, warning), *others in alike.values():
        repeats = [sample for sample, _ in others if sample != first_sample]
        lines.append(f"{warning} Likewise: {_listed(repeats, 20)}." if repeats else warning)
        lines += [text for sample, text in others if sample == first_sample]
    return lines
