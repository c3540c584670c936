"""`evaluate annotator`, and the tables that give labels their ontology ids."""

import json

import numpy as np
import pandas as pd
import pytest

from cellsight import InputError
from cellsight.embedded.in_memory import Labelled
from cellsight.evaluation.annotator.ontology_table import accepted_ids, read_ontology_table
from cellsight.evaluation.annotator.queries import score_labels
from cellsight.models.annotator.card import CellType, ModelCard
from tests import celltypist_models as models
from tests.samples import saved

T, CD4_T, CD8_T, B = "CL:0000084", "CL:0000624", "CL:0000625", "CL:0000236"
CARD = ModelCard(
    name="tiny",
    description="",
    preset="",
    species="human",
    classes=["CD4", "CD8", "B"],
    types=[
        CellType(name="T", ontology_id=T),
        CellType(name="CD4", parent="T", ontology_id=CD4_T),
        CellType(name="CD8", parent="T", ontology_id=CD8_T),
        CellType(name="B", ontology_id=B),
    ],
)


def five_cells():
    """Called CD4, T, Unknown and CD8, and one that failed QC. Each is likeliest to be a B cell."""
    table = pd.DataFrame(
        {
            "cell_type": ["CD4", "T", "Unknown", "CD8", ""],
            "qc": ["pass"] * 4 + ["low_genes"],
            "cell_type_confidence": [1, 1, np.nan, 0.6, np.nan],
        }
    )
    return Labelled(table, pd.DataFrame([[0.35, 0.25, 0.4]] * 5, columns=CARD.classes), [], CARD)


@pytest.mark.parametrize(
    ("label", "accepted"),
    [
        ("CD4", None),
        (CD4_T, None),
        ("CD4-positive, alpha-beta T cell", None),
        ("x", {"x": [CD4_T]}),
    ],
)
def test_a_true_type_may_be_the_models_word_an_id_a_name_or_listed(label, accepted):
    scores = score_labels("query", np.array([label] * 5, object), five_cells(), accepted)
    assert scores["outcomes"] == {
        "cells": 5,
        "right": 0.2,
        "coarse": 0.2,
        "unnamed": 0.4,
        "wrong": 0.2,
        "calibration_error": 0.2,
    }


def test_best_guesses_are_scored_at_the_depth_of_the_true_labels():
    scores = score_labels("query", np.array(["T"] * 4 + ["odd"], object), five_cells())
    assert (scores["cells"], scores["accuracy"]) == (4, 1)
    assert scores["outcomes"]["right"] == 0.75
    assert scores["by_true_type"]["odd"] == {"cells": 1, "called": {"failed QC": 1}}


def test_labels_that_mean_nothing_to_the_model_are_refused():
    with pytest.raises(InputError, match="has types like odd"):
        score_labels("query", np.array(["odd"] * 5, object), five_cells())


def test_the_command_prints_tables_or_json(cli, pbmc, tmp_path):
    model = models.write(models.trained(), tmp_path / "blood.pkl")
    (tmp_path / "ids.csv").write_text(f"label,id\nCD19+ B,{B}\nCD8+ Cytotoxic T,{CD8_T}\n")
    words = ["evaluate", "annotator", saved(pbmc, tmp_path / "query.h5ad"), "--label", "label"]
    words += ["--annotator", model, "--ontology-file", tmp_path / "ids.csv"]
    by_type = json.loads(cli(*words, "--json").out)["by_true_type"]
    assert by_type["CD19+ B"]["right"] > 0.9
    assert by_type["CD8+ Cytotoxic T"]["wrong"] > 0.9

    ended = cli(*words)
    header, *rows = ended.out.splitlines()
    assert header.split()[2:7] == ["Cells", "Right", "Coarse", "Unnamed", "Wrong"]
    (row,) = (row for row in rows if row.startswith("CD19+ B"))
    assert row.split()[2:4] == ["95", f"{by_type['CD19+ B']['right']:.1%}"]
    assert "Types with no ontology id count as wrong: My NK" in ended.err


@pytest.mark.parametrize(
    "text",
    [
        f"B,{B}\nT,{CD4_T}|{CD8_T}\nodd,\n",
        f"id;my name\n{B};B\n{CD4_T};T\nCL_0000625;T\n",
        f"file,author_label,accepted\na,B,{B}\na,T,{CD4_T}|{CD8_T}\n",
    ],
    ids=["no header", "ids first", "more columns"],
)
def test_an_ontology_table_is_read_in_any_usual_shape(text, tmp_path):
    (tmp_path / "ids.csv").write_text(text)
    table = read_ontology_table(tmp_path / "ids.csv")
    assert accepted_ids(table) == {"B": {B}, "T": {CD4_T, CD8_T}}


def test_a_mistyped_id_is_refused_with_its_row(tmp_path):
    (tmp_path / "ids.csv").write_text(f"label,id\nB,{B}\nT,CL:84\n")
    with pytest.raises(InputError, match="'CL:84' in row 3"):
        read_ontology_table(tmp_path / "ids.csv")
