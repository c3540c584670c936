"""The cells that comparisons work on, and the populations that they are grouped into."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools
from cellsight.core.errors import InputError, examples
from cellsight.core.missing import blank_missing
from cellsight.core.notes import Notes
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.cells import user_column
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.populations import Ancestry, Population, chances_of, with_lineages

_CLUSTER = "cluster"
# More values than this are more likely ids or measurements than populations.
_MOST_POPULATIONS = 200
_NO_TREE = Ancestry({})


def cluster_names(cells: pd.DataFrame) -> "pd.Series[str]":
    return "Cluster " + cells[_CLUSTER]


def chosen_populations(cells: pd.DataFrame, columns: pd.DataFrame, title: str) -> "pd.Series[str]":
    """Read the passing ``cells``' populations from the column that `--populations` names."""
    if title.lower() == _CLUSTER and title not in columns:
        return cluster_names(cells)
    ours = cells.filter(["cell_type", "broad_type", "best_guess"])
    available = ours.assign(**{str(own): column for own, column in columns.items()})
    names = blank_missing(user_column("--populations", title, available.loc[cells.index], cells))
    if not 0 < names[names != ""].nunique() <= _MOST_POPULATIONS:
        raise InputError(
            f"--populations {title}",
            f"must have 1 to {_MOST_POPULATIONS} values among the cells that pass QC",
            "Name a column of cell types, or give cluster",
        )
    return names.where(names != "", UNKNOWN)


@dataclass(frozen=True)
class ComparedCells:
    """Holds the passing cells, in the order of the counts, each with a ``population``.

    Without ``has_types`` those are clusters that nobody asked for, which don't part expression.
    ``labelled`` has the probabilities, and is None unless the populations are a cut through a tree.
    """

    cells: pd.DataFrame
    ancestry: Ancestry
    has_types: bool = True
    labelled: FinalRows | None = None

    @cached_property
    def rows(self) -> list[Population]:
        """List the populations and their lineages. Those of no tree come largest first."""
        sizes = self.cells["population"].value_counts().sort_index()
        largest_first = sizes.sort_values(ascending=False, kind="stable")
        return with_lineages({str(name): n for name, n in largest_first.items()}, self.ancestry)

    @cached_property
    def populations(self) -> list[str]:
        return [row.name for row in self.rows if not row.is_lineage]

    @cached_property
    def under(self) -> Bools:
        """Say which rows each population counts towards: (populations, rows)."""
        return self.ancestry.under(self.populations, [row.name for row in self.rows])

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Give each cell's weight in each population, (cells, populations). A cell's add up to one.

        A cell whose own name is broader than its population is spread over those under that name,
        by its probabilities. Counting it whole would favour the common types in shallow cells.
        """
        cells = self.cells
        weights = np.zeros((len(cells), len(self.populations)), np.float32)
        own = pd.Index(self.populations).get_indexer(cells["population"])
        weights[np.arange(len(cells)), own] = 1
        run = self.labelled
        if run is None or run.card is None or run.probabilities is None:
            return pd.DataFrame(weights, cells.index, self.populations)

        by_model = set(cells.loc[cells["corrected_by"] == "", "population"])
        is_of_model = np.isin(self.populations, list(by_model))
        for (name, population), places in cells.groupby(
            ["cell_type", "population"]
        ).indices.items():
            if name not in self.ancestry.path(self.ancestry.type_of(population))[:-1]:
                continue
            within = self.ancestry.under(self.populations, [name])[:, 0] & is_of_model
            probabilities = run.probabilities[cells.index[places]]
            chances = within * chances_of(
                self.populations, probabilities, run.card.classes, self.ancestry
            )
            weights[places] = chances / chances.sum(axis=1, keepdims=True)
        return pd.DataFrame(weights, cells.index, self.populations)


def group_cells(
    cells: pd.DataFrame, run: FinalRows, notes: Notes, *, is_chosen: bool
) -> ComparedCells:
    """Group the passing ``cells`` by population or, where their samples have no types, by cluster.

    ``is_chosen`` says that the populations are those of `--populations`, which lie in no tree.
    """
    if is_chosen:
        return ComparedCells(cells, _NO_TREE)
    is_typed = cells["population"] != ""
    in_typed_sample = is_typed.groupby(cells["sample"]).transform("any")
    has_model = (cells["best_guess"] != "").any()
    if not has_model and not in_typed_sample.all():
        if is_typed.any():
            notes.warnings.append("Reviewers' types are compared once every sample has some.")
        clustered = cells.assign(population=cluster_names(cells))
        return ComparedCells(clustered, _NO_TREE, has_types=False)
    if not in_typed_sample.all():
        untyped = examples(cells.loc[~in_typed_sample, "sample"].unique())
        notes.not_assessed.append(f"Samples without cell types were not compared: {untyped}.")
    cells = cells.assign(population=cells["population"].where(is_typed, UNKNOWN))[in_typed_sample]
    return ComparedCells(cells, Ancestry.of(run.card), labelled=run)
