"""Fits everything about an annotator but its network, on the training cells alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse

from cellsight.core.arrays import Bools, Floats, Ints
from cellsight.core.errors import InputError, examples
from cellsight.core.gene_match import symbol_keys
from cellsight.core.genes import is_mitochondrial, is_ribosomal
from cellsight.models.annotator.drawing import DEPTH, Cells, Residuals, library_sums
from cellsight.models.annotator.tree.gene_image import GeneImage, ImageArrays
from cellsight.training.annotator import class_profiles, gene_choice, layout
from cellsight.training.annotator.cell_batches import CellBatches, Examples
from cellsight.training.annotator.prototypes import Prototypes, fill_unmeasured, find_prototypes
from cellsight.training.annotator.recipe import MANY_TYPES, AnnotatorRecipe
from cellsight.training.annotator.sctransform import fit_sctransform, regress_out
from cellsight.training.annotator.training_set import AlignedReference, TrainingSet

_SAMPLED_CELLS = 6000
_FEWEST_SAMPLED_OF_A_STUDY = 1500
_LAYOUT_CELLS = 2000
_FEWEST_GENES = 4
# A bundle keeps about this many prototypes, shared out between its classes.
_STORED_PROTOTYPES = 400
# Well-known genes of each phase of the cell cycle.
_S_PHASE = (
    "PCNA MCM2 MCM4 MCM5 MCM6 TYMS FEN1 RRM1 RRM2 GINS2 CDC6 CDC45 CCNE2 DTL UHRF1 HELLS GMNN"
)
_G2M_PHASE = (
    "MKI67 TOP2A CDK1 CCNB2 UBE2C BIRC5 NUSAP1 TPX2 CENPF CENPE CDC20 AURKA AURKB BUB1 CKS2"
)
# A spreadsheet destroys these symbols, so no label may depend on them.
_DATE_LIKE = r"(?i)(MT)?M?ARCH?F?-?[12]$"


def _covariate_genes(genes: pd.DataFrame) -> Bools:
    symbols = genes["symbol"].str.upper()
    phases = [symbols.isin(names.split()) for names in (_S_PHASE, _G2M_PHASE)]
    return np.column_stack([is_mitochondrial(genes), *phases])


def _sample(rng: Generator, study: AlignedReference, most: int) -> Ints:
    """Training cells, with small types kept whole."""
    labels = study.labels[study.training]
    chance = np.bincount(labels)[labels] ** -0.5
    n = min(most, len(labels))
    return np.sort(rng.choice(study.training, n, replace=False, p=chance / chance.sum()))


def _sctransform(rng: Generator, data: TrainingSet, usual: Floats) -> tuple[Residuals, Floats]:
    """Every gene's model, and the variance of its residuals."""
    studies = [study for study in data.studies if not study.is_profiles]
    if not studies:
        raise InputError(
            "SCTransform",
            "is fitted on cells, and only profiles were given",
            "Give a reference of cells too, or --normalisation log --gene-selection markers",
        )
    n_genes = len(data.genes)
    covariate_genes = _covariate_genes(data.genes)
    counts, measured, totals = [], [], []
    for study in studies:
        rows = _sample(rng, study, max(_SAMPLED_CELLS // len(studies), _FEWEST_SAMPLED_OF_A_STUDY))
        counts.append(study.on_genes(rows, np.arange(n_genes), n_genes))
        measured.append(np.tile(study.measured(n_genes), (len(rows), 1)))
        totals.append(library_sums(study.counts[rows], study.gene_of, usual, covariate_genes)[0])
    stacked = sparse.vstack(counts, format="csr")
    return fit_sctransform(rng, stacked, np.vstack(measured), np.concatenate(totals))


def _informative(genes: pd.DataFrame) -> Bools:
    """Ribosomal and mitochondrial genes follow the protocol more than the type."""
    date_like = symbol_keys(genes["symbol"]).str.match(_DATE_LIKE).to_numpy(bool)
    uninformative: Bools = is_mitochondrial(genes) | is_ribosomal(genes) | date_like
    return ~uninformative


def _choose_genes(
    rng: Generator,
    data: TrainingSet,
    means: list[gene_choice.LabelMeans],
    usual: Floats,
    recipe: AnnotatorRecipe,
) -> tuple[Ints, Residuals | None]:
    """The genes to draw, and their SCTransform if it is used."""
    scores = gene_choice.marker_scores(means, data.allowed, _informative(data.genes))
    usable = np.isfinite(scores)
    if usable.sum() < _FEWEST_GENES:
        names = examples(study.name for study in data.studies)
        raise InputError(
            names, "has too few expressed genes to train on", "Give a larger reference"
        )

    fitted = None
    if recipe.normalisation == "sct" or recipe.gene_selection == "variable":
        fitted, variance = _sctransform(rng, data, usual)
        if recipe.gene_selection == "variable":
            scores = np.where(usable, variance, -np.inf)
    n_drawn = min(recipe.n_genes(len(data.taxonomy.classes)), usable.sum())
    drawn = np.argsort(-scores, kind="stable")[:n_drawn]
    if fitted is None or recipe.normalisation != "sct":
        return drawn, None
    residuals = Residuals(
        intercept=fitted.intercept[drawn],
        slope=fitted.slope[drawn],
        theta=fitted.theta[drawn],
        # Seurat's tighter clip, which keeps one outlier from flattening a gene's min-max scale.
        clip=np.maximum(fitted.clip / np.sqrt(30), 3),
        covariate_mean=np.zeros(3),
        covariate_effect=np.zeros((3, n_drawn)),
    )
    return drawn, residuals


def _stored(prototypes: Prototypes, data: TrainingSet) -> tuple[Ints, Ints]:
    """The prototypes that a bundle keeps, which are each class's weightiest, and their classes."""
    most = max(_STORED_PROTOTYPES // len(data.taxonomy.classes), 1)
    by_weight = np.argsort(-prototypes.weight, kind="stable")
    teaches = data.teaches(prototypes.label)
    of_classes = [by_weight[of_class[by_weight]][:most] for of_class in teaches.T]
    classes = np.repeat(np.arange(len(of_classes)), [len(kept) for kept in of_classes])
    return np.concatenate(of_classes), classes


def _examples(data: TrainingSet, image: GeneImage, prototypes: Prototypes) -> Examples:
    counts, totals, covariates = [], [], []
    for study in data.studies:
        given = study.on_genes(study.training, np.arange(image.n_drawn), len(data.genes))
        counts.append(
            sparse.csr_array(given.shape, dtype=np.float32) if study.is_profiles else given
        )
        sums = image.library_sums(study.counts[study.training], study.gene_of)
        totals.append(sums[0])
        covariates.append(sums[1])
    return Examples(
        counts=sparse.vstack(counts, format="csr"),
        prototype=np.concatenate(prototypes.of_rows),
        totals=np.concatenate(totals),
        covariates=np.vstack(covariates),
    )


def _with_regression(image: GeneImage, cells: Cells, regress: list[str]) -> GeneImage:
    if image.residuals is None or not regress:
        return image
    wanted = np.array(["mito" in regress, "cell-cycle" in regress, "cell-cycle" in regress])
    covariates = np.where(wanted, cells.covariates, np.nan)
    mean, effect = regress_out(image.normalise(cells), cells.measured, covariates)
    residuals = replace(image.residuals, covariate_mean=mean, covariate_effect=effect)
    return replace(image, residuals=residuals)


def _laid_out(image: GeneImage, cells: Cells, recipe: AnnotatorRecipe) -> GeneImage:
    """The image with each gene's range over ``cells``, and its pixel."""
    values = np.ma.masked_array(image.normalise(cells), ~cells.measured)
    low = values.min(axis=0).filled(0) if image.residuals else np.zeros(image.n_drawn, np.float32)
    high = np.maximum(values.max(axis=0).filled(0), low + 0.5)
    # Stand-ins have every gene, where a study's missing ones would pull its genes together.
    complete, _ = image.stand_ins(_LAYOUT_CELLS, np.ones(image.n_drawn, bool))
    shown = cells[:_LAYOUT_CELLS] if cells.measured.all() else complete
    scaled = (image.normalise(shown) - low) / (high - low)
    points = layout.embed_genes(scaled.T.astype(np.float32), recipe)
    pixel, side = layout.assign_pixels(layout.fit_rectangle(points), recipe.pixels)
    return replace(image, arrays=replace(image.arrays, pixel=pixel, low=low, high=high), side=side)


def fit_image(
    rng: Generator, data: TrainingSet, recipe: AnnotatorRecipe
) -> tuple[GeneImage, TrainingSet, CellBatches]:
    """The gene image, the training set on its order of genes, and the cells to train on."""
    means, usual = gene_choice.label_means(data)
    drawn, residuals = _choose_genes(rng, data, means, usual, recipe)
    # A foreign cell shows in the genes that a few types leave silent. Many types leave none silent,
    # and judging all genes against each of them would be slow.
    judges_all_genes = len(data.taxonomy.classes) <= MANY_TYPES
    keeps_all_genes = judges_all_genes or residuals is not None
    others = (
        np.setdiff1d(np.arange(len(usual)), drawn) if keeps_all_genes else np.zeros(0, np.int64)
    )
    kept = np.concatenate([drawn, others])
    data = data.on_genes(kept)
    prototypes = fill_unmeasured(find_prototypes(data, np.arange(len(drawn)), recipe.seed))

    if judges_all_genes:
        judged = class_profiles.on_all_genes(means, data, kept)
    else:
        judged = class_profiles.on_drawn_genes(prototypes, data)

    stored, stored_class = _stored(prototypes, data)
    not_yet_fitted = np.zeros(0, np.float32)
    arrays = ImageArrays(
        pixel=not_yet_fitted.astype(np.int64),
        share=(prototypes.weight @ prototypes.shares / prototypes.weight.sum()).astype(np.float32),
        low=not_yet_fitted,
        high=not_yet_fitted,
        library_share=usual[kept],
        covariate_genes=_covariate_genes(data.genes),
        profiles=judged.profiles,
        informative=_informative(data.genes)[: judged.profiles.shape[1]],
        variants=judged.variants,
        variant_class=judged.variant_class,
        prototypes=prototypes.shares[stored],
        prototype_class=stored_class,
        prototype_weight=prototypes.weight[stored].astype(np.float32),
        prototype_depth=prototypes.depth[stored],
    )
    image = GeneImage(data.genes, arrays, residuals, side=0, depth=DEPTH)
    examples = _examples(data, image, prototypes)
    as_given = CellBatches(rng, data, image, prototypes, examples, augment=False)
    cells = as_given.cells(rng, as_given.pick(rng, _SAMPLED_CELLS))
    image = _laid_out(_with_regression(image, cells, list(recipe.regress)), cells, recipe)
    return image, data, CellBatches(rng, data, image, prototypes, examples, augment=recipe.augment)
