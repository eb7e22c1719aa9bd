"""Running an ONNX network on a known device."""

from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from sparsepet_clinical.errors import InputError

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


class Session:
    """A network with one input and one output. `device` says where it runs; threads may share it."""

    def __init__(
        self, network: Path | bytes, device: Literal["auto", "cpu", "cuda"] = "cpu", n_threads: int = 1
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = n_threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = n_threads == 1
        providers = [_CPU]
        if device != "cpu" and _CUDA in onnxruntime.get_available_providers():
            onnxruntime.preload_dlls()
            providers.insert(0, _CUDA)
        # Loading from bytes keeps a network from reading weights in files that its manifest does not hash.
        content = network if isinstance(network, bytes) else network.read_bytes()
        self._session = onnxruntime.InferenceSession(content, options, providers)
        self._session.disable_fallback()
        # ONNX Runtime offers CUDA even when its libraries are missing, and then takes the CPU without an error.
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" and self.device != "cuda":
            raise InputError(
                f"CUDA was asked for, but ONNX Runtime {onnxruntime.__version__} cannot use it. "
                "Install onnxruntime-gpu with its CUDA and cuDNN libraries, or set device=cpu."
            )
        (first,) = self._session.get_inputs()
        self._input_name: str = first.name
        self.n_channels: int = first.shape[1]

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._session.run(None, {self._input_name: values})[0]
