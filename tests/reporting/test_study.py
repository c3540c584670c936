"""A group's report and the index, as the head of a lab reads them."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from cellsight.core.progress import Silent
from cellsight.embedded.batches import run_samplesheet
from tests import samples
from tests.reporting.pages import (
    LAPTOP,
    TABLET,
    button,
    download_review,
    give_type,
    n_decisions,
    overflows_sideways,
    reload,
    type_counts,
    wait_until_drawn,
)

# The last is too small for its doublets to be assessed.
SAMPLES = {
    "a1": (0, 150),
    "a2": (150, 300),
    "a3": (300, 420),
    "b1": (420, 620),
    "b <i>2": (620, 700),
}
SHALLOW = "a3"
RAISED_GENE = "FTL"
FALLEN_GENE = "CD52"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    lines = ["sample,counts,group,condition,compare"]
    for number, (name, (first, last)) in enumerate(SAMPLES.items()):
        cells = samples.pbmc()[first:last].copy()
        is_treated = name.startswith("b")
        if is_treated:
            counts = cells.X.toarray()
            gene = cells.var_names.get_loc(RAISED_GENE)
            counts[:, gene] += np.random.default_rng(number).poisson(30, len(counts))
            counts[:, cells.var_names.get_loc(FALLEN_GENE)] //= 8
            cells.X = counts
        if name == SHALLOW:
            cells.X.data[:] = np.random.default_rng(0).binomial(cells.X.data.astype(int), 0.25)
        samples.saved(cells, folder / f"{number}.h5ad")
        lines.append(f"{name},{number}.h5ad,all,{'treated' if is_treated else 'control'},condition")
    (folder / "sheet.csv").write_text("\n".join(lines))
    defaults = {"annotator": "pbmc", "umis": True}
    run_samplesheet(folder / "sheet.csv", defaults, folder / "out", Silent())
    return folder / "out"


@pytest.fixture
def page(visit, study):
    return visit(study / "group-all/report.html")


def swatch_colours(page):
    return dict(
        page.locator("#type-table td:first-child").evaluate_all(
            "cells => cells.map((cell) => [cell.textContent, cell.querySelector('i').style.background])"
        )
    )


def test_the_group_s_report_has_each_sample_and_links_to_it(page):
    expect(page.locator("h1")).to_contain_text("Study all")
    lines = page.locator("#samples tbody tr")
    assert lines.locator("th").all_inner_texts() == list(SAMPLES)
    expect(lines.last).to_contain_text("Not assessed")
    expect(lines.first).not_to_contain_text("Not assessed")
    expect(page.locator("#summary .not-assessed").first).to_contain_text("b <i>2")
    for label in (*SAMPLES, "control", "treated"):
        expect(page.locator("#shares svg")).to_contain_text(label)
    expect(lines.first.locator("td").first).to_have_text("control")
    assert page.locator("#samples .flagged th").all_inner_texts() == [SHALLOW]
    expect(page.locator("#sample-pca .legend")).to_contain_text("Flagged")
    assert page.locator("#sample-pca circle:has(title)").count() == len(SAMPLES)
    expect(page.locator("#sample-quality svg")).to_contain_text("b <i>2")
    page.locator("#map-colour").select_option(label="condition")
    expect(page.locator("#map .legend")).to_have_text("condition:controltreated")
    page.set_viewport_size(TABLET)
    assert not overflows_sideways(page)

    in_group = swatch_colours(page)
    lines.last.get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("b <i>2 · cellsight")
    wait_until_drawn(page)
    # `Other NK` has the colour of NK, which is then no population.
    in_sample = {name: own for name, own in swatch_colours(page).items() if "Other" not in name}
    assert len(set(in_sample.values())) == len(in_sample) > 2
    shared = in_sample.keys() & in_group.keys()
    assert len(shared) > 2
    assert all(in_sample[name] == in_group[name] for name in shared)
    page.get_by_role("link", name="Study all").click()
    page.get_by_role("link", name="All reports").click()
    expect(page.locator("h1")).to_contain_text("sheet.csv")


@pytest.mark.parametrize("screen", [LAPTOP, TABLET], ids=["laptop", "tablet"])
def test_the_first_screen_has_the_shares_the_changes_and_the_weakest_sample(page, study, screen):
    page.set_viewport_size(screen)
    composition = pd.read_csv(study / "group-all/composition.csv", index_col="cell_type")
    titles = page.locator(".finding thead th").all_inner_texts()
    assert titles[1:3] == ["Share in control", "Share in treated"]
    for name in ("T", "Mononuclear phagocyte"):
        line = page.locator(f".finding tr[data-name='{name}']")
        shares = [f"{share:.1%}" for share in composition.loc[name, ["share_against", "share"]]]
        assert line.locator("td").all_inner_texts()[:2] == shares
        expect(line.locator("td").nth(1)).to_be_in_viewport(ratio=1)
    expect(page.locator(".finding .verdict")).to_contain_text(
        "treated against control: 2 against 3"
    )
    expect(page.locator(".finding").get_by_text("Genes differ in")).to_be_in_viewport(ratio=1)
    weakest = page.locator("#distrust .warning").first
    expect(weakest).to_contain_text(f"{SHALLOW} stands apart: far fewer counts a cell")
    expect(weakest).to_be_in_viewport(ratio=1)
    expect(page.locator(".finding th").get_by_text("Top genes")).to_be_in_viewport(ratio=1)
    expect(page.locator("#summary")).not_to_contain_text("was not compared")
    n_dots = page.locator("#replicate-shares circle").count()
    assert n_dots == len(composition) * len(SAMPLES)


def test_each_type_has_its_volcano_plot_and_only_significant_top_genes(page, study):
    differential = pd.read_csv(study / "group-all/differential.csv")
    assert page.locator("[data-comparison]").count() == differential["cell_type"].nunique() > 1
    for cell_type, genes in differential.dropna(subset="p_adjusted").groupby("cell_type"):
        page.locator("#comparison").select_option(label=f"{cell_type}: treated against control")
        significant = genes.query("p_adjusted < 0.05")["gene"].tolist()
        assert page.locator("#top-genes .gene").all_inner_texts() == significant[:15]


def test_the_volcano_plot_names_both_sides_and_finds_any_gene(page, study):
    genes = pd.read_csv(study / "group-all/differential.csv").query(
        "cell_type == 'Mononuclear phagocyte'"
    )
    button(page, "Plot the genes of Mononuclear phagocyte").click()
    plot = page.locator("#volcano svg")
    expect(plot).to_contain_text("Mononuclear phagocyte: treated against control")
    assert {RAISED_GENE, FALLEN_GENE} <= set(plot.locator(".labels text").all_text_contents())

    unchanged = genes.dropna(subset="p_adjusted").iloc[-1]
    page.get_by_label("Find a gene").fill(unchanged["gene"].lower())
    expect(page.locator("#volcano-found")).to_contain_text(f"{unchanged['gene']}: log2 fold change")
    page.get_by_label("Find a gene").fill(RAISED_GENE)
    ring = plot.locator("circle").bounding_box()
    page.mouse.move(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    expect(plot.locator(".hovered")).to_contain_text(f"{RAISED_GENE}: log2 fold change")
    with page.expect_download() as download:
        button(page, "Save differential expression as SVG").click()
    name = "all-differential-expression-in-Mononuclear-phagocyte-treated-against-control.svg"
    assert download.value.suggested_filename == name


def test_a_type_given_in_the_group_s_report_reaches_the_samples(cli, visit, study, tmp_path):
    out = shutil.copytree(study, tmp_path / "out")
    page = visit(out / "group-all/report.html")
    page.locator("#select-group").select_option(label="Cluster 0")
    give_type(page, "Ours")
    counts = type_counts(page)
    review = download_review(page, tmp_path / "review.json")
    assert cli("review", "apply", review, "--out", out / "group-all").code == 0
    assert "Ours" in set(pd.read_csv(out / "a1/cells.csv")["cell_type"])
    reload(page)
    assert (n_decisions(page), type_counts(page)["Ours"]) == (0, counts["Ours"])
    expect(page.locator("#applied-rows")).to_contain_text("OursAda")


def test_the_index_says_what_stands_apart_and_what_was_not_assessed(visit, study):
    page = visit(study / "index.html")
    small = page.locator("tbody").filter(has=page.get_by_role("link", name="b <i>2"))
    expect(small).to_contain_text("Not all assessed")
    expect(small.locator(".not-assessed")).to_contain_text("Doublets were not assessed")
    shallow = page.locator("tbody").filter(has=page.get_by_role("link", name=SHALLOW))
    expect(shallow).to_contain_text(f"{SHALLOW} stands apart")
    expect(shallow).not_to_contain_text("Not all assessed")
    expect(page.locator("tbody").first).to_contain_text("treated against control")
    page.get_by_role("link", name="all", exact=True).click()
    expect(page.locator("#samples")).to_be_visible()
