"""How well the atlases and trained models name cells: `make bench-annotation`."""

import shutil
import warnings
from pathlib import Path

import anndata
import pandas as pd

import cellsight
from benchmarks.annotation_atlas import atlas, celltypist, hard_samples, malignant, new_tissues
from benchmarks.annotation_leaves import markers, missing_leaves
from benchmarks.annotation_peers import (
    anchors,
    counts_file,
    pairs,
    peers,
    recorded_scores,
    sctransform,
)
from benchmarks.common import (
    CELLSIGHT,
    WORK,
    many_cells,
    measure,
    real_data,
    run_parts,
    scratch,
    target,
)
from cellsight.core.progress import Silent
from cellsight.evaluation.annotator.queries import evaluate_annotator
from cellsight.training.annotator.recipe import make_recipe
from cellsight.training.annotator.references import load_reference
from cellsight.training.annotator.train import train_annotator

MEASURES = ["accuracy", "macro_f1", "calibration_error", "unknown_or_failed_of_known_types"]


def model(reference, path=None, **choices):
    """Trained once and kept. Delete build/benchmarks after a change to training."""
    choices = {"seed": 0} | choices
    folder = WORK / "-".join([reference, *(f"{k}={v}" for k, v in sorted(choices.items()))])
    if not folder.exists():
        cells = load_reference(path or counts_file(reference), "cell_type")
        train_annotator([cells], make_recipe(**choices), folder, Silent(), ontology_ids={})
    return folder


def six_pairs(correction="auto", **choices):
    scores = {
        (r, q): evaluate_annotator(
            counts_file(q), model(r, **choices), "cell_type", batch_correction=correction
        )
        for r, q in pairs()
    }
    return pd.DataFrame.from_dict(scores, "index")[MEASURES].astype(float)


def accuracy():
    """Against the better of each peer's recorded score and the one that `peers` measured here."""
    seeds = pd.concat({seed: six_pairs(seed=seed) for seed in range(3)})
    by_pair, by_seed = seeds.groupby(level=[1, 2], sort=False), seeds.groupby(level=0).mean()
    rivals = pd.concat([recorded_scores(), *map(pd.read_csv, WORK.glob("peers.csv"))])
    best = rivals.groupby(["reference", "query"])["accuracy"].max()
    table = by_pair.mean().assign(
        least=by_pair["accuracy"].min(), most=by_pair["accuracy"].max(), best_peer=best
    )
    print(table.round(3).to_string(), by_seed.round(3).to_string(), sep="\n")
    target("mean accuracy, worst seed", by_seed["accuracy"].min(), least=0.89)
    target("mean macro-F1, worst seed", by_seed["macro_f1"].min(), least=0.87)
    target(
        "lead over the best peer, worst pair and seed",
        (table["least"] - table["best_peer"]).min(),
        least=-0.02,
    )
    target("mean calibration error, worst seed", by_seed["calibration_error"].max(), most=0.06)
    withheld = by_pair[MEASURES[-1]].max().drop("ding2020_indrops", level=1)
    target(
        "known types Unknown or failed, worst pair and seed but Ding's", withheld.max(), most=0.2
    )


def unknown():
    for seed in range(3):
        scores = evaluate_annotator(
            counts_file("zheng2017_facs"), model("pbmc3k", seed=seed), "cell_type"
        )
        target(
            f"HSPC Unknown under pbmc3k, seed {seed}",
            scores["unknown_by_true_type"]["HSPC"],
            least=0.8,
        )
        target(f"its known types rejected, seed {seed}", scores[MEASURES[-1]], most=0.1)
    foreign = cellsight.annotate(
        anndata.read_h5ad(counts_file("tung2017_singlets")), annotator="pbmc"
    )
    target(
        "tung2017_singlets Unknown under pbmc",
        (foreign["cell_type"] == "Unknown").mean(),
        least=0.95,
    )


def acinar():
    """Segerstolpe's reference has islet and duct cells, and Baron's whole study acinar ones too."""
    cells = anndata.read_h5ad(real_data() / "studies/baron2016_pancreas.h5ad")
    labels = cells.obs["author_label"].astype(str)
    said = cellsight.annotate(cells, annotator=model("segerstolpe2016"))["cell_type"].astype(str)
    print(pd.crosstab(labels, said, normalize="index").round(2).to_string())
    target("acinar cells named ductal", (said[labels == "acinar"] == "ductal").mean(), most=0.15)


def monocytes():
    """Zheng's CD34+ sample holds monocytes, and is five times as deep as its monocyte sample."""
    cells = anndata.read_h5ad(counts_file("hao2021_unlabelled"))
    labels = pd.read_csv(real_data() / "studies/hao2021_labels.csv", index_col="cell_id")
    is_monocyte = (labels["author_label"].reindex(cells.obs_names) == "CD14 Mono").to_numpy()
    annotator = model("zheng2017_facs")
    samples = {
        "among the others": cellsight.annotate(cells, annotator=annotator)[is_monocyte],
        "alone": cellsight.annotate(cells[is_monocyte].copy(), annotator=annotator),
    }
    for name, said in samples.items():
        print(f"       {name}: {said['cell_type'].value_counts().to_dict()}")
        found = (said["best_guess"] == "CD14 Mono").mean()
        target(f"Hao's CD14 monocytes {name}, best guess of a Zheng model", found, least=0.9)
        named = (said["cell_type"] == "CD14 Mono").mean()
        target(f"Hao's CD14 monocytes {name}, named so", named, least=0.9)


def ablation():
    """One seed. Every row has the same genes and split."""
    models = {
        "CNN": {},
        "logistic regression": {"network": "linear"},
        "MLP": {"network": "mlp"},
        "CNN, shuffled layout": {"layout": "shuffled"},
    }
    for name, choices in models.items():
        for correction in ("auto", "none", *(() if choices else ("cca", "harmony", "combat"))):
            scores = six_pairs(correction, **choices)
            print(
                f"       {name}, {correction}: {scores.mean()[:2].round(3).tolist()} "
                f"{scores['accuracy'].round(3).tolist()}",
                flush=True,
            )


def paper_model():
    """The paper preset on 80 cells of each of pbmc3k's types, for five epochs of batches of 16."""
    cells, path = anndata.read_h5ad(counts_file("pbmc3k")), WORK / "pbmc3k-subsample.h5ad"
    cells[cells.obs.groupby("cell_type", observed=True).cumcount() < 80].copy().write_h5ad(path)
    return model("pbmc3k-subsample", path, preset="paper", epochs=5, batch_size=16), path


def paper():
    folder, subsample = paper_model()
    with scratch() as name:
        anndata.read_h5ad(counts_file("zheng2017_facs"))[::13].copy().write_h5ad(
            query := Path(name) / "query.h5ad"
        )
        for title, annotator, correction in (
            ("paper", folder, "cca"),
            ("paper", folder, "none"),
            ("compact", model("pbmc3k-subsample", subsample), "auto"),
        ):
            scores = evaluate_annotator(query, annotator, "cell_type", batch_correction=correction)
            print(
                f"       {title}, {correction}:",
                {key: scores[key] for key in ("cells", "accuracy", "macro_f1")},
            )


def large_analysis():
    with scratch() as out:
        inputs = "--counts", many_cells(1_000_000), "--annotator", "pbmc"
        print(f"       {measure(*CELLSIGHT, 'run', *inputs, '--out', out)}")
        megabytes = (Path(out) / "report.html").stat().st_size / 1e6
    target("the report of a million cells, MB", megabytes, most=15)


def large_training():
    shutil.rmtree(WORK / "large", ignore_errors=True)
    cost = measure(
        *CELLSIGHT,
        "train",
        "annotator",
        many_cells(160_000),
        "--label",
        "cell_type",
        "--out",
        WORK / "large",
    )
    print(f"       {cost}")
    target("training on 160,000 cells, GB", cost.gigabytes, most=8)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=UserWarning)
    WORK.mkdir(parents=True, exist_ok=True)
    run_parts(
        atlas,
        celltypist,
        hard_samples,
        new_tissues,
        malignant,
        missing_leaves,
        markers,
        peers,
        accuracy,
        unknown,
        acinar,
        monocytes,
        ablation,
        sctransform,
        anchors,
        paper,
        large_analysis,
        large_training,
    )
