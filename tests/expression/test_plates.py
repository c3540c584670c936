"""Wells of 96- and 384-site chips and plates, and cells counted by eye."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsight
from benchmarks import plates
from cellsight import InputError
from cellsight.core.chip.layouts import WELLS_96
from cellsight.core.notes import Notes
from cellsight.expression.chips.wells import ids_by_well, place_wells
from tests.samples import QUICK

WELLS = [WELLS_96.site_name(row + 1, col + 1) for row, col in np.ndindex(WELLS_96.shape)]


def placed(names, **columns):
    cells = pd.DataFrame({"cell_id": names, "row": np.nan, "col": np.nan, "plate_id": ""})
    return place_wells(cells, pd.DataFrame(columns, cells.index), Notes())


@pytest.mark.parametrize(
    ("names", "columns", "plate"),
    [
        (["A01", "B12", "H03"], {}, ""),
        (["a1", "b12", "h3"], {}, ""),
        (["1772067055_A01", "1772067055_B12", "1772067055_H03"], {}, "1772067055"),
        (["NA19098.r1.A01", "NA19098.r1.B12", "NA19098.r1.H03"], {}, "NA19098.r1"),
        (["P1-A1", "P1-B12", "P1-H3"], {}, "P1"),
        (["A01_P1", "B12_P1", "H03_P1"], {}, "P1"),
        (["A1.B001717.3", "B12.B001717.3", "H3.B001717.3"], {}, "B001717.3"),
        (["x", "y", "z"], {"Well": ["A1", "B12", "H3"], "Chip": [7.0] * 3}, "7"),
        (["x_A1", "y_B12", "z_H3"], {"plate": pd.Categorical(["p"] * 3)}, "p"),
    ],
)
def test_wells_are_read_from_names_or_columns(names, columns, plate):
    cells = placed(names, **columns)
    assert cells[["row", "col"]].to_numpy().tolist() == [[1, 1], [2, 12], [8, 3]]
    assert set(cells["plate_id"]) == {plate}


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        (["C1", "C2", "C3", "C4"], {}),
        (["AAACCTG_A1", "AAACGGG_A1", "AAAGATG_B1", "AAAGCAA_B1"], {}),
        (["A1_B2_C3", "A1_B2_D4", "A1_B2_E5"], {}),
        (["AAACCTG", "AAACGGG", "AAAGATG", "AAAGCAA"], {"well": ["A1", "A1", "B1", "C1"]}),
        (["Q1", "R2", "A25", "B0"], {}),
    ],
)
def test_what_only_looks_like_wells_is_left_alone(names, columns):
    assert placed(names, **columns)["row"].isna().all()


def test_a_labs_table_finds_its_ids_by_plate_and_well():
    names = pd.Series([f"{chip}_{well}" for chip in "xy" for well in ("A01", "B02", "C10")])
    table = pd.DataFrame({"chip": ["y"] * 4, "well": ["C10", "B2", "A1", "H12"]})
    assert list(ids_by_well(table, "chip", names)) == ["y_C10", "y_B02", "y_A01", "y H12"]
    # Without a plate's name, the wells could be those of either plate.
    assert ids_by_well(table[["well"]], "well", names) is None
    assert list(ids_by_well(table[["well"]], "well", names[:3]))[:2] == ["x_C10", "x_B02"]


def write_plates(path, depths):
    """Counts whose wells have about these totals, by name."""
    rng = np.random.default_rng(0)
    profile = rng.dirichlet(np.full(3000, 0.3))
    totals = np.array(list(depths.values())) * rng.lognormal(0, 0.15, len(depths))
    counts = sparse.csr_matrix(rng.poisson(totals[:, None] * profile))
    genes = pd.DataFrame(index=[f"GENE{i}" for i in range(len(profile))])
    anndata.AnnData(counts, pd.DataFrame(index=list(depths)), genes).write_h5ad(path)
    return path


def test_each_plate_is_scored_against_itself(tmp_path):
    depths = {f"deep_{well}": 20_000 for well in WELLS}
    depths |= {f"shallow_{well}": 2_000 for well in WELLS[::10]}
    depths |= {"deep_B02": 2_000, "deep_C03": 70_000, "shallow_A01": 40, "lone_H12": 5_000}
    counts = write_plates(tmp_path / "plates.h5ad", depths)
    result = cellsight.run(out=tmp_path / "out", counts=counts, umis=True, **QUICK)
    cells = result.cells().set_index("cell_id")
    assert cells["needs_review"].dropna().to_dict() == {
        "deep_B02": "library looks empty",
        "deep_C03": "library looks like two cells",
        "shallow_A01": "library looks empty",
    }
    assert cells.loc["deep_C03", ["plate_id", "row", "col", "qc"]].tolist() == [
        "deep",
        3,
        3,
        "pass",
    ]
    by_plate = result.record["decisions"]["quality"]["plates"]
    assert {p["plate"]: (p["layout"], p["empty_sites"], p["doublets"]) for p in by_plate} == {
        "deep": ("96 wells", "assessed", "assessed"),
        "shallow": ("96 wells", "assessed", "cannot assess: fewer than 30 sites or wells"),
        "lone": (
            "96 wells",
            "cannot assess: fewer than 3 sites or wells",
            "cannot assess: fewer than 30 sites or wells",
        ),
    }


def test_a_full_library_is_flagged_where_only_the_empty_wells_were_counted(tmp_path):
    counts = write_plates(tmp_path / "plate.h5ad", dict.fromkeys(WELLS[:24], 5000) | {"A02": 30})
    (tmp_path / "seen.csv").write_text("well,cells_seen\nA01,0\nA02,0\nA03,\n")
    result = cellsight.run(
        out=tmp_path / "o", counts=counts, metadata=tmp_path / "seen.csv", **QUICK
    )
    reasons = result.cells().set_index("cell_id")["needs_review"].dropna()
    assert reasons.to_dict() == {"A01": "Missing with a full library"}


@pytest.fixture
def counted(tmp_path):
    """One plate's counts, and the cells in each of its wells, shape (8, 12)."""
    n_cells = np.random.default_rng(1).choice(3, WELLS_96.shape, p=[0.2, 0.7, 0.1])
    depths = dict(zip(WELLS, np.maximum(n_cells.ravel() * 10_000, 300), strict=True))
    return write_plates(tmp_path / "plate.h5ad", depths), n_cells


def run_with_cells_seen(counts, cells_seen, tmp_path):
    # Labs leave out the zero that the libraries' names have.
    wells = [well[0] + str(int(well[1:])) for well in WELLS]
    table = pd.DataFrame({"Well": wells, "Cells seen": cells_seen})
    table.to_csv(tmp_path / "seen.csv", index=False)
    options = {"counts": counts, "metadata": tmp_path / "seen.csv", "umis": True}
    return cellsight.run(out=tmp_path / "out", **options, **QUICK)


def test_cells_seen_are_the_pictures_evidence(counted, tmp_path):
    counts, n_cells = counted
    seen = n_cells.ravel().astype(object)
    overlooked, uncounted = np.flatnonzero(seen == 1)[:2]
    seen[overlooked], seen[uncounted], seen[seen == 2] = 0, "", "2+"
    result = run_with_cells_seen(counts, seen, tmp_path)
    cells = result.cells()
    expected = np.array(["Missing", "Singlet", "Doublet"])[n_cells.ravel()]
    assert list(cells["occupancy"]) == list(expected)
    assert list(cells["qc"] == "pass") == list(expected == "Singlet")
    assert cells.loc[overlooked, "needs_review"] == "Missing with a full library"
    assert cells.loc[overlooked, "review_priority"] > cells["review_priority"].median()
    (plate,) = result.record["decisions"]["quality"]["plates"]
    assert (plate["evidence"], plate["chip_check"]) == ("cells_seen", "agrees")


def test_a_table_of_cells_seen_that_is_upside_down_excludes_nothing(counted, tmp_path):
    counts, n_cells = counted
    result = run_with_cells_seen(counts, n_cells[::-1].ravel(), tmp_path)
    assert any(
        "cells_seen looks flipped top to bottom" in text for text in result.record["warnings"]
    )
    assert (result.cells()["qc"][n_cells.ravel() == 1] == "pass").all()


def test_cells_seen_in_words_are_refused(counted, tmp_path):
    with pytest.raises(InputError, match=r"no number of cells \(.*debris"):
        run_with_cells_seen(counted[0], ["1"] * 95 + ["debris"], tmp_path)


def test_cells_seen_count_where_the_wells_are_unknown(tmp_path):
    counts = write_plates(tmp_path / "c.h5ad", {f"GSM{i}": 9_000 for i in range(10)})
    (tmp_path / "seen.csv").write_text("id,cells_seen\nGSM0,2\nGSM1,1\n")
    result = cellsight.run(
        out=tmp_path / "out", counts=counts, metadata=tmp_path / "seen.csv", **QUICK
    )
    assert list(result.cells()["qc"][:3]) == ["doublet", "pass", "pass"]


def test_thinned_wells_of_real_chips_are_flagged(data, tmp_path):
    cells, summaries = plates.run_spoilt_joost(data, tmp_path, seed=0)
    assert cells.loc[cells["truth"] == "thinned", "needs_review"].notna().mean() >= 0.9
    assert cells.loc[cells["truth"] == "untouched", "needs_review"].notna().mean() < 0.1
    assert len(summaries) == 34
