"""Applies a review to a run in the bucket, and to the studies that were made from that run."""

import tempfile
from pathlib import Path

from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.gateway.studies import members_of, refresh_studies_of, stored_reviews
from cellsight.cluster.inputs import objects_at
from cellsight.cluster.runs import RunId, Runs, RunState
from cellsight.core.digests import digest_of
from cellsight.core.errors import ConflictError
from cellsight.migrations.stored_runs import open_run
from cellsight.runs import outputs
from cellsight.runs.identity import subjects_of
from cellsight.runs.manifest import stored_spec
from cellsight.runs.review_effects import effect_lines
from cellsight.runs.review_intake import accept_review
from cellsight.runs.reviews import Reviews
from cellsight.runs.stored import StoredRun
from cellsight.studies.reviews import shares_by_sample
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.tasks_pb2 import RunSpec, Source


def store_reviews(store: S3Store, run: RunId, reviews: Reviews) -> Source:
    content = reviews.to_bytes()
    key = f"{run.prefix}/reviews/{digest_of(content)}"
    store.create(key, content)
    files = objects_at(store, key, 1)
    return Source(
        name=outputs.REVIEWS, location=key, digest=digest_of(files[0].version), files=files
    )


def _open(runs: Runs, state: RunState, scratch: Path) -> StoredRun:
    if state.end is None:
        raise ConflictError(state.run.id, "is still running", "See `cellsight status`")
    standing = runs.standing(state)
    if standing is None:
        raise ConflictError(state.run.id, "has no results to review", "See `cellsight status`")
    reviews = stored_reviews(runs.store, standing.manifest.spec)
    return open_run(standing.manifest, reviews, runs.store, scratch / state.run.id)


def _open_members(runs: Runs, study: RunState, scratch: Path) -> dict[str, StoredRun]:
    members = {}
    for run in members_of(study):
        member = runs.load(run)
        if member is None:
            cause = f"is a study whose run {run.id} has been deleted"
            raise ConflictError(study.run.id, cause, "Submit the study again without it")
        members[run.id] = _open(runs, member, scratch)
    return members


def _add_decisions(runs: Runs, sample: RunId, new: Reviews) -> None:
    """Start the sample's epoch with these decisions too.

    The review has been accepted, and other samples may have their shares already. So a request that
    has got in meanwhile doesn't refuse it: the new epoch carries out both.
    """
    while (state := runs.load(sample)) and (standing := runs.standing(state)):
        like, spec = standing.epoch, stored_spec(standing.manifest)
        if state.end is None:
            like, spec = state.epoch, RunSpec()
            spec.CopyFrom(like.spec)
        reviews = stored_reviews(runs.store, spec).with_those_of(new)
        spec.reviews.CopyFrom(store_reviews(runs.store, sample, reviews))
        if runs.next_epoch(state, like, spec):
            return


def apply_review(runs: Runs, state: RunState, request: api.ApplyReviewRequest) -> list[str]:
    """Start the epochs that write the results again. A refused review starts none.

    Decisions are kept with the samples that they are about, also those made in a study's report.
    Returns lines that say which of them take effect.
    """
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        reviewed = _open(runs, state, scratch)
        new = accept_review("The review", request.review, request.reviewer, reviewed)
        stored, shares = {state.run.id: reviewed}, {state.run.id: new}
        if reviewed.spec.members:
            stored = _open_members(runs, state, scratch)
            shares = shares_by_sample(new, reviewed, stored)

    samples = {RunId(state.run.lab, run_id): share for run_id, share in shares.items()}
    try:
        for sample, share in samples.items():
            _add_decisions(runs, sample, share)
    finally:
        refresh_studies_of(runs, samples)
    return effect_lines((stored[run_id].reviews, share) for run_id, share in shares.items())


def applied_reviews(runs: Runs, state: RunState) -> dict[str, Reviews]:
    """The decisions of the results that stand, by sample: the run's own, or a study's members'."""
    applied = {}
    for sample in filter(None, map(runs.load, members_of(state) or [state.run])):
        if standing := runs.standing(sample):
            spec = standing.manifest.spec
            applied[spec.sample] = stored_reviews(runs.store, spec).about(
                subjects_of(spec).accepted
            )
    return applied
