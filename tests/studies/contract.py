"""What holds for a study in both modes. A `mode` fixture says how each mode does things."""

import json

import pytest

from cellsight import InputError
from tests.reviews import cells_in, types_table
from tests.samples import saved
from tests.simulated_studies import droplets, mixture

N_CELLS = 45


def write_sheet(folder):
    """Two samples of two conditions, with a column whose name no HDF5 file can hold."""
    rows = ["sample,counts,group,condition,dose mg/kg"]
    for seed, name in enumerate(["ctrl", "stim"]):
        saved(droplets(mixture(N_CELLS), seed), folder / f"{name}.h5ad")
        rows.append(f"{name},{name}.h5ad,pair,{name},{seed}")
    (folder / "sheet.csv").write_text("\n".join(rows))
    return folder / "sheet.csv"


def n_passing(cells):
    return (cells["qc"] == "pass").sum()


def record_in(folder):
    return json.loads((folder / "run.json").read_text())


class StudyContract:
    @pytest.fixture
    def table(self, mode, tmp_path):
        """A review that renames one passing cell of ctrl, as an edited copy of its cells.csv."""
        cells = cells_in(mode.results("ctrl"))
        cells.loc[cells["qc"].eq("pass").idxmax(), "cell_type"] = "Plasma"
        cells.to_csv(tmp_path / "types.csv")
        return tmp_path / "types.csv"

    def types(self, mode, name):
        return set(cells_in(mode.results(name))["cell_type"])

    def test_a_request_that_fails_leaves_the_results_and_nothing_of_itself(self, mode, table):
        mode.review("ctrl", table)
        before = (mode.results("ctrl") / "cells.csv").read_bytes()
        with pytest.raises(InputError, match="--batch-key"):
            mode.extend("ctrl", batch_key="nothing", min_genes=900)
        assert (mode.results("ctrl") / "cells.csv").read_bytes() == before
        assert (mode.results("ctrl") / "reviews.json").exists()
        assert "Plasma" in self.types(mode, "group-pair")

        mode.extend("ctrl", max_genes=5000)
        settings = record_in(mode.results("ctrl"))["settings"]
        assert (settings["batch_key"], settings["min_genes"]) == ("", None)
        assert "Plasma" in self.types(mode, "ctrl")

    def test_a_cancelled_review_stays_away_until_it_is_asked_for_again(self, mode, table):
        mode.cancelled_review("ctrl", table)
        assert "Plasma" not in self.types(mode, "ctrl") | self.types(mode, "group-pair")
        mode.take_up("ctrl", table)
        assert "Plasma" in self.types(mode, "group-pair")

        other = types_table(table, {cells_in(mode.results("ctrl")).index[-1]: "Mast"})
        mode.cancelled_review("ctrl", other)
        mode.extend("ctrl", max_genes=5000)
        assert "Mast" not in (mode.results("ctrl") / "reviews.json").read_text()

    def test_a_study_follows_a_member_that_is_extended(self, mode):
        before = cells_in(mode.results("ctrl"))
        mode.extend("ctrl", min_genes=int(before["n_genes"].astype(int).median()))
        members = [cells_in(mode.results(name)) for name in ("ctrl", "stim")]
        assert n_passing(members[0]) < 0.6 * n_passing(before)
        study = mode.results("group-pair")
        assert n_passing(cells_in(study)) == sum(map(n_passing, members))
        assert (study / "composition.csv").exists()

    def test_a_study_says_that_it_is_stale_until_it_is_refreshed(self, mode, table):
        mode.review_without_refresh("ctrl", table)
        study = mode.results("group-pair")
        assert "Plasma" in self.types(mode, "ctrl")
        assert record_in(study)["status"] == "stale"
        for page in (study / "report.html", study.parent / "index.html"):
            assert "This study is stale: its results predate those of ctrl" in page.read_text()

        mode.take_up("group-pair", table)
        assert "Plasma" in self.types(mode, "group-pair")
        assert record_in(study)["status"] == "complete"
        assert "is stale" not in (study.parent / "index.html").read_text()
