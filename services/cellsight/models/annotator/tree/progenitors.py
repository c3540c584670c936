"""Warns where a sample has more progenitors than healthy tissue does.

Leukaemic blasts and blood cell lines fit the progenitors' profiles as well as sorted healthy cells
do. Only their number is odd, and that changes no cell's name: it may be what a study is about.
"""

import numpy as np

from cellsight.core.arrays import Ints
from cellsight.core.notes import Notes
from cellsight.core.type_tree import TypeTree

_PROGENITORS = "HSPC"
# Healthy marrow has up to a sixth of such cells, and blood under a hundredth.
_MOST_IN_HEALTHY_TISSUE = 0.25


def note_progenitors(nodes: Ints, tree: TypeTree, notes: Notes) -> None:
    """``nodes`` (cells,) are the places in ``tree`` of the passing cells' names."""
    progenitors = [n for n, name in enumerate(tree.names) if _PROGENITORS in tree.path(name)]
    share = np.isin(nodes, progenitors).sum() / max(len(nodes), 1)
    if share >= _MOST_IN_HEALTHY_TISSUE:
        notes.warnings.append(
            f"{share:.0%} of this sample's cells look like {_PROGENITORS}, more than healthy blood or "
            "marrow holds. Unless they were sorted for, they may be leukaemic or cultured cells, which "
            "the model can't tell from healthy progenitors."
        )
