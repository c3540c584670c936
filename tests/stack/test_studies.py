"""Studies on a cluster, from `submit --samplesheet`."""

import json

import pytest

from cellsight.client import require_success
from cellsight.cluster.gateway import reviews, studies
from cellsight.cluster.runs import QUEUED, RunId, Runs
from cellsight.core.progress import Silent
from cellsight.embedded.batches import run_samplesheet
from cellsight.v1 import gateway_pb2 as api
from infra.local.processes import until
from tests import released
from tests.expression.hashed_lanes import write_hashed_lane
from tests.reviews import cells_in, types_table
from tests.stack.helpers import bucket_of, ended, frozen, restarted, settings_of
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

    def stored_counts():
        keys = bucket_of(mode.stack).keys(f"runs/alpha/{mode.ids['group-pair']}")
        return [key for key in keys if key.endswith("/cells.h5ad")]

    [before] = stored_counts()
    mode.extend("group-pair", baseline="stim")
    assert stored_counts() == [before]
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


def test_review_list_shows_a_studys_decisions_and_each_members_own(cli, mode, tmp_path):
    def listed(name):
        printed = cli("review", "list", "--run", mode.ids[name])
        assert printed.code == 0, printed.err
        return printed.out.splitlines()

    assert listed("group-pair") == ["No review has been applied."]
    cells = cells_in(mode.results("group-pair")).query("qc == 'pass'").index
    table = types_table(tmp_path / "types.csv", {cells[0]: "Plasma", cells[-1]: "Mast"})
    mode.review("group-pair", table)

    def decisions(name):
        rows = [line.split("\t") for line in listed(name)[1:]]
        return sorted([sample, *rest] for sample, _, *rest in rows)

    of_ctrl = ["ctrl", "Lin", "type", "Plasma", "1", "1", cells[0].removeprefix("ctrl:")]
    of_stim = ["stim", "Lin", "type", "Mast", "1", "1", cells[-1].removeprefix("stim:")]
    assert decisions("group-pair") == [of_ctrl, of_stim]
    assert decisions("stim") == [of_stim]


def test_two_hashed_lanes_give_one_study_embedded_submitted_and_from_the_inbox(
    cli, stack, client, tmp_path
):
    lanes = tmp_path / "lanes"
    lanes.mkdir()
    rows = ["sample,counts,tags,group,compare,annotator"]
    for seed, name in enumerate(["left", "right"]):
        lane = write_hashed_lane(lanes, name, n_cells=200, seed=seed)
        rows.append(f"{name},{lane.counts.name},{lane.tags.name},pool,condition,pbmc")
    (lanes / "samplesheet.csv").write_text("\n".join(rows))
    bucket, folder = bucket_of(stack), "inbox/alpha/hashed"
    for file in lanes.iterdir():
        bucket.write(f"{folder}/{file.name}", file.read_bytes())
    bucket.write(f"{folder}/READY", b"")

    for command in ("run", "submit"):
        done = cli(command, "--samplesheet", lanes / "samplesheet.csv", "--out", tmp_path / command)
        assert done.code == 0, done.err
    started = until(lambda: bucket.read(f"{folder}/samplesheet.runs.json"), "the inbox's runs")
    study = json.loads(started)["group-pool"]
    require_success(study, ended(client, study))
    client.download(study, tmp_path / "inbox/group-pool")

    tables = ["cells", "samples", "markers", "composition", "differential"]
    for name in (*(f"{table}.csv" for table in tables), "pseudobulk.h5ad"):
        here, *there = (tmp_path / way / "group-pool" / name for way in ("run", "submit", "inbox"))
        assert [path.read_bytes() == here.read_bytes() for path in there] == [True, True], name


def test_a_study_that_is_cancelled_as_it_starts_stays_cancelled(mode, tmp_path):
    table = types_table(tmp_path / "types.csv", {cells_in(mode.results("ctrl")).index[0]: "NK"})
    runs = Runs(settings_of(mode.stack), bucket_of(mode.stack), None)
    with frozen(mode.stack, "expression"):
        mode.client.apply_review(mode.ids["ctrl"], table.read_bytes(), "Lin")
        waiting = runs.load(RunId("alpha", mode.ids["group-pair"]))
        mode.client.cancel(mode.ids["group-pair"])
    mode.succeed("ctrl")
    assert not studies.start_study(runs, waiting)
    assert ended(mode.client, mode.ids["group-pair"]).state == api.STATE_CANCELLED


def test_a_study_starts_as_its_members_end_and_waits_for_no_sweep(mode):
    with restarted(mode.stack, "gateway", sweep_seconds=3600):
        mode.extend("ctrl", max_genes=5000)
        mode.succeed("group-pair")
        assert not mode.client.get(mode.ids["group-pair"]).status.stale


def test_a_waiting_study_starts_though_a_rival_for_its_epoch_has_queued_it(mode):
    mode.succeed("group-pair")
    runs = Runs(settings_of(mode.stack), bucket_of(mode.stack), None)
    study = runs.load(RunId("alpha", mode.ids["group-pair"]))
    # The rival, which would have started the study, has got as far as its first marker.
    runs.store.write(study.run.marker(QUEUED, study.number + 1), b"")
    mode.extend("ctrl", max_genes=5000)
    mode.succeed("group-pair")
