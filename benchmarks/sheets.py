"""The time, memory and disk of whole studies: `make bench-sheets`.

All inputs are simulated from real cells. `usual_tools` needs Debian's r-bioc-dropletutils.
"""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.annotation_peers import HERE, PEERS_PYTHON
from benchmarks.common import (
    CELLSIGHT,
    WORK,
    many_cells,
    measure,
    measure_together,
    median,
    real_data,
    run_parts,
    scratch,
    target,
)
from tests.count_files import write_h5
from tests.expression.hashed_lanes import barcodes, tag_counts

COMPARE = "--compare", "condition"


def gigabytes_in(*paths):
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return sum(file.stat().st_size for file in files) / 1e9


def sheet_of(n_samples, n_cells, study="pbmc3k"):
    """Paired donors in two conditions. Returns the sheet and its samples' files."""
    folder = WORK / f"sheet-{study}-{n_samples}x{n_cells}"
    paths = [folder / f"s{i}.h5ad" for i in range(n_samples)]
    sheet = folder / "sheet.csv"
    if not sheet.exists():
        folder.mkdir(parents=True, exist_ok=True)
        cells = anndata.read_h5ad(many_cells(n_samples * n_cells, study))
        for i, path in enumerate(paths):
            cells[i::n_samples].copy().write_h5ad(path)
        rows = [
            {"sample": path.stem, "counts": path.name, "condition": "ab"[i % 2], "donor": i // 2}
            for i, path in enumerate(paths)
        ]
        pd.DataFrame(rows).to_csv(sheet, index=False)
    return sheet, paths


def twelve_samples():
    """The two short runs vary most, so each is the median of three."""
    sheet, paths = sheet_of(12, 8000)
    with scratch() as name:
        one = median(
            measure(*CELLSIGHT, "run", "--counts", path, "--out", Path(name, path.stem))
            for path in paths[:3]
        )
        command = *CELLSIGHT, "run", "--samplesheet", sheet, *COMPARE, "--out", Path(name, "all")
        study = measure_together(*command)
        stored = gigabytes_in(Path(name, "all"))
        again = median(measure(*command, "--baseline", baseline) for baseline in "bab")
    print(f"       one sample {one}; the study {study}; another baseline {again}")
    print(f"       {stored:.2f} GB on disk for {gigabytes_in(*paths):.2f} GB of counts")
    target("the study's time over one sample's", study.seconds / one.seconds, most=9)
    target("disk over the counts", stored / gigabytes_in(*paths), most=2)
    target("GB of all its processes together", study.gigabytes, most=2.5)
    target(
        "another baseline's time over the first run's", again.seconds / study.seconds, most=1 / 3
    )


def tiny_samples():
    sheet, _ = sheet_of(200, 25)
    with scratch() as out:
        cost = measure_together(*CELLSIGHT, "run", "--samplesheet", sheet, *COMPARE, "--out", out)
        print(f"       200 samples of 25 cells: {cost}, {gigabytes_in(Path(out)):.2f} GB on disk")
    target("GB", cost.gigabytes, most=0.7)


def raw_hashed_lane(n_cells=20_000, n_empty=300_000, study="pbmc3k", n_tags=8):
    """Four donors in two conditions, a tenth of doublets, and empty droplets of about 60 counts."""
    folder = WORK / f"lane-{study}-{n_cells}"
    counts, tags = folder / "raw_feature_bc_matrix.h5", folder / "tags.csv"
    if tags.exists():
        return counts, tags
    rng = np.random.default_rng(0)
    n_doublets = n_cells // 10
    cells = anndata.read_h5ad(many_cells(n_cells + n_doublets, study))
    second = cells.X[n_cells:]
    second.resize(n_cells, cells.n_vars)
    soup = np.asarray(cells.X.sum(axis=0), float).ravel()
    droplet_of = np.repeat(np.arange(n_empty), rng.lognormal(np.log(60), 0.6, n_empty).astype(int))
    molecules = droplet_of, rng.choice(len(soup), len(droplet_of), p=soup / soup.sum())
    empty = sparse.csr_matrix((np.ones(len(droplet_of)), molecules), (n_empty, len(soup)))

    first_tags, second_tags = np.full((2, n_cells + n_empty), -1)
    first_tags[:n_cells] = rng.integers(n_tags, size=n_cells)
    second_tags[:n_doublets] = rng.integers(n_tags, size=n_doublets)
    genes = sparse.vstack([cells.X[:n_cells] + second, empty])
    values = sparse.hstack([genes, tag_counts(first_tags, second_tags, n_tags)], "csr", np.int32)
    names = [f"Hashtag_{i + 1}" for i in range(n_tags)]
    # A few of so many random barcodes repeat.
    distinct = list(dict.fromkeys(barcodes(2 * values.shape[0])))
    lane = anndata.AnnData(
        values,
        pd.DataFrame(index=distinct[: values.shape[0]]),
        pd.DataFrame({"gene_ids": [*cells.var["gene_ids"], *names]}, [*cells.var_names, *names]),
    )
    kinds = ["Gene Expression"] * cells.n_vars + ["Antibody Capture"] * n_tags
    write_h5(counts, {"matrix": lane}, feature_type=kinds)
    samples = [
        {"tag": tag, "sample": f"s{i}", "condition": "ab"[i % 2], "donor": f"d{i // 2}"}
        for i, tag in enumerate(names)
    ]
    pd.DataFrame(samples).to_csv(tags, index=False)
    return counts, tags


def usual_tools():
    counts, tags = raw_hashed_lane()
    model = real_data() / "celltypist/Immune_All_Low.pkl"
    with scratch() as name:
        ours = measure(
            *CELLSIGHT, "run", "--counts", counts, "--tags", tags, *COMPARE, "--out", name
        )
        # CellTypist would otherwise make a folder in the user's home.
        script = "env", f"CELLTYPIST_FOLDER={name}", PEERS_PYTHON, HERE / "peers/usual_tools.py"
        theirs = measure(*script, counts, tags, model, name)
    print(f"       cellsight {ours}; the usual tools {theirs}")
    target("times as fast", theirs.seconds / ours.seconds, least=10)


if __name__ == "__main__":
    run_parts(twelve_samples, tiny_samples, usual_tools)
