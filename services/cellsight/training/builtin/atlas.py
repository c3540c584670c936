"""Builds the human and the mouse atlas: `make atlas`.

Each is first trained without some studies at a time. Those models' labels on the studies that they
never saw give the shipped model its scores and its calibration.
"""

import argparse
from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from cellsight.core.gene_index import SPECIES
from cellsight.core.progress import LogLines
from cellsight.models.annotator.tree.manifest import (
    Calibration,
    Constants,
    TreeManifest,
    taxonomy_of,
)
from cellsight.models.format import MANIFEST, read_manifest_as
from cellsight.training.annotator.recipe import make_recipe
from cellsight.training.annotator.train import MOST_UNLIKENESS, train_on_vocabulary
from cellsight.training.builtin import atlas_validation as validation
from cellsight.training.builtin.atlas_sources import (
    Source,
    atlas_genes,
    atlas_vocabulary,
    load_sources,
    source_table,
)
from cellsight.training.builtin.mixed_profiles import part_mixed_profiles

_RECIPE = {"batch_size": 256, "learning_rate": 3e-3, "label_smoothing": 0.01, "epochs": 9}
# Chosen on the folds. An atlas has many outputs, so the floor under each one's prior is lower.
_CONSTANTS = Constants(
    sure=0.9,
    sure_alone=0.9,
    least_alone=0.5,
    least_untaught=0.05,
    most_unlikeness=MOST_UNLIKENESS,
    neighbour_floor=0.002,
)
# Each calibration of a manifest, and the correction that it is for.
_CALIBRATIONS = {"calibration": "none", "calibration_with_neighbours": "auto"}


def _amend(folder: Path, **fields: Any) -> None:
    """Change a new bundle's manifest, before anyone has used it."""
    manifest = read_manifest_as(folder, TreeManifest).model_copy(update=fields)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")


def train_atlas(sources: list[Source], out: Path, seed: int, without: Collection[str] = ()) -> Path:
    """On all but the studies ``without``. A model that is there already is kept, so a build resumes."""
    kept = [source for source in sources if source.left_out_with.isdisjoint(without)]
    if not out.exists():
        of_cells = [source.reference for source in kept if not source.reference.is_profiles]
        references = [part_mixed_profiles(source.reference, of_cells) for source in kept]
        recipe = make_recipe(seed=seed, **_RECIPE)
        vocabulary = atlas_vocabulary(kept)
        train_on_vocabulary(references, vocabulary, recipe, out, LogLines(), atlas_genes(kept))
        tissues = sorted({tissue for source in kept for tissue in source.tissues})
        _amend(out, tissues=tissues, healthy_types_only=True, constants=_CONSTANTS)
    return out


def _judged_fold(data: Path, fold: validation.Fold, model: Path) -> dict[str, pd.DataFrame]:
    """For each calibration, the fold's judged cells under its model without any."""
    _amend(model, **dict.fromkeys(_CALIBRATIONS, Calibration()))
    queries = validation.queries(data, fold.species, fold.studies)
    return {
        field: pd.concat(
            validation.predict(query, model, batch_correction=correction).judged
            for query in queries
        )
        for field, correction in _CALIBRATIONS.items()
    }


def _calibrations(judged: list[dict[str, pd.DataFrame]]) -> dict[str, Calibration]:
    return {
        field: validation.calibration_from(pd.concat(fold[field] for fold in judged))
        for field in _CALIBRATIONS
    }


def cross_validate(
    data: Path, sources: Callable[[str], list[Source]], work: Path, seed: int
) -> tuple[pd.DataFrame, dict[str, Calibration]]:
    """The left-out studies' judged cells under `auto`, and the calibrations that all of them give.

    ``sources`` gives a species' own. Each fold's model stays in ``work``, calibrated on the other
    folds' studies alone, and so are the cells' confidences. Both species share their calibrations,
    since the mouse has few studies, and none with close subtypes.
    """
    judged = []
    for fold in validation.FOLDS:
        if not (work / fold.name).exists():
            train_atlas(sources(fold.species), work / fold.name, seed, without=fold.studies)
        judged.append(_judged_fold(data, fold, work / fold.name))

    calibrated = []
    for number, fold in enumerate(validation.FOLDS):
        by_others = _calibrations(judged[:number] + judged[number + 1 :])
        _amend(work / fold.name, **by_others)
        cells = judged[number]["calibration_with_neighbours"]
        raw = cells["cell_type_confidence"].to_numpy(float)
        chance = by_others["calibration_with_neighbours"].chance(raw)
        calibrated.append(cells.assign(cell_type_confidence=chance))
    return pd.concat(calibrated), _calibrations(judged)


def _describe(out: Path, sources: list[Source], cells: pd.DataFrame) -> None:
    """Add to an atlas's manifest what it learned from, and what its folds' judged ``cells`` show."""
    manifest = read_manifest_as(out, TreeManifest)
    tree = taxonomy_of(manifest.types, manifest.classes, manifest.open_types).tree
    scored = validation.scored_leaves(cells, tree)
    types = [
        kind.model_copy(update={"scored_on_unseen_study": kind.name in scored})
        if kind.name in manifest.classes
        else kind
        for kind in manifest.types
    ]
    facts = source_table()[["study", "species", "origin"]]
    n_studies = len({source.study for source in sources})
    _amend(
        out,
        description=f"The {manifest.species} atlas: {len(manifest.classes)} types of {len(manifest.tissues)} "
        f"tissues, learned from {n_studies} public studies. Their authors labelled the cells, and the "
        "mapping of those labels to the tree is model-labelled.",
        types=types,
        scores={"unseen_studies": validation.scores_by_study(cells)},
        training_data=[
            row | facts.loc[str(row["name"])].to_dict() for row in manifest.training_data
        ],
    )


def build(data: Path, work: Path, seed: int) -> None:
    sources = cache(partial(load_sources, data))
    cells, calibrations = cross_validate(data, sources, work, seed)
    for species in SPECIES:
        out = train_atlas(sources(species), work / f"atlas-{species}", seed)
        _amend(out, **calibrations)
        _describe(out, sources(species), cells[cells["species"] == species])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where atlas-SPECIES and the folds' models go")
    parser.add_argument("data", type=Path)
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    build(arguments.data, arguments.work, arguments.seed)
