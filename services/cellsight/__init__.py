"""Was each droplet, well or site exactly one cell, and of which type?"""

import os
from typing import TYPE_CHECKING, Any

from cellsight.version import VERSION

# ONNX Runtime uploads telemetry unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from cellsight.api import RunResult, annotate, run
    from cellsight.core.errors import CellsightError, InputError

__version__ = VERSION
__all__ = ["CellsightError", "InputError", "RunResult", "annotate", "run"]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `cellsight --help` doesn't wait for the numerical libraries.
    if name in __all__:
        from cellsight import api

        return getattr(api, name)
    raise AttributeError(f"module 'cellsight' has no attribute '{name}'")
