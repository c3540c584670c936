"""Turns a trained network into the files of a bundle."""

import logging
import warnings

import safetensors.torch
import torch
from torch import Tensor, nn


def to_onnx(network: nn.Module, example: Tensor, input_name: str, outputs: list[str]) -> bytes:
    """The network with a free batch size. ``example`` needs at least two rows."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network.cpu().eval(),
            (example,),
            input_names=[input_name],
            output_names=outputs,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=18,
            external_data=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter records stack traces, which hold the trainer's file paths.
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    return bytes(model.SerializeToString())


def to_safetensors(network: nn.Module) -> bytes:
    return safetensors.torch.save(
        {k: v.cpu().contiguous() for k, v in network.state_dict().items()}
    )
