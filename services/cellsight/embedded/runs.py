"""One run into one folder."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from cellsight.core.errors import GridError, InputError
from cellsight.core.progress import Progress
from cellsight.core.settings import Settings, from_environment
from cellsight.core.store import FolderStore
from cellsight.embedded.dispatch import perform
from cellsight.embedded.folder import OutFolder, open_out
from cellsight.embedded.loop import PREFIX, Loop
from cellsight.embedded.upkeep import drop_tasks, tidy, writes_results
from cellsight.migrations.manifests import parse_manifest
from cellsight.models.onnx_inference import OnnxInference
from cellsight.runs import outputs
from cellsight.runs.identity import main_inputs
from cellsight.runs.kinds import AFTER_REVIEWS, WRITING_RESULTS, kind_of_key
from cellsight.runs.manifest import MANIFEST, dump_manifest, manifest_of
from cellsight.runs.planner import Plan, plan_run
from cellsight.runs.result import RunResult, read_result
from cellsight.runs.sources import local_path, local_stamp, pin
from cellsight.runs.workspace import Runtime
from cellsight.v1.tasks_pb2 import Artifacts, Done, RunManifest, RunSpec

REPLACED = (*outputs.RESULTS, outputs.REFUSED_PICTURE)


def local_runtime(store: FolderStore, scratch: Path) -> Runtime:
    inference = OnnxInference(from_environment(Settings).threads)
    return Runtime(store, inference, local_path, scratch, stamp=local_stamp)


def result_keys(folder: OutFolder) -> dict[str, str]:
    """The results lie one folder above the store."""
    return {name: f"../{name}" for name in outputs.RESULTS if (folder.path / name).exists()}


def _make_way(folder: OutFolder, spec: RunSpec, plan: Plan, kept: Collection[str] = ()) -> None:
    """Withdraw the earlier results, so that no file outlives the settings that it came from."""
    folder.write_record(MANIFEST, dump_manifest(manifest_of(plan, {})))
    folder.claim(main_inputs(spec))
    folder.withdraw([name for name in REPLACED if name not in kept])


def _publish(folder: OutFolder, done: Done) -> None:
    """Move a reporting task's files out of the store."""
    for name in outputs.RESULTS:
        if name in done.checksums:
            file = folder.store.download(f"{done.outputs.location}/{name}", folder.scratch)
            folder.publish(file, name, done.checksums[name])


def _publish_at_once(folder: OutFolder, spec: RunSpec, plan: Plan, done: Done) -> None:
    """``plan`` is from before the task was done."""
    if plan.results is None:
        _make_way(folder, spec, plan)
    _publish(folder, done)


def _finish(folder: OutFolder, spec: RunSpec, plan: Plan) -> RunResult:
    def is_unwanted(key: str) -> bool:
        # A review plans none of the earlier stages, whose outputs the next one needs too.
        is_kept = spec.HasField("stored") and kind_of_key(key) not in AFTER_REVIEWS
        return writes_results(key) or key in plan.spent or not (is_kept or key in plan.done)

    folder.write_record(MANIFEST, dump_manifest(manifest_of(plan, result_keys(folder))))
    drop_tasks(folder, is_unwanted)
    return read_result(folder.path)


def _standing_manifest(folder: OutFolder) -> RunManifest | None:
    """The manifest of the folder's results, if they are whole."""
    with suppress(InputError):
        manifest = folder.read_record(MANIFEST, parse_manifest)
        if manifest and outputs.REPORT in manifest.results:
            return manifest if dict(manifest.results) == result_keys(folder) else None
    return None


def _published(manifest: RunManifest | None, *kinds: str) -> dict[str, Done]:
    """Markers for the tasks of these kinds whose files stand in the folder."""
    keys = [key for key in manifest.tasks if kind_of_key(key) in kinds] if manifest else []
    return {key: Done(outputs=Artifacts(key=key)) for key in keys}


def compute(
    folder: OutFolder,
    spec: RunSpec,
    progress: Progress,
    on_results: Callable[[Plan, Done], None] = lambda plan, done: None,
) -> Plan:
    """Do the run's tasks. Its results stay in the store, unless ``on_results`` takes them."""
    runtime = local_runtime(folder.store, folder.scratch)
    loop = Loop(spec, runtime, progress, _published(_standing_manifest(folder), "write_results"))
    for task in loop:
        done = perform(runtime, PREFIX, task)
        if writes_results(task.key):
            on_results(loop.plan, done)
    return loop.plan


def publish_computed(folder: OutFolder, spec: RunSpec, plan: Plan) -> RunResult:
    """Replace the folder's results with those that `compute` left in the store."""
    assert plan.results is not None and plan.report is not None
    of_cells, of_report = plan.done[plan.results.key], plan.done[plan.report.key]
    _make_way(folder, spec, plan, kept=() if of_cells.checksums else outputs.OF_CELLS)
    _publish(folder, of_cells)
    _publish(folder, of_report)
    return _finish(folder, spec, plan)


def _is_up_to_date(folder: OutFolder, spec: RunSpec, sound: Mapping[str, Done]) -> bool:
    """Whether the folder's results are the very ones that ``spec`` would write."""
    manifest = _standing_manifest(folder)
    if manifest is None or read_result(folder.path).record["status"] != "complete":
        return False
    plan = plan_run(spec, {**sound, **_published(manifest, *WRITING_RESULTS)}.get)
    if plan.ready:
        return False
    # An input may have moved.
    folder.write_record(MANIFEST, dump_manifest(manifest_of(plan, manifest.results)))
    folder.claim(main_inputs(spec))
    return True


def run_in(folder: OutFolder, spec: RunSpec, progress: Progress) -> RunResult:
    """The folder's reviews apply. Earlier results stand until the new ones are whole.

    A first run has none to lose, so its labels appear as soon as they are written.
    """
    folder.require_same_sample(main_inputs(spec))
    folder.require_own(REPLACED)
    if (folder.path / outputs.REVIEWS).exists() and not spec.members:
        spec.reviews.CopyFrom(pin(folder.path / outputs.REVIEWS))
    if _is_up_to_date(folder, spec, tidy(folder)):
        return read_result(folder.path)
    try:
        if (folder.path / outputs.REPORT).exists():
            return publish_computed(folder, spec, compute(folder, spec, progress))
        publish = partial(_publish_at_once, folder, spec)
        return _finish(folder, spec, compute(folder, spec, progress, publish))
    except GridError as refusal:
        if not refusal.picture:
            raise
        folder.publish_bytes(refusal.picture, outputs.REFUSED_PICTURE)
        remedy = f"{folder.path / outputs.REFUSED_PICTURE} shows what was found. {refusal.remedy}"
        raise GridError(refusal.subject, refusal.cause, remedy) from None


def run_alone(spec: RunSpec, out: Path, progress: Progress) -> RunResult:
    """Run into ``out``, and leave any study that it belongs to to the caller."""
    with open_out(out) as folder:
        return run_in(folder, spec, progress)
