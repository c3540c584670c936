"""Collects what a report shows from a run's stored outputs. It opens no model and no input file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellsight.core import limits
from cellsight.reporting.gathered import Results
from cellsight.reporting.page import figures, pictures
from cellsight.reporting.page.cell_types import describe_types, found_markers
from cellsight.reporting.page.gene_levels import GeneLevels, best_first, read_gene_levels
from cellsight.reporting.page.listing import MOST_ON_MAP, Listing, choose_rows
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.plan import MEAN_IMAGES
from cellsight.runs.artifacts.sites import BOXES, CORNERS, SITES, all_crops
from cellsight.runs.artifacts.tables import read_table

# Without a map, rows are only looked up, and reading more cells' genes would slow the quickest runs.
_MOST_WITHOUT_MAP = 4000


@dataclass
class Evidence:
    """What a report shows beside the record and the analysis, each part only where the run has it."""

    listing: Listing
    # What a review of this run is about, and which decisions it has applied.
    review: dict[str, Any]
    types: list[dict[str, Any]]
    comparisons: list[dict[str, Any]]
    is_calibrated: bool = True
    gene_images: list[dict[str, Any]] = field(default_factory=list)
    # By a site's name.
    crops: dict[str, dict[str, Any]] = field(default_factory=dict)
    boxes: dict[str, dict[str, list[list[float]]]] = field(default_factory=dict)
    reviewed_boxes: dict[str, Any] = field(default_factory=dict)


def _detected_boxes(run: Results) -> dict[str, dict[str, list[list[float]]]]:
    """Each site's ``counted`` boxes, and the ``uncounted`` ones that scored too low."""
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


def collect_evidence(run: Results, analysis: Analysis) -> Evidence:
    outputs = run.outputs
    types = describe_types(analysis.table, run.card, analysis.markers)
    comparisons = figures.comparisons(analysis.differential)
    rankings = [
        *found_markers(analysis.markers, "cluster").values(),
        *(facts.get("markers", []) for facts in types),
        *map(figures.top_genes, comparisons),
    ]
    listing = _listing(run, analysis, best_first(rankings))
    evidence = Evidence(listing, dict(run.review_context), types, comparisons)
    if run.card:
        evidence.is_calibrated = run.card.calibrated
    if run.card and run.card.side and outputs.HasField("plan"):
        means = np.load(run.work.file(outputs.labels, MEAN_IMAGES))
        present = analysis.table["cell_type"].value_counts().index
        evidence.gene_images = pictures.gene_images(run.card, means, present)
    if outputs.HasField("sites"):
        n_sites = len(read_table(run.work.file(outputs.sites, SITES)))
        evidence.crops = pictures.crop_pictures(all_crops(run.work.folder(outputs.sites)), n_sites)
        evidence.boxes = _detected_boxes(run)
        evidence.reviewed_boxes = {name: one.boxes or [] for name, one in run.decisions.items()}
    return evidence
