"""Pins a run's inputs and models, which turns its options into a spec."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cellsight.core.errors import InputError, examples
from cellsight.core.settings import Settings
from cellsight.models.annotator.manifest import AnnotatorManifest
from cellsight.models.detector.bundle import DetectorManifest
from cellsight.models.finding import open_model
from cellsight.models.format import Manifest
from cellsight.runs.options import DEFAULT_ANNOTATOR, NO_ANNOTATOR, RunOptions
from cellsight.runs.sources import pin
from cellsight.runs.task_options import stored_options
from cellsight.v1 import tasks_pb2 as pb

# A shard's gene images are held in memory together, which bounds the shards of a large image.
_SHARD_PIXELS = 64_000_000
_ENDINGS = re.compile(
    r"(?<=.)\.(h5ad|h5|hdf5|loom|zarr|mtx|csv|tsv|txt|tab|png|jpe?g|tiff?)(\.gz)?$", re.IGNORECASE
)

PinModel = Callable[[str | Path, type[Manifest]], tuple[pb.Source, Any]]


def pin_local_model(name: str | Path, schema: type[Manifest]) -> tuple[pb.Source, Manifest]:
    bundle = open_model(name, schema)
    source = pin(bundle.folder)
    source.name, source.digest = bundle.manifest.name, bundle.digest
    return source, bundle.manifest


def base_spec(options: RunOptions, settings: Settings) -> pb.RunSpec:
    """All of a spec but its inputs and models."""
    return pb.RunSpec(
        sample=options.sample,
        cells_per_shard=settings.cells_per_shard,
        crops_per_shard=settings.crops_per_shard,
        options=stored_options(options),
    )


def _require_root(root: str, types: list[str] | None) -> None:
    """``types`` are the annotator's, and None in a run without one."""
    if root.isdecimal():
        return
    if types is None:
        cause = "is a type, which needs an annotator"
        raise InputError(f"--trajectory-root {root}", cause, "Give one, or a cluster's number")
    if root not in types:
        remedy = f"Choose from {examples(types, 40)}"
        raise InputError(f"--trajectory-root {root}", "is not a type of the annotator", remedy)


def make_spec(
    options: RunOptions,
    settings: Settings,
    attributes: Mapping[str, str] | None = None,
    pin_file: Callable[[Path], pb.Source] = pin,
    pin_model: PinModel = pin_local_model,
) -> pb.RunSpec:
    spec = base_spec(options, settings)
    spec.attributes.update(attributes or {})
    for path, source in (
        (options.counts, spec.counts.matrix),
        (options.fastq, spec.reads.fastq),
        (options.image, spec.picture.image),
        (options.template, spec.picture.template),
        (options.index, spec.reads.index),
        (options.tx2gene, spec.reads.tx2gene),
        (options.columns, spec.columns),
        (options.metadata, spec.metadata),
        (options.tags, spec.tags),
        (options.tag_counts, spec.tag_counts),
        (options.assignments, spec.assignments),
    ):
        if path is not None:
            source.CopyFrom(pin_file(Path(path)))
            spec.sample = spec.sample or _ENDINGS.sub("", source.name)
    if options.image:
        source, manifest = pin_model(options.detector, DetectorManifest)
        spec.detector.CopyFrom(source)
        spec.detector_card = manifest.model_dump_json(include={"name", "preset", "description"})
        threshold = options.threshold or manifest.threshold
        spec.options = stored_options(options.model_copy(update={"threshold": threshold}))
    types = None
    if (options.counts or options.fastq) and options.annotator != NO_ANNOTATOR:
        source, manifest = pin_model(options.annotator or DEFAULT_ANNOTATOR, AnnotatorManifest)
        # To name a tissue is to ask for types.
        spec.annotator_is_default = not (options.annotator or options.tissue)
        spec.annotator.CopyFrom(source)
        types = [*manifest.classes, *manifest.broader_types]
        if manifest.side:
            spec.cells_per_shard = min(spec.cells_per_shard, _SHARD_PIXELS // manifest.side**2)
    if options.trajectory_root:
        _require_root(options.trajectory_root, types)
    return spec
