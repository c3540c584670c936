"""When a row fits two of a model's types at once clearly better than it fits one."""

import numpy as np

from cellsight.core.arrays import Bools, Floats

# An even mixture must beat every single type by this many MADs of the sample, a margin that is kept
# within these nats a count, and by these nats in all.
_MADS = 7
_MARGIN_RANGE = (0.045, 0.14)
_LEAST_NATS = 25
# Closer types than this, in nats a count, are states of one lineage, and cells do lie between them.
DISTINCT = 0.25


def clearly_mixed(gain: Floats, n_counts: Floats) -> Bools:
    """From the nats (rows,) by which two types explain each row better than one does."""
    gain_per_count = gain / np.maximum(n_counts, 1)
    # A platform that fits no profile well makes every mixture look a little better.
    usual = float(np.median(gain_per_count))
    margin = np.clip(_MADS * np.median(np.abs(gain_per_count - usual)), *_MARGIN_RANGE)
    found: Bools = (gain_per_count > max(usual, 0) + margin) & (gain > _LEAST_NATS)
    return found
