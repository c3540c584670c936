"""The services against embedded mode, on one machine: `make bench-cluster`."""

import statistics
import time
from datetime import datetime

import cellsight
from benchmarks.common import CELLSIGHT, many_cells, measure, real_data, run_parts, scratch, target
from benchmarks.services import ONE_THREAD, running, timed_run
from benchmarks.sizing import sizing
from infra.local.processes import until
from tests.stack.helpers import logged

LABELS = {"annotator": "pbmc", "analysis": False}
_REPEATS = 3


def _in_process(counts):
    with scratch() as out:
        started = time.perf_counter()
        cellsight.run(counts=counts, out=out, **LABELS)
        return time.perf_counter() - started


def _embedded(counts):
    with scratch() as out:
        flags = "--annotator", "pbmc", "--no-analysis", "--out", out
        return measure(*CELLSIGHT, "run", "--counts", counts, *flags).seconds


def _warm_median(time_once):
    return statistics.median([time_once() for _ in range(_REPEATS + 1)][1:])


def overhead():
    """Embedded mode is timed before the stack starts, so it has the machine to itself."""
    small, large = real_data() / "counts/hao2021_unlabelled.h5ad", many_cells(100_000)
    small_here, large_here = (
        _warm_median(lambda: _in_process(small)),
        _warm_median(lambda: _embedded(large)),
    )
    with running() as (_, client):
        small_there, large_there = (
            _warm_median(lambda counts=counts: timed_run(client, counts=counts, **LABELS))
            for counts in (small, large)
        )
    print(f"       1,000 cells: {small_there:.1f} s, and {small_here:.1f} s in a warm process")
    print(f"       100,000 cells: {large_there:.1f} s, and {large_here:.1f} s embedded")
    target("seconds added to a small run", small_there - small_here, most=3)
    target("wall time over embedded's at 100,000 cells", large_there / large_here, most=1.5)


def replicas():
    """Ingest of the real blocks, which is bound by the CPU. No later stage runs."""
    n_tasks, seconds = 48, {}
    with running(["gateway"]) as (stack, client):

        def log_times(names, event):
            lines = (line for name in names for line in logged(stack, name, event))
            return [datetime.fromisoformat(line["timestamp"]) for line in lines]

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
    run_parts(overhead, replicas, sizing)
