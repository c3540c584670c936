"""What the four tasks that label a sample hand to each other, and to reporting."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import BaseModel

from cellsight.core.arrays import Bools, Ints
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import Arrays, Labels
from cellsight.runs.artifacts.tables import read_table, write_table

# Of fit_correction.
PLAN = "plan.npz"
ROWS = "rows-{}.safetensors"
TWO_TYPES = "two-types.npy"
# Of draw_cells and classify_cells.
DRAWN = "drawn.safetensors"
EVIDENCE = "evidence.safetensors"
SHARD_ROWS = "rows.safetensors"
IMAGE_SUMS = "image-sums.npy"
# Of join_labels.
LABELS = "labels.table"
PROBABILITIES = "labels.npy"
MEAN_IMAGES = "mean-images.npy"
CARD = "card.json"
# Of fit_correction and draw_cells.
FACTS = "facts.json"


class PlanFacts(BaseModel):
    """What the later tasks need to open the same model as the first."""

    species: str

    def write(self, folder: Path) -> None:
        (folder / FACTS).write_text(self.model_dump_json(), encoding="utf-8")

    @staticmethod
    def read(file: Callable[[str], Path]) -> "PlanFacts":
        return PlanFacts.model_validate_json(file(FACTS).read_bytes())


def write_plan(folder: Path, plan: Arrays) -> None:
    np.savez(folder / PLAN, allow_pickle=False, **plan)


def read_plan(path: Path) -> Arrays:
    with np.load(path) as stored:
        return dict(stored)


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Numbers about each cell. Unlike an .npz file, this takes no checksum of them."""
    safetensors.numpy.save_file({n: np.ascontiguousarray(a) for n, a in arrays.items()}, path)


def read_arrays(path: Path) -> Arrays:
    return safetensors.numpy.load_file(path)


@dataclass(frozen=True)
class ShardRows:
    """The rows of a shard that get a label. Every field has shape (rows,)."""

    in_matrix: Ints
    in_shard: Ints
    batches: Ints
    passing: Bools

    def write(self, path: Path) -> None:
        write_arrays(path, vars(self))

    @staticmethod
    def read(path: Path) -> "ShardRows":
        return ShardRows(**read_arrays(path))


def write_labels(folder: Path, matrix_rows: Ints, labels: Labels, card: ModelCard) -> None:
    """``matrix_rows`` (cells,) are the labelled rows of the count matrix."""
    columns = {field.name: getattr(labels, field.name) for field in fields(labels)}
    np.save(folder / PROBABILITIES, columns.pop("probabilities").astype(np.float32, copy=False))
    if labels.small_by_nature is None:
        columns["small_by_nature"] = False
    write_table(folder / LABELS, pd.DataFrame({"matrix_row": matrix_rows, **columns}))
    (folder / CARD).write_text(card.model_dump_json(), encoding="utf-8")


def read_labels(file: Callable[[str], Path]) -> pd.DataFrame:
    """``matrix_row``, and the fields of `Labels` but for the probabilities."""
    return read_table(file(LABELS))


def read_card(file: Callable[[str], Path]) -> ModelCard:
    return ModelCard.model_validate_json(file(CARD).read_bytes())
