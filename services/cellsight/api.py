"""cellsight from Python."""

import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from cellsight.core.errors import CellsightError, InputError
from cellsight.core.progress import Progress, Silent
from cellsight.core.settings import Settings, from_environment
from cellsight.embedded.from_python import counts_file, sheet_file
from cellsight.embedded.studies import run_spec
from cellsight.runs.keywords import RunKeywords, with_keywords_of
from cellsight.runs.options import parse_options
from cellsight.runs.result import RunResult, read_result
from cellsight.runs.spec import make_spec
from cellsight.runs.summary_lines import members_of

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["CellsightError", "InputError", "RunResult", "annotate", "run"]

_NEEDED_FOR_COUNTS = ("ingest.counts.intake", "expression.stage", "reporting.stage")


def _run_sample(options: Mapping[str, Any], out: Path, progress: Progress) -> RunResult:
    parsed = parse_options(options)
    # Digests are taken outside the GIL, so what a run of counts needs is imported meanwhile.
    with ThreadPoolExecutor(1) as pool:
        pinning = pool.submit(make_spec, parsed, from_environment(Settings))
        if parsed.counts:
            for module in _NEEDED_FOR_COUNTS:
                import_module(f"cellsight.{module}")
    return run_spec(pinning.result(), out, progress, parsed.sample)


def _run_sheet(sheet: Path, options: Mapping[str, Any], out: Path, progress: Progress) -> RunResult:
    from cellsight.embedded.batches import run_samplesheet

    outcomes = run_samplesheet(sheet, options, out, progress)
    if failed := [outcome for outcome in outcomes if outcome.error]:
        are_inputs = all(outcome.exit_code == InputError.exit_code for outcome in failed)
        causes = " ".join(f"{outcome.name}: {outcome.error}" for outcome in failed).rstrip(".")
        raise (InputError if are_inputs else CellsightError)(
            sheet.name,
            f"has {len(failed)} of {len(outcomes)} runs that failed. {causes}",
            f"The others are in {out}, and are not done again",
        )
    runs = {outcome.folder: read_result(out / outcome.folder) for outcome in outcomes}
    studies = [result for result in runs.values() if members_of(result.record)]
    if len(studies) == 1:
        return replace(studies[0], runs=runs)
    return RunResult(out, {}, runs)


@with_keywords_of(RunKeywords)
def run(
    *,
    out: str | Path,
    samplesheet: str | Path | pd.DataFrame | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> RunResult:
    """Say of each droplet, well or site whether it was exactly one cell, and of which type.

    This does what `cellsight run` does, and its keywords are that command's flags with underscores.
    It needs ``image``, ``counts``, ``fastq`` or ``samplesheet``. A run that was interrupted resumes
    when it is called again.

    Parameters
    ----------
    {keywords}

    Returns
    -------
    The finished run, or a sheet's study. It prints as a summary, and gives ``adata()``, each table
    such as ``cells()`` and ``differential()``, its ``record`` (run.json) and its ``report``.

    Raises
    ------
    InputError
        If a file or an option can't be used. The message names the cause and the remedy. A sheet's
        sample that fails is raised once the others have run.

    Examples
    --------
    >>> result = cellsight.run(counts=adata, out="results")
    >>> result.cells()["population"].value_counts()
    """
    if not str(out).strip():
        raise InputError("out", "is blank", "Give a folder, or `.` for the working directory")
    out, progress = Path(out).expanduser().absolute(), progress or Silent()
    options = {name: value for name, value in options.items() if value is not None}
    with ExitStack() as files:
        if samplesheet is not None:
            if isinstance(samplesheet, pd.DataFrame):
                samplesheet = files.enter_context(sheet_file(samplesheet, out))
            elif not str(samplesheet).strip():
                raise InputError("samplesheet", "is blank", "Give a file or a DataFrame")
            return _run_sheet(Path(samplesheet), options, out, progress)
        if not isinstance(options.get("counts", ""), str | PathLike):
            options["counts"] = files.enter_context(counts_file(options["counts"], out))
        return _run_sample(options, out, progress)


def annotate(
    adata: "AnnData",
    *,
    annotator: str | Path = "atlas",
    tissue: str | None = None,
    layer: str | None = None,
    batch_correction: Literal["auto", "none", "cca", "harmony", "combat"] = "auto",
    batch_key: str | None = None,
    unknown_quota: float | None = None,
    min_genes: int | None = None,
    max_genes: int | None = None,
    max_mito: float | None = None,
    umis: bool | None = None,
    sample: str | None = None,
    metadata: str | Path | None = None,
) -> pd.DataFrame:
    """Name the type of each cell of ``adata``, which is left unchanged.

    Nothing is left on disk. What `cellsight run` would warn of is issued as Python warnings.

    Parameters
    ----------
    adata
        Cells by genes, with counts in ``X``, ``.raw`` or a layer. They may be backed by a
        file or lazy, and are then read a few cells at a time.
    annotator
        A built-in model's name, a bundle's folder or a CellTypist model's file.
    tissue
        Consider only the types that are found in this tissue.
    layer
        Where the counts are, if that can't be told: ``"X"``, ``"raw"`` or a layer's name.
    batch_correction
        How the cells are moved towards the model's reference.
    batch_key
        A column of ``adata.obs`` whose batches are each checked and corrected on their own.
    unknown_quota
        Call this share of the cells Unknown, in place of the model's own thresholds.
    min_genes, max_genes, max_mito
        Fixed QC limits in place of those fitted to the sample. ``max_mito`` is a percentage.
    umis
        Whether the counts are of molecules. By default that is told from them.
    sample
        The name for the ``sample`` column.
    metadata
        A CSV, TSV or .xlsx file of more columns about the cells, for ``batch_key`` or ``sample``.

    Returns
    -------
    The columns of cells.csv as ``--no-analysis`` gives them, indexed like ``adata.obs``. Among
    them are ``cell_type``, the finest name that a cell supports, and ``population``, for counting.

    Raises
    ------
    InputError
        If ``adata`` has no counts, is of another species or has too few of the model's genes.

    Examples
    --------
    >>> adata.obs["population"] = cellsight.annotate(adata)["population"]
    """
    from cellsight.embedded.in_memory import label_matrices
    from cellsight.ingest.counts.anndata_files import read_in_memory

    options = parse_options(
        {
            "counts": "AnnData",
            "analysis": False,
            "annotator": annotator,
            "tissue": tissue,
            "layer": layer,
            "batch_correction": batch_correction,
            "batch_key": batch_key,
            "unknown_quota": unknown_quota,
            "min_genes": min_genes,
            "max_genes": max_genes,
            "max_mito": max_mito,
            "umis": umis,
            "sample": sample,
            "metadata": metadata,
        }
    )
    matrices = read_in_memory(adata)
    labelled = label_matrices(matrices, options)
    for message in labelled.warnings:
        warnings.warn(message, stacklevel=2)
    return labelled.table
