"""Scores an atlas on studies that it never saw, against the data folder's studies/truth.csv."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import JsonValue

from cellsight.core.arrays import Array
from cellsight.core.notes import Notes
from cellsight.core.type_tree import TypeTree
from cellsight.embedded.in_memory import label_matrices
from cellsight.evaluation.annotator.labels import calibration_error
from cellsight.evaluation.annotator.outcomes import RIGHT, UNNAMED, WRONG, judge, shares
from cellsight.ingest.counts.intake import open_counts
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.models.annotator.tree.manifest import Calibration
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.options import parse_options
from cellsight.training.annotator.held_out import fit_calibration
from cellsight.training.builtin.atlas_sources import published_labels, source_table


@dataclass(frozen=True)
class Fold:
    """A model that leaves out these studies, with their profiles and files of the other species."""

    name: str
    species: str
    studies: tuple[str, ...]


FOLDS = (
    Fold(
        "human-fold-0",
        "human",
        (
            *("Hao 2021", "Baron 2016", "Wu 2021", "Zilionis 2019", "Darmanis 2015"),
            *("Wang 2022", "Kanemaru 2023", "Kim 2020"),
        ),
    ),
    Fold(
        "human-fold-1",
        "human",
        (
            *("Swanson 2021", "Bassez 2021", "He 2020", "van Galen 2019"),
            *("Tabula Sapiens", "Tosti 2021", "Moncada 2020", "Janesick 2023"),
        ),
    ),
    Fold("mouse-fold-0", "mouse", ("Baron 2016", "Joost 2016", "Campbell 2017")),
    Fold("mouse-fold-1", "mouse", ("Zeisel 2018", "Tabula Muris", "Bastidas-Ponce 2019")),
)
# A leaf counts as scored if a label that only it can answer has this many cells.
_FEWEST_SCORED_CELLS = 10
# Most of Tabula Muris's cells of this label have more Slc12a1 or Slc12a3, of the loop and the distal
# tubule, than Aqp2 or Atp6v0d2. They are scored as published, but calibrate nothing.
DOUBTED_LABEL = "kidney collecting duct epithelial cell"
# In a calibration, each study weighs as much as this many cells.
_CELLS_PER_STUDY = 1000


@dataclass(frozen=True)
class Query:
    """A file of counts with, for each cell, its published label and the ids that count as that."""

    study: str
    species: str
    path: Path
    labels: pd.Series
    accepted: list[frozenset[str]]


def queries(data: Path, species: str, studies: Iterable[str]) -> list[Query]:
    truth = pd.read_csv(data / "studies" / "truth.csv", dtype=str, keep_default_na=False)
    sources = source_table()
    found = []
    for _, row in sources[
        (sources["species"] == species) & sources["study"].isin(studies)
    ].iterrows():
        own = truth[truth["file"] == (row["labels_file"] or row["file"])]
        if len(own):
            ids = dict(zip(own["author_label"], own["accepted"], strict=True))
            labels = published_labels(data, row)
            accepted = [frozenset(filter(None, ids.get(label, "").split("|"))) for label in labels]
            found.append(Query(row["study"], species, data / row["file"], labels, accepted))
    return found


@dataclass(frozen=True)
class Prediction:
    """What a run says of a query. Both tables have a row for each of its cells."""

    study: str
    species: str
    card: ModelCard
    # The run's names and confidences, the published ``label`` with its ``accepted`` ids, and the
    # ``outcome`` and ``guess_outcome`` of `cell_type` and `best_guess`: blank where there is no truth.
    cells: pd.DataFrame
    # A column for each of the card's classes.
    probabilities: pd.DataFrame

    @property
    def judged(self) -> pd.DataFrame:
        scored = self.cells[self.cells["outcome"] != ""]
        return scored.assign(study=self.study, species=self.species)


def predict(query: Query, annotator: Path, **options: str) -> Prediction:
    parsed = parse_options(
        {**options, "counts": query.path, "annotator": annotator, "analysis": False}
    )
    with open_counts(query.path.name, query.path, Notes()) as matrices:
        labelled = label_matrices(matrices, parsed)
    table = labelled.table

    def outcomes(names: pd.Series) -> Array:
        is_named = (table["qc"] == PASS) & (names != UNKNOWN)
        # A name with no id matches no term, and so counts as wrong.
        ids = [labelled.card.ontology_ids.get(name, name) for name in names]
        return judge(np.where(is_named, ids, ""), query.accepted)

    cells = table[["qc", "cell_type", "cell_type_confidence", "best_guess", "confidence"]].assign(
        label=query.labels.to_numpy(),
        accepted=query.accepted,
        outcome=outcomes(table["cell_type"]),
        guess_outcome=outcomes(table["best_guess"]),
    )
    return Prediction(query.study, query.species, labelled.card, cells, labelled.probabilities)


def calibration_from(cells: pd.DataFrame) -> Calibration:
    """From uncalibrated `Prediction.judged` cells. A broader name is a true one."""
    named = cells[(cells["outcome"] != UNNAMED) & (cells["label"] != DOUBTED_LABEL)]
    by_study = named.groupby(["species", "study"])
    even = by_study.sample(_CELLS_PER_STUDY, replace=True, random_state=0)
    probability = even["cell_type_confidence"].to_numpy(float)
    return fit_calibration(probability, (even["outcome"] != WRONG).to_numpy())


def scores_by_study(cells: pd.DataFrame) -> dict[str, dict[str, JsonValue]]:
    def scores(part: pd.DataFrame) -> dict[str, JsonValue]:
        named = part[part["outcome"] != UNNAMED]
        is_true = (named["outcome"] != WRONG).to_numpy()
        error = calibration_error(named["cell_type_confidence"].to_numpy(float), is_true)
        outcomes = shares(part["outcome"].to_numpy())
        return {"cells": len(part), **outcomes, "calibration_error": round(error, 4)}

    return {str(study): scores(part) for study, part in cells.groupby("study", sort=False)}


def scored_leaves(cells: pd.DataFrame, tree: TypeTree) -> set[str]:
    leaves = np.array(tree.leaves)
    ids = [tree[leaf].ontology_id for leaf in leaves]
    scored: set[str] = set()
    sizes = cells["accepted"].value_counts()
    for accepted in sizes.index[sizes >= _FEWEST_SCORED_CELLS]:
        answers = leaves[judge(ids, [accepted] * len(ids)) == RIGHT]
        if len(answers) == 1:
            scored.update(answers)
    return scored
