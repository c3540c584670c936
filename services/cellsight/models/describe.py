"""A bundle in words and in a picture."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cellsight.core.arrays import Floats
from cellsight.core.errors import InputError
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.card import CellType, ModelCard
from cellsight.models.annotator.flat.annotator import FlatAnnotator
from cellsight.models.annotator.protocol import Annotator
from cellsight.models.detector.bundle import open_detector
from cellsight.models.finding import find_bundle
from cellsight.models.format import Manifest, read_manifest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS_SHOWN = 8
_PANEL_INCHES = 3.4
_LEARNED = {"cells": "learned from cells", "profiles": "learned from profiles only"}
_SCORED = {True: "scored on an unseen study", False: "never scored on an unseen study"}


def _title(manifest: Manifest) -> str:
    return f"{manifest.name} ({manifest.kind}, {manifest.preset}): {manifest.description}"


def _score_lines(scores: Mapping[str, Any], indent: str = "  ") -> Iterator[str]:
    for name, value in scores.items():
        if not isinstance(value, Mapping):
            yield f"{indent}{name}: {value}"
            continue
        numbers = [f"{key} {item}" for key, item in value.items() if isinstance(item, int | float)]
        if numbers:
            yield f"{indent}{name}: {', '.join(numbers)}"
        else:
            yield f"{indent}{name}:"
            yield from _score_lines(value, indent + "  ")


def _provenance(manifest: Manifest) -> Iterator[str]:
    if manifest.training_data:
        yield "Made from:"
    for source in manifest.training_data:
        checksum = f" (SHA-256 {source['sha256']})" if source.get("sha256") else ""
        yield f"  {source.get('name', '')}{checksum}"
    if manifest.scores:
        yield "Scores:"
        yield from _score_lines(manifest.scores)


def _type_line(kind: CellType) -> str:
    line = f"{kind.name} {kind.ontology_id}".rstrip()
    if kind.markers:
        line += f": {', '.join(kind.markers[:_MARKERS_SHOWN])}"
    evidence = [_LEARNED[kind.learned_from]] if kind.learned_from else []
    if kind.scored_on_unseen_study is not None:
        evidence.append(_SCORED[kind.scored_on_unseen_study])
    return f"{line} ({'; '.join(evidence)})" if evidence else line


def _tree_lines(card: ModelCard, parent: str = "", indent: str = "  ") -> Iterator[str]:
    for kind in card.types:
        if kind.parent == parent:
            yield indent + _type_line(kind)
            yield from _tree_lines(card, kind.name, indent + "  ")


def _annotator_lines(annotator: Annotator) -> Iterator[str]:
    card = annotator.card()
    images = f", on gene images of {card.side} px" if card.side else ""
    yield f"Species: {card.species}; {len(card.classes)} types{images}"
    yield from card.caveats
    yield "Types and their marker genes:"
    yield from _tree_lines(card)
    yield from _provenance(annotator.manifest)


def describe(model: str) -> str:
    fields = read_manifest(find_bundle(model))
    if fields.get("kind") != "annotator":
        detector = open_detector(model).manifest
        size = f"{len(detector.networks)} models at {detector.input_size} px"
        lines = [_title(detector), f"{size}, threshold {detector.threshold}"]
        return "\n".join([*lines, *_provenance(detector)])
    lines = [_title(open_annotator(model).bundle.manifest)]
    for species in fields.get("members", [""]):
        lines += ["", *_annotator_lines(open_annotator(model, species))]
    return "\n".join(lines)


def _weight_images(annotator: Annotator, card: ModelCard) -> Floats:
    """(classes, side, side) how much each pixel argues for each class."""
    images = np.zeros((len(card.classes), card.side**2))
    for image, (number, name) in zip(images, enumerate(card.classes), strict=True):
        if isinstance(annotator, FlatAnnotator):
            arrays = annotator.model.arrays
            np.add.at(image, arrays.pixel, np.maximum(arrays.attribution[number], 0))
        else:
            # Other bundles keep only the order of their markers.
            for rank, gene in enumerate(card.markers.get(name, []), 1):
                image[card.marker_pixels[gene]] += 1 / rank
    return images.reshape(-1, card.side, card.side)


def _name_markers(axes: "Axes", card: ModelCard, name: str) -> None:
    for rank, gene in enumerate(card.markers.get(name, [])[:_MARKERS_SHOWN]):
        row, column = divmod(card.marker_pixels[gene], card.side)
        # The name goes on the side that its pixel is not on.
        left = 0.02 if column > card.side / 2 else 0.72
        axes.annotate(
            gene,
            xy=(column, row),
            xytext=(left, 0.94 - 0.07 * rank),
            textcoords="axes fraction",
            size=8,
            arrowprops={"arrowstyle": "-", "linewidth": 0.4},
            parse_math=False,
        )


def draw_markers(model: str, path: Path) -> None:
    """Each class's weights on the gene image, with its first markers named."""
    from matplotlib.figure import Figure

    annotator = open_annotator(model)
    card = annotator.card()
    if not card.side:
        raise InputError(model, "draws no gene images", "Leave out --picture")
    columns = math.ceil(math.sqrt(len(card.classes)))
    rows = math.ceil(len(card.classes) / columns)
    figure = Figure((_PANEL_INCHES * columns, _PANEL_INCHES * rows))
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.1 / rows, wspace=0.05, hspace=0.12)
    for number, image in enumerate(_weight_images(annotator, card)):
        axes = figure.add_subplot(rows, columns, number + 1, xticks=[], yticks=[])
        axes.imshow(np.sqrt(image), cmap="Blues")
        axes.set_title(card.classes[number], parse_math=False)
        _name_markers(axes, card, card.classes[number])
    try:
        with path.open("xb") as file:
            figure.savefig(file, format="png", dpi=110)
    except OSError as error:
        raise InputError(path, f"can't be written ({error.strerror})", "Name a new file") from None
