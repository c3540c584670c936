"""What a pool's calls mean for each droplet's verdict, and what the user is told of them."""

from typing import Any

import numpy as np
import pandas as pd

from cellsight.core.chip.sites import DOUBLET, SINGLET
from cellsight.core.errors import examples
from cellsight.core.notes import Notes
from cellsight.expression.pools.tag_counts import tags_among_features
from cellsight.expression.verdicts import DOUBLET_ABOVE, Verdicts
from cellsight.runs.artifacts.cells import PASS, UNASSIGNED
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.lanes import TWO_SAMPLES, Lane

# Beyond these shares of a lane's droplets, the staining, the loading or the table is at fault.
_MANY_UNASSIGNED = 0.25
_MANY_DOUBLETS = 0.5
_TAG_METHOD = (
    "from their tags' counts, by a mixture of multivariate t distributions for single tags, pairs "
    "of tags and untagged cells"
)


def call_two_samples(cells: pd.DataFrame, verdicts: Verdicts) -> None:
    """Call the doublets that tags or genotypes show. A site's other verdicts stay as they are."""
    chance = cells[TWO_SAMPLES].to_numpy(float)
    is_doublet = chance > DOUBLET_ABOVE
    rows = is_doublet | (np.isfinite(chance) & (verdicts.occupancy == ""))
    verdicts.doublet_score[rows] = chance[rows]
    verdicts.occupancy[rows] = np.where(is_doublet, DOUBLET, SINGLET)[rows]
    verdicts.confidence[rows] = np.where(is_doublet, chance, 1 - chance)[rows]
    verdicts.binding[rows] = True


def _qc_without_a_sample(qc: str) -> str:
    reasons = [reason for reason in qc.split(";") if reason not in (PASS, UNASSIGNED)]
    return ";".join(reasons if "doublet" in reasons else [UNASSIGNED, *reasons])


def with_unassigned(cells: pd.DataFrame) -> pd.DataFrame:
    """Make each droplet without a sample a doublet or unassigned, whatever RNA or a person found."""
    qc = cells["qc"][cells["sample"] == ""]
    if qc.empty:
        return cells
    return cells.assign(qc=cells["qc"].mask(cells["sample"] == "", qc.map(_qc_without_a_sample)))


def note_pools(lanes: list[Lane], notes: Notes) -> None:
    pools = [(lane, lane.pool) for lane in lanes if lane.pool]
    for lane, pool in pools:
        if pool.n_unassigned > _MANY_UNASSIGNED * lane.n_droplets:
            notes.warnings.append(
                f"In {lane.name}, {pool.n_unassigned:,} of {lane.n_droplets:,} droplets are of no "
                "clear sample, and are excluded as unassigned."
            )
        if pool.n_doublets > _MANY_DOUBLETS * lane.n_droplets:
            notes.warnings.append(
                f"In {lane.name}, {pool.n_doublets:,} of {lane.n_droplets:,} droplets seem to hold "
                "two samples. If each sample was given several tags at once, list only one of them."
            )
    tool = pools[0][1].by
    how = _TAG_METHOD if tool == "tags" else f"by {tool}"
    notes.methods.append(
        f"Droplets were assigned to samples {how}, and those of two samples or of no clear sample "
        "were excluded."
    )
    left_out: dict[str, Any] = {
        "tags": {"__all__": {"in_own", "in_others"}},
        "listed_samples": True,
    }
    notes.decisions["demultiplexing"] = {
        lane.name: pool.model_dump(exclude=left_out) for lane, pool in pools
    }


def note_unused_tags(cells: pd.DataFrame, counts: StoredCounts, notes: Notes) -> None:
    """Warn of a pool that is about to be taken for one sample."""
    tags = tags_among_features(counts)
    is_parted = counts.facts.demultiplexed or cells["sample"].nunique() > cells["lane"].nunique()
    if tags and not is_parted:
        notes.warnings.append(
            f"The counts have sample tags ({examples(tags)}), which were not used, so a pool is "
            "taken for one sample. To part it, give a table of tag and sample with --tags."
        )
