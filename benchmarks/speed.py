"""Labelling speed and memory beside CellTypist with Immune_All_Low: `make bench-speed`.

Every figure is a ratio of measurements taken in turns, since a machine's speed drifts. Set TURNS for
more or fewer than three, of which the median counts.
"""

import json
import os
import subprocess
import sys

from benchmarks.annotation_peers import HERE, PEERS_PYTHON, PYTHON_PEERS
from benchmarks.common import (
    CELLSIGHT,
    many_cells,
    measure,
    median,
    real_data,
    run_parts,
    scratch,
    target,
)

TURNS = int(os.environ.get("TURNS", "3"))
STUDIES = {"shallow": "pbmc3k", "deep": "hao2021_unlabelled"}


def immune_model():
    return real_data() / "celltypist/Immune_All_Low.pkl"


def annotators():
    return {"the atlas": "atlas", "Immune_All_Low": immune_model()}


def cellsight_run(counts, annotator):
    with scratch() as out:
        options = "--counts", counts, "--annotator", annotator, "--no-analysis", "--out", out
        return measure(*CELLSIGHT, "run", *options)


def celltypist_run(counts):
    with scratch() as out:
        return measure(*PYTHON_PEERS, "celltypist", immune_model(), counts, f"{out}/labels.txt")


def whole_processes(depth):
    counts = many_cells(100_000, STUDIES[depth])
    theirs = []
    ours = {name: [] for name in annotators()}
    for _ in range(TURNS):
        theirs.append(celltypist_run(counts))
        for name, annotator in annotators().items():
            ours[name].append(cellsight_run(counts, annotator))
    peer = median(theirs)
    print(f"       CellTypist on 100,000 {depth} cells: {peer}")
    for name, costs in ours.items():
        cost = median(costs)
        print(f"       cellsight with {name}: {cost}")
        target(f"{name}, time over CellTypist's", cost.seconds / peer.seconds, most=0.25)
        target(f"{name}, memory over CellTypist's", cost.gigabytes / peer.gigabytes, most=0.2)


def shallow():
    whole_processes("shallow")


def deep():
    whole_processes("deep")


def seconds_of_calls(python, package, annotator, counts, n_calls):
    command = python, HERE / "peers/timed_annotate.py", package, annotator, counts, n_calls
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def in_python():
    """Each package's `annotate` on cells in memory. CellTypist's are normalised beforehand."""
    for n_cells, n_calls in ((1_000, 7), (10_000, 3), (100_000, 1)):
        counts = many_cells(n_cells)
        theirs = seconds_of_calls(PEERS_PYTHON, "celltypist", immune_model(), counts, n_calls)
        print(f"       celltypist.annotate on {n_cells:,} cells: {theirs}")
        for name, annotator in annotators().items():
            ours = seconds_of_calls(sys.executable, "cellsight", annotator, counts, n_calls)
            print(f"       cellsight.annotate with {name}: {ours}")
            ratio = ours["median call"] / theirs["median call"]
            target(f"{name}, {n_cells:,} cells, time over CellTypist's", ratio, most=1)


def million():
    cost = cellsight_run(many_cells(1_000_000), "atlas")
    print(f"       a million shallow cells with the atlas: {cost}")
    target("GB", cost.gigabytes, most=3)


if __name__ == "__main__":
    run_parts(shallow, deep, in_python, million)
