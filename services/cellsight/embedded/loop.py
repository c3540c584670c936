"""Does a run's tasks one after another."""

from collections.abc import Iterator, Mapping
from functools import partial

from cellsight.core.progress import Progress
from cellsight.runs.kinds import KINDS, kind_of
from cellsight.runs.planner import Plan, plan_run
from cellsight.runs.workspace import Runtime, read_done
from cellsight.v1.tasks_pb2 import Done, RunSpec, Task

PREFIX = "run"


class Loop:
    """Yields each task that is still to do. The caller does it before asking for the next.

    The tasks that are ``published`` count as done, though their files have left the store.
    """

    def __init__(
        self,
        spec: RunSpec,
        runtime: Runtime,
        progress: Progress,
        published: Mapping[str, Done] = {},
    ) -> None:
        self._published = published
        self._spec, self._progress = spec, progress
        self._read = partial(read_done, runtime.store, PREFIX)
        self.plan = Plan()

    def _find(self, key: str) -> Done | None:
        return self.plan.done.get(key) or self._published.get(key) or self._read(key)

    def __iter__(self) -> Iterator[Task]:
        while True:
            self.plan = plan_run(self._spec, self._find)
            if not self.plan.ready:
                return
            finished = {kind: self.plan.n_done(kind) for kind in KINDS}
            for task in self.plan.ready:
                kind = kind_of(task)
                self._progress.update(KINDS[kind].doing, finished[kind], self.plan.totals[kind])
                yield task
                finished[kind] += 1
                self._progress.update(KINDS[kind].doing, finished[kind], self.plan.totals[kind])
