"""A paragraph on how a run was computed, for a paper's methods section."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cellsight.numerics.pca import COMPONENTS
from cellsight.numerics.variable_genes import VARIABLE_GENES
from cellsight.runs.artifacts.findings import Comparison, Findings
from cellsight.runs.record_notes import CALLING_METHODS, PASSED_FOR_TYPE

Record = Mapping[str, Any]


def _range(values: Iterable[float]) -> str:
    ordered = sorted(values)
    lowest, highest = ordered[0], ordered[-1]
    return f"{lowest:,g}" if lowest == highest else f"{lowest:,g} to {highest:,g}"


def calling_methods(record: Record) -> list[str]:
    """Say how one sample's cells were called and named. A study takes these over from its members."""
    models = record["models"]
    quality = record["decisions"].get("quality", {})
    sentences = []
    if "detector" in models:
        sentences.append(
            "Cells at each capture site were counted in the chip's picture by an ensemble of Faster R-CNN "
            f"detectors, after ImageDoubler (model {models['detector']['name']}, score threshold "
            f"{record['settings']['threshold']}), and sites were called by majority vote."
        )
    if "fastq" in record["inputs"]:
        sentences.append(
            "Reads were demultiplexed by row barcode with at most one mismatch, quantified with kallisto, "
            "and summed to genes."
        )
    check = quality.get("picture_and_counts")
    mixed_up = isinstance(check, dict) and check["mix_up"]
    if check and not mixed_up:
        sentences.append(
            "Picture calls were combined with each site's counts, calibrated on the chip itself."
        )
    if "doublet_rates" in quality:
        sentences.append(
            "Doublets were found in each lane by a classifier of its cells against artificial "
            "doublets, after scDblFinder, with the expected rate as a prior, and were excluded."
        )
    if "annotator" in models:
        sentences.append(models["annotator"]["methods"])
    return sentences


def _quality(record: Record) -> Iterator[str]:
    summary = record["summary"]
    quality = record["decisions"].get("quality", {})
    limits = list(quality.get("qc_limits", {}).values())
    if limits:
        fewest = _range(own["min_genes"] for own in limits)
        ceilings = [own["max_genes"] for own in limits if own["max_genes"]]
        most = f" or over {_range(ceilings)}" if ceilings else ""
        percents = [own["max_mito"] for own in limits if own["max_mito"] is not None]
        mito = f" or over {_range(percents)}% mitochondrial counts" if percents else ""
        by_sample = ", by limits for each sample within its lane" if len(limits) > 1 else ""
        yield f"Cells with under {fewest}{most} genes{mito} were excluded{by_sample}."
        if not percents:
            yield "The counts have no mitochondrial genes, so their share set no limit."
    if passed := quality.get(PASSED_FOR_TYPE):
        by_lineage = ", ".join(f"{n:,} {lineage}" for lineage, n in passed.items())
        yield f"Cells beyond a limit were kept where that is usual for their type ({by_lineage})."
    if summary["reviewed"]:
        yield f"{summary['reviewed']:,} calls were reviewed in the report."
    if summary["corrected"] and "annotator" in record["models"]:
        yield (
            f"A reviewer decided on the types of {summary['corrected']:,} cells, and changed those of "
            f"{summary['types_changed']:,}."
        )
    elif summary["corrected"]:
        yield f"A reviewer gave the types of {summary['corrected']:,} cells."
    yield f"{summary['pass_qc']:,} of {summary['rows']:,} passed."


def _structure(analysis: Record) -> Iterator[str]:
    yield (
        f"Counts were scaled to 10,000 a cell and log-transformed, and up to {COMPONENTS} principal "
        f"components were taken from up to {VARIABLE_GENES:,} variable genes."
    )
    if "integrated_by" in analysis:
        within = ", within each lineage" if analysis["integrated_within_lineages"] else ""
        yield f"The components were integrated by {analysis['integrated_by']} with Harmony{within}."
    yield (
        f"Leiden clusters (igraph, resolution {analysis['resolution']:g}) were found on the "
        f"{analysis['neighbours']}-nearest-neighbour graph of {analysis['cells_fitted']:,} cells, and "
        "marker genes by t-tests of each group against the other cells. The graph was laid out by "
        "cellsight's own variant of UMAP's optimisation, which moves all cells at once."
    )
    if analysis["cells_fitted"] < analysis["cells"]:
        yield "The other cells took their cluster and place from their nearest neighbours among those."


def _populations(record: Record) -> Iterator[str]:
    if column := record["settings"]["populations"]:
        yield f"Cells were grouped into populations by {column}."
    elif record["decisions"]["analysis"].get("cut_through_tree"):
        yield (
            "Populations were one cut through the tree of types, and a cell with a broader name went "
            "to its likeliest population. Shares count such a cell by its probabilities."
        )


def _composition_test(analysis: Record) -> str:
    return (
        "Shares were compared on the logit scale by a moderated t-test after propeller and limma, with "
        "each type's variance scaled by the noise of counting it. As in limma's treat, a change "
        "had to exceed what the difference in depth could cause, taken as the ratio of the depths to "
        f"the power of {analysis['depth_drift']:g}, and the doubt in the names of the type's cells."
    )


def _expression_test(analysis: Record, comparisons: list[Comparison]) -> Iterator[str]:
    designs = [comparison.design for comparison in comparisons]
    tested = [comparison for comparison in comparisons if comparison.genes]
    within = "of all types together" if analysis["all_cells_together"] else "of each population"
    if any(design.replicate_column for design in designs):
        test = "PyDESeq2's Wald test" if tested else "PyDESeq2's fold changes alone"
        yield f"The counts {within} were summed for each replicate, and compared by {test}."
    if not all(design.replicate_column for design in designs):
        yield (
            f"Without replicates, fold changes were fitted by PyDESeq2 to up to "
            f"{analysis['cells_a_side']} cells {within} on each side."
        )
    if analysis["lineages_tested"]:
        yield "A lineage's populations were weighted alike in every replicate."
    if tested:
        yield (
            "Genes got no p-value where one replicate (by Cook's distance, or by leaving it out), a "
            "few cells or the estimated ambient RNA explained them."
        )


def _comparison(record: Record) -> Iterator[str]:
    analysis = record["decisions"]["analysis"]
    comparisons = Findings.model_validate(record["findings"]).comparisons
    for design in (comparison.design for comparison in comparisons):
        yield f"In {design.by}, {design.group} was compared with {design.against} ({design.phrase})."
    has_p_values = any(not comparison.design.no_p_values_because for comparison in comparisons)
    if has_p_values:
        yield _composition_test(analysis)
    if "lineages_tested" in analysis:
        yield from _expression_test(analysis, comparisons)
    if has_p_values:
        yield (
            "P-values were adjusted by Benjamini and Hochberg's method, within each comparison: over "
            "the populations and lineages for shares, and over each one's genes for expression."
        )


def methods_paragraph(record: Record) -> str:
    """Write the paragraph from the content of run.json."""
    decisions = record["decisions"]
    sentences = [
        f"The data were analysed with cellsight {record['versions']['cellsight']}.",
        *record[CALLING_METHODS],
        *_quality(record),
    ]
    merged = decisions.get("counts", {})
    if "shared_genes" in merged:
        sentences.append(
            f"{len(merged['samples'])} samples were merged on the "
            f"{merged['shared_genes']:,} genes that they share."
        )
    analysis = decisions.get("analysis", {})
    if "cells_fitted" in analysis:
        sentences += _structure(analysis)
        sentences += _populations(record)
        sentences += _comparison(record)
    return " ".join([*sentences, *record["not_assessed"]])
