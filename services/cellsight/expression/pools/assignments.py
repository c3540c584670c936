"""Reads the calls of vireo, souporcell, demuxlet or Cell Ranger, which their columns tell apart."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from cellsight.core.errors import InputError
from cellsight.core.missing import blank_missing
from cellsight.expression.pools.calls import calls_from_words
from cellsight.runs.artifacts.lanes import Demultiplexer
from cellsight.runs.sheets import column_key, read_sheet, with_numbers

_BARCODE_TITLES = ("barcode", "barcodes", "cell", "cell_barcode", "cell_id")


def _numbers(table: pd.DataFrame, key: str) -> "pd.Series[float]":
    """Return an optional column as numbers, or NaN."""
    if key not in table:
        return pd.Series(np.nan, table.index)
    return pd.to_numeric(with_numbers(table[[key]])[key], errors="coerce")


def _by_kind(
    kinds: "pd.Series[str]", samples: "pd.Series[str]", singlet: str, doublet: str
) -> "pd.Series[str]":
    """Return each singlet's sample, `doublet`, or a blank."""
    kinds = kinds.str.casefold()
    return samples.where(kinds == singlet, "").mask(kinds == doublet, "doublet")


def _vireo(table: pd.DataFrame) -> pd.DataFrame:
    chances = _numbers(table, "prob_max"), _numbers(table, "prob_doublet")
    return calls_from_words(table["donor_id"], *chances)


def _souporcell(table: pd.DataFrame) -> pd.DataFrame:
    words = _by_kind(table["status"], table["assignment"], "singlet", "doublet")
    log_odds = _numbers(table, "log_prob_singleton") - _numbers(table, "log_prob_doublet")
    single = _numbers(table, "singlet_posterior").fillna(special.expit(log_odds))
    return calls_from_words(words, single, 1 - single)


def _demuxlet(table: pd.DataFrame) -> pd.DataFrame:
    words = _by_kind(table["best"].str[:3], table["sng.1st"], "sng", "dbl")
    doublet = _numbers(table, "prb.dbl")
    return calls_from_words(words, _numbers(table, "prb.sng1") * (1 - doublet), doublet)


def _popscle(table: pd.DataFrame) -> pd.DataFrame:
    words = _by_kind(table["droplet.type"], table["sng.best.guess"], "sng", "dbl")
    single = _numbers(table, "sng.posterior")
    return calls_from_words(words, single * _numbers(table, "sng.only.posterior"), 1 - single)


def _confidence_table(table: pd.DataFrame) -> pd.DataFrame:
    chances = _numbers(table, "assignment_probability"), _numbers(table, "multiplet")
    return calls_from_words(table["assignment"], *chances)


def _tag_calls(table: pd.DataFrame) -> pd.DataFrame:
    tags = table["feature_call"]
    is_none = _numbers(table, "num_features") == 0
    return calls_from_words(
        tags.mask(tags.str.contains("|", regex=False), "doublet").mask(is_none, "")
    )


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    return calls_from_words(table["sample"])


@dataclass(frozen=True)
class _Format:
    """A file is of this format if its header has all of ``keys``."""

    tool: Demultiplexer
    keys: set[str]
    read: Callable[[pd.DataFrame], pd.DataFrame]


_FORMATS = (
    _Format("vireo", {"donor_id", "prob_max"}, _vireo),
    _Format("souporcell", {"status", "assignment"}, _souporcell),
    _Format("demuxlet", {"best", "sng.1st"}, _demuxlet),
    _Format("demuxlet", {"droplet.type", "sng.best.guess"}, _popscle),
    _Format("Cell Ranger", {"assignment", "assignment_probability"}, _confidence_table),
    _Format("Cell Ranger", {"feature_call", "num_features"}, _tag_calls),
    _Format("a table", {"sample"}, _plain),
)


def _format_of(keys: set[str]) -> _Format | None:
    if keys.isdisjoint(_BARCODE_TITLES):
        return None
    return next((known for known in _FORMATS if known.keys <= keys), None)


def read_assignments(name: str, path: Path) -> tuple[Demultiplexer, pd.DataFrame]:
    """Return the tool, and its calls as `pool_calls` has them, indexed by barcode."""
    wanted = (
        "the columns of vireo's donor_ids.tsv, souporcell's clusters.tsv, demuxlet's .best, "
        "Cell Ranger's assignment_confidence_table.csv or tag_calls_per_cell.csv, "
        "or barcode and sample"
    )
    if path.is_dir():
        raise InputError(name, "is a folder", f"Give the file with {wanted}")
    table = read_sheet(name, path, lambda keys: _format_of(set(keys)) is not None, wanted)
    table = table.rename(columns=column_key).apply(blank_missing)
    found = _format_of(set(table))
    assert found is not None
    barcodes = next(title for title in _BARCODE_TITLES if title in table)
    return found.tool, found.read(table.set_index(barcodes))
