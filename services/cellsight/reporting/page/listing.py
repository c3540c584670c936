"""The rows that a report lists: all of a small run, and a sample of a large one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cellsight.core.arrays import Floats, Ints
from cellsight.reporting.page.gene_levels import STEP, GeneLevels
from cellsight.reporting.page.packing import json_values
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.columns import public

EMPTY_DROPLET = "empty_droplet"
# As many dots as a browser redraws without a wait.
MOST_ON_MAP = 20_000
# In a sample of a large run. More doubtful rows than this are more than anyone reviews.
_MOST_DOUBTFUL = 2000
_MOST_FAILED = 2000
_FEWEST_OF_A_KIND = 100
_GUESSES = 3
_MOST_METADATA_COLUMNS = 100
# A column with more different texts than this names cells, and is no use as colours.
_MOST_CATEGORIES = 200
_LONGEST_TEXT = 200
# The script has no use for these.
_UNSHOWN_COLUMNS = ["n_cells", "x", "y", "cell_ontology_id", "population_ontology_id"]
# Nor for these, where all rows have the same.
_SHOWN_IF_SEVERAL = ["sample", "lane"]


def doubt(table: pd.DataFrame) -> "pd.Series[float]":
    """Give the chance of a wrong call, by which the review queue is ordered."""
    chance = 1 - table["occupancy_confidence"].astype(float)
    if "review_priority" in table:
        chance = table["review_priority"].astype(float).fillna(chance)
    return chance.fillna(0)


def choose_rows(table: pd.DataFrame, most: int) -> Ints:
    """Give the positions of at most ``most`` rows. Those that matter most come first.

    They are the reviewed and the most doubtful, then some of each type and cluster so that a rare one
    can be looked at, then a random sample. Empty droplets are listed only where every row is.
    """
    positions = np.arange(len(table))
    if len(table) > most:
        positions = np.flatnonzero(table["qc"] != EMPTY_DROPLET)
    positions = np.random.default_rng(0).permutation(positions)
    rows = table[["qc", "needs_review", "reviewed_by", "cell_type", "cluster"]].iloc[positions]

    is_passing = (rows["qc"] == PASS).to_numpy()
    is_early = np.zeros(len(rows), bool)
    for column in ("cell_type", "cluster"):
        is_early |= rows.groupby(column, sort=False).cumcount().to_numpy() < _FEWEST_OF_A_KIND
    is_late = ~is_passing & (np.cumsum(~is_passing) > _MOST_FAILED)
    turn = np.select([is_early & is_passing, is_late], [1, 3], default=2)

    flagged = np.flatnonzero(rows["needs_review"] != "")
    most_doubtful_first = np.argsort(-doubt(table.iloc[positions[flagged]]).to_numpy())
    turn[flagged[most_doubtful_first[:_MOST_DOUBTFUL]]] = 0
    turn[np.flatnonzero(rows["reviewed_by"] != "")[:_MOST_DOUBTFUL]] = 0
    chosen: Ints = positions[np.argsort(turn, kind="stable")[:most]]
    return chosen


def _is_numeric(column: "pd.Series[Any]") -> bool:
    return bool(pd.api.types.is_any_real_numeric_dtype(column))


def _short_texts(column: "pd.Series[Any]") -> list[str]:
    codes, values = pd.factorize(column)
    texts = np.array([*(str(value)[:_LONGEST_TEXT] for value in values), ""], object)
    return list(texts[codes])


def _result_columns(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Keep those that have any value, so that droplets get no empty columns of a chip's."""
    shown = public(rows).drop(columns=_UNSHOWN_COLUMNS)
    shown = shown.drop(columns=[name for name in _SHOWN_IF_SEVERAL if shown[name].nunique() == 1])
    for private in ("votes", "model_occupancy"):
        shown[private] = rows.get(private, "")
    if "qc_group" in rows:
        shown["qc_group"] = rows["qc_group"]
    shown["doubt"] = doubt(rows).round(4)
    columns = []
    for name, column in shown.items():
        if _is_numeric(column):
            values = json_values(column)
        else:
            # Decisions name cells by their whole id.
            values = column.tolist() if name == "cell_id" else _short_texts(column)
        if any(value not in (None, "") for value in values):
            columns.append({"name": name, "values": values})
    return columns


def _metadata_columns(rows: pd.DataFrame, skipped: Iterable[str]) -> list[dict[str, Any]]:
    """Give the user's columns that a map can be coloured by."""
    columns = []
    for name, column in rows.drop(columns=list(skipped), errors="ignore").items():
        n_values = column.nunique()
        if n_values < 2 and column.notna().all():
            continue
        title = str(name)[:_LONGEST_TEXT]
        if _is_numeric(column) and not _is_numbered_category(column):
            columns.append({"name": title, "values": json_values(column.astype(float).round(4))})
        elif 0 < n_values <= _MOST_CATEGORIES:
            texts = _short_texts(column.astype("Int64") if _is_numeric(column) else column)
            columns.append({"name": title, "values": texts})
        if len(columns) == _MOST_METADATA_COLUMNS:
            break
    return columns


def _is_numbered_category(column: "pd.Series[float]") -> bool:
    """A few whole numbers, such as donors' or batches', are names and not a scale."""
    values = column.dropna().unique()
    return len(values) <= 16 and all(abs(value) < 1e15 and value % 1 == 0 for value in values)


def _guesses(probabilities: pd.DataFrame) -> dict[str, Any]:
    values: Floats = np.nan_to_num(probabilities.to_numpy(float))
    best = np.argsort(-values, axis=1, kind="stable")[:, :_GUESSES]
    return {
        "names": list(probabilities.columns),
        "types": best.tolist(),
        "chances": np.take_along_axis(values, best, axis=1).round(3).tolist(),
    }


@dataclass(frozen=True)
class Listing:
    """``positions`` are the listed rows of the run's table, as `choose_rows` orders them.

    ``results``, ``metadata`` and ``probabilities`` have a row for each, and ``genes`` a column.
    """

    positions: Ints
    results: pd.DataFrame
    metadata: pd.DataFrame
    probabilities: pd.DataFrame | None
    genes: GeneLevels

    def take(self, rows: Ints) -> "Listing":
        return Listing(
            self.positions[rows],
            self.results.iloc[rows],
            self.metadata.iloc[rows],
            None if self.probabilities is None else self.probabilities.iloc[rows],
            GeneLevels(self.genes.names, self.genes.levels[:, rows]),
        )

    def in_file_order(self) -> "Listing":
        return self.take(np.argsort(self.positions))

    def with_half_the_rows(self) -> "Listing":
        return self.take(np.arange(len(self.positions) // 2))

    def with_half_the_genes(self) -> "Listing":
        n_genes = len(self.genes.names) // 2
        halved = GeneLevels(self.genes.names[:n_genes], self.genes.levels[:n_genes])
        return replace(self, genes=halved)

    def for_script(self) -> dict[str, Any]:
        """Give all but the genes' levels, which are packed as bytes."""
        return {
            "positions": self.positions.tolist(),
            "columns": _result_columns(self.results),
            "metadata": _metadata_columns(self.metadata, skipped=["sample"]),
            "guesses": None if self.probabilities is None else _guesses(self.probabilities),
            "genes": self.genes.names,
            "expression_step": STEP,
        }
