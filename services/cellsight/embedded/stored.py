"""Opens the finished run in a folder."""

from collections.abc import Mapping

from cellsight.core.errors import InputError
from cellsight.core.progress import Progress
from cellsight.embedded.dispatch import perform
from cellsight.embedded.folder import OutFolder
from cellsight.embedded.loop import PREFIX, Loop
from cellsight.embedded.runs import local_runtime, result_keys
from cellsight.embedded.upkeep import tidy, writes_results
from cellsight.migrations.folders import manifest_from_state
from cellsight.migrations.manifests import parse_manifest
from cellsight.migrations.stored_runs import open_run
from cellsight.runs import outputs
from cellsight.runs.manifest import MANIFEST, manifest_of
from cellsight.runs.planner import BEFORE_REVIEWS
from cellsight.runs.reviews import Reviews, parse_reviews
from cellsight.runs.sources import pin
from cellsight.runs.stored import StoredRun
from cellsight.v1.tasks_pb2 import Done, RunManifest

_READ_BY_REVIEWS = (*BEFORE_REVIEWS, "rows")


def read_manifest(folder: OutFolder) -> RunManifest:
    manifest = folder.read_record(MANIFEST, parse_manifest)
    manifest = manifest or manifest_from_state(
        folder.state.model_dump(), folder.store, result_keys(folder)
    )
    if manifest is not None:
        return manifest
    if "run" in folder.state.inputs:
        _, run_id, _ = folder.state.inputs["run"]
        raise InputError(folder.path, "was downloaded from a cluster", f"Give --run {run_id}")
    raise InputError(
        folder.path, "holds no single sample's or group's run", "Give the folder of its report.html"
    )


def read_reviews(folder: OutFolder) -> Reviews:
    path = folder.path / outputs.REVIEWS
    return parse_reviews(str(path), path.read_bytes()) if path.exists() else Reviews()


def _made_again(folder: OutFolder, manifest: RunManifest, progress: Progress) -> RunManifest:
    """Do the tasks whose outputs are lost, which does take the run's inputs and models."""
    spec = manifest.spec
    if spec.HasField("reviews"):
        spec.reviews.CopyFrom(pin(folder.path / outputs.REVIEWS))
    runtime = local_runtime(folder.store, folder.scratch)
    loop = Loop(spec, runtime, progress)
    try:
        for task in loop:
            if writes_results(task.key):
                break
            perform(runtime, PREFIX, task)
    except InputError as error:
        raise InputError(
            folder.path,
            f"has lost files of its run that can't be made again ({error.subject} {error.cause})",
            "Run `cellsight run` into it again",
        ) from None
    return manifest_of(loop.plan, manifest.results)


def _is_intact(manifest: RunManifest, sound: Mapping[str, Done]) -> bool:
    """Whether every stage output that a review starts from is among the ``sound`` ones."""
    locations = {done.outputs.location for done in sound.values()}
    for role, artifacts in manifest.stages.outputs.ListFields():
        elsewhere = [key.rpartition("/")[0] for key in artifacts.files.values()]
        needed = [artifacts.location, *elsewhere]
        # A review of a study only looks up its rows.
        is_read = role.name in (("cells", "rows") if manifest.spec.members else _READ_BY_REVIEWS)
        if is_read and not locations.issuperset(needed):
            return False
    return manifest.stages.HasField("outputs")


def open_stored(folder: OutFolder, progress: Progress) -> StoredRun:
    """The run with all its stage outputs in place. None of the user's files is changed."""
    sound = tidy(folder)
    manifest = read_manifest(folder)
    if not _is_intact(manifest, sound):
        manifest = _made_again(folder, manifest, progress)
    return open_run(manifest, read_reviews(folder), folder.store, folder.scratch)
