"""Collects what a report shows from a run's stored outputs. It opens no model and no input file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cellsight.core import limits
from cellsight.core.qc_limits import Limits
from cellsight.reporting.gathered import Results
from cellsight.reporting.page import pictures
from cellsight.reporting.page.cell_types import describe_types
from cellsight.reporting.page.expression import Expression, describe_expression
from cellsight.reporting.page.gene_levels import GeneLevels, best_first, read_gene_levels
from cellsight.reporting.page.lanes import LaneSummary, summarise_lanes
from cellsight.reporting.page.listing import MOST_ON_MAP, Listing, choose_rows
from cellsight.reporting.page.markers import expressed_markers, specific_markers, tested_markers
from cellsight.reporting.page.outcomes import failures_by_type
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.counts import Metric
from cellsight.runs.artifacts.plan import MEAN_IMAGES, read_labels
from cellsight.runs.artifacts.sites import BOXES, CORNERS, SITES, all_crops
from cellsight.runs.artifacts.tables import read_table
from cellsight.runs.populations import Ancestry
from cellsight.v1.tasks_pb2 import SheetPlace

# Without a map, rows are only looked up, and reading more cells' genes would slow the quickest runs.
_MOST_WITHOUT_MAP = 4000


@dataclass
class Evidence:
    """Holds what a report shows beside the record and the analysis. A part may be empty."""

    listing: Listing
    # What a review of this run is about, and which decisions it has applied.
    review: dict[str, Any]
    types: list[dict[str, Any]]
    cluster_markers: dict[str, list[str]]
    expression: Expression
    is_calibrated: bool
    failures_by_type: list[dict[str, Any]]
    lanes: list[LaneSummary]
    # By the column `qc_group`.
    qc_limits: list[Limits]
    metrics: list[Metric]
    # Where the run lies among a sheet's, if it is one of them.
    sheet: SheetPlace | None
    gene_images: list[dict[str, Any]] = field(default_factory=list)
    # By a site's name.
    crops: dict[str, dict[str, Any]] = field(default_factory=dict)
    boxes: dict[str, dict[str, list[list[float]]]] = field(default_factory=dict)
    applied_calls: dict[str, Any] = field(default_factory=dict)


def _detected_boxes(run: Results) -> dict[str, dict[str, list[list[float]]]]:
    """Give each site's ``counted`` boxes, and the ``uncounted`` ones that scored too low."""
    table = read_table(run.work.file(run.outputs.calls, BOXES))
    corners = table[CORNERS].to_numpy(float).round(2).tolist()
    boxes: dict[str, dict[str, list[list[float]]]] = {}
    for name, is_counted, box in zip(table["cell_id"], table["counted"], corners, strict=True):
        site = boxes.setdefault(name, {"counted": [], "uncounted": []})
        site["counted" if is_counted else "uncounted"].append(box)
    return boxes


def _listing(run: Results, analysis: Analysis, genes: list[str]) -> Listing:
    table = analysis.table
    if analysis.umap is not None or table["row"].notna().any():
        most = MOST_ON_MAP
    else:
        most = limits.SITES if len(table) <= limits.SITES else _MOST_WITHOUT_MAP
    positions = choose_rows(table, most)
    results = table.iloc[positions]
    levels = GeneLevels.none(len(positions))
    if run.counts:
        levels = read_gene_levels(run.counts, results["matrix_row"].to_numpy(int), genes)
    probabilities = run.obsm.get("probabilities")
    return Listing(
        positions=positions,
        results=results,
        metadata=run.columns.iloc[positions],
        probabilities=None if probabilities is None else probabilities.iloc[positions],
        genes=levels,
    )


def _lineages(run: Results) -> "pd.Series[str]":
    """Give each row the model's broad type, which the results have only for those that pass QC."""
    if run.card is None:
        return pd.Series("", run.table.index)
    labels = read_labels(run.work.folder(run.outputs.labels)).set_index("matrix_row")
    # A study keeps only the probabilities, and leaves this to its samples' reports.
    types = labels.get("cell_type", pd.Series("", labels.index))
    lineages = types.map(run.card.broad_types).fillna(types)
    return run.table["matrix_row"].map(lineages).fillna("")


def collect_evidence(run: Results, analysis: Analysis) -> Evidence:
    outputs = run.outputs
    card = run.card
    expression = describe_expression(analysis.differential)
    of_model = card.markers if card else {}
    of_populations = tested_markers(analysis.markers, "cell_type")
    of_clusters = tested_markers(analysis.markers, "cluster")
    rankings = [
        *of_clusters.values(),
        *of_populations.values(),
        *of_model.values(),
        *(comparison["top"] for comparison in expression.comparisons),
    ]
    listing = _listing(run, analysis, best_first(rankings))
    cells, genes = listing.results, listing.genes
    types = describe_types(
        analysis.table,
        card,
        expressed_markers(of_model, genes, cells["cell_type"], Ancestry.of(card)),
        specific_markers(of_populations, genes, cells["population"]),
    )
    cluster_markers = specific_markers(of_clusters, genes, cells["cluster"])
    spec = run.task.spec
    evidence = Evidence(
        listing=listing,
        review=run.review_context,
        types=types,
        cluster_markers=cluster_markers,
        expression=expression,
        is_calibrated=card is None or card.calibrated,
        failures_by_type=failures_by_type(run.table, _lineages(run)),
        lanes=summarise_lanes(run),
        qc_limits=[group.limits for group in run.lanes.qc_groups],
        metrics=run.counts.facts.metrics if run.counts else [],
        sheet=spec.sheet if spec.HasField("sheet") else None,
    )
    evidence.applied_calls = {
        name: decision.model_dump(mode="json") for name, decision in run.decisions.items()
    }
    if card and card.side and outputs.HasField("plan"):
        means = np.load(run.work.file(outputs.labels, MEAN_IMAGES))
        present = analysis.table["cell_type"].value_counts().index
        evidence.gene_images = pictures.gene_images(card, means, present)
    if outputs.HasField("sites"):
        n_sites = len(read_table(run.work.file(outputs.sites, SITES)))
        evidence.crops = pictures.crop_pictures(all_crops(run.work.folder(outputs.sites)), n_sites)
        evidence.boxes = _detected_boxes(run)
    return evidence
