"""A reference's genes, and all that turns a sample's counts into images of them."""

import json
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
from scipy import sparse

from cellsight.core.arrays import Array, Bools, Floats, Ints, Pixels
from cellsight.core.errors import reading
from cellsight.models.annotator import drawing
from cellsight.models.annotator.drawing import Cells, Residuals, library_sums
from cellsight.models.annotator.manifest import ARRAYS, GENES


@dataclass(frozen=True)
class GeneArrays:
    """All that preprocessing needs. ``A`` counts the reference's genes and ``G`` the model's."""

    # (G,) each model gene's row among all genes, its pixel, its usual share and its range
    model_genes: Ints
    pixel: Ints
    share: Floats
    low: Floats
    high: Floats
    # (classes, A) each class's share of counts in each gene
    profiles: Floats
    # (V, A) single studies' profiles that differ most from their class's, and (V,) those classes
    variants: Floats
    variant_class: Ints
    # (A,) the genes that tell types apart, and (A, 3) the members of each covariate
    informative: Bools
    covariate_genes: Bools
    # (P, G) mean shares of small groups of like cells, with (P,) their classes, sizes and depths
    prototypes: Floats
    prototype_class: Ints
    prototype_size: Ints
    prototype_depth: Floats
    # (classes, G) how much each gene argues for each class
    attribution: Floats


@dataclass(frozen=True)
class GeneModel:
    """The reference's genes (``symbol``, ``id``) and everything fitted to them but the network."""

    genes: pd.DataFrame
    arrays: GeneArrays
    residuals: Residuals | None
    side: int
    # The counts that a cell is scaled to over the model's genes.
    depth: float = drawing.DEPTH

    @staticmethod
    def load(folder: Path, side: int, depth: float) -> "GeneModel":
        with reading(folder, "an annotator"):
            stored: dict[str, Array] = safetensors.numpy.load_file(folder / ARRAYS)
            own = {field.name: stored.pop(field.name) for field in fields(GeneArrays)}
            residuals = Residuals(**stored) if stored else None
            genes = pd.DataFrame(json.loads((folder / GENES).read_bytes()), dtype=object)
        return GeneModel(genes, GeneArrays(**own), residuals, side, depth)

    def files(self) -> dict[str, bytes]:
        arrays = vars(self.arrays) | (vars(self.residuals) if self.residuals else {})
        names = self.genes[["symbol", "id"]].to_dict("list")
        return {
            GENES: json.dumps(names, separators=(",", ":")).encode(),
            ARRAYS: safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}),
        }

    @cached_property
    def model_names(self) -> list[str]:
        chosen = self.genes.iloc[self.arrays.model_genes]
        return list(chosen["symbol"].where(chosen["symbol"] != "", chosen["id"]))

    def normalise(self, cells: Cells) -> Floats:
        return drawing.normalise(cells, self.arrays.share, self.residuals, self.depth)

    def draw(self, values: Floats, measured: Bools) -> Pixels:
        arrays = self.arrays
        return drawing.draw(values, measured, arrays.low, arrays.high, arrays.pixel, self.side)

    def measured(self, gene_of: Ints) -> Bools:
        """Which of the model's genes a sample has, given `match_genes` of its features."""
        return np.isin(self.arrays.model_genes, gene_of)

    def cells(self, counts: sparse.csr_array, gene_of: Ints) -> Cells:
        """The model's view of counts (n, features)."""
        arrays = self.arrays
        n_model = len(arrays.model_genes)
        # Every other feature lands in one spare column, and features of one gene add up.
        column = np.full(len(self.genes) + 1, n_model, np.int32)
        column[arrays.model_genes] = np.arange(n_model)
        renumbered = (counts.data, column[gene_of].take(counts.indices), counts.indptr)
        dense = sparse.csr_array(renumbered, (counts.shape[0], n_model + 1)).toarray()[:, :-1]
        totals: Floats = np.zeros(len(dense))
        covariates: Floats = np.full((len(dense), 3), np.nan)
        if self.residuals is not None:
            usual = arrays.profiles.mean(axis=0)
            totals, covariates = library_sums(counts, gene_of, usual, arrays.covariate_genes)
        return Cells(dense, self.measured(gene_of), totals, covariates)

    def pseudo_cells(self, n: int, measured: Bools) -> tuple[Cells, Ints]:
        """Cells and their classes, drawn from the prototypes. They stand in for the reference."""
        arrays = self.arrays
        rng = np.random.default_rng(0)
        sizes = np.bincount(arrays.prototype_class, arrays.prototype_size)
        # Between the reference's own mix and an even one, so that rare types are there too.
        weights = np.cumsum(arrays.prototype_size / np.sqrt(sizes[arrays.prototype_class]))
        picked = np.searchsorted(weights, (np.arange(n) + 0.5) / n * weights[-1])
        depth = arrays.prototype_depth[picked] * rng.lognormal(0, 0.3, n)
        rates = arrays.prototypes[picked] * depth[:, None]
        counts = rng.poisson(rates * rng.gamma(5, 1 / 5, rates.shape)) * measured
        totals = depth / arrays.profiles[:, arrays.model_genes].mean(axis=0).sum()
        cells = Cells(counts.astype(np.float32), measured, totals, np.full((n, 3), np.nan))
        return cells, arrays.prototype_class[picked]
