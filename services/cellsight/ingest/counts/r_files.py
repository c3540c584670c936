"""Reads an .rds file: a Seurat object of versions 3 to 5, a SingleCellExperiment, or a bare matrix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.errors import InputError
from cellsight.ingest.counts.chunks import any_array
from cellsight.ingest.counts.matrix import GENES_IN_ROWS, Matrix, require_size, text_array
from cellsight.ingest.counts.not_genes import GENE_EXPRESSION, is_antibody_type
from cellsight.ingest.counts.r_objects import RValue
from cellsight.ingest.counts.r_parsing import parse_rds

# Seurat's own name for the genes, and those that it gives them from a SingleCellExperiment and Visium.
_GENE_ASSAYS = ("RNA", "originalexp", "Spatial")
_SAVE_IN_MEMORY = 'Load it in R with as(m, "dgCMatrix"), and save that'


@dataclass(frozen=True)
class _Assay:
    """``values()`` is (cells, features), for all of the object's cells in their order."""

    features: pd.DataFrame
    values: Callable[[], Any]


def _values(name: str, stored: RValue) -> Any:
    """(cells, features), from R's (features, cells)."""
    if not stored.is_matrix:
        cause = f"keeps its counts as a {stored.class_name}, whose values are not in the file"
        raise InputError(name, cause, _SAVE_IN_MEMORY)
    return stored.matrix.T


def _features(names: list[str], columns: RValue | None) -> pd.DataFrame:
    table = pd.DataFrame() if columns is None else columns.table
    table = table if len(table) == len(names) else pd.DataFrame(index=range(len(names)))
    return table.set_axis(pd.Index(names, dtype=object))


def _placed(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    """A matrix of ``shape`` that has ``values`` in these rows and columns, and else zeros."""
    if values.shape == shape and (np.diff(rows) > 0).all():
        return values
    entries = sparse.coo_array(values)
    return sparse.csr_array((entries.data, (rows[entries.row], columns[entries.col])), shape)


def _joined_layers(name: str, assay: RValue, layers: list[str], cells: pd.Index) -> Any:
    """As Seurat's JoinLayers. An assay says which of its cells and features each layer has."""
    own_cells, layer_names = assay["cells"].dimnames
    _, layers_of_features = assay["features"].dimnames
    rows = cells.get_indexer(own_cells)
    shape = len(cells), assay["features"].shape[0]
    has_cell = assay["cells"].matrix[:, [layer_names.index(layer) for layer in layers]]
    if (has_cell.sum(axis=1) > 1).any():
        cause = f"has some cells in several of the layers {', '.join(layers)}"
        raise InputError(name, cause, "Keep one layer of counts for each cell")
    parts = []
    for layer, in_layer in zip(layers, has_cell.T, strict=True):
        has_feature = assay["features"].matrix[:, layers_of_features.index(layer)]
        values = _values(name, assay["layers"].named[layer])
        parts.append(_placed(values, rows[in_layer], np.flatnonzero(has_feature), shape))
    return sum(parts[1:], parts[0])


def _seurat_assay(name: str, assay: RValue, cells: pd.Index) -> _Assay | None:
    """Its counts or, without them, its normalised values. None if it has neither."""
    for kind in ("counts", "data"):
        if "layers" in assay:
            layers = [layer for layer in assay["layers"].named if layer.split(".")[0] == kind]
            if layers:
                features = _features(assay["features"].dimnames[0], assay["meta.data"])
                layers = [kind] if kind in layers else layers
                return _Assay(features, partial(_joined_layers, name, assay, layers, cells))
        elif kind in assay and (not assay[kind].is_matrix or all(assay[kind].shape)):
            values = _values(name, assay[kind])
            genes, own_cells = assay[kind].dimnames
            places = cells.get_indexer(own_cells), np.arange(len(genes)), (len(cells), len(genes))
            features = _features(genes, assay["meta.features"])
            return _Assay(features, partial(_placed, values, *places))
    return None


def _with_antibodies(genes: _Assay, others: Mapping[str, _Assay]) -> _Assay:
    """The genes, and then the features of each assay of antibodies or tags, typed by its name."""
    panels = {kind: assay for kind, assay in others.items() if is_antibody_type(kind)}
    if not panels:
        return genes
    tables = [genes.features.assign(feature_type=GENE_EXPRESSION)]
    tables += [assay.features[[]].assign(feature_type=kind) for kind, assay in panels.items()]
    assays = [genes, *panels.values()]
    return _Assay(
        pd.concat(tables),
        lambda: sparse.hstack([sparse.csr_array(assay.values()) for assay in assays], format="csr"),
    )


def _matrix(name: str, where: str, cells: list[str], assay: _Assay) -> Matrix:
    require_size(name, len(cells), len(assay.features))
    if not len(cells) or not len(assay.features):
        raise InputError(name, "has no names for its genes or its cells", "Set its dimnames in R")
    chunks = cache(lambda: any_array(assay.values()))
    return Matrix(where, text_array(cells), assay.features, lambda n: chunks()(n), GENES_IN_ROWS)


def _embeddings(stored: Mapping[str, RValue], n_cells: int) -> dict[str, Callable[[], Any]]:
    """Under scanpy's keys, as ``X_umap``."""
    whole = {key: own for key, own in stored.items() if own.is_matrix and own.shape[0] == n_cells}
    return {f"X_{key.lower()}": partial(getattr, own, "matrix") for key, own in whole.items()}


def _seurat(name: str, seurat: RValue) -> list[Matrix]:
    """The genes' assay is ``X``, and every assay can be chosen by its name."""
    cells = seurat["meta.data"].row_names
    index = pd.Index(cells, dtype=object)
    found = {key: _seurat_assay(name, own, index) for key, own in seurat["assays"].named.items()}
    assays = {key: assay for key, assay in found.items() if assay}
    likely = [*_GENE_ASSAYS, *seurat["active.assay"].texts, *assays]
    of_genes = next((key for key in likely if key in assays and not is_antibody_type(key)), None)
    if of_genes is None:
        raise InputError(
            name, "has no assay with counts of genes", "Give the object before that was removed"
        )
    reductions = {key: own["cell.embeddings"] for key, own in seurat["reductions"].named.items()}
    in_order = {key: own for key, own in reductions.items() if own.dimnames[0] == cells}
    about_cells = {
        "attributes": seurat["meta.data"].table,
        "obsm": _embeddings(in_order, len(cells)),
    }
    by_place = {"X": assays[of_genes]} | {
        k: a for k, a in assays.items() if not is_antibody_type(k)
    }
    return [
        replace(_matrix(name, where, cells, _with_antibodies(assay, assays)), **about_cells)
        for where, assay in by_place.items()
    ]


def _experiment_features(experiment: RValue) -> pd.DataFrame:
    if "rowRanges" not in experiment:
        names = experiment["NAMES"].texts if "NAMES" in experiment else []
        return _features(names, experiment["elementMetadata"])
    ranges = experiment["rowRanges"]
    rows = ranges["partitioning" if "partitioning" in ranges else "ranges"]
    return _features(rows["NAMES"].texts if "NAMES" in rows else [], ranges["elementMetadata"])


def _experiment_assays(name: str, experiment: RValue) -> dict[str, _Assay]:
    if "data" not in experiment["assays"]:
        cause = "was saved by a Bioconductor from before 2020"
        raise InputError(name, cause, "Save it again in R, after updateObject()")
    features = _experiment_features(experiment)
    stored = experiment["assays"]["data"].named
    return {key: _Assay(features, partial(_values, name, own)) for key, own in stored.items()}


def _experiment(name: str, experiment: RValue) -> list[Matrix]:
    """Each assay goes by its name. Without one named ``counts``, the first is also ``X``."""
    columns = experiment["colData"].table
    # DropletUtils leaves the cells unnamed, and their barcodes in a column.
    cells = experiment["colData"].row_names or list(columns.get("Barcode", []))
    internal = experiment["int_colData"].named if "int_colData" in experiment else {}
    panels = {}
    for kind, other in (internal["altExps"].named if "altExps" in internal else {}).items():
        own = _experiment_assays(name, other["se"])
        panels[kind] = own.get("counts") or next(iter(own.values()))
    reduced = internal["reducedDims"].named if "reducedDims" in internal else {}
    about_cells = {"attributes": columns, "obsm": _embeddings(reduced, len(cells))}
    assays = _experiment_assays(name, experiment)
    if assays and "counts" not in assays:
        assays.setdefault("X", next(iter(assays.values())))
    return [
        replace(_matrix(name, where, cells, _with_antibodies(assay, panels)), **about_cells)
        for where, assay in assays.items()
    ]


def _bare_matrix(name: str, stored: RValue) -> Matrix:
    if stored.is_matrix:
        genes, cells = stored.dimnames
        return _matrix(name, "X", cells, _Assay(_features(genes, None), lambda: stored.matrix.T))
    table = stored.table
    if not all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        cause = "is a data.frame with columns that are no counts"
        raise InputError(name, cause, "Keep only the counts, with the genes as row names")
    assay = _Assay(_features(stored.row_names, None), lambda: table.to_numpy().T)
    return _matrix(name, "X", list(table.columns), assay)


def read_rds(name: str, path: Path) -> tuple[str, list[Matrix]]:
    """The format's name, and its matrices."""
    stored = RValue(parse_rds(name, path))
    if "assays" in stored and "meta.data" in stored:
        return "Seurat (.rds)", _seurat(name, stored)
    if "assays" in stored and "colData" in stored:
        return "SingleCellExperiment (.rds)", _experiment(name, stored)
    if stored.is_matrix or stored.class_name == "data.frame":
        return "R matrix (.rds)", [_bare_matrix(name, stored)]
    raise InputError(
        name,
        f"holds an R object of the class {stored.class_name}",
        "Save one Seurat object of version 3 or later, one SingleCellExperiment or one matrix",
    )
