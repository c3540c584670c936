"""Gives each droplet of a run its sample, from `--tags`, `--assignments` or both."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cellsight.core.errors import InputError, examples
from cellsight.expression.barcodes import for_cells
from cellsight.expression.pools.assignments import read_assignments
from cellsight.expression.pools.calls import (
    CONFIDENCE,
    are_a_demultiplexers,
    calls_from_words,
)
from cellsight.expression.pools.from_tags import calls_from_tags
from cellsight.expression.pools.tag_counts import (
    read_tag_counts,
    tags_in_counts,
)
from cellsight.expression.pools.tag_table import TagTable, read_tag_table, tag_key
from cellsight.expression.verdicts import DOUBLET_ABOVE
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.lanes import TWO_SAMPLES, Demultiplexer, Pool, Tag
from cellsight.runs.sheets import with_numbers
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import AssessCells

# Without genotypes, vireo, souporcell and freemuxlet number their clusters from zero.
_CLUSTER_NUMBER = re.compile(r"(donor)?(\d{1,2})")


@dataclass(frozen=True)
class Demultiplexed:
    """A run's pooled samples.

    Attributes
    ----------
    calls
        The columns of `pool_calls`, on the index of the run's rows.
    tags
        Each lane's tags, if those gave the samples.
    metadata
        The columns of `--tags` as text, indexed by sample.
    """

    by: Demultiplexer
    calls: pd.DataFrame
    tags: dict[str, list[Tag]] = field(default_factory=dict)
    metadata: pd.DataFrame = field(default_factory=pd.DataFrame)

    def with_metadata(self, columns: pd.DataFrame) -> pd.DataFrame:
        """Add each row's sample's metadata to the user's ``columns``, in place of their namesakes."""
        own = self.metadata.reindex(self.calls["sample"], fill_value="").set_axis(columns.index)
        # The input's own samples would hide the new ones from an option that names that column.
        kept = columns.rename(columns={"sample": "input_sample"})
        return kept.drop(columns=own.columns, errors="ignore").join(with_numbers(own))

    def pool(self, lane: str, rows: pd.Index) -> Pool:
        calls = self.calls.loc[rows]
        samples = calls["sample"][calls["sample"] != ""]
        n_doublets = int((calls[TWO_SAMPLES] > DOUBLET_ABOVE).sum())
        numbers = [_CLUSTER_NUMBER.fullmatch(name) for name in samples.unique()]
        return Pool(
            by=self.by,
            n_assigned=len(samples),
            n_doublets=n_doublets,
            n_unassigned=len(calls) - len(samples) - n_doublets,
            tags=self.tags.get(lane, []),
            listed_samples=list(self.metadata.index),
            is_anonymous=self.by in ("vireo", "souporcell", "demuxlet")
            and all(numbers)
            and any(number[2] == "0" for number in numbers if number),
        )


def _samples_by_lane(run: str, table: TagTable, cells: pd.DataFrame) -> dict[str, "pd.Series[str]"]:
    """The table may name a lane by its own name, by its run's, or by its barcodes' suffix."""
    return {
        lane: table.samples_in([lane, run, lane.removeprefix(f"{run}-")])
        for lane in cells["lane"].unique()
    }


def _no_calls(cells: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"sample": "", CONFIDENCE: np.nan, TWO_SAMPLES: np.nan}, cells.index)


def _tag_counts(
    task: AssessCells, work: Workspace, cells: pd.DataFrame, counts: StoredCounts, keys: set[str]
) -> pd.DataFrame:
    """Return the tags' counts on the index of ``cells``, with NaN for a droplet that has none."""
    if task.HasField("tag_counts"):
        name = task.tag_counts.name
        table = read_tag_counts(name, work.source(task.tag_counts), keys)
        return for_cells(name, table, cells["cell_id"])
    found = tags_in_counts(counts, keys)
    if found is None:
        others = counts.genes["name"][~counts.genes["is_gene"]]
        beside = f"only {examples(others, 12)}" if len(others) else "nothing"
        raise InputError(
            task.tags.name,
            f"lists tags such as {examples(sorted(keys))}, and the counts have {beside} beside their genes",
            "Spell the tags as the counts do, or give their counts with --tag-counts",
        )
    return found.reindex(cells["matrix_row"]).set_axis(cells.index)


def _by_tags(
    task: AssessCells, work: Workspace, cells: pd.DataFrame, counts: StoredCounts, table: TagTable
) -> Demultiplexed:
    by_lane = _samples_by_lane(task.sample, table, cells)
    keys = {tag_key(tag) for samples in by_lane.values() for tag in samples.index}
    tag_counts = _tag_counts(task, work, cells, counts, keys)
    calls = _no_calls(cells)
    tags = {}
    for lane, samples in by_lane.items():
        own = tag_counts.loc[cells["lane"] == lane, samples.index.map(tag_key)].dropna()
        # The fit draws from the droplets, so their order in the file mustn't reach it.
        own = own.sort_values(list(own), kind="stable")
        found, tags[lane] = calls_from_tags(lane, own.to_numpy(), samples, work.notes)
        calls.loc[own.index] = found.set_axis(own.index)
    if (calls["sample"] == "").all():
        raise InputError(
            table.name,
            "has no tag that sets any cells apart from the background",
            "Check that these are the lane's tags. A lane of one sample needs no --tags",
        )
    return Demultiplexed("tags", calls, tags, table.metadata)


def _by_tool(task: AssessCells, work: Workspace, cells: pd.DataFrame) -> Demultiplexed:
    name = task.assignments.name
    tool, table = read_assignments(name, work.source(task.assignments))
    calls = for_cells(name, table, cells["cell_id"]).fillna({"sample": ""})
    if (calls["sample"] == "").all():
        raise InputError(name, "gives no cell a sample", "Check that it is the right file")
    return Demultiplexed(tool, calls)


def _renamed(run: str, found: Demultiplexed, table: TagTable, cells: pd.DataFrame) -> Demultiplexed:
    """Give a tool's donors or tags the samples' names and metadata from the table."""
    calls = found.calls.copy()
    for lane, samples in _samples_by_lane(run, table, cells).items():
        names = {tag_key(name): name for name in samples} | samples.rename(tag_key).to_dict()
        called = calls["sample"][(cells["lane"] == lane) & (calls["sample"] != "")]
        if unknown := [name for name in called.unique() if tag_key(name) not in names]:
            cause = f"has no row for {examples(unknown)}, which {found.by} calls in {lane}"
            raise InputError(table.name, cause, "Add each as a tag, with its sample")
        renamed = {name: names[tag_key(name)] for name in called.unique()}
        calls.loc[called.index, "sample"] = called.map(renamed)
    return Demultiplexed(found.by, calls, metadata=table.metadata)


def _with_doublets_of(tool: Demultiplexed, tagged: Demultiplexed) -> Demultiplexed:
    calls = tagged.calls.copy()
    calls.loc[tool.calls[TWO_SAMPLES] > DOUBLET_ABOVE] = ("", np.nan, 1.0)
    return Demultiplexed(tagged.by, calls, tagged.tags, tagged.metadata)


def is_pooled(task: AssessCells, cells: pd.DataFrame) -> bool:
    """Say whether an option, or the words in the column ``sample``, show a pool to be parted."""
    has_file = task.HasField("tags") or task.HasField("assignments")
    return has_file or are_a_demultiplexers(cells["sample"])


def demultiplex(
    task: AssessCells, work: Workspace, cells: pd.DataFrame, counts: StoredCounts
) -> Demultiplexed:
    """Part the droplets of a run that `is_pooled`, lane by lane."""
    table = None
    if task.HasField("tags"):
        table = read_tag_table(task.tags.name, work.source(task.tags))
    if not task.HasField("assignments"):
        if table is None:
            return Demultiplexed("a table", calls_from_words(cells["sample"]))
        return _by_tags(task, work, cells, counts, table)

    found = _by_tool(task, work, cells)
    if table is None:
        return found
    listed = {tag_key(name) for name in [*table.tags["tag"], *table.tags["sample"]]}
    if not listed.isdisjoint(map(tag_key, found.calls["sample"].unique())):
        return _renamed(task.sample, found, table, cells)
    # The table is of real tags, and the tool's donors are unnamed: it adds only its doublets.
    return _with_doublets_of(found, _by_tags(task, work, cells, counts, table))
