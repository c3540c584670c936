"""What differs between the two sides of a comparison besides their condition."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from cellsight.analysis.ambient import Ambient
from cellsight.analysis.expression import Expression
from cellsight.analysis.pseudobulk import Sums, sum_rows
from cellsight.analysis.samples import ambient_by, inferred_sex
from cellsight.core.arrays import Array
from cellsight.core.missing import blank_missing
from cellsight.runs.artifacts.cells import as_text
from cellsight.runs.artifacts.findings import Caution
from cellsight.runs.design import Contrast, Design
from cellsight.runs.design_model import UNIT

_DEPTH_FACTOR = 1.5
# The sides' shares of soup and of haemoglobin, and of replicates of one sex, may differ by this much.
_AMBIENT_GAP = 0.04
_GLOBIN_GAP = 0.005
_SEX_GAP = 0.5
_SEX_TITLE = re.compile("sex|gender", re.IGNORECASE)
_BATCH_TITLE = re.compile(r"(batch|run|chemistry|protocol|flowcell|site)([ _.]?id)?", re.IGNORECASE)


def depth_ratio(cells: pd.DataFrame, contrast: Contrast) -> float:
    """Give the group's counts a cell over the baseline's, within populations, since types differ."""
    own = cells.loc[contrast.cells.index]
    depths = np.log(own["n_counts"]).groupby([own["population"], own["condition"]])
    medians = depths.median().unstack()
    weights = depths.size().unstack(fill_value=0).min(axis=1)
    if not weights.any():
        return 1.0
    logs = medians[contrast.design.group] - medians[contrast.design.against]
    return float(np.exp((logs * weights).sum() / weights.sum()))


def _depth(design: Design, ratio: float) -> Iterator[Caution]:
    if max(ratio, 1 / ratio) >= _DEPTH_FACTOR:
        yield Caution(
            kind="depth",
            text=f"Depth differs: the cells of {design.group} have {ratio:.2g} times the counts of "
            f"those of {design.against}. A share is significant only beyond what depth could do.",
        )


def _ambient(design: Design, sums: Sums, ambient: Ambient, sides: Array) -> Iterator[Caution]:
    """``sides`` (groups,) is each group's condition."""
    pair = [design.group, design.against]
    group, against = ambient_by(sides, sums, ambient.least_shares)[pair]
    if abs(group - against) >= _AMBIENT_GAP:
        yield Caution(
            kind="ambient",
            text=f"Ambient RNA differs: it is about {group:.0%} of the counts in {design.group}, and "
            f"{against:.0%} in {design.against}. The genes that it explains have no p-value.",
        )
    group, against = ambient_by(sides, sums, ambient.globin_shares)[pair]
    if abs(group - against) >= _GLOBIN_GAP:
        yield Caution(
            kind="globin",
            text=f"Globin from red cells differs: it is ambient RNA, and {group:.1%} of the other "
            f"cells' counts in {design.group}, against {against:.1%} in {design.against}.",
        )


def _sex(design: Design, sexes: "pd.Series[str]") -> Iterator[Caution]:
    """``sexes`` has each unit's, or a blank."""
    sexes = sexes[sexes != ""]
    numbers = pd.crosstab(sexes.index.get_level_values("condition"), sexes.to_numpy())
    shares = numbers.div(numbers.sum(axis=1), axis=0)
    if len(numbers) < 2 or shares.diff().abs().max(axis=None) < _SEX_GAP:
        return
    group, against = (
        " and ".join(f"{n} {sex}" for sex, n in numbers.loc[side].items() if n)
        for side in (design.group, design.against)
    )
    remedy = "Genes of the X and Y chromosomes, and any others that follow sex, will differ too."
    yield Caution(
        kind="sex",
        text=f"Sex differs: {design.group} has {group}, and {design.against} has {against}. {remedy}",
    )


def _batches(contrast: Contrast, columns: pd.DataFrame) -> Iterator[Caution]:
    design = contrast.design
    for title in columns:
        if not _BATCH_TITLE.fullmatch(str(title)) or str(title).lower() == design.by.lower():
            continue
        batches = blank_missing(as_text(columns[title]))
        cells = contrast.cells.groupby(batches.where(batches != ""))
        is_shared = cells["replicate"].nunique() > 1
        if len(is_shared) > 1 and is_shared.any() and (cells["condition"].nunique() == 1).all():
            yield Caution(
                kind="batch",
                text=f"No {title} holds both {design.group} and {design.against}, so whatever the "
                f"{title} does to the cells shows as an effect of {design.by}.",
            )


def find_cautions(
    contrast: Contrast,
    columns: pd.DataFrame,
    expression: Expression,
    ratio_of_depths: float,
) -> list[Caution]:
    """Compare the sides in depth, ambient RNA, sex and batch. ``columns`` are the user's own."""
    design = contrast.design
    sums = expression.sums
    columns = columns.loc[contrast.cells.index].drop(columns=design.covariates, errors="ignore")
    units = contrast.cells.reindex(sums.groups["first_cell"])
    cautions = [
        *_depth(design, ratio_of_depths),
        *_ambient(design, sums, expression.ambient, units["condition"].to_numpy()),
    ]
    if not design.no_p_values_because:
        cautions += _batches(contrast, columns)
    if any(map(_SEX_TITLE.fullmatch, [design.by, *design.covariates])):
        return cautions
    if stated := [title for title in columns if _SEX_TITLE.fullmatch(str(title))]:
        values = blank_missing(as_text(columns[stated[0]]))
        sexes = values.groupby([contrast.cells[name] for name in UNIT]).first()
    else:
        takes_part = units["condition"].notna().to_numpy()
        codes, index = pd.MultiIndex.from_frame(units[takes_part]).factorize()
        counts = sum_rows(sums.counts[np.flatnonzero(takes_part)], codes, len(index))
        sexes = pd.Series(inferred_sex(counts, expression.genes), index.set_names(UNIT))
    return [*cautions, *_sex(design, sexes)]
