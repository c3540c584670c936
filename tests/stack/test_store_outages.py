"""A store that answers but takes no writes is an outage: it shows, runs wait, and labs can make room."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from cellsight.client import Client
from cellsight.cluster.adapters.kafka import Broker
from cellsight.cluster.adapters.s3_errors import WriteRefusedError
from cellsight.cluster.runs import RunId, Runs
from cellsight.cluster.worker.handler import Handler
from cellsight.core.errors import NotFoundError, OutageError
from infra.local.disks import store_on_small_disk
from infra.local.processes import until
from tests.stack.helpers import (
    admin_of,
    await_task,
    bucket_of,
    ended,
    frozen,
    is_ready,
    logged,
    metric,
    new_bucket,
    results_of,
    settings_of,
)


def takes_writes(stack, service):
    return metric(stack, service, "cellsight_dependency_up", dependency="store-writes")


def await_outage(stack, *services):
    for service in services:
        until(lambda service=service: not takes_writes(stack, service), f"{service}'s metric")
    until(lambda: not is_ready(stack, "ingest"), "a stage to be unready")
    # Kubernetes sends calls only to a gateway that is ready.
    stack.await_services("gateway")


def test_a_lab_frees_a_full_disk_by_deleting_a_run(stack, client, small, tmp_path):
    (tmp_path / "large.h5ad").write_bytes(bytes(60_000_000))
    large = client.submit(counts=tmp_path / "large.h5ad", annotator="none")
    ended(client, large.id)
    with store_on_small_disk(stack) as disk:
        with frozen(stack, "ingest"):
            waiting = client.submit(**small)
            await_task(stack, "ingest", waiting.id)
            disk.fill()
        await_outage(stack, "gateway", "ingest")
        stack.kill("gateway")
        stack.start_service("gateway")
        stack.await_services("gateway")
        client.get(large.id)
        # MinIO empties its own trash now and then.
        disk.fill()
        await_outage(stack, "gateway")

        client.delete(large.id)
        with pytest.raises(NotFoundError):
            client.get(large.id)
        assert len(results_of(client, waiting.id)[0]) == 150
        assert not logged(stack, "ingest", "task crashed", run_id=waiting.id)
        tombstone = RunId("alpha", large.id).tombstone
        until(lambda: bucket_of(stack).read(tombstone) is not None, "the tombstone")
        stack.await_services()


def test_a_read_only_store_shows_and_its_results_can_be_downloaded(stack, client, small):
    run = client.submit(**small)
    ended(client, run.id)
    with store_on_small_disk(stack) as disk:
        disk.remount("ro")
        await_outage(stack, "gateway", "ingest")
        assert len(results_of(client, run.id)[0]) == 150
        disk.remount("rw")
        until(partial(takes_writes, stack, "gateway"), "the store to take writes")


def test_a_buckets_quota_costs_no_attempt(stack, client, small, tmp_path, monkeypatch):
    admin = admin_of(stack)
    monkeypatch.setenv("CELLSIGHT_PATIENCE_SECONDS", "0")
    (tmp_path / "counts.csv").write_text("over the quota")
    try:
        with frozen(stack, "ingest"):
            run = client.submit(**small)
            await_task(stack, "ingest", run.id)
            admin.bucket_quota_set("cellsight", 1)
        await_outage(stack, "gateway", "ingest")
        refusals = partial(logged, stack, "ingest", "task outage", run_id=run.id)
        until(lambda: len(refusals()) > 5, "more refusals than attempts")
        assert "has no room left (400 XMinioAdminBucketQuotaExceeded)" in refusals()[-1]["error"]
        with pytest.raises(OutageError, match="doesn't fit into the object store"):
            Client().upload(tmp_path / "counts.csv")
    finally:
        admin.bucket_quota_set("cellsight", 0)
    assert len(results_of(client, run.id)[0]) == 150
    assert not logged(stack, "ingest", "task crashed", run_id=run.id)


def test_a_store_with_room_for_a_probe_but_not_for_a_task_shows_too(servers):
    settings = settings_of(servers)
    store = new_bucket(settings)
    handler = Handler("ingest", Runs(settings, store, Broker(settings)), None, threading.Event())

    def shows():
        try:
            handler.check_writes()
        except WriteRefusedError:
            return True
        return False

    admin_of(servers).bucket_quota_set(store.bucket, 10_000)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(handler._patiently, partial(store.write, "output", bytes(20_000)))
        try:
            until(shows, "the refusal to show", 30)
            store.check_writes()
        finally:
            admin_of(servers).bucket_quota_set(store.bucket, 0)
    assert not shows()
