"""What each service costs for typical runs, and the cluster that a day's load would need."""

import math
import re
from pathlib import Path

import anndata
import cv2
import numpy as np
import pandas as pd

from benchmarks.common import many_cells, scratch, target
from benchmarks.services import ONE_THREAD, running, timed_run
from cellsight.core.chip.sites import Site
from cellsight.runs.kinds import STAGES
from cellsight.simulation.pictures.chip import Shot, random_occupancy, render_chip
from infra.local.processes import cpu_seconds, descendants
from infra.local.stack import SERVICES
from tests.stack.helpers import bucket_of, logged

SERVERS = ("gateway", "triton", "minio", "kafka")
CHIP, SAMPLE, ATLAS = "a chip", "10,000 cells", "1,000,000 cells"
# Two ways for 10 million cells and 100 chips to arrive.
DAYS = {"small samples": {CHIP: 100, SAMPLE: 1000}, "large samples": {CHIP: 100, ATLAS: 10}}
# A day's work arrives within eight hours, and replicas are busy half of that time.
BUSY_SECONDS_PER_REPLICA = 8 * 3600 / 2


def peak_gigabytes(pid):
    """The sum of the peaks of a service and its task processes, so never less than their joint peak."""
    statuses = (Path(f"/proc/{member}/status").read_text() for member in [pid, *descendants(pid)])
    return sum(int(re.search(r"VmHWM:\s*(\d+)", text)[1]) for text in statuses) * 1024 / 1e9


def seconds_so_far(stack):
    """A replica is taken while it has a task, whatever that waits for. A server costs its CPU time."""
    busy = {s: sum(line["seconds"] for line in logged(stack, s, "task done")) for s in STAGES}
    return pd.Series(busy | {name: cpu_seconds(stack.pid(name)) for name in SERVERS})


def stored_gigabytes(stack):
    def under(prefix):
        return sum(file.size for file in bucket_of(stack).listing(prefix)) / 1e9

    return pd.Series({"GB stored": under(""), "GB of that uploaded": under("uploads")})


def chip_inputs(folder):
    """A rendered snapshot at high magnification, and a real cell's counts for each of its sites."""
    rng, grid = np.random.default_rng(0), (40, 20)
    n_cells = random_occupancy(rng, grid)
    picture = render_chip(rng, n_cells, Shot(scale=1.0, degrees=0.3)).picture
    cv2.imwrite(folder / "chip.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
    cells = anndata.read_h5ad(many_cells(10_000))[: n_cells.size].copy()
    cells.obs_names = [str(Site(row + 1, col + 1)) for row, col in np.ndindex(grid)]
    cells.X = cells.X.multiply(n_cells.reshape(-1, 1)).tocsr()
    cells.write_h5ad(folder / "counts.h5ad")
    return {"image": folder / "chip.jpg", "counts": folder / "counts.h5ad"}


def sizing():
    """One warm replica of each stage, with one BLAS thread, the default options and `pbmc`."""
    seconds, peaks, whole = {}, {}, {}
    with scratch() as folder, running(environment=ONE_THREAD) as (stack, client):
        timed_run(client, counts=many_cells(2000), annotator="pbmc")
        for name, inputs in {
            CHIP: chip_inputs(Path(folder)),
            SAMPLE: {"counts": many_cells(10_000)},
            ATLAS: {"counts": many_cells(1_000_000)},
        }.items():
            before, stored = seconds_so_far(stack), stored_gigabytes(stack)
            wall = timed_run(client, **inputs, annotator="pbmc")
            seconds[name] = seconds_so_far(stack) - before
            peaks[name] = {part: peak_gigabytes(stack.pid(part)) for part in (*SERVICES, "triton")}
            whole[name] = {"wall seconds": wall, **(stored_gigabytes(stack) - stored)}
    seconds, whole = pd.DataFrame(seconds), pd.DataFrame(whole)
    print("seconds", seconds.round(1), whole.round(2), sep="\n")
    print("peak GB so far", pd.DataFrame(peaks).round(2), sep="\n")
    for day, runs in DAYS.items():
        spent = seconds[list(runs)] @ pd.Series(runs)
        replicas = (spent / BUSY_SECONDS_PER_REPLICA).map(math.ceil)
        print(f"projected for a day of {day}:")
        print(pd.DataFrame({"hours": (spent / 3600).round(2), "replicas or cores": replicas}))
        print(f"{whole.loc['GB stored', list(runs)] @ pd.Series(runs):.0f} GB stored")
    stored, uploaded = whole.loc[["GB stored", "GB of that uploaded"], ATLAS]
    target("GB that a million cells' run leaves", stored - uploaded, most=5)
    target("the same with its input", stored, most=5)
