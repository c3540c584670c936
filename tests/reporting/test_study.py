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
    TABLET,
    download_review,
    give_type,
    n_decisions,
    overflows_sideways,
    reload,
    type_counts,
    wait_until_drawn,
)

# The last is too small for its doublets to be assessed.
SAMPLES = {"a1": (0, 210), "a2": (210, 420), "b1": (420, 620), "b <i>2": (620, 700)}
RAISED_GENE = "FTL"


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
            cells.X = counts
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
            "cells => cells.map((cell) => [cell.textContent, cell.firstChild.style.background])"
        )
    )


def test_the_group_s_report_has_each_sample_and_links_to_it(page):
    lines = page.locator("#samples tbody tr")
    assert lines.locator("th").all_inner_texts() == list(SAMPLES)
    expect(lines.last).to_contain_text("Not assessed")
    expect(lines.first).not_to_contain_text("Not assessed")
    expect(page.locator("#summary .not-assessed").first).to_contain_text("b <i>2")
    for label in (*SAMPLES, "control", "treated"):
        expect(page.locator("#shares svg")).to_contain_text(label)
    page.locator("#map-colour").select_option(label="condition")
    expect(page.locator("#map .legend")).to_have_text("condition:controltreated")
    page.set_viewport_size(TABLET)
    assert not overflows_sideways(page)

    in_group = swatch_colours(page)
    lines.last.get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("b <i>2")
    wait_until_drawn(page)
    in_sample = swatch_colours(page)
    assert len(set(in_sample.values())) == len(in_sample) > 2
    assert in_sample.items() <= in_group.items()


def test_each_type_has_its_volcano_plot_and_top_genes(page, study):
    differential = pd.read_csv(study / "group-all/differential.csv")
    tested = differential.dropna(subset="p_adjusted")
    assert page.locator("[data-comparison]").count() == differential["cell_type"].nunique()
    assert tested["cell_type"].nunique() > 1
    for cell_type, genes in tested.groupby("cell_type"):
        page.locator("#compared").get_by_role("button", name=cell_type, exact=True).click()
        expect(page.locator("#volcano svg")).to_contain_text(
            f"{cell_type}: treated against control"
        )
        assert page.locator("#top-genes td").first.inner_text() == genes["gene"].iloc[0]
    page.locator("#comparison").select_option(index=0)
    expect(page.locator("#volcano .legend")).to_contain_text("Higher in treated")
    assert RAISED_GENE in page.locator("#compared tbody").last.inner_text()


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
    assert (n_decisions(page), type_counts(page)) == (0, counts)


def test_the_index_says_what_was_not_assessed(visit, study):
    page = visit(study / "index.html")
    small = page.locator("tbody").filter(has=page.get_by_role("link", name="b <i>2"))
    expect(small).to_contain_text("Not all assessed")
    expect(small.locator(".not-assessed")).to_contain_text("Doublets were not assessed")
    page.get_by_role("link", name="all", exact=True).click()
    expect(page.locator("#samples")).to_be_visible()
