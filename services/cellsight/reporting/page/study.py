"""What a study's first screen says: each comparison as a tree, and the shares behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cellsight.reporting.page.expression import Expression
from cellsight.reporting.page.packing import json_records
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.findings import SIGNIFICANT
from cellsight.runs.populations import Population

# As many lines as fit a laptop's first screen under the findings.
_LINES_AT_FIRST = 15
_MAIN_SHARE = 0.1
_MOST_REPLICATES_DRAWN = 200


@dataclass(frozen=True)
class Line:
    """Describes a population or a lineage in a table that folds.

    ``share`` is its row of composition.csv, and ``plot`` its place among the volcano plots.
    ``plots_under`` are the places of its subtypes' plots.
    """

    name: str
    above: tuple[str, ...]
    cells: int
    is_lineage: bool
    is_open: bool = False
    share: Mapping[str, Any] | None = None
    plot: int | None = None
    plots_under: tuple[int, ...] = ()

    @property
    def has_changed_share(self) -> bool:
        p_adjusted = self.share["p_adjusted"] if self.share else None
        return p_adjusted is not None and p_adjusted < SIGNIFICANT


def _lines(populations: Sequence[Population]) -> list[Line]:
    lines: dict[str, Line] = {}
    for own in populations:
        above = (*lines[own.parent].above, own.parent) if own.parent else ()
        lines[own.name] = Line(own.name, above, own.cells, own.is_lineage)
    return list(lines.values())


def _unfolded(lines: list[Line]) -> list[Line]:
    """Open the main lineages and the way to every share that changed, and then others that fit."""
    n_cells = sum(line.cells for line in lines if not line.above)
    opened = {line.name for line in lines if not line.above and line.cells >= _MAIN_SHARE * n_cells}
    opened |= {name for line in lines if line.has_changed_share for name in line.above}
    for line in sorted(lines, key=lambda line: (len(line.above), -line.cells)):
        wider = {*opened, *line.above, line.name}
        if sum(wider.issuperset(other.above) for other in lines) <= _LINES_AT_FIRST:
            opened = wider
    return [replace(line, is_open=line.name in opened) for line in lines]


def population_tree(analysis: Analysis) -> list[Line]:
    """List the populations and their lineages, for a run that compares nothing."""
    return _unfolded(_lines(analysis.populations))


def compared_tree(analysis: Analysis, expression: Expression, group: str) -> list[Line]:
    """List the populations and their lineages with how ``group`` differs from the baseline."""
    shares = {
        row["cell_type"]: row for row in json_records(analysis.composition) if row["group"] == group
    }
    plots = {
        plot["cell_type"]: place
        for place, plot in enumerate(expression.comparisons)
        if plot["group"] == group
    }
    lines = _lines(analysis.populations)

    def compared(line: Line) -> Line:
        under = (other.name for other in lines if line.name in other.above)
        return replace(
            line,
            share=shares.get(line.name),
            plot=plots.get(line.name),
            plots_under=tuple(plots[name] for name in under if name in plots),
        )

    return _unfolded([compared(line) for line in lines])


def replicate_shares(analysis: Analysis) -> dict[str, Any] | None:
    """Give each replicate's or sample's shares of ``types``, with and without their subtypes."""
    if analysis.shares is None:
        return None
    types = analysis.shares["cell_type"].unique().tolist()
    units = analysis.shares.groupby(["condition", "sample"], sort=False)
    replicates = []
    for (condition, name), own in list(units)[:_MOST_REPLICATES_DRAWN]:
        shares = own.set_index("cell_type")[["share", "own_share"]].reindex(types, fill_value=0)
        replicates.append(
            {
                "name": name,
                "condition": condition,
                "shares": shares["share"].round(5).tolist(),
                "own_shares": shares["own_share"].round(5).tolist(),
            }
        )
    # In the same order in every condition, so that a donor's bars can be compared.
    conditions = list(analysis.shares["condition"].unique())
    names = list(analysis.shares["sample"].unique())
    replicates.sort(key=lambda one: (conditions.index(one["condition"]), names.index(one["name"])))
    designs = [comparison.design for comparison in analysis.findings.comparisons]
    columns = [design.replicate_column for design in designs if design.replicate_column]
    return {
        "types": types,
        "replicates": replicates,
        "n_replicates": units.ngroups,
        "unit": columns[0] if columns else "sample",
        "is_paired": any(design.paired for design in designs),
    }
