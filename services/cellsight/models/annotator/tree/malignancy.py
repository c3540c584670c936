"""Warns where a sample may hold malignant cells, which a model of healthy types can't name.

Only a number of cells can be odd, and it changes no cell's name: it may be what a study is about.
"""

import numpy as np

from cellsight.core.arrays import Array, Ints
from cellsight.core.notes import Notes
from cellsight.core.type_tree import TypeTree
from cellsight.models.annotator.unknown import FITS_NO_TYPE

_PROGENITORS = "HSPC"
# Leukaemic blasts and blood cell lines fit the progenitors' profiles as well as healthy ones do.
# Healthy marrow has up to a sixth of such cells, and blood under a hundredth.
_MOST_IN_HEALTHY_TISSUE = 0.25
# Most carcinoma cells get this name or none. So do a few cells of any tissue.
_EPITHELIAL = "Epithelial"
_MANY_UNPLACED = 0.1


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


def note_unplaced(names: Array, unknown_because: Array, notes: Notes) -> None:
    """From the passing cells' ``names`` (cells,), and the reasons of those that are Unknown."""
    unplaced = (unknown_because == FITS_NO_TYPE) | (names == _EPITHELIAL)
    share = unplaced.sum() / max(len(unplaced), 1)
    if share >= _MANY_UNPLACED:
        notes.warnings.append(
            f"{share:.0%} of this sample's cells fit no known type or are named only {_EPITHELIAL}. "
            "The atlas knows no malignant cells. If the sample may hold a tumour, these may be its "
            "cells, and others of them may have a healthy type's name: check their copy numbers."
        )
