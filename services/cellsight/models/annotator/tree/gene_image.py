"""Which genes a model draws and where, and all else that turns counts into its images."""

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

# The negative binomial's size for stand-in cells: about what genes show within one type of a study.
_DISPERSION = 5


@dataclass(frozen=True)
class ImageArrays:
    """``A`` counts all of the model's genes, and ``G`` the first of them, which are drawn."""

    # (G,) each drawn gene's pixel, its usual share of the drawn counts, and the range of its values.
    pixel: Ints
    share: Floats
    low: Floats
    high: Floats
    # For SCTransform: (A,) each gene's usual share of a library, and (A, 3) the covariates' genes.
    library_share: Floats
    covariate_genes: Bools
    # What a cell's fit is judged by: each class's shares, (classes, A) or for many classes
    # (classes, G), and as many marks for the genes that count. Variants (V, the same) are further
    # profiles of classes that differ most between studies, with (V,) those classes.
    profiles: Floats
    informative: Bools
    variants: Floats
    variant_class: Ints
    # (P, G) mean shares of groups of like cells, and (P,) their classes, weights and drawn counts.
    prototypes: Floats
    prototype_class: Ints
    prototype_weight: Floats
    prototype_depth: Floats


@dataclass(frozen=True)
class GeneImage:
    """``genes`` has ``symbol`` and ``id``. Cells are scaled to ``depth`` counts in the drawn genes."""

    genes: pd.DataFrame
    arrays: ImageArrays
    residuals: Residuals | None
    side: int
    depth: float

    @staticmethod
    def load(folder: Path, side: int, depth: float) -> "GeneImage":
        with reading(folder, "an annotator"):
            stored: dict[str, Array] = safetensors.numpy.load_file(folder / ARRAYS)
            own = {field.name: stored.pop(field.name) for field in fields(ImageArrays)}
            own["prototypes"] = own["prototypes"].astype(np.float32)
            residuals = Residuals(**stored) if stored else None
            genes = pd.DataFrame(json.loads((folder / GENES).read_bytes()), dtype=object)
        return GeneImage(genes, ImageArrays(**own), residuals, side, depth)

    def files(self) -> dict[str, bytes]:
        arrays = vars(self.arrays) | (vars(self.residuals) if self.residuals else {})
        arrays["prototypes"] = self.arrays.prototypes.astype(np.float16)
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        names = self.genes[["symbol", "id"]].to_dict("list")
        return {
            GENES: json.dumps(names, separators=(",", ":")).encode(),
            ARRAYS: safetensors.numpy.save(contiguous),
        }

    @property
    def n_drawn(self) -> int:
        return len(self.arrays.share)

    @cached_property
    def drawn_names(self) -> list[str]:
        drawn = self.genes.iloc[: self.n_drawn]
        return list(drawn["symbol"].where(drawn["symbol"] != "", drawn["id"]))

    @property
    def class_profiles(self) -> Floats:
        """Each class's mean shares in the drawn genes (classes, G)."""
        return self.arrays.profiles[:, : self.n_drawn]

    def measured(self, gene_of: Ints) -> Bools:
        """Which drawn genes (G,) a sample has, given `match_genes` of its features."""
        return np.bincount(self._columns(gene_of), minlength=self.n_drawn + 1)[:-1] > 0

    def _columns(self, gene_of: Ints) -> Ints:
        """Each feature's drawn gene. All other features share one spare column after those."""
        is_drawn = (gene_of >= 0) & (gene_of < self.n_drawn)
        return np.where(is_drawn, gene_of, self.n_drawn).astype(np.int32)

    def cells(self, counts: sparse.csr_array, gene_of: Ints) -> Cells:
        """The model's view of counts (cells, features). Features of one gene add up."""
        renumbered = counts.data, self._columns(gene_of).take(counts.indices), counts.indptr
        dense = sparse.csr_array(renumbered, (counts.shape[0], self.n_drawn + 1)).toarray()
        totals, covariates = self.library_sums(counts, gene_of)
        return Cells(dense[:, :-1], self.measured(gene_of), totals, covariates)

    def library_sums(self, counts: sparse.csr_array, gene_of: Ints) -> tuple[Floats, Floats]:
        """`Cells.totals` and `Cells.covariates`, which only SCTransform needs."""
        if self.residuals is None:
            return np.zeros(counts.shape[0]), np.full((counts.shape[0], 3), np.nan)
        return library_sums(counts, gene_of, self.arrays.library_share, self.arrays.covariate_genes)

    def library_size(self, drawn_counts: Floats) -> Floats:
        """The usual size of a whole library that has so many counts in the drawn genes."""
        return drawn_counts / float(self.arrays.library_share[: self.n_drawn].sum())

    def normalise(self, cells: Cells) -> Floats:
        return drawing.normalise(cells, self.arrays.share, self.residuals, self.depth)

    def draw(self, values: Floats, measured: Bools) -> Pixels:
        arrays = self.arrays
        return drawing.draw(values, measured, arrays.low, arrays.high, arrays.pixel, self.side)

    def stand_ins(self, n: int, measured: Bools, *, evenly: bool = False) -> tuple[Cells, Ints]:
        """``n`` cells drawn from the prototypes in the reference's place, and their classes.

        The classes are mixed as in training, or with ``evenly`` in equal parts.
        """
        arrays = self.arrays
        rng = np.random.default_rng(0)
        weights = arrays.prototype_weight
        if evenly:
            weights = weights / np.bincount(arrays.prototype_class, weights)[arrays.prototype_class]
        cumulative = np.cumsum(weights)
        picked = np.searchsorted(cumulative, (np.arange(n) + 0.5) / n * cumulative[-1])
        depth = arrays.prototype_depth[picked] * rng.lognormal(0, 0.3, n)
        rates = arrays.prototypes[picked][:, measured] * depth[:, None]
        counts = np.zeros((n, self.n_drawn), np.float32)
        counts[:, measured] = rng.poisson(rng.gamma(_DISPERSION, rates / _DISPERSION))
        cells = Cells(counts, measured, self.library_size(depth), np.full((n, 3), np.nan))
        return cells, arrays.prototype_class[picked]
