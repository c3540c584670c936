"""What a report says of plates, and of counts that aren't the usual kind."""

import anndata
import numpy as np
import pandas as pd
from playwright.sync_api import expect

import cellsight
from tests import samples
from tests.expression.test_plates import write_plates
from tests.reporting.pages import n_decisions
from tests.samples import QUICK


def test_each_plate_has_its_map_and_says_what_was_assessed(visit, tmp_path):
    wells = [f"{row}{column:02}" for row in "ABCDEFGH" for column in range(1, 13)]
    depths = {f"full_{well}": 20_000 for well in wells} | {"full_C03": 70_000}
    depths |= {f"few{plate}_{well}": 5_000 for plate in range(9) for well in wells[:12]}
    depths |= {"few7_A01": 3, "few7_A02": 3}
    counts = write_plates(tmp_path / "plates.h5ad", depths)
    page = visit(
        cellsight.run(
            out=tmp_path / "out", counts=counts, umis=True, annotator="none", **QUICK
        ).report
    )
    expect(page.locator("#summary .not-assessed").first).to_contain_text("on 9 of 10 plates")
    worst = page.locator("#plate-results tbody tr").first
    assert worst.locator("th, td").all_inner_texts()[:3] == ["few7", "10", "2 (16.7%)"]
    page.get_by_role("link", name="Plates and review").click()
    expect(page.locator("#site-name")).to_have_text("full_C03: Doublet")
    expect(page.locator("#site-notes")).to_contain_text(
        "It passes QC although it is called Doublet"
    )
    page.keyboard.press("ArrowDown")
    page.keyboard.press("0")
    expect(page.locator("#site-name")).to_have_text("full_D03: Missing (your call)")
    assert n_decisions(page) == 1

    drawn = []
    for turn in range(2):
        page.locator("#plate-page").select_option(index=turn)
        drawn += [one.get_by_role("button").count() for one in page.locator(".plate").all()]
    assert sorted(drawn) == [12] * 9 + [96]
    assessed = page.locator("#review .lined tbody tr")
    expect(assessed.filter(has_text="few3")).to_contain_text("cannot assess")
    assert assessed.count() == 10


def test_tpm_is_marked_as_not_counts_and_no_mitochondrial_limit_is_claimed(visit, pbmc, tmp_path):
    pbmc = pbmc[:150, ~pbmc.var_names.str.startswith("MT-")].copy()
    values = pbmc.X.toarray() / np.random.default_rng(0).uniform(0.5, 5, pbmc.n_vars)
    pbmc.X = 1e6 * values / values.sum(axis=1, keepdims=True)
    counts = samples.saved(pbmc, tmp_path / "tpm.h5ad")
    page = visit(
        cellsight.run(out=tmp_path / "out", counts=counts, annotator="pbmc", **QUICK).report
    )
    expect(page.locator("#summary")).to_contain_text("These values are not counts")
    assert "Total (not counts)" in page.locator("#table-head th").all_inner_texts()
    quality = page.locator("#quality")
    expect(quality).to_contain_text("No mitochondrial genes were found")
    expect(quality).not_to_contain_text("Most mito.")
    expect(quality).to_contain_text("By a former symbol")


def test_a_mixture_shows_each_species_share(visit, pbmc, tmp_path):
    is_human = np.arange(90) < 60
    own = pbmc.X[:90].toarray()
    human = own * is_human[:, None]
    mouse = own * ~is_human[:, None]
    mouse[:5] = own[-5:]
    names = [f"GRCh38_{gene}" for gene in pbmc.var_names]
    names += [f"mm10___{gene.capitalize()}" for gene in pbmc.var_names]
    mixture = anndata.AnnData(np.hstack([human, mouse]), pbmc.obs[:90], pd.DataFrame(index=names))
    counts = samples.saved(mixture, tmp_path / "mixture.h5ad")
    page = visit(
        cellsight.run(out=tmp_path / "out", counts=counts, annotator="none", **QUICK).report
    )
    expect(page.locator("#quality tr").filter(has_text="Mixed")).to_contain_text("Mixed 5 5.6%")
    expect(page.locator("#histograms")).to_contain_text("Human % of counts")
    assert {"Human %", "Mouse %"} <= set(page.locator("#table-head th").all_inner_texts())
