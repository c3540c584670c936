"""Finds the column that tells a comparison's independent replicates apart."""

import re

import numpy as np
import pandas as pd

from cellsight.runs.artifacts.cells import as_text
from cellsight.runs.conditions import is_no_condition

SAMPLE = "sample"
_PEOPLE = "donor|patient|participant|subject|individual|volunteer|proband|person"
_ANIMALS = "animal|mouse|rat|embryo|fetus|organoid"
_ID = "s?(id|no|nr|num|number|name|code|label)?"
# These match titles without their case and punctuation, so `donorID` is `Donor id`.
_PERSON = re.compile(f"({_PEOPLE}){_ID}")
_INDIVIDUAL = re.compile(f"({_PEOPLE}|{_ANIMALS}|ind|indiv){_ID}")
_REPLICATE = re.compile(f"(bio|biological)?(rep|replicate){_ID}")
# These are only signs of individuals: a title such as `demuxlet_donor`, or a value such as `Mouse 3`.
_HINTING_TITLE = re.compile(f".*({_PEOPLE}|animal|mouse){_ID}")
_HINTING_VALUE = re.compile(rf"({_PEOPLE}|{_ANIMALS})(\d+|[a-z])")
_ORDINAL = re.compile(rf"(r|rep|replicate|m|{_ANIMALS})?0?(\d\d?|[a-z])")
# Such a value can be a condition, but never an individual.
_NOBODY = frozenset({"negative", "unknown", "none", "null", "blank"})


def _squashed(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def replicate_names(column: "pd.Series[str]") -> "pd.Series[str]":
    """Blank the values that name nobody, and spell alike those that differ only in letter case."""
    first_spelling: dict[str, str] = {}
    names = {}
    for value in column.unique():
        folded = value.strip().casefold()
        names_nobody = is_no_condition(value) or folded in _NOBODY
        names[value] = "" if names_nobody else first_spelling.setdefault(folded, value)
    return column.map(names)


def default_column(columns: pd.DataFrame) -> str:
    """Choose a column of individuals, or else one of replicates, or else the samples.

    An individual's samples are not independent of each other. Of two such columns, as for mice that
    carry a patient's tumour, the one with fewer values is taken for the same reason.
    """
    for pattern in (_INDIVIDUAL, _REPLICATE):
        titles = [title for title in columns if pattern.fullmatch(_squashed(str(title)))]
        n_values = {t: len(set(replicate_names(as_text(columns[t]))) - {""}) for t in titles}
        if filled := [title for title in titles if n_values[title]]:
            return str(min(filled, key=n_values.__getitem__))
    return SAMPLE


def counts_within_conditions(title: str, names: "pd.Series[str]", *, was_named: bool) -> bool:
    """Say whether the names only count each condition's replicates, so that equal ones don't pair.

    Donor 1 is one person wherever it stands, but labs number their replicates and animals anew in
    each arm. ``was_named`` is true if the user gave the column as that of the individuals.
    """
    key = _squashed(title)
    if not _REPLICATE.fullmatch(key) and (was_named or _PERSON.fullmatch(key) or title == SAMPLE):
        return False
    return all(_ORDINAL.fullmatch(_squashed(name)) for name in names.unique() if name)


def _may_name_individuals(title: str, of_samples: pd.DataFrame) -> bool:
    """``of_samples`` has a row for each sample, with its ``condition`` and the column's ``value``."""
    of_samples = of_samples[of_samples["value"] != ""]
    values = of_samples["value"].unique()
    is_repeated = of_samples.duplicated(["condition", "value"], keep=False)
    if not is_repeated.any():
        return False
    if _HINTING_TITLE.fullmatch(_squashed(title)):
        return True
    if all(_HINTING_VALUE.fullmatch(_squashed(value)) for value in values):
        return True
    # Whatever groups the samples within each condition, be it a donor or a cage, is the true unit.
    is_nested = (of_samples.groupby("value")["condition"].nunique() == 1).all()
    return bool(is_nested and len(values) > 2 and np.mean(is_repeated) > 0.5)


def columns_that_group(
    columns: pd.DataFrame, samples: "pd.Series[str]", conditions: "pd.Series[str]"
) -> list[str]:
    """List the columns that seem to group the ``samples`` into fewer individuals."""
    by_sample = columns.groupby([conditions.rename("condition"), samples.rename(SAMPLE)])
    is_constant = (by_sample.nunique(dropna=False) == 1).all()
    first = by_sample.first()
    conditions_of_samples = first.index.get_level_values(0)
    found = []
    for title in is_constant.index[is_constant]:
        values = replicate_names(as_text(first[title])).to_numpy()
        of_samples = pd.DataFrame({"condition": conditions_of_samples, "value": values})
        if _may_name_individuals(str(title), of_samples):
            found.append(str(title))
    return found
