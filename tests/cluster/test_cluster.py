"""The cluster's logic that needs no server. tests/stack has the rest."""

import os
import pickle
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from cellsight import InputError
from cellsight.client import _uses_tls
from cellsight.cluster.adapters.calls import CallLimits
from cellsight.cluster.adapters.connections import proxy_for
from cellsight.cluster.adapters.kafka import Offsets
from cellsight.cluster.adapters.rpc import AccessError
from cellsight.cluster.adapters.s3_store import S3Store, StoredObject, region_of
from cellsight.cluster.gateway.admission import positions_in_queue
from cellsight.cluster.gateway.inbox.folders import folders_among
from cellsight.cluster.gateway.labs import Labs, new_token
from cellsight.cluster.inputs import key_of
from cellsight.cluster.lanes import deadline_of, is_large, lane_of
from cellsight.cluster.retry import retry_outages
from cellsight.cluster.runs import EpochId, RunId
from cellsight.cluster.settings import ClusterSettings
from cellsight.cluster.worker.executor import TaskCrashError
from cellsight.cluster.worker.scratch import OutputCache, ProcessFolder
from cellsight.core.errors import CellsightError, OutageError
from cellsight.v1.tasks_pb2 import RunSpec, Task
from tests.stack.stand_ins import Handler, serving

NOW = datetime.now(UTC)


def settings(**changes):
    """Nothing connects to these addresses."""
    required = {"s3_endpoint": "http://127.0.0.1:1", "kafka_servers": "127.0.0.1:1"}
    return ClusterSettings(**required | {"s3_access_key": "a", "s3_secret_key": "b"} | changes)


def queue(labs):
    return [EpochId(RunId(lab, str(n)), 1) for n, lab in enumerate(labs)]


@pytest.mark.parametrize(
    ("queued", "running", "expected"),
    [
        ("aaaa", {}, [0, 0, 1, 2]),
        ("aaab", {"a": 2}, [1, 2, 3, 0]),
        ("aabb", {"a": 2, "b": 1}, [2, 4, 1, 3]),
        ("abc", {}, [0, 0, 0]),
    ],
)
def test_labs_take_turns(queued, running, expected):
    positions = positions_in_queue(queue(queued), running, at_once=2)
    assert [positions[epoch] for epoch in queue(queued)] == expected


@given(st.text("abc", max_size=12), st.text("abc", max_size=5), st.integers(1, 4))
def test_no_lab_waits_with_nothing_running_and_each_keeps_its_order(queued, running, at_once):
    positions = positions_in_queue(queue(queued), Counter(running), at_once)
    for lab in set(queued):
        own = [positions[epoch] for epoch in queue(queued) if epoch.run.lab == lab]
        assert own == sorted(own)
        assert lab in running or own[0] == 0
    waiting = sorted(filter(None, positions.values()))
    assert waiting == list(range(1, len(waiting) + 1))
    assert not waiting or len(running) + len(queued) - len(waiting) >= at_once


@pytest.mark.parametrize(
    ("committed", "end", "has_passed"),
    [(4, 9, False), (5, 9, True), (0, 0, True), (0, 2, False)],
    ids=["still queued", "handled", "wiped", "wiped and filling"],
)
def test_a_message_is_lost_only_once_its_lane_has_passed_it(committed, end, has_passed):
    earlier = Offsets(committed={0: 3}, end={0: 5})
    now = Offsets(committed={0: committed, 1: 0}, end={0: end, 1: 7})
    assert now.has_passed(earlier) == has_passed


def test_size_decides_a_tasks_lane_and_deadline():
    spec = RunSpec(counts={"matrix": {"files": [{"size": 3_000_000_000}]}})
    whole, shard = Task(join_labels={}), Task(classify_cells={})
    assert [lane_of(task, spec, 10**8) for task in (whole, shard)] == [
        "annotation.large",
        "annotation",
    ]
    assert lane_of(whole, spec, 10**10) == "annotation"
    assert (is_large(spec, 10**8), is_large(spec, 10**10)) == (True, False)
    assert [deadline_of(task, spec, settings(), 0) for task in (whole, shard)] == [4800, 1800]
    assert deadline_of(shard, spec, settings(), 2) == 7200


def folders(*paths, size=0, modified=NOW):
    return folders_among(StoredObject(f"inbox/lab/{path}", size, "v", modified) for path in paths)


def test_a_folder_holds_what_is_below_it_and_nothing_beside_it():
    inside = ["2026/run/READY", "2026/run/SampleSheet.csv", "2026/run/in/ready.txt"]
    (folder,) = folders(*inside, "2026/run-2/x", "2026/run0/x", "2026/run/samplesheet.runs.json")
    assert [file.key for file in folder.files] == [f"inbox/lab/{path}" for path in inside]
    assert folder.sheet().name == "SampleSheet.csv"


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["a/ready", "a/samplesheet.csv"], "ready: starts nothing"),
        (["a/READY.txt", "a/samplesheet.csv"], "READY.txt: starts nothing"),
        (["a/RAEDY", "a/samplesheet.csv"], "RAEDY: starts nothing"),
        (["a/READY", "a/in/samplesheet.csv"], "in/samplesheet.csv: isn't read"),
        (["a/READY", "a/sample_sheet.csv"], "sample_sheet.csv: isn't read"),
        (["a/READY", "samplesheet.csv"], "is not in the folder"),
        (["READY", "a/samplesheet.csv"], "lies directly in the lab's inbox"),
    ],
)
def test_a_lab_is_told_what_it_misnamed_or_misplaced(paths, message):
    (folder,) = folders(*paths)
    with pytest.raises(InputError, match=message):
        folder.sheet()


def test_inputs_are_not_taken_for_a_misspelt_ready():
    assert folders("a/samplesheet.csv", "a/reads.txt", "a/README", size=900) == []


def test_only_more_files_or_a_new_ready_are_news():
    (whole,) = folders("a/READY", "a/1", "a/2")
    (part,) = folders("a/READY", "a/1", "a/samplesheet.errors.txt")
    (touched,) = folders("a/READY", "a/1", "a/2", modified=NOW + timedelta(seconds=1))
    assert part.fingerprints < whole.fingerprints
    assert not touched.fingerprints <= whole.fingerprints


@pytest.mark.parametrize("reference", ["inbox/../x", "inbox//x", "/inbox/x", "runs/x", "uploads/x"])
def test_a_reference_stays_in_its_lab(reference):
    with pytest.raises(InputError):
        key_of("lab", reference)


def test_the_last_good_labs_file_holds(tmp_path):
    (first, first_line), (second, second_line) = new_token("one"), new_token("two")
    file = tmp_path / "labs"
    file.write_text(f"{first_line}  # a comment\n")
    labs = Labs(file)
    file.write_text(f"{second_line}\n{first_line[:-1]}\n")
    assert (labs.lab_of(first), labs.names()) == ("one", {"one"})
    assert Labs(file).names() == {"two"}
    file.unlink()
    assert labs.lab_of(first) == "one"
    file.write_text(second_line)
    assert labs.lab_of(second) == "two"
    with pytest.raises(AccessError):
        labs.lab_of(first)


def test_a_token_under_two_labs_admits_neither(tmp_path):
    (shared, line), (own, own_line) = new_token("one"), new_token("three")
    file = tmp_path / "labs"
    file.write_text(f"{line}\n{line}\n{own_line}\n")
    running = Labs(file)
    assert running.lab_of(shared) == "one"
    file.write_text(f"{line}\n{line.upper().replace('ONE:', 'two:')}\n{own_line}\n")
    for labs in (running, Labs(file)):
        assert labs.lab_of(own) == "three"
        with pytest.raises(AccessError):
            labs.lab_of(shared)
    assert REGISTRY.get_sample_value("cellsight_labs_file_ok", {"file": "labs"}) == 0


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig"])
def test_a_comment_in_the_labs_file_may_be_in_any_encoding(tmp_path, encoding):
    token, line = new_token("mueller")
    (tmp_path / "labs").write_bytes(f"# M\xfcller\x85 and co\r\n{line} # \xe9\r\n".encode(encoding))
    assert Labs(tmp_path / "labs").lab_of(token) == "mueller"
    assert REGISTRY.get_sample_value("cellsight_labs_file_ok", {"file": "labs"}) == 1


def test_calls_are_limited_by_lab_and_kind():
    limits = CallLimits(per_lab=1)
    with limits.slot("a", "stream"), limits.slot("a", "unary"), limits.slot("b", "stream"):  # noqa: SIM117
        with pytest.raises(OutageError, match="too many calls"), limits.slot("a", "stream"):
            pass
    with limits.slot("a", "stream"):
        pass


def test_outages_are_waited_out_with_growing_pauses_and_nothing_else_is():
    pauses = []

    def action():
        if len(pauses) < 5:
            raise OutageError("It", "is away")
        raise InputError("It", "is wrong", "Mend it")

    with pytest.raises(OutageError):
        retry_outages(action, first_pause=1, patience=0, pause=pauses.append)
    with pytest.raises(InputError):
        retry_outages(action, first_pause=1, pause=pauses.append)
    assert pauses == [1, 2, 4, 8, 8]


@pytest.mark.parametrize(
    ("endpoint", "region"),
    [
        ("https://s3.eu-west-2.amazonaws.com", "eu-west-2"),
        ("s3.dualstack.ap-south-1.amazonaws.com", "ap-south-1"),
        ("https://s3.amazonaws.com", "setting"),
        ("http://minio:9000", "setting"),
    ],
)
def test_an_endpoints_own_region_wins(endpoint, region):
    assert region_of(endpoint, "setting") == region


def test_a_store_that_asks_to_slow_down_gets_the_whole_file_again(tmp_path):
    class Throttling(Handler):
        def do_PUT(self):  # noqa: N802
            self.answer([503, 500, 200][len(self.server.asked)])

    (tmp_path / "file").write_bytes(b"content")
    with serving(Throttling) as server:
        S3Store(settings(s3_endpoint=server.url), "bucket").upload("key", tmp_path / "file")
    assert len(server.asked) == 3


@pytest.mark.parametrize(
    ("code", "is_outage"),
    [("ExpiredToken", True), ("TokenRefreshRequired", True), ("KeyTooLongError", False)],
)
def test_expired_credentials_are_an_outage_though_aws_answers_400(code, is_outage):
    class Refusing(Handler):
        def do_PUT(self):  # noqa: N802
            self.answer(400, f"<Error><Code>{code}</Code></Error>".encode())

        do_GET = do_PUT  # noqa: N815

    with serving(Refusing) as server:
        store = S3Store(settings(s3_endpoint=server.url), "bucket")
        for request in (lambda: store.write("key", b"content"), lambda: store.read("key")):
            with pytest.raises(CellsightError, match=f"400 {code}") as refusal:
                request()
            assert isinstance(refusal.value, OutageError) == is_outage
        for probe in (store.check, store.check_writes):
            with pytest.raises(OutageError, match=code):
                probe()


def test_a_store_that_ignores_conditions_is_refused():
    class Careless(Handler):
        def do_PUT(self):  # noqa: N802
            self.answer(200)

        do_DELETE = do_PUT  # noqa: N815

    with serving(Careless) as server, pytest.raises(CellsightError, match="ignores If-None-Match"):
        S3Store(settings(s3_endpoint=server.url), "bucket").check_writes()


@pytest.mark.parametrize(
    ("changes", "missing"),
    [({"s3_secret_key": ""}, "S3_SECRET_KEY"), ({"s3_credentials": "iam"}, "CREDENTIALS_ENDPOINT")],
)
def test_no_source_of_credentials_is_guessed(changes, missing):
    with pytest.raises(InputError, match=missing):
        S3Store(settings(**changes), "bucket")


def test_tls_and_the_proxy_are_for_all_but_loopback(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".campus.invalid")
    hosts = "far.invalid:443", "s3.campus.invalid:443", "[::1]:443"
    assert [proxy_for(f"https://{host}") for host in hosts] == [
        "http://proxy.invalid:3128",
        None,
        None,
    ]
    assert [_uses_tls(host, None, None) for host in hosts] == [True, True, False]
    assert _uses_tls("localhost:1", tmp_path, None)
    assert not _uses_tls("far.invalid:443", None, False)


def test_a_killed_workers_scratch_folder_goes_and_a_living_ones_stays(tmp_path):
    dying = (
        "import os, pathlib, sys; from cellsight.cluster.worker.scratch import ProcessFolder;"
        "ProcessFolder(pathlib.Path(sys.argv[1]), 'ingest'); os._exit(0)"
    )
    living = ProcessFolder(tmp_path, "ingest")
    subprocess.run([sys.executable, "-c", dying, tmp_path], check=True)
    assert len(list(tmp_path.iterdir())) == 2
    new = ProcessFolder(tmp_path, "ingest")
    assert set(tmp_path.iterdir()) == {living.path, new.path}


def test_the_cache_keeps_the_latest_outputs_that_fit(tmp_path):
    cache = OutputCache(settings(scratch=tmp_path, cache_bytes=10))
    for key, age in (("stale", 9000), ("old", 30), ("newer", 20), ("newest", 10)):
        file = tmp_path / key
        file.write_text(key[-4:].ljust(4))
        os.utime(file, (NOW.timestamp() - age,) * 2)
        cache.keep(key, file)
        file.unlink()
    keys = "stale", "old", "newer", "newest"
    assert [key for key in keys if cache.restore(key, tmp_path / "task" / key)] == [
        "newer",
        "newest",
    ]
    assert (tmp_path / "task/newest").read_text() == "west"


def test_a_crash_keeps_its_summary_apart_from_its_details_between_processes():
    crash = pickle.loads(pickle.dumps(TaskCrashError("KeyError", "a traceback: with a path")))
    assert (crash.summary, crash.details) == ("KeyError", "a traceback: with a path")
