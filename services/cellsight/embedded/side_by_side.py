"""Runs a sheet's samples side by side, in as many processes as the machine can carry."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import joblib
import psutil
from joblib.externals.loky import get_reusable_executor

from cellsight.core.progress import SAMPLES, Progress, Silent
from cellsight.core.settings import Settings, from_environment
from cellsight.core.threads import usable_cores
from cellsight.embedded.runs import run_alone
from cellsight.embedded.studies import outcome_of
from cellsight.runs.result import RunResult
from cellsight.runs.sources import pin, source_files
from cellsight.runs.spec import make_spec
from cellsight.runs.summary_lines import sample_line
from cellsight.studies.index import Outcome
from cellsight.studies.samplesheet import SheetRow
from cellsight.v1.tasks_pb2 import SheetPlace, Source

# A process takes seconds to start, which is longer than samples of less than this take.
_WORTH_A_PROCESS_BYTES = 2_000_000
# Shards keep a run's memory near the first figure. Only its table of cells grows with the input.
_RUN_BYTES, _BYTES_PER_INPUT_BYTE = 1_200_000_000, 1
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _input_bytes(row: SheetRow) -> int:
    inputs = filter(None, [row.options.counts, row.options.fastq, row.options.image])
    return sum(file.stat().st_size for path in inputs for file in source_files(Path(path)))


def _memory() -> int:
    """The bytes that are free for this process, also in a container or a batch job."""
    available: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        return min(available, int(_CONTAINER_LIMIT.read_text()))
    return available


def n_processes(input_bytes: Sequence[int], cores: int, memory: int) -> int:
    """How many of the samples, whose inputs have these sizes, to run at once."""
    n_large = sum(size >= _WORTH_A_PROCESS_BYTES for size in input_bytes)
    of_a_run = _RUN_BYTES + _BYTES_PER_INPUT_BYTE * max(input_bytes, default=0)
    return max(min(n_large, cores, memory // of_a_run), 1)


@lru_cache(16)
def _pin_once(path: Path, stamp: object) -> Source:
    """Rows often share a large index, whose digest is worth computing once for each ``stamp``."""
    return pin(path)


def _run_row(row: SheetRow, place: SheetPlace, out: Path, stamp: object) -> Outcome:
    def run() -> RunResult:
        pin_file = partial(_pin_once, stamp=stamp)
        spec = make_spec(row.options, from_environment(Settings), row.attributes, pin_file)
        spec.sheet.CopyFrom(place)
        return run_alone(spec, out / row.folder, Silent())

    return outcome_of(row.options.sample, row.folder, run)


def _share_cores(threads: int) -> None:
    os.environ["CELLSIGHT_THREADS"] = str(threads)


def _outcomes(
    rows: Sequence[SheetRow], places: Mapping[str, SheetPlace], out: Path
) -> Iterator[Outcome]:
    """Yields each row's outcome as it ends."""
    cores = usable_cores()
    processes = n_processes([_input_bytes(row) for row in rows], cores, _memory())
    stamp = uuid.uuid4()
    jobs = [partial(_run_row, row, places[row.folder], out, stamp) for row in rows]
    if processes == 1:
        yield from (job() for job in jobs)
        return
    threads = cores // processes
    # Unlike the standard library's pools, loky needs no guard around a user's script.
    with joblib.parallel_config(
        "loky", inner_max_num_threads=threads, initializer=_share_cores, initargs=(threads,)
    ):
        parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(job)() for job in jobs)
    # The study's own analysis needs the memory of the idle processes. Killed, they would leak locks.
    get_reusable_executor(reuse=True).shutdown()


def run_rows(
    rows: Sequence[SheetRow], places: Mapping[str, SheetPlace], out: Path, progress: Progress
) -> list[Outcome]:
    """Run each row into its folder below ``out``. The outcomes are in the rows' order."""
    by_folder = {}
    progress.update(SAMPLES, 0, len(rows))
    for outcome in _outcomes(rows, places, out):
        by_folder[outcome.folder] = outcome
        progress.log(sample_line(outcome.record) if outcome.record else f"{outcome.name}: failed")
        progress.update(SAMPLES, len(by_folder), len(rows))
    return [by_folder[row.folder] for row in rows]
