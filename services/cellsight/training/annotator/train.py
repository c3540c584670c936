"""Trains an annotator from labelled references, and writes its bundle."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pydantic import JsonValue

from cellsight.core.digests import digest_of
from cellsight.core.progress import Progress
from cellsight.models.annotator.tree.fitting import MOST_FOR_LARGE_NETWORKS
from cellsight.models.annotator.tree.manifest import Constants, TreeManifest
from cellsight.models.annotator.tree.network import Network
from cellsight.models.annotator.tree.taxonomy import Taxonomy
from cellsight.models.format import require_unused, write_bundle
from cellsight.training.annotator import held_out, type_facts
from cellsight.training.annotator.fit import fit_classifier, logits_of
from cellsight.training.annotator.image_fitting import fit_image
from cellsight.training.annotator.markers import explain_classes
from cellsight.training.annotator.network import CellClassifier
from cellsight.training.annotator.recipe import AnnotatorRecipe
from cellsight.training.annotator.references import Reference
from cellsight.training.annotator.training_set import (
    TrainingSet,
    make_training_set,
    without_rare_labels,
)
from cellsight.training.annotator.vocabulary import Vocabulary, vocabulary_of_labels
from cellsight.training.checkpoints import Checkpoints
from cellsight.training.export import to_onnx, to_safetensors
from cellsight.version import VERSION

_VALIDATION_CELLS = 3000
_DRAWN_VALIDATION_BATCHES = 8
# The paper takes a gene for a marker where its Grad-CAM activation is above this.
_ACTIVE = 0.6
# Cells that a bundle's network is given at once.
_SMALL_NETWORK_BATCH = 256
_LARGE_NETWORK_BATCH = 8
_WITH_A_TREE = Constants(least_alone=0.5)
# A tree of one level has no broader name to fall back on, so it names a cell on less, and leans more
# on the cell's neighbours. An untaught sibling means Unknown there, and must be likelier to count.
_WITH_ONE_LEVEL = Constants(sure=0.6, sure_alone=0.9, own_weight=0.3, untaught_odds=0.1)
# Foreign cells nearly always get more than this, and most misfits of a known type get less.
_LEAST_UNTAUGHT = 0.05
# Chosen on the atlases' folds and the six pairs, where taught types mostly lie under a tenth.
MOST_UNLIKENESS = 0.12


def _search(
    recipe: AnnotatorRecipe, error_of: Callable[[AnnotatorRecipe], float]
) -> AnnotatorRecipe:
    """The optimiser's settings that Optuna's Bayesian search finds best, starting from the recipe's."""
    import optuna

    def objective(trial: optuna.Trial) -> float:
        rate = recipe.learning_rate
        trial.suggest_float("learning_rate", rate / 5, rate * 5, log=True)
        trial.suggest_float("weight_decay", 0, max(5 * recipe.weight_decay, 1e-5))
        trial.suggest_float("label_smoothing", 0, max(0.2, recipe.label_smoothing))
        return error_of(recipe.model_copy(update=trial.params))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=recipe.seed)
    study = optuna.create_study(sampler=sampler)
    searched = {"learning_rate", "weight_decay", "label_smoothing"}
    study.enqueue_trial(recipe.model_dump(include=searched))
    study.optimize(objective, recipe.search)
    return recipe.model_copy(update=study.best_params)


def constants_for(taxonomy: Taxonomy, *, learned_untaught: bool) -> Constants:
    has_one_level = len(taxonomy.tree) == len(taxonomy.tree.leaves)
    constants = _WITH_ONE_LEVEL if has_one_level else _WITH_A_TREE
    least_untaught = _LEAST_UNTAUGHT if learned_untaught else 0.0
    guards = {"least_untaught": least_untaught, "most_unlikeness": MOST_UNLIKENESS}
    return constants.model_copy(update=guards)


def _checkpoints(
    out: Path, references: Sequence[Reference], data: TrainingSet, recipe: AnnotatorRecipe
) -> Checkpoints:
    labelled = (f"{r.digest}{list(r.labels)}{list(r.donors)}" for r in references)
    meanings = str(data.allowed.tolist())
    return Checkpoints.beside(
        out, digest_of(VERSION, recipe.model_dump_json(), meanings, *labelled)
    )


def _provenance(reference: Reference) -> dict[str, JsonValue]:
    return {
        "name": reference.name,
        "sha256": reference.digest,
        "profiles" if reference.is_profiles else "cells": len(reference.labels),
        "genes": len(reference.features),
    }


def train_on_vocabulary(
    references: Sequence[Reference],
    vocabulary: Vocabulary,
    recipe: AnnotatorRecipe,
    out: Path,
    progress: Progress,
    genes: pd.DataFrame | None = None,
) -> TreeManifest:
    """``genes`` are those that may be drawn, and by default all that any reference has."""
    require_unused(out)
    rng = np.random.default_rng(recipe.seed)
    data = make_training_set(rng, references, vocabulary, genes)
    n_mislabelled = sum(study.n_mislabelled for study in data.studies)
    if n_mislabelled:
        progress.log(
            f"Left out {n_mislabelled:,} cells that look like another of their file's types"
        )
    progress.update("Laying out genes", 0, 1)
    image, data, cells = fit_image(rng, data, recipe)
    progress.update("Laying out genes", 1, 1)

    taxonomy = data.taxonomy
    held = held_out.held_out_cells(rng, data, image, _VALIDATION_CELLS)
    validation = [held_out.as_batch(held, image)] if held else []
    if recipe.augment or not held:
        validation.append(cells.sample(rng, _DRAWN_VALIDATION_BATCHES * recipe.batch_size))
    checkpoints = _checkpoints(out, references, data, recipe)

    def trained(how: AnnotatorRecipe) -> tuple[CellClassifier, float]:
        torch.manual_seed(how.seed)
        classifier = CellClassifier(image, len(taxonomy.outputs), how)
        name = digest_of(how.model_dump_json())[:12]

        def on_epoch(epoch: int) -> None:
            progress.update("Training", epoch, how.epochs)

        error = fit_classifier(classifier, cells, validation, how, checkpoints, name, on_epoch)
        return classifier, error

    if recipe.search:
        recipe = _search(recipe, lambda how: trained(how)[1])
    classifier, _ = trained(recipe)

    network = Network(image, taxonomy, partial(logits_of, classifier))
    scores = {"held_out_cells": held_out.held_out_scores(validation[0], network)} if held else {}
    if classifier.is_large:
        held = held_out.held_out_cells(rng, data, image, MOST_FOR_LARGE_NETWORKS)
    explanations = explain_classes(classifier, image, len(taxonomy.classes))
    constants = constants_for(taxonomy, learned_untaught=cells.has_imagined_types)
    calibrate = partial(held_out.calibrate, rng, held, network, constants)
    manifest = TreeManifest(
        name=out.resolve().name,
        description=f"Trained on {', '.join(reference.name for reference in references)}.",
        preset=recipe.preset,
        seed=recipe.seed,
        classes=taxonomy.classes,
        broader_types=[name for name in taxonomy.tree.names if name not in taxonomy.classes],
        open_types=taxonomy.open_types,
        types=type_facts.describe_types(data, image, cells.prototypes, explanations.attribution),
        networks=["network.onnx"],
        batch_size=_LARGE_NETWORK_BATCH if classifier.is_large else _SMALL_NETWORK_BATCH,
        training_data=[_provenance(reference) for reference in references],
        scores=dict(scores),
        species=data.species,
        preprocessing=recipe.model_dump(exclude={"preset", "seed"}) | {"genes": image.n_drawn},
        side=image.side,
        constants=constants,
        calibration=calibrate(with_neighbours=False),
        calibration_with_neighbours=calibrate(with_neighbours=True),
        activation_markers={
            name: type_facts.top_genes(activation, _ACTIVE, image)
            for name, activation in zip(taxonomy.classes, explanations.activation, strict=True)
        },
    )
    example = torch.ones((2, image.side, image.side), dtype=torch.uint8)
    files = image.files() | {
        "network.onnx": to_onnx(classifier, example, "images", ["logits"]),
        "network.safetensors": to_safetensors(classifier),
    }
    write_bundle(out, manifest, files)
    checkpoints.discard()
    return manifest


def train_annotator(
    references: Sequence[Reference],
    recipe: AnnotatorRecipe,
    out: Path,
    progress: Progress,
    *,
    ontology_ids: Mapping[str, str],
) -> TreeManifest:
    """From references that name their own types, on the tree that ``ontology_ids`` gives those."""
    references, too_rare = without_rare_labels(references)
    if too_rare:
        progress.log(f"Left out, with too few cells: {', '.join(too_rare)}")
    vocabulary = vocabulary_of_labels([set(r.labels) for r in references], ontology_ids)
    return train_on_vocabulary(references, vocabulary, recipe, out, progress)
