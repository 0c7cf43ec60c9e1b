"""The compiled forward pass of fixed weights."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from thct_jax.model.network import THCTNet
from thct_jax.model.products import COMPILER_OPTIONS


def compile_logits(model: THCTNet, variables: dict[str, Any]) -> Callable[[Any], Array]:
    """[N, T, M, V, C] to the fused logits."""
    variables = jax.device_put(variables)
    apply = jax.jit(
        functools.partial(model.apply, method="fused"),
        compiler_options=COMPILER_OPTIONS,
    )
    return lambda poses: apply(variables, poses)
