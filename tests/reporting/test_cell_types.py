"""Looking at and correcting the cell types of a sample, in the browser."""

import json
import re
import shutil
from xml.etree import ElementTree

import anndata
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import cellsight
from cellsight.reporting.page import evidence
from cellsight.runs.populations import Ancestry
from tests import samples
from tests.reporting.pages import (
    TABLET,
    button,
    download_review,
    give_type,
    load_review,
    n_decisions,
    overflows_sideways,
    reload,
    saved_by,
    table_column,
    type_counts,
)

MARKUP = "</script><img src=x onerror=throw(1)>"
N_LISTED = 250


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    cells = samples.pbmc().copy()
    cells.obs_names = [MARKUP, "=1+1", "@SUM(A1)", "__proto__", *cells.obs_names[4:]]
    cells.obs[MARKUP[:8].replace("/", "")] = ["constructor", MARKUP] * 350
    cells.obs["age"] = [20.5 + i % 50 for i in range(700)]
    counts = samples.saved(cells, tmp_path_factory.mktemp("sample") / "s.h5ad")
    return {
        "counts": counts,
        "annotator": "pbmc",
        "sample": MARKUP,
        "umis": False,
        "min_genes": 205,
    }


@pytest.fixture(scope="module")
def run(options):
    return cellsight.run(out=options["counts"].parent / "out", **options)


@pytest.fixture(scope="module")
def cells(run):
    return read_cells(run.report.parent)


@pytest.fixture
def page(visit, run):
    return visit(run.report)


def read_cells(out):
    return pd.read_csv(out / "cells.csv", index_col="cell_id", dtype={"cluster": str})


def select(page, label):
    kind, _, cluster = label.partition("Cluster ")
    page.locator("#select-group").select_option(f"type:{label}" if kind else f"cluster:{cluster}")


def cells_under(lineage, cells):
    populations = cells["population"].dropna()
    return populations.index[Ancestry.of(None).under(populations, [lineage])[:, 0]]


def open_cell(page, cell_id):
    page.get_by_label("Filter by Id").fill(cell_id)
    page.locator("#rows").get_by_role("button", name=cell_id).click()


def lasso_left_half(page):
    page.get_by_role("link", name="Cell types").click()
    frame = page.locator("#map svg").bounding_box()
    left, right = frame["x"] + 2, frame["x"] + frame["width"] / 2
    top, bottom = frame["y"] + 2, frame["y"] + 498
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom)):
        page.mouse.move(*corner)
    page.mouse.up()


def test_a_renamed_cluster_survives_a_reload_an_undo_and_a_rerun(
    cli, visit, run, options, cells, tmp_path
):
    out = shutil.copytree(run.report.parent, tmp_path / "out")
    members = cells.index[cells["cluster"] == "1"]
    page = visit(out / "report.html")
    page.locator("#cluster-table").get_by_role("button", name="Cluster 1", exact=True).click()
    give_type(page, "Kupffer-like (ours)")
    select(page, "Cluster 0")
    give_type(page, "A slip")
    reload(page)
    assert {"Kupffer-like (ours)", "A slip"} <= set(type_counts(page))
    button(page, "Undo").click()
    assert "A slip" not in type_counts(page)
    assert type_counts(page)["Kupffer-like (ours)"] == len(members)

    review = download_review(page, tmp_path / "review.json")
    assert cli("review", "apply", review, "--out", out).code == 0
    cellsight.run(out=out, resolution=2.0, **options)
    after = read_cells(out)
    assert not after["cluster"].equals(cells["cluster"])
    assert after.index[after["cell_type"] == "Kupffer-like (ours)"].equals(members)
    assert after.loc[members, "model_cell_type"].equals(cells.loc[members, "cell_type"])
    assert after["cell_type"].drop(members).equals(cells["cell_type"].drop(members))

    reload(page)
    assert n_decisions(page) == 0
    select(page, "Kupffer-like (ours)")
    button(page, "Back to the model's type").click()
    assert "Kupffer-like (ours)" not in type_counts(page)
    assert type_counts(page)["Hematopoietic"] == cells["cell_type"].dropna().ne("Unknown").sum()
    assert cli("review", "apply", download_review(page, review), "--out", out).code == 0
    assert read_cells(out)["cell_type"].equals(cells["cell_type"])


def test_types_are_a_tree_that_adds_up_and_folds(page, cells):
    counts = type_counts(page)
    assert counts.items() >= cells["population"].value_counts().to_dict().items()
    assert counts["T"] == len(cells_under("T", cells)) > (cells["cell_type"] == "T").sum()
    subtype = page.locator("#type-table").get_by_role("button", name="CD4 T", exact=True)
    expect(subtype).to_be_visible()
    button(page, "Subtypes of T").click()
    expect(subtype).to_be_hidden()

    populations = Ancestry.of(None).in_order(cells["population"].dropna())
    legend = page.locator("#map .legend text").all_text_contents()
    assert legend == ["Population:", *populations]


def test_a_label_on_the_map_lies_among_its_own_cells(page):
    """Of three islands in a line, the outer two are one population."""
    label_places = page.evaluate(
        """async () => {
            const { categoryLabels } = await import("#map_labels");
            const island = (value, x) => Array.from(
                { length: 100 }, (_, i) => ({ value, x: x + 4 * (i % 10), y: 100 + 0.4 * i })
            );
            const points = [...island("B", 50), ...island("T", 200), ...island("B", 350)];
            const labels = [...categoryLabels(points, 500).children];
            return labels.map((label) => [label.textContent, Number(label.getAttribute("x"))]);
        }"""
    )
    x = dict(label_places)
    assert 200 <= x["T"] <= 236
    assert 50 <= x["B"] <= 86 or 350 <= x["B"] <= 386


def test_a_lineage_or_one_cell_takes_a_name_from_the_tree(page, cells, tmp_path):
    members = cells_under("T", cells)
    n_cells = len(members)
    page.locator("#type-table").get_by_role("button", name="T", exact=True).click()
    assert page.locator("#type-names option[value=Hepatocyte]").count() == 1
    give_type(page, " hepatocyte")
    one = members[-1]
    open_cell(page, one)
    give_type(page, MARKUP)
    assert table_column(page, "Cell type") == [MARKUP]
    counts = type_counts(page)
    assert (counts["Hepatocyte"], counts[MARKUP], "CD4 T" in counts) == (n_cells - 1, 1, False)
    expect(page.locator("#map .legend")).to_contain_text("Hepatocyte")

    review = download_review(page, tmp_path / "review.json")
    whole_type, single = json.loads(review.read_text())["cell_types"]
    assert (len(whole_type["cell_ids"]), single["cell_ids"]) == (n_cells, [one])
    for _ in range(2):
        button(page, "Undo").click()
    load_review(page, review)
    expect(page.locator("#download")).to_have_text("Download 2 decisions")
    assert type_counts(page) == counts


def test_a_selection_has_the_cells_that_a_large_run_s_page_does_not_list(
    cli, visit, options, monkeypatch, tmp_path
):
    monkeypatch.setattr(evidence, "MOST_ON_MAP", N_LISTED)
    out = tmp_path / "out"
    page = visit(cellsight.run(out=out, **options).report)
    cells = read_cells(out)
    x = pd.Series(anndata.read_h5ad(out / "cells.h5ad").obsm["X_umap"][:, 0], cells.index).dropna()
    across = (x - x.min()) / (x.max() - x.min())
    expect(page.locator("#table")).to_contain_text(f"lists {N_LISTED} of the run's 700 rows")
    listed = page.evaluate("import('#data').then(({ rows }) => rows.map((row) => row.cell_id))")
    page.get_by_label("Filter by Id").fill(cells.index[4:].difference(listed)[0])
    expect(page.locator("#page")).to_contain_text("isn't listed here, but may be in the run")

    lasso_left_half(page)
    give_type(page, "Left")
    select(page, "Cluster 0")
    give_type(page, "Largest")
    review = download_review(page, tmp_path / "review.json")
    assert cli("review", "apply", review, "--out", out).code == 0
    types = read_cells(out)["cell_type"]
    assert (types == "Largest").equals(cells["cluster"] == "0")
    assert type_counts(page).items() >= types.value_counts()[["Left", "Largest"]].to_dict().items()
    others = across[cells["cluster"] != "0"]
    assert set(types[others.index[others < 0.495]]) == {"Left"}
    assert "Left" not in set(types[others.index[others > 0.505]])


def test_undoing_a_name_that_was_applied_brings_back_the_one_before(
    cli, visit, run, cells, tmp_path
):
    out = shutil.copytree(run.report.parent, tmp_path / "out")
    members = cells.index[cells["cluster"] == "1"]
    page = visit(out / "report.html")

    def apply():
        review = download_review(page, tmp_path / "review.json")
        assert cli("review", "apply", review, "--out", out).code == 0
        return read_cells(out)["cell_type"]

    select(page, "Cluster 1")
    give_type(page, "Ours")
    select(page, "Leukocyte")
    give_type(page, "A slip")
    give_type(page, "Another slip")
    select(page, "Cluster 1")
    give_type(page, "A third slip")
    assert set(apply()[members]) == {"A third slip"}
    for _ in range(3):
        button(page, "Undo").click()
    assert apply().equals(cells["cell_type"].mask(cells["cluster"] == "1", "Ours"))
    reload(page)
    assert n_decisions(page) == 0
    expect(page.locator("#applied-rows")).to_contain_text(f"{len(members)} cellsOursAda")
    button(page, "Withdraw the applied type Ours").click()
    assert "Ours" not in type_counts(page)


def test_the_table_filters_whole_values_by_column(page, cells):
    def expect_rows(kept):
        expect(page.locator("#page")).to_contain_text(f", {kept.sum()} row")
        button(page, "Clear filters").click()

    select(page, "Cluster 1")
    give_type(page, "NK")
    select(page, "Cluster 2")
    give_type(page, "Unknown")
    page.get_by_label("Filter by Cell type").select_option(label="NK")
    assert set(table_column(page, "Cell type")) == {"NK"}
    expect_rows(
        ((cells["cell_type"] == "NK") & (cells["cluster"] != "2")) | (cells["cluster"] == "1")
    )
    page.get_by_label("Filter by Cluster").select_option(label="0")
    page.get_by_label("Filter by Genes").fill("> 250")
    expect_rows((cells["cluster"] == "0") & (cells["n_genes"] > 250))
    button(page, "List these cells in the table").click()
    expect_rows(cells["cluster"] == "2")
    for _ in range(2):
        button(page, "Genes").click()
    assert table_column(page, "Genes")[0] == str(cells["n_genes"].max())


def test_a_cell_opens_with_its_reasons_its_guesses_and_their_markers(page, cells):
    details = page.locator("#selection")
    b_cells = cells[cells["best_guess"].str.endswith(" B")]
    failed = b_cells.query("qc == 'low_genes'").index[-1]
    open_cell(page, failed)
    expect(details).to_contain_text(
        "It fails QC: it has fewer genes than its sample's limit of 205"
    )
    expect(details.locator(".guesses li").first).to_contain_text(cells.loc[failed, "best_guess"])
    expect(button(page, "Give type")).to_be_hidden()

    marker = details.locator(".genes button").first
    gene = marker.locator("i").inner_text()
    marker.click()
    expect(page.locator("#map .legend")).to_contain_text(f"{gene}, log(1 + counts per 10,000)")


def test_an_unknown_cell_says_why(visit, options, tmp_path):
    run = cellsight.run(out=tmp_path / "out", unknown_quota=0.1, **options, **samples.QUICK)
    cells = read_cells(tmp_path / "out")[4:]
    page = visit(run.report)
    open_cell(page, cells.index[cells["unknown_because"] == "among the least confident"][0])
    expect(page.locator("#selection")).to_contain_text(
        "It is Unknown: it is among the sample's least"
    )
    give_type(page, "B")
    assert table_column(page, "Cell type") == ["B"]


def test_the_map_is_coloured_by_any_marker_or_column(page, run):
    markers = pd.read_csv(run.report.parent / "markers.csv").query("by == 'cluster'")
    offered = page.locator("#gene-names option").evaluate_all("all => all.map((one) => one.value)")
    assert set(markers["gene"]) <= set(offered)
    legend = page.locator("#map .legend")
    gene = page.get_by_label("or a gene")
    gene.fill("cd79a")
    gene.press("Enter")
    expect(legend).to_contain_text("CD79A")
    gene.fill("NOTAGENE")
    gene.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("not NOTAGENE")
    page.locator("#map-colour").select_option(label="age")
    expect(legend).to_have_text("age:20.569.5")
    page.locator("#map-colour").select_option(label="<script")
    expect(legend).to_contain_text("constructor")


def test_every_figure_has_a_legend_and_saves(page, cells, tmp_path):
    figures = page.locator(".frame > svg")
    assert figures.count() >= 5
    assert page.locator(".frame > svg .legend").count() == figures.count()
    assert page.get_by_role("button", name="as PNG").count() == figures.count()
    drawing = ElementTree.parse(
        saved_by(page, button(page, "Save UMAP as SVG"), tmp_path / "a.svg")
    )
    assert set(cells["population"].dropna()) <= set(drawing.getroot().itertext())
    page.locator("#map-colour").select_option(label="Mitochondrial %")
    with page.expect_download() as download:
        button(page, "Save UMAP as SVG").click()
    assert download.value.suggested_filename.endswith("-UMAP-by-Mitochondrial-percent.svg")
    page.locator("#map-colour").select_option(label="Population")
    page.locator("#gene-image-details summary").click()
    for name in ("UMAP", "gene images"):
        picture = Image.open(
            saved_by(page, button(page, f"Save {name} as PNG"), tmp_path / "a.png")
        )
        assert picture.width > 2000
        assert len(picture.getcolors(picture.width * picture.height)) > 100


def test_users_names_stay_text_and_droplets_get_no_chip_columns(page, cells):
    assert list(cells.index[:3]) == [MARKUP, "'=1+1", "'@SUM(A1)"]
    assert page.locator("img").count() == 0
    assert page.locator("h1").inner_text().startswith(MARKUP)
    assert table_column(page, "Id")[:4] == [MARKUP, "=1+1", "@SUM(A1)", "__proto__"]
    titles = page.locator("#table-head th").all_inner_texts()
    assert "Population" in titles
    open_cell(page, cells.index[5])
    words = " ".join(page.locator("header, section:not(#methods)").all_inner_texts())
    assert re.findall(r"(?i)occupancy|picture|\bchips?\b|\bsites?\b|queue|librar", words) == []
    page.set_viewport_size(TABLET)
    assert not overflows_sideways(page)


def test_no_flags_do_not_read_as_an_all_clear(page):
    summary = page.locator("#summary")
    expect(summary).to_contain_text("no all-clear")
    expect(summary.locator(".cards")).to_contain_text("Doubletsnot assessed")
