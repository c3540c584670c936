"""The report of a raw lane of hashed samples, in a folder of Cell Ranger's."""

import anndata
import pytest
from playwright.sync_api import expect

import cellsight
from tests.count_files import with_soup, write_h5, write_lines
from tests.expression.hashed_lanes import write_hashed_lane
from tests.reporting.pages import TABLET, overflows_sideways

N_EMPTY = 2000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lane")
    lane = write_hashed_lane(folder, failed=["t2"])
    raw = with_soup(anndata.read_h5ad(lane.counts), N_EMPTY, size=40)
    raw.var["gene_ids"] = raw.var_names
    path = folder / "outs/raw_feature_bc_matrix.h5"
    write_h5(path, {"matrix": raw}, feature_type=raw.var["feature_types"])
    write_lines(folder / "outs/metrics_summary.csv", ["Valid Barcodes,<b>Reads", '98.3%,"2,272"'])
    options = {"counts": folder / "outs", "tags": lane.tags, "annotator": "pbmc", "max_genes": 450}
    return cellsight.run(out=folder / "out", **options)


def test_a_lane_shows_its_ranks_tags_metrics_and_qc(visit, run):
    page = visit(run.report)
    cells = run.cells()
    droplets = cells[cells["qc"] != "empty_droplet"]
    n_passing = (cells["qc"] == "pass").sum()
    expect(page.locator("#summary")).to_contain_text(f"{n_passing} of {len(droplets)} droplets")
    expect(page.locator("#outcomes")).to_contain_text("No clear sample")
    expect(page.locator("#lane-table tbody")).to_contain_text(f"{len(cells) - len(droplets):,}")
    expect(page.locator("#lane-table")).not_to_contain_text("expected")
    assert page.locator("#barcode-ranks [stroke-linecap] path").count() > 50
    expect(page.locator("#tags svg")).to_contain_text("t2 (Hashtag_4)Failed")
    assert page.locator("#metrics tr").all_inner_texts() == [
        "Valid Barcodes\t98.3%",
        "<b>Reads\t2,272",
    ]
    assert sorted(page.locator("#samples tbody th").all_inner_texts()) == ["c1", "c2", "t1"]
    expect(page.locator("#sample-quality .legend")).to_contain_text("Too many genes")
    by_type = page.locator("#type-failures tbody td:last-child").all_inner_texts()
    assert sum(map(int, by_type)) == (cells["qc"] == "high_genes").sum() > 0
    assert page.locator("#review, #queue").count() == 0
    page.set_viewport_size(TABLET)
    assert not overflows_sideways(page)
