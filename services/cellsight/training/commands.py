"""`cellsight train`, from its flags by name."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cellsight.bundles.describe import describe
from cellsight.bundles.detector import open_detector
from cellsight.bundles.format import require_unused
from cellsight.evaluation.crop_sets import read_crop_sets
from cellsight.ingest.matrix import text_column
from cellsight.options import flag
from cellsight.runtime.errors import InputError
from cellsight.runtime.progress import Progress
from cellsight.sheets import read_sheet
from cellsight.training.annotator import train_annotator
from cellsight.training.detector import DetectorRecipe, train_detector
from cellsight.training.recipe import AnnotatorRecipe, make_recipe
from cellsight.training.references import Reference, load_reference

_ONTOLOGY_ID = re.compile(r"CL[:_]\d{7}")


def _ontology_ids(given: str, references: Sequence[Reference]) -> dict[str, str]:
    pairs: list[tuple[str, str]] = []
    if given and Path(given).is_file():
        table = read_sheet(
            given, Path(given), lambda keys: len(keys) > 1, "a label and an id column"
        )
        rows = [tuple(table.columns), *table.itertuples(index=False)]
        pairs = [
            (row[0], row[1]) for i, row in enumerate(rows) if i or _ONTOLOGY_ID.fullmatch(row[1])
        ]
    elif given:
        pairs = [
            pair
            for r in references
            for pair in zip(r.labels, text_column(r.name, r.cells, given), strict=True)
        ]
    ids: dict[str, str] = {}
    for label, term in dict.fromkeys(pair for pair in pairs if pair[1]):
        if not _ONTOLOGY_ID.fullmatch(term) or ids.setdefault(
            label, term.replace("_", ":")
        ) != term.replace("_", ":"):
            raise InputError(
                f"--ontology {given}",
                f"gives '{label}' the id '{term}'",
                "Give each label one id, like CL:0000236",
            )
    return ids


def _recipe(flags: Mapping[str, Any]) -> AnnotatorRecipe:
    choices = {name: value for name, value in flags.items() if name in AnnotatorRecipe.model_fields}
    if choices.get("regress") is not None:
        choices["regress"] = [word for word in choices["regress"].split(",") if word != "none"]
    try:
        recipe = make_recipe(**choices)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            flag(str(first["loc"][0])),
            first["msg"].lower(),
            "See `cellsight train annotator --help`",
        ) from None
    if recipe.regress and recipe.normalisation != "sct":
        raise InputError(
            "--regress", "is a part of SCTransform", "Give --normalisation sct as well"
        )
    return recipe


def annotator_command(flags: Mapping[str, Any], progress: Progress) -> str:
    recipe, out = _recipe(flags), Path(flags["out"])
    require_unused(out)
    ignored = [label.strip() for label in flags["ignore_labels"].split(",")]
    references = [
        load_reference(
            path, flags["label"], donor=flags["donor"], layer=flags["layer"], ignored=ignored
        )
        for path in flags["references"]
    ]
    train_annotator(
        references, recipe, out, progress, ontology_ids=_ontology_ids(flags["ontology"], references)
    )
    return describe(str(out.resolve()))


def detector_recipe(flags: Mapping[str, Any]) -> DetectorRecipe:
    start = open_detector(flags["start"]) if flags["start"] else None
    return DetectorRecipe(
        flags["preset"], flags["models"], flags["epochs"], flags["seed"], flags["pretrained"], start
    )


def detector_command(flags: Mapping[str, Any], progress: Progress) -> str:
    out = Path(flags["out"])
    require_unused(out)
    crops = read_crop_sets([Path(path) for path in flags["datasets"]], flags["labeller"])
    train_detector(crops, detector_recipe(flags), out, progress)
    return describe(str(out.resolve()))
