"""What a way of filling in missing lines hands to OSEM."""

import torch
from torch import Tensor

from sparsepet_clinical import api

Terms = tuple[Tensor, Tensor, Tensor | None]
"""Prompts, factors and additive term."""


def full_ring_tensors(scan: api.SparseScan, device: torch.device) -> tuple[Tensor, Tensor | None]:
    """The full ring's factors and additive term."""
    factors, additive = scan.full_ring_terms()
    background = None if additive is None else torch.as_tensor(additive, device=device)
    return torch.as_tensor(factors, device=device), background
