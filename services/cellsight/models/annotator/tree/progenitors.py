"""Withholds the name of healthy progenitors where there are too many to be taken for healthy.

Leukaemic blasts and blood cell lines fit the progenitors' profiles as well as sorted healthy cells
do. Only their number is odd, and nothing in the counts says whether they were sorted for.
"""

from dataclasses import replace

import numpy as np

from cellsight.core.arrays import Bools
from cellsight.core.notes import Notes
from cellsight.models.annotator.tree.naming import Names
from cellsight.models.annotator.tree.taxonomy import Taxonomy

_PROGENITORS = "HSPC"
# Healthy marrow has up to a sixth of such cells, and blood under a hundredth.
_MOST_IN_HEALTHY_TISSUE = 0.25
# The chance that so many are healthy cells that were sorted for. It is a policy.
_SORTED_CHANCE = 0.5


def doubt_progenitors(
    names: Names, taxonomy: Taxonomy, passing: Bools, notes: Notes, *, may_broaden: bool
) -> Names:
    """``names``, with the next broader name for progenitors if too many ``passing`` cells are such.

    Where there is no such name, or it may not be used, the sample only gets a warning.
    """
    tree = taxonomy.tree
    if _PROGENITORS not in tree:
        return names
    are_progenitors = names.node == tree.names.index(_PROGENITORS)
    share = are_progenitors[passing].sum() / max(passing.sum(), 1)
    if share < _MOST_IN_HEALTHY_TISSUE:
        return names

    broader = tree[_PROGENITORS].parent if may_broaden else ""
    outcome = f" They are named {broader}, and their best_guess is {_PROGENITORS}."
    notes.warnings.append(
        f"{share:.0%} of this sample's cells look like {_PROGENITORS}, more than healthy blood or "
        "marrow holds. Unless they were sorted for, they may be leukaemic or cultured cells, which "
        f"the model can't tell from healthy progenitors.{outcome if broader else ''}"
    )
    if not broader:
        return names
    probabilities = names.class_probabilities.copy()
    probabilities[are_progenitors] *= _SORTED_CHANCE
    node = np.where(are_progenitors, tree.names.index(broader), names.node)
    return replace(names, node=node, class_probabilities=probabilities)
