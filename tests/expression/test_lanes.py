"""Lanes, the samples in them, and the metadata that names both."""

import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight.core.errors import InputError
from cellsight.core.notes import Notes
from cellsight.expression.droplets.lane_scores import expected_rate
from cellsight.expression.metadata import read_metadata
from tests.expression.hashed_lanes import barcodes
from tests.samples import saved
from tests.simulated_studies import droplets, mixture

HALVES = ["a"] * 120 + ["b"] * 120


def run(folder, cell_ids=None, sizes=1, columns=None, **options):
    cells = droplets(mixture(240), sizes=sizes, **(columns or {}))
    cells.obs_names = cell_ids or barcodes(240)
    counts = saved(cells, folder / "s.h5ad")
    result = cellsight.run(out=folder / "out", counts=counts, annotator="none", **options)
    return result.cells(), result.record["decisions"]["quality"]


@pytest.mark.parametrize("title", ["sample", "orig.ident", "sample_id"])
def test_a_column_of_samples_parts_the_limits_and_not_the_lane(tmp_path, title):
    cells, quality = run(tmp_path, columns={title: HALVES}, analysis=False)
    assert list(cells["sample"]) == HALVES
    assert set(cells["lane"]) == {"s"}
    assert list(quality["qc_limits"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "lanes"),
    [({}, ["s"]), ({"lane_key": "sample"}, ["a", "b"]), ({"batch_key": "sample"}, ["a", "b"])],
)
def test_doublets_are_fitted_by_lane(tmp_path, options, lanes):
    _, quality = run(tmp_path, columns={"sample": HALVES}, **options)
    assert list(quality["doublet_rates"]) == lanes


def test_an_aggregates_wells_have_their_own_limits(tmp_path):
    cell_ids = barcodes(180) + barcodes(60, seed=1, suffix="-2")
    cells, quality = run(tmp_path, cell_ids, np.repeat([1, 0.08], [180, 60]), analysis=False)
    assert list(cells["lane"]) == ["s-1"] * 180 + ["s-2"] * 60
    assert list(quality["qc_limits"]) == ["s / s-1", "s / s-2"]
    assert set(cells["qc"]) == {"pass"}


def test_the_expected_rate_is_the_chemistrys():
    assert expected_rate(10_000, None) == pytest.approx(0.08)
    assert expected_rate(10_000, 0.004) == pytest.approx(0.04)


OURS, THEIRS = barcodes(50), barcodes(48, seed=1) + barcodes(50)[:2]


def donors(folder, table, cell_ids=OURS, samples="s1"):
    pd.DataFrame(table).to_csv(folder / "m.csv", index=False)
    cells = pd.DataFrame({"cell_id": cell_ids, "sample": samples, "lane": "s1"}, dtype=object)
    return list(read_metadata("m.csv", folder / "m.csv", cells, Notes())["donor"])


@pytest.mark.parametrize("title", ["sample", "lane", "orig.ident"])
@pytest.mark.parametrize("prefix", ["", "x_"])
def test_a_whole_studys_table_is_joined_on_sample_and_barcode(tmp_path, title, prefix):
    cell_ids = [prefix + barcode for barcode in THEIRS + OURS[1:]]
    table = {title: ["s2"] * 50 + ["s1"] * 49, "barcode": cell_ids}
    assert donors(tmp_path, table | {"donor": ["d2"] * 50 + ["d1"] * 49}) == ["", *["d1"] * 49]


def test_a_merged_files_cells_are_found_by_their_samples_bare_barcodes(tmp_path):
    samples = ["s1"] * 50 + ["s2"] * 50
    merged = [f"{sample}_{cell}" for sample, cell in zip(samples, OURS + THEIRS, strict=True)]
    table = {"sample": samples, "barcode": OURS + THEIRS, "donor": samples}
    assert donors(tmp_path, table, merged, samples) == samples


def test_a_pools_table_is_joined_on_barcodes_though_a_sample_has_the_runs_name(tmp_path):
    table = {"barcode": OURS + THEIRS[:9], "sample": ["s1"] * 30 + ["s2"] * 29, "donor": "d"}
    assert donors(tmp_path, table) == ["d"] * 50


@pytest.mark.parametrize("suffix", ["-1", "", "-3"])
def test_a_match_by_chance_is_refused_and_a_subset_is_not(tmp_path, suffix):
    def respelt(cell_ids):
        return {"barcode": [cell[:-2] + suffix for cell in cell_ids], "donor": "d"}

    with pytest.raises(
        InputError, match="only 2 of the 50 barcodes, which is no better than chance"
    ):
        donors(tmp_path, respelt(THEIRS))
    assert donors(tmp_path, respelt(OURS[:2])) == ["d"] * 2 + [""] * 48
