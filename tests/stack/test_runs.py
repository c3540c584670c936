import json
import shutil

import anndata
import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import cellsight
from cellsight import InputError
from cellsight.client import Client
from cellsight.cluster.adapters.kafka import Broker
from cellsight.cluster.runs import RunId, Runs
from cellsight.core.errors import ConflictError, NotFoundError
from cellsight.models.format import BUILT_IN
from cellsight.training.detector.imagedoubler import import_weights
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1 import stages_pb2
from cellsight.v1.stages_pb2_grpc import ImagingServiceStub
from infra.local.processes import until
from infra.local.stack import SERVICES
from tests import samples
from tests.reads import write_reads
from tests.samples import GRID, QUICK, saved
from tests.stack.helpers import (
    assert_same,
    await_task,
    bucket_of,
    ended,
    events_of,
    frozen,
    logged,
    results_in,
    results_of,
    settings_of,
)


def test_cluster_and_embedded_agree_at_two_shard_sizes_under_load(
    stack, client, chip, data, tmp_path
):
    stack.start_service("gateway", "gateway-2", cells_per_shard=1500, crops_per_shard=100)
    stack.await_services("gateway-2")
    cases = [
        chip.options | {"annotator": "pbmc"},
        {"counts": data / "counts/pbmc3k.h5ad", "annotator": "pbmc", **QUICK},
    ]
    runs = [
        [gateway.submit(**case).id for gateway in (client, Client(stack.address("gateway-2")))]
        for case in cases
    ]
    for i, case in enumerate(cases):
        expected = results_in(cellsight.run(out=tmp_path / str(i), **case).folder)
        for run_id in runs[i]:
            assert_same(results_of(client, run_id), expected)
    assert [
        {s.name: s.total for s in client.get(r).status.steps}["Drawing cells"] for r in runs[1]
    ] == [27, 2]


def test_each_column_of_reads_is_a_task(client, tmp_path):
    options = write_reads(tmp_path)[0] | QUICK
    run = client.submit(**options)
    assert_same(
        results_of(client, run.id),
        results_in(cellsight.run(out=tmp_path / "out", **options).folder),
    )
    assert api.Step(name="Quantifying columns", done=3, total=3) in client.get(run.id).status.steps


def test_the_commands(cli, stack, small, tmp_path):
    flags = (
        "--counts",
        small["counts"],
        "--annotator",
        "pbmc",
        "--no-analysis",
        "--idempotency-key",
        "once",
    )
    first = cli("submit", *flags, "--wait")
    run_id = first.out.strip()
    assert (first.code, "Classifying cells: 2/2" in first.err) == (0, True)
    assert cli("submit", *flags).out.strip() == run_id
    assert "used for another request" in cli("submit", *flags, "--min-genes", 5).errors[0]
    assert f"{run_id} (small): succeeded" in cli("status", run_id).out
    assert cli("status").out.startswith(run_id)
    assert "has succeeded" in cli("retry", run_id).errors[0]
    assert cli("download", run_id, "--out", tmp_path).code == 0
    assert {"cells.csv", "cells.h5ad", "report.html", "run.json"} <= {
        path.name for path in tmp_path.iterdir()
    }
    events = until(lambda: events_of(stack, run_id), "the announcement")
    assert (events[0]["state"], events[0]["lab"]) == ("succeeded", "alpha")
    assert (
        bucket_of(stack).read(events[0]["files"]["cells.csv"])
        == (tmp_path / "cells.csv").read_bytes()
    )


def test_bad_input_fails_at_once_with_embedded_modes_message(cli, stack, small, tmp_path):
    (tmp_path / "cut.h5ad").write_bytes(small["counts"].read_bytes()[:50_000])
    remote = cli("submit", "--counts", tmp_path / "cut.h5ad", "--wait")
    local = cli("run", "--counts", tmp_path / "cut.h5ad", "--out", tmp_path / "out")
    assert (remote.code, remote.errors) == (2, local.errors)
    assert len(logged(stack, "ingest", "task started", run_id=remote.out.strip())) == 1


def test_cancel_retry_list_and_delete(stack, client, tmp_path):
    counts = saved(samples.pbmc()[200:330].copy(), tmp_path / "own.h5ad")
    with frozen(stack, "imaging"):
        run = client.submit(counts=counts, annotator="pbmc", **QUICK)
        await_task(stack, "imaging", run.id)
        other = client.submit(counts=counts, annotator="pbmc", **QUICK)
        with pytest.raises(ConflictError, match="still running"):
            client.retry(run.id)
        assert {client.cancel(r.id).status.state for r in (run, other)} == {api.STATE_CANCELLED}
        until(
            lambda: logged(stack, "imaging", "task dropped", run_id=run.id),
            "the task to be dropped",
        )
    assert ended(client, run.id).state == api.STATE_CANCELLED
    client.retry(run.id)
    assert len(results_of(client, run.id)[0]) == 130
    assert len(logged(stack, "ingest", "task started", run_id=run.id)) == 1
    listed = [r.id for r in client.runs(page_size=1)]
    assert listed[:2] == [other.id, run.id]
    assert listed == [r.id for r in client.runs()]

    bucket, upload = bucket_of(stack), client.upload(counts).replace("uploads/", "uploads/alpha/")
    client.delete(other.id)
    assert bucket.read(upload)
    client.delete(run.id)
    assert (bucket.read(upload), bucket.keys(f"runs/alpha/{run.id}")) == (None, [])
    with pytest.raises(NotFoundError):
        client.retry(run.id)


def test_a_chip_is_reviewed_and_then_extended_with_its_counts(stack, client, chip, tmp_path):
    run = client.submit(image=chip.image, grid=GRID)
    results_of(client, run.id)
    client.download(run.id, tmp_path)
    subject = json.loads((tmp_path / "run.json").read_text())["inputs"]["image"]["digest"]
    decision = {
        "subject": subject,
        "cell_id": "COL01_ROW01",
        "call": "Doublet",
        "at": "2026-01-05T10:00:00Z",
    }
    client.apply_review(run.id, json.dumps({"decisions": [decision]}).encode(), "Ada")
    assert results_of(client, run.id)[0].loc[0, "reviewed_by"] == "Ada"
    client.submit(extend=run.id, counts=chip.counts, annotator="pbmc", **QUICK)
    cells = results_of(client, run.id)[0]
    assert cells.loc[0, ["occupancy", "reviewed_by"]].tolist() == ["Doublet", "Ada"]
    assert cells["cell_type"].notna().sum() > 40
    assert len(logged(stack, "doublets", "task done", run_id=run.id)) == 4


def test_a_run_keeps_two_sets_of_results_however_often_it_changes(stack, client, small):
    """The last quota is the first again, whose results and shards' evidence are long gone."""
    run = client.submit(**small, unknown_quota=0.1)
    first = results_of(client, run.id)
    for quota in (0.2, 0.3, 0.1):
        client.submit(extend=run.id, unknown_quota=quota)
        last = results_of(client, run.id)
    assert_same(last, first)
    keys = bucket_of(stack).keys(f"runs/alpha/{run.id}")
    assert sum(key.endswith("/cells.h5ad") for key in keys) == 2


def test_a_pushed_model_never_changes_under_a_run(cli, stack, client, small, tmp_path):
    folder = shutil.copytree(BUILT_IN / "atlas-human", tmp_path / "blood")
    assert [cli("models", "push", folder).out for _ in range(2)] == ["blood@1\n"] * 2
    with frozen(stack, "ingest"):
        pinned = client.submit(**small | {"annotator": "blood"})
        (folder / "manifest.json").write_text(
            (folder / "manifest.json").read_text().replace('"CD16 Mono"', '"Patrolling"')
        )
        assert client.push_model(folder).version == 2
    later, named = (client.submit(**small | {"annotator": name}) for name in ("blood", "blood@1"))
    found = [
        {"CD16 Mono", "Patrolling"} & set(results_of(client, run.id)[0]["best_guess"])
        for run in (pinned, later, named)
    ]
    assert found == [{"CD16 Mono"}, {"Patrolling"}, {"CD16 Mono"}]


def test_imported_weights_run_on_triton(client, data, keras_weights, tmp_path):
    import_weights([keras_weights], tmp_path / "imported")
    (tmp_path / "crops").mkdir()
    shutil.copy(data / "c1-images/crops/Image1_10_2.png", tmp_path / "crops")
    options = {"image": tmp_path / "crops", "detector": tmp_path / "imported"}
    run = client.submit(**options)
    expected = results_in(cellsight.run(out=tmp_path / "out", **options).folder)
    assert expected[0].loc[0, "n_cells"] > 1
    assert_same(results_of(client, run.id), expected)


def test_a_large_run_does_not_hold_up_a_small_one(stack, client, small, tmp_path):
    broker = Broker(settings_of(stack))
    before = {lane: broker.offsets(lane) for lane in ("ingest", "ingest.large")}
    cells = samples.pbmc()
    many = anndata.AnnData(cells.X[np.arange(8400) % 700], var=cells.var)
    large = client.submit(counts=saved(many, tmp_path / "many.h5ad"), annotator="pbmc", **QUICK)
    await_task(stack, "imaging", large.id)
    assert ended(client, client.submit(**small).id).state == api.STATE_SUCCEEDED
    steps = {step.name: step for step in client.cancel(large.id).status.steps}
    assert steps["Drawing cells"].done < steps["Drawing cells"].total == 84
    offsets = {lane: broker.offsets(lane) for lane in before}
    broker.close()
    n_sent = {
        lane: sum(offsets[lane].end.values()) - sum(before[lane].end.values()) for lane in before
    }
    assert n_sent == {"ingest": 1, "ingest.large": 1}


def test_a_stage_answers_over_grpc_as_it_does_over_kafka(stack, client, small):
    perform = ImagingServiceStub(grpc.insecure_channel(stack.address("imaging"))).Perform
    with frozen(stack, "reporting"):
        with frozen(stack, "imaging"):
            run = client.submit(**small)
            await_task(stack, "imaging", run.id)
            runs = Runs(settings_of(stack), bucket_of(stack), None)
            task = runs.plan(runs.load(RunId("alpha", run.id))).ready[1]
        request = stages_pb2.ImagingServicePerformRequest(
            delivery={"lab": "alpha", "run_id": run.id, "epoch": 1, "task": task}
        )
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            perform(request, metadata=[("authorization", f"Bearer {stack.tokens['alpha']}")])
        done = perform(
            request, metadata=[("authorization", f"Bearer {stack.secret('service')}")]
        ).done
    assert done.outputs.key == task.key
    assert len(results_of(client, run.id)[0]) == 150


@pytest.mark.parametrize("service", SERVICES)
def test_every_service_has_health_reflection_and_json_logs(stack, service):
    channel = grpc.insecure_channel(stack.address(service))
    assert (
        health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
        == health_pb2.HealthCheckResponse.SERVING
    )
    assert (
        f"cellsight.v1.{service.title()}Service"
        in ProtoReflectionDescriptorDatabase(channel).get_services()
    )
    log = stack.log(service).read_text()
    assert all(json.loads(line)["service"] == service for line in log.splitlines())
    assert not any(
        secret in log
        for secret in (
            stack.secret("minio"),
            stack.secret("service"),
            *stack.tokens.values(),
            "X-Amz-Signature",
        )
    )


def test_submit_checks_its_options_as_run_does(client):
    with pytest.raises(InputError, match="--grid"):
        client.submit(image="x", grid="wide")
