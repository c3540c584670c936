"""Matches the barcodes of a user's table with a run's cells, and tells a match from chance."""

import pandas as pd

from cellsight.core.errors import InputError, examples

# The bases of a droplet's barcode, with what tools put before and after them.
_BARCODE = r"^(?P<prefix>.*?)(?P<bases>[ACGT]{12,})(?P<suffix>.*)$"
# Any two lanes share some barcodes. This is the size of 10x Genomics' shortest list of them.
_BARCODES_IN_USE = 737_280
# Barcodes are not all equally likely, so a match under this share is chance whatever the sizes.
_LEAST_SHARE = 0.1
_IDS_JUDGED = 100


def are_barcodes(ids: "pd.Series[str]") -> bool:
    return len(ids) > 0 and bool(ids.head(_IDS_JUDGED).str.match(_BARCODE).mean() > 0.9)


def _bases(ids: "pd.Series[str]") -> "pd.Series[str] | None":
    """Return the barcodes' bases alone, or None if their prefixes or suffixes tell lanes apart."""
    parts = ids.str.extract(_BARCODE)
    if parts["prefix"].nunique() > 1 or parts["suffix"].nunique() > 1:
        return None
    return parts["bases"].fillna(ids)


def spelt_like(listed: "pd.Series[str]", cell_ids: "pd.Series[str]") -> "pd.Series[str]":
    """Respell a table's barcodes as the cells', where each side is of one lane.

    Tools add and drop the ``-1`` of Cell Ranger, and Seurat puts a sample's name before a barcode.
    """
    if listed.isin(cell_ids).any() or not (are_barcodes(listed) and are_barcodes(cell_ids)):
        return listed
    theirs, ours = _bases(listed), _bases(cell_ids)
    if theirs is None or ours is None:
        return listed
    return theirs.map(dict(zip(ours, cell_ids, strict=True))).fillna(listed)


def beats_chance(listed: "pd.Series[str]", cell_ids: "pd.Series[str]") -> bool:
    """Say whether a table shares more ids with the cells than one of another lane would."""
    n_shared = int(cell_ids.isin(listed).sum())
    if not n_shared or not are_barcodes(cell_ids):
        return n_shared > 0
    fewer, more = sorted([listed.nunique(), len(cell_ids)])
    return n_shared / fewer >= min(_LEAST_SHARE + 2 * more / _BARCODES_IN_USE, 0.5)


def require_match(name: str, listed: "pd.Series[str]", cell_ids: "pd.Series[str]") -> None:
    """Refuse the table ``name`` unless it is about these cells, and lists each of them once."""
    is_ours = listed.isin(cell_ids)
    if not is_ours.any():
        cause = f"names cells like {examples(listed)}, and the sample like {examples(cell_ids)}"
        raise InputError(name, cause, "Put the sample's own ids in a column named cell_id")
    if not beats_chance(listed, cell_ids):
        raise InputError(
            name,
            f"lists only {cell_ids.isin(listed).sum():,} of the {len(cell_ids):,} barcodes, "
            "which is no better than chance",
            "Give this lane's own table. In a table of several, name each row's in a column "
            "`sample` or `lane`",
        )
    repeated = listed[is_ours & listed.duplicated()]
    if len(repeated):
        raise InputError(name, f"lists {examples(repeated)} twice", "Keep one row a cell")


def for_cells(name: str, table: pd.DataFrame, cell_ids: "pd.Series[str]") -> pd.DataFrame:
    """Reorder a table that is indexed by barcodes as ``cell_ids``, with NaN for unlisted cells."""
    listed = spelt_like(pd.Series(table.index, dtype=object), cell_ids)
    require_match(name, listed, cell_ids)
    own = table.set_axis(listed)[listed.isin(cell_ids).to_numpy()]
    return own.reindex(cell_ids).set_axis(cell_ids.index)
