"""A finished run in a folder, as Python programs get it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cellsight.runs import outputs
from cellsight.runs.columns import TEXT_COLUMNS


@dataclass(frozen=True)
class RunResult:
    """A finished run: its folder, and the content of its run.json."""

    folder: Path
    record: dict[str, Any]

    @property
    def report(self) -> Path:
        return self.folder / outputs.REPORT

    def cells(self) -> pd.DataFrame:
        """cells.csv. Only blanks are missing values, so a cell or sample named NA stays one."""
        path = self.folder / outputs.CELLS_CSV
        return pd.read_csv(
            path,
            dtype=dict.fromkeys(TEXT_COLUMNS, str),
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )


def read_result(folder: Path) -> RunResult:
    return RunResult(folder, json.loads((folder / outputs.RUN_JSON).read_bytes()))
