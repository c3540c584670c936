"""What training makes of mean profiles: their soup, nuclei, imagined siblings and markers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.tree.taxonomy import Taxonomy
from cellsight.training.annotator.imagined_types import imagine_types
from cellsight.training.annotator.nuclei import Nuclei, nuclear_effect
from cellsight.training.annotator.prototypes import Prototypes
from cellsight.training.annotator.soup import without_soup
from cellsight.training.annotator.specific_genes import specificity
from cellsight.training.annotator.training_set import AlignedReference, TrainingSet
from cellsight.training.annotator.vocabulary import open_types

LEAVES = ["AT1", "AT2", "Ciliated", "Fibroblast", "Naive B"]
N_COMMON, N_OWN = 50, 10


def own_genes(leaf):
    start = N_COMMON + N_OWN * LEAVES.index(leaf)
    return np.arange(start, start + N_OWN)


def clean_profiles():
    """Every type has the common genes, and ten of its own."""
    profiles = np.zeros((len(LEAVES), N_COMMON + N_OWN * len(LEAVES)), np.float32)
    profiles[:, :N_COMMON] = 1
    for profile, leaf in zip(profiles, LEAVES, strict=True):
        profile[own_genes(leaf)] = 5
    return profiles


def prototypes_of(profiles, labels, is_nuclei=False):
    ones = np.ones(len(labels))
    is_nuclei = np.broadcast_to(is_nuclei, len(labels))
    shares = profiles / profiles.sum(axis=1, keepdims=True)
    study = is_nuclei.astype(int)
    return Prototypes(shares, shares >= 0, study, np.array(labels), is_nuclei, ones, ones, [])


@pytest.fixture
def lung():
    tree = reference_tree().pruned(LEAVES)
    taxonomy = Taxonomy(tree, LEAVES, open_types(tree))
    allowed = np.eye(len(LEAVES), len(taxonomy.outputs), dtype=np.float32)
    return TrainingSet(pd.DataFrame(), "human", taxonomy, allowed, [])


def test_a_tables_soup_goes_and_what_its_types_express_stays():
    clean = clean_profiles()
    uptake = np.float32([0.06, 0, 0.02, 0.01, 0.02])[:, None]
    dirty = clean + uptake * clean[LEAVES.index("AT2")] * (np.arange(clean.shape[1]) >= N_COMMON)
    np.testing.assert_allclose(without_soup(dirty, np.array(LEAVES)), clean, rtol=0.03)
    # With two lineages, one's soup can't be told from its expression.
    assert (without_soup(dirty, np.array(list("aaabb"))) == dirty).all()


def test_a_type_that_was_only_seen_whole_is_drawn_as_its_nuclei_too(lung):
    cells = clean_profiles()
    gains = np.ones(cells.shape[1], np.float32)
    long, cytoplasmic = slice(0, 10), slice(10, 20)
    gains[long], gains[cytoplasmic] = 6, 0.1
    both = np.vstack([cells, cells[:4] * gains])
    prototypes = prototypes_of(both, [0, 1, 2, 3, 4, 0, 1, 2, 3], np.arange(9) >= 5)
    effect = nuclear_effect(prototypes, lung.allowed)
    assert effect[long].min() > 0.7
    assert effect[cytoplasmic].max() < -1

    rng = np.random.default_rng(0)
    rates = np.tile(cells[4], (200, 1))
    are_nuclei = Nuclei(rng, prototypes, lung.allowed).redraw(rng, rates, np.zeros(200, bool))
    assert 0.2 < are_nuclei.mean() < 0.4
    assert (rates[~are_nuclei] == cells[4]).all()
    assert (rates[are_nuclei, long] > 1.2).all()
    np.testing.assert_allclose(rates.sum(axis=1), cells[4].sum(), rtol=1e-4)
    assert not nuclear_effect(prototypes_of(cells, range(5)), lung.allowed).any()


def test_an_imagined_sibling_lacks_many_of_its_models_markers(lung):
    prototypes = prototypes_of(clean_profiles(), range(5))
    imagined = imagine_types(np.random.default_rng(0), prototypes, lung)
    alveolar = imagined.shares[np.array(imagined.open_type) == "Alveolar epithelial"]
    assert len(alveolar) > 50
    for leaf in ("AT1", "AT2"):
        assert (alveolar[:, own_genes(leaf)] > 0.01).mean() < 0.3
    assert (alveolar[:, :N_COMMON] > 0).all()


def test_markers_are_a_types_own_and_neither_common_nor_soup(lung):
    profiles = clean_profiles()
    profiles[LEAVES.index("AT1"), own_genes("AT2")] = 1
    scores = specificity(prototypes_of(profiles, range(5)), lung)
    for leaf in LEAVES:
        assert np.flatnonzero(np.isfinite(scores[leaf])).tolist() == own_genes(leaf).tolist()


def test_a_gene_that_one_published_table_has_far_more_of_elsewhere_is_no_marker(lung):
    clean = clean_profiles()
    doubtful, *sound = own_genes("AT1")
    published = clean.copy()
    published[LEAVES.index("Fibroblast"), doubtful] = 60
    rows = np.arange(len(LEAVES))
    table = AlignedReference(
        name="table",
        is_profiles=True,
        is_nuclei=False,
        counts=sparse.csr_array(clean),
        gene_of=np.arange(clean.shape[1]),
        published_counts=sparse.csr_array(published),
        labels=rows,
        training=rows,
        validation=rows[:0],
        n_mislabelled=0,
    )
    lung = replace(lung, genes=pd.DataFrame(index=table.gene_of), studies=[table])
    scores = specificity(prototypes_of(clean, rows), lung)
    assert np.flatnonzero(np.isfinite(scores["AT1"])).tolist() == sound
