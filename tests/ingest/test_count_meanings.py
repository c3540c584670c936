"""Files whose rows, columns or values are not plainly cells, genes and counts."""

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr

from cellsight import InputError
from tests.count_files import N_GENES, as_table, study, write_lines, write_trio
from tests.samples import read_counts

BANNER = "%%MatrixMarket matrix coordinate integer general"


def test_starsolos_counts_with_introns_are_preferred_and_recorded(tmp_path):
    for depth, kind in enumerate(("Gene", "GeneFull", "SJ"), 1):
        write_trio(tmp_path / "Solo.out" / kind / "filtered", study(depth=depth))
    read = read_counts(tmp_path / "Solo.out")
    np.testing.assert_array_equal(read.values, study(depth=2).X.toarray())
    assert read.notes.decisions["file"] == "Solo.out/GeneFull/filtered/matrix.mtx"


def test_several_values_in_a_line_are_refused(tmp_path):
    write_trio(tmp_path, study())
    write_lines(tmp_path / "matrix.mtx", [BANNER, f"{N_GENES} 60 1", "1 1 0 4 1"])
    with pytest.raises(InputError, match="3 values in each line"):
        read_counts(tmp_path)


def test_indices_may_have_exponents(tmp_path):
    write_trio(tmp_path, study())
    write_lines(tmp_path / "matrix.mtx", [BANNER, "4e+02 60 2", "1e+02 1.2e+01 3", "2 1 1e+05"])
    values = read_counts(tmp_path).values
    assert (values[11, 99], values[0, 1], values.sum()) == (3, 1e5, 100_003)


@pytest.mark.parametrize("titles", [["expected_count", "TPM", "FPKM"], ["TPM", "NumReads"]])
def test_one_cells_measures_are_not_taken_for_cells(tmp_path, titles):
    as_table(study(n_cells=len(titles))).set_axis(titles, axis=1).to_csv(tmp_path / "A01.csv")
    with pytest.raises(InputError, match="measure one cell in several ways"):
        read_counts(tmp_path / "A01.csv")


@pytest.mark.parametrize(("title", "prefix"), [("name", "ENST000003"), ("tx", "isoform")])
def test_transcripts_add_up_to_their_genes(tmp_path, title, prefix):
    data = study()
    genes = as_table(data, data.var["gene_ids"])
    table = pd.concat([genes // 2, genes - genes // 2]).rename_axis("gene_id").reset_index()
    table.insert(0, title, [f"{prefix}{number:05}" for number in range(len(table))])
    table.to_csv(tmp_path / "s.tsv", sep="\t", index=False)
    read = read_counts(tmp_path / "s.tsv")
    np.testing.assert_array_equal(read.values, data.X.toarray())
    assert list(read.genes["name"]) == list(data.var_names)


def test_cosmx_names_a_cell_by_two_numbers_and_has_control_probes(tmp_path):
    data = study()
    table = as_table(data).T.assign(NegPrb1=3, Negative2=1, SystemControl3=2)
    table.insert(0, "cell_ID", np.arange(60) % 30)
    table.insert(0, "fov", 1 + np.arange(60) // 30)
    table.to_csv(tmp_path / "s.csv", index=False)
    cells = read_counts(tmp_path / "s.csv").obs
    assert list(cells["cell_id"]) == [f"{fov}_{cell}" for fov in (1, 2) for cell in range(1, 30)]
    assert list(cells["n_counts"]) == list(np.delete(data.X.sum(axis=1).A1, [0, 30]))


@pytest.mark.filterwarnings("ignore")
def test_a_spatialdata_is_read_as_its_one_table(tmp_path):
    tables = zarr.open_group(tmp_path / "s.zarr", mode="w", zarr_format=2).create_group("tables")
    anndata.io.write_elem(tables, "cells", study())
    np.testing.assert_array_equal(read_counts(tmp_path / "s.zarr").values, study().X.toarray())
    anndata.io.write_elem(tables, "bins", study())
    with pytest.raises(InputError, match=r"s\.zarr/tables/bins, s\.zarr/tables/cells"):
        read_counts(tmp_path / "s.zarr")
