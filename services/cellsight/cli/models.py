"""`cellsight models`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cellsight.cli.common import (
    Out,
    needs_extra,
    new_app,
    path_argument,
    path_option,
    print_json,
    printable,
    say,
)
from cellsight.cli.remote import connect
from cellsight.core.progress import on_stderr

app = new_app("List, show, import and push models.")
importing = new_app("Turn others' published models into bundles.")
app.add_typer(importing, name="import")


@app.command("list")
def list_models(
    remote: Annotated[
        bool, typer.Option("--remote", help="The lab's models on the cluster.")
    ] = False,
) -> None:
    """The built-in models."""
    if remote:
        from cellsight.v1.gateway_pb2 import ListModelsRequest

        for model in connect().call("ListModels", ListModelsRequest()).models:
            print(
                f"{model.name}@{model.version}\t{model.kind}\t{model.digest[:12]}"
                + "\tbuilt in" * model.built_in
            )
        return
    from cellsight.models.finding import find_bundle
    from cellsight.models.format import built_in_names, read_manifest

    for name in built_in_names():
        manifest = read_manifest(find_bundle(name))
        print(f"{name:13}{manifest['kind']:11}{manifest['description']}")


@app.command()
def show(
    model: Annotated[str, typer.Argument(help="A built-in name, a bundle's folder or a .pkl.")],
    as_json: Annotated[bool, typer.Option("--json", help="The whole manifest.")] = False,
    picture: Annotated[
        Path | None, path_option("A new PNG of an annotator's markers on its gene image.")
    ] = None,
) -> None:
    """What a model is, what it learned from, and how it scored."""
    from cellsight.models.describe import describe, draw_markers
    from cellsight.models.finding import find_bundle
    from cellsight.models.format import read_manifest

    if as_json:
        print_json(read_manifest(find_bundle(model)))
    else:
        print(printable(describe(model)))
    if picture:
        draw_markers(model, picture)


@importing.command()
def imagedoubler(
    files: Annotated[
        list[Path], path_argument("Keras .h5 weights, one for each model of the ensemble.")
    ],
    out: Out = Path("imagedoubler"),
) -> None:
    """Turn the ImageDoubler authors' published weights into a detector."""
    with needs_extra("train"):
        from cellsight.training.detector.imagedoubler import import_weights

    import_weights(files, out)
    say(f"Imported from imagedoubler. Use it with --detector {out}")


@importing.command()
def celltypist(
    model: Annotated[
        str, typer.Argument(help="A .pkl file, or a published model's name, like Immune_All_Low.")
    ],
    out: Out,
    ontology_file: Annotated[
        Path | None, path_option("A table of labels and their ontology ids, like HuBMAP's.")
    ] = None,
) -> None:
    """Turn a CellTypist model into an annotator. A name is downloaded unless CellTypist has it."""
    from cellsight.evaluation.annotator.ontology_table import ids_for_model, read_ontology_table
    from cellsight.models.annotator.celltypist.annotator import CAVEATS
    from cellsight.models.annotator.celltypist.convert import convert
    from cellsight.models.annotator.celltypist.sources import find_pickle
    from cellsight.models.format import require_unused

    require_unused(out)
    table = read_ontology_table(ontology_file) if ontology_file else None
    with tempfile.TemporaryDirectory() as scratch, on_stderr() as progress:
        pickle = find_pickle(model, Path(scratch), progress)
        manifest = convert(pickle, out, {} if table is None else ids_for_model(table, pickle.stem))
    print(
        printable(
            f"Imported {manifest.name}: {len(manifest.classes)} types of {manifest.species} cells, "
            f"{len(manifest.ontology_ids)} of them with an ontology id."
        )
    )
    print(*CAVEATS, sep="\n")
    say(f"Use it with --annotator {out}")


@app.command()
def push(
    bundle: Annotated[Path, path_argument("A bundle's folder, or a CellTypist .pkl.")],
    name: Annotated[
        str, typer.Option(help="Its name on the cluster; the folder's by default.")
    ] = "",
) -> None:
    """Publish a bundle to the lab, as a new version that never changes."""
    model = connect().push_model(bundle, name)
    print(f"{model.name}@{model.version}")
