"""What tags or another tool say of each droplet of a pool, as a table of three columns."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Floats
from cellsight.runs.artifacts.lanes import TWO_SAMPLES

CONFIDENCE = "sample_confidence"
# What demultiplexers write in place of a sample.
DOUBLET_WORDS = ("doublet", "multiplet")
NO_SAMPLE_WORDS = ("unassigned", "negative", "blank", "ambiguous", "undetermined")


def pool_calls(samples: Array, confidence: Floats, two_samples: Floats) -> pd.DataFrame:
    """Make the table from arrays of (droplets,). A droplet without a sample has no confidence."""
    return pd.DataFrame(
        {
            "sample": pd.Series(samples, dtype=object),
            CONFIDENCE: np.where(samples != "", confidence, np.nan),
            TWO_SAMPLES: two_samples,
        }
    )


def calls_from_words(
    words: "pd.Series[str]",
    confidence: "pd.Series[float] | float" = np.nan,
    doublet_chance: "pd.Series[float] | float" = np.nan,
) -> pd.DataFrame:
    """Read a tool's verdicts, each a sample or a word such as `doublet`, keeping their index.

    The tool's doublets are certain, and its other droplets at most as likely to be one as not.
    """
    folded = words.str.casefold()
    is_doublet = folded.isin(DOUBLET_WORDS).to_numpy()
    samples = words.mask(is_doublet | folded.isin(NO_SAMPLE_WORDS), "").to_numpy(object)
    two_samples = np.where(is_doublet, 1, np.clip(np.nan_to_num(doublet_chance), 0, 0.5))
    return pool_calls(samples, np.asarray(confidence), two_samples).set_axis(words.index)


def are_a_demultiplexers(samples: "pd.Series[str]") -> bool:
    """Say whether a column of samples holds a demultiplexer's words.

    `Negative` or `Blank` alone shows nothing, since a sorted fraction or a control may be so named.
    """
    names = {name.casefold() for name in samples.unique()}
    return not names.isdisjoint([*DOUBLET_WORDS, "unassigned"])
