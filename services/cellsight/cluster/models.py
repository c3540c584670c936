"""Bundles in the bucket, as immutable versions, and their networks in Triton's repository."""

import re
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import Message

from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.adapters.triton import SIGNATURES, model_name, most_rows
from cellsight.cluster.inputs import MODELS, objects_at
from cellsight.core.errors import InputError, NotFoundError, reading
from cellsight.models.annotator.bundle import AnnotatorManifest, open_annotator
from cellsight.models.detector.bundle import open_detector
from cellsight.models.format import MANIFEST, Bundle, Manifest, read_manifest
from cellsight.v1.gateway_pb2 import Model
from cellsight.v1.tasks_pb2 import Source

# The owner of the built-in models, which no lab can be named.
EVERYONE = "built_in"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


def require_model_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            name[:100],
            "is no model name",
            "Use up to 63 letters, digits, dots, hyphens and underscores",
        )


def _reaches_outside(message: Message) -> bool:
    if isinstance(message, onnx.TensorProto):
        return bool(message.external_data) or message.data_location == onnx.TensorProto.EXTERNAL
    # Operators of other domains can load files and libraries by their attributes.
    if isinstance(message, onnx.NodeProto) and message.domain not in ("", "ai.onnx"):
        return True
    nested = (value for field, value in message.ListFields() if field.message_type)
    return any(
        _reaches_outside(item) for v in nested for item in ([v] if isinstance(v, Message) else v)
    )


def triton_config(bundle: Bundle[Any], network: str) -> bytes:
    """This also checks that a network is self-contained and has its kind's inputs and outputs."""
    with reading(network, "an ONNX network"):
        model = onnx.load_model_from_string((bundle.folder / network).read_bytes())
    if _reaches_outside(model):
        raise InputError(
            network, "refers to external data or operators", "Export it as one standard ONNX file"
        )
    graph = model.graph
    input_name = bundle.manifest.network_input
    input_type, output_names = SIGNATURES[input_name]
    found_inputs = [tensor.name for tensor in graph.input]
    found_outputs = [tensor.name for tensor in graph.output]
    if found_inputs != [input_name] or found_outputs != output_names:
        raise InputError(
            network,
            f"doesn't map {input_name} to {' and '.join(output_names)}",
            "See docs/formats.md",
        )

    # NVIDIA's backend refuses to batch a network whose first dimension is fixed, even by one row.
    batched = most_rows(bundle.manifest) > 1

    def declared(tensor: Any, data_type: str) -> str:
        row_shape = [side.dim_value or -1 for side in tensor.type.tensor_type.shape.dim[1:]]
        dims = row_shape if batched else [1, *row_shape]
        return f'{{ name: "{tensor.name}" data_type: {data_type} dims: {dims} }}'

    inputs = ", ".join(declared(tensor, f"TYPE_{input_type}") for tensor in graph.input)
    outputs = ", ".join(declared(tensor, "TYPE_FP32") for tensor in graph.output)
    lines = [
        'backend: "onnxruntime"',
        f"max_batch_size: {most_rows(bundle.manifest) if batched else 0}",
        f"input [{inputs}]",
        f"output [{outputs}]",
        # With no `kind` of instance, Triton takes the GPU where there is one.
        "instance_group [{ count: 1 }]",
    ]
    if batched:
        lines.append("dynamic_batching { max_queue_delay_microseconds: 1000 }")
    return "".join(f"{line}\n" for line in lines).encode()


class Registry:
    """``models/<owner>/bundles/<digest>/`` holds the files, and ``names/<name>/<version>`` says which."""

    def __init__(self, store: S3Store, repository: S3Store) -> None:
        self._store, self._repository = store, repository

    def versions(self, owner: str, name: str = "") -> list[Model]:
        keys = self._store.keys(f"{MODELS}/{owner}/names/{name}".removesuffix("/"))
        return [Model.FromString(self._store.read(key) or b"") for key in keys]

    def push(self, owner: str, name: str, folder: Path) -> Model:
        """The name gets its version last, so a bundle is there whole or not at all."""
        require_model_name(name)
        is_annotator = read_manifest(folder).get("kind") == "annotator"
        bundle: Bundle[Any] = (
            open_annotator(folder).bundle if is_annotator else open_detector(folder)
        )
        manifest = bundle.manifest
        configs = {network: triton_config(bundle, network) for network in manifest.networks}
        known = self.versions(owner, name)
        is_new = not any(version.digest == bundle.digest for version in known)
        for network, config in configs.items():
            served = model_name(owner, bundle.digest, manifest, network)
            if is_new:
                self._repository.upload(f"{served}/1/model.onnx", folder / network)
            # Each push writes this, so that pushing again renews a model's configuration.
            self._repository.write(f"{served}/config.pbtxt", config)
        if is_new:
            for file in (*manifest.files, MANIFEST):
                # Written once, since runs pin these objects' versions.
                key = f"{MODELS}/{owner}/bundles/{bundle.digest}/{file}"
                if not objects_at(self._store, key, 1):
                    self._store.upload(key, folder / file)
        while not known or known[-1].digest != bundle.digest:
            model = Model(
                name=name,
                version=len(known) + 1,
                kind=manifest.kind,
                digest=bundle.digest,
                built_in=owner == EVERYONE,
            )
            self._store.create(
                f"{MODELS}/{owner}/names/{name}/{model.version:06d}", model.SerializeToString()
            )
            known = self.versions(owner, name)
        return known[-1]

    def pin(
        self, lab: str, reference: str | Path, schema: type[Manifest]
    ) -> tuple[Source, Manifest]:
        """``NAME`` or ``NAME@VERSION`` means the lab's own model of that name, or else the built-in one."""
        name, _, version = str(reference).partition("@")
        require_model_name(name)
        known = self.versions(lab, name) or self.versions(EVERYONE, name)
        chosen = [model for model in known if version in ("", str(model.version))]
        kind = "annotator" if schema is AnnotatorManifest else "detector"
        if not chosen or chosen[-1].kind != kind:
            raise NotFoundError(
                str(reference), f"is no {kind} of this lab", "See `cellsight models list --remote`"
            )
        location = (
            f"{MODELS}/{EVERYONE if chosen[-1].built_in else lab}/bundles/{chosen[-1].digest}"
        )
        files = objects_at(self._store, location, 1000)
        manifest = schema.model_validate_json(self._store.read(f"{location}/{MANIFEST}") or b"")
        return Source(
            name=f"{name}@{chosen[-1].version}",
            location=location,
            digest=chosen[-1].digest,
            files=files,
        ), manifest
