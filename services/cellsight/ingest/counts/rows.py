"""Names a matrix's rows, and recognises chip sites and what is no droplet, well or site among them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cellsight.core import limits
from cellsight.core.arrays import Array, Bools
from cellsight.core.chip.sites import is_undetermined, parse_site
from cellsight.core.errors import examples
from cellsight.core.names import unique_names
from cellsight.core.notes import Notes
from cellsight.ingest.counts.matrix import NAMES_AT_ONCE, Matrix

NOT_CELLS = "columns that are no cells"
UNDETERMINED = "undetermined reads"
# What annotations and counting tools say about a gene, in columns beside the cells'.
_ABOUT_A_GENE = re.compile(
    r"((gene|feature|transcript|tx|exon(ic)?|cds|coding|eff(ective)?|seq|merged|base|row)[-_. ]?)*"
    r"(chr|chrom|chromosome|seqnames?|start|end|stop|strand|width|len|length|size|gc(?=.)|mean|median|"
    r"average|n[-_. ]?cells|total[-_. ]?(counts|umis?|reads)|entrez\w*|ncbi\w*)"
    r"([-_. ]?(name|pos|position|content|bp|kb|\(bp\)))*",
    re.IGNORECASE,
)
# Only text tables have such columns, and none has more cells than this.
_MOST_CELLS_IN_A_TABLE = 500_000


def describes_genes(title: str) -> bool:
    return bool(_ABOUT_A_GENE.fullmatch(title))


def _other_rows(barcodes: Array) -> dict[str, Bools]:
    names = barcodes.tolist() if len(barcodes) <= _MOST_CELLS_IN_A_TABLE else []
    found = {NOT_CELLS: np.array([describes_genes(name) for name in names], bool)}
    if len(barcodes) <= limits.SITES:
        found[UNDETERMINED] = np.array([is_undetermined(name) for name in names], bool)
    return {reason: rows for reason, rows in found.items() if rows.any()}


def is_kept_row(barcodes: Array) -> Bools:
    """Which of a matrix's rows `without_other_rows` keeps."""
    kept = np.ones(len(barcodes), bool)
    for rows in _other_rows(barcodes).values():
        kept &= ~rows
    return kept


def without_other_rows(matrix: Matrix) -> Matrix:
    """Without rows such as ``gene_length``, and a chip column's reads that had no row barcode."""
    found = _other_rows(matrix.barcodes)
    if not found:
        return matrix
    set_aside = dict(matrix.set_aside)
    for reason, rows in found.items():
        set_aside[reason] = [*set_aside.get(reason, []), *matrix.barcodes[rows].tolist()]
    return replace(matrix.with_cells(is_kept_row(matrix.barcodes)), set_aside=set_aside)


def unique_barcodes(barcodes: Array, notes: Notes) -> Array:
    """``barcodes`` with repeats kept apart. Hashes find them without a set of millions of strings."""
    hashes = np.empty(len(barcodes), np.int64)
    for start in range(0, len(barcodes), NAMES_AT_ONCE):
        block = barcodes[start : start + NAMES_AT_ONCE].tolist()
        hashes[start : start + len(block)] = np.fromiter(map(hash, block), np.int64, len(block))
    hashes.sort()
    if not (hashes[1:] == hashes[:-1]).any():
        return barcodes
    unique = np.array(unique_names(barcodes.tolist()), barcodes.dtype)
    if repeated := unique[unique != barcodes].tolist():
        notes.warnings.append(
            f"{len(repeated)} barcodes repeat an earlier one, and were kept apart "
            f"({examples(repeated)})."
        )
    return unique


def chip_sites(names: Sequence[str]) -> pd.DataFrame:
    """``cell_id``, with ``row`` and ``col`` where each site of one chip is named once."""
    table = pd.DataFrame({"cell_id": list(names), "row": np.nan, "col": np.nan})
    parsed = enumerate(map(parse_site, names if len(names) <= limits.SITES else []))
    sites = {i: site for i, site in parsed if site}
    if len(set(sites.values())) == len(sites) >= len(names) / 2:
        table.loc[list(sites), ["row", "col"]] = np.array(list(sites.values()))
        table.loc[list(sites), "cell_id"] = [str(site) for site in sites.values()]
    return table


def look_like_umis(metrics: pd.DataFrame) -> bool:
    """Amplification spreads one molecule over many reads, so read counts are seldom one."""
    return bool(metrics["n_single"].sum() > 0.2 * metrics["n_genes"].sum())
