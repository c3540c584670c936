import json
import os
import signal
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import anndata
import kafka
import numpy as np
import pandas as pd
from minio import MinioAdmin
from minio.credentials import StaticProvider
from prometheus_client.parser import text_string_to_metric_families

from cellsight.cluster.adapters.kafka import INBOX, LANES, Broker
from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.errors import OutageError
from cellsight.v1 import gateway_pb2 as api
from infra.local.processes import descendants, get, until


def settings_of(stack, **changes):
    given = {
        name.removeprefix("CELLSIGHT_").lower(): value
        for name, value in stack.environment(**changes).items()
    }
    return ClusterSettings(**{name: value for name, value in given.items() if name != "gateway"})


def bucket_of(stack):
    return S3Store(settings_of(stack), "cellsight")


def admin_of(stack):
    credentials = StaticProvider("cellsight", stack.secret("minio"))
    return MinioAdmin(endpoint=stack.address("minio"), credentials=credentials, secure=False)


def new_bucket(settings):
    store = S3Store(settings, uuid.uuid4().hex)
    with store.reached():
        store.client.make_bucket(store.bucket)
    return store


def ended(client, run_id, seconds=240):
    """Return the run's last status. Unlike `Client.wait`, it can't hang a test.

    The longer it may wait, the less often it asks.
    """
    until(
        lambda: client.get(run_id).status.state >= api.STATE_SUCCEEDED,
        f"run {run_id} to end",
        seconds,
        pause=seconds / 2400,
    )
    return client.get(run_id).status


def results_in(folder):
    cells = pd.read_csv(Path(folder) / "cells.csv")
    counts = Path(folder) / "cells.h5ad"
    return cells, anndata.read_h5ad(counts).obsm.get("probabilities", []) if counts.exists() else []


def results_of(client, run_id, seconds=240):
    status = ended(client, run_id, seconds)
    assert status.state == api.STATE_SUCCEEDED, status.message
    with tempfile.TemporaryDirectory() as folder:
        client.download(run_id, folder)
        return results_in(folder)


def assert_same(found, expected):
    # cells.csv is rounded to four decimals, so its numbers may be one last digit apart.
    pd.testing.assert_frame_equal(found[0], expected[0], rtol=0, atol=1.5e-4)
    np.testing.assert_allclose(found[1], expected[1], rtol=0, atol=1e-4)


def logged(stack, service, event, **fields):
    lines = [
        json.loads(line)
        for line in stack.log(service).read_text().splitlines(keepends=True)
        if line.endswith("}\n")
    ]
    return [line for line in lines if line["event"] == event and fields.items() <= line.items()]


def messages(stack, topic):
    """Return all that a topic holds."""
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=stack.address("kafka"), auto_offset_reset="earliest"
    )
    partition, found = kafka.TopicPartition(f"cellsight.{topic}", 0), []
    consumer.assign([partition])
    end = consumer.end_offsets([partition])[partition]
    while len(found) < end:
        found += consumer.poll(500).get(partition, [])
    consumer.close()
    return found


def task_processes(stack, service):
    found = []
    for pid in descendants(stack.pid(service)):
        with suppress(FileNotFoundError, ProcessLookupError):
            if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes():
                found.append(pid)
    return found


def metric(stack, service, name, **labels):
    """Return the sum of a service's samples that have these labels."""
    page = until(lambda: get(f"http://{stack.address(f'{service}-metrics')}/metrics"), "metrics")
    samples = (s for family in text_string_to_metric_families(page) for s in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def is_ready(stack, service):
    return bool(get(f"http://{stack.address(f'{service}-metrics')}/readyz"))


def is_live(stack, service):
    return bool(get(f"http://{stack.address(f'{service}-metrics')}/livez"))


def await_consumers(stack):
    """A new service is ready before its consumers have joined their groups."""
    broker = Broker(settings_of(stack))

    def have_joined():
        with suppress(OutageError):
            return all(map(broker.members, [*LANES, INBOX]))

    until(have_joined, "the consumers to join")
    broker.close()


def events_of(stack, run_id):
    events = (json.loads(message.value) for message in messages(stack, "events"))
    return [event for event in events if event["run_id"] == run_id]


@contextmanager
def restarted(stack, service, **settings):
    """Run a standard service with other settings, for a while."""
    stack.stop(service)
    stack.start_service(service, **settings)
    try:
        stack.await_services(service)
        yield
    finally:
        stack.stop(service)
        stack.start_service(service)


@contextmanager
def paused(pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield pids
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def frozen(stack, service):
    """Holds a service's next task in mid-air, while the service itself lives on."""
    return paused(until(lambda: task_processes(stack, service), "a task process"))


def await_task(stack, service, run_id, n=1):
    until(
        lambda: len(logged(stack, service, "task started", run_id=run_id)) >= n,
        f"{service} to start on {run_id}",
    )
