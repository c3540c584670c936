"""Whatever dies, hangs or is lost, every run ends, with an undisturbed run's results.

`make soak` runs these with far more runs and starts.
"""

import os
import threading
import time
from contextlib import contextmanager, suppress

import anndata
import kafka
import numpy as np
import pytest

from cellsight.cluster.adapters.kafka import LANES, Broker
from cellsight.core.errors import OutageError
from cellsight.simulation.demo import demo_inputs
from infra.local.disks import store_on_small_disk
from infra.local.processes import until
from infra.local.stack import SERVICES
from tests.samples import pbmc, saved
from tests.stack.helpers import (
    assert_same,
    ended,
    frozen,
    logged,
    metric,
    restarted,
    results_of,
    settings_of,
)

ECHO = "echo", b"1"
N_COLD_STARTS = int(os.environ.get("CELLSIGHT_COLD_STARTS", 0))


@contextmanager
def every_message_twice(stack):
    # With no group, it takes every partition, those that are added too.
    consumer = kafka.KafkaConsumer(
        *(f"cellsight.{lane}" for lane in LANES),
        bootstrap_servers=stack.address("kafka"),
        reconnect_backoff_max_ms=1000,
        metadata_max_age_ms=2000,
        auto_offset_reset="earliest",
    )
    until(lambda: consumer.poll(100) is not None and consumer.assignment(), "the partitions")
    for partition, end in consumer.end_offsets(list(consumer.assignment())).items():
        consumer.seek(partition, end)
    broker, over, echoed = Broker(settings_of(stack)), threading.Event(), []

    def resend(record):
        with suppress(OutageError):
            lane = record.topic.removeprefix("cellsight.")
            elsewhere = record.partition + 1
            broker.publish(lane, "echo", record.value, partition=elsewhere, headers=[ECHO])
            echoed.append(record.key)
            return True
        return False

    def echo():
        while not over.is_set():
            # A wiped broker may answer with errors until its topics are back.
            with suppress(kafka.errors.KafkaError):
                for records in consumer.poll(300).values():
                    for record in records:
                        if ECHO not in record.headers:
                            until(lambda record=record: resend(record), "Kafka")

    thread = threading.Thread(target=echo, daemon=True)
    thread.start()
    try:
        yield echoed
        assert thread.is_alive()
    finally:
        over.set()
        thread.join()
        consumer.close()
        broker.close()


def n_logged(stack, service, event):
    return stack.log(service).read_bytes().count(f'"{event}"'.encode())


@contextmanager
def until_logged(stack, service, event):
    """Leaves once the service has logged the event again."""
    before = n_logged(stack, service, event)
    yield
    until(lambda: n_logged(stack, service, event) > before, f"{event} in {service}", 240)


def kill_service(stack, submit, service):
    stack.await_services(service)
    if service == "gateway":
        submit()
    else:
        with until_logged(stack, service, "task started"):
            submit()
    stack.kill(service)
    stack.start_service(service)


def kill_server(stack, submit, server):
    submit()
    time.sleep(1)
    stack.kill(server)
    time.sleep(3)
    getattr(stack, f"start_{server}")()


@contextmanager
def in_mid_task(stack, submit):
    stack.await_services("ingest")
    with frozen(stack, "ingest"):
        submit()
        age = "cellsight_task_age_seconds"
        until(lambda: metric(stack, "ingest", age, lane="ingest"), "a task in hand", 240)
        yield


def raise_partitions(stack, submit):
    with in_mid_task(stack, submit):
        stack.initialise(partitions=10)
        time.sleep(stack.settings["session_timeout_ms"] / 1000)


def wipe_kafka(stack, submit):
    with in_mid_task(stack, submit):
        stack.wipe_kafka()


def fill_store(stack, submit):
    with store_on_small_disk(stack) as disk:
        with in_mid_task(stack, submit):
            disk.fill()

        def shows_as_full():
            # Tasks that end remove files, and so free a little.
            disk.fill()
            return not metric(stack, "ingest", "cellsight_dependency_up", dependency="store-writes")

        until(shows_as_full, "the store to show as full")
        with until_logged(stack, "ingest", "task done"):
            disk.make_room()


def scale_up(stack, submit):
    broker = Broker(settings_of(stack))

    def n_members():
        with suppress(OutageError):
            return len(broker.members("ingest"))

    with in_mid_task(stack, submit):
        stack.start_service("ingest", "ingest-2")
        until(lambda: n_members() == 2, "the second replica to join")
    stack.stop("ingest-2")
    broker.close()


def freeze_task(stack, submit):
    """Nothing but its deadline frees this one."""
    with restarted(stack, "imaging", task_seconds=8), frozen(stack, "imaging"):
        with until_logged(stack, "imaging", "task done"):
            submit()
        assert logged(stack, "imaging", "task crashed", error="it ran past its deadline of 8 s")


# Each takes the stack, a function that submits runs, and what follows it here.
DISTURBANCES = [
    *((kill_service, service) for service in SERVICES),
    *((kill_server, server) for server in ("kafka", "minio", "triton")),
    (raise_partitions,),
    (wipe_kafka,),
    (fill_store,),
    (scale_up,),
    (freeze_task,),
]


def test_disturbed_runs_all_end_as_undisturbed_ones_do(stack, client, small, tmp_path):
    for name, content in demo_inputs((2, 2)).items():
        (tmp_path / name).write_bytes(content)
    on_chip = small | {
        "image": tmp_path / "simulated-chip.jpg",
        "counts": tmp_path / "simulated-demo.csv",
        "grid": "2x2",
    }
    cases = {"chip": on_chip, "counts": small}
    expected = {name: results_of(client, client.submit(**case).id) for name, case in cases.items()}
    n_runs = int(os.environ.get("CELLSIGHT_SOAK_RUNS", len(DISTURBANCES)))
    disturbances = DISTURBANCES * max(n_runs // 100, 1)
    runs = []
    with every_message_twice(stack) as echoed:
        shares = np.array_split(range(n_runs), len(disturbances))
        for (disturb, *target), share in zip(disturbances, shares, strict=True):
            names = ["counts"] * len(share)
            if len(share) > 1 or target in (["doublets"], ["triton"]):
                names[0] = "chip"

            def submit(names=names):
                runs.extend((name, client.submit(**cases[name]).id) for name in names)

            disturb(stack, submit, *target)
            # Some twenty runs are in flight at a time, which two cores can keep up with.
            for _, run_id in runs[-30:-20]:
                ended(client, run_id, 600)
        for name, run_id in runs:
            assert_same(results_of(client, run_id), expected[name])
    assert len(runs) == n_runs
    assert len(set(echoed)) >= 9 * n_runs
    print(
        f"\n{n_runs} runs through {len(disturbances)} faults, with {len(echoed)} messages repeated"
    )


@pytest.mark.skipif(not N_COLD_STARTS, reason="only in `make soak`")
def test_each_cold_start_runs_a_large_sample_to_its_end(stack, client, tmp_path):
    """A large lane's consumer is the one that is likeliest to get a task while it is still joining."""
    cells = pbmc()
    many = saved(
        anndata.AnnData(cells.X[np.arange(1400) % 700], var=cells.var), tmp_path / "a.h5ad"
    )
    for _ in range(N_COLD_STARTS):
        stack.stop(*SERVICES)
        stack.wipe_kafka()
        for service in SERVICES:
            stack.start_service(service, large_bytes=1, cells_per_shard=700)
        stack.await_services("gateway")
        run = client.submit(counts=many, annotator="pbmc", analysis=False)
        assert len(results_of(client, run.id)[0]) == 1400
    stack.stop(*SERVICES)
