"""Which marker genes a report shows."""

import numpy as np
import pandas as pd

from cellsight.reporting.page.gene_levels import GeneLevels
from cellsight.reporting.page.markers import expressed_markers, specific_markers
from cellsight.runs.populations import Ancestry

TYPES = pd.Series(np.repeat(["CD4 T", "CD8 T", "B"], 20))
# How many of each type's 20 cells express the gene.
EXPRESSING = {
    "B2M": (20, 20, 19),
    "CD3D": (18, 18, 0),
    "CD8B": (1, 14, 0),
    "MS4A1": (0, 0, 18),
    "SFTPC": (0, 0, 1),
}
GENES = GeneLevels(
    list(EXPRESSING),
    np.array([np.concatenate([np.arange(20) < n for n in ns]) for ns in EXPRESSING.values()], "u1"),
)


def test_measured_markers_are_shown_for_being_specific():
    tested = {"CD8 T": ["B2M", "CD3D", "CD8B"], "CD4 T": ["B2M"]}
    assert specific_markers(tested, GENES, TYPES) == {"CD8 T": ["CD8B", "CD3D"], "CD4 T": []}


def test_the_model_s_markers_are_left_out_where_the_cells_lack_them():
    of_model = {"B": ["SFTPC", "MS4A1", "ABSENT"], "T": ["MS4A1", "CD3D"], "AT2": ["SFTPC"]}
    shown = expressed_markers(of_model, GENES, TYPES, Ancestry.of(None))
    assert shown == {"B": ["MS4A1"], "T": ["CD3D"], "AT2": ["SFTPC"]}
