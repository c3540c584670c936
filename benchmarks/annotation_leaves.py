"""Whether the atlas's names and markers are a type's own. These are parts of `make bench-annotation`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.annotation_atlas import Cells, names_of
from benchmarks.annotation_folds import FOLD_MODELS, fold_model, sources
from benchmarks.common import target
from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.bundle import open_annotator
from cellsight.training.builtin import atlas_validation as validation
from cellsight.training.builtin.atlas import train_atlas
from cellsight.training.builtin.atlas_sources import meaning_of

TREE = reference_tree()
N_LEAVES = 10
FEWEST_CELLS = 50
# As `models show` prints them.
MARKERS_SHOWN = 8
# Under this share of a lineage's counts, a ratio is mostly noise.
FAINTEST_SHARE = 1e-4


def draw_leaves(of_cells):
    """Leaves that have cells, drawn by chance and each from another parent."""
    sizes = pd.Series(np.concatenate([s.reference.labels for s in of_cells])).value_counts()
    leaves = [leaf for leaf in TREE.leaves if sizes.get(leaf, 0) >= FEWEST_CELLS]
    shuffled = np.random.default_rng(0).permutation(leaves).tolist()
    return list({TREE[leaf].parent: leaf for leaf in shuffled}.values())[:N_LEAVES]


def without_leaves(all_sources, leaves):
    """Without every row that may be of those leaves, such as one that is only labelled their parent."""
    lost = {name for leaf in leaves for name in TREE.path(leaf)}
    kept = []
    for source in all_sources:
        labels = source.reference.labels
        rows = np.array([lost.isdisjoint(meaning_of(label).types) for label in labels])
        if rows.any():
            kept.append(replace(source, reference=source.reference.only(rows)))
    return kept


def kinship(name, leaf):
    """How a cell's name stands to its true type, which the model lacks."""
    if name not in TREE:
        return "unnamed"
    if name in TREE.path(leaf):
        return "broader"
    return "sibling" if TREE[leaf].parent in TREE.path(name) else "other"


def missing_leaves():
    """One model lacks ten leaves, and labels the whole files that hold their cells."""
    of_cells = [s for s in sources("human") if not s.reference.is_profiles and not s.is_borrowed]
    leaves = draw_leaves(of_cells)
    folder = FOLD_MODELS / "human-without-leaves"
    annotator = open_annotator(
        train_atlas(without_leaves(sources("human"), leaves), folder, seed=0)
    )
    named = []
    for reference in (source.reference for source in of_cells):
        if np.isin(reference.labels, leaves).any():
            features = reference.features.assign(name=reference.features["symbol"])
            names, _ = names_of(annotator, Cells(reference.counts, features, np.array([])), "auto")
            named += [
                pair for pair in zip(names, reference.labels, strict=True) if pair[1] in leaves
            ]
    outcomes = [kinship(name, leaf) for name, leaf in named]
    table = pd.crosstab(
        np.array([leaf for _, leaf in named]), np.array(outcomes), normalize="index"
    )
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())
    target("a missing leaf's cells that get a sibling's name", table["sibling"].mean(), most=0.15)


def mean_shares(reference):
    """(types, genes) as published, with their soup, for the labels that name one type."""
    sizes = pd.Series(reference.labels).value_counts()
    types = [t for t in sizes.index if t in TREE and (reference.is_profiles or sizes[t] >= 10)]
    sums = [reference.counts[reference.labels == name].sum(axis=0) for name in types]
    by_gene = pd.DataFrame(sums, types, reference.features["symbol"]).T.groupby(level=0).sum().T
    return by_gene.div(by_gene.sum(axis=1), axis=0)


def outdone_markers(card, shares):
    """For each shown marker that a file has: whether another lineage there has ten times as much."""
    for name in shares.index.intersection(list(card.markers)):
        rivals = [
            other
            for other in shares.index
            if TREE[other].broad_type != TREE[name].broad_type
            and TREE.common_ancestor([name, other]) not in (name, other)
            and TREE[other].shares_a_tissue(TREE[name])
        ]
        for gene in (
            shares.columns.intersection(card.markers[name][:MARKERS_SHOWN]) if rivals else ()
        ):
            highest = shares.loc[rivals, gene].max()
            yield name, gene, highest > max(10 * shares.loc[name, gene], FAINTEST_SHARE)


def markers():
    """The shipped atlases' markers in every file, and the folds' in the files that they never saw."""
    for species in ("human", "mouse"):
        own = [source for source in sources(species) if not source.is_borrowed]
        tables = [(source, mean_shares(source.reference)) for source in own]
        card = open_annotator("atlas", species).card()
        shipped = [row for _, shares in tables for row in outdone_markers(card, shares)]
        unseen = [
            row
            for fold in validation.FOLDS
            for source, shares in tables
            if fold.species == species and source.study in fold.studies
            for row in outdone_markers(open_annotator(fold_model(fold)).card(), shares)
        ]
        for title, rows in (("shipped", shipped), ("folds", unseen)):
            outdone = sorted({(name, gene) for name, gene, is_outdone in rows if is_outdone})
            print(f"       {len({row[:2] for row in rows})} markers were checked: {outdone}")
            target(f"{species}, {title}: markers ten times higher elsewhere", len(outdone), most=0)
