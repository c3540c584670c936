"""Chooses the marker genes that a report shows, by how the listed cells express them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from cellsight.reporting.page.gene_levels import GeneLevels
from cellsight.runs.populations import Ancestry

# A type's cells lack a gene that fewer of them express.
_LEAST_SHARE = 0.1
# A test also finds genes that every cell has, such as B2M, since their levels differ surely. A
# marker is expressed by this much more of its group's cells than of the others.
_LEAST_LEAD = 0.15


def tested_markers(markers: pd.DataFrame | None, by: str) -> dict[str, list[str]]:
    """List the analysis's marker genes of each ``cluster`` or ``cell_type``, best first."""
    if markers is None:
        return {}
    groups = markers[markers["by"] == by].groupby("group", sort=False)["gene"]
    return {str(name): genes.tolist() for name, genes in groups}


def _expressing(
    genes: GeneLevels, groups: "pd.Series[str]"
) -> tuple[pd.DataFrame, "pd.Series[int]"]:
    """Count the cells that express each gene (groups, genes), and all cells (groups,)."""
    rows_of = {name: rows for name, rows in groups.groupby(groups).indices.items() if name}
    counts = [np.count_nonzero(genes.levels[:, rows], axis=1) for rows in rows_of.values()]
    sizes = pd.Series([len(rows) for rows in rows_of.values()], list(rows_of), dtype=int)
    by_group = np.reshape(counts, (len(sizes), len(genes.names)))
    return pd.DataFrame(by_group, sizes.index, genes.names), sizes


def _held(wanted: Iterable[str], counts: pd.DataFrame) -> list[str]:
    return [gene for gene in dict.fromkeys(wanted) if gene in counts.columns]


def specific_markers(
    tested: Mapping[str, Sequence[str]], genes: GeneLevels, groups: "pd.Series[str]"
) -> dict[str, list[str]]:
    """Keep those of each group's ``tested`` markers that set it apart, the most specific first.

    ``groups`` has a name for each of the rows of ``genes``, or a blank.
    """
    counts, sizes = _expressing(genes, groups)
    shares = counts.div(sizes, axis=0)
    chosen = {}
    for name in sizes.index.intersection(list(tested)):
        candidates = _held(tested[name], counts)
        own = shares.loc[name, candidates]
        others = sizes.index.drop(name)
        in_rest = counts.loc[others, candidates].sum() / sizes[others].sum()
        in_nearest = shares.loc[others, candidates].max()
        specificity = (own - (in_rest + in_nearest) / 2)[own - in_rest >= _LEAST_LEAD]
        chosen[name] = specificity.sort_values(ascending=False, kind="stable").index.tolist()
    return chosen


def expressed_markers(
    of_model: Mapping[str, Sequence[str]],
    genes: GeneLevels,
    types: "pd.Series[str]",
    ancestry: Ancestry,
) -> dict[str, list[str]]:
    """Keep those of the model's markers that a type's cells have, in the model's order.

    A type's cells include its subtypes'. One that has no cells keeps all that were measured, since
    their absence from a cell is then the evidence against it.
    """
    counts, sizes = _expressing(genes, types)
    is_under = ancestry.under(list(sizes.index), list(of_model))
    n_expressing = is_under.T @ counts.to_numpy(float)
    n_cells = is_under.T @ sizes.to_numpy()
    # Of shape (the model's types, genes).
    is_expressed = n_expressing >= _LEAST_SHARE * n_cells[:, None]
    return {
        name: [gene for gene in _held(markers, counts) if own[counts.columns.get_loc(gene)]]
        for (name, markers), own in zip(of_model.items(), is_expressed, strict=True)
    }
