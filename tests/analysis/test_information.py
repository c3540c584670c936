"""The information of a model, against the whole matrices that it stands for."""

import numpy as np
import pytest

from cellsight.analysis.information import Information, part_terms

N_UNITS, RIDGE = 12, 0.01
ONE = np.ones((N_UNITS, 1))
CONDITION = np.arange(N_UNITS)[:, None] % 2
PAIRS = np.eye(6).repeat(2, axis=0)[:, 1:]
MEASURED = np.random.default_rng(0).normal(size=(N_UNITS, 2))
MODELS = {
    "two groups": [ONE, CONDITION],
    "pairs": [ONE, PAIRS, CONDITION],
    "pairs of other weights, and covariates": [ONE, 0.5 * PAIRS, MEASURED, CONDITION],
    "no shared term": [CONDITION, 1 - CONDITION],
}


@pytest.mark.parametrize("columns", MODELS.values(), ids=MODELS)
def test_it_agrees_with_the_whole_matrices(columns):
    rng = np.random.default_rng(0)
    model = np.hstack(columns).astype(float)
    weights = rng.lognormal(0, 2, (N_UNITS, 7))
    values = rng.normal(size=(7, model.shape[1]))
    whole = np.einsum("ui,ug,uj->gij", model, weights, model) + RIDGE * np.eye(model.shape[1])
    inverses = np.linalg.inv(whole)

    information = Information(part_terms(model), weights, RIDGE)
    assert information.log_determinants() == pytest.approx(np.log(np.linalg.det(whole)))
    assert information.solve(values) == pytest.approx(np.einsum("gij,gj->gi", inverses, values))
    leverages = np.einsum("ui,gij,uj,ug->ug", model, inverses, model, weights)
    assert information.leverages() == pytest.approx(leverages)


def test_only_the_intercept_and_the_condition_of_a_paired_model_are_shared():
    terms = part_terms(np.hstack(MODELS["pairs"]))
    np.testing.assert_array_equal(terms.shared, np.hstack([ONE, CONDITION]))
