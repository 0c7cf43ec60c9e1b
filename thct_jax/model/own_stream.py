"""A user's Flax module in the place of a stream. docs/extending.md shows one."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from thct_jax.config import imported
from thct_jax.errors import UserError
from thct_jax.model.layers import classify
from thct_jax.model.operations import Operations


class OwnStream(nn.Module):
    """The module maps poses [N, T, M, V, C] to features [N, D], and this adds the classifier."""

    module: str  # As "module:Class".

    @nn.compact
    def __call__(self, x: Array, classes: int, _: Operations, *, train: bool) -> Array:
        module = imported(self.module)
        # A run may come from anyone, so what it names is called only if it is a Flax module.
        if not (isinstance(module, type) and issubclass(module, nn.Module)):
            raise UserError(f"{self.module} cannot be a stream. Name a class of flax.linen.Module.")
        features = module(name="own")(x, train=train)
        if features.shape[:-1] != x.shape[:1]:
            raise UserError(
                f"{self.module} turned poses {x.shape} into {features.shape}. A stream must return "
                "a row of features for each clip."
            )
        return classify(self, features.astype(jnp.float32), classes)
