"""`--compare`: each condition against the baseline, in composition and in expression."""

from dataclasses import dataclass, replace

import pandas as pd

from cellsight.analysis.composition import compare_shares
from cellsight.analysis.design import (
    FEWEST_CELLS,
    FEWEST_REPLICATES,
    Contrast,
    make_contrast,
    replicate_titles,
)
from cellsight.core.errors import examples
from cellsight.core.notes import Notes
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.analysis import ALL_CELLS
from cellsight.runs.artifacts.cells import user_column
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_names

# More values than this are more likely ids or measurements than conditions.
_MOST_CONDITIONS = 10


@dataclass(frozen=True)
class Study:
    """The cells to compare.

    ``cells`` has ``matrix_row`` (ascending), ``sample``, ``condition`` and ``cell_type``, which names
    clusters unless ``has_types``. ``columns`` are the user's, indexed alike.
    """

    cells: pd.DataFrame
    columns: pd.DataFrame
    has_types: bool


def plan_contrasts(study: Study, by: str, baseline: str, notes: Notes) -> list[Contrast]:
    """One for each other condition that has enough cells. ``notes`` get what is left out."""
    cells = study.cells
    sizes = cells.loc[cells["condition"] != "", "condition"].value_counts(sort=False)
    usable = list(sizes.index[sizes >= FEWEST_CELLS])
    cause = ""
    if not 2 <= len(usable) <= _MOST_CONDITIONS:
        cause = (
            f"{len(usable)} of its values have {FEWEST_CELLS} cells that pass QC, "
            f"and 2 to {_MOST_CONDITIONS} must"
        )
    elif baseline not in usable:
        cause = f"its baseline, {baseline}, has under {FEWEST_CELLS} cells that pass QC"
    if cause:
        notes.decisions["differential_expression"] = cause
        notes.warnings.append(f"--compare {by} was not computed: {cause}.")
        return []

    titles = replicate_titles(list(dict.fromkeys([*map(str, study.columns), "sample"])))
    replicates = {title: user_column("", title, study.columns, cells) for title in titles}
    contrasts = [make_contrast(cells, g, baseline, replicates) for g in usable if g != baseline]
    taking_part = pd.concat([contrast.cells["matrix_row"] for contrast in contrasts])
    left_out = cells[~cells["matrix_row"].isin(taking_part)]
    if len(left_out):
        notes.not_assessed.append(
            f"{len(left_out):,} cells of {examples(left_out['sample'].unique())} were not compared: "
            f"they have no {by} or replicate, or theirs has under {FEWEST_CELLS} cells or no pair.",
        )
    return contrasts


def _phrase(contrasts: list[Contrast], with_replicates: str, without: str) -> str:
    """How the contrasts were tested. Each is named only if they differ."""
    methods = {
        c.group: f"{with_replicates} {c.replicates}" if c.replicate_column else without
        for c in contrasts
    }
    if len(set(methods.values())) == 1:
        return methods[contrasts[0].group]
    return "; ".join(f"{group}: {method}" for group, method in methods.items())


def compare_composition(contrasts: list[Contrast], notes: Notes) -> pd.DataFrame:
    notes.decisions["composition"] = _phrase(
        contrasts, "t-test of logit shares", "shares only, as there are no replicates"
    )
    if alone := [contrast for contrast in contrasts if not contrast.replicate_column]:
        notes.not_assessed.append(
            f"Significance was not assessed for {examples(c.group for c in alone)} against "
            f"{alone[0].against}: no column such as donor or sample gives both "
            f"{FEWEST_REPLICATES} replicates. Shares and fold changes describe these samples only.",
        )
    return pd.concat(map(compare_shares, contrasts), ignore_index=True)


def compare_types(
    counts: StoredCounts, study: Study, contrasts: list[Contrast], notes: Notes
) -> pd.DataFrame | None:
    """Differential expression within each type, the largest first."""
    # PyDESeq2 takes a second to import, which a run without --compare is spared.
    from cellsight.analysis.differential import MOST_CELLS, compare_expression

    method = _phrase(
        contrasts,
        "pseudobulk",
        f"cells as replicates, up to {MOST_CELLS} a group, which overstates significance",
    )
    if study.has_types:
        # Unknown cells are of no one type.
        types = list(study.cells["cell_type"].value_counts().index.drop(UNKNOWN, errors="ignore"))
        method += ", within each cell type"
    else:
        types = [ALL_CELLS]
        contrasts = [replace(c, cells=c.cells.assign(cell_type=ALL_CELLS)) for c in contrasts]
        method += ", on all cells together"
        notes.warnings.append(
            "Without cell types, all cells were compared together, so a change in the mix of types "
            "shows as a change in expression. Give --annotator to compare within each type."
        )
    notes.decisions["differential_expression"] = method

    genes = gene_names(counts)
    tables = {
        (cell_type, contrast.group): compare_expression(counts, genes, contrast, cell_type)
        for cell_type in types
        for contrast in contrasts
    }
    for contrast in contrasts:
        if small := [name for name in types if tables[name, contrast.group] is None]:
            units = f"{FEWEST_REPLICATES} replicates of " if contrast.replicate_column else ""
            notes.not_assessed.append(
                f"Expression in {contrast.group} was not compared with {contrast.against} for "
                f"{', '.join(small)}: each side needs {units}{FEWEST_CELLS} cells.",
            )
    found = [table for table in tables.values() if table is not None]
    return pd.concat(found, ignore_index=True) if found else None
