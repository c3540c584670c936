"""A matrix as some file holds it, before anything is known about its values."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from cellsight.core import limits
from cellsight.core.arrays import Array, Bools
from cellsight.core.errors import InputError, examples
from cellsight.core.genes import evenly, share_of_genes
from cellsight.core.notes import Notes
from cellsight.ingest.counts.chunks import Chunks, picked_rows, transposed
from cellsight.ingest.counts.features import describe_features
from cellsight.runs.artifacts.counts import Metric

GENES_IN_ROWS = "genes in rows"
CELLS_IN_ROWS = "cells in rows"
NAMES_AT_ONCE = 250_000
_NAMES_JUDGED = 200


class Filtering(Enum):
    """What a matrix's name says about empty droplets among its rows."""

    UNKNOWN = auto()
    # It has a word such as "raw", which may as well mean that the values are not normalised.
    HINTED = auto()
    # A tool's own names for its two matrices.
    RAW = auto()
    FILTERED = auto()


@dataclass(frozen=True)
class Capture:
    """What a tool's output says about the capture. `CountFacts` describes the fields that it shares.

    ``raw_matrices`` opens, by its name, each raw matrix that came with a filtered one.
    """

    filtering: Filtering = Filtering.UNKNOWN
    raw_matrices: Mapping[str, Callable[[], AbstractContextManager["Matrix"]]] = field(
        default_factory=dict
    )
    chemistry: str = ""
    doublets_per_thousand: float | None = None
    demultiplexed: bool = False
    metrics: tuple[Metric, ...] = ()


def _rows_of(table: pd.DataFrame, kept: Bools) -> pd.DataFrame:
    return table[kept].reset_index(drop=True) if len(table) else table


def _picked(load: Callable[[], Any], kept: Bools) -> Any:
    return load()[kept]


@dataclass(frozen=True)
class Matrix:
    """Cells by features.

    Attributes
    ----------
    where
        ``X``, ``raw`` or a layer's name.
    barcodes
        The cells' names, from `text_array`. Millions of Python strings would take gigabytes.
    features
        The file's table of features, indexed by their names.
    chunks
        ``chunks(n)`` gives all rows in order, at most ``n`` at a time.
    attributes
        The file's columns about the cells, indexed by position. It has no rows if it has no columns.
    origins
        Each cell's ``sample`` and ``lane``, where the tool's folder declares them. Else it has no rows.
    obsm
        Loads, by its key, each of the file's arrays or tables that have a row for each cell.
    genome
        The one whose genes count, where the user chose among several.
    set_aside
        Names that are no longer in the matrix, by the reason.
    """

    where: str
    barcodes: Array
    features: pd.DataFrame
    chunks: Chunks
    orientation: str = CELLS_IN_ROWS
    attributes: pd.DataFrame = field(default_factory=pd.DataFrame)
    origins: pd.DataFrame = field(default_factory=pd.DataFrame)
    obsm: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    capture: Capture = field(default_factory=Capture)
    genome: str = ""
    set_aside: dict[str, list[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @cached_property
    def cells(self) -> pd.DataFrame:
        """``attributes``, indexed by the cells' names."""
        names = pd.Index(self.barcodes.tolist(), dtype=object)
        return self.attributes.reindex(range(len(names))).set_axis(names)

    @cached_property
    def described(self) -> tuple[pd.DataFrame, Notes]:
        """`describe_features` of this matrix, and what that had to say."""
        notes = Notes()
        return describe_features(self.features, notes, self.genome), notes

    def with_cells(self, kept: Bools) -> "Matrix":
        return replace(
            self,
            barcodes=self.barcodes[kept],
            attributes=_rows_of(self.attributes, kept),
            origins=_rows_of(self.origins, kept),
            obsm={key: partial(_picked, load, kept) for key, load in self.obsm.items()},
            chunks=lambda n: picked_rows(self.chunks(n), kept),
        )

    def names_genes_as_cells(self) -> bool:
        """Whether the names say that the matrix was saved the wrong way round."""
        some_cells = evenly(self.barcodes, _NAMES_JUDGED)
        if share_of_genes(some_cells) < 0.5:
            return False
        return share_of_genes([str(name) for name in self.features.index]) < 0.1

    def turned(self) -> "Matrix":
        """The matrix whose cells are this one's features."""
        return replace(
            self,
            barcodes=text_array(self.features.index),
            attributes=self.features.reset_index(drop=True),
            features=self.cells,
            obsm={},
            chunks=transposed(self.chunks, len(self.features), len(self.barcodes)),
            orientation=CELLS_IN_ROWS if self.orientation == GENES_IN_ROWS else GENES_IN_ROWS,
        )


def require_size(name: str, n_cells: int, n_features: int, n_values: int = 0) -> None:
    """Called with the sizes that a file declares, before any of it is loaded."""
    limits.require_at_most(name, n_cells, limits.CELLS, "cells")
    limits.require_at_most(name, n_features, limits.GENES, "genes")
    limits.require_at_most(name, n_values, limits.STORED_VALUES, "values")


def text_array(names: Any) -> Array:
    """NumPy strings from a sequence or a stored array of text, bytes or numbers."""
    n_names = names.shape[0] if hasattr(names, "shape") else len(names)
    texts = np.empty(n_names, StringDType())
    for start in range(0, n_names, NAMES_AT_ONCE):
        block = np.asarray(names[start : start + NAMES_AT_ONCE])
        texts[start : start + NAMES_AT_ONCE] = block.astype(StringDType())
    return texts


def named(names: Any, **columns: Any) -> pd.DataFrame:
    """A table of features from names and columns of the kinds that `text_array` takes."""
    texts = {title: text_array(values).tolist() for title, values in columns.items()}
    return pd.DataFrame(texts, index=text_array(names).tolist())


def listed(choices: Iterable[str]) -> str:
    """Choices in full, so that one can be pasted into a command."""
    shown = list(choices)
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12} more" if len(shown) > 12 else "")


def text_column(name: str, cells: pd.DataFrame, column: str) -> Array:
    if column not in cells:
        choices = f"Choose from {examples(cells.columns, 15)}" if len(cells.columns) else ""
        raise InputError(name, f"has no column '{column}'", choices or "Give a file with labels")
    return np.asarray(cells[column].astype(object).fillna("").astype(str).str.strip().to_numpy())
