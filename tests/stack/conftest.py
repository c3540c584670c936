"""One stack of real Kafka, MinIO, Triton and services for all these tests, with short time-outs."""

import pytest

from cellsight.client import Client
from cellsight.cluster.gateway.labs import new_token
from infra.local.stack import SERVICES, Stack
from tests.samples import pbmc, saved
from tests.stack.helpers import await_consumers

HURRIED = {
    "session_timeout_ms": 5000,
    "max_poll_interval_ms": 6000,
    "write_check_seconds": 2,
    "heartbeat_seconds": 1,
    "backoff_seconds": 0.3,
    "stall_seconds": 8,
    "sweep_seconds": 2,
    "runs_at_once": 20,
    "calls_per_lab": 8,
    "watch_repeat_seconds": 1,
    "grace_seconds": 3,
    "inbox_settle_seconds": 2,
    "inbox_list_seconds": 3600,
    "cells_per_shard": 100,
    "crops_per_shard": 30,
    "window": 4,
    "large_bytes": 10_000_000,
}


@pytest.fixture(scope="session")
def whole_stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    stack = Stack(folder, labs_file=folder / "labs", **HURRIED)
    tokens = {lab: new_token(lab) for lab in ("alpha", "beta", "gamma", "released")}
    (folder / "labs").write_text("".join(f"{line}\n" for _, line in tokens.values()))
    stack.tokens = {lab: token for lab, (token, _) in tokens.items()}
    try:
        stack.up(services=())
        yield stack
    finally:
        stack.down()


@pytest.fixture
def servers(whole_stack):
    """Kafka, MinIO and Triton are running, and no process that another test added."""
    whole_stack.stop(*set(whole_stack.running()) - {"kafka", "minio", "triton", *SERVICES})
    whole_stack.start_kafka()
    whole_stack.start_minio()
    whole_stack.start_triton()
    return whole_stack


@pytest.fixture
def stack(servers, monkeypatch):
    """cellsight's services are running too."""
    for service in SERVICES:
        servers.start_service(service)
    servers.await_services()
    await_consumers(servers)
    monkeypatch.setenv("CELLSIGHT_GATEWAY", servers.address("gateway"))
    monkeypatch.setenv("CELLSIGHT_TOKEN", servers.tokens["alpha"])
    return servers


@pytest.fixture
def client(stack):
    client = Client()
    yield client
    client.close()


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The options of a run of two shards."""
    return {
        "counts": saved(pbmc()[:150].copy(), tmp_path_factory.mktemp("small") / "small.h5ad"),
        "annotator": "pbmc",
        "analysis": False,
    }
