import hashlib
import json
import uuid

import pytest

from cellsight.cluster.adapters import kafka
from cellsight.cluster.gateway.inbox.scanner import Scanner
from cellsight.cluster.inputs import changes_to, pin_object
from cellsight.core.digests import digest_of
from cellsight.core.errors import ConflictError
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.tasks_pb2 import PinnedFile
from infra.local.processes import until
from tests import count_files
from tests.reviews import call_file
from tests.samples import pbmc, saved
from tests.stack.helpers import (
    await_task,
    bucket_of,
    ended,
    events_of,
    frozen,
    logged,
    messages,
    new_bucket,
    results_of,
    settings_of,
)


def started(bucket, folder):
    return json.loads(
        until(lambda: bucket.read(f"{folder}/samplesheet.runs.json"), "the folder's runs", 60)
    )


def test_a_folder_starts_once_when_it_is_whole(stack, client, small, tmp_path):
    bucket, folder = bucket_of(stack), "inbox/alpha/run 7"
    bucket.write(f"{folder}/READY", b"")
    bucket.write(
        f"{folder}/samplesheet.csv",
        b"Sample;Counts;Annotator;Group;Umis\na;in/a.h5ad;pbmc;g;no\nb;in/b.h5ad;pbmc;g;no\n",
    )
    errors = until(lambda: bucket.read(f"{folder}/samplesheet.errors.txt"), "the error file", 60)
    assert b"row 2, column counts: in/a.h5ad doesn't exist" in errors

    bucket.upload(f"{folder}/in/a.h5ad", small["counts"])
    bucket.upload(f"{folder}/in/b.h5ad", saved(pbmc()[150:300].copy(), tmp_path / "b.h5ad"))
    runs = started(bucket, folder)
    assert [len(results_of(client, runs[name])[0]) for name in ("a", "b", "group-g")] == [
        150,
        150,
        300,
    ]
    assert bucket.read(f"{folder}/samplesheet.errors.txt") is None

    before, broker = [run.id for run in client.runs()], kafka.Broker(settings_of(stack))
    for message in messages(stack, "inbox"):
        broker.publish(kafka.INBOX, "again", message.value)
    broker.close()
    bucket.write(f"{folder}/notes.txt", b"a file that no row names")
    until(
        lambda: len(logged(stack, "gateway", "inbox folder read", folder=folder, errors=0)) == 2,
        "a second reading",
    )
    assert [run.id for run in client.runs()] == before


def test_a_sheet_cannot_leave_its_lab(stack, small):
    bucket, folder = bucket_of(stack), "inbox/beta/prying"
    bucket.write("inbox/alpha/secret/a.h5ad", small["counts"].read_bytes())
    bucket.write(
        f"{folder}/samplesheet.csv",
        b"sample,counts\na,../../alpha/secret/a.h5ad\nb,/inbox/alpha/secret/a.h5ad\n",
    )
    bucket.write(f"{folder}/READY", b"")
    assert (
        until(lambda: bucket.read(f"{folder}/samplesheet.errors.txt"), "the error file", 60).count(
            b"not a plain relative path"
        )
        == 2
    )


def test_a_listing_catches_a_lost_event_and_a_changed_input_fails_the_run(stack, client, small):
    bucket, folder, content = (
        bucket_of(stack),
        "inbox/alpha/unannounced",
        small["counts"].read_bytes(),
    )
    notification = bucket.client.get_bucket_notification("cellsight")
    bucket.client.delete_bucket_notification("cellsight")
    try:
        for name, data in (
            ("a.h5ad", content),
            ("samplesheet.csv", b"sample,counts,analysis,annotator\na,a.h5ad,no,none\n"),
            ("READY", b""),
        ):
            bucket.write(f"{folder}/{name}", data)
        with frozen(stack, "reporting"):
            stack.start_service("gateway", "gateway-2", inbox_list_seconds=1)
            run_id = started(bucket, folder)["a"]
            await_task(stack, "reporting", run_id)
            stack.stop("gateway-2")
            bucket.write(f"{folder}/a.h5ad", content + b"\0")
        status = ended(client, run_id)
        assert (status.state, status.superseded) == (api.STATE_FAILED, True)
        assert status.message.startswith("a.h5ad: has changed since the run was submitted.")
    finally:
        bucket.delete(folder)
        bucket.client.set_bucket_notification("cellsight", notification)


def n_readings(stack, folder):
    return len(logged(stack, "gateway", "inbox folder read", folder=folder))


def test_a_run_on_part_of_a_folder_is_superseded_and_removals_start_none(
    stack, client, data, tmp_path
):
    bucket, folder = bucket_of(stack), "inbox/alpha/slow copy"
    blocks = sorted((data / "c1-images/blocks").glob("*.png"))[:2]
    bucket.write(f"{folder}/READY", b"")
    bucket.write(f"{folder}/samplesheet.csv", b"sample,image\nchip,blocks\n")
    bucket.upload(f"{folder}/blocks/{blocks[0].name}", blocks[0])
    partial_run = started(bucket, folder)["chip"]
    assert len(results_of(client, partial_run)[0]) == 1

    bucket.upload(f"{folder}/blocks/{blocks[1].name}", blocks[1])
    until(lambda: started(bucket, folder)["chip"] != partial_run, "a run of the whole")
    whole_run = started(bucket, folder)["chip"]
    assert len(results_of(client, whole_run)[0]) == 2
    status = client.get(partial_run).status
    assert (status.state, status.superseded) == (api.STATE_FAILED, True)
    last_event = events_of(stack, partial_run)[-1]
    assert (last_event["state"], last_event["superseded"], last_event["files"]) == (
        "failed",
        True,
        {},
    )
    with pytest.raises(ConflictError, match="blocks: has gained files"):
        client.download(partial_run, tmp_path)
    with pytest.raises(ConflictError, match="is superseded"):
        client.retry(partial_run)

    # A lifecycle rule takes a block, and only then does the lab browse the folder.
    run_ids, readings = [run.id for run in client.runs()], n_readings(stack, folder)
    bucket.remove(f"{folder}/blocks/{blocks[0].name}")
    bucket.write(f"{folder}/blocks/Thumbs.db", b"later")
    until(lambda: n_readings(stack, folder) > readings, "another reading")
    assert [run.id for run in client.runs()] == run_ids
    assert started(bucket, folder)["chip"] == whole_run
    assert client.get(whole_run).status.state == api.STATE_SUCCEEDED


def test_a_review_passes_to_the_run_that_takes_its_runs_place(stack, client, data, tmp_path):
    bucket, folder = bucket_of(stack), "inbox/alpha/reviewed early"
    first, second = sorted((data / "c1-images/blocks").glob("*.png"))[:2]
    bucket.write(f"{folder}/samplesheet.csv", b"sample,image\nchip,blocks\n")
    bucket.upload(f"{folder}/blocks/{first.name}", first)
    bucket.write(f"{folder}/READY", b"")
    run_ids = [started(bucket, folder)["chip"]]
    (site,) = results_of(client, run_ids[0])[0]["cell_id"]
    client.download(run_ids[0], tmp_path / "out")
    subject = json.loads((tmp_path / "out/run.json").read_text())["inputs"]["image"]["digest"]
    review = call_file(tmp_path / "review.json", subject, site, "Doublet")
    client.review(run_ids[0], review.read_bytes())
    assert ended(client, run_ids[0]).state == api.STATE_SUCCEEDED

    def reviewed_in_next_run():
        until(lambda: started(bucket, folder)["chip"] not in run_ids, "another run")
        run_ids.append(started(bucket, folder)["chip"])
        cells = results_of(client, run_ids[-1])[0].dropna(subset="reviewed_by")
        return cells[["cell_id", "occupancy", "reviewed_by"]].to_numpy().tolist()

    bucket.upload(f"{folder}/blocks/{second.name}", second)
    assert reviewed_in_next_run() == [[site, "Doublet", "Grace"]]
    assert client.get(run_ids[0]).status.superseded
    bucket.write(f"{folder}/samplesheet.csv", b"sample,image,donor\nchip,blocks,d1\n")
    assert reviewed_in_next_run() == [[site, "Doublet", "Grace"]]
    # Another picture under the same name is not what was reviewed.
    bucket.upload(f"{folder}/blocks/{first.name}", second)
    assert reviewed_in_next_run() == []


def test_a_folder_that_never_rests_loses_its_partial_run_and_any_group_of_it(
    stack, client, tmp_path
):
    bucket, folder = bucket_of(stack), "inbox/alpha/restless"
    for seed, name in enumerate("ab"):
        for file in count_files.write_trio(tmp_path / name, count_files.study(seed=seed)).iterdir():
            bucket.upload(f"{folder}/{name}/{file.name}", file)
    sheet = b"sample,counts,annotator,analysis\na,a,none,no\nb,b,none,no\n"
    bucket.write(f"{folder}/samplesheet.csv", sheet)
    bucket.write(f"{folder}/READY", b"")
    runs = started(bucket, folder)
    # The lab makes this group itself, so the folder knows nothing of it.
    options = {"sample": "both", "analysis": "no"}
    group = client.send(api.SubmitRunRequest(options=options, member_runs=runs.values()))
    assert ended(client, group.id).state == api.STATE_SUCCEEDED

    def is_superseded_while_copying():
        bucket.write(f"{folder}/copy.log", uuid.uuid4().bytes)
        return client.get(runs["a"]).status.superseded

    # The folder is settling already when the input grows.
    with pytest.raises(TimeoutError):
        until(is_superseded_while_copying, "nothing", stack.settings["inbox_settle_seconds"])
    bucket.write(f"{folder}/a/more.bin", b"the rest of the input")
    until(is_superseded_while_copying, "the run to be withdrawn", 60)
    assert client.get(group.id).status.superseded
    assert client.get(runs["b"]).status.state == api.STATE_SUCCEEDED
    bucket.delete(folder)


def test_an_input_that_is_replaced_before_it_is_read_supersedes_its_run(stack, client, small):
    bucket, key = bucket_of(stack), "inbox/alpha/replaced/a.h5ad"
    bucket.upload(key, small["counts"])
    with frozen(stack, "ingest"):
        run = client.submit(**small | {"counts": "inbox:replaced/a.h5ad"})
        await_task(stack, "ingest", run.id)
        bucket.write(key, b"another version")
    assert ended(client, run.id).superseded


@pytest.mark.parametrize(
    ("later", "has_grown", "has_new_content"),
    [
        (
            {"README.md": b"n", "md5sums.txt": b"n", "in/Thumbs.db": b"n", "1.md5": b"n"},
            False,
            False,
        ),
        ({"2": b"new"}, True, True),
        ({"1": b"SAME", "2": b"new"}, True, True),
        ({"1": b"another size", "2": b"new"}, False, True),
    ],
    ids=["afterthoughts", "more", "sent again with more", "its name used again"],
)
def test_what_counts_as_growth_of_an_input(servers, later, has_grown, has_new_content):
    bucket = new_bucket(settings_of(servers))
    bucket.write("inbox/alpha/input/1", b"same")
    source = pin_object(bucket, "alpha", "inbox/input")
    for name, content in later.items():
        bucket.write(f"{source.location}/{name}", content)
    changes = changes_to(bucket, source)
    assert (changes.has_grown, changes.has_new_content) == (has_grown, has_new_content)


def test_a_folder_that_the_first_release_read_is_not_read_again(stack):
    bucket, folder = bucket_of(stack), "inbox/alpha/released"
    bucket.write(f"{folder}/samplesheet.csv", b"sample,counts\na,expired.h5ad\n")
    # As that release digested a listing. READY comes last, with the ETag of an empty object.
    ready = PinnedFile(path=f"{folder}/READY", version=hashlib.md5(b"").hexdigest())
    listing = digest_of(*(f.SerializeToString() for f in [ready, *bucket.listing(f"{folder}/")]))
    bucket.write(f"intake/alpha/{digest_of(folder)}", listing.encode())
    bucket.write(ready.path, b"")
    until(lambda: bucket.keys(f"inbox-readings/alpha/{digest_of(folder)}"), "its reading", 60)
    assert n_readings(stack, folder) == 0


def test_a_lab_is_told_of_a_misspelt_ready_until_it_mends_it(stack):
    bucket, folder = bucket_of(stack), "inbox/alpha/misspelt"

    def errors():
        return bucket.read(f"{folder}/samplesheet.errors.txt") or b""

    bucket.write(f"{folder}/SampleSheet.xlsx", b"a workbook")
    bucket.write(f"{folder}/ready.txt", b"")
    until(lambda: b"ready.txt: starts nothing. Name it exactly READY." in errors(), "a note", 60)
    bucket.write(f"{folder}/READY", b"")
    until(lambda: b"SampleSheet.xlsx: isn't read" in errors(), "a note on the sheet", 60)


def test_a_pass_lists_what_is_new_and_a_share_of_the_rest(servers):
    bucket = new_bucket(settings_of(servers))
    old = [f"inbox/alpha/old-{n}" for n in range(6)]
    for folder in old:
        for name in ("READY", "samplesheet.csv"):
            bucket.write(f"{folder}/{name}", b"")
    scanner = Scanner(bucket, most_objects=4)

    def scan():
        return [folder.key for folder in scanner.scan(["alpha"])]

    assert scan() == old
    bucket.write("inbox/alpha/z/samplesheet.csv", b"")
    assert scan() == old[:2]
    bucket.write("inbox/alpha/z/READY", b"")
    assert scan() == [*old[2:4], "inbox/alpha/z"]
    assert scan() == old[4:]
