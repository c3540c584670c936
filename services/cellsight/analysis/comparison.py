"""`--compare`: each condition against the baseline, in composition and in expression."""

from dataclasses import replace

import pandas as pd

from cellsight.analysis.cautions import depth_ratio, find_cautions
from cellsight.analysis.compared_cells import ComparedCells
from cellsight.analysis.composition import DEPTH_DRIFT, compare_shares, shares_table
from cellsight.analysis.expression import Expression, sum_expression
from cellsight.analysis.findings import WithinTypes, sum_up
from cellsight.analysis.samples import describe_samples
from cellsight.core.errors import examples
from cellsight.core.notes import Notes
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.findings import Findings
from cellsight.runs.design import FEWEST_CELLS, Contrast, plan_contrast
from cellsight.runs.options import RunOptions

# More values than this are more likely ids or measurements than conditions.
_MOST_CONDITIONS = 10
# More samples than this are a column of something else under that title.
_MOST_SAMPLES = 1000


def plan_contrasts(
    cells: pd.DataFrame, columns: pd.DataFrame, baseline: str, options: RunOptions, notes: Notes
) -> list[Contrast]:
    """Plan one for each other condition that has enough cells. ``notes`` get what is left out."""
    by = options.compare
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

    groups = [group for group in usable if group != baseline]
    contrasts = [plan_contrast(cells, columns, group, baseline, options) for group in groups]
    notes.not_assessed += filter(None, (c.design.no_p_values_because for c in contrasts))
    left_out = cells.drop(pd.concat([contrast.cells for contrast in contrasts]).index)
    if len(left_out):
        notes.not_assessed.append(
            f"{len(left_out):,} cells of {examples(left_out['sample'].unique())} were not compared: "
            f"they lack a {by}, replicate or covariate, or their replicate has under {FEWEST_CELLS} "
            "cells or no pair."
        )
    return contrasts


def _phrase(contrasts: list[Contrast], with_replicates: str, without: str) -> str:
    """Say how the contrasts were tested. Each is named only if they differ."""
    methods = {}
    for design in (contrast.design for contrast in contrasts):
        method = f"{with_replicates} by {design.replicate_column}" + ", paired" * design.paired
        if design.no_p_values_because:
            method = "no p-values, for the design" if design.replicate_column else without
        methods[design.group] = method
    if len(set(methods.values())) == 1:
        return methods[contrasts[0].design.group]
    return "; ".join(f"{group}: {method}" for group, method in methods.items())


def _shares(compared: ComparedCells, contrasts: list[Contrast]) -> pd.DataFrame | None:
    """Give the shares by replicate where there are any, and else by sample, the baseline first."""
    keys = compared.cells[["sample", "condition"]].copy()
    for contrast in contrasts:
        if contrast.design.replicate_column:
            keys.loc[contrast.cells.index, "sample"] = contrast.cells["replicate"]
    if contrasts:
        keys = keys[keys.index.isin(pd.concat([contrast.cells for contrast in contrasts]).index)]
        is_other = keys["condition"] != contrasts[0].design.against
        keys = keys.loc[is_other.sort_values(kind="stable").index]
    return shares_table(compared, keys) if (keys.nunique() > 1).any() else None


def _compare_types(
    expression: Expression,
    compared: ComparedCells,
    contrasts: list[Contrast],
    columns: pd.DataFrame,
    notes: Notes,
) -> WithinTypes:
    if not expression.counts.facts.is_counts:
        cause = "DESeq2 needs counts, and these values are scaled, as TPM or FPKM are"
        notes.not_assessed.append(f"Expression was not compared: {cause}.")
        return WithinTypes()
    # PyDESeq2 takes a second to import, which a run without --compare is spared.
    from cellsight.analysis.differential import MOST_CELLS
    from cellsight.analysis.within_types import compare_within_types

    between_cells = (
        f"cells as replicates, up to {MOST_CELLS} a group, which overstates significance"
    )
    within = "within each cell type" if compared.has_types else "on all cells together"
    method = _phrase(contrasts, "pseudobulk", between_cells)
    notes.decisions["differential_expression"] = f"{method}, {within}"
    if not compared.has_types:
        notes.warnings.append(
            "Without cell types, all cells were compared together, so a change in the mix of types "
            "shows as a change in expression. Give --annotator or --populations to compare within "
            "each type."
        )
    found = compare_within_types(expression, compared, contrasts, columns)
    notes.not_assessed += found.not_compared.values()
    if (table := found.differential) is not None:
        lineages = [row.name for row in compared.rows if row.is_lineage]
        notes.decisions["lineages_tested"] = bool(table["cell_type"].isin(lineages).any())
        notes.decisions["all_cells_together"] = not compared.has_types
        notes.decisions["cells_a_side"] = MOST_CELLS
    return found


def _with_samples(analysis: Analysis, columns: pd.DataFrame, expression: Expression) -> Analysis:
    table = analysis.table
    table = table[table["sample"] != ""]
    samples, axes = describe_samples(table, columns, expression)
    flagged = samples[samples["flags"] != ""].set_index("sample")["flags"].str.split(";")
    findings = Findings(flagged_samples=flagged.to_dict(), sample_axes=axes)
    return replace(analysis, samples=samples, findings=findings)


def compare_samples(
    analysis: Analysis,
    compared: ComparedCells,
    contrasts: list[Contrast],
    run: FinalRows,
    notes: Notes,
) -> Analysis:
    """Add the samples' table and shares to ``analysis``, and the results of the ``contrasts``."""
    assert run.counts is not None
    analysis = replace(analysis, shares=_shares(compared, contrasts))
    has_samples = 2 <= compared.cells["sample"].nunique() <= _MOST_SAMPLES
    if not (contrasts or has_samples):
        return analysis
    expression = sum_expression(run.counts, compared.cells, contrasts)
    if has_samples:
        analysis = _with_samples(analysis, run.columns, expression)
    if not contrasts:
        return analysis

    notes.decisions["composition"] = _phrase(
        contrasts, "moderated t-test of logit shares", "shares only, as there are no replicates"
    )
    notes.decisions["depth_drift"] = DEPTH_DRIFT
    within_types = _compare_types(expression, compared, contrasts, run.columns, notes)
    compositions, comparisons = [], []
    for contrast in contrasts:
        ratio = depth_ratio(compared.cells, contrast)
        composition = compare_shares(compared, contrast, ratio)
        cautions = find_cautions(contrast, run.columns, expression, ratio)
        notes.warnings += [caution.text for caution in cautions]
        compositions.append(composition)
        comparisons.append(sum_up(contrast.design, cautions, composition, within_types))
    return replace(
        analysis,
        composition=pd.concat(compositions, ignore_index=True),
        differential=within_types.differential,
        pseudobulk=within_types.pseudobulk,
        findings=analysis.findings.model_copy(update={"comparisons": comparisons}),
    )
