"""Turns a CellTypist pickle into a bundle."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from cellsight.core import ontology
from cellsight.core.arrays import Floats
from cellsight.core.digests import file_digest
from cellsight.core.errors import InputError, examples
from cellsight.core.genes import MIXED, UNKNOWN, gene_table, species_of
from cellsight.models.annotator.celltypist.bundle import NETWORK, CellTypistManifest, LinearModel
from cellsight.models.annotator.celltypist.pickles import read_pickle
from cellsight.models.format import require_unused, write_bundle

_N_MARKERS = 20
# Old enough for every ONNX Runtime and Triton that cellsight supports.
_OPSET = 17
_IR_VERSION = 8
# A batch of a typical model's input then fits in the processor's cache.
_BATCH_SIZE = 128


def _network(coefficients: Floats) -> bytes:
    n_classes, n_genes = coefficients.shape
    graph = helper.make_graph(
        nodes=[helper.make_node("MatMul", ["expression", "coefficients"], ["logits"])],
        name="celltypist",
        inputs=[helper.make_tensor_value_info("expression", TensorProto.FLOAT, ["n", n_genes])],
        outputs=[helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", n_classes])],
        initializer=[numpy_helper.from_array(coefficients.T.astype(np.float32), "coefficients")],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    network = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(network.SerializeToString())


def _markers(model: LinearModel, classes: list[str]) -> dict[str, list[str]]:
    """The genes with the largest weights, which is how CellTypist's authors list them too."""
    markers = {}
    for name, weights in zip(classes, model.coefficients, strict=True):
        largest = np.argsort(-weights, kind="stable")[:_N_MARKERS]
        markers[name] = [model.genes[gene] for gene in largest if weights[gene] > 0]
    return markers


def _description(described: Mapping[str, str]) -> str:
    details = described.get("details", "").rstrip(".")
    credits = ", ".join(described[key] for key in ("version", "source") if described.get(key))
    sentence = f"A CellTypist model: {details}" if details else "A CellTypist model"
    return f"{sentence} ({credits})." if credits else f"{sentence}."


def _ontology_ids(classes: list[str], given: Mapping[str, str]) -> dict[str, str]:
    if given and given.keys().isdisjoint(classes):
        raise InputError(
            "--ontology-file",
            f"names none of the model's types: it has {examples(given)}, "
            f"and the model has {examples(classes, 10)}",
            "Spell the labels as the model does, or leave the option out",
        )
    ids = {name: given.get(name) or ontology.id_of(name) for name in classes}
    return {name: ontology_id for name, ontology_id in ids.items() if ontology_id}


def convert(
    path: Path, out: Path, ontology_ids: Mapping[str, str] | None = None
) -> CellTypistManifest:
    """Write the bundle. A type that ``ontology_ids`` lacks gets the id whose name it has, if any."""
    require_unused(out)
    pickled = read_pickle(path)
    model = pickled.model
    species = species_of(gene_table(model.genes))
    manifest = CellTypistManifest(
        name=path.stem,
        description=_description(pickled.description),
        preset="celltypist",
        seed=0,
        classes=pickled.classes,
        networks=[NETWORK],
        batch_size=_BATCH_SIZE,
        training_data=[{**pickled.description, "name": path.name, "sha256": file_digest(path)}],
        species=UNKNOWN if species == MIXED else species,
        ontology_ids=_ontology_ids(pickled.classes, ontology_ids or {}),
        markers=_markers(model, pickled.classes),
    )
    write_bundle(out, manifest, model.files() | {NETWORK: _network(model.coefficients)})
    return manifest
