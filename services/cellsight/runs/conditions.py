"""The conditions that `--compare` names, and which of them is the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from cellsight.core.errors import InputError, examples
from cellsight.core.missing import is_missing
from cellsight.runs.artifacts.cells import user_column

# In a group's table of cells: the name of the run that each row came from.
MEMBER = "member"
# Demultiplexers write these where a droplet has no one sample.
_NO_SAMPLE = frozenset({"doublet", "multiplet", "unassigned", "ambiguous"})


@dataclass(frozen=True)
class Conditions:
    """Holds each row's condition, which is blank for a row that has none, and the baseline."""

    of_rows: "pd.Series[str]"
    baseline: str


def is_no_condition(text: str) -> bool:
    """Say whether a value is missing, or is a demultiplexer's word for a droplet of no one sample."""
    return is_missing(text) or text.strip().casefold() in _NO_SAMPLE


def match_baseline(baseline: str, values: Sequence[str]) -> str | None:
    """Find the value that was meant, in any letter case. It is the first if none was named."""
    if not baseline:
        return values[0]
    for spelling in (baseline, baseline.removesuffix(".0")):
        if spelling in values:
            return spelling
    alike = [value for value in values if value.casefold() == baseline.casefold()]
    return alike[0] if len(alike) == 1 else None


def _require_one_spelling(compare: str, values: list[str]) -> None:
    """`Treated` and `treated` are one condition, but `Aa` and `aa` are two, so neither is assumed."""
    folded = pd.Index([value.strip().casefold() for value in values])
    if folded.has_duplicates:
        alike = [repr(value) for value in pd.Index(values)[folded.duplicated(keep=False)]]
        raise InputError(
            f"--compare {compare}",
            f"has values that differ only in letter case or spaces: {examples(alike)}",
            "Spell each condition one way, and give different conditions different names",
        )


def read_conditions(
    compare: str, baseline: str, columns: pd.DataFrame, cells: pd.DataFrame
) -> Conditions:
    """Read the options of those names. Without ``compare``, every row's condition is blank."""
    if not compare:
        return Conditions(pd.Series("", cells.index), "")
    of_rows = user_column("--compare", compare, columns, cells)
    values = [value for value in of_rows.unique() if not is_no_condition(value)]
    of_rows = of_rows.where(of_rows.isin(values), "")
    _require_one_spelling(compare, values)
    if len(values) < 2:
        raise InputError(
            f"--compare {compare}", "has only one value", "Name a column of conditions"
        )
    matched = match_baseline(baseline, values)
    if matched is None:
        raise InputError(
            f"--baseline {baseline}",
            f"is not a value of {compare}",
            f"Choose from {examples(values, 20)}",
        )
    return Conditions(of_rows, matched)
