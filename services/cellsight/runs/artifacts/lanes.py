"""What was found about a run's lanes and the samples in them, for the page and the methods."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from cellsight.core.qc_limits import Limits

# Of assess_cells. score_doublets stores it again, with the doublet rates.
LANES = "lanes.json"
# In the table of cells: the chance, by tags or genotypes alone, that a droplet held two samples.
TWO_SAMPLES = "two_samples"
# A tag's histograms have this many bins for each factor of ten in its count plus one.
BINS_PER_DECADE = 10

Demultiplexer = Literal["tags", "vireo", "souporcell", "demuxlet", "Cell Ranger", "a table"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tag(_Record):
    """How well one tag sets its sample's cells apart from the lane's other droplets.

    ``in_own`` and ``in_others`` are histograms of the same length. Bin ``i`` counts the droplets
    whose ``log10(count + 1)`` starts at ``i / BINS_PER_DECADE``. The others are the cells of the
    other tags, or all droplets if this tag ``failed``.
    """

    name: str
    sample: str
    failed: bool
    n_cells: int
    median_in_own: float | None
    median_in_others: float | None
    in_own: list[int]
    in_others: list[int]


class Pool(_Record):
    """How the droplets of a lane of several samples were parted, before RNA had its say.

    ``listed_samples`` are in the order of the table of tags.
    Anonymous samples are a tool's numbered clusters, whose names mean nothing in another lane.
    """

    by: Demultiplexer
    n_assigned: int
    n_doublets: int
    n_unassigned: int
    tags: list[Tag] = []
    listed_samples: list[str] = []
    is_anonymous: bool = False


class Lane(_Record):
    """``name`` is as in the column ``lane``. The rates are None where doublets weren't assessed."""

    name: str
    n_droplets: int
    pool: Pool | None = None
    expected_doublet_rate: float | None = None
    fitted_doublet_rate: float | None = None


class QcGroup(_Record):
    """Rows that share their QC limits: as a rule, one sample's in one lane.

    ``name`` is the group's key in run.json. ``sample`` is blank where the group has several or none.
    """

    name: str
    lane: str
    sample: str
    limits: Limits


class Lanes(_Record):
    """``qc_groups[n]`` holds for the rows whose column ``qc_group`` is ``n``."""

    version: int = 1
    lanes: list[Lane] = []
    qc_groups: list[QcGroup] = []

    @property
    def listed_samples(self) -> list[str]:
        """The samples of the tables of tags, in the order in which users listed them."""
        pools = (lane.pool for lane in self.lanes if lane.pool)
        return list(dict.fromkeys(sample for pool in pools for sample in pool.listed_samples))

    def write(self, folder: Path) -> None:
        (folder / LANES).write_text(self.model_dump_json(), encoding="utf-8")

    @staticmethod
    def read(path: Path) -> "Lanes":
        return Lanes.model_validate_json(path.read_bytes())

    @staticmethod
    def joined(members: Iterable["Lanes"]) -> "Lanes":
        """A study's record. Each member's ``qc_group`` must be raised by the groups before it."""
        records = list(members)
        return Lanes(
            lanes=[lane for record in records for lane in record.lanes],
            qc_groups=[group for record in records for group in record.qc_groups],
        )
