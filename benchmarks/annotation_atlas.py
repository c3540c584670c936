"""The atlases on studies that they never saw. These are parts of `make bench-annotation`."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import cellsight
from benchmarks.annotation_peers import PYTHON_PEERS, call
from benchmarks.common import WORK, real_data, scratch, target
from cellsight.core.gene_index import gene_facts, look_up, name_keys
from cellsight.core.genes import gene_table
from cellsight.core.notes import Notes
from cellsight.evaluation.annotator.ontology_table import ids_for_model, read_ontology_table
from cellsight.evaluation.annotator.outcomes import judge, shares
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.protocol import Sample
from cellsight.models.onnx_inference import OnnxInference
from cellsight.training.builtin import atlas_validation as validation
from cellsight.training.builtin.atlas import cross_validate, train_atlas
from cellsight.training.builtin.atlas_sources import load_sources

FOLD_MODELS = WORK / "atlas"
TARGETS = {"human": (0.85, 0.05), "mouse": (0.78, 0.06)}
IMMUNE_STUDIES = ["Hao 2021", "Swanson 2021", "Bassez 2021", "Zilionis 2019", "van Galen 2019"]
# HuBMAP's table files these under terms such as "helper T cell", which would count every one as wrong.
# Here each has the terms that its own words name, and the kinder of two counts. Model-labelled.
BY_THEIR_WORDS = {
    "Tcm/Naive helper T cells": ("CL:0000904", "CL:0000895"),
    "Tcm/Naive cytotoxic T cells": ("CL:0000907", "CL:0000900"),
    "Tem/Effector helper T cells": ("CL:0000905", "CL:0000492"),
    "Tem/Temra cytotoxic T cells": ("CL:0000913", "CL:0001062"),
    "Tem/Trm cytotoxic T cells": ("CL:0000913", "CL:0000909"),
    "Trm cytotoxic T cells": ("CL:0000909", "CL:0000909"),
    "Megakaryocytes/platelets": ("CL:0000556", "CL:0000233"),
}
INFERENCE = OnnxInference()


@cache
def sources(species):
    return load_sources(real_data(), species)


@cache
def all_unseen_cells():
    """Fold models are trained once and kept. Delete build/benchmarks after a change to training."""
    return cross_validate(real_data(), sources, FOLD_MODELS, seed=0)[0]


def unseen_cells(species):
    return all_unseen_cells().query("species == @species")


def by_study(cells):
    return pd.DataFrame(validation.scores_by_study(cells)).T.astype(float)


def atlas():
    """Whole runs with the defaults and no --tissue, so a cell that fails QC is unnamed."""
    for species, (least_right, most_wrong) in TARGETS.items():
        scores = by_study(unseen_cells(species))
        print(pd.concat([scores, scores.mean().to_frame("mean").T]).round(3).to_string())
        target(f"{species}: mean right", scores["right"].mean(), least=least_right)
        target(f"{species}: mean wrong", scores["wrong"].mean(), most=most_wrong)
        target(f"{species}: mean calibration error", scores["calibration_error"].mean(), most=0.05)
    mouse = unseen_cells("mouse")
    undoubted = by_study(mouse[mouse["label"] != validation.DOUBTED_LABEL]).mean()
    print(f"       mouse without '{validation.DOUBTED_LABEL}': {undoubted.round(3).to_dict()}")
    target("human: wrong, worst study", by_study(unseen_cells("human"))["wrong"].max(), most=0.1)


def celltypist_outcomes(query, ids):
    """CellTypist itself on a file. A label that HuBMAP's table has no id for counts as unnamed."""
    with scratch() as folder:
        labels = Path(folder) / "labels.txt"
        model = real_data() / "celltypist/Immune_All_Low.pkl"
        call(*PYTHON_PEERS, "celltypist", model, query.path, labels)
        called = labels.read_text().splitlines()
    readings = [BY_THEIR_WORDS.get(label, (ids.get(label, ""),) * 2) for label in called]
    first, second = (judge(terms, query.accepted) for terms in zip(*readings, strict=True))
    outcome = np.where((second == "right") | (first == "wrong"), second, first)
    return pd.DataFrame({"study": query.study, "outcome": outcome})


def celltypist():
    """Immune_All_Low on the immune studies, beside the atlas that never saw each of them."""
    table = read_ontology_table(real_data() / "celltypist/hra_celltypist_v1.3.csv")
    ids = ids_for_model(table, "Immune_All_Low")
    queries = validation.queries(real_data(), "human", IMMUNE_STUDIES)
    theirs = pd.concat([celltypist_outcomes(query, ids) for query in queries], ignore_index=True)
    theirs = theirs[theirs["outcome"] != ""]
    tables = {
        "CellTypist": pd.crosstab(theirs["study"], theirs["outcome"], normalize="index"),
        "atlas": by_study(unseen_cells("human")),
    }
    both = pd.concat(
        {name: t.loc[IMMUNE_STUDIES, ["right", "coarse", "wrong"]] for name, t in tables.items()},
        axis=1,
    )
    print(pd.concat([both, both.mean().to_frame("mean").T]).round(3).to_string())
    ratio = both["atlas", "wrong"].mean() / both["CellTypist", "wrong"].mean()
    target("wrong share over CellTypist's", ratio, most=0.5)


@dataclass(frozen=True)
class Cells:
    """Counts in memory that an annotator can take as a sample's, with the ids that each may get."""

    counts: sparse.csr_array
    features: pd.DataFrame
    accepted: np.ndarray

    def rows(self, rows):
        return self.counts[rows]

    def sample(self, rows, most):
        return np.random.default_rng(0).permutation(rows)[:most]

    def only(self, rows):
        return replace(self, counts=self.counts[rows], accepted=self.accepted[rows])

    def thinned(self, kept):
        """``kept`` is each cell's chance of keeping a count."""
        counts = self.counts.copy()
        chance = np.repeat(np.minimum(kept, 1), np.diff(counts.indptr))
        counts.data = (
            np.random.default_rng(0).binomial(counts.data.astype(int), chance).astype("f4")
        )
        return replace(self, counts=counts)

    def on_genes(self, genes):
        return replace(self, counts=self.counts[:, genes], features=self.features.iloc[genes])


def read_cells(query):
    data = anndata.read_h5ad(query.path)
    counts = sparse.csr_array(data.X, dtype=np.float32)
    return Cells(counts, gene_table(list(data.var_names)), np.array(query.accepted, object))


def label(annotator, cells, correction):
    """The annotator's own steps without a run around them, since there are hundreds of samples."""
    n_cells = cells.counts.shape[0]
    batches = np.zeros(n_cells, np.int64)
    passing = np.ones(n_cells, bool)
    notes = Notes()
    sample = Sample("sample", "unknown", cells.features, cells, batches, passing, correction)
    plan = annotator.fit(sample, INFERENCE, notes)
    evidence = annotator.classify(annotator.drawer(plan)(cells.counts, batches), INFERENCE)
    names = annotator.decide(plan, evidence, passing, 0, notes).cell_type
    ids = annotator.manifest.ontology_ids
    return judge([ids.get(name, "") for name in names], cells.accepted), notes


def hard_cases(cells, labels):
    """Each is a kind of case, the labels in it, a sample, and the rows of it that are scored."""
    kinds = pd.Series(cells.accepted)[lambda accepted: accepted.map(bool)]
    rows_of = [kinds.index[kinds == kind] for kind in kinds.value_counts().index]
    common = {labels.iloc[rows].mode()[0]: rows for rows in rows_of if len(rows) >= 50}
    for name, rows in common.items():
        yield "one type", name, cells.only(rows), slice(None)
    for first, second in combinations(list(common)[:4], 2):
        pair = cells.only(common[first].append(common[second]))
        yield "a pair", f"{first} and {second}", pair, slice(None)

    # Up to ten cells of each other type, among 30,000 made from the commonest type's.
    commonest, *others = rows_of
    if others:
        rare = np.concatenate([rows[:10] for rows in others])
        rows = np.append(rare, np.resize(commonest, 30_000))
        kept = np.where(np.arange(len(rows)) < len(rare), 1, 0.8)
        yield "rare cells", "", cells.only(rows).thinned(kept), slice(len(rare))

    thin = cells.thinned(300 / np.maximum(cells.counts.sum(axis=1), 1))
    yield "300 counts", "", thin, slice(None)
    most_counted = np.argsort(-cells.counts.sum(axis=0), kind="stable")[:1300]
    yield "1,300 genes", "", cells.on_genes(np.sort(most_counted)), slice(None)


def hard_samples():
    """`auto` against `none` on unusual samples that are cut from every unseen study."""
    all_unseen_cells()
    rows = []
    for fold in validation.FOLDS:
        annotator = open_annotator(FOLD_MODELS / fold.name)
        for query in validation.queries(real_data(), fold.species, fold.studies):
            for case, types, cells, scored in hard_cases(read_cells(query), query.labels):
                auto, none = (
                    shares(label(annotator, cells, c)[0][scored]) for c in ("auto", "none")
                )
                gain = auto["right"] - none["right"]
                about = {"case": case, "study": query.study, "types": types}
                rows.append({**about, "gain": gain, **auto})
    results = pd.DataFrame(rows)
    summary = results.groupby("case", sort=False).agg(
        samples=("gain", "size"),
        right=("right", "mean"),
        wrong=("wrong", "mean"),
        gain=("gain", "mean"),
        least_gain=("gain", "min"),
        most_wrong=("wrong", "max"),
        over_a_tenth_wrong=("wrong", lambda wrong: (wrong >= 0.1).sum()),
    )
    print(summary.round(3).to_string())
    print(results[results["wrong"] >= 0.1].round(3).to_string())
    target("auto's least gain over none", results["gain"].min(), least=-0.01)
    target("wrong, worst sample", results["wrong"].max(), most=0.1)


def new_tissues():
    """Tabula Muris's kidney, under a mouse atlas without kidney and, by orthologues, the human one."""
    (query,) = validation.queries(real_data(), "mouse", ["Tabula Muris"])
    cells = read_cells(query)
    orthologues = gene_facts(look_up("human.current", name_keys(list(cells.features["symbol"]))))
    as_human = replace(cells, features=orthologues.assign(is_gene=True, name=orthologues["symbol"]))
    without_kidney = FOLD_MODELS / "mouse-without-kidney"
    if not without_kidney.exists():
        others = [source for source in sources("mouse") if "kidney" not in source.tissues]
        train_atlas(others, without_kidney, seed=0)
    is_tubule = query.labels.str.contains("epithelial").to_numpy()
    for name, model, sample in (
        ("mouse", without_kidney, cells),
        ("human", "atlas-human", as_human),
    ):
        outcomes, notes = label(open_annotator(model), sample, "auto")
        print(f"       {name}: tubule cells {shares(outcomes[is_tubule])}; {notes.warnings}")
        target(f"{name}: tubule cells wrong", shares(outcomes[is_tubule])["wrong"], most=0.1)
        warned = any("scope" in text or "lacks" in text for text in notes.warnings)
        target(f"{name}: warnings that the model lacks these types", warned, least=1)


def leukaemia():
    """van Galen's malignant cells, which no model trained on, and that study's healthy marrow."""
    all_unseen_cells()
    for model in ("atlas-human", FOLD_MODELS / "human-fold-1"):
        for name in ("leukaemia", "marrow"):
            cells = anndata.read_h5ad(real_data() / f"studies/vangalen2019_{name}.h5ad")
            said = cellsight.annotate(cells, annotator=model)["cell_type"]
            commonest = said.value_counts(normalize=True).head(4).round(2).to_dict()
            print(f"       {Path(model).name}, {name}: {commonest}")
