"""What `--compare` sets against what, and whether that design can carry p-values.

The same rules judge a sheet's rows before any sample runs, and the cells that pass QC afterwards.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from cellsight.core.arrays import Bools, Floats
from cellsight.core.errors import InputError
from cellsight.core.missing import blank_missing
from cellsight.runs.artifacts.cells import user_column
from cellsight.runs.conditions import read_conditions
from cellsight.runs.design_model import (
    UNIT,
    covariate_terms,
    is_confounded,
    is_measurement,
    model_matrix,
    nuisance_terms,
)
from cellsight.runs.design_replicates import (
    SAMPLE,
    columns_that_group,
    counts_within_conditions,
    default_column,
    replicate_names,
)
from cellsight.runs.options import RunOptions

FEWEST_CELLS = 5
FEWEST_REPLICATES = 2
# Pairing leaves out the replicates that have only one condition, so most must have both.
_PAIRED_SHARE = 2 / 3


class Design(BaseModel):
    """Describes how ``group`` is compared with the baseline ``against``, both values of ``by``."""

    model_config = ConfigDict(frozen=True)

    by: str
    group: str
    against: str
    # Blank where either condition has too few replicates.
    replicate_column: str = ""
    replicates: int = 0
    replicates_against: int = 0
    paired: bool = False
    covariates: list[str] = []
    # Whole sentences with the remedy, and blank where there are p-values.
    no_p_values_because: str = ""

    @property
    def phrase(self) -> str:
        """Say it in a few words, such as "8 against 8 by donor, paired, adjusted for batch"."""
        if not self.replicate_column:
            return "without replicates"
        parts = [f"{self.replicates} against {self.replicates_against} by {self.replicate_column}"]
        if self.paired:
            parts.append("paired")
        if self.covariates:
            parts.append(f"adjusted for {' and '.join(self.covariates)}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Contrast:
    """Holds a design with its cells.

    ``cells`` has the ``condition`` and ``replicate`` of those that take part. The replicate is blank
    where there are none. ``terms`` has each covariate's columns of the model, by unit.
    """

    design: Design
    cells: pd.DataFrame
    terms: dict[str, pd.DataFrame] = field(default_factory=dict)

    def in_group(self, units: pd.MultiIndex) -> Bools:
        return np.asarray(units.get_level_values("condition") == self.design.group)

    def model(self, units: pd.MultiIndex) -> Floats | None:
        """Give the model (units, terms) with the condition last, or None if the units are too few."""
        in_group = self.in_group(units)
        if min(in_group.sum(), (~in_group).sum()) < FEWEST_REPLICATES:
            return None
        return model_matrix(nuisance_terms(units, self.terms, paired=self.design.paired), in_group)


def usable_units(sizes: "pd.Series[int]", fewest: int, *, paired: bool) -> pd.MultiIndex:
    """Pick the units that have enough cells, on both sides if ``paired``. ``sizes`` is by unit."""
    sizes = sizes[sizes >= fewest]
    if paired:
        sizes = sizes[sizes.groupby("replicate").transform("size") == 2]
    return pd.MultiIndex.from_frame(sizes.index.to_frame())


def _joins_model(batches: "pd.Series[str]", replicates: "pd.Series[str]") -> bool:
    """A batch of one replicate is part of that replicate's own variation."""
    return bool(replicates.groupby(batches).nunique().drop("", errors="ignore").max() > 1)


def _covariates(
    table: pd.DataFrame, columns: pd.DataFrame, replicates: "pd.Series[str]", options: RunOptions
) -> dict[str, "pd.Series[str]"]:
    found = {name: user_column("--covariates", name, columns, table) for name in options.covariates}
    if options.batch_key and options.batch_key.lower() not in map(str.lower, found):
        batches = user_column("--batch-key", options.batch_key, columns, table)
        if _joins_model(blank_missing(batches)[replicates != ""], replicates[replicates != ""]):
            found[options.batch_key] = batches
    return {
        name: blank_missing(values).str.strip().str.casefold() for name, values in found.items()
    }


def _refusal(design: Design, cause: str) -> str:
    return f"Significance was not assessed for {design.group} against {design.against}: {cause}."


def _why_no_model(contrast: Contrast, units: pd.MultiIndex) -> str:
    """Name the covariates that leave nothing to test. It is blank if the model can be fitted."""
    if contrast.model(units) is not None:
        return ""
    design = contrast.design
    in_group = contrast.in_group(units)
    alone = [{name: terms} for name, terms in contrast.terms.items()]
    for terms in [*alone, contrast.terms]:
        if is_confounded(nuisance_terms(units, terms, paired=design.paired), in_group):
            names = " and ".join(terms)
            return (
                f"{names} and {design.by} can't be told apart, so either could cause a difference. "
                f"That takes samples of both conditions with the same {names}"
            )
    return f"there are too few replicates to adjust for {' and '.join(contrast.terms)}"


def _why_not_samples(columns: pd.DataFrame, cells: pd.DataFrame, options: RunOptions) -> str:
    """Name the columns by which the samples may not be independent. It is blank if there is none."""
    named = {name.lower() for name in (options.compare, options.batch_key, *options.covariates)}
    others = columns.loc[cells.index, [t for t in columns if str(t).lower() not in named]]
    titles = columns_that_group(others, cells["replicate"], cells["condition"])
    if not titles:
        return ""
    return (
        f"the column {titles[0]} groups the samples, so they may not be independent. Give "
        f"--replicate {titles[0]} if it names individuals, or else --replicate {SAMPLE}"
    )


def plan_contrast(
    table: pd.DataFrame,
    columns: pd.DataFrame,
    group: str,
    against: str,
    options: RunOptions,
    fewest_cells: int = FEWEST_CELLS,
) -> Contrast:
    """Decide how two conditions are compared.

    ``table`` has ``sample``, ``row``, ``col`` and ``condition``, and ``columns`` are the user's own,
    indexed alike. A replicate takes part if it has ``fewest_cells`` rows.
    """
    table = table[table["condition"].isin([group, against])]
    columns = columns.loc[table.index]
    title = options.replicate or default_column(columns)
    names = replicate_names(user_column("--replicate", title, columns, table))
    if counts_within_conditions(title, names, was_named=bool(options.replicate)):
        names = (table["condition"] + " " + names).where(names != "", "")
    covariates = _covariates(table, columns, names, options)
    everyone = table[["condition"]].assign(replicate=names)
    is_described = pd.concat([names, *covariates.values()], axis=1).ne("").all(axis=1)

    sizes = everyone[is_described].groupby(UNIT).size()
    sides = usable_units(sizes, fewest_cells, paired=False).get_level_values("replicate")
    paired = bool((sides.value_counts() == 2).sum() > _PAIRED_SHARE * sides.nunique())
    units = usable_units(sizes, fewest_cells, paired=paired)
    n_group = int((units.get_level_values("condition") == group).sum())
    design = Design(
        by=options.compare,
        group=group,
        against=against,
        replicates=n_group,
        replicates_against=len(units) - n_group,
    )
    if min(design.replicates, design.replicates_against) < FEWEST_REPLICATES:
        described = f" with a value of {' and '.join(covariates)}" if covariates else ""
        cause = (
            f"by {title}, they have {design.replicates} and {design.replicates_against} replicates"
            f"{described}, and each needs {FEWEST_REPLICATES}. Shares and fold changes describe "
            "these samples only"
        )
        design = design.model_copy(update={"no_p_values_because": _refusal(design, cause)})
        return Contrast(design, everyone.assign(replicate=""))

    cells = everyone[is_described & pd.MultiIndex.from_frame(everyone).isin(units)]
    terms = {}
    for name, values in covariates.items():
        own = values[cells.index]
        slope = name != options.batch_key and is_measurement(own, len(units))
        terms[name] = covariate_terms(cells, own, slope=slope)
    design = design.model_copy(update={"replicate_column": title, "paired": paired})
    cause = _why_no_model(Contrast(design, cells, terms), units)
    if not cause and title == SAMPLE and not options.replicate:
        cause = _why_not_samples(columns, cells, options)
    if cause:
        refused = design.model_copy(update={"no_p_values_because": _refusal(design, cause)})
        return Contrast(refused, cells)
    return Contrast(design.model_copy(update={"covariates": list(terms)}), cells, terms)


def sheet_warnings(samples: pd.DataFrame, options: RunOptions) -> list[str]:
    """Say which of a study's comparisons will have no p-values, as far as its sheet tells.

    ``samples`` has a row for each sample, with ``sample`` and the sheet's other columns as text.
    """
    table = samples[[SAMPLE]].assign(row="", col="")
    try:
        conditions = read_conditions(options.compare, options.baseline, samples, table)
        table = table.assign(condition=conditions.of_rows)
        groups = table["condition"].drop_duplicates()
        designs = [
            plan_contrast(table, samples, group, conditions.baseline, options, 1).design
            for group in groups[~groups.isin(["", conditions.baseline])]
        ]
    except InputError:
        # The column may come with the counts or the metadata, and is then checked with the cells.
        return []
    # The same holds for the donors of samples that seem too few.
    names_replicates = options.replicate or default_column(samples) != SAMPLE
    told = [design for design in designs if design.replicate_column or names_replicates]
    return [design.no_p_values_because for design in told if design.no_p_values_because]
