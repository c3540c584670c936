"""What the analysis adds to a run's time and memory, and what scanpy takes for the same steps."""

import json
import os
from pathlib import Path

from benchmarks.common import (
    CELLSIGHT,
    many_cells,
    measure,
    real_data,
    scratch,
    target,
)

HERE = Path(__file__).parent
DEEP = "hao2021_unlabelled"


def _run(counts, *flags):
    with scratch() as out:
        cost = measure(
            *CELLSIGHT, "run", "--counts", counts, "--annotator", "pbmc", "--out", out, *flags
        )
        return cost, json.loads((Path(out) / "run.json").read_text())["timings"]


def _costs(counts, tries):
    """With and without the analysis, each the quickest of its tries."""
    whole, bare = (
        min((_run(counts, *flags) for _ in range(tries)), key=lambda run: run[0].seconds)
        for flags in ((), ("--no-analysis",))
    )
    (cost, timings), (bare_cost, _) = whole, bare
    print(f"       {counts.stem}: {cost}; with --no-analysis {bare_cost}; {timings}", flush=True)
    return cost, bare_cost


def speed():
    whole, bare = _costs(many_cells(10_000, DEEP), tries=2)
    target("10,000 deep cells, time over --no-analysis", whole.seconds / bare.seconds, most=3.5)
    target("10,000 deep cells, GB", whole.gigabytes, most=1.2)


def peer():
    counts = many_cells(10_000, DEEP)
    ours, _ = _run(counts)
    with scratch() as folder:
        # CellTypist would otherwise make a folder in the user's home.
        os.environ["CELLTYPIST_FOLDER"] = folder
        theirs = measure(
            HERE.parent / ".peers/bin/python",
            HERE / "scanpy_steps.py",
            counts,
            real_data() / "celltypist/Immune_All_Low.pkl",
            Path(folder) / "cells.h5ad",
        )
    print(f"       cellsight {ours}; scanpy with Scrublet and CellTypist {theirs}")
    target("10,000 deep cells, times as fast", theirs.seconds / ours.seconds, least=12)


def sizes():
    _costs(real_data() / f"counts/{DEEP}.h5ad", tries=2)
    _costs(many_cells(100_000), tries=1)
