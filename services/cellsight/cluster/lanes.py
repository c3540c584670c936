"""What follows from the size of a run's inputs: each task's topic, and its deadline."""

from cellsight.cluster.adapters.kafka import WITH_LARGE_LANE
from cellsight.cluster.settings import ClusterSettings
from cellsight.runs.kinds import KINDS, kind_of
from cellsight.v1.tasks_pb2 import RunSpec, Source, Task

# These take one shard, whose size doesn't grow with the sample's.
_OF_ONE_SHARD = ("detect_cells", "draw_cells", "classify_cells")


def _n_bytes(*sources: Source) -> int:
    return sum(file.size for source in sources for file in source.files)


def _counts_bytes(spec: RunSpec) -> int:
    of_members = sum(member.input_bytes for member in spec.members)
    return of_members + _n_bytes(spec.counts.matrix, spec.reads.fastq)


def _spanned_bytes(task: Task, spec: RunSpec) -> int:
    """The size of the inputs that a task's time grows with."""
    kind = kind_of(task)
    if kind in _OF_ONE_SHARD:
        return 0
    return _n_bytes(spec.picture.image) if kind == "ingest_picture" else _counts_bytes(spec)


def is_large(spec: RunSpec, large_bytes: int) -> bool:
    """Whether any of a run's tasks will take a large lane."""
    largest = max(_n_bytes(spec.picture.image), _counts_bytes(spec))
    return spec.HasField("reads") or largest > large_bytes


def lane_of(task: Task, spec: RunSpec, large_bytes: int) -> str:
    """Tasks that span a large sample queue apart, so that small runs never wait behind them."""
    kind = kind_of(task)
    stage = KINDS[kind].stage
    is_long = kind == "quantify_column" or _spanned_bytes(task, spec) > large_bytes
    return f"{stage}.large" if is_long and stage in WITH_LARGE_LANE else stage


def deadline_of(task: Task, spec: RunSpec, settings: ClusterSettings, n_failures: int) -> float:
    """Seconds for an attempt. Each failure doubles them, so a task that is only slow gets through."""
    gigabytes = _spanned_bytes(task, spec) / 1e9
    return (settings.task_seconds + gigabytes * settings.task_seconds_per_gb) * (1 << n_failures)
