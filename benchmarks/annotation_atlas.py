"""The atlases on studies that they never saw. These are parts of `make bench-annotation`."""

from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.annotation_folds import FOLD_MODELS, fold_model, sources, unseen_predictions
from benchmarks.annotation_peers import PYTHON_PEERS, call
from benchmarks.common import real_data, scratch, target
from cellsight.core.genes import gene_table
from cellsight.core.notes import Notes
from cellsight.evaluation.annotator.ontology_table import ids_for_model, read_ontology_table
from cellsight.evaluation.annotator.outcomes import OUTCOMES, judge, shares
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.annotator.protocol import Sample
from cellsight.models.onnx_inference import OnnxInference
from cellsight.training.builtin import atlas_validation as validation
from cellsight.training.builtin.atlas import train_atlas

# These came after the atlas's design, and are mostly nuclei and tumours.
LATER_STUDIES = [
    "Tabula Sapiens",
    "Wang 2022",
    "Kanemaru 2023",
    "Tosti 2021",
    "Kim 2020",
    "Moncada 2020",
    "Janesick 2023",
]
NUCLEI_STUDIES = ["Wang 2022", "Kanemaru 2023", "Tosti 2021"]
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


def unseen_cells(species):
    return pd.concat(p.judged for p in unseen_predictions() if p.species == species)


def by_study(cells):
    """The outcomes of `cell_type`, and the right and wrong shares of `best_guess`."""
    scores = pd.DataFrame(validation.scores_by_study(cells)).T.astype(float)
    guesses = pd.crosstab(
        cells["study"].to_numpy(), cells["guess_outcome"].to_numpy(), normalize="index"
    )
    return scores.join(guesses[["right", "wrong"]].add_prefix("guess_"))


def atlas():
    """Whole runs with the defaults and no --tissue, so a cell that fails QC is unnamed."""
    human = by_study(unseen_cells("human"))
    mouse = unseen_cells("mouse")
    for name, scores, least_right, most_wrong in (
        ("human, first nine", human.drop(LATER_STUDIES), 0.79, 0.045),
        ("human, later seven", human.loc[LATER_STUDIES], 0.75, 0.05),
        ("mouse", by_study(mouse), 0.78, 0.06),
    ):
        print(pd.concat([scores, scores.mean().to_frame("mean").T]).round(3).to_string())
        target(f"{name}: mean right", scores["right"].mean(), least=least_right)
        target(f"{name}: mean wrong", scores["wrong"].mean(), most=most_wrong)
        target(f"{name}: mean calibration error", scores["calibration_error"].mean(), most=0.05)
    undoubted = by_study(mouse[mouse["label"] != validation.DOUBTED_LABEL]).mean()
    print(f"       mouse without '{validation.DOUBTED_LABEL}': {undoubted.round(3).to_dict()}")
    target("human: wrong, worst study", human["wrong"].max(), most=0.1)
    for study in NUCLEI_STUDIES:
        target(f"nuclei of {study} unnamed", human.loc[study, "unnamed"], most=0.15)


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
    ours = unseen_cells("human").reset_index(drop=True)
    tables = {
        "CellTypist": pd.crosstab(theirs["study"], theirs["outcome"], normalize="index"),
        "cell_type": pd.crosstab(ours["study"], ours["outcome"], normalize="index"),
        "best_guess": pd.crosstab(ours["study"], ours["guess_outcome"], normalize="index"),
    }
    both = pd.concat(
        {
            name: t.reindex(index=IMMUNE_STUDIES, columns=OUTCOMES, fill_value=0)
            for name, t in tables.items()
        },
        axis=1,
    )
    print(pd.concat([both, both.mean().to_frame("mean").T]).round(3).to_string())
    ratio = both["cell_type", "wrong"].mean() / both["CellTypist", "wrong"].mean()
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
    """Each cell's outcome, and the notes."""
    names, notes = names_of(annotator, cells, correction)
    ids = annotator.manifest.ontology_ids
    return judge([ids.get(name, "") for name in names], cells.accepted), notes


def names_of(annotator, cells, correction):
    """The annotator's own steps without a run around them, since there are hundreds of samples."""
    n_cells = cells.counts.shape[0]
    batches = np.zeros(n_cells, np.int64)
    passing = np.ones(n_cells, bool)
    notes = Notes()
    sample = Sample("sample", "unknown", cells.features, cells, batches, passing, correction)
    plan = annotator.fit(sample, INFERENCE, notes)
    evidence = annotator.classify(annotator.drawer(plan)(cells.counts, batches), INFERENCE)
    return annotator.decide(plan, evidence, passing, 0, notes).cell_type, notes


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
    rows = []
    for fold in validation.FOLDS:
        annotator = open_annotator(fold_model(fold))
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
    """Tabula Muris's kidney, under a mouse atlas that learned from no kidney."""
    (query,) = validation.queries(real_data(), "mouse", ["Tabula Muris"])
    # Its kidney types would come back from the human tables that lend theirs.
    others = [s for s in sources("mouse") if "kidney" not in s.tissues and s.study != "Han 2020"]
    model = train_atlas(others, FOLD_MODELS / "mouse-without-kidney", seed=0)
    outcomes, notes = label(open_annotator(model), read_cells(query), "auto")
    tubules = shares(outcomes[query.labels.str.contains("epithelial").to_numpy()])
    print(f"       tubule cells {tubules}; {notes.warnings}")
    target("tubule cells wrong", tubules["wrong"], most=0.1)
    warned = any("scope" in text or "lacks" in text for text in notes.warnings)
    target("warnings that the model lacks these types", warned, least=1)


def malignant():
    """Tumours and a cell line under the folds that never saw them, beside healthy tissues."""
    first, second = (open_annotator(fold_model(fold)) for fold in validation.FOLDS[:2])
    for file, annotator, is_malignant in (
        ("wu2021_breast_tumour", first, True),
        ("kim2020_lung_tumour", first, True),
        ("gao2021_breast_tumour", first, True),
        ("moncada2020_pancreas_tumour", second, True),
        ("janesick2023_breast_tumour_flex", second, True),
        ("vangalen2019_leukaemia", second, True),
        ("macosko2015_species_mix", second, True),
        ("vangalen2019_marrow", second, False),
        ("he2020_liver", second, False),
        ("tabulasapiens2022_lung", second, False),
        ("baron2016_pancreas", first, False),
    ):
        data = anndata.read_h5ad(real_data() / f"studies/{file}.h5ad")
        if "species_mix" in file:
            is_human = data.var_names.str.startswith("HUMAN_")
            data = data[data.obs["author_label"] == "human HEK293", is_human].copy()
            data.var_names = data.var_names.str.removeprefix("HUMAN_")
        counts = sparse.csr_array(data.X, dtype=np.float32)
        cells = Cells(counts, gene_table(list(data.var_names)), np.array([]))
        names, notes = names_of(annotator, cells, "auto")
        commonest = pd.Series(names).value_counts(normalize=True).head(4).round(2).to_dict()
        warned = any("malignant" in text or "leukaemic" in text for text in notes.warnings)
        print(f"       {file}: {'warned' if warned else 'no warning'}, {commonest}")
        if is_malignant:
            target(f"{file}: warnings of malignant cells", warned, least=1)
