"""A short summary of what a study shows, which run.json keeps as ``findings``."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from cellsight.runs.design import Design

# A change is called significant below this adjusted p-value.
SIGNIFICANT = 0.05
# Each way in which a sample can stand apart, and how a page or the terminal says it.
SAMPLE_FLAGS = {
    "low_depth": "far fewer counts a cell",
    "high_depth": "far more counts a cell",
    "low_pass_share": "far fewer rows pass QC",
    "high_mito": "far more mitochondrial counts",
    "high_ambient": "far more ambient RNA",
    "expression_outlier": "expression unlike any other sample's",
}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Caution(_Record):
    """Names something besides the condition that differs between the two sides."""

    kind: Literal["sex", "depth", "ambient", "globin", "batch"]
    text: str


class ShareChange(_Record):
    cell_type: str
    share: float
    share_against: float
    p_adjusted: float


class GeneChanges(_Record):
    """Counts one type's significant genes, and those that something else explains."""

    cell_type: str
    up: int
    down: int
    set_aside: int
    # The strongest of the significant genes.
    leading: list[str]


class Comparison(_Record):
    """Sums up one condition against the baseline."""

    design: Design
    cautions: list[Caution] = []
    # Only the significant ones, with the least p-value first.
    shares: list[ShareChange] = []
    # One for each type that was tested, in the tree's order.
    genes: list[GeneChanges] = []
    # A sentence that names the types with too few cells for a test of expression.
    not_compared: str = ""


class Findings(_Record):
    comparisons: list[Comparison] = []
    # The keys of `SAMPLE_FLAGS` that each flagged sample has.
    flagged_samples: dict[str, list[str]] = {}
    # The shares of the variance between the samples that their first two components hold.
    sample_axes: list[float] = []
