"""Seurat objects, SingleCellExperiments and bare matrices, as r_files/make.R saved them."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest

from cellsight import InputError
from cellsight.ingest.counts import r_parsing
from tests.count_files import stored_counts
from tests.samples import read_counts

FILES = Path(__file__).parent / "r_files"
GENES = "CD3E CD4 CD8A MS4A1 CD79A LYZ CST3 NKG7 GNLY PPBP ACTB MT-CO1".split()  # noqa: SIM905
CELLS = [4 * first + 4 * second + "-1" for first, second in ("AC", "AG", "AT", "CG", "CT", "GT")]
COUNTS = np.outer(np.arange(2, 8), np.arange(1, 13)) % 5


@pytest.mark.parametrize("file", ["sparse", "triplets", "cells_in_rows", "data_frame"])
def test_a_bare_matrix_reads_as_its_counts(file):
    table = read_counts(FILES / f"{file}.rds").table
    np.testing.assert_array_equal(table, COUNTS)
    assert (list(table.index), list(table.columns)) == (CELLS, GENES)


@pytest.mark.parametrize("file", ["seurat4", "seurat5", "experiment"])
def test_an_object_gives_its_counts_tags_columns_and_map(file, tmp_path):
    counts = stored_counts(FILES / f"{file}.rds", tmp_path)
    tags = np.arange(1, 13).reshape(6, 2)
    np.testing.assert_array_equal(counts.shard(0).toarray(), np.hstack([COUNTS, tags]))
    assert list(counts.obs["cell_id"]) == CELLS
    assert list(counts.obs["n_counts"]) == list(COUNTS.sum(axis=1))
    assert list(counts.genes["name"]) == [*GENES, "Tag1", "Tag2"]
    assert list(counts.genes["feature_type"][-2:]) == ["HTO", "HTO"]
    assert list(counts.attributes["donor"]) == ["Zoë", "b", "Zoë", "b", "", "b"]
    np.testing.assert_array_equal(counts.attributes["age"], [30, 41, 30, 41, np.nan, 41])
    embedding = counts.obsm["X_umap"]
    np.testing.assert_array_equal(embedding, np.arange(1, 13).reshape(2, 6).T / 2)


def test_another_assay_is_read_only_when_it_is_named():
    values = read_counts(FILES / "seurat4.rds", layer="SCT").values
    np.testing.assert_array_equal(values[:, :12], 2 * COUNTS)
    with pytest.raises(InputError, match="Choose from X, RNA, SCT"):
        read_counts(FILES / "seurat4.rds", layer="spliced")


def test_other_objects_and_damaged_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds an R object of the class list"):
        read_counts(FILES / "list.rds")
    whole = (FILES / "cells_in_rows.rds").read_bytes()
    for length in range(1, len(whole), 97):
        (tmp_path / "cut.rds").write_bytes(whole[:length])
        with pytest.raises(InputError, match="copied whole"):
            read_counts(tmp_path / "cut.rds")


def test_a_compressed_file_that_is_cut_short_or_changed_is_refused(tmp_path):
    whole = (FILES / "sparse.rds").read_bytes()
    wrong_checksum = whole[:-8] + bytes(4) + whole[-4:]
    for damaged in (whole[:-1], whole[: len(whole) // 2], wrong_checksum):
        (tmp_path / "damaged.rds").write_bytes(damaged)
        with pytest.raises(InputError, match="copied whole"):
            read_counts(tmp_path / "damaged.rds")


def test_a_vector_is_read_across_blocks(monkeypatch):
    monkeypatch.setattr(r_parsing, "_BLOCK_BYTES", 40)
    np.testing.assert_array_equal(read_counts(FILES / "sparse.rds").table, COUNTS)


def test_a_vector_past_the_limit_is_refused_by_its_stated_length(tmp_path):
    versions, doubles = (2, 0x40202, 0x20300), 14
    (tmp_path / "vast.rds").write_bytes(b"X\n" + struct.pack(">5i", *versions, doubles, 2**31 - 1))
    with pytest.raises(InputError, match="bytes unpacked"):
        read_counts(tmp_path / "vast.rds")


def test_a_workspace_under_the_name_of_an_object_says_how_to_save_it(tmp_path):
    workspace = b"RDX3\n" + (FILES / "cells_in_rows.rds").read_bytes()
    (tmp_path / "saved.rds").write_bytes(gzip.compress(workspace))
    with pytest.raises(InputError, match=r"saved by save\(\)"):
        read_counts(tmp_path / "saved.rds")
