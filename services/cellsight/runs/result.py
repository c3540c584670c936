"""A finished run in a folder, as Python programs get it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cellsight.core.errors import InputError, examples
from cellsight.core.printing import one_line
from cellsight.runs import outputs
from cellsight.runs.columns import TEXT_COLUMNS
from cellsight.runs.summary_lines import folded_warnings, summary_lines

if TYPE_CHECKING:
    from anndata import AnnData

# The other tables' columns of names. A condition 1.10 or a sample 007 is no number.
_NAMES = ("group", "against", "parent", "gene", "by", "flags", "not_tested_because")


@dataclass(frozen=True, repr=False)
class RunResult:
    """Holds a finished run's folder and its run.json, and reads its files when they are asked for.

    The result of a sample sheet is that of its study. Where the sheet has none or several,
    ``folder`` is the sheet's, ``record`` is empty, and the files are those of its ``runs``.
    """

    folder: Path
    record: dict[str, Any]
    # A sheet's samples and studies, by the names of their folders.
    runs: Mapping[str, "RunResult"] = field(default_factory=dict)

    @property
    def report(self) -> Path:
        return self.folder / (outputs.REPORT if self.record else outputs.INDEX)

    def _file(self, name: str, needs: str) -> Path:
        if not self.record:
            remedy = f"Choose one of result.runs: {examples(self.runs, 20)}"
            raise InputError(self.folder, "holds several runs", remedy)
        if not (self.folder / name).exists():
            raise InputError(self.folder, f"has no {name}", f"That takes {needs}")
        return self.folder / name

    def _table(self, name: str, needs: str) -> pd.DataFrame:
        """Only blanks are missing values, so a cell or sample named NA stays one."""
        return pd.read_csv(
            self._file(name, needs),
            dtype=dict.fromkeys((*TEXT_COLUMNS, *_NAMES), str),
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )

    def cells(self) -> pd.DataFrame:
        """Reads cells.csv, which has a row for each droplet, well or site."""
        return self._table(outputs.CELLS_CSV, "a finished run")

    def samples(self) -> pd.DataFrame:
        """Reads samples.csv, which has each sample's metadata, depth, QC and flags."""
        return self._table(outputs.SAMPLES, "the analysis, and two samples or more")

    def markers(self) -> pd.DataFrame:
        """Reads markers.csv, which has the genes that mark each cluster and population."""
        return self._table(outputs.MARKERS, "the analysis, and enough cells that pass")

    def composition(self) -> pd.DataFrame:
        """Reads composition.csv, which compares each population's share between the conditions."""
        return self._table(outputs.COMPOSITION, "`compare`, and cell types")

    def differential(self) -> pd.DataFrame:
        """Reads differential.csv, which compares each gene between the conditions."""
        return self._table(outputs.DIFFERENTIAL, "`compare`, and enough cells that pass")

    def adata(self, *, backed: bool = False) -> "AnnData":
        """Reads cells.h5ad: the counts with all results. ``backed`` leaves the counts on disk."""
        import anndata

        path = self._file(outputs.CELLS_H5AD, "counts or FASTQ files")
        return anndata.read_h5ad(path, backed="r" if backed else None)

    def pseudobulk(self) -> "AnnData":
        """Reads pseudobulk.h5ad, which has the summed counts that were tested."""
        import anndata

        return anndata.read_h5ad(self._file(outputs.PSEUDOBULK, "`compare`, and replicates"))

    def __repr__(self) -> str:
        """Gives the lines that the terminal ends with, which is also what a notebook shows."""
        records = [self.record] if self.record else [run.record for run in self.runs.values()]
        lines = []
        for record in records:
            lines += summary_lines(record)
            lines += [f"  Warning: {warning}" for warning in folded_warnings(record)]
        return "\n".join(map(one_line, [*lines, f"Report: {self.report}"]))


def read_result(folder: Path) -> RunResult:
    return RunResult(folder, json.loads((folder / outputs.RUN_JSON).read_bytes()))
