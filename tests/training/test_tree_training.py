"""Training on a tree, and the silent wrong labels that it must not give. The cells are simulated."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from cellsight.core.errors import InputError
from cellsight.core.progress import Silent
from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.tree.unlikeness import unlikeness
from cellsight.training.annotator.mislabels import look_mislabelled
from cellsight.training.annotator.references import Reference, load_profiles
from cellsight.training.annotator.vocabulary import vocabulary_of_labels
from cellsight.training.builtin import atlas_sources
from cellsight.training.builtin.mixed_profiles import part_mixed_profiles
from cellsight.training.commands import train
from cellsight.training.flags import parse_flags, with_sent_profiles
from tests import simulated_cells as simulated
from tests.samples import saved

CD4, CD8, B, MONO, STEM, NK, FOREIGN = (0, 1), (0, 2), (3,), (4,), (5,), (6,), (9,)
IDS = {
    "T cell": "CL:0000084",
    "helper": "CL:0000624",
    "killer": "CL:0000625",
    "B cell": "CL:0000236",
    "monocyte": "CL:0000576",
    "stem": "CL:0008001",
    "NK cell": "CL:0000623",
}


def as_cellxgene(cells):
    ids = cells.obs["cell_type"].map(IDS).fillna("unknown")
    cells.obs["cell_type_ontology_term_id"] = ids
    return cells


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """From a shallow study, a deep one that says only "T cell", and a table of profiles.

    A tenth of the deep study's stem cells are monocytes, and it has no other monocytes' depth.
    """
    folder = tmp_path_factory.mktemp("tree")
    fine = simulated.cells({"helper": CD4, "killer": CD8, "B cell": B, "unknown": B}, seed=1)
    sorted_cells = anndata.concat(
        [
            simulated.cells({"monocyte": MONO}, n=60, depth=300, seed=2),
            simulated.cells({"stem": STEM}, n=270, depth=5000, seed=3),
            simulated.cells({"stem": MONO}, n=30, depth=5000, seed=4),
            simulated.cells({"T cell": CD4}, n=50, depth=5000, seed=5),
            simulated.cells({"T cell": CD8}, n=50, depth=5000, seed=6),
        ]
    )
    profiles = pd.DataFrame({"NK cell": simulated.profile(*NK) * 1e6}, simulated.GENES)
    profiles.assign(**{"B cell": simulated.profile(*B) * 1e6}).to_csv(folder / "profiles.csv")
    references = [
        saved(as_cellxgene(fine), folder / "fine.h5ad"),
        saved(as_cellxgene(sorted_cells), folder / "sorted.h5ad"),
    ]
    flags = {"profiles": [folder / "profiles.csv"], "layout": "pca", "epochs": 4}
    train(references, parse_flags("annotator", flags), folder / "model", Silent())
    return folder / "model"


def names(model, cells, **options):
    return cellsight.annotate(cells, annotator=model, **options)["cell_type"]


def test_a_cellxgene_download_gives_the_tree(model):
    types = {kind.name: kind for kind in open_annotator(model).card().types}
    assert types["helper"].parent == types["killer"].parent == "T cell"
    assert types["T cell"].parent == types["B cell"].parent == "Lymphocyte"
    assert types["helper"].broad_type == "CD4 T"
    assert "unknown" not in types
    assert "T cell" not in open_annotator(model).manifest.classes
    assert (types["helper"].learned_from, types["NK cell"].learned_from) == ("cells", "profiles")


@pytest.mark.parametrize("depth", [300, 20_000])
def test_types_are_named_at_any_depth_whatever_taught_them(model, depth):
    kinds = {"helper": CD4, "killer": CD8, "monocyte": MONO, "stem": STEM, "NK cell": NK}
    cells = simulated.cells(kinds, n=40, depth=depth, seed=7)
    right = names(model, cells) == cells.obs["cell_type"]
    assert right.groupby(cells.obs["cell_type"]).mean().min() >= 0.95


def test_deep_monocytes_alone_are_not_taken_for_the_stem_cells_that_hid_some(model):
    cells = simulated.cells({"monocyte": MONO}, depth=5000, seed=8)
    assert (names(model, cells) == "monocyte").mean() >= 0.98


def test_missing_markers_give_the_broader_name(model):
    cells = simulated.cells({"helper": CD4, "killer": CD8}, seed=9)
    telling = simulated.GENES[simulated.MARKERS_EACH : 3 * simulated.MARKERS_EACH]
    said = names(model, cells[:, ~cells.var_names.isin(telling)].copy())
    assert (said == "T cell").mean() > 0.8


def test_rare_cells_survive_their_neighbours(model):
    common = simulated.cells({"helper": CD4}, n=3000, seed=10)
    rare = simulated.cells({"B cell": B, "monocyte": MONO}, n=1, seed=11)
    assert names(model, anndata.concat([common, rare])).tolist()[-2:] == ["B cell", "monocyte"]


def test_an_untaught_type_gets_no_leaf_and_the_sample_says_so(model, tmp_path):
    counts = saved(simulated.cells({"foreign": FOREIGN}, seed=12), tmp_path / "foreign.h5ad")
    run = cellsight.run(out=tmp_path / "run", counts=counts, annotator=model, analysis=False)
    assert not run.cells()["cell_type"].isin(open_annotator(model).manifest.classes).any()
    assert "outside the scope" in (tmp_path / "run" / "run.json").read_text()


def test_acinar_cells_are_not_named_for_the_duct_whose_markers_they_share(data, tmp_path):
    cells = anndata.read_h5ad(data / "studies/baron2016_pancreas.h5ad")
    labels = cells.obs["author_label"].astype(str)
    flags = parse_flags("annotator", {"layout": "pca", "epochs": 4})
    train([data / "counts/segerstolpe2016.h5ad"], flags, tmp_path / "model", Silent())
    said = cellsight.annotate(cells, annotator=tmp_path / "model")
    acinar = said[labels == "acinar"]
    assert (acinar["best_guess"] == "ductal").mean() > 0.9
    assert (acinar["unknown_because"] == "fits no known type").mean() > 0.9
    assert acinar["confidence"].median() < 0.5
    taught = labels.isin(["alpha", "beta", "delta", "gamma", "ductal"])
    assert (said["cell_type"].astype(str) == labels)[taught].mean() > 0.85


def test_a_soup_of_a_few_genes_refutes_no_name(model):
    kinds = {"helper": CD4, "B cell": B, "monocyte": MONO, "NK cell": NK}
    cells = simulated.cells(kinds, seed=14)
    counts = cells.X.toarray()
    last_drawn = open_annotator(model).image.drawn_names[-3:]
    counts[:100, cells.var_names.get_indexer(last_drawn)] += 200
    cells.X = sparse.csr_matrix(counts)
    assert (names(model, cells)[:100] == "helper").mean() > 0.9


@pytest.mark.parametrize("depth", [100, 1000, 20_000])
def test_a_neighbourhood_is_unlike_its_class_only_by_what_counting_doesnt_explain(model, depth):
    annotator = open_annotator(model)
    image, rng = annotator.image, np.random.default_rng(0)
    classes = np.repeat(np.arange(4), 10)
    shares = image.class_profiles[classes]
    # The last group is half of another type.
    shares[30:] = (shares[30:] + image.class_profiles[4]) / 2
    counts = rng.poisson(depth * shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    neighbours = np.repeat(np.arange(40).reshape(4, 10), 10, axis=0)
    measured = np.ones(image.n_drawn, bool)
    found = unlikeness(counts, measured, neighbours, classes, classes, image)
    assert np.abs(found[:30]).max() < 0.03
    assert found[30:].min() > 0.04
    # Without two other classes, the platform may be the cause.
    assert not unlikeness(
        counts[20:], measured, neighbours[:20], classes[20:], classes[20:], image
    ).any()


def test_only_cells_of_an_excluded_type_look_mislabelled():
    cells = simulated.cells({"a": B, "really b": MONO, "b": MONO}, seed=13)
    rows = np.r_[0:110, 200:300]
    counts, labels = cells.X[rows], np.repeat([0, 1], [110, 100])
    doubted = look_mislabelled(sparse.csr_array(counts), labels, np.eye(2))
    assert np.flatnonzero(doubted).tolist() == list(range(100, 110))
    either = np.array([[1, 1], [0, 1]])
    assert not look_mislabelled(sparse.csr_array(counts), labels, either).any()


def test_a_label_that_is_used_beside_its_subtype_is_a_class_too():
    ids = {"CD14": "CL:0001054", "CD16": "CL:0002396", "B": "CL:0000236"}
    taxonomy = vocabulary_of_labels([set(ids)], ids).taxonomy
    assert taxonomy.classes == ["B", "CD14", "CD16"]
    assert vocabulary_of_labels([set(ids)], {}).taxonomy.tree.names == ["B", "CD14", "CD16"]


def test_labels_that_share_an_id_are_siblings():
    ids = {"resting": "CL:0000236", "activated": "CL:0000236", "T": "CL:0000084"}
    tree = vocabulary_of_labels([set(ids)], ids).taxonomy.tree
    assert tree.children("B") == ["activated", "resting"]


def test_logged_profiles_are_read_as_their_counts(tmp_path):
    rng = np.random.default_rng(0)
    linear = pd.DataFrame(
        rng.lognormal(0, 2, (9000, 3)), [f"g{i}" for i in range(9000)], list("abc")
    )
    np.log2(linear + 1).to_csv(tmp_path / "logged.csv")
    read = load_profiles(tmp_path / "logged.csv").counts.toarray()
    assert np.corrcoef(read[0], linear["a"])[0, 1] > 0.9
    (linear - 1).to_csv(tmp_path / "scaled.csv")
    with pytest.raises(InputError, match="negative"):
        load_profiles(tmp_path / "scaled.csv")


@pytest.mark.parametrize("values", [[8837.2, 425.9, 0.5, 12.0], [7, 0, 0, 31]])
def test_profiles_without_their_gene_column_are_refused(tmp_path, values):
    pd.DataFrame(dict.fromkeys("abcd", values)).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match="no gene names"):
        load_profiles(tmp_path / "table.csv")


def test_profiles_may_name_their_genes_by_entrez_ids(tmp_path):
    entrez = [920, 925, 930, 915, 916, 929, 931, 4069, 2214, 5788, 60, 567]
    table = pd.DataFrame({"a": range(1, 13), "b": range(12, 0, -1)}, entrez)
    table.to_csv(tmp_path / "table.csv", index_label="gene")
    assert load_profiles(tmp_path / "table.csv").counts.shape == (2, 12)


def test_one_flag_takes_several_tables(cli, tmp_path, monkeypatch):
    given = []
    monkeypatch.setattr("cellsight.cli.train.train_remotely", lambda *sent: given.extend(sent))
    tables = ["a.csv", "b.tsv.gz"]
    cli("train", "annotator", "--profiles", *tables, "cells.h5ad", "--out", "m", "--remote")
    _, inputs, flags, _ = given
    assert [str(path) for path in [*inputs, *flags["profiles"]]] == ["cells.h5ad", *tables]


def test_a_job_reads_profiles_only_from_what_was_sent(tmp_path):
    flags = parse_flags("annotator", {"profiles": ["/somewhere/else.csv"]})
    references, flags = with_sent_profiles([tmp_path / "cells", tmp_path / "table"], flags)
    assert (references, flags.profiles) == ([tmp_path / "cells"], [tmp_path / "table"])


def test_the_atlases_mapping_names_only_listed_files_and_types_of_the_tree():
    labels = atlas_sources.label_table()
    assert set(labels["file"]) == set(atlas_sources.source_table().index)
    assert not labels.duplicated(["file", "label"]).any()
    for mapped in set(labels["type"].str.split("+").explode()) - {""}:
        meaning = atlas_sources.meaning_of(mapped)
        assert {*meaning.types, *meaning.other_under} - {""} <= set(reference_tree().names)


def rows_of(names, labels, symbols, counts, is_profiles=False):
    return Reference(
        name="",
        digest="",
        counts=sparse.csr_array(np.array(counts, np.float32)),
        features=pd.DataFrame({"symbol": symbols}),
        cells=pd.DataFrame(index=names),
        labels=np.array(labels, object),
        donors=np.full(len(names), ""),
        is_profiles=is_profiles,
    )


def test_a_mixed_profile_is_parted_as_its_types_differ_in_another_file():
    table = rows_of(
        ["islet", "islet", "beta"],
        ["Alpha", "Delta", "Beta"],
        ["Gcg", "Sst", "Ins1"],
        [[40, 10, 5], [40, 10, 5], [1, 1, 90]],
        is_profiles=True,
    )
    both = rows_of(["a", "d"], ["Alpha", "Delta"], ["Sst", "Gcg"], [[0, 700], [30, 0]])
    only_one = rows_of(["a"], ["Alpha"], ["Sst", "Gcg"], [[9, 1]])
    parted = part_mixed_profiles(table, [both, only_one]).counts.toarray()
    np.testing.assert_allclose(parted, [[80, 0, 5], [0, 20, 5], [1, 1, 90]], atol=0.01)
    assert (part_mixed_profiles(table, [only_one]).counts != table.counts).nnz == 0
