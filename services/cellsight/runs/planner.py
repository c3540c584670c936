"""Which tasks follow from those that are done. Both modes ask this one pure function."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cellsight.runs.identity import subjects_of
from cellsight.runs.kinds import KINDS, kind_of, kind_of_key, task_key
from cellsight.runs.task_options import options_for, options_of
from cellsight.v1 import tasks_pb2 as pb

# The version of what the stages store. Raise it when `migrations` must upgrade what they stored before.
OUTPUTS_FORMAT = 1
# The roles of the outputs on which no review bears.
BEFORE_REVIEWS = ("sites", "calls", "counts", "cells", "plan", "labels", "doublets")

FindDone = Callable[[str], pb.Done | None]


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
    }
    return {role: source for role, source in inputs.items() if source.digest}


def _only(outputs: pb.RunOutputs, *roles: str) -> pb.RunOutputs:
    """Some roles' outputs, so that a task's key covers no more than the task reads."""
    return pb.RunOutputs(**{r.name: made for r, made in outputs.ListFields() if r.name in roles})


@dataclass
class Plan:
    """A run's tasks as far as they are known: those that can start, and those that are done."""

    ready: list[pb.Task] = field(default_factory=list)
    done: dict[str, pb.Done] = field(default_factory=dict)
    # The done tasks whose outputs no other task will read again.
    spent: set[str] = field(default_factory=set)
    # Those whose outputs only another `--unknown-quota` would read, and no download or review.
    dispensable: set[str] = field(default_factory=set)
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
    def __init__(self, spec: pb.RunSpec, find_done: FindDone, plan: Plan) -> None:
        self.spec = pb.RunSpec()
        self.spec.CopyFrom(spec)
        self.plan = plan
        self._find_done = find_done

    def task(self, **kind: Any) -> pb.Task:
        task = pb.Task(**kind)
        task.options = options_for(kind_of(task), self.spec)
        task.key = task_key(task)
        return task

    def offer(self, **kind: Any) -> pb.Done | None:
        """The task's marker if it is done. If not, the task is ready."""
        task = self.task(**kind)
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

    def promised(self, **kind: Any) -> pb.Artifacts:
        """What a task will leave, as far as the key of a later task depends on it."""
        return pb.Artifacts(key=self.task(**kind).key)

    def pass_over(self, outputs: pb.Artifacts, into: set[str]) -> None:
        """Count a task as done, since the one that reads its outputs is."""
        self.plan.totals[kind_of_key(outputs.key)] += 1
        self.plan.done[outputs.key] = self._find_done(outputs.key) or pb.Done(outputs=outputs)
        into.add(outputs.key)

    def classified(self, draw: dict[str, Any]) -> pb.Done | None:
        """One shard's evidence. Once that is there, its gene images needn't be."""
        model = self.given("annotator")
        images = self.promised(draw_cells=draw)
        if self._find_done(self.promised(classify_cells=model | {"images": images}).key):
            self.pass_over(images, self.plan.spent)
        elif drawn := self.offer(draw_cells=draw):
            images = drawn.outputs
        else:
            return None
        return self.offer(classify_cells=model | {"images": images})

    def joined(self, plan: pb.Artifacts, draws: list[dict[str, Any]]) -> pb.Done:
        """All shards' labels. Once those are there, the shards' evidence needn't be."""
        model = self.given("annotator")
        images = [self.promised(draw_cells=draw) for draw in draws]
        evidence = [self.promised(classify_cells=model | {"images": own}) for own in images]
        join = model | {"plan": plan}
        if self._find_done(self.promised(join_labels=join | {"shards": evidence}).key):
            for own_images, own_evidence in zip(images, evidence, strict=True):
                self.pass_over(own_images, self.plan.spent)
                self.pass_over(own_evidence, self.plan.dispensable)
        else:
            shards = [self.classified(draw) for draw in draws]
            self.plan.totals["classify_cells"] = len(draws)
            evidence = self.outputs(shards)
        return self.need(join_labels=join | {"shards": evidence})

    def labels(self, counts: pb.Done, cells: pb.Done) -> dict[str, pb.Done]:
        fit = self.given("annotator", "annotator_is_default")
        plan = self.need(fit_correction=fit | {"counts": counts.outputs, "cells": cells.outputs})
        if not plan.shards:
            return {"plan": plan}
        draw = self.given("annotator") | {"counts": counts.outputs, "plan": plan.outputs}
        draws = [draw | {"shard": i} for i in range(counts.shards)]
        return {"plan": plan, "labels": self.joined(plan.outputs, draws)}

    def sample(self) -> pb.RunOutputs:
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
        options = options_of(self.spec)
        if options.compare:
            self.need(check_design=of("cells"))
        if self.spec.HasField("annotator"):
            made |= self.labels(made["counts"], made["cells"])
        if "sites" not in made and options.analysis:
            made["doublets"] = self.need(score_doublets=of("counts", "cells", "labels"))
        return pb.RunOutputs(**of(*made))

    def stored(self) -> pb.RunOutputs:
        """What a finished run's stages left, in today's forms."""
        stored = self.spec.stored
        outputs = pb.RunOutputs()
        outputs.CopyFrom(stored.outputs)
        if stored.format_version == OUTPUTS_FORMAT:
            return outputs
        upgrade = {"inputs": stored.outputs, "files": stored.results, **self.given("annotator")}
        done = self.need(upgrade_outputs=upgrade)
        for file in done.checksums:
            role, _, name = file.partition(".")
            if role in outputs.DESCRIPTOR.fields_by_name:
                getattr(outputs, role).files[name] = f"{done.outputs.location}/{file}"
        return outputs

    def finish(self, outputs: pb.RunOutputs) -> None:
        """Add the final rows to ``outputs``."""
        inputs = _only(outputs, "counts", "cells", "plan", "labels", "doublets")
        finish = pb.FinishCells(inputs=inputs, **self.given("reviews"))
        if finish.HasField("reviews"):
            subjects = subjects_of(self.spec)
            finish.subjects.extend(sorted(subjects.accepted))
            finish.sites_subject = subjects.sites
        outputs.rows.CopyFrom(self.need(finish_cells=finish).outputs)

    def as_member(self) -> pb.NamedOutputs:
        outputs = self.stored()
        if not outputs.HasField("rows"):
            self.finish(outputs)
        outputs.ClearField("map")
        outputs.ClearField("comparison")
        return pb.NamedOutputs(name=self.spec.sample, outputs=outputs)

    def study(self) -> pb.RunOutputs:
        members = []
        for member in self.spec.members:
            with suppress(_Waiting):
                members.append(_Planner(member.spec, self._find_done, self.plan).as_member())
        if self.plan.ready:
            raise _Waiting
        of_counts = [
            pb.NamedOutputs(name=m.name, outputs=_only(m.outputs, "counts")) for m in members
        ]
        counts, cells = self.outputs(
            [
                self.offer(merge_counts={"members": of_counts}),
                self.offer(merge_cells={"members": members}),
            ]
        )
        if options_of(self.spec).compare:
            self.need(check_design={"cells": cells})
        return pb.RunOutputs(counts=counts, cells=cells, labels=cells)

    def seconds(self) -> dict[str, float]:
        """The time that the done tasks took, by stage."""
        seconds = defaultdict(float, self.spec.stored.seconds)
        for key, done in self.plan.done.items():
            seconds[KINDS[kind_of_key(key)].stage] += done.seconds
        return seconds

    def before_reviews(self) -> pb.RunOutputs:
        if self.spec.HasField("stored"):
            return _only(self.stored(), *BEFORE_REVIEWS)
        return self.study() if self.spec.members else self.sample()

    def cells_to_write(self, outputs: pb.RunOutputs) -> pb.WriteResults:
        """No option of the comparison reaches this task, so another one writes no counts again."""
        write = pb.WriteResults(spec=self.spec, inputs=outputs, seconds=self.seconds())
        write.spec.options = options_for("write_results", self.spec)
        # A review writes what a whole run with its decisions would.
        write.spec.ClearField("stored")
        return write

    def labels_first(self, outputs: pb.RunOutputs, mapping: pb.MapCells) -> None:
        """Write the labels before the slow map, unless the user has them from an earlier run."""
        if self.spec.HasField("stored") or self.spec.members:
            return
        write = self.cells_to_write(outputs)
        mapped = pb.RunOutputs(map=self.promised(map_cells=mapping))
        mapped.MergeFrom(outputs)
        if self._find_done(self.promised(write_results=self.cells_to_write(mapped)).key):
            self.pass_over(self.promised(write_results=write), self.plan.spent)
        else:
            self.plan.results = self.need(write_results=write).outputs

    def analyse(self, outputs: pb.RunOutputs) -> None:
        """Add the map and the comparison to ``outputs``. The cells are written meanwhile."""
        roles = "counts", "cells", "labels", "rows", "map"
        mapping = pb.MapCells(inputs=_only(outputs, *roles))
        self.labels_first(outputs, mapping)
        outputs.map.CopyFrom(self.need(map_cells=mapping).outputs)
        written = self.offer(write_results=self.cells_to_write(outputs))
        compared = self.offer(compare_cells={"inputs": _only(outputs, *roles)})
        self.plan.results, comparison = self.outputs([written, compared])
        outputs.comparison.CopyFrom(comparison)

    def whole(self) -> None:
        outputs = self.before_reviews()
        stages = pb.StageOutputs(format_version=OUTPUTS_FORMAT, seconds=self.seconds())
        self.finish(outputs)
        stages.outputs.CopyFrom(outputs)
        self.plan.spec, self.plan.stages = self.spec, stages
        if outputs.HasField("counts") and options_of(self.spec).analysis:
            self.analyse(stages.outputs)
        else:
            self.plan.results = self.need(write_results=self.cells_to_write(outputs)).outputs
        write = pb.WriteResults(spec=self.spec, inputs=stages.outputs, seconds=self.seconds())
        report = pb.WriteReport(run=write, results=self.plan.results)
        self.plan.report = self.need(write_report=report).outputs


def plan_run(spec: pb.RunSpec, find_done: FindDone) -> Plan:
    """The run's state, given a way to look up a task's done marker by its key."""
    plan = Plan()
    with suppress(_Waiting):
        _Planner(spec, find_done, plan).whole()
    return plan
