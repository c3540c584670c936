"""Who made a decision in the browser and when, and what `review apply` then does with it."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from playwright.sync_api import expect

import cellsight
from tests.reporting.pages import button, download_review, n_decisions, reload
from tests.samples import QUICK


@pytest.fixture(scope="module")
def run(chip, tmp_path_factory):
    out = tmp_path_factory.mktemp("reviewers") / "out"
    return cellsight.run(out=out, annotator="pbmc", **chip.options, **QUICK)


@pytest.fixture
def out(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "out")


@pytest.fixture
def page(visit, out):
    page = visit(out / "report.html")
    page.get_by_role("link", name="Chip and review").click()
    return page


def press_at(page, site, key):
    page.locator("#plates").get_by_role("button", name=site).click()
    page.keyboard.press(key)


def verdict(out, site):
    cells = pd.read_csv(out / "cells.csv", index_col="cell_id", keep_default_na=False)
    return tuple(cells.loc[site, ["occupancy", "reviewed_by"]])


def middle_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tap(page, x, y):
    screen = page.context.new_cdp_session(page)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for step, fingers in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
        screen.send("Input.dispatchTouchEvent", {"type": step, "touchPoints": fingers})


@pytest.mark.parametrize("leaving", ["Enter", "Escape", "Tab", "click", "tap"])
def test_the_site_is_covered_until_the_name_gives_up_the_keys(page, leaving):
    name, cover = page.get_by_label("Your name"), page.locator("#site-cover")
    picture = middle_of(page.locator("#crop"))
    expect(cover).to_be_hidden()

    name.click()
    # Four of these letters are shortcuts too.
    page.keyboard.type("Duncan Wu")
    on_top = page.evaluate("([x, y]) => document.elementFromPoint(x, y).id", picture)
    assert (on_top, n_decisions(page)) == ("site-cover", 0)

    if leaving == "click":
        page.mouse.click(*picture)
    elif leaving == "tap":
        tap(page, *picture)
    else:
        page.keyboard.press(leaving)
    expect(cover).to_be_hidden()
    # A click or a tap has drawn no box on the picture that it uncovered.
    assert n_decisions(page) == 0
    page.keyboard.press("u")
    assert (name.input_value(), n_decisions(page)) == ("Duncan Wu", 1)


def test_an_earlier_download_loses_to_a_later_one_and_both_keep_their_names(
    cli, visit, page, run, out, tmp_path
):
    disputed, other = run.cells().query("image_call == 'Singlet'")["cell_id"][:2]
    for site in (disputed, other):
        press_at(page, site, "0")
    earlier = download_review(page, tmp_path / "ada.json", reviewer="Ada")
    own_copy = visit(run.report)
    own_copy.get_by_role("link", name="Chip and review").click()
    press_at(own_copy, disputed, "2")
    later = download_review(own_copy, tmp_path / "ben.json", reviewer="Ben")

    assert cli("review", "apply", later, "--out", out).code == 0
    said = cli("review", "apply", earlier, "--out", out, "--reviewer", "Cy").out
    assert "Decisions applied: 1\n" in said
    assert "Not applied, since a later decision stands: 1\n" in said
    assert verdict(out, disputed) == ("Doublet", "Ben")
    assert verdict(out, other) == ("Missing", "Ada")


def test_a_decision_from_a_browser_whose_clock_is_ahead_is_refused(cli, page, run, out, tmp_path):
    site = run.cells().query("image_call == 'Singlet'")["cell_id"].iloc[0]
    before = verdict(out, site)
    page.clock.set_system_time(datetime.now(UTC) + timedelta(days=1))
    press_at(page, site, "0")

    ended = cli("review", "apply", download_review(page, tmp_path / "review.json"), "--out", out)
    assert (ended.code, "in the future" in ended.errors[0]) == (2, True)
    assert verdict(out, site) == before


def test_confirming_after_a_withdrawal_records_the_verdict_and_not_the_picture_s_call(
    cli, page, run, out, tmp_path
):
    overruled = run.cells().query("image_call != occupancy and image_call != 'Unreadable'").iloc[0]
    site, review = overruled["cell_id"], tmp_path / "review.json"
    press_at(page, site, "u")
    assert cli("review", "apply", download_review(page, review), "--out", out).code == 0
    reload(page)

    button(page, f"Withdraw the applied call of {site}").click()
    press_at(page, site, "c")
    (decision,) = json.loads(download_review(page, review).read_text())["decisions"]
    assert (decision["cell_id"], decision["call"]) == (site, overruled["occupancy"])
