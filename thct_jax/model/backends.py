"""The one place that chooses how the model is compiled for a kind of device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.sharding import NamedSharding

from thct_jax.model import cpu
from thct_jax.model.building import Network
from thct_jax.model.network import apply_with_embedding

ANY_PLATFORM = "any"  # Plain operations and no compiler options, as an exported file needs.


def fastest_form(model: Network, platform: str) -> Network:
    """The same model, on the operations that are fastest on "cpu", "gpu" or "tpu"."""
    return model.clone(operations=cpu.CPUOperations) if platform == "cpu" else model


def jit_for(platform: str, function: Callable, **options: Any) -> Any:
    """`jax.jit`, with the compiler options that `fastest_form` needs."""
    compiler_options = cpu.COMPILER_OPTIONS if platform == "cpu" else None
    return jax.jit(function, compiler_options=compiler_options, **options)


@functools.cache
def compile_forward(model: Network, platform: str, sharding: NamedSharding | None = None) -> Any:
    """The forward pass of evaluation, prediction and export, from variables and poses.

    It returns what `apply_with_embedding` does, placed by `sharding`.
    """

    def _forward(variables: dict[str, Any], poses: Array) -> dict[str, Array]:
        return apply_with_embedding(fastest_form(model, platform), variables, poses)

    return jit_for(platform, _forward, out_shardings=sharding)
