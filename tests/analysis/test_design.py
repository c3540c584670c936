"""Which designs can carry a p-value, and with which replicates, pairs and covariates."""

import pandas as pd
import pytest

from cellsight import InputError
from cellsight.runs.conditions import read_conditions
from cellsight.runs.design import plan_contrast, sheet_warnings
from cellsight.runs.options import RunOptions


def sheet(arm="c c c t t t", **columns):
    values = {title: text.split() for title, text in {"arm": arm, **columns}.items()}
    return pd.DataFrame({"sample": [f"s{i}" for i in range(len(values["arm"]))], **values})


def planned(samples, **options):
    columns = samples.loc[samples.index.repeat(5)].reset_index(drop=True)
    table = columns[["sample"]].assign(row="", col="")
    table["condition"] = read_conditions("arm", "", columns, table).of_rows
    return plan_contrast(table, columns, "t", "c", RunOptions(compare="arm", **options))


def refusal(samples, **options):
    """The sheet alone gives the reason that its cells do."""
    because = planned(samples, **options).design.no_p_values_because
    assert sheet_warnings(samples, RunOptions(compare="arm", **options)) == [because]
    return because


EIGHT = "c c c c t t t t"


@pytest.mark.parametrize(
    ("samples", "options", "phrase"),
    [
        (sheet(), {}, "3 against 3 by sample"),
        (sheet(donor="1 2 3 1 2 3"), {}, "3 against 3 by donor, paired"),
        (sheet(donor="a b c A B C"), {}, "3 against 3 by donor, paired"),
        (sheet("c c c t t t t", donor="a b c a b c d"), {}, "3 against 3 by donor, paired"),
        (sheet(donor="a b c c d e"), {}, "3 against 3 by donor"),
        (sheet(EIGHT, donorID="a a b b c c d d"), {}, "2 against 2 by donorID"),
        (sheet(EIGHT, Participant="a a b b c c d d"), {}, "2 against 2 by Participant"),
        (sheet(EIGHT, donor="a b NA NA c d doublet Unassigned"), {}, "2 against 2 by donor"),
        (sheet(replicate="1 2 3 1 2 3"), {}, "3 against 3 by replicate"),
        (sheet(Rep="r1 r2 r3 r1 r2 r3"), {"replicate": "rep"}, "3 against 3 by rep"),
        (sheet(mouse="1 2 3 1 2 3"), {}, "3 against 3 by mouse"),
        (sheet(mouse="1 2 3 1 2 3"), {"replicate": "mouse"}, "3 against 3 by mouse, paired"),
        (sheet(mouse="471 472 480 471 472 480"), {}, "3 against 3 by mouse, paired"),
        (sheet(replicate="1 2 3 4 5 6", donor="a a b c c d"), {}, "2 against 2 by donor"),
        (sheet(sex="F F F M M M", age="30 30 41 52 63 74"), {}, "3 against 3 by sample"),
        (sheet(EIGHT, pid="a a b b c c d d"), {"replicate": "pid"}, "2 against 2 by pid"),
        (sheet(EIGHT, pid="a a b b c c d d"), {"replicate": "sample"}, "4 against 4 by sample"),
        (sheet(run="1 2 3 4 5 6"), {"batch_key": "run"}, "3 against 3 by sample"),
        (sheet(run="1 1 2 1 2 2"), {"batch_key": "run"}, "3 against 3 by sample, adjusted for run"),
    ],
)
def test_a_sound_design_is_tested_as_its_columns_say(samples, options, phrase):
    design = planned(samples, **options).design
    assert (design.phrase, design.no_p_values_because) == (phrase, "")
    assert not sheet_warnings(samples, RunOptions(compare="arm", **options))


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (sheet(donor="P1 P1 P1 P2 P2 P2"), {}, "by donor, they have 1 and 1 replicates"),
        (sheet(donor="a doublet unassigned b doublet unassigned"), {}, "they have 1 and 1"),
        (sheet(EIGHT, pid="a a b b c c d d"), {}, "--replicate pid"),
        (sheet(source="Pat1 " * 6, who="donor1 " * 3 + "donor2 " * 3), {}, "--replicate who"),
        (sheet(EIGHT, vireo_donor="a a b b a a b b"), {}, "--replicate vireo_donor"),
        (sheet(run="1 1 1 2 2 2"), {"batch_key": "run"}, "run and arm can't be told apart"),
        (sheet(run="a a b c c d"), {"covariates": ("run",)}, "run and arm can't be told apart"),
        (sheet("c c t t", x="a b a b", y="1 5 9 2"), {"covariates": ("x", "y")}, "too few"),
    ],
)
def test_a_design_that_cannot_carry_p_values_says_why(samples, options, cause):
    assert cause in refusal(samples, **options)


def test_a_sheet_leaves_open_what_the_cells_may_still_tell():
    assert not sheet_warnings(sheet("c t"), RunOptions(compare="arm"))
    assert not sheet_warnings(sheet(), RunOptions(compare="arm", replicate="in_the_metadata"))


def test_ages_get_a_slope_and_numbered_batches_get_levels():
    samples = sheet(age="30 41 52 35 47 66", run="1 2 3 1 2 3")
    terms = planned(samples, covariates=("age", "run")).terms
    assert {name: columns.shape[1] for name, columns in terms.items()} == {"age": 1, "run": 3}


def test_a_missing_value_is_no_condition_and_never_the_baseline():
    samples = sheet("NA doublet c unassigned negative")
    conditions = read_conditions("arm", "", samples, samples.assign(row="", col=""))
    assert (conditions.baseline, list(conditions.of_rows)) == ("c", ["", "", "c", "", "negative"])


def test_conditions_that_differ_only_in_letter_case_are_refused():
    samples = sheet("c Treated treated")
    with pytest.raises(InputError, match="only in letter case or spaces: 'Treated', 'treated'"):
        read_conditions("arm", "", samples, samples.assign(row="", col=""))
