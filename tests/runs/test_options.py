"""An option and a result column are each declared once, and all else follows from that."""

import inspect
import json

import pandas as pd
import pytest

import cellsight
from cellsight.core.errors import InputError
from cellsight.runs.columns import RESULT_COLUMNS, public
from cellsight.runs.kinds import KINDS
from cellsight.runs.options import SETTINGS, USES, RunOptions, flag, parse_options
from cellsight.runs.task_options import options_for, stored_options, task_options
from cellsight.v1.tasks_pb2 import RunSpec


def test_each_option_is_a_flag_and_a_documented_keyword(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    usage = cli("run", "--help").out
    keywords = inspect.signature(cellsight.run).parameters
    assert set(keywords) == {*RunOptions.model_fields, "out", "progress", "samplesheet"}
    for option, field in RunOptions.model_fields.items():
        assert flag(option) in usage
        assert f"{option}\n    {field.description}" in cellsight.run.__doc__
    assert keywords["min_genes"].annotation == int | None


def test_options_name_only_tasks_and_options_that_exist():
    for use in USES.values():
        assert set(use.read_by) <= set(KINDS)
        assert set(use.needs) <= set(USES)


def test_a_task_gets_the_options_that_name_it_and_no_other():
    options = parse_options({"counts": "x", "layer": "raw", "unknown_quota": "0,01"})
    spec = RunSpec(options=stored_options(options))
    assert json.loads(options_for("ingest_counts", spec)) == {"layer": "raw"}
    given = task_options("join_labels", options_for("join_labels", spec))
    assert given.unknown_quota == 0.01
    with pytest.raises(AttributeError):
        _ = given.layer
    assert set(vars(task_options("write_report", spec.options))) == set(SETTINGS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tissue": "lung", "annotator": "none"}, "--tissue: needs an annotator"),
        ({"baseline": "control"}, "--baseline: needs compare"),
        ({"resolution": 1, "analysis": False}, "--resolution: needs the analysis"),
        ({"doublet_rate": 8}, "--doublet-rate: can't be '8'"),
        ({"max_mito": "nan"}, "--max-mito: can't be 'nan'"),
    ],
)
def test_an_option_that_would_do_nothing_or_nonsense_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        parse_options({"counts": "x", **given})


def test_columns_that_no_stage_set_are_blank_and_private_ones_are_left_out():
    table = public(pd.DataFrame({"cell_id": ["a"], "n_genes": [7.0], "matrix_row": [0]}))
    assert list(table) == [column.name for column in RESULT_COLUMNS if not column.optional]
    assert table.loc[0, ["n_genes", "broad_type"]].tolist() == [7, ""]
    assert table["confidence"].isna().all()
