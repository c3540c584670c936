"""Gives every passing cell its components, its cluster and its place on the map."""

from dataclasses import dataclass

import numpy as np

from cellsight.analysis.integration import integrate
from cellsight.analysis.structure import CellGraph
from cellsight.core.arrays import Array, Floats, Ints
from cellsight.core.threads import read_ahead, side_by_side
from cellsight.numerics.neighbours import nearest
from cellsight.numerics.normalising import expression_of, log_normalised
from cellsight.numerics.pca import Embedding
from cellsight.numerics.variable_genes import VARIABLE_GENES, variable_genes
from cellsight.runs.artifacts.counts import StoredCounts
from cellsight.runs.artifacts.gene_counts import gene_chunks

# The variable genes of this many cells are in memory at once, to fit the components.
MOST_CELLS_FOR_COMPONENTS = 10_000
# The graph's time grows with the square of its cells. One lane of a 10x chip gives fewer than this.
MOST_CELLS = 25_000
# However large the other batches are, this many of each batch's cells are fitted.
_FEWEST_OF_A_BATCH = 30
# A cell that wasn't fitted is drawn among this many that were.
_PLACED_AMONG = 3
_CELLS_IN_A_BLOCK = 4096


@dataclass(frozen=True)
class CellMap:
    """Arrays have a row for each cell. ``graph`` is of the fitted ones, in the order of ``fitted``.

    Attributes
    ----------
    components, integrated
        (cells, components), before and after Harmony. ``integrated`` is None for one batch.
    fitted
        (fitted cells,): their positions among all.
    nearest_fitted
        (cells,): each cell's nearest in the graph, which is itself if it was fitted.
    """

    components: Floats
    integrated: Floats | None
    fitted: Ints
    nearest_fitted: Ints
    graph: CellGraph
    clusters: Ints
    umap: Floats


def _components(counts: StoredCounts, rows: Ints) -> Floats:
    # The sample's order doesn't depend on the file's, and so neither does any rounding.
    sample = counts.sample(rows, MOST_CELLS_FOR_COMPONENTS)
    in_sample = np.argsort(sample)
    fitted = sample[in_sample]
    logged = (log_normalised(piece) for _, piece in gene_chunks(counts, fitted))
    genes = variable_genes(logged, VARIABLE_GENES)
    expression = np.empty((len(fitted), len(genes)), np.float32)
    for place, piece in gene_chunks(counts, fitted):
        expression[in_sample[place]] = expression_of(genes, piece)
    embedding = Embedding.fit(expression)
    if len(fitted) == len(rows):
        return embedding.points[in_sample]
    pieces = (expression_of(genes, piece) for _, piece in gene_chunks(counts, rows))
    return np.vstack([embedding.place(piece) for piece in read_ahead(pieces)])


def _cells_to_fit(counts: StoredCounts, rows: Ints, batches: Ints) -> Ints:
    """Pick positions among ``rows``, in an order that doesn't depend on the file's."""
    picked = counts.sample(rows, MOST_CELLS)
    if len(picked) < len(rows):
        of_each = [
            counts.sample(rows[batches == b], _FEWEST_OF_A_BATCH) for b in np.unique(batches)
        ]
        picked = counts.sample(np.union1d(picked, np.concatenate(of_each)), len(rows))
    return np.searchsorted(rows, picked)


def _nearest_fitted(points: Floats, fitted_points: Floats) -> Ints:
    """Give each of ``points`` (cells, components) the fitted cells that it is drawn among."""
    blocks = np.array_split(points, len(points) // _CELLS_IN_A_BLOCK + 1)
    with side_by_side() as pool:
        found = pool.map(lambda block: nearest(block, fitted_points, _PLACED_AMONG)[0], blocks)
        return np.vstack(list(found))


def map_cells(
    counts: StoredCounts, rows: Ints, batches: Ints, lineages: Array, resolution: float
) -> CellMap:
    """Map the ascending ``rows`` (cells,) of the counts.

    They are integrated over ``batches`` (cells,) within their ``lineages`` (cells,).
    """
    components = _components(counts, rows)
    fitted = _cells_to_fit(counts, rows, batches)
    integrated = integrate(components, batches, lineages, fitted) if np.ptp(batches) else None
    points = components if integrated is None else integrated
    graph = CellGraph(points[fitted])
    clusters = graph.clusters(resolution)

    neighbours = np.empty((len(rows), _PLACED_AMONG), np.int64)
    neighbours[fitted] = np.arange(len(fitted))[:, None]
    others = np.setdiff1d(np.arange(len(rows)), fitted)
    neighbours[others] = _nearest_fitted(points[others], points[fitted])
    # A neighbour from another cluster would draw the cell into the gap between the two.
    nearest_fitted = neighbours[:, :1]
    neighbours = np.where(
        clusters[neighbours] == clusters[nearest_fitted], neighbours, nearest_fitted
    )
    return CellMap(
        components=components,
        integrated=integrated,
        fitted=fitted,
        nearest_fitted=nearest_fitted[:, 0],
        graph=graph,
        clusters=clusters[nearest_fitted[:, 0]],
        umap=graph.umap()[neighbours].mean(axis=1),
    )
