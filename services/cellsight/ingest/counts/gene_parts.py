"""Adds up the features that are parts of one gene: its transcripts, or its states of splicing."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Ints
from cellsight.core.genes import evenly
from cellsight.core.missing import SPELLINGS
from cellsight.ingest.counts.matrix import Matrix

# alevin-fry lists each gene three times: spliced, unspliced (-U) and ambiguous (-A).
_SPLICING_SUFFIXES = ("-U", "-A")
TRANSCRIPT_TITLE = re.compile(r"(tx|transcript|isoform)s?([ _.]?(id|name))?", re.IGNORECASE)
_TRANSCRIPT_ID = re.compile(r"ENS[A-Z]*T\d{6}|[NX][MR]_\d")
_GENE_TITLE = re.compile(r"gene([ _.]?(ids?|names?|symbols?))?", re.IGNORECASE)
_NAMES_JUDGED = 200


def _summed(matrix: Matrix, gene_of: Ints, genes: pd.DataFrame) -> Matrix:
    """``gene_of`` (features,) is each feature's row in ``genes``."""
    entries = np.ones(len(gene_of), np.float32), (np.arange(len(gene_of)), gene_of)
    onto_genes = sparse.csr_array(entries, (len(gene_of), len(genes)))
    return replace(
        matrix,
        features=genes,
        chunks=lambda n: (chunk @ onto_genes for chunk in matrix.chunks(n)),
    )


def _with_splicing_summed(matrix: Matrix, names: list[str]) -> Matrix:
    row_of = {name: row for row, name in enumerate(names)}
    gene_rows = [
        row_of.get(name[:-2], row) if name.endswith(_SPLICING_SUFFIXES) else row
        for row, name in enumerate(names)
    ]
    kept, gene_of = np.unique(gene_rows, return_inverse=True)
    return _summed(matrix, gene_of, matrix.features.iloc[kept])


def _with_transcripts_summed(matrix: Matrix, gene_title: str) -> Matrix:
    """A transcript that is given no gene stays a feature of its own."""
    features = matrix.features
    genes = features[gene_title].astype(object).fillna("")
    genes = genes.mask(genes.isin(SPELLINGS), features.index.to_numpy())
    gene_of, names = pd.factorize(genes)
    about_genes = [title for title in features if not TRANSCRIPT_TITLE.fullmatch(str(title))]
    firsts = features[about_genes].iloc[np.unique(gene_of, return_index=True)[1]]
    return _summed(matrix, gene_of, firsts.set_axis(names))


def _are_transcripts(features: pd.DataFrame, names: list[str]) -> bool:
    some = evenly(names, _NAMES_JUDGED)
    if 2 * sum(bool(_TRANSCRIPT_ID.match(name)) for name in some) > len(some):
        return True
    titled = [title for title in features if TRANSCRIPT_TITLE.fullmatch(str(title))]
    return any(features[title].tolist() == names for title in titled)


def with_parts_summed(matrix: Matrix) -> Matrix:
    """The matrix with one feature for each gene."""
    names = [str(name) for name in matrix.features.index.tolist()]
    if names and 4 * sum(name.endswith(_SPLICING_SUFFIXES) for name in names) >= len(names):
        return _with_splicing_summed(matrix, names)
    gene_titles = [title for title in matrix.features if _GENE_TITLE.fullmatch(str(title))]
    if gene_titles and _are_transcripts(matrix.features, names):
        return _with_transcripts_summed(matrix, gene_titles[0])
    return matrix
