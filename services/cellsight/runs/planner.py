"""Which tasks follow from those that are done. Both modes ask this one pure function."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from google.protobuf.message import Message

from cellsight.core.digests import digest_of
from cellsight.runs.identity import subjects_of
from cellsight.runs.task_options import options_for, options_of
from cellsight.v1 import tasks_pb2 as pb


class Kind(NamedTuple):
    stage: str
    doing: str
    # Raise it whenever the same inputs would give other outputs. Reruns then do this kind of task
    # again, with all that follow from it, and keep the rest.
    version: int


# Each kind of task is done by the function of that name in its stage's `stage.py`.
KINDS = {
    "ingest_picture": Kind("ingest", "Finding capture sites", version=2),
    "ingest_counts": Kind("ingest", "Reading counts", version=2),
    "plan_reads": Kind("ingest", "Listing reads", version=2),
    "quantify_column": Kind("ingest", "Quantifying columns", version=2),
    "merge_columns": Kind("ingest", "Merging columns", version=2),
    "merge_samples": Kind("ingest", "Merging samples", version=2),
    "detect_cells": Kind("doublets", "Detecting cells", version=2),
    "call_sites": Kind("doublets", "Calling sites", version=2),
    "assess_cells": Kind("expression", "Checking quality", version=3),
    "fit_correction": Kind("expression", "Matching genes", version=3),
    "draw_cells": Kind("imaging", "Drawing cells", version=2),
    "classify_cells": Kind("annotation", "Classifying cells", version=2),
    "join_labels": Kind("annotation", "Joining labels", version=2),
    "call_doublets": Kind("expression", "Finding doublets", version=1),
    "apply_reviews": Kind("expression", "Applying reviews", version=1),
    "upgrade_labels": Kind("reporting", "Upgrading stored labels", version=1),
    "write_results": Kind("reporting", "Writing results", version=3),
    "write_report": Kind("reporting", "Analysing and reporting", version=2),
}
STAGES = tuple(dict.fromkeys(kind.stage for kind in KINDS.values()))
# The kinds whose outputs are the users' results.
WRITING_RESULTS = ("write_results", "write_report")
_INCIDENTAL = ("location", "files", "seconds")

FindDone = Callable[[str], pb.Done | None]


def kind_of(task: pb.Task) -> str:
    return str(task.WhichOneof("kind"))


def kind_of_key(key: str) -> str:
    return key.partition("-")[0]


def clear_incidental(message: Message) -> None:
    """Clear the fields that say where things lie and how long they took, at any depth."""
    for descriptor, value in message.ListFields():
        if descriptor.name in _INCIDENTAL:
            message.ClearField(descriptor.name)
        elif isinstance(value, Message):
            clear_incidental(value)
        elif descriptor.message_type and not descriptor.message_type.GetOptions().map_entry:
            for item in value:
                clear_incidental(item)


def task_key(task: pb.Task) -> str:
    """Derives from the task's inputs, model, settings and kind's version, and from nothing else."""
    essence = pb.Task()
    essence.CopyFrom(task)
    essence.ClearField("key")
    clear_incidental(essence)
    kind = kind_of(task)
    digest = digest_of(str(KINDS[kind].version), essence.SerializeToString(deterministic=True))
    return f"{kind}-{digest[:24]}"


def inputs_of(spec: pb.RunSpec) -> dict[str, pb.Source]:
    """The users' files, by role."""
    inputs = {
        "image": spec.picture.image,
        "template": spec.picture.template,
        "counts": spec.counts.matrix,
        "fastq": spec.reads.fastq,
        "index": spec.reads.index,
        "tx2gene": spec.reads.tx2gene,
        "columns": spec.columns,
        "metadata": spec.metadata,
        "tags": spec.tags,
        "tag_counts": spec.tag_counts,
        "assignments": spec.assignments,
        "reviews": spec.reviews,
    } | {f"sample {member.name}": member for member in spec.members}
    return {role: source for role, source in inputs.items() if source.digest}


@dataclass
class Plan:
    """A run's tasks as far as they are known: those that can start, and those that are done."""

    ready: list[pb.Task] = field(default_factory=list)
    done: dict[str, pb.Done] = field(default_factory=dict)
    # Tasks of each kind, counting shards whose turn hasn't come.
    totals: Counter[str] = field(default_factory=Counter)
    # Each of these is set once the run has got that far. The spec has gained its inputs' subjects.
    spec: pb.RunSpec | None = None
    stages: pb.StageOutputs | None = None
    results: pb.Artifacts | None = None
    report: pb.Artifacts | None = None

    def n_done(self, kind: str) -> int:
        return sum(kind_of_key(key) == kind for key in self.done)


class _Waiting(Exception):  # noqa: N818
    """A branch of the pipeline needs a task that isn't done."""


class _Planner:
    def __init__(self, spec: pb.RunSpec, find_done: FindDone) -> None:
        self.spec = pb.RunSpec()
        self.spec.CopyFrom(spec)
        self.plan = Plan()
        self._find_done = find_done

    def offer(self, **kind: Any) -> pb.Done | None:
        """The task's marker if it is done. If not, the task is ready."""
        task = pb.Task(**kind)
        task.options = options_for(kind_of(task), self.spec)
        task.key = task_key(task)
        if task.key not in self.plan.done:
            self.plan.totals[kind_of(task)] += 1
            done = self._find_done(task.key)
            if done is None:
                self.plan.ready.append(task)
                return None
            self.plan.done[task.key] = done
        return self.plan.done[task.key]

    def need(self, **kind: Any) -> pb.Done:
        done = self.offer(**kind)
        if done is None:
            raise _Waiting
        return done

    @staticmethod
    def outputs(shards: Sequence[pb.Done | None]) -> list[pb.Artifacts]:
        if any(shard is None for shard in shards):
            raise _Waiting
        return [shard.outputs for shard in shards if shard is not None]

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the spec's optional fields that are set."""
        return {field.name: value for field, value in self.spec.ListFields() if field.name in names}

    def picture(self) -> dict[str, pb.Done]:
        if not self.spec.HasField("picture"):
            return {}
        sites = self.need(ingest_picture=self.given("picture", "crops_per_shard"))
        self.spec.picture.image.subject = self.spec.picture.image.subject or sites.subject
        detect = {"sites": sites.outputs, "detector": self.spec.detector}
        shards = [self.offer(detect_cells=detect | {"shard": i}) for i in range(sites.shards)]
        call = pb.CallSites(sites=sites.outputs, detections=self.outputs(shards))
        return {"sites": sites, "calls": self.need(call_sites=call)}

    def counts(self) -> dict[str, pb.Done]:
        if self.spec.HasField("counts"):
            counts = self.need(ingest_counts=self.given("counts", "cells_per_shard"))
            self.spec.counts.matrix.subject = self.spec.counts.matrix.subject or counts.subject
            return {"counts": counts}
        if not self.spec.HasField("reads"):
            return {}
        plan = self.need(plan_reads=self.given("reads", "columns"))
        quantify = {"reads": self.spec.reads, "plan": plan.outputs}
        shards = [self.offer(quantify_column=quantify | {"shard": i}) for i in range(plan.shards)]
        merge = {"columns": self.outputs(shards), **self.given("cells_per_shard")}
        return {"counts": self.need(merge_columns=merge)}

    def labels(self, counts: pb.Done, cells: pb.Done) -> dict[str, pb.Done]:
        model = self.given("annotator")
        plan = self.need(fit_correction=model | {"counts": counts.outputs, "cells": cells.outputs})
        draw = model | {"counts": counts.outputs, "plan": plan.outputs}
        shards = []
        for i in range(counts.shards):
            images = self.offer(draw_cells=draw | {"shard": i})
            shards.append(images and self.offer(classify_cells=model | {"images": images.outputs}))
        self.plan.totals["classify_cells"] = counts.shards
        join = {"plan": plan.outputs, "shards": self.outputs(shards)}
        return {"plan": plan, "labels": self.need(join_labels=join | model)}

    def sample(self) -> dict[str, pb.Done]:
        made: dict[str, pb.Done] = {}
        # Counts come first: they are quick to read, and the likelier of the two to be refused.
        for branch in (self.counts, self.picture):
            with suppress(_Waiting):
                made |= branch()
        if self.plan.ready:
            raise _Waiting

        def of(*roles: str) -> dict[str, pb.Artifacts]:
            return {role: made[role].outputs for role in roles if role in made}

        assess = self.given("sample", "columns", "metadata", "attributes")
        assess |= self.given("tags", "tag_counts", "assignments")
        made["cells"] = self.need(assess_cells=assess | of("calls", "counts"))
        if self.spec.HasField("annotator"):
            made |= self.labels(made["counts"], made["cells"])
        if "sites" not in made and options_of(self.spec).analysis:
            made["cells"] = self.need(call_doublets=of("counts", "cells", "labels"))
        return made

    def group(self) -> dict[str, pb.Done]:
        merged = self.need(merge_samples=self.given("members", "cells_per_shard"))
        return {"counts": merged, "cells": merged}

    def stages(self) -> pb.StageOutputs:
        """Everything that the results are written from. No review bears on any of it."""
        stored = self.spec.stored
        outputs = dict(stored.outputs)
        if not outputs:
            made = self.group() if self.spec.members else self.sample()
            outputs = {role: done.outputs for role, done in made.items()}
        if stored.released_results:
            upgrade = pb.UpgradeLabels(
                labels=outputs["labels"],
                annotator=self.spec.annotator,
                results=stored.released_results,
            )
            outputs["labels"] = self.need(upgrade_labels=upgrade).outputs
        stages = pb.StageOutputs(outputs=outputs, seconds=stored.seconds)
        for key, done in self.plan.done.items():
            stages.seconds[KINDS[kind_of_key(key)].stage] += done.seconds
        return stages

    def whole(self) -> None:
        stages = self.plan.stages = self.stages()
        self.plan.spec = self.spec
        write = pb.WriteResults(spec=self.spec, seconds=stages.seconds)
        for role, outputs in stages.outputs.items():
            getattr(write, role).CopyFrom(outputs)
        if self.spec.HasField("reviews"):
            subjects = sorted(subjects_of(self.spec).accepted)
            apply = pb.ApplyReviews(cells=write.cells, reviews=self.spec.reviews, subjects=subjects)
            write.cells.CopyFrom(self.need(apply_reviews=apply).outputs)
        self.plan.results = self.need(write_results=write).outputs
        report = pb.WriteReport(inputs=write, results=self.plan.results)
        self.plan.report = self.need(write_report=report).outputs


def plan_run(spec: pb.RunSpec, find_done: FindDone) -> Plan:
    """The run's state, given a way to look up a task's done marker by its key."""
    planner = _Planner(spec, find_done)
    with suppress(_Waiting):
        planner.whole()
    return planner.plan
