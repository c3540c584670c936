"""Reads the runs that earlier releases left in a bucket.

In version 1 of an epoch, each option had a field of the spec, there was no manifest, and no sample
knew its studies. Version 2 had other tasks, and another form for a review's stored outputs.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cellsight.core.errors import CellsightError
from cellsight.core.store import Store
from cellsight.migrations.first_release import ReleasedPlan, upgraded_spec
from cellsight.migrations.v1.released_pb2 import Released
from cellsight.runs import outputs
from cellsight.runs.workspace import read_done
from cellsight.v1.state_pb2 import Epoch
from cellsight.v1.tasks_pb2 import RunManifest

EPOCH_FORMAT = 3
_READS_AT_ONCE = 8


def _first_spec(content: bytes) -> Released.RunSpec:
    # Today's message keeps the fields that it doesn't know.
    return Released.RunSpec.FromString(Epoch.FromString(content).spec.SerializeToString())


def parse_epoch(name: str, content: bytes) -> Epoch:
    """The epoch with today's spec. Its ``format_version`` still says how it was stored."""
    epoch = Epoch.FromString(content)
    if epoch.format_version > EPOCH_FORMAT:
        raise CellsightError(name, "was stored by a later cellsight", "Upgrade this service")
    if epoch.format_version == 1:
        epoch.spec.CopyFrom(upgraded_spec(_first_spec(content)))
    if epoch.format_version < EPOCH_FORMAT:
        # An unfinished review starts again from the manifest.
        epoch.spec.ClearField("stored")
    return epoch


def derived_manifest(store: Store, prefix: str, stored_epoch: bytes) -> RunManifest:
    """The manifest that an epoch of version 1 would have left when it succeeded."""
    try:
        plan = ReleasedPlan(_first_spec(stored_epoch), partial(read_done, store, prefix))
        keys = [key for location in plan.result_locations() for key in store.keys(location)]
    except LookupError:
        raise CellsightError(prefix, "has lost files of its run", "Submit it again") from None
    by_name = {key.rpartition("/")[2]: key for key in keys}
    results = {name: by_name[name] for name in outputs.RESULTS if name in by_name}
    return plan.manifest(results, store.read(results[outputs.RUN_JSON]))


def record_studies(
    store: Store,
    lab: str,
    sample_id: str,
    first_epoch: Callable[[str], Epoch | None],
    join: Callable[[str], None],
) -> None:
    """Search the lab's runs, once, for the studies of a sample of version 1, and ``join`` each by its id."""
    searched = f"runs/{lab}/{sample_id}/groups-searched"
    own = first_epoch(sample_id)
    if own is None or own.format_version > 1 or store.read(searched):
        return

    def join_if_its_study(run_id: str) -> None:
        epoch = first_epoch(run_id)
        if epoch and sample_id in epoch.request.member_runs:
            join(run_id)

    run_ids = [key.rpartition("/")[2] for key in store.keys(f"index/{lab}")]
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        # Ids count down with time, and a study is submitted after its samples.
        list(pool.map(join_if_its_study, [run_id for run_id in run_ids if run_id < sample_id]))
    store.write(searched, b"yes")
