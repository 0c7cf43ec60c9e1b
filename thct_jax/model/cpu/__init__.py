"""Faster forms of the model's operations, for XLA's CPU compiler.

They define their own gradients, so they cannot be differentiated in forward mode.
"""

import jax.numpy as jnp
from jax import Array

from thct_jax.model.cpu import convolutions, norm, products
from thct_jax.model.operations import Operations

# Without this, some releases drop the products' barriers before they choose what to fuse.
COMPILER_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}


class CPUOperations(Operations):
    def einsum(self, spec: str, a: Array, b: Array) -> Array:
        return products.einsum(spec, a, b, a.dtype)

    def convolve_plane(self, x: Array, kernel: Array) -> Array:
        return convolutions.by_patches(x, kernel.astype(x.dtype))

    def convolve_frames(self, x: Array, kernel: Array) -> Array:
        return convolutions.rematerialised(convolutions.convolve_frames, x)(x, kernel)

    def compare_tokens(self, both: Array) -> Array:
        queries, keys = jnp.split(both.reshape(*both.shape[:3], -1, both.shape[-1]), 2, axis=3)
        return self.einsum("nuphc,nvphc->nhuv", queries, keys).astype(jnp.float32)

    def attend_and_project(self, maps: Array, x: Array, kernel: Array) -> Array:
        return convolutions.rematerialised(convolutions.attend_and_project, x)(maps, x, kernel)

    def batch_norm(self, x: Array, scale: Array, offset: Array) -> tuple[Array, Array, Array]:
        return norm.batch_norm(x, scale, offset)
