"""Puts the counts of a study's members one under another."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.arrays import Ints
from cellsight.core.gene_index import NOT_FOUND
from cellsight.ingest.merged_genes import MergedGenes, OpenCounts, merge_genes, on_genes
from cellsight.numerics.sparse_rows import summing
from cellsight.runs.artifacts.counts import (
    ATTRIBUTES,
    GENES,
    OBS,
    SHARD,
    CountFacts,
    StoredCounts,
    write_shards,
)
from cellsight.runs.artifacts.soup import write_soups
from cellsight.runs.artifacts.tables import write_table
from cellsight.runs.workspace import Workspace, key_of
from cellsight.v1.tasks_pb2 import Artifacts

_METRICS = ["shard", "n_counts", "n_genes", "pct_mito"]


def _shards_on(n_genes: int, counts: StoredCounts, columns: Ints) -> Iterator[sparse.csr_array]:
    """A member's counts of the study's genes. ``columns`` (features,) is each feature's gene."""
    features = np.flatnonzero(columns != NOT_FOUND)
    # Features that are one gene are summed.
    onto_genes = summing(columns[features], n_genes).T.astype(np.float32)
    for chunk in counts.chunks():
        yield (chunk[:, features] @ onto_genes).sorted_indices()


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


def _write_counts(
    members: Mapping[str, Artifacts], opened: OpenCounts, work: Workspace
) -> tuple[pd.DataFrame, MergedGenes]:
    """Store the genes and the shards. Returns the rows' metrics, and where each member's genes went."""
    first = opened(next(iter(members))).genes
    if all(opened(name).genes.equals(first) for name in members):
        work.notes.decisions["shared_genes"] = int(first["is_gene"].sum())
        write_table(work.out / GENES, first)
        return _link_shards(members, work), MergedGenes(
            first, [np.arange(len(first))] * len(members)
        )

    merged = merge_genes(list(members), opened, work.notes)
    shards = chain.from_iterable(
        _shards_on(len(merged.genes), opened(name), columns)
        for name, columns in zip(members, merged.columns, strict=True)
    )
    return write_shards(work.out, shards, merged.genes, work.send), merged


def store_merged_counts(members: Mapping[str, Artifacts], work: Workspace) -> None:
    """``members`` are each one's counts, by its name. A raw matrix's empty droplets stay with it."""

    def opened(name: str) -> StoredCounts:
        return StoredCounts(work.folder(members[name]))

    work.notes.decisions["format"] = "results of several samples"
    work.notes.decisions["samples"] = list(members)
    metrics, merged = _write_counts(members, opened, work)
    names, facts, soups = [], [], {}
    for name, columns in zip(members, merged.columns, strict=True):
        counts = opened(name)
        names.append(f"{name}:" + counts.obs[["cell_id", "lane"]])
        facts.append(counts.facts)
        for lane, soup in counts.soups.items():
            profile = on_genes(soup.profile, columns, len(merged.genes))
            soups[f"{name}:{lane}"] = replace(soup, profile=profile)
    write_table(work.out / OBS, metrics.join(pd.concat(names, ignore_index=True)))
    write_table(work.out / ATTRIBUTES, pd.DataFrame())
    write_soups(work.out, soups)
    of_study = CountFacts(
        name="The study",
        species=facts[0].species,
        is_counts=all(own.is_counts for own in facts),
        umis=all(own.umis for own in facts),
        has_soups=bool(soups),
    )
    of_study.write(work.out)
    work.notes.decisions["is_counts"] = of_study.is_counts
