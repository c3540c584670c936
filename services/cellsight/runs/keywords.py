"""Gives a Python function the options of a run as typed, documented keywords."""

import inspect
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, get_type_hints

import pandas as pd
from pydantic import ConfigDict, Field, SkipValidation

from cellsight.core.progress import Progress
from cellsight.runs.options import RunOptions

if TYPE_CHECKING:
    from anndata import AnnData
else:
    # A signature needs only its name, and a run of a picture is spared the slow import.
    AnnData = type("AnnData", (), {"__module__": "anndata"})

P = ParamSpec("P")
R = TypeVar("R")


class RunKeywords(RunOptions):
    """The keywords of `cellsight.run`."""

    model_config = ConfigDict(arbitrary_types_allowed=True, defer_build=True)

    out: str | Path = Field(description="The folder for the results.")
    counts: str | Path | AnnData | None = Field(
        default=None, description="A count matrix: a file or a folder. Or an AnnData object."
    )
    samplesheet: str | Path | pd.DataFrame | None = Field(
        default=None,
        description="Run each row of a file or a DataFrame. Other keywords fill its blanks.",
    )
    progress: SkipValidation[Progress | None] = Field(
        default=None, description="Is told of each step. Without it, the run prints nothing."
    )


def with_keywords_of(model: Callable[P, Any]) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """Type checkers and `help` see a pydantic model's fields as the function's keywords.

    Their descriptions take the place of ``{keywords}`` in its docstring.
    """
    fields = model.model_fields  # type: ignore[attr-defined]
    types = get_type_hints(model)
    required_first = sorted(fields, key=lambda name: not fields[name].is_required())
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if fields[name].is_required() else fields[name].default,
            annotation=types[name],
        )
        for name in required_first
    ]
    described = "\n".join(
        f"{name}\n{textwrap.indent(fields[name].description, '    ')}" for name in required_first
    )

    def decorate(function: Callable[..., R]) -> Callable[P, R]:
        signature = inspect.signature(function).replace(parameters=parameters)
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__doc__ = (inspect.getdoc(function) or "").replace("{keywords}", described)
        return function

    return decorate
