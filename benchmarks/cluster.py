"""The services against embedded mode, on one machine: `make bench-cluster`."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import urllib3

import cellsight
from benchmarks.common import CELLSIGHT, many_cells, measure, real_data, run_parts, scratch, target
from benchmarks.services import ONE_THREAD, running, timed_run
from benchmarks.sheets import COMPARE, sheet_of
from benchmarks.sizing import sizing
from cellsight.client import Client
from cellsight.cluster.gateway.inbox.folders import folders_among
from cellsight.cluster.gateway.inbox.readings import Readings
from cellsight.cluster.gateway.inbox.watcher import Watcher
from cellsight.cluster.gateway.labs import LOCAL_LAB, Labs, new_token
from infra.local.processes import until
from infra.local.stack import Stack
from tests.stack.helpers import logged, new_bucket, settings_of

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


def study():
    """Twelve samples of 8,000 cells with their comparison, from the command to the downloaded folders."""
    sheet, paths = sheet_of(12, 8000)

    def timed(command):
        with scratch() as out:
            return measure(
                *CELLSIGHT, command, "--samplesheet", sheet, *COMPARE, "--out", out
            ).seconds

    here = timed("run")
    with (
        running() as (stack, client),
        patch.dict(os.environ, CELLSIGHT_GATEWAY=stack.address("gateway")),
    ):
        timed_run(client, counts=many_cells(2000))
        for path in paths:
            client.upload(path)
        there = timed("submit")
    print(f"       {there:.1f} s with the inputs in the bucket, and {here:.1f} s embedded")
    target("the study's time over embedded's", there / here, most=1.4)


def replicas():
    """Ingest of the real blocks, which is bound by the CPU. No later stage runs."""
    n_tasks, seconds = 48, {}
    with running(["gateway"], runs_at_once=2 * n_tasks) as (stack, client):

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
    target("throughput of two replicas over one", seconds[1] / seconds[2], least=1.8)


def fairness():
    """A small run of one lab, alone and behind 50 such runs that another lab has just submitted."""
    options = {"counts": real_data() / "counts/hao2021_unlabelled.h5ad", **LABELS}
    (own_token, own_line), (busy_token, busy_line) = new_token("own"), new_token("busy")
    with scratch() as folder:
        labs = Path(folder, "labs")
        labs.write_text(f"{own_line}\n{busy_line}\n")
        with running(labs_file=labs) as (stack, _):
            own, busy = (Client(stack.address("gateway"), t) for t in (own_token, busy_token))
            alone = _warm_median(lambda: timed_run(own, **options))
            burst = [busy.submit(**options) for _ in range(50)]
            behind = [timed_run(own, **options) for _ in range(_REPEATS)]
            assert busy.get(burst[-1].id).status.queue_position, "the burst ended too soon"
    print(
        f"       {alone:.1f} s alone, and {', '.join(f'{s:.1f}' for s in behind)} s behind the burst"
    )
    target("time behind a burst over time alone", statistics.median(behind) / alone, most=3)


def inbox():
    """Requests to MinIO for a pass over 5,000 folders of four files, all of which have been read."""
    names = "READY", "samplesheet.csv", "counts.h5ad", "samplesheet.runs.json"
    keys = [f"inbox/{LOCAL_LAB}/run-{n}/{name}" for n in range(5000) for name in names]
    with scratch() as folder:
        stack = Stack(folder, inbox_list_seconds=1e-9)
        try:
            stack.start_minio(notifies=False)
            settings = settings_of(stack)
            store = new_bucket(settings)
            readings = Readings(store)
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda key: store.write(key, b""), keys))
            for finished in folders_among(store.objects("inbox/")):
                readings.record(finished, frozenset())
            # With no intake, a folder that looked new would show as a failure and as more requests.
            watcher = Watcher(settings, store, None, Labs(None))
            n_requests = []
            send = urllib3.PoolManager.urlopen
            for _ in range(3):
                with patch.object(urllib3.PoolManager, "urlopen", autospec=True) as counted:
                    counted.side_effect = send
                    watcher.take_in()
                n_requests.append(counted.call_count)
        finally:
            stack.down()
    print(f"       requests of the first pass after a start, and of the next ones: {n_requests}")
    target("requests of an idle pass", max(n_requests[1:]), most=49)


if __name__ == "__main__":
    run_parts(overhead, study, replicas, fairness, inbox, sizing)
