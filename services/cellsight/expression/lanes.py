"""Which rows were captured together, and which of those share their QC limits."""

import pandas as pd

from cellsight.core.errors import InputError
from cellsight.core.missing import blank_missing
from cellsight.core.qc_limits import FEWEST_TO_ADAPT
from cellsight.expression.chips.verdicts import has_sites
from cellsight.runs.artifacts.cells import user_column
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.options import RunOptions

_ALL_SAMPLES = "all samples"
_NO_SAMPLE = "no sample"


def _named(run: str, lanes: "pd.Series[str]") -> "pd.Series[str]":
    """A lone lane has the run's name. A number gets it too, so that a study's lanes differ."""
    names = {lane: f"{run}-{lane}" if lane.isdigit() else lane or run for lane in lanes.unique()}
    return lanes.map(names) if len(names) > 1 else pd.Series(run, lanes.index, dtype=object)


def lanes_in_file(run: str, cells: pd.DataFrame, counts: StoredCounts | None) -> "pd.Series[str]":
    """Name each row's lane as its barcode or its folder does."""
    if counts is None:
        return pd.Series(run, cells.index, dtype=object)
    lanes = counts.obs["lane"].astype(object).reindex(cells["matrix_row"], fill_value="")
    return _named(run, lanes.set_axis(cells.index))


def chosen_lanes(
    run: str, cells: pd.DataFrame, columns: pd.DataFrame, options: RunOptions, *, is_pooled: bool
) -> "pd.Series[str]":
    """Return the lanes that an option names, or else the plates, or else those that ``cells`` has.

    Droplets' batches stand in for lanes where nothing else tells any. A pool's would be its donors.
    """
    known: pd.Series[str] = cells["lane"]
    if (cells["plate_id"] != "").any():
        known = _named(run, cells["plate_id"].astype(object))
    if options.lane_key:
        if options.lane_key == "lane" and "lane" not in map(str.lower, map(str, columns)):
            return known
        lanes = blank_missing(user_column("--lane-key", options.lane_key, columns, cells))
        if (lanes == "").all():
            raise InputError(f"--lane-key {options.lane_key}", "is blank", "Name a column of lanes")
        return lanes.where(lanes != "", known)
    if options.batch_key and known.nunique() == 1 and not is_pooled and not has_sites(cells):
        return _named(run, user_column("--batch-key", options.batch_key, columns, cells))
    return known


def are_too_small(samples: "pd.Series[str]") -> bool:
    """Say whether the average sample has too few cells to fit QC limits to.

    In many plate studies, each cell is its own "sample".
    """
    return bool(samples.value_counts().mean() < FEWEST_TO_ADAPT)


def _parted(groups: "pd.Series[str]", parts: "pd.Series[str]") -> "pd.Series[str]":
    """Part each group that has several ``parts``. Those too small to fit limits to stay together."""
    if parts.nunique() == 1:
        return groups
    is_parted = parts.groupby(groups).transform("nunique") > 1
    is_large = parts.groupby([groups, parts]).transform("size") >= FEWEST_TO_ADAPT
    return groups.mask(is_parted & is_large, groups + " / " + parts)


def qc_groups(cells: pd.DataFrame, batches: "pd.Series[str] | None") -> "pd.Series[str]":
    """Name each row's group for QC limits: its sample, with its lane and batch where those part it.

    A plate's "samples" of a cell or a few stay together.
    """
    groups = cells["sample"].astype(object)
    has_sample = (groups != "").to_numpy()
    if groups[has_sample].nunique() > 1 and are_too_small(groups[has_sample]):
        groups = pd.Series(_ALL_SAMPLES, cells.index, dtype=object)
    lanes = cells["lane"].astype(object)
    sizes = lanes.value_counts()
    # On its own, a lane of a few cells would get next to no limits.
    lanes = lanes.mask(lanes.isin(sizes.index[sizes < FEWEST_TO_ADAPT]), sizes.idxmax())
    groups = _parted(groups.where(has_sample, _NO_SAMPLE), lanes)
    if batches is not None:
        groups = _parted(groups, batches.where(has_sample, ""))
    return groups
