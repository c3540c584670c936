"""Lays people's cell types over the model's."""

import pandas as pd

from cellsight.core import ontology
from cellsight.core.notes import Notes
from cellsight.core.type_tree import CellType, reference_tree
from cellsight.models.annotator.card import ModelCard
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.reviews import Reviews

_CALLED_UNKNOWN = "a reviewer said so"


def _type_named(name: str, card: ModelCard | None) -> CellType:
    """The model's own type of that name, or else the tree's, or else the Cell Ontology's.

    A name that none of them has gets no id, and is its own lineage.
    """
    if card and name in card.broad_types:
        return CellType(name, card.ontology_ids.get(name, ""), broad_type=card.broad_types[name])
    tree = reference_tree()
    if name in tree:
        return tree[name]
    term = ontology.id_of(name)
    above = [node for node in tree if term and ontology.is_a(term, node.ontology_id)]
    nearest = max(above, key=lambda node: len(tree.path(node.name)), default=None)
    return CellType(name, term, broad_type=nearest.broad_type if nearest else name)


def corrected(
    table: pd.DataFrame, reviews: Reviews, card: ModelCard | None, notes: Notes
) -> pd.DataFrame:
    """The results with the types that ``reviews`` give. Only a cell that passes QC has a type."""
    if not reviews.cell_types:
        return table
    decided = reviews.types_in_force(table["cell_id"])
    has_decision = decided["cell_type"] != ""
    rows = has_decision & (table["qc"] == PASS)
    n_failing = int((has_decision & ~rows).sum())
    if n_failing:
        notes.warnings.append(
            f"{n_failing:,} cells with a corrected type fail QC, and show none while they do."
        )

    names = decided.loc[rows, "cell_type"]
    types = [_type_named(name, card) for name in names.unique()]
    model_said = table.loc[rows, "cell_type"]
    changes = {
        "cell_type": names,
        "cell_ontology_id": names.map({kind.name: kind.ontology_id for kind in types}),
        "broad_type": names.map({kind.name: kind.broad_type for kind in types}),
        "model_cell_type": model_said.where(model_said != names, ""),
        "corrected_by": decided.loc[rows, "reviewer"],
        "cell_type_confidence": pd.Series(1.0, names.index).where(names != UNKNOWN),
        "unknown_because": pd.Series(_CALLED_UNKNOWN, names.index).where(names == UNKNOWN, ""),
    }
    return table.assign(**{name: table[name].mask(rows, new) for name, new in changes.items()})
