"""Tells the features that are no genes: antibodies, spike-ins, read counters and cells' metrics.

Being absent from the gene index is no reason, since a transgene or another species' gene is absent too.
"""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools
from cellsight.core.genes import LEAST_SHARE_KNOWN, Identities, Route, is_spike_in
from cellsight.runs.artifacts.counts import ANTIBODIES

SPIKE_INS = "spike-ins"
COUNTERS = "read counters"
CELL_METRICS = "cells' metrics"
OTHER_ASSAYS = "other assays"
CONTROLS = "control probes"
# Cell Ranger's feature type of genes.
GENE_EXPRESSION = "Gene Expression"

_ANTIBODY_TYPE = re.compile(
    r"antibod|multiplex|antigen|protein( expression)?$|adt|hto|cmo|hash|cite|ab$|abseq",
    re.IGNORECASE,
)
_CONTROL_TYPE = re.compile(r".*(control|codeword)", re.IGNORECASE)
# The probes and codes of CosMx, Xenium and MERSCOPE that stand for no gene.
_CONTROL = re.compile(
    r"(NegPrb|Negative|FalseCode|SystemControl|Blank)[-_.]?\d+$|"
    r"(NegControl(Probe|Codeword)|DeprecatedCodeword|Intergenic.Region)[-_.]",
    re.IGNORECASE,
)
_OTHER_ASSAY_TYPE = re.compile(r"crispr|guide|peaks|custom|atac|vdj", re.IGNORECASE)
_PEAK = re.compile(r"chr\w+[-:_]\d+[-_]\d+$")
# The rows in which HTSeq, STAR and featureCounts report the reads that they gave to no gene.
_COUNTER = re.compile(
    r"X?__|N.(unmapped|multimapping|noFeature|ambiguous)$|Unassigned|"
    r"(no.feature|ambiguous|too.low.aQual|not.aligned|alignment.not.unique|unmapped)$",
    re.IGNORECASE,
)
# Numeric columns that Seurat, scanpy and scater keep about each cell.
_CELL_METRIC = re.compile(
    r"(nCount|nFeature|percent|pct|log1p|subsets)[-._]|.*[-._](score|res[-._][\d.]+|clusters?)$|"
    r"(n[-._]?(UMIs?|genes?|counts|reads)|total[-._](counts|features|umis?|reads))($|[-._])|"
    r"(UMAP|tSNE|X[-._]umap)[-._]?\d$|PC[._]\d+$|(cluster|batch|leiden|louvain|orig.ident|sample|"
    r"total|sum|donor|age|detected|size.?factors?|lib(rary)?.?size|pseudotime)$",
    re.IGNORECASE,
)
_WORD_BREAK = re.compile(r"[-_.|:() ]+")
_ANTIBODY_WORD = re.compile(
    r"ab|pAbO|abseq|adt(\d*|CD\w+)|anti|antibody|cite|citeseq|prot|protein|totalseq\w*|isotype|"
    r"hto\w*|hash(tag)?\d*|cmo\d+|sampletag\d*",
    re.IGNORECASE,
)
# How antibodies' targets are written.
_PROTEIN = re.compile(
    r"(?<![A-Z0-9])(CD\d+[A-Z]{0,2}|HLA.?(DR|ABC)|PD.?L?[12]|TCR\w*|Ig[ADEGM]\w{0,2})(?![A-Z0-9])",
    re.IGNORECASE,
)
# What a tool adds to make the second CD4 unique.
_COPY_NUMBER = re.compile(r"[-._]\d$")
# A third of a panel's names are of these proteins, and under a hundredth of a genome's are.
_LEAST_SHARE_OF_PROTEINS = 0.3


def _tagged_alike(names: dict[int, str], is_known: Bools) -> list[int]:
    """The rows whose names share a first or last word that marks a panel, as in ``CD4_surface``.

    A word that most of the file's known genes have is the pipeline's, and marks nothing.
    """
    by_tag = defaultdict(list)
    for row, name in names.items():
        first, *others = _WORD_BREAK.split(name)
        if others and not _PROTEIN.fullmatch(first):
            by_tag[f"{first}_"].append(row)
        if others and not others[-1].isdigit():
            by_tag[f"_{others[-1]}"].append(row)
    n_known = is_known.sum()
    tagged = []
    for rows in by_tag.values():
        n_proteins = sum(bool(_PROTEIN.search(names[row])) for row in rows)
        tags_the_genes = 2 * is_known[rows].sum() > n_known
        if n_proteins >= max(2, _LEAST_SHARE_OF_PROTEINS * len(rows)) and not tags_the_genes:
            tagged += rows
    return tagged


def _untagged_panel(names: list[str], found: Identities) -> list[int]:
    """The rows of antibodies that are named only by their targets: CD3, CD45RA, CD4.1, a second CD4.

    A panel is listed in one block. So a run of names that are unknown or repeat a gene is one, if
    two of them can only be proteins.
    """
    repeated = pd.Series(found.numbers).duplicated(keep=False).to_numpy()
    is_protein = np.zeros(len(names), bool)
    is_known = found.is_known
    has_no_id = (found.routes != Route.ID) & (found.ids == "")
    for row in np.flatnonzero(has_no_id & (repeated | (found.routes != Route.SYMBOL))):
        spellings = [names[row], _COPY_NUMBER.sub("", names[row])]
        if not is_known[row]:
            # The target may stand beside a clone or a catalogue number, as in CD3_UCHT1.
            spellings += _WORD_BREAK.split(names[row])
        is_protein[row] = any(map(_PROTEIN.fullmatch, spellings))
    if is_known.mean() < LEAST_SHARE_KNOWN and is_protein.mean() < _LEAST_SHARE_OF_PROTEINS:
        # All of another species' genes are unknown, so a run of unknown names says nothing.
        return []
    doubtful = is_protein | (has_no_id & (repeated | ~is_known))
    only_protein = is_protein & (found.routes != Route.SYMBOL)
    run_of = np.cumsum(~doubtful)
    runs, n_proteins = np.unique(run_of[only_protein], return_counts=True)
    current_symbols = np.array(names, dtype=object)[found.routes == Route.SYMBOL]
    panel = []
    for run in runs[n_proteins >= 2]:
        rows = np.flatnonzero(doubtful & (run_of == run))
        # An unknown name at either end may as well be a transgene.
        stems = pd.Index([_COPY_NUMBER.sub("", names[row]) for row in rows], dtype=object)
        is_copy = stems.isin(current_symbols)
        sure = rows[is_protein[rows] | is_copy | is_known[rows]]
        panel += list(range(sure[0], sure[-1] + 1))
    return panel


def _reason_by_name(name: str) -> str:
    if _COUNTER.match(name):
        return COUNTERS
    if _CELL_METRIC.match(name):
        return CELL_METRICS
    if _CONTROL.match(name):
        return CONTROLS
    if _PEAK.match(name):
        return OTHER_ASSAYS
    words = _WORD_BREAK.split(name)
    return ANTIBODIES if any(map(_ANTIBODY_WORD.fullmatch, words)) else ""


def is_antibody_type(feature_type: str) -> bool:
    """Whether a type of feature, or an assay's name, stands for antibodies or sample tags."""
    return bool(_ANTIBODY_TYPE.match(feature_type))


def _reason_by_type(feature_type: str, *, genes_are_typed: bool) -> str:
    """Where a file types its genes as Cell Ranger does, no feature of another type is one.

    Elsewhere, the types may be biotypes such as ``lncRNA``.
    """
    if feature_type in ("", GENE_EXPRESSION):
        return ""
    if is_antibody_type(feature_type):
        return ANTIBODIES
    if _CONTROL_TYPE.match(feature_type):
        return CONTROLS
    return OTHER_ASSAYS if genes_are_typed or _OTHER_ASSAY_TYPE.match(feature_type) else ""


def reasons_to_set_aside(names: list[str], found: Identities, types: list[str]) -> Array:
    """Why each feature is no gene, or a blank if it is one.

    ``names`` are as in the file, and ``types`` is its column of feature types, if it has one.
    """
    reasons = np.full(len(names), "", dtype=object)
    is_plain_gene: Bools = (found.ids != "") | (
        found.is_known & (found.symbols == np.array(names, dtype=object))
    )
    others = {int(row): names[row] for row in np.flatnonzero(~is_plain_gene)}
    reasons[_untagged_panel(names, found)] = ANTIBODIES
    reasons[_tagged_alike(others, found.is_known)] = ANTIBODIES
    for row, name in others.items():
        reasons[row] = _reason_by_name(name) or reasons[row]
    rows = np.array(list(others), dtype=int)
    reasons[rows[is_spike_in([str(found.symbols[row]) or names[row] for row in rows])]] = SPIKE_INS
    for feature_type in set(types):
        if reason := _reason_by_type(feature_type, genes_are_typed=GENE_EXPRESSION in types):
            reasons[np.array(types, dtype=object) == feature_type] = reason
    return reasons
