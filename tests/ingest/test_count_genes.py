"""What a feature is: which gene, of which species, or no gene at all."""

import anndata
import numpy as np
import pandas as pd
import pytest

from cellsight.core.gene_index import gene_facts
from cellsight.core.gene_match import match_by_route, match_genes
from cellsight.core.genes import gene_table, identify, is_mitochondrial, species_of
from tests.count_files import N_CELLS, N_GENES, as_table, real_genes, study
from tests.samples import read_counts, saved


def read_table(tmp_path, table, **options):
    table.to_csv(tmp_path / "s.csv")
    return read_counts(tmp_path / "s.csv", **options)


def test_a_gene_is_matched_by_id_then_symbol_then_former_symbol():
    model = pd.DataFrame(
        {"symbol": ["IL8", "CD4", "HIST1H4C", "EGFP", "CD19"], "id": ["ENSG00000169429", *[""] * 4]}
    )
    sample = gene_table(["EGFP", "H4C3", "CD4", "ENSG00000169429.11", "ACTB"])
    match = match_by_route(sample, model)
    assert match.gene_of.tolist() == [3, 2, 1, 0, -1]
    assert match.counts_by_route() == {"id": 1, "symbol": 2, "former_symbol": 1}


def test_a_former_symbol_of_two_genes_matches_neither():
    model = gene_table(["FCGR3A", "FCGR3B", "CXCL8"])
    assert match_genes(gene_table(["FCGR3", "IL8"]), model).tolist() == [-1, 2]


def test_a_symbol_that_a_tool_made_unique_adds_to_its_gene():
    sample = gene_table(["PSMA2", "PSMA2-1", "CD4", "ACTB.1"])
    assert match_genes(sample, gene_table(["ACTB", "CD4", "PSMA2"])).tolist() == [2, 2, 1, -1]


def test_clone_names_of_different_annotations_match():
    old = gene_table(["RP11-290F20.3", "CD4", "ACTB"])
    assert match_genes(gene_table(["ACTB", "SMIM25", "B2M"]), old).tolist() == [2, 0, -1]


@pytest.mark.parametrize("species", ["human", "mouse"])
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_the_species_is_told_by_its_genes_in_any_letter_case(species, case):
    assert species_of(gene_table([case(name) for name in real_genes(species)["symbol"]])) == species


def test_upper_cased_mouse_genes_match_no_human_ones():
    mouse = gene_table([symbol.upper() for symbol in real_genes("mouse")["symbol"]])
    assert (match_genes(mouse, real_genes("human")) == -1).all()
    assert match_genes(mouse, real_genes("mouse")).tolist() == list(range(N_GENES))


@pytest.mark.parametrize(
    ("names", "symbols", "species"),
    [
        (["920", "915", "4512"], ["CD4", "CD3D", "MT-CO1"], "human"),
        (["12504", "12500", "17708"], ["Cd4", "Cd3d", "mt-Co1"], "mouse"),
        (["Sdpr", "X2900024D24Rik", "COX1"], ["Cavin2", "Marchf1", "mt-Co1"], "mouse"),
    ],
)
def test_entrez_ids_and_former_mouse_symbols_are_known(names, symbols, species):
    found = identify(gene_table(names))
    assert found.species == species
    assert list(gene_facts(found.numbers)["symbol"]) == symbols


def test_mitochondrial_genes_are_known_by_any_name():
    names = [
        "MT.CO1",
        "ND4L",
        "CYTB",
        "MTND1",
        "ENSG00000210082",
        "MT2A",
        "MTOR",
        "COX4I1",
        "PTGS2",
    ]
    assert is_mitochondrial(gene_table(names)).tolist() == [True] * 5 + [False] * 4
    assert is_mitochondrial(gene_table(["mt:CoI", "Adh", "CG1234"])).tolist() == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("species", ["human", "mouse"])
@pytest.mark.parametrize(
    "spelling",
    [
        "{id}",
        "{id}.12_{symbol}",
        "{symbol}|{id}",
        "{symbol}-{id}",
        "{symbol} ({id})",
        "{genome}_{symbol}",
        "{genome}---{symbol}",
        "{genome}_{id}",
        "{symbol}__chr7",
        "{symbol}|NM_000616.4|Reference_end",
        "'{symbol}'",
        "gene-{symbol}",
        "gene:{id}",
        "{symbol} (920)",
        "rna_{symbol}",
        "{symbol}:chr1:100-200",
        "{id}_{symbol}_protein_coding",
    ],
)
def test_a_compound_name_is_the_gene_that_its_parts_name(tmp_path, species, spelling):
    data = study(species)
    genome = {"human": "GRCh38", "mouse": "mm10"}[species]
    names = [
        spelling.format(id=i, symbol=s, genome=genome) for s, i in data.var["gene_ids"].items()
    ]
    read = read_table(tmp_path, as_table(data, names))
    assert list(read.genes["name"]) == list(data.var_names)
    assert match_genes(read.genes, real_genes(species)).tolist() == list(range(N_GENES))
    assert read.notes.decisions["species"] == species
    assert read.notes.decisions["mitochondrial_genes"] == 13


TARGETS = ["CD3", "CD4", "CD45RA", "PD-1", "TIGIT", "HLA-DR", "CD19"]


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        *[
            ([spelling.format(target) for target in TARGETS], "antibodies and sample tags")
            for spelling in (
                "AB_{}",
                "{}_ADT",
                "{}-TotalSeqC",
                "Hu.{}",
                "{}_surface",
                "{}|AHS1|pAbO",
            )
        ],
        (
            ["CD3", "CD4.1", "CD45RA", "PD-1", "Podoplanin", "CD19", "TIGIT.1"],
            "antibodies and sample tags",
        ),
        (["CD3_UCHT1", "CD8_SK1", "0081_CD14"], "antibodies and sample tags"),
        (["HTO-A", "Hashtag2", "CMO301"], "antibodies and sample tags"),
        (["no_feature", "ambiguous", "__not_aligned", "N_unmapped"], "read counters"),
        (["nCount_RNA", "nFeature_RNA", "percent.mt", "total_counts"], "cells' metrics"),
        (["ERCC-00002", "ERCC_00003"], "spike-ins"),
    ],
)
def test_what_is_no_gene_stays_out_of_the_totals(tmp_path, names, reason):
    table = as_table(study()).drop(index=TARGETS, errors="ignore")
    genes = ["CD4", "CD19", "TIGIT", "EGFP", "tdTomato_WPRE", "SARS-CoV-2-N"]
    counted = pd.concat([pd.DataFrame(2, genes[:3], table.columns), table])
    counted = pd.concat([counted, pd.DataFrame(2, genes[3:], table.columns)])
    read = read_table(tmp_path, pd.concat([counted, pd.DataFrame(900, names, table.columns)]))
    assert read.notes.decisions["set_aside"] == {reason: names}
    assert list(read.obs["n_counts"]) == list(counted.sum())


def test_antibodies_have_no_say_in_the_scale_and_stay_as_they_are(tmp_path):
    data = study()
    counts = data.X.toarray()
    logged = np.log1p(counts * 1e4 / counts.sum(axis=1, keepdims=True))
    centred = np.random.default_rng(0).normal(size=(N_CELLS, 2)).astype(np.float32)
    features = pd.DataFrame(index=[*data.var_names, "CD3_TotalSeqB", "CD4_TotalSeqB"])
    both = anndata.AnnData(np.hstack([logged, centred]), data.obs, features)
    read = read_counts(saved(both, tmp_path / "s.h5ad"))
    np.testing.assert_array_equal(read.values, np.hstack([counts, centred]))


def test_former_symbols_that_resemble_antibodies_are_genes(tmp_path):
    table = as_table(study("mouse"))
    old = pd.DataFrame(1, ["Tcrg-V7", "Tcrg-V4", "Tcrg-C1", "Cd97"], table.columns)
    assert read_table(tmp_path, pd.concat([table, old])).genes["is_gene"].all()


def test_genes_of_a_species_outside_the_index_all_count(tmp_path):
    table = as_table(study(), [f"CG{1000 + i}" for i in range(N_GENES)])
    read = read_table(tmp_path, table)
    assert list(read.obs["n_counts"]) == list(table.sum())
    assert read.notes.decisions["species"] == "unknown"
    assert read.notes.decisions["mitochondrial_genes"] == 0


def test_a_current_study_has_the_genes_of_an_old_one(data):
    old = anndata.read_h5ad(data / "counts/pbmc3k.h5ad")
    new = anndata.read_h5ad(data / "counts/hao2021_unlabelled.h5ad", backed="r")
    expressed = old.var[np.asarray((old.X > 0).sum(axis=0)).ravel() >= 30]
    genes = pd.DataFrame({"symbol": expressed.index, "id": list(expressed["gene_ids"])})
    still_exist = gene_facts(identify(genes).numbers)["id"] != ""
    found = np.isin(genes.index, match_genes(gene_table(list(new.var_names)), genes))
    assert found[still_exist].mean() >= 0.99


def test_another_species_genes_between_two_cd_genes_are_no_antibodies(tmp_path):
    names = [f"LOC{100_000 + n}" for n in range(N_GENES)]
    names[5], names[-5] = "CD3E", "CD79A"
    assert read_table(tmp_path, as_table(study(), names), genes_in="rows").genes["is_gene"].all()


def test_a_missing_symbol_is_not_the_gene_that_was_once_named_na(tmp_path):
    data = study()
    table = as_table(data, data.var["gene_ids"])
    table.loc["__no_feature"] = 900
    table.insert(0, "symbol", [*data.var_names[:-1], "NA", "NA"])
    read = read_table(tmp_path, table)
    assert read.notes.decisions["set_aside"] == {"read counters": ["__no_feature"]}
    assert list(read.genes["name"][:-1]) == list(data.var_names)


def test_feature_types_are_found_under_any_title(tmp_path):
    data = study()
    data.var["Type"] = ["Gene Expression"] * (N_GENES - 20) + ["Antibody Capture"] * 20
    assert read_counts(saved(data, tmp_path / "s.h5ad")).genes["is_gene"].sum() == N_GENES - 20
