"""A paragraph on how a run was computed, for a paper's methods section."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cellsight.numerics.pca import COMPONENTS
from cellsight.numerics.variable_genes import VARIABLE_GENES
from cellsight.runs.record_notes import CALLING_METHODS, PASSED_FOR_TYPE

Record = Mapping[str, Any]


def _range(values: Iterable[float]) -> str:
    ordered = sorted(values)
    lowest, highest = ordered[0], ordered[-1]
    return f"{lowest:,g}" if lowest == highest else f"{lowest:,g} to {highest:,g}"


def calling_methods(record: Record) -> list[str]:
    """How one sample's cells were called and named. A group takes these over from its members."""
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
            "Picture calls were combined with library size, calibrated on the chip itself."
        )
    if "doublet_rates" in quality:
        sentences.append(
            "Doublets were found in each library by a classifier of its cells against artificial "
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
        by_sample = ", by limits for each sample" if len(limits) > 1 else ""
        yield f"Libraries with under {fewest}{most} genes{mito} were excluded{by_sample}."
        if not percents:
            yield "The counts have no mitochondrial genes, so their share set no limit."
    if passed := quality.get(PASSED_FOR_TYPE):
        by_lineage = ", ".join(f"{n:,} {lineage}" for lineage, n in passed.items())
        yield f"Cells beyond a limit were kept where that is usual for their type ({by_lineage})."
    if summary["reviewed"]:
        yield f"{summary['reviewed']:,} calls were reviewed in the report."
    if summary.get("corrected"):
        yield f"The types of {summary['corrected']:,} cells were corrected by a reviewer."
    yield f"{summary['pass_qc']:,} of {summary['rows']:,} passed."


def _structure(analysis: Record) -> Iterator[str]:
    yield (
        f"Counts were scaled to 10,000 a cell and log-transformed, and up to {COMPONENTS} principal "
        f"components were taken from up to {VARIABLE_GENES:,} variable genes."
    )
    if "integrated_by" in analysis:
        yield f"The components were integrated by {analysis['integrated_by']} with Harmony."
    yield (
        f"Leiden clusters (igraph, resolution {analysis['resolution']:g}) and a UMAP were computed on "
        f"the {analysis['neighbours']}-nearest-neighbour graph of {analysis['cells_fitted']:,} cells, "
        "and marker genes by t-tests of each group against the other cells."
    )
    if analysis["cells_fitted"] < analysis["cells"]:
        yield "The other cells took their cluster and place from their nearest neighbours among those."


def _comparison(analysis: Record, by: str) -> Iterator[str]:
    if "composition" not in analysis:
        return
    yield f"Each value of {by} was compared with {analysis['baseline']}."
    yield f"Composition: {analysis['composition']}."
    if "differential_expression" in analysis:
        yield (
            f"Differential expression was tested with PyDESeq2's Wald test "
            f"({analysis['differential_expression']})."
        )
    yield (
        "P-values were adjusted by Benjamini and Hochberg's method, over the types for composition, "
        "and over each type's genes for expression."
    )


def methods_paragraph(record: Record) -> str:
    """From the content of run.json."""
    decisions = record["decisions"]
    sentences = [
        f"Libraries were assessed with cellsight {record['versions']['cellsight']}.",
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
        sentences += _comparison(analysis, record["settings"]["compare"])
    return " ".join([*sentences, *record["not_assessed"]])
