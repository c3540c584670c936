"""cellsight from Python."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from cellsight.core.errors import CellsightError, InputError
from cellsight.core.progress import Progress, Silent
from cellsight.core.settings import Settings, from_environment
from cellsight.embedded.studies import run_spec
from cellsight.runs.keywords import RunKeywords, with_keywords_of
from cellsight.runs.options import parse_options
from cellsight.runs.result import RunResult
from cellsight.runs.spec import make_spec

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["CellsightError", "InputError", "annotate", "run"]

_NEEDED_FOR_COUNTS = ("ingest.counts.intake", "expression.stage", "reporting.stage")


@with_keywords_of(RunKeywords)
def run(*, out: str | Path, progress: Progress | None = None, **options: Any) -> RunResult:
    """Say of each library whether it was exactly one cell, and of which type.

    This does what `cellsight run` does, and its keywords are that command's flags with underscores.
    It needs ``image``, ``counts`` or ``fastq``. A run that was interrupted resumes when it is
    called again.

    Parameters
    ----------
    {keywords}

    Returns
    -------
    The finished run: its ``folder``, its ``record`` (run.json), its ``report`` and ``cells()``.

    Raises
    ------
    InputError
        If a file or an option can't be used. The message names the cause and the remedy.

    Examples
    --------
    >>> result = cellsight.run(counts="outs/", annotator="pbmc", out="results")
    >>> result.cells()["cell_type"].value_counts()
    """
    parsed = parse_options(options)
    # Digests are taken outside the GIL, so what a run of counts needs is imported meanwhile.
    with ThreadPoolExecutor(1) as pool:
        pinning = pool.submit(make_spec, parsed, from_environment(Settings))
        if parsed.counts:
            for module in _NEEDED_FOR_COUNTS:
                import_module(f"cellsight.{module}")
    return run_spec(pinning.result(), Path(out), progress or Silent())


def annotate(
    adata: "AnnData",
    *,
    annotator: str | Path,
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
    The columns of cells.csv as ``--no-analysis`` gives them, indexed like ``adata.obs``.

    Raises
    ------
    InputError
        If ``adata`` has no counts, is of another species or has too few of the model's genes.

    Examples
    --------
    >>> adata.obs["cell_type"] = cellsight.annotate(adata, annotator="pbmc")["cell_type"]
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
