"""A run folder through damage, changing inputs and a full disk."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight import InputError
from cellsight.ingest.counts import intake
from cellsight.runs.artifacts import counts as stored_counts
from cellsight.runs.sources import local_path, local_stamp, pin
from tests import released
from tests.reviews import cells_in, types_table
from tests.samples import QUICK, Steps

OPTIONS = {"counts": released.INPUTS / "ctrl.h5ad", "annotator": released.ANNOTATOR, **QUICK}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    return cellsight.run(out=tmp_path_factory.mktemp("first") / "out", **OPTIONS).folder


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "out")


def hidden(out, pattern):
    return next((out / ".cellsight").glob(pattern))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def empty(path):
    path.write_bytes(b"")


def test_the_manifest_says_where_everything_is(out):
    manifest = json.loads(hidden(out, "manifest.json").read_text())
    assert manifest["format_version"] == 2
    results = {(out / ".cellsight" / key).resolve() for key in manifest["results"].values()}
    assert results == set(out.resolve().glob("[!.]*"))
    stages = manifest["stages"]["outputs"]
    assert set(stages) == {"counts", "cells", "plan", "labels", "rows"}
    assert hidden(out, f"{stages['labels']['location']}/card.json").is_file()


@pytest.mark.parametrize(
    ("pattern", "damage", "redone"),
    [
        ("run/outputs/ingest_counts-*/*/shard-0.*", flip_a_bit, {"Reading counts"}),
        ("run/outputs/join_labels-*/*/labels.table", Path.unlink, {"Joining labels"}),
        ("run/done/assess_cells-*", empty, {"Checking quality"}),
        ("state.json", empty, set()),
        ("state.json", Path.unlink, set()),
    ],
)
def test_a_missing_or_damaged_file_is_made_again(out, pattern, damage, redone):
    before = cells_in(out)
    damage(hidden(out, pattern))
    steps = Steps()
    cellsight.run(out=out, progress=steps, **OPTIONS)
    assert steps.seen == ({*redone, "Writing the report"} if redone else set())
    pd.testing.assert_frame_equal(cells_in(out), before)


@pytest.mark.parametrize("pattern", ["manifest.json", "run/outputs/join_labels-*/*/labels.npy"])
def test_a_review_makes_a_damaged_file_again(cli, out, tmp_path, pattern):
    empty(hidden(out, pattern))
    cell = cells_in(out).index[0]
    table = types_table(tmp_path / "types.csv", {cell: "Plasma"})
    assert cli("review", "apply", table, "--out", out, "--reviewer", "Lin").code == 0
    assert cells_in(out).loc[cell, "cell_type"] == "Plasma"


def test_what_dead_attempts_left_is_removed(out):
    left = [
        hidden(out, "run/outputs/ingest_counts-*") / "dead/shard-0.arrays",
        out / ".cellsight/run/outputs/draw_cells-0123/dead/drawn",
        out / ".cellsight/scratch/dead/out/shard-0.arrays",
    ]
    for file in left:
        file.parent.mkdir(parents=True)
        file.write_bytes(b"half")
    cellsight.run(out=out, **OPTIONS)
    assert not any(file.exists() for file in left)


@pytest.mark.parametrize("put_back", [False, True])
def test_counts_that_change_while_they_are_read_fail_the_run(tmp_path, monkeypatch, put_back):
    counts = shutil.copy(released.INPUTS / "chip.csv", tmp_path / "chip.csv")
    whole, times = counts.read_bytes(), counts.stat()
    open_counts, store_counts = intake.open_counts, intake.store_counts

    def restore():
        counts.write_bytes(whole)
        os.utime(counts, ns=(times.st_atime_ns, times.st_mtime_ns))

    def cut_short(*arguments, **keywords):
        counts.write_bytes(whole[: whole.index(b"\n", len(whole) // 2) + 1])
        return open_counts(*arguments, **keywords)

    def store(*arguments, **keywords):
        shards = store_counts(*arguments, **keywords)
        if put_back:
            restore()
        return shards

    with monkeypatch.context() as patch:
        patch.setattr(intake, "open_counts", cut_short)
        patch.setattr(intake, "store_counts", store)
        with pytest.raises(InputError, match=r"chip\.csv: changed while it was being read"):
            cellsight.run(out=tmp_path / "out", counts=counts, **QUICK)
    restore()
    cells = cellsight.run(out=tmp_path / "out", counts=counts, **QUICK).cells()
    np.testing.assert_array_equal(
        cells["n_counts"], pd.read_csv(counts, index_col=0).sum()[cells["cell_id"]]
    )


def test_a_folder_that_gains_a_file_has_changed(tmp_path):
    (tmp_path / "block_1_1.png").write_bytes(b"first")
    source = pin(tmp_path)
    before = local_stamp(source)
    (tmp_path / "block_1_2.png").write_bytes(b"second")
    assert local_stamp(source) != before
    with pytest.raises(InputError, match="has changed since the run began"):
        local_path(source, tmp_path)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gets_one_message(cli, tmp_path, monkeypatch):
    command = ("run", "--counts", OPTIONS["counts"], "--no-analysis", "--out", tmp_path / "out")
    write_table = stored_counts.write_table
    with monkeypatch.context() as patch:
        patch.setattr(stored_counts, "write_table", lambda _, t: write_table(Path("/dev/full"), t))
        ended = cli(*command)
    assert ended.code == 1
    assert ended.errors == [
        f"error: {tmp_path / 'out'}: is on a disk with no room left. "
        "Free some, and give the same command again."
    ]
    assert cli(*command).code == 0
