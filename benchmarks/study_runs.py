"""Whole runs of Kang's cells: a split in which only the shares differ, and the real response."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import cellsight
from benchmarks.common import (
    CELLSIGHT,
    measure,
    real_data,
    scratch,
    target,
)

# Genes that type I interferon induces, by their families. Model-labelled.
INTERFERON = (
    r"ISG\d+|IFI.*|MX[12]|OAS.*|IRF[17]|STAT[12]|GBP\d|CXCL1[01]|PARP\d+|SAMD9L?|SP1[01]0|TRIM22"
    r"|RSAD2|LY6E|BST2|XAF1|EIF2AK2|HERC5|PLSCR1|TNFSF1(0|3B)|APOBEC3A|EPSTI1|NT5C3A|DDX58|UBE2L6"
    r"|USP18|CMPK2|LAP3|CCL8|IDO1|PSMB9|MT2A"
)
# A type is large if each condition has this many cells of it, and a cluster if it has this share.
_LARGE_TYPE = 50
_LARGE_CLUSTER = 0.05


def _kang(condition):
    name = {"control": "kang2018_ctrl_12k", "stimulated": "kang2018_ifnb_stim"}[condition]
    return real_data() / f"counts/{name}.h5ad"


def _null_split(cells, seed):
    rng = np.random.default_rng(seed)
    in_second = rng.random(cells.n_obs) < 0.5
    is_myeloid = (cells.obs["lineage"] == "Myeloid").to_numpy()
    dropped = in_second & is_myeloid & (rng.random(cells.n_obs) < 0.5)
    cells.obs["arm"] = np.where(in_second, "second", "first")
    return cells[~dropped].copy()


def null():
    """Kang's control cells in two random arms, one of which loses half of its myeloid cells."""
    control = anndata.read_h5ad(_kang("control"))
    for seed in range(3):
        with scratch() as name:
            path, out = Path(name) / "split.h5ad", Path(name) / "out"
            _null_split(control, seed).write_h5ad(path)
            result = cellsight.run(out=out, counts=path, compare="arm", baseline="first")
            differential = pd.read_csv(out / "differential.csv")
            composition = pd.read_csv(out / "composition.csv", index_col="cell_type")
            cells = result.cells()
        n_types = differential["cell_type"].nunique()
        n_significant = (differential["p_adjusted"] < 0.05).sum()
        target(f"split {seed}, significant genes in {n_types} types", n_significant, most=5)
        monocytes = cells.loc[cells["broad_type"] == "CD14 Mono", "population"].mode()[0]
        change = composition.loc[monocytes]
        target(f"split {seed}, ratio of {monocytes}", change["ratio"], most=0.7)
        target(f"split {seed}, its adjusted p", change["p_adjusted"], most=0.05)


def _sheet_command(folder, rows):
    pd.DataFrame(rows).assign(group="study").to_csv(folder / "sheet.csv", index=False)
    flags = ["--compare", "condition", "--out", folder / "out"]
    return [*CELLSIGHT, "run", "--samplesheet", folder / "sheet.csv", *flags]


def interferon():
    """Kang's control and stimulated files as one group. Both hold the same eight donors."""
    rows = [{"sample": c, "counts": _kang(c), "condition": c} for c in ("control", "stimulated")]
    with scratch() as name:
        print("      ", measure(*_sheet_command(Path(name), rows)))
        group = Path(name) / "out/group-study"
        differential = pd.read_csv(group / "differential.csv")
        cells = pd.read_csv(group / "cells.csv").query("qc == 'pass'")
    sizes = pd.crosstab(cells["population"], cells["sample"]).drop("Unknown", errors="ignore")
    for cell_type in sizes.index[sizes.min(axis=1) >= _LARGE_TYPE]:
        leading = differential[differential["cell_type"] == cell_type].head(10)
        induced = leading["gene"].str.fullmatch(INTERFERON) & (leading["log2_fold_change"] > 0)
        print("      ", cell_type, " ".join(leading["gene"]))
        target(f"{cell_type}, interferon genes raised among the first ten", induced.sum(), least=8)
    # Each condition's share of its own cells, since one file has twelve times as many.
    shares = pd.crosstab(cells["cluster"], cells["sample"], normalize="columns")
    large = shares[shares.max(axis=1) >= _LARGE_CLUSTER]
    balance = large.min(axis=1) / large.sum(axis=1)
    print("       the rarer condition's part of each large cluster:", balance.round(2).tolist())
    target(f"the least of {len(large)} large clusters", balance.min(), least=0.1)
