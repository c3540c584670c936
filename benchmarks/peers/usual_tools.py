"""From a raw, hashed lane to its comparison, as each tool's tutorial has it: RAW.h5 TAGS MODEL OUT.

It runs in the peers' environment.
"""

import subprocess
import sys
from pathlib import Path

import celltypist
import harmonypy
import pandas as pd
import scanpy
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats

FEWEST_CELLS = 10


def singlets(counts, tags, out):
    subprocess.run(
        ["Rscript", Path(__file__).with_name("called_cells.R"), counts, out / "called"], check=True
    )
    lane = scanpy.read_10x_h5(counts, gex_only=False)
    lane.var_names_make_unique()
    lane = lane[(out / "called").read_text().split()]
    cells = lane[:, lane.var["feature_types"] == "Gene Expression"].copy()
    cells.obs[list(tags.index)] = lane[:, tags.index].X.toarray()
    scanpy.external.pp.hashsolo(cells, list(tags.index))

    cells.var["mt"] = cells.var_names.str.startswith("MT-")
    scanpy.pp.calculate_qc_metrics(cells, qc_vars=["mt"], inplace=True)
    scanpy.pp.filter_cells(cells, min_genes=100)
    scanpy.pp.filter_genes(cells, min_cells=3)
    scanpy.pp.scrublet(cells, threshold=0.25)
    cells.obs = cells.obs.join(tags, on="Classification")
    return cells[cells.obs["sample"].notna() & ~cells.obs["predicted_doublet"]].copy()


def annotate_and_map(cells, model):
    cells.layers["counts"] = cells.X.copy()
    scanpy.pp.normalize_total(cells, target_sum=1e4)
    scanpy.pp.log1p(cells)
    labels = celltypist.annotate(cells, celltypist.Model.load(model)).predicted_labels
    cells.obs["cell_type"] = labels["predicted_labels"]
    scanpy.pp.highly_variable_genes(cells, n_top_genes=2000)
    scanpy.pp.pca(cells)
    cells.obsm["X_harmony"] = harmonypy.run_harmony(cells.obsm["X_pca"], cells.obs, "sample").Z_corr
    scanpy.pp.neighbors(cells, use_rep="X_harmony")
    scanpy.tl.umap(cells)
    scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2)
    scanpy.tl.rank_genes_groups(cells, "leiden", method="t-test_overestim_var")


def compare(cells, samples):
    """Pseudobulk tests in each type that every sample has."""
    tables = {}
    for name, own in cells.obs.groupby("cell_type", observed=True):
        if own["sample"].value_counts().reindex(samples.index, fill_value=0).min() < FEWEST_CELLS:
            continue
        sums = scanpy.get.aggregate(cells[own.index], "sample", "sum", layer="counts")
        counts = sums.to_df("sum").astype(int).loc[samples.index]
        counts = counts.loc[:, counts.sum() >= 10]
        fit = DeseqDataSet(counts=counts, metadata=samples, design="~donor + condition", quiet=True)
        fit.deseq2()
        tests = DeseqStats(fit, contrast=["condition", "b", "a"], quiet=True)
        tests.summary()
        tables[name] = tests.results_df
    return pd.concat(tables)


def main(counts, tags, model, out):
    tags, out = pd.read_csv(tags, index_col="tag"), Path(out)
    cells = singlets(counts, tags, out)
    annotate_and_map(cells, model)
    compare(cells, tags.set_index("sample")).to_csv(out / "theirs.csv")
    cells.write_h5ad(out / "theirs.h5ad")


if __name__ == "__main__":
    main(*sys.argv[1:])
