"""Gives the first release's runs today's spec and a manifest.

That release stored no manifest, so its planner is kept here to derive its tasks' keys again.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from cellsight.core.digests import digest_of
from cellsight.migrations.v1.released_pb2 import Released
from cellsight.runs.kinds import KINDS, clear_incidental, kind_of_key
from cellsight.runs.manifest import FORMAT_VERSION, DetectorCard
from cellsight.runs.options import RunOptions
from cellsight.runs.planner import FindDone, inputs_of
from cellsight.runs.task_options import stored_options
from cellsight.v1 import tasks_pb2 as pb

# Where its cluster kept an upload, under the digest that the file has on a laptop.
_UPLOAD = re.compile(r"uploads/[^/]+/(?P<digest>[0-9a-f]{64})/[^/]+")


def _set_fields(message: Any, *names: str) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields() if field.name in names}


def _options(old: Released.RunSpec) -> RunOptions:
    given = {
        **_set_fields(old, "threshold", "batch_correction", "batch_key", "unknown_quota", "umis"),
        **_set_fields(old.qc, "min_genes", "max_genes", "max_mito"),
        **_set_fields(old.analysis, "compare", "trajectory_root"),
        **_set_fields(old.counts, "layer", "genes_in"),
        "analysis": old.analysis.enabled,
    }
    if old.HasField("picture"):
        given["grid"] = (old.picture.rows, old.picture.columns)
        given["margins"] = tuple(old.picture.margins) or None
    return RunOptions.model_validate(given)


def upgraded_spec(old: Released.RunSpec) -> pb.RunSpec:
    # The fields that both have kept their numbers.
    spec = pb.RunSpec.FromString(old.SerializeToString())
    spec.DiscardUnknownFields()
    spec.options = stored_options(_options(old))
    if spec.HasField("detector"):
        spec.detector_card = DetectorCard(name=spec.detector.name).model_dump_json()
    for source in inputs_of(spec).values():
        upload = _UPLOAD.fullmatch(source.location)
        if upload:
            source.subject = upload["digest"]
    return spec


class ReleasedPlan:
    """Finds the tasks that a run of the first release did. It raises LookupError where one is lost."""

    def __init__(self, spec: Released.RunSpec, find_done: FindDone) -> None:
        self._spec = spec
        self._find_done = find_done
        self._done: dict[str, pb.Done] = {}
        self._stages = self._group() if spec.members else self._sample()

    def _need(self, kind: str, **fields: Any) -> pb.Done:
        task = Released.Task()
        getattr(task, kind).CopyFrom(type(getattr(task, kind))(**fields))
        clear_incidental(task)
        digest = digest_of(self._spec.code, task.SerializeToString(deterministic=True))
        key = f"{kind}-{digest[:24]}"
        done = self._find_done(key)
        if done is None:
            raise LookupError(key)
        self._done[key] = done
        return done

    def _given(self, *names: str) -> dict[str, Any]:
        return _set_fields(self._spec, *names)

    def _picture(self) -> dict[str, pb.Done]:
        sites = self._need("ingest_picture", **self._given("picture", "crops_per_shard"))
        detections = [
            _of(self._need("detect_cells", sites=_of(sites), shard=i, **self._given("detector")))
            for i in range(sites.shards)
        ]
        threshold = self._spec.threshold
        calls = self._need(
            "call_sites", sites=_of(sites), detections=detections, threshold=threshold
        )
        return {"sites": sites, "calls": calls}

    def _reads(self) -> pb.Done:
        plan = self._need("plan_reads", **self._given("reads", "columns"))
        columns = [
            _of(self._need("quantify_column", plan=_of(plan), shard=i, **self._given("reads")))
            for i in range(plan.shards)
        ]
        return self._need("merge_columns", columns=columns, **self._given("cells_per_shard"))

    def _labels(self, counts: pb.Done, cells: pb.Done) -> dict[str, pb.Done]:
        model = self._given("annotator")
        fit = self._given("annotator", "batch_correction", "batch_key")
        plan = self._need("fit_correction", counts=_of(counts), cells=_of(cells), **fit)
        shards = []
        for i in range(counts.shards):
            images = self._need("draw_cells", counts=_of(counts), plan=_of(plan), shard=i, **model)
            shards.append(_of(self._need("classify_cells", images=_of(images), **model)))
        join = self._given("annotator", "unknown_quota")
        labels = self._need("join_labels", plan=_of(plan), shards=shards, **join)
        return {"plan": plan, "labels": labels}

    def _assess(self, made: Mapping[str, pb.Done], **reviewed: Any) -> pb.Done:
        inputs = {role: _of(made[role]) for role in ("calls", "counts") if role in made}
        given = self._given(
            "sample", "columns", "metadata", "qc", "analysis", "batch_key", "attributes", "umis"
        )
        return self._need("assess_cells", **inputs, **given, **reviewed)

    def _sample(self) -> dict[str, pb.Done]:
        spec = self._spec
        made = self._picture() if spec.HasField("picture") else {}
        if spec.HasField("counts"):
            made["counts"] = self._need("ingest_counts", **self._given("counts", "cells_per_shard"))
        elif spec.HasField("reads"):
            made["counts"] = self._reads()
        made["cells"] = self._assess(made)
        if spec.HasField("annotator"):
            made |= self._labels(made["counts"], made["cells"])
        return made

    def _group(self) -> dict[str, pb.Done]:
        merged = self._need("merge_samples", **self._given("members", "cells_per_shard"))
        return {"counts": merged, "cells": merged}

    def result_locations(self) -> list[str]:
        """Where a bucket has the results. A file of the later location replaces one of the earlier."""
        spec = self._spec
        made = dict(self._stages)
        if spec.HasField("reviews"):
            subject = (
                spec.picture.image.digest or spec.counts.matrix.digest or spec.reads.fastq.digest
            )
            made["cells"] = self._assess(made, reviews=spec.reviews, subject=subject)
        write = {"spec": spec} | {role: _of(done) for role, done in made.items()}
        results = self._need("write_results", **write)
        report = self._need("write_report", inputs=write, results=_of(results))
        return [results.outputs.location, report.outputs.location]

    def manifest(self, results: Mapping[str, str], run_json: bytes | None) -> pb.RunManifest:
        """``results`` gives each result file's key."""
        manifest = pb.RunManifest(
            format_version=FORMAT_VERSION,
            spec=upgraded_spec(self._spec),
            results=results,
            tasks=list(self._done),
        )
        for role, done in self._stages.items():
            getattr(manifest.stages.outputs, role).CopyFrom(done.outputs)
        for key, done in self._done.items():
            # Of its kinds of task, only the merging of samples has gone.
            kind = KINDS.get(kind_of_key(key), KINDS["merge_counts"])
            manifest.stages.seconds[kind.stage] += done.seconds
        manifest.stages.results.update(results)
        if run_json and "sites" in self._stages:
            detector = DetectorCard.model_validate(json.loads(run_json)["models"]["detector"])
            manifest.spec.detector_card = detector.model_dump_json()
        return manifest


def _of(done: pb.Done) -> Released.Artifacts:
    return Released.Artifacts(key=done.outputs.key)
