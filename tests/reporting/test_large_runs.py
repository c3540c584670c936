"""What a report keeps of a run that is too large to embed whole."""

import json

import numpy as np
import pandas as pd
import pytest

from cellsight.core.type_tree import reference_tree
from cellsight.reporting.page import payload
from cellsight.reporting.page.census import take_census
from cellsight.reporting.page.gene_levels import GeneLevels
from cellsight.reporting.page.listing import Listing, choose_rows
from cellsight.reporting.page.type_colours import type_colour
from cellsight.runs.columns import with_blanks

N_CELLS = 30_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {
        "cell_id": [f"cell{i}" for i in range(N_CELLS)],
        "qc": "pass",
        "cell_type": rng.choice(["B", "NK", "T"], N_CELLS),
        "cluster": rng.integers(12, size=N_CELLS).astype(str),
        "occupancy_confidence": rng.random(N_CELLS),
    }
    return with_blanks(pd.DataFrame(columns))


def test_the_listed_rows_have_the_doubtful_and_the_rare_and_no_empty_droplets(table):
    table = table.copy()
    table.loc[:2999, "needs_review"] = "possible doublet"
    table.loc[5000:5004, "cell_type"] = "pDC"
    table.loc[10_000:19_999, ["qc", "cell_type", "cluster"]] = ["empty_droplet", "", ""]
    listed = table.iloc[choose_rows(table, 4000)]
    assert listed.index.nunique() == 4000
    assert set(table[:3000].nsmallest(2000, "occupancy_confidence").index) <= set(listed.index)
    assert (listed["cell_type"] == "pDC").sum() == 5
    assert set(listed["qc"]) == {"pass"}
    assert len(choose_rows(table, N_CELLS)) == N_CELLS


@pytest.mark.parametrize(
    ("room", "has_all_places", "is_whole"),
    [(400_000, True, True), (150_000, False, True), (60_000, False, False)],
)
def test_the_data_is_cut_down_to_its_room(table, monkeypatch, room, has_all_places, is_whole):
    rng = np.random.default_rng(0)
    positions = choose_rows(table, 2000)
    levels = rng.integers(90, size=(300, 2000), dtype=np.uint8)
    genes = GeneLevels([f"gene{i}" for i in range(300)], levels)
    listing = Listing(positions, table.iloc[positions], pd.DataFrame(index=positions), None, genes)
    census = take_census(table, rng.normal(size=(N_CELLS, 2)))
    monkeypatch.setattr(payload, "MOST_BYTES", room)
    packed = payload.pack_payload({"plates": []}, {}, census, listing)
    assert room / 2 < len(json.dumps(packed.content)) < room + 1000
    kept = packed.content["census"]
    assert (kept["hasAllPlaces"], kept["isWhole"]) == (has_all_places, is_whole)


def test_a_type_s_colour_is_its_own_and_follows_its_lineage():
    colours = [type_colour(name, "") for name in reference_tree().names]
    assert len(set(colours)) == len(colours)
    red, green, blue = bytes.fromhex(type_colour("Tfh (ours)", "CL:0002038").removeprefix("#"))
    assert red < min(green, blue), "a CD4 T cell is a shade of blue"
    assert type_colour("Tfh (ours)", "") is None
