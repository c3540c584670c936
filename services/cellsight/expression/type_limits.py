"""Readmits the cells that a whole sample's QC limits reject only for being of their type.

T cells have few genes beside a tumour's, and monocytes or duct cells can have several times the
mitochondrial share of the lymphocytes around them. One limit for all would change the sample's
composition.
"""

import pandas as pd

from cellsight.core.notes import Notes
from cellsight.core.qc_limits import FEWEST_TO_ADAPT, LEAST_GENE_FOLD, Limits, fitted_max_mito
from cellsight.models.annotator.card import ModelCard
from cellsight.runs.artifacts.cells import HIGH_MITO, LOW_GENES, PASS, QC_GROUP
from cellsight.runs.record_notes import PASSED_FOR_TYPE

# Seurat's usual limit. A name vouches for no smaller cell, unless its type is small by nature.
_FEWEST_GENES_OF_A_SOUND_CELL = 200


def _mito_limit(percents: "pd.Series[float]") -> float:
    """Return zero, which admits no cell, where they are too few to fit a limit to."""
    return fitted_max_mito(percents.to_numpy(float)) if len(percents) >= FEWEST_TO_ADAPT else 0.0


def _usual_mito(cells: pd.DataFrame, labels: pd.DataFrame, card: ModelCard) -> "pd.Series[bool]":
    """Mark the cells that are surely of a lineage, and no mitochondrial outliers within it.

    Limits are fitted by best guess. Damaged cells get broad names, and would set their own limit.
    """
    lineage = labels["best_guess"].map(card.broad_types)
    is_sure = labels["cell_type"].map(card.broad_types) == lineage
    percents = cells["pct_mito"][cells["qc"].isin([PASS, HIGH_MITO]) & lineage.notna()]
    limits = percents.groupby([cells[QC_GROUP], lineage]).transform(_mito_limit)
    return is_sure & (cells["pct_mito"] <= limits.reindex(cells.index))


def _usual_genes(cells: pd.DataFrame, labels: pd.DataFrame, card: ModelCard) -> "pd.Series[bool]":
    """Mark the cells with few genes that are of a known type, and not much smaller than its others.

    The others are all cells that are guessed to lie under the cell's broad type. So debris that is
    only named `Epithelial` is held against every epithelial cell.
    """
    is_small = (cells["qc"] == LOW_GENES) & (cells["n_genes"] >= _FEWEST_GENES_OF_A_SOUND_CELL)
    names = labels["cell_type"][is_small].map(card.broad_types).dropna()
    may_pass = cells["qc"].isin([PASS, LOW_GENES])
    is_usual = pd.Series(data=False, index=cells.index)
    for name, rows in names.groupby(names).groups.items():
        kinds = [
            kind
            for kind, broad_type in card.broad_types.items()
            if name in (broad_type, *card.ancestors(kind))
        ]
        others = cells.loc[may_pass & labels["best_guess"].isin(kinds), ["n_genes", QC_GROUP]]
        usual = others.groupby(QC_GROUP)["n_genes"].median()
        own = cells.loc[rows]
        is_usual[rows] = own["n_genes"] * LEAST_GENE_FOLD >= own[QC_GROUP].map(usual)
    return is_usual


def qc_by_type(
    cells: pd.DataFrame, labels: pd.DataFrame, card: ModelCard, fixed: Limits, notes: Notes
) -> "pd.Series[str]":
    """Return the ``qc`` of ``cells``, given their ``labels`` on the same index.

    A cell passes if its only fault is usual for its type, unless the user ``fixed`` that limit.
    """
    qc = cells["qc"]
    readmitted = pd.Series(data=False, index=cells.index)
    if fixed.min_genes is None and (qc == LOW_GENES).any():
        readmitted |= _usual_genes(cells, labels, card)
        readmitted |= (qc == LOW_GENES) & labels["small_by_nature"].eq(True)
    if fixed.max_mito is None and (qc == HIGH_MITO).any():
        readmitted |= (qc == HIGH_MITO) & _usual_mito(cells, labels, card)
    if readmitted.any():
        lineages = labels["cell_type"][readmitted].map(card.broad_types)
        notes.decisions[PASSED_FOR_TYPE] = lineages.value_counts().to_dict()
    return qc.mask(readmitted, PASS)
