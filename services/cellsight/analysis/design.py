"""What `--compare` sets against what, and which cells are replicates of each other."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from cellsight.runs.sheets import column_key

# The first of these that gives both conditions two replicates is used. An individual comes before
# its samples, which are not independent of each other.
_INDIVIDUALS = ("donor", "patient", "subject", "individual", "animal", "mouse")
REPLICATE_COLUMNS = (
    *(title for name in _INDIVIDUALS for title in (name, f"{name}_id")),
    "replicate",
    "sample",
)
FEWEST_CELLS = 5
FEWEST_REPLICATES = 2
# Pairing leaves out the replicates that have only one condition, so most must have both.
_PAIRED_SHARE = 2 / 3


@dataclass(frozen=True)
class Contrast:
    """One condition against the baseline.

    ``cells`` has ``matrix_row``, ``cell_type``, ``condition`` and ``replicate``, for the cells that
    take part. ``replicate_column`` is blank where there are no replicates.
    """

    group: str
    against: str
    cells: pd.DataFrame
    replicate_column: str = ""
    paired: bool = False

    @property
    def replicates(self) -> str:
        """As a phrase, such as "by donor, paired"."""
        return f"by {self.replicate_column}" + (", paired" if self.paired else "")

    def has_replicates(self, cells: pd.DataFrame) -> bool:
        """Whether some of the contrast's cells give each condition enough replicates."""
        found = cells.groupby("condition")["replicate"].nunique()
        return all(found.get(side, 0) >= FEWEST_REPLICATES for side in (self.group, self.against))


def replicate_titles(titles: list[str]) -> list[str]:
    """Those of a table's titles that may name replicates, the preferred first."""
    return [t for key in REPLICATE_COLUMNS for t in titles if column_key(t) == key]


def in_usable_replicates(cells: pd.DataFrame, *, paired: bool) -> pd.DataFrame:
    """The cells of the replicates that have enough of them, in both conditions if ``paired``."""
    sizes = cells.groupby(["condition", "replicate"])["matrix_row"].transform("size")
    cells = cells[(sizes >= FEWEST_CELLS) & (cells["replicate"] != "")]
    if paired:
        return cells[cells.groupby("replicate")["condition"].transform("nunique") == 2]
    return cells


def make_contrast(
    cells: pd.DataFrame, group: str, against: str, replicates: Mapping[str, "pd.Series[str]"]
) -> Contrast:
    """``replicates`` are the candidate columns by title, indexed like ``cells``."""
    cells = cells[cells["condition"].isin([group, against])]
    for title, replicate in replicates.items():
        usable = in_usable_replicates(cells.assign(replicate=replicate), paired=False)
        in_both = usable.groupby("replicate")["condition"].nunique() == 2
        paired = bool(len(in_both) and in_both.mean() > _PAIRED_SHARE)
        contrast = Contrast(
            group, against, in_usable_replicates(usable, paired=paired), title, paired
        )
        if contrast.has_replicates(contrast.cells):
            return contrast
    return Contrast(group, against, cells.assign(replicate=""))
