"""The canonical count matrix: cells by genes, in shards of rows, so that no stage holds it whole."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import sparse

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.core.gene_index import SPECIES
from cellsight.core.genes import is_mitochondrial
from cellsight.core.threads import read_ahead
from cellsight.runs.artifacts.barcodes import StoredBarcodes
from cellsight.runs.artifacts.embeddings import read_embeddings
from cellsight.runs.artifacts.shards import read_shard, write_shard
from cellsight.runs.artifacts.soup import Soup, read_soups
from cellsight.runs.artifacts.tables import column_titles, read_table, write_table

OBS = "obs.table"
FACTS = "facts.json"
GENES = "genes.table"
ATTRIBUTES = "attributes.table"
# A cell's row in the input. The table has this column only if empty droplets were set apart.
POSITION = "position"
# The share of a row's counts from each species. The table has these only for two genomes.
SPECIES_SHARES = {species: f"pct_{species}" for species in SPECIES}
# Every row of the input is in the first kind of shard. If some are empty droplets, the second kind
# has the cells again without them.
SHARD = "shard-{}.arrays"
_CELL_SHARD = "cells-{}.arrays"
# Why these features are set aside, among the genes' `set_aside`.
ANTIBODIES = "antibodies and sample tags"
_EXACT_IN_SINGLE_PRECISION = 2**24


def _row_sums(values: Array, indptr: Ints, dtype: type) -> Array:
    """The sum of each row's ``values``, which are laid out like a CSR matrix's."""
    filled = np.flatnonzero(np.diff(indptr))
    sums: Array = np.zeros(len(indptr) - 1, dtype)
    sums[filled] = np.add.reduceat(values, indptr[filled], dtype=dtype)
    return sums


def _percent(part: Floats, whole: Floats) -> Floats:
    return 100 * part / np.where(whole > 0, whole, np.nan)


def _row_metrics(counts: sparse.csr_array, mito: Floats, *, whole: bool) -> dict[str, Array]:
    """From ``counts`` (cells, genes), and ``mito`` (genes,), which is 1 for mitochondrial ones."""
    # Single precision is several times as fast, and exact for whole numbers that are not too large.
    n_counts = _row_sums(counts.data, counts.indptr, np.float32 if whole else np.float64)
    if whole and n_counts.max(initial=0) >= _EXACT_IN_SINGLE_PRECISION:
        n_counts = _row_sums(counts.data, counts.indptr, np.float64)
    n_counts = n_counts.astype(np.float64)
    # Removing ambient RNA leaves a single molecule at a little under 1.
    is_single = counts.data == 1 if whole else np.round(counts.data) == 1
    no_mito = np.full(len(n_counts), np.nan)
    return {
        "n_counts": n_counts,
        "n_genes": np.diff(counts.indptr).astype(np.int32),
        "pct_mito": _percent(counts @ mito, n_counts) if mito.any() else no_mito,
        "n_single": _row_sums(is_single, counts.indptr, np.int32),
    }


def _species_members(genes: pd.DataFrame) -> dict[str, Floats]:
    """For a table of human and mouse genes, 1 for each species' own. Otherwise nothing."""
    if "species" not in genes or not set(SPECIES) <= set(genes["species"]):
        return {}
    return {species: (genes["species"] == species).to_numpy(np.float32) for species in SPECIES}


def _species_shares(matrix: sparse.csr_array, members: dict[str, Floats]) -> dict[str, Array]:
    sums = {species: matrix @ is_own for species, is_own in members.items()}
    total = np.sum(list(sums.values()), axis=0)
    return {SPECIES_SHARES[species]: _percent(own, total) for species, own in sums.items()}


def write_shards(
    folder: Path,
    shards: Iterable[sparse.csr_array],
    genes: pd.DataFrame,
    on_written: Callable[[Path], None] = lambda _: None,
) -> pd.DataFrame:
    """Store the shards (cells, features) and ``genes``, and return each row's metrics.

    Only features marked ``is_gene`` count towards the metrics.
    """
    is_gene = genes["is_gene"].to_numpy(bool)
    mito = is_mitochondrial(genes)[is_gene].astype(np.float32)
    members = _species_members(genes)
    metrics: dict[str, list[Array]] = defaultdict(list)
    for shard, matrix in enumerate(read_ahead(shards)):
        path = folder / SHARD.format(shard)
        whole = write_shard(path, matrix)
        on_written(path)
        counted = matrix if is_gene.all() else matrix[:, is_gene]
        columns = _row_metrics(counted, mito, whole=whole) | _species_shares(matrix, members)
        for title, values in (
            {"shard": np.full(matrix.shape[0], shard, np.int32)} | columns
        ).items():
            metrics[title].append(values)
    write_table(folder / GENES, genes)
    # A column at a time, so that millions of rows are never held twice.
    joined = {title: np.concatenate(metrics.pop(title)) for title in list(metrics)}
    return pd.DataFrame(joined, copy=False)


def write_cell_shards(folder: Path, shards: Iterable[sparse.csr_array]) -> Ints:
    """Store the rows of an unfiltered matrix that hold cells, and return each one's shard."""
    sizes = []
    for shard, matrix in enumerate(shards):
        write_shard(folder / _CELL_SHARD.format(shard), matrix)
        sizes.append(matrix.shape[0])
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def _read_rows(
    read: Callable[[int, Ints], sparse.csr_array], shard_of: Ints, rows: Ints
) -> Iterator[sparse.csr_array]:
    """The ascending ``rows``, a shard at a time. ``shard_of`` (all rows,) is each one's shard."""
    shards, starts = np.unique(shard_of[rows], return_index=True)
    return read_ahead(
        read(shard, part - np.searchsorted(shard_of, shard))
        for shard, part in zip(shards, np.split(rows, starts[1:]), strict=len(rows) > 0)
    )


def read_written(folder: Path, shard_of: Ints, rows: Ints) -> Iterator[sparse.csr_array]:
    """Some ascending ``rows`` of what `write_shards` has just written to ``folder``."""

    def read(shard: int, own_rows: Ints) -> sparse.csr_array:
        return read_shard(folder / SHARD.format(shard), own_rows)

    return _read_rows(read, shard_of, rows)


class Metric(BaseModel, frozen=True):
    """One figure of the counting tool's own report, as text. ``group`` may be blank."""

    group: str
    name: str
    value: str


class CountFacts(BaseModel):
    """What later tasks must know of the counts as a whole."""

    # What messages call the input.
    name: str
    species: str = ""
    # False for values that are scaled, as TPM or FPKM are.
    is_counts: bool = True
    # Whether they look like counts of molecules, and not of reads.
    umis: bool = False
    n_empty_droplets: int = 0
    has_soups: bool = False
    # As Cell Ranger names it.
    chemistry: str = ""
    # The chemistry's share of doublets for each 1,000 cells of a lane, if that is known.
    doublets_per_thousand: float | None = None
    # Whether the samples of one lane were parted by their tags, and their doublets left out.
    demultiplexed: bool = False
    metrics: list[Metric] = []
    obsm_keys: list[str] = []

    def write(self, folder: Path) -> None:
        (folder / FACTS).write_text(self.model_dump_json(), encoding="utf-8")


def _with_blank(table: pd.DataFrame, *titles: str) -> pd.DataFrame:
    """A column of text is stored only if it says something."""
    return table.assign(**{title: "" for title in titles if title not in table})


class StoredCounts:
    """Reads what `write_shards` wrote, given a way to fetch each file by name."""

    def __init__(self, file: Callable[[str], Path]) -> None:
        self._file = file

    @cached_property
    def facts(self) -> CountFacts:
        return CountFacts.model_validate_json(self._file(FACTS).read_bytes())

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A readable ``name``, ``symbol``, ``id``, ``is_gene`` and the file's ``feature_type``.

        ``set_aside`` says why a feature is no gene.
        """
        return _with_blank(read_table(self._file(GENES)), "feature_type", "set_aside")

    @cached_property
    def obs(self) -> pd.DataFrame:
        """``cell_id``, ``shard``, the metrics and ``lane``, a row for each row of the matrix.

        ``lane`` is blank in a file of one lane. There is a ``sample`` only if the input's folder
        declares each cell's.
        """
        return _with_blank(read_table(self._file(OBS)), "lane")

    @cached_property
    def soups(self) -> dict[str, Soup]:
        """By lane, for those lanes whose empty droplets the input has."""
        return read_soups(self._file) if self.facts.has_soups else {}

    @cached_property
    def obsm(self) -> dict[str, Any]:
        """The input's own arrays and tables, with a row for each row of `obs`."""
        return {
            key: own.reindex(self.positions).reset_index(drop=True)
            if isinstance(own, pd.DataFrame)
            else own[self.positions]
            for key, own in self.input_obsm()
        }

    def input_obsm(self) -> Iterator[tuple[str, Any]]:
        """The input's own ``obsm``, one at a time, with its rows for empty droplets too."""
        return read_embeddings(self._file, self.facts.obsm_keys)

    @cached_property
    def attributes(self) -> pd.DataFrame:
        """The input's own columns about each row."""
        return read_table(self._file(ATTRIBUTES)).reindex(self.obs.index)

    @cached_property
    def _has_droplets_apart(self) -> bool:
        # Only the titles are read, since a task on one shard needs no table of a million rows.
        return POSITION in column_titles(self._file(OBS))

    @property
    def positions(self) -> Ints:
        """Each cell's row among all of the input's barcodes."""
        return np.asarray(self.obs.get(POSITION, self.obs.index))

    @cached_property
    def barcodes(self) -> StoredBarcodes | None:
        """All of the input's rows, if its empty droplets were set apart from the cells."""
        return StoredBarcodes(self._file) if self._has_droplets_apart else None

    def barcode_chunks(self, barcodes: StoredBarcodes) -> Iterator[sparse.csr_array]:
        """The counts of all ``barcodes``, a shard at a time."""
        n_shards = int(barcodes.metrics["shard"].max()) + 1
        return (read_shard(self._file(SHARD.format(shard))) for shard in range(n_shards))

    def shard_name(self, shard: int) -> str:
        """The file that holds one shard of the rows of `obs`."""
        return (_CELL_SHARD if self._has_droplets_apart else SHARD).format(shard)

    def shard(self, shard: int, rows: Ints | None = None) -> sparse.csr_array:
        """One shard's counts (cells, features), or those of some of its ascending ``rows``."""
        return read_shard(self._file(self.shard_name(shard)), rows)

    def chunks(self, rows: Ints | None = None) -> Iterator[sparse.csr_array]:
        """All rows, or those in the ascending ``rows``, a shard at a time."""
        shard_of = self.obs["shard"].to_numpy()
        return _read_rows(self.shard, shard_of, np.arange(len(shard_of)) if rows is None else rows)

    def rows(self, rows: Ints) -> sparse.csr_array:
        """Some distinct rows, in the order asked for."""
        order = np.argsort(rows)
        return sparse.vstack(list(self.chunks(rows[order])), format="csr")[np.argsort(order)]

    def sample(self, rows: Ints, most: int) -> Ints:
        """At most ``most`` of ``rows``, picked and ordered by content and not by position."""
        table = self.obs.iloc[rows]
        content = pd.DataFrame({"n": table["n_counts"].round(), "g": table["n_genes"].astype(int)})
        lot = pd.util.hash_pandas_object(content, index=False).to_numpy()
        # Names only break ties, since the same cells are spelt differently from format to format.
        near = np.flatnonzero(lot <= np.sort(lot)[:most].max(initial=0))
        names = table["cell_id"].to_numpy()[near].astype(str)
        return rows[near[np.lexsort((names, lot[near]))[:most]]]
