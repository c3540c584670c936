"""Reads Cell Ranger's ``metrics_summary.csv``, as `count` and `multi` write it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cellsight.core.errors import InputError
from cellsight.ingest.counts.cell_ranger import beside
from cellsight.ingest.counts.matrix import Matrix
from cellsight.runs.artifacts.counts import Metric
from cellsight.runs.sheets import read_rows

_FILE = "metrics_summary.csv"
# `multi` has a row for each metric, which ends in these columns.
_LONG_TITLES = ["Library Type", "Grouped By", "Group Name", "Metric Name", "Metric Value"]
# The rows about each FASTQ file, tag or probe barcode are left out.
_WHOLE_GROUPS = ("", "Physical library ID")
_PLAIN_NUMBER = re.compile(r"\d+(\.\d+)?(e-\d+)?")


def _shown(value: str) -> str:
    """From version 10, `multi` writes bare numbers. They are shown as the other versions write them."""
    if not _PLAIN_NUMBER.fullmatch(value):
        return value
    number = float(value)
    is_share = not value.isdecimal() and number <= 1
    return f"{number:.2%}" if is_share else f"{number:,.0f}"


def _read_metrics(name: str, path: Path, sample: str) -> list[Metric]:
    """In the file's order. The metrics of the cells of a ``sample`` of `multi` go under its name."""
    rows = list(read_rows(name, path).values())
    if len(rows) < 2:
        return []
    titles, *body = rows
    if titles[1:] != _LONG_TITLES:
        pairs = zip(titles, body[0], strict=False)
        return [Metric(group="", name=title, value=_shown(value)) for title, value in pairs]
    metrics = []
    for row in body:
        if len(row) == len(titles) and row[2] in _WHOLE_GROUPS:
            category, library_type, _, _, title, value = row
            owner = "Library" if category == "Library" else sample or "Cells"
            metrics.append(
                Metric(group=f"{owner}: {library_type}", name=title, value=_shown(value))
            )
    return metrics


def with_metrics(name: str, matrix: Matrix, files: Mapping[str, Path], folder: Path) -> Matrix:
    """With the metrics beside each sample's file. No result needs them, so a bad table only warns."""
    metrics: list[Metric] = []
    warnings = list(matrix.warnings)
    for sample, file in files.items():
        if path := beside(file, folder, _FILE):
            try:
                metrics += _read_metrics(_FILE, path, sample)
            except InputError as error:
                warnings.append(f"The {_FILE} of {name} is left out, because it {error.cause}.")
    # Every sample of `multi` repeats its library's metrics.
    capture = replace(matrix.capture, metrics=tuple(dict.fromkeys(metrics)))
    return replace(matrix, capture=capture, warnings=tuple(warnings))
