"""Whether populations are right more often than types, on the studies that an atlas never saw."""

import pandas as pd

from benchmarks.annotation_folds import unseen_predictions
from benchmarks.common import target
from cellsight.evaluation.annotator.outcomes import RIGHT, WRONG, judge, shares
from cellsight.expression.populations import with_populations


def _scores(prediction):
    cells = prediction.cells.assign(corrected_by="")
    cells["cell_ontology_id"] = cells["cell_type"].map(prediction.card.ontology_ids).fillna("")
    cells = with_populations(cells, prediction.probabilities.to_numpy(), prediction.card)
    passes = cells["qc"] == "pass"
    scores = {}
    for kind, column in (("type", "cell_ontology_id"), ("population", "population_ontology_id")):
        outcomes = shares(judge(cells[column].where(passes, ""), cells["accepted"]))
        scores |= {f"{kind} {outcome}": outcomes[outcome] for outcome in (RIGHT, WRONG)}
    return pd.Series(scores, name=prediction.study)


def populations():
    """Each file counts alike. Training the folds takes long, unless the atlas's benchmark did."""
    scores = pd.DataFrame([_scores(prediction) for prediction in unseen_predictions()])
    print(scores.round(3).to_string())
    means = scores.mean()
    print(f"       means of {len(scores)} files:", means.round(3).to_dict())
    gained = means["population right"] - means["type right"]
    added = means["population wrong"] - means["type wrong"]
    target("right names gained, less twice the wrong ones added", gained - 2 * added, least=0)
