"""Exporting a torch network as one checked ONNX file."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.models.session import Session

TOLERANCE = 1e-4


def export_onnx(network: torch.nn.Module, examples: Sequence[torch.Tensor], path: Path) -> float:
    """Write the network, with every axis but the channels free, if it agrees with torch on all `examples`.

    The first example is traced, so the others should differ from it in shape. Returns the largest difference,
    relative to the largest output.
    """
    network = network.eval()
    free_axes = {axis: torch.export.Dim.DYNAMIC for axis in range(examples[0].ndim) if axis != 1}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(network, (examples[0],), dynamic_shapes=(free_axes,), dynamo=True, verbose=False)
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    # The exporter notes source paths and stack traces on each part.
    parts: list[Any] = [proto, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    content = proto.SerializeToString()

    session, differences = Session(content), []
    for example in examples:
        with torch.no_grad():
            expected = network(example).numpy()
        differences.append(np.abs(session(example.numpy()) - expected).max() / max(np.abs(expected).max(), 1e-12))
    worst = float(np.max(differences))
    if not worst <= TOLERANCE:
        raise InputError(f"The export differs from torch by {worst:.2g}, past {TOLERANCE:g}, so it was not written.")
    path.write_bytes(content)
    return worst
