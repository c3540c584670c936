"""Reads the table of `--tags`, which says whose each tag is, or Cell Ranger multi's config."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pandas as pd

from cellsight.core import limits
from cellsight.core.errors import InputError, examples
from cellsight.core.missing import blank_missing
from cellsight.runs.sheets import column_key, read_rows, table_below

_TAG_TITLES = ("tag", "tags", "cmo_ids", "hashtag_ids", "hashtag", "hto", "cmo")
_SAMPLE_TITLES = ("sample", "sample_id")
_SAMPLES_SECTION = "[samples]"
# The time of the fit grows with the fourth power of the number of tags.
_MOST_TAGS = 100


def tag_key(name: str) -> str:
    """`HTO_1`, `hto-1` and CITE-seq-Count's `HTO-1-GTCAACTCTTTAGCG` are one tag."""
    return re.sub(r"[\s_.-]+", "-", re.sub(r"(?<=.)-[ACGT]{6,}$", "", name.strip()).casefold())


@dataclass(frozen=True)
class TagTable:
    """The file ``name``.

    Attributes
    ----------
    tags
        The columns ``tag``, ``sample`` and ``lane``. A blank lane stands for every lane.
    metadata
        The other columns as text, indexed by sample.
    """

    name: str
    tags: pd.DataFrame
    metadata: pd.DataFrame

    def samples_in(self, lane_names: Collection[str]) -> "pd.Series[str]":
        """Return each tag's sample, indexed by tag, in the lane that goes by any of those names."""
        own = self.tags[self.tags["lane"].isin(["", *lane_names])]
        if own.empty:
            cause = f"has no row for the lane {examples(lane_names, 1).removesuffix(', ...')}"
            lanes = examples(self.tags["lane"].unique(), 10)
            raise InputError(self.name, cause, f"Correct its column `lane`, which has {lanes}")
        own = own.drop_duplicates(["tag", "sample"])
        repeated = own["tag"][own["tag"].map(tag_key).duplicated()]
        if len(repeated):
            remedy = "List it once, or add a column `lane` if it served in several lanes"
            raise InputError(self.name, f"lists the tag {examples(repeated, 1)} twice", remedy)
        limits.require_at_most(self.name, len(own), _MOST_TAGS, "tags in one lane")
        return own.set_index("tag")["sample"]


def _title(titles: Sequence[str], keys: Sequence[str]) -> str | None:
    by_key = {column_key(title): title for title in titles}
    return next((by_key[key] for key in keys if key in by_key), None)


def _samples_section(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Cut a multi config down to its samples. Any other table stays whole."""
    start = next((n for n, row in rows.items() if row[0].lower() == _SAMPLES_SECTION), None)
    if start is None:
        return rows
    below = ((n, row) for n, row in rows.items() if n > start and not row[0].startswith("#"))
    return dict(takewhile(lambda numbered: not numbered[1][0].startswith("["), below))


def _metadata_by_sample(name: str, table: pd.DataFrame, samples: "pd.Series[str]") -> pd.DataFrame:
    """A sample with several rows needs each value only once."""
    given = table.mask(table == "").groupby(samples, sort=False)
    for title in table:
        n_values = given[title].nunique()
        if (n_values > 1).any():
            cause = f"gives the sample {n_values.idxmax()} more than one value of {title}"
            raise InputError(name, cause, "Make its rows agree, or name them as two samples")
    return given.first().reindex(samples.unique()).astype(object).fillna("")


def read_tag_table(name: str, path: Path) -> TagTable:
    rows = _samples_section(read_rows(name, path))
    for number, row in rows.items():
        tag_title, sample_title = _title(row, _TAG_TITLES), _title(row, _SAMPLE_TITLES)
        if tag_title and sample_title:
            table = table_below(name, rows, number).apply(blank_missing)
            break
    else:
        cause = "has no header row with tag and sample"
        remedy = "Give such a table, or a multi config whose [samples] have cmo_ids or hashtag_ids"
        raise InputError(name, cause, remedy)

    lane_title = _title(list(table), ["lane"])
    tags = pd.DataFrame(
        {
            "tag": table.pop(tag_title),
            "sample": table.pop(sample_title),
            "lane": table.pop(lane_title) if lane_title else "",
        }
    )
    incomplete = tags.index[(tags["tag"] == "") | (tags["sample"] == "")]
    if len(incomplete):
        cause = f"lacks a tag or a sample in row {incomplete[0]}"
        raise InputError(name, cause, "Fill it in, or remove the row")
    metadata = _metadata_by_sample(name, table, tags["sample"])
    # In Cell Ranger's spelling, CMO301|CMO302 is a sample whose cells have either tag.
    tags["tag"] = tags["tag"].str.split(r"\s*\|\s*", regex=True)
    return TagTable(name, tags.explode("tag", ignore_index=True), metadata)
