"""`cellsight evaluate`. An annotator's scores are tables, and the others are JSON."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from cellsight.cli.common import (
    complain,
    needs_extra,
    new_app,
    path_argument,
    path_option,
    print_json,
    printable,
)
from cellsight.cli.train import with_flags_of
from cellsight.core.progress import on_stderr
from cellsight.training.flags import DetectorFlags, parse_flags

app = new_app("Score models and runs against known answers.")

Scheme = Literal["as-is", "leave-one-set-out", "cross-resolution", "cross-labeller"]


@app.command()
def annotator(
    query: Annotated[Path, path_argument("A count file with a column of true types.")],
    annotator: Annotated[
        str, typer.Option(help="A built-in name, a bundle's folder or a CellTypist .pkl.")
    ],
    label: Annotated[
        str, typer.Option(help="The column of true types: the model's words, or the ontology's.")
    ],
    ontology_file: Annotated[
        Path | None, path_option("A table of the ontology ids that count as each true type.")
    ] = None,
    tissue: Annotated[str, typer.Option(help="As for `cellsight run`.")] = "",
    batch_correction: Annotated[str, typer.Option(help="As for `cellsight run`.")] = "auto",
    batch_key: Annotated[str, typer.Option(help="As for `cellsight run`.")] = "",
    layer: Annotated[str, typer.Option(help="As for `cellsight run`.")] = "",
    as_json: Annotated[
        bool, typer.Option("--json", help="All scores, with the confusion matrix, as JSON.")
    ] = False,
) -> None:
    """How many cells of each true type are named rightly, coarsely, wrongly or not at all."""
    from cellsight.evaluation.annotator.ontology_table import accepted_ids, read_ontology_table
    from cellsight.evaluation.annotator.queries import evaluate_annotator
    from cellsight.evaluation.annotator.tables import score_tables

    scores = evaluate_annotator(
        query,
        annotator,
        label,
        accepted_ids(read_ontology_table(ontology_file)) if ontology_file else None,
        tissue=tissue,
        batch_correction=batch_correction,
        batch_key=batch_key,
        layer=layer,
    )
    if as_json:
        print_json(scores)
        return
    for warning in scores["warnings"]:
        complain("warning", warning)
    print(printable(score_tables(scores)))


@app.command()
@with_flags_of(DetectorFlags)
def detector(
    datasets: Annotated[
        list[Path], path_argument("Folders in the paper's layout, or its text lists.")
    ],
    scheme: Annotated[
        Scheme, typer.Option(help="as-is scores --detector. The others train.")
    ] = "as-is",
    detector: Annotated[str, typer.Option(help="With as-is: the model to score.")] = "c1-ht",
    labeller: Annotated[
        int, typer.Option(min=1, max=2, help="Whose labels. cross-labeller tests on the other's.")
    ] = 1,
    **flags: Any,
) -> None:
    """Accuracy, balanced accuracy, F1, confusion matrices and the ranking of thresholds."""
    from cellsight.evaluation.detector.calls import evaluate_detector
    from cellsight.ingest.pictures.crop_sets import read_crop_sets

    crops = read_crop_sets(datasets, labeller)
    if scheme == "as-is":
        print_json(evaluate_detector(detector, crops))
        return
    with needs_extra("train"):
        from cellsight.training.commands import detector_recipe
        from cellsight.training.detector.cross_validation import cross_validate

    checked = parse_flags("detector", flags)
    assert isinstance(checked, DetectorFlags)
    judged_by = read_crop_sets(datasets, 3 - labeller) if scheme == "cross-labeller" else crops
    with on_stderr() as progress:
        scores = cross_validate(scheme, crops, judged_by, detector_recipe(checked), progress)
    print_json(scores)


@app.command()
def removal(
    run: Annotated[Path, path_argument("A run's folder, with the true columns from --metadata.")],
    label: Annotated[str, typer.Option(help="The column of true types.")],
    occupancy: Annotated[
        str, typer.Option(help="A column of true occupancy, whose singlets set the standard.")
    ] = "",
) -> None:
    """What removing doublets and empty sites does to clusters (AMI) and differential expression."""
    from cellsight.evaluation.detector.removal import evaluate_removal

    print_json(evaluate_removal(run, label, occupancy))
