"""The releases' runs in a real bucket, served by today's services, and reviews through them."""

import json

import pandas as pd
import pytest

import cellsight
from cellsight import InputError
from cellsight.client import Client
from cellsight.cluster.adapters.kafka import Broker
from cellsight.ingest.pictures.crop_sets import read_crop_sets
from cellsight.runs.sources import pin
from cellsight.v1 import gateway_pb2 as api
from tests import released
from tests.reviews import call_file, cells_in, types_file, types_table
from tests.stack.helpers import bucket_of, ended, settings_of


class Bucket:
    """Puts the stored runs into MinIO, without their inputs and models unless a test asks."""

    def __init__(self, folder, stack):
        self.folder, self._store = folder, bucket_of(stack)
        self.ids = json.loads((folder / "run-ids.json").read_text())

    def load(self, *patterns):
        objects = self.folder / "objects"
        for file in (file for pattern in patterns for file in objects.glob(pattern)):
            if file.is_file():
                self._store.write(file.relative_to(objects).as_posix(), file.read_bytes())

    def run(self, name):
        self.load(f"runs/released/{self.ids[name]}/**/*", f"index/released/{self.ids[name]}")
        return self.ids[name]


@pytest.fixture
def bucket(stack, tmp_path):
    return Bucket(released.unpack("bucket", tmp_path), stack)


@pytest.fixture
def client(stack, monkeypatch):
    monkeypatch.setenv("CELLSIGHT_TOKEN", stack.tokens["released"])
    client = Client()
    yield client
    client.close()


def cells_of(client, run_id, folder):
    status = ended(client, run_id)
    assert status.state == api.STATE_SUCCEEDED, status.message
    client.download(run_id, folder / run_id)
    return cells_in(folder / run_id)


def test_a_chip_downloads_and_takes_a_review_made_on_a_laptop(cli, client, bucket, tmp_path):
    run_id = bucket.run("chip")
    before = cells_of(client, run_id, tmp_path)
    assert before.loc["COL01_ROW01", "reviewed_by"] == "Ada"
    assert all(step.done == step.total for step in client.get(run_id).status.steps)

    laptop = released.unpack("folders", tmp_path) / "chip/run.json"
    subject = json.loads(laptop.read_text())["inputs"]["image"]["digest"]
    with pytest.raises(InputError, match="another picture"):
        client.apply_review(
            run_id, call_file(tmp_path / "r", "x", "COL02_ROW02", None).read_bytes()
        )
    review = call_file(tmp_path / "review.json", subject, "COL02_ROW02", "Singlet")
    assert cli("review", "apply", review, "--run", run_id).code == 0
    after = cells_of(client, run_id, tmp_path)
    assert list(after.loc["COL02_ROW02", ["qc", "cell_type"]]) == ["pass", "CD14 Mono"]
    pd.testing.assert_frame_equal(
        after[before.columns].drop("COL02_ROW02"), before.drop("COL02_ROW02")
    )

    assert cli("review", "export", "--run", run_id, "--out", tmp_path / "labels").code == 0
    assert [len(crop.boxes) for crop in read_crop_sets([tmp_path / "labels"])] == [2]


def test_corrections_pass_between_samples_and_their_group(cli, client, bucket, tmp_path):
    ctrl, stim, group = (bucket.run(name) for name in ("ctrl", "stim", "group"))
    assert len(cells_of(client, group, tmp_path)) == 150

    def correct(run_id, types):
        table = types_table(tmp_path / "types.csv", types)
        assert cli("review", "apply", table, "--run", run_id, "--reviewer", "Lin").code == 0

    first, second = (cells_of(client, run_id, tmp_path).index[0] for run_id in (ctrl, stim))
    correct(ctrl, {first: "Plasma"})
    assert cells_of(client, group, tmp_path).loc[f"ctrl:{first}", "cell_type"] == "Plasma"
    correct(group, {f"stim:{second}": "CD8 T"})
    shown = ["cell_type", "model_cell_type", "corrected_by"]
    assert list(cells_of(client, stim, tmp_path).loc[second, shown]) == ["CD8 T", "B", "Lin"]
    assert {"Plasma", "CD8 T"} < set(cells_of(client, group, tmp_path)["cell_type"])


def test_runs_that_had_not_finished_go_on_with_their_options(stack, client, bucket, tmp_path):
    client.push_model(released.ANNOTATOR)
    bucket.load("uploads/released/*/query.h5ad", "uploads/released/*/broken.csv")
    unfinished, cancelled, failed = map(bucket.run, ("unfinished", "cancelled", "failed"))
    bucket.load("active/**/*")
    broker = Broker(settings_of(stack))
    broker.publish("imaging", unfinished, (bucket.folder / "delivery").read_bytes())
    broker.close()
    for run_id in (cancelled, failed):
        client.retry(run_id)

    expected = cellsight.run(
        out=tmp_path / "here",
        counts=released.INPUTS / "query.h5ad",
        annotator=released.ANNOTATOR,
        min_genes=120,
        batch_correction="none",
        analysis=False,
    )
    shown = ["qc", "cell_type"]
    for run_id in (unfinished, cancelled):
        found = cells_of(client, run_id, tmp_path)
        pd.testing.assert_frame_equal(found[shown], cells_in(expected.folder)[shown])
        record = json.loads((tmp_path / run_id / "run.json").read_text())
        assert record["settings"] == expected.record["settings"]
    assert ended(client, failed).message.startswith("broken.csv: ")


def test_a_review_made_on_a_laptop_applies_to_a_run_from_the_inbox(stack, client, tmp_path):
    counts = released.INPUTS / "ctrl.h5ad"
    bucket_of(stack).write("inbox/released/loose/ctrl.h5ad", counts.read_bytes())
    run_id = client.submit(counts="inbox:loose/ctrl.h5ad", analysis=False).id
    cell = cells_of(client, run_id, tmp_path).index[0]
    review = types_file(tmp_path / "review.json", pin(counts).digest, "NK", cell_ids=[cell])
    client.apply_review(run_id, review.read_bytes())
    assert cells_of(client, run_id, tmp_path).loc[cell, "cell_type"] == "NK"


@pytest.fixture
def second(stack, tmp_path):
    return Bucket(released.SECOND.unpack("bucket", tmp_path), stack)


def test_the_second_releases_study_and_chip_download_and_take_reviews(client, second, tmp_path):
    names = ("anna-ctrl", "anna-stim", "ben-ctrl", "ben-stim", "group-pilot", "chip", "extended")
    *_, study, chip, extended = map(second.run, names)
    assert not client.get(study).status.stale
    for run_id in (study, chip, extended):
        client.download(run_id, tmp_path / run_id)
        before = cells_in(tmp_path / run_id)
        cell = before.query("qc == 'pass'").index[-1]
        table = types_table(tmp_path / "types.csv", {cell: "Plasma"})
        client.apply_review(run_id, table.read_bytes(), "Lin")
        after = cells_of(client, run_id, tmp_path)
        assert after.loc[cell, "cell_type"] == "Plasma"
        kept = before.drop(index=cell, columns="cluster")
        pd.testing.assert_frame_equal(after.loc[kept.index, kept.columns], kept)


def test_the_second_releases_unfinished_runs_go_on(stack, client, second, tmp_path):
    client.push_model(released.SECOND.folder / "annotator")
    second.load("uploads/**/*", "models/**/*")
    unfinished, cancelled = map(second.run, ("unfinished", "cancelled"))
    second.load("active/**/*")
    client.retry(cancelled)
    for run_id in (unfinished, cancelled):
        assert cells_of(client, run_id, tmp_path)["cell_type"].nunique() > 3
