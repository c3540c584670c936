"""`cellsight`, with its commands `run` and `demo`."""

import errno
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import cellsight
from cellsight.cli import cluster, evaluate, models, remote, review, train
from cellsight.cli.common import (
    Out,
    complain,
    given,
    new_app,
    path_option,
    print_outcome,
    print_outcomes,
    say,
    with_run_flags,
)
from cellsight.core.errors import CellsightError, InputError
from cellsight.core.printing import ListedFaultsError
from cellsight.core.progress import on_stderr
from cellsight.runs import outputs
from cellsight.runs.options import parse_options

app = new_app("Was each droplet, well or site exactly one cell, and of which type?")


def _version(asked: bool) -> None:
    if asked:
        print(f"cellsight {cellsight.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
@with_run_flags
def run(
    out: Out,
    samplesheet: Annotated[
        Path | None, path_option("Run each row. Other flags fill its blanks.")
    ] = None,
    **flags: Any,
) -> None:
    """A chip's picture and/or counts in, one row per cell out."""
    if samplesheet is None:
        with on_stderr() as progress:
            result = cellsight.run(out=out, progress=progress, **given(flags))
        print_outcome(result.record, result.report)
        return
    from cellsight.embedded.batches import run_samplesheet

    with on_stderr() as progress:
        outcomes = run_samplesheet(samplesheet, given(flags), out, progress)
    print_outcomes({out / outcome.folder: outcome for outcome in outcomes})
    say(f"Index: {out / outputs.INDEX}")
    raise typer.Exit(min({outcome.exit_code for outcome in outcomes} - {0}, default=0))


@app.command()
def demo(
    out: Out = Path("demo"),
    grid: Annotated[str, typer.Option(help="ROWSxCOLUMNS of the chip.")] = "40x20",
) -> None:
    """Run everything on a rendered chip with real PBMC profiles."""
    from cellsight.simulation.demo_run import run_demo

    with on_stderr() as progress:
        result = run_demo(out, parse_options({"image": out, "grid": grid}).grid, progress)
    print_outcome(result.record, result.report)


@app.command()
def tutorial_data(out: Out) -> None:
    """Write the simulated study and chip that the tutorial works on."""
    from cellsight.simulation.tutorial import write_tutorial_data

    write_tutorial_data(out)
    say(f"Wrote a simulated study and a simulated chip to {out}")


for command in (*remote.COMMANDS, cluster.serve):
    app.command(rich_help_panel="Cluster")(command)
for group in (train, evaluate, models, review, cluster):
    app.add_typer(group.app, name=group.__name__.rpartition(".")[2])


@contextmanager
def _refusals_as_errors() -> Iterator[None]:
    """Turns the system's refusal of a file, wherever it is met, into a message."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise InputError(
            error.filename2 or error.filename or "A file",
            f"can't be used ({error.strerror})",
            "Check its folder's permissions, or choose another folder",
        ) from None


def main() -> None:
    # Threads that copy and hash would otherwise wait 5 ms for the GIL after every block.
    sys.setswitchinterval(0.0002)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII locale then shows an accent by its code, as stderr does already.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _refusals_as_errors():
            app(prog_name="cellsight")
    except ListedFaultsError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except CellsightError as error:
        complain("error", str(error))
        sys.exit(error.exit_code)
