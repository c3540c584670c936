"""What a bundle says of each of its types: its markers, its evidence and its size."""

import numpy as np

from cellsight.core.arrays import Bools, Floats
from cellsight.models.annotator.tree.gene_image import GeneImage
from cellsight.models.annotator.tree.manifest import TreeType
from cellsight.training.annotator.prototypes import Prototypes
from cellsight.training.annotator.specific_genes import specificity
from cellsight.training.annotator.training_set import FEWEST_CELLS, TrainingSet

_N_MARKERS = 20
# These lineages have little RNA in any study. Profiles can't show it, since they have no depth.
_SMALL_LINEAGES = ("Platelet", "Erythroid", "Neutrophil", "Basophil", "Eosinophil")
# Any other type is small if its cells have under this part of the genes of their studies' median cell.
_SMALL_RATIO = 0.5


def top_genes(scores: Floats, least: float, image: GeneImage) -> list[str]:
    """The drawn genes with the highest ``scores`` (genes,) above ``least``."""
    order = np.argsort(-scores, kind="stable")[:_N_MARKERS]
    return [image.drawn_names[gene] for gene in order if scores[gene] > least]


def _relative_sizes(data: TrainingSet, exact: Bools) -> list[Floats]:
    """For each class, its labelled cells' numbers of genes over their studies' medians."""
    sizes: list[list[Floats]] = [[np.zeros(0)] for _ in range(exact.shape[1])]
    for study in data.studies:
        if not study.is_profiles:
            n_genes = np.diff(study.counts.indptr)
            for of_class, is_label in zip(sizes, exact.T, strict=True):
                of_class.append(n_genes[is_label[study.labels]] / np.median(n_genes))
    return [np.concatenate(of_class) for of_class in sizes]


def describe_types(
    data: TrainingSet, image: GeneImage, prototypes: Prototypes, attribution: Floats
) -> list[TreeType]:
    """``attribution`` (classes, genes) is how much each drawn gene argues for each class.

    A type's markers are its most specific genes among those that argue for it.
    """
    taxonomy = data.taxonomy
    n_classes = len(taxonomy.classes)
    named = data.allowed[:, :n_classes] == 1
    exact = named & (named.sum(axis=1, keepdims=True) == 1)
    sizes_of = dict(zip(taxonomy.classes, _relative_sizes(data, exact), strict=True))
    specific = specificity(prototypes, data)
    types = []
    for node, members in zip(taxonomy.tree, taxonomy.under[:n_classes].T > 0, strict=True):
        sizes = sizes_of.get(node.name, np.zeros(0))
        has_cells = len(sizes) >= FEWEST_CELLS
        is_small = has_cells and np.median(sizes) < _SMALL_RATIO
        argues_for = np.median(attribution[members], axis=0) > 0
        described = TreeType(
            name=node.name,
            parent=node.parent,
            ontology_id=node.ontology_id,
            broad_type=node.broad_type,
            tissues=list(node.tissues),
            markers=top_genes(np.where(argues_for, specific[node.name], -np.inf), -np.inf, image),
            small_by_nature=bool(is_small) or node.broad_type in _SMALL_LINEAGES,
        )
        if node.name in sizes_of:
            evidence = "cells" if has_cells else "profiles"
            described = described.model_copy(update={"learned_from": evidence})
        types.append(described)
    return types
