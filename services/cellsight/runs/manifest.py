"""A run's manifest, which says where each of its results and stage outputs is."""

from collections.abc import Mapping

from google.protobuf import json_format
from pydantic import BaseModel

from cellsight.runs.planner import Plan
from cellsight.v1.tasks_pb2 import RunManifest, RunSpec, Source

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


class DetectorCard(BaseModel):
    """What a run keeps of its detector, so that neither its report nor a review opens the model."""

    name: str
    preset: str = ""
    description: str = ""


def manifest_of(plan: Plan, results: Mapping[str, str]) -> RunManifest:
    """For a run whose results are written. ``results`` gives each file's key."""
    manifest = RunManifest(
        format_version=FORMAT_VERSION,
        spec=plan.spec,
        stages=plan.stages,
        results=results,
        tasks=list(plan.done),
    )
    manifest.spec.ClearField("stored")
    return manifest


def dump_manifest(manifest: RunManifest) -> bytes:
    return json_format.MessageToJson(manifest, preserving_proto_field_name=True).encode()


def stored_spec(manifest: RunManifest) -> RunSpec:
    """The spec that starts from a finished run's stage outputs, and so opens no input and no model."""
    spec = RunSpec()
    spec.CopyFrom(manifest.spec)
    spec.stored.CopyFrom(manifest.stages)
    return spec


def review_spec(manifest: RunManifest, reviews: Source) -> RunSpec:
    """The spec that writes a finished run's results again, with these reviews."""
    spec = stored_spec(manifest)
    spec.reviews.CopyFrom(reviews)
    return spec
