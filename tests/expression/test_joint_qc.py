"""Doublets and empty sites from expression, alone and with the picture."""

import cv2
import numpy as np
import pandas as pd
import pytest

import cellsight
from benchmarks import qc
from cellsight.core.chip.sites import CALLS
from cellsight.core.digests import file_digest
from cellsight.core.notes import Notes
from cellsight.expression.c1_scores import c1_scores
from cellsight.expression.chips.chip_check import MIX_UPS, check_chip
from cellsight.expression.chips.verdicts import chip_verdicts
from cellsight.expression.joining import join_sites
from cellsight.expression.reviewed import with_calls
from cellsight.runs.artifacts.sites import PICTURE_ODDS
from cellsight.runs.reviews import Decision, Seen
from tests.reviews import AT, call_file, cells_in
from tests.samples import QUICK


@pytest.mark.parametrize("study", ["tung2017", "sarkar2019"])
def test_on_real_wells_the_score_matches_pooled_totals_and_the_joint_verdict_beats_each_source(
    data, study
):
    wells = qc.read_wells(data)[study]
    found = qc.expression_aurocs(wells, "molecules")
    assert found["multiple"] >= found["multiple, pooled totals"] - 0.02
    assert found["empty"] >= found["empty, pooled totals"] - 0.02
    f1 = qc.joint_f1(wells, seed=0)
    assert f1["joint"] > max(f1["picture"], f1["expression"])


@pytest.mark.parametrize(
    ("n", "spread", "umis", "why"),
    [
        (20, 0.3, True, "fewer than"),
        (90, 0.3, False, "without UMIs"),
        (90, 1.5, True, "vary too much"),
    ],
)
def test_c1_doublets_cannot_always_be_assessed(n, spread, umis, why):
    scores = c1_scores(
        pd.DataFrame({"n_counts": np.random.default_rng(0).lognormal(10, spread, n)}), umis=umis
    )
    assert scores["doublet_score"].isna().all()
    assert why in scores["cannot_assess"][0]


def simulated_sites(seed, move):
    rng = np.random.default_rng(seed)
    missing = (rng.random((40, 20)) < 0.2).astype(float)
    n_counts = rng.lognormal(10 - 2.5 * missing, 0.6)
    seen = np.where(rng.random((40, 20)) < 0.05, 1 - missing, missing)
    rows, columns = np.indices((40, 20)) + 1
    calls = pd.Series(seen.ravel()).map({1: "Missing", 0: "Singlet"})
    return pd.DataFrame(
        {
            "row": rows.ravel(),
            "col": columns.ravel(),
            "image_call": calls,
            "n_counts": move(n_counts).ravel(),
        }
    )


def test_each_mix_up_is_named_and_a_right_chip_is_left_alone():
    assert {check_chip(simulated_sites(seed, np.array)).mix_up for seed in range(20)} == {""}
    assert (
        check_chip(simulated_sites(0, np.random.default_rng(1).permutation)).mix_up
        == "of another chip"
    )
    # The picture is shifted up against the counts where the counts are shifted down against it.
    for name, move in MIX_UPS.items():
        assert check_chip(simulated_sites(0, move)).mix_up == name


def test_a_contradicted_picture_excludes_no_cell(chip, tmp_path):
    cv2.imwrite(tmp_path / "mirrored.png", cv2.imread(chip.image, 0)[:, ::-1])
    result = cellsight.run(
        out=tmp_path / "out", **chip.options | {"image": tmp_path / "mirrored.png"}, **QUICK
    )
    assert "The picture looks flipped left to right" in result.record["warnings"][0]
    cells = result.cells().merge(pd.read_csv(chip.truth))
    assert (cells["qc"][cells["true_occupancy"] == "Singlet"] == "pass").all()
    assert (cells["image_call"] == "Missing").sum() > 5


def test_conflicts_ask_for_review_and_expression_alone_excludes_nothing(chip, pbmc, tmp_path):
    table, truth = (
        pd.read_csv(chip.counts, index_col=0),
        pd.read_csv(chip.truth, index_col=0)["true_occupancy"],
    )
    full = truth.index[truth == "Missing"][0]
    none, large, *mixed = truth.index[truth == "Singlet"][:10]
    bs, monocytes = (
        pbmc.X[(pbmc.obs["label"] == kind).to_numpy()][:8].toarray().astype(int)
        for kind in ("CD19+ B", "CD14+ Monocyte")
    )
    # As small as one cell, so that only their markers give them away, which they do for about half.
    table.loc[mixed] = np.random.default_rng(0).binomial(bs + monocytes, 0.5)
    table.loc[full], table.loc[none], table.loc[large] = bs[1], 0, 5 * bs[1]
    table.to_csv(tmp_path / "s.csv")
    options = chip.options | {"counts": tmp_path / "s.csv", "annotator": "pbmc"} | QUICK
    cells = cellsight.run(out=tmp_path / "a", **options).cells().set_index("cell_id")
    assert "Missing with a full library" in cells.loc[full, "needs_review"]
    assert cells.loc[full, "image_call"] == "Missing"
    assert "a cell with no library" in cells.loc[none, "needs_review"]
    is_flagged = cells["needs_review"].str.contains("two types' markers", na=False)
    assert is_flagged[mixed].sum() >= 3
    assert is_flagged.drop(mixed).sum() <= 3
    alone = (
        cellsight.run(out=tmp_path / "b", **options | {"image": None}).cells().set_index("cell_id")
    )
    assert alone.loc[large, ["needs_review", "qc"]].tolist() == [
        "library looks like two cells",
        "pass",
    ]


def test_on_a_few_sites_a_plain_conflict_is_still_flagged():
    calls = ["Singlet"] * 6 + ["Missing"] * 2
    n_counts = [47_000, 41_000, 52_000, 45_000, 38_000, 1_200, 900, 44_000]
    libraries = pd.DataFrame({"row": np.arange(1.0, 9), "col": 1.0, "n_counts": n_counts})
    libraries["cell_id"] = [f"COL01_ROW{row:02d}" for row in range(1, 9)]
    odds = {
        name: np.equal(calls, call) * 1.0 for name, call in zip(PICTURE_ODDS, CALLS, strict=True)
    }
    sites = libraries[["cell_id", "row", "col"]].assign(image_call=calls, **odds)
    libraries = libraries.assign(n_genes=np.sqrt(n_counts) * 18, pct_mito=2.0, is_empty=False)
    verdicts = chip_verdicts(
        join_sites(sites, libraries, Notes()).assign(sample="s"), Notes(), umis=True
    )
    flagged = {reason: list(np.flatnonzero(rows)) for reason, rows in verdicts.doubts.items()}
    assert flagged == {"a cell with no library": [5], "Missing with a full library": [7]}
    assert list(verdicts.occupancy[:7]) == ["Singlet"] * 5 + ["Missing"] * 2
    assert verdicts.confidence[:5].min() > 0.9 > verdicts.confidence[[5, 7]].max()


def reviewed(call, seen, *, subject="picture", two_types=(), **evidence):
    """The first of 40 like sites, after a decision on it. ``evidence`` is what it shows now."""
    site = {"image_call": "Singlet", "occupancy": "Singlet", "n_counts": 40_000.0}
    site |= {"doublet_score": 0.1, "needs_review": "", "qc": "pass", "reviewed_by": ""}
    site |= {"plate_id": "", "is_empty": False, "counted_by_eye": False}
    cells = pd.DataFrame([site | evidence] + [site] * 39)
    cells = cells.assign(cell_id=cells.index.astype(str), matrix_row=cells.index)
    decision = Decision(subject=subject, cell_id="0", call=call, seen=seen, reviewer="Ada", at=AT)
    return with_calls(cells, {"0": decision}, "picture", two_types).iloc[0]


PICTURE_ALONE = Seen(image_call="Singlet")


@pytest.mark.parametrize("seen", [PICTURE_ALONE, Seen(n_counts=9, image_call="Singlet"), None])
@pytest.mark.parametrize(
    ("call", "evidence", "why"),
    [
        ("Missing", {}, "Missing with a full library"),
        ("Singlet", {"n_counts": 900.0}, "library looks empty"),
        ("Singlet", {"doublet_score": 0.9}, "library looks like two cells"),
        ("Singlet", {"two_types": [0]}, "two types' markers"),
        ("Doublet", {"needs_review": "picture contradicts counts"}, "picture contradicts counts"),
        ("Unreadable", {}, "only the counts show this site"),
        ("Singlet", {}, ""),
        ("Doublet", {}, ""),
        ("Missing", {"n_counts": 900.0}, ""),
    ],
)
def test_a_call_stands_and_counts_that_its_reviewer_never_saw_requeue_it(call, evidence, why, seen):
    site = reviewed(call, seen, **evidence)
    assert (site["occupancy"], site["model_occupancy"]) == (call, "Singlet")
    assert site["needs_review"] == (why and f"reviewed without the counts;{why}")
    assert (site["review_priority"] > 0) == (site["occupancy_confidence"] != 1) == bool(why)
    with_counts = Seen(n_counts=site["n_counts"], image_call="Singlet")
    assert reviewed(call, with_counts, **evidence)["needs_review"] == ""


def test_a_later_picture_or_count_by_eye_requeues_a_call_and_a_later_detector_does_not():
    counts_alone, both = Seen(n_counts=40_000), Seen(n_counts=40_000, image_call="Singlet")
    why = "reviewed without the picture;perhaps two cells"
    for seen in (counts_alone, None):
        assert reviewed("Singlet", seen, subject="counts", image_call="Doublet").needs_review == why
        assert reviewed("Singlet", seen, subject="counts").needs_review == ""
    assert reviewed("Singlet", both, image_call="Doublet", counted_by_eye=True).needs_review == why
    assert reviewed("Singlet", both, image_call="Doublet").needs_review == ""


def test_mondays_review_hides_none_of_fridays_counts(cli, chip, tmp_path):
    out, options = tmp_path / "out", chip.options | {"annotator": "none"} | QUICK
    cellsight.run(out=out, image=chip.image, grid=options["grid"])
    truth = pd.read_csv(chip.truth, index_col=0)["true_occupancy"]
    site, subject = truth.index[truth == "Singlet"][0], file_digest(chip.image)

    def review(name, at):
        file = call_file(tmp_path / name, subject, site, "Missing", at)
        cli("review", "apply", file, "--out", out)
        return cells_in(out).loc[site, ["qc", "needs_review"]].tolist()

    assert review("monday.json", "2026-02-02T10:00:00Z") == ["missing", ""]
    cellsight.run(out=out, **options)
    requeued = ["missing", "reviewed without the counts;Missing with a full library"]
    assert review("monday.json", "2026-02-02T10:00:00Z") == requeued
    assert review("friday.json", "2026-02-06T10:00:00Z") == ["missing", ""]
