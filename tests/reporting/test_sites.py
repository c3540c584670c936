"""Reviewing a chip's sites in the browser, and the decisions' way back into the results."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

import cellsight
from cellsight import InputError
from cellsight.ingest.pictures.crop_sets import read_crop_sets
from cellsight.runs.reviews import parse_reviews
from tests.reporting.pages import (
    TABLET,
    button,
    download_review,
    load_review,
    n_decisions,
    overflows_sideways,
    reload,
    table_column,
)
from tests.samples import GRID, QUICK, Steps

# Longer than the page waits before it takes a key for a site that has just come up.
LOOK_MILLISECONDS = 300


@pytest.fixture(scope="module")
def chip(chip, tmp_path_factory):
    """Three single cells get an empty site's counts, which overrule any detector that sees them."""
    counts = pd.read_csv(chip.counts, index_col=0)
    truth = pd.read_csv(chip.truth, index_col=0)["true_occupancy"]
    failed = truth.index[truth == "Singlet"][-3:]
    counts.loc[failed] = counts.loc[counts.sum(axis=1).idxmin()].to_numpy()
    path = tmp_path_factory.mktemp("failed-cells") / chip.counts.name
    counts.to_csv(path)
    return replace(chip, counts=path)


@pytest.fixture(scope="module")
def run(chip, tmp_path_factory):
    out = tmp_path_factory.mktemp("chip-report") / "out"
    return cellsight.run(out=out, annotator="pbmc", min_genes=230, **chip.options, **QUICK)


@pytest.fixture(scope="module")
def cells(run):
    return run.cells().set_index("cell_id")


@pytest.fixture(scope="module")
def singlets(cells):
    return cells.query("qc == 'pass' and image_call == 'Singlet' and needs_review.isna()").index


@pytest.fixture
def page(visit, run):
    page = visit(run.report)
    page.get_by_role("link", name="Chip and review").click()
    return page


def pick(page, site):
    page.locator("#plates").get_by_role("button", name=site).click()


def heading(page):
    return page.locator("#site-name").inner_text()


def place_in_queue(page):
    return page.locator("#queue-place").inner_text()


def n_boxes(page):
    return page.locator("#crop .counted").count()


def test_a_review_travels_from_the_page_to_the_results(
    cli, visit, run, chip, cells, singlets, tmp_path
):
    out = shutil.copytree(run.report.parent, tmp_path / "out")
    site, other = singlets[:2]
    page = visit(out / "report.html")
    pick(page, site)
    assert (heading(page), n_boxes(page)) == (f"{site}: Singlet", 1)
    page.locator("#crop").click(position={"x": 40, "y": 60})
    assert heading(page) == f"{site}: Doublet (your call)"
    pick(page, other)
    page.keyboard.press("0")
    review = download_review(page, tmp_path / "review.json", reviewer="=Ada 012")

    ended = cli("review", "apply", review, "--out", out)
    assert ended.code == 0
    assert "Detecting cells" not in ended.err
    assert "Classifying cells" not in ended.err
    after = pd.read_csv(out / "cells.csv", index_col="cell_id")
    columns = ["image_call", "occupancy", "qc", "reviewed_by"]
    assert after.loc[[site, other], columns].to_numpy().tolist() == [
        ["Singlet", "Doublet", "doublet", "'=Ada 012"],
        ["Singlet", "Missing", "missing", "'=Ada 012"],
    ]
    assert after.loc[site, ["cell_type", "cluster"]].isna().all()
    assert after["best_guess"].equals(cells["best_guess"])
    assert cli("review", "export", out, "--out", tmp_path / "labels").code == 0
    assert sorted(len(crop.boxes) for crop in read_crop_sets([tmp_path / "labels"])) == [0, 2]
    assert cli("review", "export", out, "--all", "--out", tmp_path / "all").code == 0
    # Only a clump with one box is left out, and that is a Doublet.
    sizes = pd.Series([len(crop.boxes) for crop in read_crop_sets([tmp_path / "all"])])
    exported, called = sizes.clip(upper=2).value_counts(), cells["image_call"].value_counts()
    assert (exported[0], exported[1]) == (called["Missing"] + 1, called["Singlet"] - 2)
    assert called["Doublet"] / 2 < exported[2] <= called["Doublet"] + 1

    # The new report has the decisions, so the browser lets go of them. One is then withdrawn.
    reload(page)
    assert n_decisions(page) == 0
    pick(page, site)
    assert (heading(page), n_boxes(page)) == (f"{site}: Doublet", 2)
    pick(page, other)
    page.keyboard.press("w")
    assert cli("review", "apply", download_review(page, review), "--out", out).code == 0
    rerun = cellsight.run(out=out, annotator="pbmc", min_genes=20, **chip.options, **QUICK)
    occupancy = rerun.cells().set_index("cell_id")["occupancy"]
    assert occupancy[[site, other]].tolist() == ["Doublet", "Singlet"]


def test_decisions_and_the_name_outlive_a_reload_in_their_own_report(
    page, visit, run, singlets, tmp_path
):
    page.get_by_label("Your name").fill("Ada")
    pick(page, singlets[0])
    page.keyboard.press("2")
    reload(page)
    assert (n_decisions(page), page.get_by_label("Your name").input_value()) == (1, "Ada")
    pick(page, singlets[0])
    assert heading(page).endswith("Doublet (your call)")

    elsewhere = visit(shutil.copyfile(run.report, tmp_path / "report.html"))
    assert n_decisions(elsewhere) == 0
    load_review(elsewhere, download_review(page, tmp_path / "review.json"))
    expect(elsewhere.locator("#download")).to_have_text("Download 1 decision")
    load_review(elsewhere, tmp_path / "review.json")
    expect(elsewhere.get_by_role("status")).to_contain_text("Loaded 0 decisions")


def test_two_tabs_keep_each_other_s_decisions(page, visit, run, singlets):
    second = visit(run.report)
    pick(page, singlets[0])
    page.keyboard.press("2")
    expect(second.locator("#download")).to_have_text("Download 1 decision")
    pick(second, singlets[1])
    second.keyboard.press("0")
    expect(page.locator("#download")).to_have_text("Download 2 decisions")


def test_a_wrong_file_loads_nothing(page, singlets, tmp_path):
    call = {
        "subject": "other",
        "cell_id": singlets[0],
        "call": "Doublet",
        "at": "2026-01-05T10:00Z",
    }
    for content, cause in (
        ("cell_id,cell_type", "is not a review file"),
        (json.dumps({"format_version": 99}), "is from a later version"),
        (json.dumps({"format_version": 1, "decisions": [call]}), "another picture or sample"),
        (json.dumps({"format_version": 2, "cell_types": [None]}), "is not a review file"),
    ):
        (tmp_path / "file.json").write_text(content)
        load_review(page, tmp_path / "file.json")
        expect(page.get_by_role("status")).to_contain_text(cause)
    assert n_decisions(page) == 0


def test_a_browser_that_stores_nothing_says_so(page, singlets):
    page.evaluate("Storage.prototype.setItem = () => { throw new Error('full') }; 0")
    pick(page, singlets[0])
    page.keyboard.press("2")
    assert n_decisions(page) == 1
    expect(page.get_by_role("alert")).to_contain_text("couldn't keep your decisions")


def test_undo_and_withdrawing(page, singlets):
    first, second = singlets[:2]
    pick(page, first)
    page.keyboard.press("2")
    page.keyboard.press("0")
    pick(page, second)
    page.keyboard.press("z")
    assert heading(page) == f"{first}: Doublet (your call)"
    page.get_by_label("Filter by Your decision").select_option("any")
    assert table_column(page, "Id") == [first]
    assert table_column(page, "Occupancy") == ["Doublet"]
    button(page, f"Withdraw the decision on {first}").click()
    assert (heading(page), n_decisions(page)) == (f"{first}: Singlet", 0)
    button(page, "Undo").click()
    assert n_decisions(page) == 1


def test_the_queue_starts_with_the_likeliest_error_and_goes_both_ways(page, cells):
    flagged = cells[cells["needs_review"].notna()]
    queued = page.locator("#queue button").all_inner_texts()
    assert sorted(queued) == sorted(flagged.index)
    assert flagged.loc[queued, "review_priority"].fillna(0).is_monotonic_decreasing
    assert place_in_queue(page) == f"1 of {len(flagged)}"
    page.keyboard.press("c")
    assert place_in_queue(page) == f"2 of {len(flagged)}"
    button(page, "Previous p").click()
    assert heading(page).startswith(queued[0])
    assert heading(page).endswith("(your call)")


def test_keys_leave_a_site_that_is_off_screen_alone(page):
    # The section's last lines are still on screen, and its picture is not.
    page.evaluate(
        "scrollBy(0, document.getElementById('crop').getBoundingClientRect().bottom - 90)"
    )
    page.keyboard.press("2")
    page.get_by_role("link", name="Methods").click()
    for key in "c012uw":
        page.keyboard.press(key)
    assert n_decisions(page) == 0
    page.get_by_role("link", name="Chip and review").click()
    page.get_by_label("Your name").press_sequentially("Lucy 2")
    assert n_decisions(page) == 0


@pytest.mark.parametrize("key", ["c", "Enter"])
def test_a_held_key_confirms_one_site(page, key):
    page.locator("#confirm").focus()
    for _ in range(3):
        page.keyboard.down(key)
        page.wait_for_timeout(LOOK_MILLISECONDS)
    assert n_decisions(page) == 1


def test_a_double_click_confirms_one_site(page):
    page.locator("#confirm").dblclick(delay=LOOK_MILLISECONDS)
    assert n_decisions(page) == 1
    page.wait_for_timeout(LOOK_MILLISECONDS)
    page.locator("#confirm").click()
    assert n_decisions(page) == 2


def test_a_click_on_a_box_removes_it_and_one_just_beside_it_adds_a_second(page, singlets):
    for site, beyond, outcome in ((singlets[0], 0, "Missing"), (singlets[1], 2, "Doublet")):
        pick(page, site)
        box = page.locator("#crop .counted").bounding_box()
        page.mouse.click(box["x"] - beyond, box["y"] + box["height"] / 2)
        assert heading(page) == f"{site}: {outcome} (your call)"
    assert n_boxes(page) == 2


def test_a_click_leaves_a_site_that_is_mostly_off_screen_alone(page):
    page.evaluate(
        "scrollBy(0, document.getElementById('crop').getBoundingClientRect().bottom - 150)"
    )
    crop = page.locator("#crop").bounding_box()
    page.mouse.click(crop["x"] + 50, 130)
    expect(page.get_by_role("status")).to_contain_text("out of view")
    assert n_decisions(page) == 0
    expect(page.locator("#crop")).to_be_in_viewport(ratio=0.95)


def test_a_zoomed_picture_pans_by_a_drag_or_keys_and_decides_nothing(page, singlets):
    pick(page, singlets[0])
    for _ in range(2):
        page.keyboard.press("+")
    box = page.locator("#crop .counted")
    before = box.bounding_box()
    crop = page.locator("#crop").bounding_box()
    x, y = crop["x"] + 100, crop["y"] + 100
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y + 80, steps=2)
    page.mouse.up()
    assert box.bounding_box()["y"] == pytest.approx(before["y"] + 80, abs=2)
    page.keyboard.press("Shift+ArrowUp")
    assert box.bounding_box()["y"] > before["y"] + 150
    assert (heading(page), n_decisions(page)) == (f"{singlets[0]}: Singlet", 0)


def test_a_double_click_withdraws_or_undoes_one_decision(page, singlets):
    for site in singlets[:4]:
        pick(page, site)
        page.keyboard.press("2")
    button(page, "Undo").dblclick()
    assert n_decisions(page) == 3
    button(page, f"Withdraw the decision on {singlets[2]}").dblclick()
    assert n_decisions(page) == 2


def test_keys_after_the_name_reach_the_site(page, singlets):
    name = page.get_by_label("Your name")
    leaving = (lambda: page.keyboard.press("Enter"), lambda: page.mouse.wheel(0, 1))
    for site, leave in zip(singlets, leaving, strict=False):
        pick(page, site)
        name.fill("Ben")
        leave()
        expect(name).not_to_be_focused()
        page.keyboard.press("2")
        assert heading(page) == f"{site}: Doublet (your call)"
    pick(page, singlets[2])
    page.locator("#plate-colour").focus()
    page.keyboard.press("c")
    assert (name.input_value(), n_decisions(page)) == ("Ben", 3)
    assert page.locator("#plate-colour").input_value() == "outcome"


def test_a_new_name_signs_only_the_decisions_that_follow(page, singlets, tmp_path):
    for site, reviewer in zip(singlets, ("", "Ada", "Ben"), strict=False):
        page.get_by_label("Your name").fill(reviewer)
        pick(page, site)
        page.keyboard.press("2")
    review = json.loads(download_review(page, tmp_path / "r.json", reviewer="Cy").read_text())
    assert [decision["reviewer"] for decision in review["decisions"]] == ["Ada", "Ada", "Ben"]


def test_a_reload_keeps_the_place_in_the_queue(page):
    for key in "nn":
        page.keyboard.press(key)
    before = heading(page)
    reload(page)
    assert (heading(page), place_in_queue(page).split()[0]) == (before, "3")


def test_the_text_beside_a_pending_call_agrees_with_it(page, cells):
    site = cells.query("qc == 'doublet'").index[0]
    pick(page, site)
    page.keyboard.press("1")
    expect(page.locator("#site-notes")).to_contain_text("QC follows this change once it is applied")
    expect(page.locator("#site")).not_to_contain_text("It fails QC")
    expect(page.locator("#site-facts")).not_to_contain_text("doublet")
    page.get_by_label("Filter by Id").fill(site)
    assert table_column(page, "QC") == ["pending"]


def test_withdrawals_in_the_open_page_reach_the_results(cli, visit, run, cells, singlets, tmp_path):
    out = shutil.copytree(run.report.parent, tmp_path / "out")
    overruled = cells.query("image_call != occupancy and image_call != 'Unreadable'").index[0]
    sites = [overruled, *singlets[:3]]

    def apply():
        review = download_review(page, tmp_path / "review.json")
        assert cli("review", "apply", review, "--out", out).code == 0
        after = pd.read_csv(out / "cells.csv", index_col="cell_id", keep_default_na=False)
        return after.loc[sites, "reviewed_by"].tolist(), after.loc[sites, "occupancy"].tolist()

    page = visit(out / "report.html")
    for site in sites:
        pick(page, site)
        page.keyboard.press("u" if site == overruled else "2")
    assert apply()[0] == ["Ada"] * 4

    # The page doesn't know that these were applied, and learns it before the next download.
    button(page, "Undo").click()
    button(page, f"Withdraw the decision on {sites[2]}").click()
    expect(page.get_by_role("status")).to_contain_text("Download and apply again")
    reload(page)
    assert n_decisions(page) == 2
    applied = page.locator("#applied-rows tr")
    assert sorted(applied.locator("th").all_inner_texts()) == sorted(sites)
    expect(applied.filter(has_text=sites[1])).to_contain_text("DoubletAda")

    button(page, f"Withdraw the applied call of {overruled}").click()
    pick(page, overruled)
    verdict = cells.loc[overruled, "occupancy"]
    assert heading(page) == f"{overruled}: {verdict} (review withdrawn)"
    assert apply() == (["", "Ada", "", ""], [verdict, "Doublet", "Singlet", "Singlet"])


def test_the_summary_adds_up_and_the_map_shows_failures(page, cells):
    lines = page.locator("#outcomes tr td:nth-child(2)").all_inner_texts()
    *parts, total = map(int, lines)
    assert (parts[0], sum(parts), total) == ((cells["qc"] == "pass").sum(), 80, 80)
    judged = cells[cells["image_call"] != "Unreadable"]
    n_overruled = (judged["image_call"] != judged["occupancy"]).sum()
    expect(page.locator("#outcomes")).to_contain_text(f"overruled it at {n_overruled} of the 80")
    n_failing_singlets = len(cells.query("occupancy == 'Singlet' and qc != 'pass'"))
    assert (
        page.locator("#plates").get_by_role("button", name="Fails QC").count()
        == n_failing_singlets
        > 0
    )


def test_missing_and_then_singlet_keeps_the_boxes(page, cells, singlets, tmp_path):
    pick(page, singlets[0])
    for key, boxes in (("0", 0), ("1", 1)):
        page.keyboard.press(key)
        assert n_boxes(page) == boxes
    (decision,) = json.loads(download_review(page, tmp_path / "r.json").read_text())["decisions"]
    assert (decision["call"], len(decision["boxes"])) == ("Singlet", 1)
    n_counts = cells.loc[singlets[0], "n_counts"]
    assert decision["seen"] == {"n_counts": n_counts, "image_call": "Singlet"}


@pytest.mark.parametrize("screen", [None, TABLET], ids=["laptop", "tablet"])
def test_confirm_stays_where_it_is(page, cells, screen):
    if screen:
        page.set_viewport_size(screen)
        page.get_by_role("link", name="Chip and review").click()
    places = set()
    for _, sites in cells.groupby(["occupancy", "qc"]):
        pick(page, sites.index[0])
        places.add(tuple(page.locator("#confirm").bounding_box().values()))
    assert len(places) == 1
    assert not overflows_sideways(page)


def test_arrow_keys_work_without_the_map_s_focus(page, cells):
    site = cells.loc[heading(page).split(":")[0]]
    key, step = ("ArrowDown", 1) if site["row"] == 1 else ("ArrowUp", -1)
    page.keyboard.press(key)
    assert heading(page).startswith(f"COL{site['col']:02}_ROW{site['row'] + step:02}")


def test_the_name_is_one_tab_away_and_a_download_needs_it(visit, run):
    page = visit(run.report)
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    page.keyboard.press("Tab")
    expect(page.get_by_label("Your name")).to_be_focused()
    page.get_by_role("link", name="Chip and review").click()
    page.keyboard.press("c")
    page.locator("#download").click()
    expect(page.get_by_role("status")).to_contain_text("Give your name")
    expect(page.get_by_label("Your name")).to_be_focused()
    assert downloads == []
    assert page.locator("#review [tabindex='0'], #queue button:not([tabindex='-1'])").count() == 1


def test_the_crop_is_large_and_zooms_on_its_cell(page, singlets):
    pick(page, singlets[0])
    assert page.locator("#crop").bounding_box()["width"] > 400
    box = page.locator("#crop .counted")
    before = box.bounding_box()["width"]
    page.keyboard.press("+")
    assert box.bounding_box()["width"] == pytest.approx(2 * before, rel=0.1)
    page.mouse.click(box.bounding_box()["x"] + before, box.bounding_box()["y"] + before)
    assert n_boxes(page) == 0


def test_the_page_explains_its_terms_and_why_a_site_fails(page, cells):
    review = page.locator("#review")
    expect(review).to_contain_text("Cells by model is how many cells each")
    expect(review).to_contain_text("A Doublet can pass QC")
    pick(page, cells.query("qc == 'doublet'").index[0])
    expect(page.locator("#site-notes")).to_contain_text("It fails QC: it was called a Doublet")


def review_file(path, subject, **changes):
    decision = {
        "subject": subject,
        "cell_id": "COL01_ROW01",
        "call": "Doublet",
        "boxes": None,
        "reviewer": "Ada",
        "at": "2026-01-05T10:00:00Z",
    }
    path.write_text(json.dumps({"format_version": 1, "decisions": [decision | changes]}))
    return path


def test_reviews_stay_with_their_picture(cli, visit, chip, tmp_path):
    out = tmp_path / "out"
    subject = cellsight.run(out=out, image=chip.image, grid=GRID).record["inputs"]["image"][
        "digest"
    ]
    page = visit(out / "report.html")
    assert page.locator(".plate [role=button]").count() == 80
    assert page.locator("#types, #quality").count() == 0
    for file, cause in (
        (review_file(tmp_path / "a.json", "other"), "another picture"),
        (review_file(tmp_path / "b.json", subject, reviewer=""), "who reviewed"),
        (chip.truth, "not a review file"),
    ):
        ended = cli("review", "apply", file, "--out", out)
        assert (ended.code, cause in ended.errors[0]) == (2, True)
    for file in (
        review_file(tmp_path / "c.json", subject),
        review_file(tmp_path / "d.json", subject, call="Missing", at="2026-01-04T10:00:00Z"),
    ) * 2:
        assert cli("review", "apply", file, "--out", out).code == 0
    assert len(json.loads((out / "reviews.json").read_text())["decisions"]) == 2
    friday = cellsight.run(
        out=out, progress=Steps(("Detecting cells", 0)), **chip.options, **QUICK
    ).cells()
    assert friday.loc[0, ["occupancy", "reviewed_by"]].tolist() == ["Doublet", "Ada"]


def test_a_later_review_format_is_refused():
    with pytest.raises(InputError, match="format_version"):
        parse_reviews("r.json", b'{"format_version": 4}')
