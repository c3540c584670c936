"""Says what a review changes, and lists those that were applied. Both modes print these lines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC
from enum import Enum

from cellsight.core.errors import examples
from cellsight.runs.reviews import Decision, Reviews, TypeDecision, identity_of

_WITHDRAWN = "(withdrawn)"


class Fate(Enum):
    """What becomes of a file's last word on one cell."""

    APPLIED = "Decisions applied"
    WITHDREW = "Earlier decisions withdrawn"
    REPEATED = "Applied before, so unchanged"
    IDLE = "Withdrawals with nothing to withdraw"
    OVERRULED = "Not applied, since a later decision stands"


@dataclass(frozen=True)
class _Word:
    """A decision of either kind, in the terms that both share."""

    decision: Decision | TypeDecision
    kind: str
    # None withdraws the earlier decisions.
    verdict: str | None
    cell_ids: tuple[str, ...]

    @property
    def when(self) -> str:
        return f"{self.decision.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


# A kind of decision, and a cell's id.
_Question = tuple[str, str]


def _words(reviews: Reviews) -> list[_Word]:
    """Puts the decisions in the order in which they override each other."""
    calls = [_Word(identity_of(d), "call", d.call, (d.cell_id,)) for d in reviews.decisions]
    types = [_Word(d, "type", d.cell_type, d.cell_ids) for d in reviews.cell_types]
    return sorted([*calls, *types], key=lambda word: word.decision.at)


def _last_words(words: Iterable[_Word]) -> dict[_Question, _Word]:
    return {(word.kind, cell_id): word for word in words for cell_id in word.cell_ids}


def _fates(stored: Reviews, new: Reviews) -> Iterator[tuple[Fate, str, _Word]]:
    """Yields each decided cell's fate, its id, and the decision that stands for it afterwards."""
    # Equal decisions become one object, as comparing two would take as long as their cells are many.
    known: dict[_Word, _Word] = {}
    before, given, after = (
        _last_words(known.setdefault(word, word) for word in _words(reviews))
        for reviews in (stored, new, stored.with_those_of(new))
    )
    for question, word in given.items():
        earlier, standing = before.get(question), after[question]
        if standing is not word:
            fate = Fate.OVERRULED
        elif earlier is word:
            fate = Fate.REPEATED
        elif word.verdict:
            fate = Fate.APPLIED
        else:
            fate = Fate.WITHDREW if earlier and earlier.verdict else Fate.IDLE
        yield fate, question[1], standing


def effect_lines(samples: Iterable[tuple[Reviews, Reviews]]) -> list[str]:
    """Says how many of a file's decisions take effect, and why the others don't.

    ``samples`` pairs each sample's stored reviews with its share of the file. A cell counts once for
    its call and once for its type, however often the file changes its mind about it.
    """
    counts: Counter[Fate] = Counter()
    overruled = []
    for stored, new in samples:
        for fate, cell_id, standing in _fates(stored, new):
            counts[fate] += 1
            if fate is Fate.OVERRULED:
                overruled.append((cell_id, standing))
    lines = [
        f"{fate.value}: {counts[fate]:,}" for fate in Fate if counts[fate] or fate is Fate.APPLIED
    ]
    if overruled:
        cell_id, standing = overruled[0]
        lines.append(
            f"  They are about {examples(cell for cell, _ in overruled)}. For {cell_id}, "
            f"{standing.decision.reviewer} decided {standing.verdict or 'to withdraw'} at "
            f"{standing.when}. To overrule that, decide again."
        )
    return lines


LISTED = ("sample", "when", "reviewer", "kind", "decision", "cells", "in force", "cell_id")


def listed_reviews(samples: Mapping[str, Reviews]) -> list[tuple[str, ...]]:
    """Gives a row of `LISTED` for each decision, each sample's from the earliest to the latest.

    A decision is in force for those of its cells that no later one is about.
    """
    rows: list[tuple[str, ...]] = []
    for sample, reviews in samples.items():
        words = _words(reviews)
        standing = Counter(map(id, _last_words(words).values()))
        for word in words:
            who = (sample, word.when, word.decision.reviewer)
            what = (word.kind, word.verdict or _WITHDRAWN)
            n_cells = (str(len(word.cell_ids)), str(standing[id(word)]))
            rows.append((*who, *what, *n_cells, examples(word.cell_ids, 1)))
    return rows
