"""Choosing where to compute."""

from typing import Literal

import torch

from sparsepet_clinical.errors import InputError


def choose_device(wanted: Literal["auto", "cpu", "cuda"]) -> torch.device:
    """`auto` takes CUDA where torch can use it. `cuda` never falls back."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError(
            f"CUDA was asked for, but torch {torch.__version__} finds no usable GPU. "
            "Install the NVIDIA driver and a CUDA build of torch, or set device=cpu."
        )
    return torch.device("cuda")
