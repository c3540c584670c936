"""Puts the counts of a study's members one under another."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Ints
from cellsight.core.gene_index import NOT_FOUND
from cellsight.ingest.merged_genes import merge_genes
from cellsight.runs.artifacts.counts import (
    ATTRIBUTES,
    GENES,
    OBS,
    SHARD,
    CountFacts,
    StoredCounts,
    write_shards,
)
from cellsight.runs.artifacts.tables import read_table, write_table
from cellsight.runs.workspace import Workspace, key_of
from cellsight.v1.tasks_pb2 import Artifacts

_METRICS = ["shard", "n_counts", "n_genes", "pct_mito"]


def _shards_on(n_genes: int, counts: StoredCounts, columns: Ints) -> Iterator[sparse.csr_array]:
    """A member's counts of the study's genes. ``columns`` (features,) is each feature's gene."""
    features = np.flatnonzero(columns != NOT_FOUND)
    # Features that are one gene are summed.
    ones = np.ones(len(features), np.float32)
    onto_genes = sparse.csr_array((ones, (features, columns[features])), (len(columns), n_genes))
    for chunk in counts.chunks():
        yield (chunk @ onto_genes).sorted_indices()


def _link_shards(members: Mapping[str, Artifacts], work: Workspace) -> pd.DataFrame:
    """Make the members' shards the study's, with no copy. Returns the rows' metrics."""
    metrics = []
    for artifacts in members.values():
        counts = StoredCounts(work.folder(artifacts))
        first = len(work.links)
        for shard in counts.obs["shard"].unique():
            work.links[SHARD.format(len(work.links))] = key_of(artifacts, counts.shard_name(shard))
        metrics.append(
            counts.obs[_METRICS].assign(shard=first + counts.obs["shard"].factorize()[0])
        )
    return pd.concat(metrics, ignore_index=True)


def _write_counts(members: Mapping[str, Artifacts], work: Workspace) -> pd.DataFrame:
    """Store the genes and the shards, and return the rows' metrics."""

    def opened(name: str) -> StoredCounts:
        return StoredCounts(work.folder(members[name]))

    # Each member's table of genes takes megabytes, so none is kept while the others are compared.
    first = read_table(work.file(next(iter(members.values())), GENES))
    if all(read_table(work.file(own, GENES)).equals(first) for own in members.values()):
        work.notes.decisions["shared_genes"] = int(first["is_gene"].sum())
        write_table(work.out / GENES, first)
        return _link_shards(members, work)

    merged = merge_genes(list(members), opened, work.notes)
    shards = chain.from_iterable(
        _shards_on(len(merged.genes), opened(name), columns)
        for name, columns in zip(members, merged.columns, strict=True)
    )
    return write_shards(work.out, shards, merged.genes, work.send)


def store_merged_counts(members: Mapping[str, Artifacts], work: Workspace) -> None:
    """``members`` are each one's counts, by its name. A raw matrix's empty droplets stay with it."""
    work.notes.decisions["format"] = "results of several samples"
    work.notes.decisions["samples"] = list(members)
    metrics = _write_counts(members, work)
    cell_ids, facts = [], []
    for name, artifacts in members.items():
        counts = StoredCounts(work.folder(artifacts))
        cell_ids.append(f"{name}:" + counts.obs["cell_id"])
        facts.append(counts.facts)
    write_table(work.out / OBS, metrics.assign(cell_id=pd.concat(cell_ids, ignore_index=True)))
    write_table(work.out / ATTRIBUTES, pd.DataFrame())
    merged = CountFacts(
        name="The study",
        species=facts[0].species,
        is_counts=all(own.is_counts for own in facts),
        umis=all(own.umis for own in facts),
    )
    merged.write(work.out)
    work.notes.decisions["is_counts"] = merged.is_counts
