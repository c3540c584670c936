"""Each feature through the command line, Python and the cluster: `make bench-features`.

A large input is ten times a usual one: of 10,000 cells, of six samples of 4,000, or of one chip. Set
FEATURES to the names of some. `seurat_object` needs Debian's r-cran-seurat.
"""

import os
import time
from pathlib import Path
from unittest.mock import patch

import anndata
import pandas as pd

import cellsight
from benchmarks import feature_inputs as inputs
from benchmarks.common import CELLSIGHT, measure, measure_together, run_parts, scratch, target
from benchmarks.services import running
from cellsight.client import require_success
from cellsight.runs.options import flag

# The arguments of each one's small and large input.
SIZES = {
    inputs.nuclei: ([1000], [100_000]),
    inputs.hashed_lane: ([2000], [100_000]),
    inputs.pooled_donors: ([2000], [100_000]),
    inputs.multi_folder: ([1000], [100_000]),
    inputs.seurat_object: ([1000], [100_000]),
    inputs.study: ([4, 250], [60, 4000]),
    inputs.chips: ([1], [10]),
}
# A review of this one's results is timed too.
REVIEWED = "pooled_donors"


def _flags(options):
    return [word for option, value in options.items() for word in (flag(option), value)]


def _timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _review_of(out):
    """Give a file that renames the first hundred cells that pass."""
    cells = pd.read_csv(out / "cells.csv").query("qc == 'pass'").head(100)
    path = out.with_name("review.csv")
    cells[["cell_id"]].assign(cell_type="Mast").to_csv(path, index=False)
    return path


def on_command_line(name, options, out):
    cost = measure_together(*CELLSIGHT, "run", *_flags(options), "--out", out)
    found = {name: {"command line": cost.seconds, "GB": cost.gigabytes}}
    if name == REVIEWED:
        review = "review", "apply", _review_of(out), "--reviewer", "Ada", "--out", out
        cost = measure_together(*CELLSIGHT, *review)
        found["review"] = {"command line": cost.seconds, "GB": cost.gigabytes}
    return found


def in_python(name, options, out):
    """The process has run before, as a notebook's has, and an .h5ad is already in its memory."""
    if Path(options.get("counts", "")).suffix == ".h5ad":
        options = options | {"counts": anndata.read_h5ad(options["counts"])}
    return {name: {"Python": _timed(lambda: cellsight.run(out=out, **options))}}


def on_cluster(client, name, options, out):
    """From the command to the downloaded results, the upload included."""
    seconds = measure(*CELLSIGHT, "submit", *_flags(options), "--out", out).seconds
    found = {name: {"cluster": seconds}}
    if name == REVIEWED:
        run, review = next(client.runs()), _review_of(out).read_bytes()

        def apply():
            client.apply_review(run.id, review, "Ada")
            require_success(run.id, client.wait(run.id).status)
            client.download(run.id, out)

        found["review"] = {"cluster": _timed(apply)}
    return found


def _each(way, given, *before):
    found = {}
    for name, options in given.items():
        with scratch() as folder:
            found |= way(*before, name, options, Path(folder, "out"))
    table = pd.DataFrame(found).T
    print(table.round(2), flush=True)
    return table


def _compare_ways(size):
    asked = os.environ.get("FEATURES", "").split()
    features = [feature for feature in SIZES if not asked or feature.__name__ in asked]
    given = {feature.__name__: feature(*SIZES[feature][size]) for feature in features}
    warming = {"warming": inputs.hashed_lane(500)}
    tables = [_each(on_command_line, given), _each(in_python, warming | given)]
    with (
        running() as (stack, client),
        patch.dict(os.environ, CELLSIGHT_GATEWAY=stack.address("gateway")),
    ):
        tables.append(_each(on_cluster, warming | given, client))
    table = pd.concat(tables, axis=1).drop("warming")
    for way, most in (("Python", 1.2), ("cluster", 2)):
        ratios = table[way] / table["command line"]
        target(f"{way} over the command line, for {ratios.idxmax()}", ratios.max(), most=most)


def small():
    _compare_ways(0)


def large():
    _compare_ways(1)


if __name__ == "__main__":
    run_parts(small, large)
