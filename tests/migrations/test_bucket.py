"""The first release's runs in a bucket are found. tests/stack/test_released.py serves them."""

import json

import pytest

from cellsight.cluster import results
from cellsight.core.store import FolderStore
from cellsight.migrations.buckets import parse_epoch
from cellsight.runs.sources import pin
from cellsight.runs.task_options import options_of
from tests import released


@pytest.fixture
def bucket(tmp_path):
    return released.unpack("bucket", tmp_path)


def prefix_of(bucket, name):
    return f"runs/released/{json.loads((bucket / 'run-ids.json').read_text())[name]}"


@pytest.mark.parametrize(("name", "epoch", "n_reviewed"), [("chip", 1, 0), ("chip", 2, 1)])
def test_each_epoch_has_its_own_results(bucket, name, epoch, n_reviewed):
    store = FolderStore(bucket / "objects")
    manifest = results.last_good(store, prefix_of(bucket, name), epoch).manifest
    files = results.downloads(manifest)
    assert {"cells.csv", "cells.h5ad", "report.html", "cellsight_mqc.json"} < set(files)
    assert ("reviews.json" in files) == bool(n_reviewed)
    record = json.loads(store.read(files["run.json"]))
    assert (record["status"], record["summary"]["reviewed"]) == ("complete", n_reviewed)
    assert manifest.spec.picture.image.subject == pin(released.INPUTS / "chip.jpg").digest


def test_an_unfinished_run_keeps_its_options(bucket):
    store, prefix = FolderStore(bucket / "objects"), prefix_of(bucket, "unfinished")
    assert results.last_good(store, prefix, 1) is None
    options = options_of(parse_epoch(prefix, store.read(f"{prefix}/state/0001/spec")).spec)
    assert (options.min_genes, options.batch_correction, options.analysis) == (120, "none", False)
