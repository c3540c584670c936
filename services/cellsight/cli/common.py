"""What the commands share: the run's flags, and how they print."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from cellsight.core.errors import InputError
from cellsight.core.printing import one_line
from cellsight.runs import outputs
from cellsight.runs.options import PATH_OPTIONS, USES, RunOptions

if TYPE_CHECKING:
    from cellsight.studies.index import Outcome

F = TypeVar("F", bound=Callable[..., Any])


def as_path(text: str | Path) -> Path:
    """Parses a flag's path. A blank, as an unset variable leaves, is not the working directory."""
    if not str(text).strip():
        raise typer.BadParameter("The path is blank. The working directory is `.`")
    return Path(text)


def path_option(purpose: str) -> Any:
    return typer.Option(help=purpose, parser=as_path, metavar="PATH", show_default=False)


def path_argument(purpose: str) -> Any:
    return typer.Argument(help=purpose, parser=as_path, show_default=False)


Out = Annotated[Path, path_option("The folder to write to.")]


def new_app(purpose: str) -> typer.Typer:
    return typer.Typer(
        help=purpose, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def with_run_flags(command: F) -> F:
    """Gives a command that takes ``**flags`` a flag for each of `RunOptions`, None unless given."""
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    for name, field in RunOptions.model_fields.items():
        # All else is passed on as text, so that a flag and a sheet's column are checked alike.
        # As a `Path`, a blank would be the working directory.
        kind = bool if field.annotation in (bool, bool | None) else str
        option = typer.Option(
            help=field.description,
            metavar="PATH" if name in PATH_OPTIONS else None,
            rich_help_panel=USES[name].panel,
            show_default=False,
        )
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the flags that weren't given, or were given a blank."""
    return {name: value for name, value in flags.items() if value not in (None, "")}


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional install."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f'In the checkout, run `pip install ".[{extra}]"`'
        raise InputError(
            str(error.name), "is needed for this command, and isn't installed", remedy
        ) from None


def printable(text: str) -> str:
    """Cleans a text whose line breaks are our own. A user's name needs `one_line` first."""
    return "\n".join(map(one_line, text.split("\n")))


def say(*lines: str) -> None:
    for line in lines:
        print(one_line(line))


def complain(kind: str, message: str) -> None:
    print(f"{kind}: {one_line(message)}", file=sys.stderr)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_outcome(record: Mapping[str, Any], report: str | Path) -> None:
    """Prints a run's warnings, what it found, and where its report is."""
    from cellsight.runs.summary_lines import folded_warnings, summary_lines

    for warning in folded_warnings(record):
        complain("warning", warning)
    say(*summary_lines(record), f"Report: {report}")


def print_outcomes(outcomes: Mapping[Path, "Outcome"]) -> None:
    """Prints what the runs in these folders found, with the failures last.

    A study speaks for its members, whose warnings it repeats.
    """
    from cellsight.runs.summary_lines import members_of

    records = {folder: outcome.record for folder, outcome in outcomes.items() if outcome.record}
    members = set().union(*map(members_of, records.values()))
    for folder, record in records.items():
        if members_of(record) or record["sample"] not in members:
            print_outcome(record, folder / outputs.REPORT)
    for outcome in outcomes.values():
        if outcome.error:
            complain("error", f"{outcome.name}: {outcome.error}")
