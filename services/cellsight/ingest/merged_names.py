"""Where a study's files may have one gene under two names, so that lacking one of them is no zero."""

import re

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools
from cellsight.core.gene_match import MADE_UNIQUE, SHARED_BY_ONE_ANNOTATION

_PUNCTUATION = re.compile(r"[\W_]")
# R puts an X before a name that starts with a digit.
_R_PREFIX = re.compile(r"^X(?=\d)")


def _spellings(symbols: Array) -> "pd.Series[str]":
    """Symbols without what tools change in them, so that Gt(ROSA)26Sor equals GT.ROSA.26SOR."""
    upper_case = pd.Series(symbols, dtype=object).str.upper()
    hyphenated = upper_case.str.replace(_PUNCTUATION, "-", regex=True)
    return hyphenated.str.replace(_R_PREFIX, "", regex=True)


def are_of_one_annotation(symbols: Array, others: Array) -> bool:
    """Whether two files name their genes alike. Both arrays (genes,) are of the same genes."""
    differs = symbols != others
    n_renamed = (_spellings(symbols[differs]) != _spellings(others[differs])).sum()
    return bool(len(symbols) - n_renamed >= SHARED_BY_ONE_ANNOTATION * len(symbols))


def may_be_one_gene(genes: pd.DataFrame, is_shared: Bools) -> Bools:
    """(genes,): PSMA2 and PSMA2-1, or Atp5o and ATP5O, if only some members have one and it has no id."""
    spellings = _spellings(genes["symbol"].to_numpy())
    stems = spellings.str.replace(MADE_UNIQUE, "", regex=True)
    # NKX2-1 is no copy, since there is no NKX2.
    stems = stems.where(stems.isin(spellings), spellings)
    has_twin = stems.duplicated(keep=False) & (stems != "")
    is_in_doubt = has_twin & (genes["id"] == "").to_numpy() & ~is_shared
    return np.asarray(stems.isin(stems[is_in_doubt]))
