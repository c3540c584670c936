"""Reads what an annotator learns from: labelled cells, and tables of types' mean profiles."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Array, Bools, Floats
from cellsight.core.errors import InputError, examples
from cellsight.core.genes import UNKNOWN as UNKNOWN_SPECIES
from cellsight.core.genes import species_of
from cellsight.core.notes import Notes
from cellsight.ingest.counts.features import describe_features
from cellsight.ingest.counts.intake import choose_matrix, count_chunks, open_counts
from cellsight.ingest.counts.matrix import text_column
from cellsight.models.annotator.protocol import UNKNOWN
from cellsight.runs.sources import pin

IGNORED_LABELS = ("unassigned", "doublet")
_DONOR_COLUMNS = ("donor", "donor_id")
_CHUNK_CELLS = 8192
# A profile's own scale means nothing, so each is scaled to this many counts.
_PROFILE_COUNTS = 200_000
# In 50 published tables, the dynamic range was 10 to 46 for logarithms, and 69 or more for counts.
_LEAST_LINEAR_RANGE = 55
_USUAL_LINEAR_RANGE = 250
_FEWEST_GENES_TO_JUDGE_SCALE = 8000
_LEAST_SHARE_OF_IDS = 0.95


@dataclass(frozen=True)
class Reference:
    """One file's labelled rows: cells, or with ``is_profiles`` the mean profiles of types."""

    name: str
    digest: str
    # (rows, features)
    counts: sparse.csr_array
    features: pd.DataFrame
    # The file's own columns, and each row's label and donor.
    cells: pd.DataFrame
    labels: Array
    donors: Array
    is_profiles: bool = False
    is_nuclei: bool = False

    def only(self, kept: Bools) -> "Reference":
        if kept.all():
            return self
        return replace(
            self,
            counts=self.counts[kept],
            cells=self.cells[kept],
            labels=self.labels[kept],
            donors=self.donors[kept],
        )


def _labelled(reference: Reference, ignored: Collection[str]) -> Reference:
    no_types = ["", "nan", UNKNOWN.lower(), *(word.lower() for word in ignored)]
    has_type = ~pd.Index(reference.labels).str.lower().isin(no_types)
    kept = has_type & (np.diff(reference.counts.indptr) > 0)
    if not kept.any():
        raise InputError(
            reference.name, "has no labelled cells", "Check --label and --ignore-labels"
        )
    return reference.only(kept)


def load_reference(
    path: str | Path,
    label: str | pd.Series,
    *,
    donor: str = "",
    layer: str = "",
    ignored: Collection[str] = IGNORED_LABELS,
) -> Reference:
    """A count file's labelled cells. ``label`` is a column of it, or the labels by cell id."""
    source = pin(path)
    notes = Notes()
    with open_counts(source.name, Path(source.location), notes, layer=layer) as matrices:
        matrix, scale = choose_matrix(source.name, matrices, layer)
        cells = matrix.cells
        if isinstance(label, str):
            labels = text_column(source.name, cells, label)
        else:
            labels = label.reindex(cells.index, fill_value="").to_numpy(object)
        chunks = count_chunks(source.name, matrix, scale, _CHUNK_CELLS)
        counts = sparse.vstack(list(chunks), format="csr")
    donor = donor or next((column for column in _DONOR_COLUMNS if column in cells), "")
    donors = text_column(source.name, cells, donor) if donor else np.full(len(labels), "")
    features = describe_features(matrix.features, notes)
    reference = Reference(source.name, source.digest, counts, features, cells, labels, donors)
    return _labelled(reference, ignored)


def _dynamic_range(profiles: Floats) -> float:
    """How many times its mean expressed gene a typical profile's top gene is."""
    mean = profiles.sum(axis=1) / np.maximum((profiles > 0).sum(axis=1), 1)
    return float(np.median(profiles.max(axis=1) / np.maximum(mean, 1e-30)))


def _linear(profiles: Floats) -> Floats:
    """Profiles (types, genes) as means of counts, also where they are means of logarithms.

    Published tables rarely say which they are, or the logarithm's base and scale. So a table that is
    too flat for counts is exponentiated until it has their usual range.
    """
    is_whole_transcriptome = profiles.shape[1] >= _FEWEST_GENES_TO_JUDGE_SCALE
    if not is_whole_transcriptome or _dynamic_range(profiles) >= _LEAST_LINEAR_RANGE:
        return profiles
    relative = profiles / max(np.median(profiles.max(axis=1)), 1e-30)
    candidates = [np.expm1(relative * top) for top in np.arange(1, 12, 0.5)]
    misses = [abs(_dynamic_range(linear) - _USUAL_LINEAR_RANGE) for linear in candidates]
    return np.asarray(candidates[np.argmin(misses)])


def _require_gene_names(table_name: str, features: pd.DataFrame) -> None:
    """In a table without its column of genes, the first type's values would pass for their names."""
    numbers = pd.to_numeric(features["name"], errors="coerce")
    if numbers.notna().mean() < 0.5:
        return
    # Entrez ids are numbers too, but whole, distinct and of some species.
    like_ids = (numbers % 1 == 0) & ~numbers.duplicated()
    if like_ids.mean() < _LEAST_SHARE_OF_IDS or species_of(features) == UNKNOWN_SPECIES:
        raise InputError(
            table_name,
            f"has no gene names: its first column holds numbers like {examples(features['name'])}",
            "Put the genes' symbols or ids in the first column",
        )


def load_profiles(path: str | Path, *, ignored: Collection[str] = IGNORED_LABELS) -> Reference:
    """A table with a row for each gene, and a column of mean expression for each type."""
    source = pin(path)
    notes = Notes()
    with open_counts(source.name, Path(source.location), notes, genes_in="rows") as matrices:
        table = matrices[0]
        values = sparse.vstack(list(table.chunks(_CHUNK_CELLS))).toarray()
    features = describe_features(table.features, notes)
    _require_gene_names(source.name, features)
    types = table.cells.index
    unusable = ~(np.isfinite(values) & (values >= 0)).all(axis=1)
    if unusable.any():
        raise InputError(
            source.name,
            f"has negative or missing values for {examples(types[unusable])}",
            "Give each type's mean counts, CPM or TPM",
        )
    values = _linear(values)
    scaled = values * (_PROFILE_COUNTS / np.maximum(values.sum(axis=1, keepdims=True), 1e-30))
    reference = Reference(
        name=source.name,
        digest=source.digest,
        counts=sparse.csr_array(scaled.astype(np.float32)),
        features=features,
        cells=table.cells,
        labels=types.to_numpy(object),
        donors=np.full(len(types), ""),
        is_profiles=True,
    )
    return _labelled(reference, ignored)
