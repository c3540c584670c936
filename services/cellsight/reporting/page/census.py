"""A few bytes for every cell that passes QC, so that a selection has the unlisted ones too."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Floats, Ints
from cellsight.reporting.page.packing import packed
from cellsight.runs.artifacts.cells import PASS

# Places on the map run from 0 to this, which is finer than a screen's pixels.
_EXTENT = 2047


@dataclass(frozen=True)
class Census:
    """``cells`` is indexed by position in the run's table.

    Its ``type``, ``model_type`` and ``population`` index ``type_names``, its ``cluster`` indexes
    ``cluster_names``, its ``corrector`` indexes ``corrector_names``, whose first is blank, and ``x``
    and ``y`` are places on the map. Populations are no types where the user's column gave them.
    """

    cells: pd.DataFrame
    type_names: list[str]
    cluster_names: list[str]
    corrector_names: list[str]
    are_populations_types: bool
    is_whole: bool = True
    has_all_places: bool = True

    def with_places_only_of(self, listed: Ints) -> "Census":
        cells = self.cells.copy()
        cells.loc[~cells.index.isin(listed), ["x", "y"]] = 0
        return replace(self, cells=cells, has_all_places=False)

    def only(self, listed: Ints) -> "Census":
        cells = self.cells[self.cells.index.isin(listed)]
        return replace(self, cells=cells, is_whole=False, has_all_places=False)

    def packed_arrays(self) -> dict[str, str]:
        # The gaps between positions are nearly all 1, which compresses to nothing.
        gaps = np.diff(self.cells.index, prepend=0).astype("<u4")
        codes = {str(name): column.to_numpy("<u2") for name, column in self.cells.items()}
        return {name: packed(array.tobytes()) for name, array in {"gaps": gaps, **codes}.items()}

    def for_script(self) -> dict[str, Any]:
        return {
            "typeNames": self.type_names,
            "clusterNames": self.cluster_names,
            "correctorNames": self.corrector_names,
            "arePopulationsTypes": self.are_populations_types,
            "extent": _EXTENT,
            "isWhole": self.is_whole,
            "hasAllPlaces": self.has_all_places,
        }


def _on_grid(values: Floats) -> Array:
    if not np.isfinite(values).any():
        return np.zeros(len(values), np.uint16)
    low = np.nanmin(values)
    span = np.nanmax(values) - low or 1
    return np.round(_EXTENT * np.nan_to_num((values - low) / span)).astype(np.uint16)


def take_census(
    table: pd.DataFrame, umap: Floats | None, *, are_populations_types: bool = True
) -> Census:
    """Encode the rows that pass QC. ``umap`` is (rows, 2)."""
    positions = np.flatnonzero(table["qc"] == PASS)
    wanted = ["cell_type", "model_cell_type", "population", "best_guess", "cluster", "corrected_by"]
    passing = table[wanted].iloc[positions]
    # Without a model, a corrected cell has a blank type to go back to.
    is_models_word = (passing["model_cell_type"] == "") & (passing["best_guess"] != "")
    model_types = passing["model_cell_type"].mask(is_models_word, passing["cell_type"])
    named = pd.concat([passing["cell_type"], model_types, passing["population"]])
    all_codes, type_names = pd.factorize(named)
    type_codes, model_codes, population_codes = np.split(all_codes, 3)
    corrector_names = sorted({"", *passing["corrected_by"].unique()})
    # Clusters are numbers held as text, so the shorter name is the smaller.
    cluster_names = sorted(passing["cluster"].unique(), key=lambda name: (len(name), name))
    places = np.zeros((len(positions), 2)) if umap is None else umap[positions]
    columns = {
        "type": type_codes,
        "model_type": model_codes,
        "population": population_codes,
        "corrector": pd.Index(corrector_names).get_indexer(passing["corrected_by"]),
        "cluster": pd.Index(cluster_names).get_indexer(passing["cluster"]),
        "x": _on_grid(places[:, 0]),
        "y": _on_grid(places[:, 1]),
    }
    cells = pd.DataFrame(columns, index=positions)
    return Census(cells, list(type_names), cluster_names, corrector_names, are_populations_types)
