"""Studies on a cluster, from `submit --samplesheet`."""

import pytest

from cellsight.client import require_success
from cellsight.cluster.gateway import reviews
from cellsight.cluster.runs import RunId, Runs
from cellsight.core.progress import Silent
from cellsight.embedded.batches import run_samplesheet
from cellsight.v1 import gateway_pb2 as api
from tests import released
from tests.reviews import cells_in, types_table
from tests.stack.helpers import bucket_of, ended, frozen, settings_of
from tests.studies.contract import StudyContract, write_sheet

ANNOTATOR = released.SECOND.folder / "annotator"


class Cluster:
    def __init__(self, stack, client, sheet, out, ids):
        self.stack, self.client, self.sheet, self.out, self.ids = stack, client, sheet, out, ids

    def succeed(self, name):
        require_success(name, ended(self.client, self.ids[name]))

    def results(self, name):
        ended(self.client, self.ids[name])
        self.client.download(self.ids[name], self.out / name)
        return self.out / name

    def extend(self, name, **options):
        self.client.submit(extend=self.ids[name], **options)
        self.succeed(name)

    def review(self, name, table):
        self.client.apply_review(self.ids[name], table.read_bytes(), "Lin")
        self.succeed(name)

    def cancelled_review(self, name, table):
        with frozen(self.stack, "reporting"):
            self.client.apply_review(self.ids[name], table.read_bytes(), "Lin")
            self.client.cancel(self.ids[name])

    def review_without_refresh(self, name, table):
        with frozen(self.stack, "ingest"):
            self.review(name, table)
            assert self.client.cancel(self.ids["group-pair"]).status.stale

    def take_up(self, name, table):
        self.client.retry(self.ids[name])
        self.succeed(name)


@pytest.fixture
def mode(cli, stack, client, tmp_path):
    sheet, out = write_sheet(tmp_path), tmp_path / "out"
    flags = ["--compare", "condition", "--annotator", ANNOTATOR, "--out", out]
    submitted = cli("submit", "--samplesheet", sheet, *flags)
    assert submitted.code == 0, submitted.err
    ids = {folder: run_id for run_id, folder in map(str.split, submitted.out.splitlines()[:3])}
    return Cluster(stack, client, sheet, out, ids)


class TestOnACluster(StudyContract):
    pass


def names_in(folder):
    return {path.relative_to(folder) for path in folder.glob("[!.]*/[!.]*")}


def test_a_sheet_downloads_as_it_runs_on_a_laptop_and_takes_another_baseline(mode, tmp_path):
    here = tmp_path / "here"
    run_samplesheet(mode.sheet, {"compare": "condition", "annotator": ANNOTATOR}, here, Silent())
    assert names_in(mode.out) == names_in(here)
    for name in ("index.html", "group-pair/cells.csv", "group-pair/composition.csv"):
        assert (mode.out / name).read_bytes() == (here / name).read_bytes(), name

    mode.extend("group-pair", baseline="stim")
    assert ",ctrl,stim," in (mode.results("group-pair") / "composition.csv").read_text()


def test_a_studys_review_that_races_a_members_is_applied_whole(mode, tmp_path, monkeypatch):
    cells = cells_in(mode.results("group-pair")).query("qc == 'pass'").index
    of_study = types_table(tmp_path / "study.csv", {cells[0]: "Plasma", cells[-1]: "Plasma"})
    of_member = types_table(tmp_path / "member.csv", {cells[-2].removeprefix("stim:"): "Mast"})
    share_out = reviews.shares_by_sample

    def share_out_while_a_member_is_reviewed(*arguments):
        mode.client.apply_review(mode.ids["stim"], of_member.read_bytes(), "Ada")
        return share_out(*arguments)

    monkeypatch.setattr(reviews, "shares_by_sample", share_out_while_a_member_is_reviewed)
    runs = Runs(settings_of(mode.stack), bucket_of(mode.stack), None)
    study = runs.load(RunId("alpha", mode.ids["group-pair"]))
    request = api.ApplyReviewRequest(review=of_study.read_bytes(), reviewer="Lin")
    reviews.apply_review(runs, study, request)

    found = cells_in(mode.results("group-pair"))["cell_type"]
    assert list(found[[cells[0], cells[-2], cells[-1]]]) == ["Plasma", "Mast", "Plasma"]
    listed = mode.client.reviews(mode.ids["group-pair"])
    assert {name: len(own) for name, own in listed.items()} == {"ctrl": 1, "stim": 2}
