"""Renders report.html, one file that works offline."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd

from cellsight.core.names import folder_name
from cellsight.reporting.methods import methods_paragraph
from cellsight.reporting.page import figures, outcomes, samples, study
from cellsight.reporting.page.census import take_census
from cellsight.reporting.page.evidence import Evidence
from cellsight.reporting.page.payload import pack_payload
from cellsight.reporting.page.templates import TEMPLATES, import_map
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.findings import SIGNIFICANT
from cellsight.runs.artifacts.lanes import BINS_PER_DECADE

_PROVENANCE = ("decisions", "inputs", "models", "settings", "versions", "timings")
# run.json has the whole of what these cut short.
_MOST_KEYS = 60
_LONGEST_VALUE = 600


def _flattened(value: Any, path: tuple[str, ...] = ()) -> list[tuple[str, str]]:
    """Turn nested values into lines of a table, each with the path of its keys."""
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, Mapping):
        items = islice(value.items(), _MOST_KEYS)
        return [line for key, item in items for line in _flattened(item, (*path, str(key)))]
    if value in ("", None, []):
        return []
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    shown = text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
    return [(" · ".join(path).replace("_", " "), shown)]


def _row_noun(record: Mapping[str, Any], table: pd.DataFrame) -> str:
    if "detector" in record["models"]:
        return "sites"
    if table["row"].notna().any() or (table[["plate_id", "image_call"]] != "").any(axis=None):
        return "wells"
    # Without UMIs, rows that have no place on a plate are no droplets either.
    return "droplets" if record["decisions"].get("counts", {}).get("umis", True) else "cells"


def _figure_data(
    record: Mapping[str, Any],
    analysis: Analysis,
    evidence: Evidence,
    plates: Sequence[Mapping[str, Any]],
    described: samples.Samples,
) -> dict[str, Any]:
    decisions = record["decisions"]
    is_counts = decisions.get("counts", {}).get("is_counts", True)
    total_title = "Counts" if is_counts else "Total (not counts)"
    return {
        "sample": record["sample"],
        # The table lacks a raw matrix's empty droplets, which only the result files have.
        "n_rows": len(analysis.table),
        "n_barcodes": record["summary"]["rows"],
        "review": evidence.review,
        "total_title": total_title,
        "row_title": _row_noun(record, analysis.table).capitalize(),
        "has_sites": bool(plates),
        "qc_limits": [vars(limits) for limits in evidence.qc_limits],
        "lanes": [lane.for_script() for lane in evidence.lanes],
        "tag_bins_per_decade": BINS_PER_DECADE,
        "histograms": figures.histograms(analysis.table, total_title),
        "plates": figures.plates(plates) if analysis.table["row"].notna().any() else [],
        "boxes": evidence.boxes,
        "applied_calls": evidence.applied_calls,
        "types": evidence.types,
        "is_calibrated": evidence.is_calibrated,
        "cluster_markers": evidence.cluster_markers,
        "gene_images": evidence.gene_images,
        "shares": study.replicate_shares(analysis),
        "sample_pca": samples.sample_places(described, analysis.findings.sample_axes),
        "sample_quality": samples.sample_quality(analysis.table, described),
        "outcomes": outcomes.outcomes(record["summary"]["qc"]),
        "expression": vars(evidence.expression),
        "significance": SIGNIFICANT,
    }


def render_report(record: Mapping[str, Any], analysis: Analysis, evidence: Evidence) -> str:
    """``record`` is the content of run.json."""
    table = analysis.table
    plates = outcomes.plate_results(
        table, figures.described_plates(table, record["decisions"]["quality"])
    )
    described = samples.describe_samples(record, analysis)
    compared_trees = [
        (comparison, study.compared_tree(analysis, evidence.expression, comparison.design.group))
        for comparison in analysis.findings.comparisons
    ]
    data = _figure_data(record, analysis, evidence, plates, described)
    are_populations_types = not record["settings"]["populations"]
    census = take_census(table, analysis.umap, are_populations_types=are_populations_types)
    payload = pack_payload(data, evidence.crops, census, evidence.listing)
    return TEMPLATES.get_template("report.html").render(
        record=record,
        data=data,
        payload=payload,
        import_map=import_map(),
        has_crops=bool(evidence.crops),
        has_votes=bool((evidence.listing.results.get("votes", pd.Series()) != "").any()),
        has_map=analysis.umap is not None,
        sheet=evidence.sheet,
        lanes=evidence.lanes,
        metrics=evidence.metrics,
        plates=plates,
        calls_of_passing=outcomes.calls_of_passing(table),
        n_overruled=outcomes.overruled_calls(table),
        failures_by_type=evidence.failures_by_type,
        described=described,
        compared_trees=compared_trees,
        population_tree=study.population_tree(analysis),
        folder_name=folder_name,
        methods=methods_paragraph(record),
        provenance={title: _flattened(record[title]) for title in _PROVENANCE},
    )
