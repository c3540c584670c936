"""Keeps the studies in a bucket in step with their members."""

from collections.abc import Iterable
from functools import partial

from cellsight.cluster import results
from cellsight.cluster.runs import RunId, Runs, RunState, failure
from cellsight.core.errors import InputError
from cellsight.core.store import Store
from cellsight.migrations.buckets import record_studies
from cellsight.runs import outputs
from cellsight.runs.reviews import Reviews, parse_reviews
from cellsight.studies.members import as_member, changed_members, require_distinct
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.tasks_pb2 import Member, RunManifest, RunSpec


def stored_reviews(store: Store, spec: RunSpec) -> Reviews:
    if not spec.HasField("reviews"):
        return Reviews()
    return parse_reviews(outputs.REVIEWS, store.read(spec.reviews.location) or b"")


def members_of(study: RunState) -> list[RunId]:
    return [RunId(study.run.lab, run_id) for run_id in study.epoch.request.member_runs]


def _join(store: Store, sample: RunId, study_id: str) -> None:
    store.write(f"{sample.prefix}/groups/{study_id}", b"")


def studies_of(runs: Runs, sample: RunId) -> set[RunId]:
    record_studies(
        runs.store,
        sample.lab,
        sample.id,
        first_epoch=lambda run_id: runs.epoch(RunId(sample.lab, run_id), 1),
        join=partial(_join, runs.store, sample),
    )
    keys = runs.store.keys(f"{sample.prefix}/groups")
    return {RunId(sample.lab, key.rpartition("/")[2]) for key in keys}


def _present_manifest(runs: Runs, run: RunId) -> RunManifest | None:
    state = runs.load(run)
    standing = runs.standing(state) if state else None
    return standing.manifest if standing else None


def stale_members(runs: Runs, study: RunState) -> list[str]:
    """The members that have changed since the study's standing results were made."""
    standing = runs.standing(study) if study.epoch.request.member_runs else None
    if standing is None:
        return []
    present = [_present_manifest(runs, member) for member in members_of(study)]
    return changed_members(standing.manifest.spec, present)


def _as_member(runs: Runs, study_name: str, run: RunId) -> Member:
    manifest = _present_manifest(runs, run)
    if manifest is None:
        raise InputError(study_name, f"lacks the results of run {run.id}", "Mend that run")
    return as_member(manifest, stored_reviews(runs.store, manifest.spec))


def _was_cancelled(runs: Runs, waiting: RunState) -> bool:
    end = runs.store.read(waiting.run.state(waiting.number, "end")) or b""
    return api.Status.FromString(end).state == api.STATE_CANCELLED


def start_study(runs: Runs, study: RunState) -> bool:
    """Give a waiting study its members' results, if they have all ended. Returns whether it starts."""
    for run in members_of(study):
        if runs.load(run) is not None:
            # It joins before it looks, so that no change in between goes unnoticed.
            _join(runs.store, run, study.run.id)
        if (member := runs.load(run)) is not None and member.end is None:
            return False
    spec = RunSpec()
    spec.CopyFrom(study.epoch.spec)
    try:
        spec.members.extend(_as_member(runs, spec.sample, run) for run in members_of(study))
        if runs.standing(study) is None:
            require_distinct(spec.members)
    except InputError as error:
        runs.finish(study, failure(error))
        return False
    if _was_cancelled(runs, study) or not runs.next_epoch(study, study.epoch, spec):
        return False
    # A cancellation writes its end and then looks for a later epoch, so one of the two sees the other.
    if _was_cancelled(runs, study) and (started := runs.load(study.run)):
        runs.finish(started, api.Status(state=api.STATE_CANCELLED))
    return True


def _refresh(runs: Runs, study: RunId) -> None:
    """Set a study waiting for its members again. Whatever it was doing is of their old results."""
    while (state := runs.load(study)) and not state.is_superseded:
        standing = runs.standing(state)
        if state.end and state.end.state == api.STATE_CANCELLED and standing is None:
            return
        # A request of the study's own that failed or was cancelled stays undone.
        like = standing.epoch if standing and state.end else state.epoch
        if runs.next_epoch(state, like, results.spec_to_continue(like, None)):
            return


def refresh_studies_of(runs: Runs, samples: Iterable[RunId]) -> None:
    """Call this once the samples' new epochs have begun."""
    for study in set().union(*(studies_of(runs, sample) for sample in samples)):
        _refresh(runs, study)
