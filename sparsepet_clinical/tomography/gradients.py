"""Gradients of a linear map, from its adjoint."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

Map = Callable[[Tensor], Tensor]


def needs_gradient(values: Tensor) -> bool:
    return (values.requires_grad and torch.is_grad_enabled()) or unpack_dual(values).tangent is not None


def apply_linear(function: Map, adjoint: Map, values: Tensor) -> Tensor:
    """`function(values)`, differentiable to any order. Nothing is saved for the backward pass."""
    return _Linear.apply(function, adjoint, values) if needs_gradient(values) else function(values.detach())


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(function: Map, adjoint: Map, values: Tensor) -> Tensor:
        # `function` may use threads, in which gradients are still on, and may return a view.
        return function(values.detach()).detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Map, Map, Tensor], output: Tensor) -> None:
        ctx.function, ctx.adjoint, _ = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, _Linear.apply(ctx.adjoint, ctx.function, gradient)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _Linear.apply(ctx.function, ctx.adjoint, tangents[-1])
