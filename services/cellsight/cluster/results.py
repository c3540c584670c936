"""Where a bucket has a run's results.

``prefix`` is the run's, and ``number`` an epoch's. An epoch that succeeds leaves a manifest beside its
spec, and is read through that from then on.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from cellsight.core.errors import OutageError
from cellsight.core.store import Store
from cellsight.migrations.buckets import derived_manifest, parse_epoch
from cellsight.migrations.manifests import parse_manifest
from cellsight.runs import outputs
from cellsight.runs.kinds import KINDS, WRITING_RESULTS, kind_of_key
from cellsight.runs.manifest import MANIFEST, dump_manifest, manifest_of, review_spec
from cellsight.runs.planner import Plan
from cellsight.runs.workspace import forget_task, remove_dead_attempts
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1.state_pb2 import Epoch
from cellsight.v1.tasks_pb2 import RunManifest, RunSpec

_READ_BY_NO_STUDY = ("map_cells", "compare_cells", *WRITING_RESULTS)


@dataclass(frozen=True)
class Standing:
    """A run's last good epoch. A later one that fails or is cancelled changes nothing of it."""

    number: int
    epoch: Epoch
    manifest: RunManifest


def _key(prefix: str, number: int, name: str) -> str:
    return f"{prefix}/state/{number:04d}/{name}"


def results_so_far(store: Store, plan: Plan) -> dict[str, str]:
    """Each result's key by its name. The report's task replaces files of the one before it."""
    found: dict[str, str] = {}
    for written in filter(None, (plan.results, plan.report)):
        stored = {key.rpartition("/")[2]: key for key in store.keys(written.location)}
        found |= {name: stored[name] for name in outputs.RESULTS if name in stored}
    return found


def _outdated(store: Store, prefix: str, number: int, plan: Plan) -> set[str]:
    """The tasks that made results before the standing ones, which a download may still be reading."""
    standing = last_good(store, prefix, number - 1, withdrawn=True)
    if standing is None:
        return set()
    done = {key.rpartition("/")[2] for key in store.keys(f"{prefix}/done")}
    of_results = {key for key in done if kind_of_key(key) in _READ_BY_NO_STUDY}
    return of_results - {*plan.done, *standing.manifest.tasks}


def record_success(store: Store, prefix: str, number: int, plan: Plan) -> None:
    """This comes before the epoch's end is written, so that no run succeeds without a manifest."""
    manifest = manifest_of(plan, results_so_far(store, plan))
    store.create(_key(prefix, number, MANIFEST), dump_manifest(manifest))
    remove_dead_attempts(store, prefix, plan.done)
    for key in plan.spent | plan.dispensable | _outdated(store, prefix, number, plan):
        forget_task(store, prefix, key)


def _standing_at(store: Store, prefix: str, number: int) -> Standing | None:
    """None if the run has just been deleted."""
    stored_epoch = store.read(_key(prefix, number, "spec"))
    if stored_epoch is None:
        return None
    key = _key(prefix, number, MANIFEST)
    content = store.read(key)
    if content is None:
        content = dump_manifest(derived_manifest(store, prefix, stored_epoch))
        # A store that is full can still be read.
        with suppress(OutageError):
            store.create(key, content)
    return Standing(number, parse_epoch(prefix, stored_epoch), parse_manifest(key, content))


def last_good(
    store: Store, prefix: str, number: int, *, withdrawn: bool = False
) -> Standing | None:
    """The latest epoch up to ``number`` that succeeded.

    A run that was superseded since has none, unless ``withdrawn`` results will do.
    """
    for earlier in range(number, 0, -1):
        end = api.Status.FromString(store.read(_key(prefix, earlier, "end")) or b"")
        if end.superseded and not withdrawn:
            return None
        if end.state == api.STATE_SUCCEEDED:
            return _standing_at(store, prefix, earlier)
    return None


def _reviews_key(manifest: RunManifest) -> dict[str, str]:
    has_reviews = manifest.spec.HasField("reviews")
    return {outputs.REVIEWS: manifest.spec.reviews.location} if has_reviews else {}


def downloads(manifest: RunManifest) -> dict[str, str]:
    """The key of each file that a user gets, by its name."""
    keys = {name: manifest.results[name] for name in outputs.RESULTS if name in manifest.results}
    return keys | _reviews_key(manifest)


def site_downloads(store: Store, prefix: str, standing: Standing) -> dict[str, str]:
    """What `review export` needs: the manifest, the reviews, and the picture's outputs by role."""
    keys = {MANIFEST: _key(prefix, standing.number, MANIFEST)} | _reviews_key(standing.manifest)
    for role, artifacts in standing.manifest.stages.outputs.ListFields():
        if role.name in ("sites", "calls"):
            stored = store.keys(artifacts.location)
            keys |= {role.name + key.removeprefix(artifacts.location): key for key in stored}
    return keys


def finished_steps(manifest: RunManifest) -> list[api.Step]:
    totals = Counter(kind_of_key(key) for key in manifest.tasks)
    return [
        api.Step(name=KINDS[kind].doing, done=total, total=total)
        for kind, total in totals.items()
        if kind in KINDS
    ]


def spec_to_continue(epoch: Epoch, standing: Standing | None) -> RunSpec:
    """The spec of the epoch that takes up where the unfinished ``epoch`` left off."""
    spec = RunSpec()
    spec.CopyFrom(epoch.spec)
    if epoch.request.member_runs:
        # The study is given its samples' results again, since they may have changed.
        spec.ClearField("members")
        return spec
    if standing and epoch.request == standing.epoch.request and spec.HasField("reviews"):
        return review_spec(standing.manifest, spec.reviews)
    return spec
