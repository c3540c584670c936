"""What the page knows of each cell type: those in the run, the model's, and the tree's."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.card import CellType, ModelCard
from cellsight.reporting.page.type_colours import type_colour
from cellsight.runs.populations import Ancestry

_LEARNED_FROM = {"cells": "Cells", "profiles": "Only profiles", "": ""}
_SCORED = {True: "Yes", False: "Never", None: ""}


def _evidence(name: str, types: list[CellType]) -> tuple[set[str], set[bool]]:
    """Say what the model's classes at or under a type learned from, and whether each was scored."""
    subtree = {name}
    for kind in types:
        if kind.parent in subtree:
            subtree.add(kind.name)
    classes = [kind for kind in types if kind.name in subtree]
    return (
        {kind.learned_from for kind in classes if kind.learned_from},
        {
            kind.scored_on_unseen_study
            for kind in classes
            if kind.scored_on_unseen_study is not None
        },
    )


def _model_types(card: ModelCard) -> dict[str, dict[str, Any]]:
    described = {}
    for kind in card.types:
        sources, scored = _evidence(kind.name, card.types)
        described[kind.name] = {
            "ontology_id": kind.ontology_id,
            "lineage": kind.broad_type,
            "learned_from": "Cells and profiles"
            if len(sources) > 1
            else _LEARNED_FROM[min(sources, default="")],
            "scored": "Some subtypes" if len(scored) > 1 else _SCORED[min(scored, default=None)],
        }
    return described


def _run_types(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    columns = table[["cell_type", "cell_ontology_id", "broad_type", "cell_type_confidence"]]
    groups = columns[table["cell_type"] != ""].groupby("cell_type", sort=False)
    confidences = groups["cell_type_confidence"].median().dropna()
    return {
        str(name): {
            "ontology_id": first["cell_ontology_id"],
            "lineage": first["broad_type"],
            "confidence": float(confidences[name]) if name in confidences else None,
        }
        for name, first in groups.head(1).set_index("cell_type").iterrows()
    }


def describe_types(
    table: pd.DataFrame,
    card: ModelCard | None,
    model_markers: Mapping[str, list[str]],
    measured_markers: Mapping[str, list[str]],
) -> list[dict[str, Any]]:
    """Give each type a ``name``, a ``colour``, a ``parent`` and a ``rank`` in the tree's order.

    Where they are known, it also has a ``lineage``, a ``path`` (the types above it), both kinds of
    markers, ``learned_from``, ``scored`` (on an unseen study), and its cells' median ``confidence``.
    """
    tree = reference_tree()
    from_tree = {
        node.name: {"lineage": node.broad_type, "path": ", ".join(tree.path(node.name)[-3:-1])}
        for node in tree
    }
    sources: list[Mapping[str, Mapping[str, Any]]] = [
        from_tree,
        _model_types(card) if card else {},
        _run_types(table),
        {name: {} for name in table["population"].unique() if name},
        {name: {"model_markers": genes} for name, genes in model_markers.items()},
        {name: {"measured_markers": genes} for name, genes in measured_markers.items()},
    ]
    described: dict[str, dict[str, Any]] = {}
    for source in sources:
        for name, facts in source.items():
            known = {key: fact for key, fact in facts.items() if fact}
            described.setdefault(name, {"name": name}).update(known)
    ancestry = Ancestry.of(card)
    for rank, name in enumerate(ancestry.in_order(described)):
        entry = described[name]
        entry["rank"] = rank
        entry["parent"] = ["", *ancestry.path(name)][-2]
        entry["colour"] = type_colour(ancestry.type_of(name), entry.pop("ontology_id", ""))
    return list(described.values())
