"""How much arithmetic a model costs."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from thct_jax.model.building import Network


@functools.partial(jax.jit, static_argnums=(0, 1))
def initialise(model: Network, input_shape: tuple[int, ...], seed: Array) -> dict[str, Any]:
    """Draws the variables. That runs the model on one clip, so its trace serves the count too."""
    return dict(model.init(jax.random.key(seed), jnp.zeros((1, *input_shape))))


def forward_flops(model: Network, input_shape: tuple[int, ...]) -> int:
    """Twice the multiply-adds of one clip, with every convolution counted in its direct form."""
    seed = jax.ShapeDtypeStruct((), jnp.int32)
    return _count(initialise.trace(model, input_shape, seed).jaxpr.jaxpr)


def _count(jaxpr: Any) -> int:
    total = sum(map(_count, core.subjaxprs(jaxpr)))
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        elif equation.primitive.name == "conv_general_dilated":
            depth = math.prod(equation.invars[1].aval.shape[:-1])
        else:
            continue
        total += 2 * depth * equation.outvars[0].aval.size
    return total
