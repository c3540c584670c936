"""What a report shows of each lane: its droplets, its soup and the samples that were pooled in it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cellsight.core.chip.sites import DOUBLET
from cellsight.reporting.page.listing import EMPTY_DROPLET
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.artifacts.final import FinalRows
from cellsight.runs.artifacts.lanes import Pool
from cellsight.runs.artifacts.soup import Soup

_MOST_LANES = 200


@dataclass(frozen=True)
class LaneSummary:
    """``n_droplets`` leaves out the empty ones. ``n_doublets`` is None if none was assessed."""

    name: str
    n_droplets: int
    n_passing: int
    n_doublets: int | None
    expected_doublet_rate: float | None
    soup: Soup | None
    pool: Pool | None

    def for_script(self) -> dict[str, Any]:
        curve = self.soup and {key: own.tolist() for key, own in vars(self.soup.curve).items()}
        tags = [tag.model_dump() for tag in self.pool.tags] if self.pool else []
        return {"name": self.name, "curve": curve, "tags": tags or None}


def _soups(run: FinalRows) -> dict[str, Soup]:
    """Give the soups by their lanes' names in the results, which the stored counts don't know."""
    if not (run.counts and run.counts.soups):
        return {}
    rows = run.table[run.table["matrix_row"] >= 0]
    of_input = run.counts.obs["lane"].to_numpy()[rows["matrix_row"]]
    first = pd.Series(of_input, rows["lane"].to_numpy()).groupby(level=0).first()
    soups = run.counts.soups
    return {str(lane): soups[key] for lane, key in first.items() if key in soups}


def summarise_lanes(run: FinalRows) -> list[LaneSummary]:
    droplets = run.table.loc[run.table["qc"] != EMPTY_DROPLET, ["lane", "qc", "occupancy"]]
    recorded = {lane.name: lane for lane in run.lanes.lanes}
    soups = _soups(run)
    summaries = []
    for name, own in list(droplets.groupby("lane", sort=False))[:_MOST_LANES]:
        lane = recorded.get(str(name))
        calls = own["occupancy"]
        summary = LaneSummary(
            name=str(name),
            n_droplets=len(own),
            n_passing=int((own["qc"] == PASS).sum()),
            n_doublets=int((calls == DOUBLET).sum()) if (calls != "").any() else None,
            expected_doublet_rate=lane.expected_doublet_rate if lane else None,
            soup=soups.get(str(name)),
            pool=lane.pool if lane else None,
        )
        summaries.append(summary)
    return summaries
