"""`cellsight review`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cellsight.cli.common import (
    Out,
    complain,
    new_app,
    path_argument,
    path_option,
    print_outcomes,
    say,
)
from cellsight.cli.remote import connect, wait_for
from cellsight.core.errors import InputError
from cellsight.core.printing import one_line
from cellsight.core.progress import on_stderr

app = new_app("Apply, list and export the decisions made in a report.")

OnCluster = Annotated[str, typer.Option(help="Or the id of a run on the cluster.")]


@app.command()
def apply(
    file: Annotated[
        Path, path_argument("The report's download, or a table of cell_id and cell_type.")
    ],
    out: Annotated[Path | None, path_option("The run's or the study's folder.")] = None,
    run: OnCluster = "",
    reviewer: Annotated[
        str, typer.Option(help="Who made the decisions that the file doesn't sign.")
    ] = "",
) -> None:
    """Record the decisions, and write the results again. No model or input file is needed."""
    from cellsight.embedded.reviewing import apply_review, read_review

    if bool(run) == bool(out):
        raise InputError(file, "needs the one run that it is about", "Give --out or --run")
    if out is None:
        content = read_review(file)
        client = connect()
        accepted = client.review(run, content, reviewer)
        wait_for(client, accepted.run.id)
        say(*accepted.effect)
        return

    with on_stderr() as progress:
        applied = apply_review(file, out, reviewer, progress)
    print_outcomes(applied.outcomes)
    say(*applied.effect)
    # The review is in place even so, which the status of a refused one would deny.
    if any(outcome.error for outcome in applied.outcomes.values()):
        raise typer.Exit(1)


@app.command("list")
def list_reviews(
    folder: Annotated[Path | None, path_argument("A run's, a study's or a sheet's folder.")] = None,
    run: OnCluster = "",
) -> None:
    """Show the decisions that were applied, and for how many cells each still stands."""
    from cellsight.embedded.reviewing import applied_reviews
    from cellsight.runs.review_effects import LISTED, listed_reviews

    if bool(run) == bool(folder):
        raise InputError("review list", "needs one run", "Give its folder or --run")
    rows = listed_reviews(applied_reviews(folder) if folder else connect().reviews(run))
    if not rows:
        say("No review has been applied.")
        return
    for row in (LISTED, *rows):
        print("\t".join(map(one_line, row)))


@app.command()
def export(
    out: Out,
    folder: Annotated[Path | None, path_argument("The run's folder.")] = None,
    run: OnCluster = "",
    unreviewed: Annotated[bool, typer.Option("--all", help="Also the model's own calls.")] = False,
) -> None:
    """Write reviewed sites as VOC labels, for `train detector --from`."""
    from cellsight.embedded.exporting import export_download, export_folder

    if bool(run) == bool(folder):
        raise InputError("review export", "needs one run", "Give its folder or --run")
    if folder:
        exported = export_folder(folder, out, unreviewed=unreviewed)
    else:
        with tempfile.TemporaryDirectory() as download:
            connect().download_sites(run, Path(download))
            exported = export_download(run, Path(download), out, unreviewed=unreviewed)
    if exported.n_left_out:
        complain(
            "warning",
            f"{exported.n_left_out} reviewed sites were left out: their boxes don't show their call.",
        )
    say(f"Wrote {exported.n_written} labelled crops to {out}")
