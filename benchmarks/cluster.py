"""The services against embedded mode, on one machine: `make bench-cluster`."""

import json
import re
import statistics
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import cellsight
from benchmarks.common import CELLSIGHT, many_cells, measure, real_data, run_parts, scratch, target
from cellsight.client import Client, require_success
from cellsight.simulation.demo import demo_inputs
from cellsight.v1.gateway_pb2 import SubmitRunRequest
from infra.local.processes import until
from infra.local.stack import SERVICES, Stack

LABELS = {"annotator": "pbmc", "analysis": False}
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "VIPS_CONCURRENCY"], "1"
)


@contextmanager
def running(services=SERVICES):
    with scratch() as folder:
        stack = Stack(folder)
        try:
            stack.up(services)
            yield stack, Client(stack.address("gateway"))
        finally:
            stack.down()


def timed_run(client, **options):
    """From submission to the end, with the inputs already in the bucket."""
    for name in options.keys() & {"image", "counts"}:
        options[name] = client.upload(options[name])
    request = SubmitRunRequest(options={k: str(v) for k, v in options.items()})
    started = time.perf_counter()
    run = client.wait(client.call("SubmitRun", request).run.id)
    seconds = time.perf_counter() - started
    require_success(run.id, run.status)
    with scratch() as out:
        client.download(run.id, out)
        return seconds, json.loads((Path(out) / "run.json").read_text())["timings"]


def peak_gigabytes(pid):
    """Of a service and its task processes together."""
    children = [
        child
        for file in Path(f"/proc/{pid}/task").glob("*/children")
        for child in file.read_text().split()
    ]
    return round(
        sum(
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{p}/status").read_text())[1])
            for p in [pid, *children]
        )
        / 1e6,
        2,
    )


def overhead():
    small, large = real_data() / "counts/hao2021_unlabelled.h5ad", many_cells(100_000)
    in_process = []
    for _ in range(3):
        with scratch() as out:
            started = time.perf_counter()
            cellsight.run(counts=small, out=out, **LABELS)
            in_process.append(time.perf_counter() - started)
    with scratch() as out:
        embedded = measure(
            *CELLSIGHT,
            "run",
            "--counts",
            large,
            "--annotator",
            "pbmc",
            "--no-analysis",
            "--out",
            out,
        )
    with running() as (stack, client), scratch() as folder:
        warm = statistics.median(
            [timed_run(client, counts=small, **LABELS)[0] for _ in range(4)][1:]
        )
        (cold, _), (seconds, timings) = (
            timed_run(client, counts=large, **LABELS) for _ in range(2)
        )
        print(f"       1,000 cells: {warm:.1f} s, and {min(in_process):.1f} s in a warm process")
        print(
            f"       100,000 cells: {seconds:.1f} s ({cold:.1f} s at first), embedded {embedded}; {timings}"
        )
        target("seconds added to a small run", warm - min(in_process), most=3)
        target("wall time over embedded's at 100,000 cells", seconds / embedded.seconds, most=1.5)

        for name, content in demo_inputs((40, 20)).items():
            (Path(folder) / name).write_bytes(content)
        chip = {
            "image": Path(folder) / "simulated-chip.jpg",
            "counts": Path(folder) / "simulated-demo.csv",
        }
        print("       the demo chip:", timed_run(client, **chip, annotator="pbmc"))
        print(
            "       100,000 cells with the analysis:",
            timed_run(client, counts=large, annotator="pbmc"),
        )
        print(
            "       peak GB:", {service: peak_gigabytes(stack.pid(service)) for service in SERVICES}
        )


def replicas():
    """Ingest of the real blocks, which is bound by the CPU. No later stage runs."""
    n_tasks, seconds = 16, {}
    with running(["gateway"]) as (stack, client):

        def log_times(names, event):
            lines = (
                json.loads(line)
                for name in names
                for line in stack.log(name).read_text().splitlines()
            )
            return [
                datetime.fromisoformat(line["timestamp"])
                for line in lines
                if line["event"] == event
            ]

        for names in (["one"], ["first", "second"]):
            for _ in range(n_tasks):
                client.submit(image=real_data() / "c1-images/blocks")
            for name in names:
                stack.start_service("ingest", name, ONE_THREAD)
            until(
                lambda names=names: time.sleep(1) or len(log_times(names, "task done")) == n_tasks,
                "the tasks",
                900,
            )
            seconds[len(names)] = (
                max(log_times(names, "task done")) - min(log_times(names, "task started"))
            ).total_seconds()
            stack.stop(*names)
    print(f"       {n_tasks} preloaded tasks, seconds by replicas: {seconds}")
    target("throughput of two replicas over one", seconds[1] / seconds[2], least=1.6)


if __name__ == "__main__":
    run_parts(overhead, replicas)
