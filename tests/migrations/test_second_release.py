"""What 0.2.0 stored opens whole, with its install, models and inputs gone."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight.cluster import results
from cellsight.core.store import FolderStore
from tests.released import SECOND
from tests.reviews import call_file, cells_in, types_table

# A review draws the map again.
OF_THE_MAP = ["cluster"]


@pytest.fixture
def folders(tmp_path):
    return SECOND.unpack("folders", tmp_path)


def record_in(folder):
    return json.loads((folder / "run.json").read_text())


def assert_same_but_for(changed, after, before):
    kept = before.drop(index=changed, columns=OF_THE_MAP)
    pd.testing.assert_frame_equal(after.loc[kept.index, kept.columns], kept)
    assert list(after.index) == list(before.index)


@pytest.mark.parametrize(
    ("bundle", "labels"),
    [("annotator", "query-labels.csv"), ("celltypist", "celltypist-labels.csv")],
)
@pytest.mark.parametrize("method", ["auto", "none"])
def test_a_bundle_keeps_its_labels(bundle, labels, method):
    expected = pd.read_csv(SECOND.folder / labels, index_col=[0, 1], keep_default_na=False).loc[
        method
    ]
    query = anndata.read_h5ad(SECOND.folder / "inputs/query.h5ad")
    found = cellsight.annotate(query, annotator=SECOND.folder / bundle, batch_correction=method)
    for column in ("best_guess", "cell_type", "cell_ontology_id", "unknown_because"):
        assert list(found[column]) == list(expected[column]), column
    assert list(found["confidence"]) == pytest.approx(list(expected["confidence"]), abs=1e-3)


def test_a_chip_takes_a_review_and_keeps_all_else(cli, folders, tmp_path):
    chip = folders / "chip"
    before, record = cells_in(chip), record_in(chip)
    site = before.query("qc == 'pass'").index[-1]
    review = call_file(
        tmp_path / "review.json", record["inputs"]["image"]["digest"], site, "Doublet"
    )
    assert cli("review", "apply", review, "--out", chip).code == 0

    after = cells_in(chip)
    assert list(after.loc[site, ["qc", "reviewed_by"]]) == ["doublet", "Grace"]
    assert_same_but_for([site], after, before)
    assert record_in(chip)["models"] == record["models"]
    assert cli("review", "export", chip, "--out", tmp_path / "labels").code == 0


@pytest.mark.parametrize(("reviewed", "prefix"), [("ben-stim", ""), ("group-pilot", "ben-stim:")])
def test_a_review_reaches_a_raw_sample_and_its_study(cli, folders, tmp_path, reviewed, prefix):
    sample, study = folders / "study/ben-stim", folders / "study/group-pilot"
    before = {folder: cells_in(folder) for folder in (sample, study)}
    counts = {folder: anndata.read_h5ad(folder / "cells.h5ad").X.toarray() for folder in before}
    cell = before[sample].query("qc == 'pass'").index[0]
    table = types_table(tmp_path / "types.csv", {prefix + cell: "Plasma"})
    ended = cli("review", "apply", table, "--out", study.parent / reviewed, "--reviewer", "Lin")
    assert ended.code == 0, ended.err

    for folder, changed in ((sample, cell), (study, f"ben-stim:{cell}")):
        after = cells_in(folder)
        assert after.loc[changed, "cell_type"] == "Plasma"
        assert_same_but_for([changed], after, before[folder])
        now = anndata.read_h5ad(folder / "cells.h5ad")
        np.testing.assert_array_equal(now.X.toarray(), counts[folder])
    assert record_in(sample)["summary"]["rows"] == 720
    assert pd.read_csv(study / "differential.csv")["p_value"].notna().any()


def test_a_failed_extension_in_a_bucket_has_left_its_results_and_reviews(tmp_path):
    bucket = SECOND.unpack("bucket", tmp_path)
    run_id = json.loads((bucket / "run-ids.json").read_text())["extended"]
    standing = results.last_good(FolderStore(bucket / "objects"), f"runs/released/{run_id}", 3)
    assert standing.number == 2
    assert {"cells.csv", "reviews.json"} < set(results.downloads(standing.manifest))
