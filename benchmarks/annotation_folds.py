"""What the atlases say of the studies that they were trained without, for any benchmark to score."""

import pickle
from functools import cache

from benchmarks.common import WORK, real_data
from cellsight.training.builtin import atlas_validation as validation
from cellsight.training.builtin.atlas import cross_validate
from cellsight.training.builtin.atlas_sources import load_sources

# Models and predictions are made once and kept. Delete the folder after a change to training.
FOLD_MODELS = WORK / "atlas"
_PREDICTIONS = FOLD_MODELS / "predictions.pkl"


@cache
def sources(species):
    return load_sources(real_data(), species)


@cache
def unseen_predictions():
    """A `Prediction` for each file of a left-out study, from a whole run with the defaults."""
    if not _PREDICTIONS.exists():
        cross_validate(real_data(), sources, FOLD_MODELS, seed=0)
        predictions = [
            validation.predict(query, FOLD_MODELS / fold.name)
            for fold in validation.FOLDS
            for query in validation.queries(real_data(), fold.species, fold.studies)
        ]
        _PREDICTIONS.write_bytes(pickle.dumps(predictions))
    return pickle.loads(_PREDICTIONS.read_bytes())


def fold_model(fold):
    """Its folder, calibrated on the other folds' studies."""
    unseen_predictions()
    return FOLD_MODELS / fold.name
