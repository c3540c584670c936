"""Our p-values beside R's, from whole runs of two real studies. It needs DESeq2, edgeR and limma."""

import subprocess
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import cellsight
from benchmarks.common import real_data, scratch, target
from benchmarks.study_common import INTERFERON, compared, named
from cellsight.analysis.deseq import two_groups
from cellsight.analysis.statistics import adjusted, moderated_effects

_HEARTS = "studies/kuppe2022_heart_pseudobulk"


def _model(units, *, paired):
    model = two_groups(units["condition"].to_numpy() == units["group"].to_numpy())
    pairs = pd.get_dummies(units["replicate"].astype(str), drop_first=True, dtype=float)
    return np.column_stack([pairs, model]) if paired else model


def _write(folder, name, values, model):
    values.to_csv(folder / f"{name}-values.csv")
    pd.DataFrame(model, values.index).add_prefix("term").to_csv(folder / f"{name}-model.csv")


def _in_r(folder):
    script = Path(__file__).with_suffix(".R")
    subprocess.run(["Rscript", script, folder], check=True, capture_output=True)


def _agreement(what, ours, theirs):
    """Print how two columns of p-values agree, and give the correlation of their logarithms."""
    both = pd.concat([ours, theirs], axis=1).dropna().clip(lower=1e-300)
    correlation = np.log(both).corr().iloc[0, 1]
    called, their_called = (adjusted(both.iloc[:, i].to_numpy()) < 0.05 for i in (0, 1))
    print(
        f"       {what}, {len(both)} tests: r {correlation:.4f}; significant here {called.sum()}, "
        f"there {their_called.sum()}, in both {(called & their_called).sum()}"
    )
    return correlation


def _genes_agree(out, folder, n_types, *, paired):
    """R is slow, so only the largest populations are tested."""
    differential = pd.read_csv(out / "differential.csv", index_col="gene", low_memory=False)
    sums = anndata.read_h5ad(out / "pseudobulk.h5ad")
    sizes = sums.obs.groupby("cell_type", observed=True)["cells"].sum()
    names = sizes.drop(sums.obs["parent"].unique(), errors="ignore").nlargest(n_types).index
    ours = {name: differential.loc[differential["cell_type"] == name, "p_value"] for name in names}
    for name in names:
        own = sums[sums.obs["cell_type"] == name, ours[name].index]
        _write(folder, name, own.to_df().astype(int), _model(own.obs, paired=paired))
    _in_r(folder)
    for name in names:
        theirs = pd.read_csv(folder / f"{name}-theirs.csv", index_col=0)
        _agreement(f"{name} against edgeR", ours[name], theirs["edgeR"])
        correlation = _agreement(f"{name} against DESeq2", ours[name], theirs["DESeq2"])
        target(f"{name}, correlation of log p with DESeq2's", correlation, least=0.98)


def shares():
    """Kang's eight donors: limma's plain test of the same shares' logits, as propeller runs it."""
    cells = named(INTERFERON)
    cells = cells.assign(arm=np.where(cells.table["condition"] == "stim", "b", "a"))
    analysis = compared(cells, expression=False)
    ours = analysis.composition.set_index("cell_type")["p_value"].dropna()
    by_unit = analysis.shares.set_index(["condition", "sample", "cell_type"])
    n_cells = by_unit["cells"].unstack()[ours.index]
    totals = (by_unit["cells"] / by_unit["share"]).groupby(["condition", "sample"]).max()
    logits = np.log((n_cells + 0.5) / (n_cells.rsub(totals, axis=0) + 0.5)).reset_index(drop=True)
    units = n_cells.index.to_frame(name=["condition", "replicate"]).assign(group="b")
    model = _model(units, paired=True)
    with scratch() as name:
        _write(Path(name), "shares", logits, model)
        _in_r(name)
        theirs = pd.read_csv(Path(name) / "shares-theirs.csv", index_col=0)["limma"]
    print(pd.DataFrame({"ours": ours, "limma": theirs}).round(3).to_string())
    _agreement("shares against limma", ours, theirs)
    error = np.abs(moderated_effects(logits.to_numpy(), model).p_values() / theirs - 1).max()
    target("the moderated test without our changes, its largest error of p", error, most=1e-3)


def donors():
    """Kang's eight donors, with and without interferon."""
    with scratch() as name:
        folder, out = Path(name), Path(name) / "out"
        cellsight.run(out=out, counts=real_data() / f"{INTERFERON}.h5ad", compare="condition")
        _genes_agree(out, folder, 1, paired=True)


def hearts():
    """Kuppe's hearts, by patient. Each row is a sum of nuclei, and stands here for five cells."""
    sums = anndata.read_h5ad(real_data() / f"{_HEARTS}.h5ad")
    rng = np.random.default_rng(0)
    counts = sums.X.toarray().astype(int)
    cells = rng.multinomial(counts, [0.2] * 5).transpose(0, 2, 1).reshape(-1, sums.n_vars)
    obs = sums.obs.iloc[np.repeat(np.arange(sums.n_obs), 5)].reset_index(drop=True)
    with scratch() as name:
        folder, out = Path(name), Path(name) / "out"
        data = anndata.AnnData(cells.astype(np.float32), obs.rename(index=str), sums.var)
        data.write_h5ad(folder / "hearts.h5ad")
        result = cellsight.run(
            out=out,
            counts=folder / "hearts.h5ad",
            annotator="none",
            compare="condition",
            populations="author_label",
            min_genes=1,
        )
        findings = result.record["findings"]
        print("      ", findings["comparisons"][0]["design"], findings["flagged_samples"])
        _genes_agree(out, folder, 2, paired=False)
