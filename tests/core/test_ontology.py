"""The Cell Ontology's index, and the scoring of calls on it."""

import pytest

from cellsight.core import ontology
from cellsight.evaluation.annotator.outcomes import judge, shares

T, CD4_T, NAIVE_CD4_T, B = "CL:0000084", "CL:0000624", "CL:0000895", "CL:0000236"
CD14_POSITIVE, CLASSICAL, NON_CLASSICAL = "CL:0001054", "CL:0000860", "CL:0000875"
CD14_LOW_CD16_POSITIVE = "CL:0002396"


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("B cell", B),
        ("b cells", B),
        ("B-lymphocyte", B),
        ("CL_0000236", B),
        ("Non-classical monocytes", NON_CLASSICAL),
        ("CL:0000003", "CL:0000000"),
        ("B", ""),
        ("CD16- NK cells", ""),
        ("", ""),
    ],
)
def test_a_label_is_found_by_id_name_or_synonym(label, expected):
    assert ontology.id_of(label) == expected


def test_every_parent_is_a_term():
    terms = ontology.terms()
    assert {parent for term in terms.values() for parent in term.parents} <= set(terms)
    assert ontology.is_a(NAIVE_CD4_T, T)
    assert not ontology.is_a(T, NAIVE_CD4_T)


def test_calls_are_right_coarse_unnamed_or_wrong():
    outcomes = judge([CD4_T, NAIVE_CD4_T, T, "", B, B], [[CD4_T]] * 5 + [[]])
    assert list(outcomes) == ["right", "right", "coarse", "unnamed", "wrong", ""]
    assert shares(outcomes) == {"right": 0.4, "coarse": 0.2, "unnamed": 0.2, "wrong": 0.2}


def test_a_cd16_monocyte_is_no_cd14_monocyte():
    truths = [[CLASSICAL, CD14_POSITIVE], [NON_CLASSICAL]]
    assert list(judge([CD14_LOW_CD16_POSITIVE] * 2, truths)) == ["wrong", "right"]
