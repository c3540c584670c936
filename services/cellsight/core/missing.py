"""How R, pandas and spreadsheets write a missing value, for every reader of users' files.

`None` and `null` are not among the spellings, since a treatment may well be called that.
"""

import pandas as pd

# Names of genes are compared with these exactly, since the fly has the genes `na` and `nan`.
SPELLINGS = ("", "NA", "N/A", "#N/A", "<NA>", "NaN")
_FOLDED = frozenset(spelling.casefold() for spelling in SPELLINGS)


def is_missing(text: str) -> bool:
    """Says whether the text spells a missing value, in any letter case and with any padding."""
    return text.strip().casefold() in _FOLDED


def blank_missing(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Returns a column of text with an empty string for each value that `is_missing`."""
    spelled = [text for text in texts.unique() if is_missing(text)]
    return texts.mask(texts.isin(spelled), "")
