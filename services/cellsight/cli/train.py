"""`cellsight train`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel
from typer.core import TyperCommand

from cellsight.cli.common import Out, needs_extra, new_app, path_argument, printable
from cellsight.cli.remote import train_remotely
from cellsight.core.progress import on_stderr
from cellsight.training.annotator.recipe import AnnotatorRecipe
from cellsight.training.flags import SPELLINGS, AnnotatorFlags, DetectorFlags, parse_flags

app = new_app("Train a model. An interrupted training resumes when its command is run again.")

Command = TypeVar("Command", bound=Callable[..., None])
Remote = Annotated[
    bool,
    typer.Option(
        "--remote", help="Train in a Job on the cluster, and publish it under --out's name."
    ),
]
_PROFILES = "--profiles"
_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".tab")


def with_flags_of(model: type[BaseModel], panel: str | None = None) -> Callable[[Command], Command]:
    """Gives a command that takes ``**flags`` a flag for each described field, None unless given.

    A field that the command declares itself is left to it.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        for name, field in model.model_fields.items():
            if not field.description or name in signature.parameters:
                continue
            # All else is passed on as text, so that the gateway checks it as the terminal does.
            kind = field.annotation if field.annotation in (bool, list[Path]) else str
            spelling = [SPELLINGS[name]] if name in SPELLINGS else []
            option = typer.Option(
                *spelling, help=field.description, rich_help_panel=panel, show_default=False
            )
            annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, keyword, default=None, annotation=annotation))
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


class _TakesTables(TyperCommand):
    """Lets one --profiles take all the tables that follow it, as a shell's `*.csv` gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            is_table = word.lower().removesuffix(".gz").endswith(_TABLE_ENDINGS)
            if is_table and not word.startswith("-") and spread[-2:-1] == [_PROFILES]:
                spread.append(_PROFILES)
            spread.append(word)
        return super().parse_args(ctx, spread)


def _train(kind: str, inputs: list[Path], out: Path, remote: bool, flags: dict[str, Any]) -> None:
    from cellsight.models.describe import describe

    if remote:
        train_remotely(kind, inputs, flags, out.name)
        return
    checked = parse_flags(kind, flags)
    with needs_extra("train"):
        from cellsight.training.commands import train

    with on_stderr() as progress:
        train(inputs, checked, out, progress)
    print(printable(describe(str(out.resolve()))))


@app.command(cls=_TakesTables)
@with_flags_of(AnnotatorRecipe, panel="The method, part by part")
@with_flags_of(AnnotatorFlags)
def annotator(
    out: Out,
    references: Annotated[
        list[Path] | None, path_argument("Count files with a column of types, or runs.")
    ] = None,
    remote: Remote = False,
    **flags: Any,
) -> None:
    """Make an annotator from labelled cells, from types' mean profiles, or from both."""
    _train("annotator", references or [], out, remote, flags)


@app.command()
@with_flags_of(DetectorFlags)
def detector(
    datasets: Annotated[
        list[Path], path_argument("Folders in the paper's layout, or its text lists.")
    ],
    out: Out,
    remote: Remote = False,
    **flags: Any,
) -> None:
    """Make a detector from crops with boxes."""
    _train("detector", datasets, out, remote, flags)
