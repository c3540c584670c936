"""Turns one lane's tag counts into each droplet's sample, and into a record of each tag."""

import numpy as np
import pandas as pd

from cellsight.core.arrays import Bools, Floats
from cellsight.core.errors import examples
from cellsight.core.notes import Notes
from cellsight.expression.pools.calls import pool_calls
from cellsight.expression.pools.tag_mixture import TagChances, tag_chances
from cellsight.runs.artifacts.lanes import BINS_PER_DECADE, Tag

# A droplet gets a sample whose chance is above this.
ASSIGNED_ABOVE = 0.55
# In standard deviations of the background. Under this, untagged cells can pass for a tag's own.
_WEAK_SEPARATION = 4


def _median(counts: Floats) -> float | None:
    return float(np.median(counts)) if len(counts) else None


def _described(name: str, sample: str, counts: Floats, is_own: Bools, is_other: Bools) -> Tag:
    bins = (BINS_PER_DECADE * np.log10(counts + 1) + 1e-9).astype(int)
    n_bins = bins.max(initial=0) + 1
    return Tag(
        name=name,
        sample=sample,
        failed=not is_own.any(),
        n_cells=int(is_own.sum()),
        median_in_own=_median(counts[is_own]),
        median_in_others=_median(counts[is_other]),
        in_own=np.bincount(bins[is_own], minlength=n_bins).tolist(),
        in_others=np.bincount(bins[is_other], minlength=n_bins).tolist(),
    )


def _tags(counts: Floats, samples: "pd.Series[str]", chances: TagChances) -> list[Tag]:
    is_cell_of = chances.single > ASSIGNED_ABOVE
    is_pair = chances.pair > 0.5
    tags = []
    for tag, (name, sample) in enumerate(samples.items()):
        is_own = is_cell_of[:, tag]
        is_other = ~is_own & ~is_pair if is_own.any() else ~is_own
        tags.append(_described(str(name), sample, counts[:, tag], is_own, is_other))
    return tags


def _note_failures(lane: str, tags: list[Tag], chances: TagChances, notes: Notes) -> None:
    failed = [f"{tag.name} ({tag.sample})" for tag in tags if tag.failed]
    if not failed:
        return
    subject = "the tag {} failed: it sets" if len(failed) == 1 else "the tags {} failed: they set"
    warning = (
        f"In {lane}, {subject.format(examples(failed, 12))} no cells apart from the background. "
        "Cells without a tag are unassigned."
    )
    weak = [
        tag.sample
        for tag, separation in zip(tags, chances.separation, strict=True)
        if not tag.failed and separation < _WEAK_SEPARATION
    ]
    if weak:
        warning += f" Some may have gone to {examples(weak, 12)}, whose tagging is weak too."
    notes.warnings.append(warning)


def calls_from_tags(
    lane: str, counts: Floats, samples: "pd.Series[str]", notes: Notes
) -> tuple[pd.DataFrame, list[Tag]]:
    """Return `pool_calls` for ``counts`` (droplets, tags). ``samples`` is indexed by those tags."""
    chances = tag_chances(counts)
    of_tag, names = pd.factorize(samples)
    of_samples = chances.single @ np.eye(len(names))[of_tag]
    confidence = of_samples.max(axis=1)
    likeliest = names.to_numpy(object)[of_samples.argmax(axis=1)]
    calls = pool_calls(
        np.where(confidence > ASSIGNED_ABOVE, likeliest, ""), confidence, chances.pair
    )
    tags = _tags(counts, samples, chances)
    _note_failures(lane, tags, chances, notes)
    return calls, tags
