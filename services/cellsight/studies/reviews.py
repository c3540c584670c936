"""Whom a review of a study reaches."""

from collections.abc import Mapping

from cellsight.core.errors import InputError
from cellsight.runs.identity import Subjects
from cellsight.runs.reviews import Reviews
from cellsight.runs.stored import StoredRun


def _share_of(reviews: Reviews, own_ids: Mapping[str, str], subjects: Subjects) -> Reviews:
    """``own_ids`` gives a sample's id for each of its cells' ids in the study."""
    decisions = [
        decision.model_copy(
            update={"subject": subjects.sites, "cell_id": own_ids[decision.cell_id]}
        )
        for decision in reviews.decisions
        if decision.cell_id in own_ids
    ]
    cell_types = []
    for decision in reviews.cell_types:
        cell_ids = tuple(own_ids[cell] for cell in decision.cell_ids if cell in own_ids)
        if cell_ids:
            update = {"subject": subjects.types, "cell_ids": cell_ids}
            cell_types.append(decision.model_copy(update=update))
    return Reviews(decisions=decisions, cell_types=cell_types)


def shares_by_sample(
    reviews: Reviews, study: StoredRun, samples: Mapping[str, StoredRun]
) -> dict[str, Reviews]:
    """Hand a study's decisions to the samples that they are about, which are where they are kept.

    ``samples`` are in the order of the study's members, under any keys.
    """
    shares = {}
    for member, (key, sample) in zip(study.spec.members, samples.items(), strict=True):
        if member.subject not in ("", *sample.subjects.accepted):
            raise InputError(
                member.name,
                "has other counts than its study was made from",
                "Run the study again, and review its new report",
            )
        own_ids = {f"{member.name}:{cell}": cell for cell in sample.cells["cell_id"]}
        share = _share_of(reviews, own_ids, sample.subjects)
        if share:
            shares[key] = share
    return shares
