"""What the benchmarks share: the real data, measuring a whole process, and reporting against targets."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import anndata
import h5py
import numpy as np
import psutil
from scipy import sparse

CELLSIGHT = [sys.executable, "-m", "cellsight.cli"]
# Models and large inputs are kept here, so that a benchmark's parts can run one at a time.
WORK = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
_missed = []


def real_data():
    if "CELLSIGHT_TEST_DATA" not in os.environ:
        sys.exit("Set CELLSIGHT_TEST_DATA: see docs/development.md")
    return Path(os.environ["CELLSIGHT_TEST_DATA"]).resolve()


def scratch():
    WORK.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=WORK)


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def median(costs):
    return Cost(*np.median([astuple(cost) for cost in costs], axis=0))


# Linux counts a parent's memory into its child's peak, so a small process starts the measured one.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*command):
    """Wall time and peak resident memory of a whole process."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(time.perf_counter() - started, int(done.stdout) * 1024 / 1e9)


def measure_together(*command):
    """Wall time, and the most resident memory that a process and its children had at one time."""
    started = time.perf_counter()
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return Cost(time.perf_counter() - started, peak / 1e9)


def target(what, value, *, least=-np.inf, most=np.inf):
    met = least <= value <= most
    bound = f"at least {least:g}" if least > -np.inf else f"at most {most:g}"
    print(f"{'met   ' if met else 'MISSED'} {what}: {value:.4g} ({bound})", flush=True)
    if not met:
        _missed.append(what)


def run_parts(*parts):
    """Those named on the command line, or all."""
    by_name = {part.__name__: part for part in parts}
    asked = sys.argv[1:] or list(by_name)
    if unknown := [name for name in asked if name not in by_name]:
        sys.exit(f"No part is named {', '.join(unknown)}. Choose from {', '.join(by_name)}.")
    for name in asked:
        print(f"\n== {name}", flush=True)
        by_name[name]()
    sys.exit(bool(_missed))


def many_cells(n, study="pbmc3k"):
    """An .h5ad of ``n`` cells: a study's, resampled, each thinned to nine tenths of its counts."""
    path = WORK / f"{study}-{n}.h5ad"
    if path.exists():
        return path
    WORK.mkdir(parents=True, exist_ok=True)
    real = anndata.read_h5ad(next(real_data().glob(f"*/{study}.h5ad")))
    real.var["gene_ids"] = real.var.get("gene_ids", real.var_names)
    rng = np.random.default_rng(0)
    picked, partial = rng.integers(real.n_obs, size=n), path.with_suffix(".partial")
    labels = real.obs.filter(["cell_type"]).iloc[picked].set_axis([f"cell{i}" for i in range(n)])
    anndata.AnnData(
        sparse.csr_matrix((n, real.n_vars), dtype=np.float32), labels, real.var
    ).write_h5ad(partial)
    with h5py.File(partial, "a") as root:
        del root["X"]
        for rows in np.array_split(picked, n // 20_000 + 1):
            part = real.X[rows]
            part.data = rng.binomial(part.data, 0.9).astype(np.float32)
            part.eliminate_zeros()
            if "X" in root:
                anndata.io.sparse_dataset(root["X"]).append(part)
            else:
                anndata.io.write_elem(root, "X", part)
    return partial.rename(path)
