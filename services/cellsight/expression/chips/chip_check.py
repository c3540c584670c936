"""Checks that a picture and its counts belong together, the right way round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from cellsight.core.arrays import Floats
from cellsight.core.chip.layouts import Layout
from cellsight.core.chip.sites import DOUBLET, MISSING, SINGLET

_FEWEST = 6
# Agreement is 0.5 by chance, and about 0.96 on the wells of Tung 2017 and Sarkar 2019.
_AGREES = 0.72
_CLEARLY = 0.85
_ANOTHER_CHIP = "of another chip"


def _shifted(axis: int, by: int) -> Callable[[Floats], Floats]:
    def shift(grid: Floats) -> Floats:
        moved = np.roll(grid, by, axis)
        np.moveaxis(moved, axis, 0)[0 if by > 0 else -1] = np.nan
        return moved

    return shift


MIX_UPS: dict[str, Callable[[Floats], Floats]] = {
    "flipped left to right": np.fliplr,
    "flipped top to bottom": np.flipud,
    "rotated by 180 degrees": lambda grid: grid[::-1, ::-1],
    "shifted up by a row": _shifted(0, 1),
    "shifted down by a row": _shifted(0, -1),
    "shifted left by a column": _shifted(1, 1),
    "shifted right by a column": _shifted(1, -1),
}


@dataclass(frozen=True)
class ChipCheck:
    """``agreement`` is the chance that a Missing site has fewer counts than an occupied one."""

    agreement: float | None
    mix_up: str = ""
    # Why there is no agreement.
    why_not: str = ""

    @property
    def looks(self) -> str:
        return self.mix_up if self.mix_up == _ANOTHER_CHIP else f"{self.mix_up} against the counts"

    @property
    def summary(self) -> str:
        if self.agreement is None:
            return f"cannot assess: {self.why_not}"
        return f"contradicts: it looks {self.looks}" if self.mix_up else "agrees"


@dataclass(frozen=True)
class _Agreement:
    chance: float
    # If the picture and the counts had nothing to do with each other.
    standard_error: float


def _agreement(missing: Floats, n_counts: Floats) -> _Agreement | None:
    """Of two grids (rows, columns), which are NaN where a site has no call or no counts."""
    empty = n_counts[(missing == 1) & np.isfinite(n_counts)]
    full = n_counts[(missing == 0) & np.isfinite(n_counts)]
    if min(len(empty), len(full)) < _FEWEST:
        return None
    pairs = len(empty) * len(full)
    n_fuller = scipy.stats.mannwhitneyu(full, empty, method="asymptotic").statistic
    standard_error = np.sqrt((len(empty) + len(full) + 1) / (12 * pairs))
    return _Agreement(float(n_fuller / pairs), float(standard_error))


def check_chip(sites: pd.DataFrame, layout: Layout | None = None) -> ChipCheck:
    """``sites`` has ``row``, ``col``, ``image_call`` and ``n_counts``, either of which may be absent.

    Without a ``layout``, the chip ends at the last of these rows and columns.
    """
    rows, columns = sites["row"].to_numpy(int), sites["col"].to_numpy(int)
    shape = layout.shape if layout else (rows.max(), columns.max())
    missing, n_counts = np.full(shape, np.nan), np.full(shape, np.nan)
    missing[rows - 1, columns - 1] = sites["image_call"].map({MISSING: 1, SINGLET: 0, DOUBLET: 0})
    n_counts[rows - 1, columns - 1] = sites["n_counts"]
    as_given = _agreement(missing, n_counts)
    if as_given is None:
        return ChipCheck(None, why_not="too few Missing sites have counts")

    fitting = {}
    for name, move in MIX_UPS.items():
        moved = _agreement(move(missing), n_counts)
        # Three standard errors, as one of seven arrangements can fit a few sites by luck.
        if moved and moved.chance > max(_CLEARLY, 0.5 + 3 * moved.standard_error):
            fitting[name] = moved.chance
    best = max(fitting, key=fitting.__getitem__, default="")
    if best and fitting[best] > as_given.chance + 0.1:
        return ChipCheck(as_given.chance, best)
    if as_given.chance < min(_AGREES, 0.95 - 2 * as_given.standard_error):
        return ChipCheck(as_given.chance, _ANOTHER_CHIP)
    return ChipCheck(as_given.chance)
