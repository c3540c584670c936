"""Finds the lanes of a file in what its barcodes have before or after their sequence."""

import re

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Ints
from cellsight.ingest.counts.matrix import NAMES_AT_ONCE

# Some methods join a barcode from several short sequences.
_SEQUENCE = re.compile(r"[ACGTN]{8,}(?:[-_+.][ACGTN]{6,})*")
_JOINERS = "-_.:#|+ "
# What anndata and R add to the second of two cells with one name.
_COPY_NUMBER = re.compile(r"[-.]\d+$")
# A prefix or suffix that fewer barcodes share, on average, numbers cells and not lanes.
_FEWEST_BARCODES = 20


def one_lane(n_barcodes: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(n_barcodes, np.int8), [""])


def _blocks(barcodes: Array) -> list[Array]:
    return np.array_split(barcodes, len(barcodes) // NAMES_AT_ONCE + 1)


def _all_end_alike(barcodes: Array) -> bool:
    """As in most files. This is many times as fast as parsing millions of names."""
    ending = np.strings.lstrip(barcodes[:1], "ACGTN")
    return all((np.strings.lstrip(block, "ACGTN") == ending).all() for block in _blocks(barcodes))


def _surroundings(barcodes: Array) -> tuple[Ints, list[tuple[str, str]]] | None:
    """Each barcode's place in a list of (prefix, suffix). None if they don't name lanes."""
    places: dict[tuple[str, ...], int] = {}
    codes = []
    for block in _blocks(barcodes):
        parts = (tuple(_SEQUENCE.split(barcode, 1)) for barcode in block.tolist())
        codes.append(np.fromiter((places.setdefault(own, len(places)) for own in parts), np.int32))
        has_sequences = all(len(own) == 2 for own in places)
        if not has_sequences or len(places) * _FEWEST_BARCODES > len(barcodes):
            return None
    return np.concatenate(codes), [(prefix, suffix) for prefix, suffix in places]


def _without_copy_numbers(
    barcodes: Array, codes: Ints, kinds: list[tuple[str, str]]
) -> list[tuple[str, str]]:
    """A suffix is no lane's if it only makes repeated barcodes unique, as in ``AAAC-1-1``."""
    code_of = {kind: code for code, kind in enumerate(kinds)}
    plain = []
    for code, (prefix, suffix) in enumerate(kinds):
        original = prefix, _COPY_NUMBER.sub("", suffix)
        is_copy = original != (prefix, suffix) and original in code_of
        if is_copy:
            originals = set(barcodes[codes == code_of[original]].tolist())
            copies = barcodes[codes == code].tolist()
            is_copy = all(_COPY_NUMBER.sub("", copy) in originals for copy in copies)
        plain.append(original if is_copy else (prefix, suffix))
    return plain


def _names(kinds: list[tuple[str, str]]) -> list[str]:
    """What differs between the lanes: the prefix, the suffix or both."""
    differing = [parts for parts in zip(*kinds, strict=True) if len(set(parts)) > 1]
    if not differing:
        return [""] * len(kinds)
    joined = (
        "-".join(part.strip(_JOINERS) for part in own) for own in zip(*differing, strict=True)
    )
    return [name.strip(_JOINERS) or "unnamed" for name in joined]


def barcode_lanes(barcodes: Array) -> pd.Categorical:
    """(barcodes,): ``2`` for ``AAAC-2``, ``ctrl`` for ``ctrl_AAAC-1``, and blank in a file of one lane."""
    found = None if _all_end_alike(barcodes) else _surroundings(barcodes)
    if found is None:
        return one_lane(len(barcodes))
    codes, kinds = found
    names = _names(_without_copy_numbers(barcodes, codes, kinds))
    return pd.Categorical(names).take(codes)
