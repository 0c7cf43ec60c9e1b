"""JAX's gather and scatter, as plain indices into flattened axes."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from thct_jax.inference.onnx_writer.graph import Shape


class Gather:
    """Takes from the `picked` axes of an operand, flattened, and keeps the others whole."""

    def __init__(self, shape: Shape, numbers: lax.GatherDimensionNumbers, slice_sizes: Shape):
        self._shape, self._numbers, self._sizes = shape, numbers, slice_sizes
        dropped = {*numbers.collapsed_slice_dims, *numbers.operand_batching_dims}
        axes = range(len(shape))
        self._kept = [axis for axis in axes if axis not in dropped]
        self._whole = [axis for axis in self._kept if slice_sizes[axis] == shape[axis]]
        self.picked = [axis for axis in axes if axis not in self._whole]
        self._windows = [axis for axis in self.picked if axis in self._kept]
        # Of the flattened axis. Where the picked axes are neighbours, nothing has to move.
        self.axis = min(self.picked, default=0)

    def operand(self, x: Array) -> Array:
        before, after = self._whole[: self.axis], self._whole[self.axis :]
        groups = [*([axis] for axis in before), self.picked, *([axis] for axis in after)]
        x = x.transpose(*before, *self.picked, *after)
        return x.reshape([math.prod(self._shape[axis] for axis in group) for group in groups])

    def indices(self, starts: Array) -> Array:
        """[*batch, *windows], from the operation's own [*batch, indexed axes]."""
        numbers, batch = self._numbers, starts.shape[:-1]
        shape = *batch, *(self._sizes[axis] for axis in self._windows)
        starts = jnp.clip(starts, 0, self._last_starts()).astype(np.int32)
        starts = starts.reshape(*batch, *[1] * len(self._windows), starts.shape[-1])
        flat = jnp.zeros(shape, np.int32)
        for axis in self.picked:
            flat *= self._shape[axis]
            if axis in numbers.start_index_map:
                flat += lax.index_in_dim(starts, numbers.start_index_map.index(axis), -1, False)
            if axis in numbers.operand_batching_dims:
                own = numbers.start_indices_batching_dims[numbers.operand_batching_dims.index(axis)]
                flat += lax.broadcasted_iota(np.int32, shape, own)
            if axis in self._windows:
                flat += lax.broadcasted_iota(
                    np.int32, shape, len(batch) + self._windows.index(axis)
                )
        return flat

    def result_order(self, rank: int) -> np.ndarray:
        """The transposition from what is taken to the operation's result, of that rank."""
        offsets = self._numbers.offset_dims
        place = dict(zip(self._kept, offsets, strict=True))
        taken = [place[axis] for axis in self._whole]
        batch = [axis for axis in range(rank) if axis not in offsets]
        taken[self.axis : self.axis] = [*batch, *(place[axis] for axis in self._windows)]
        return np.argsort(taken)

    def inside(self, starts: Array) -> Array:
        """Which slices lie wholly inside the operand. It broadcasts against the result."""
        inside = ((starts >= 0) & (starts <= self._last_starts())).all(axis=-1)
        return jnp.expand_dims(inside, self._numbers.offset_dims)

    def _last_starts(self) -> Array:
        indexed = self._numbers.start_index_map
        return jnp.array([self._shape[axis] - self._sizes[axis] for axis in indexed], np.int32)


def flat_scatter(
    x: Array, starts: Array, updates: Array, numbers: lax.ScatterDimensionNumbers, mode: Any
) -> tuple[Array, Array, Array]:
    """The operand, indices and updates as vectors. A spare last element takes what is dropped."""
    dropped = {*numbers.inserted_window_dims, *numbers.operand_batching_dims}
    windows = (updates.shape[axis] for axis in numbers.update_window_dims)
    sizes = [1 if axis in dropped else next(windows) for axis in range(x.ndim)]
    places = jnp.arange(x.size).reshape(x.shape)
    inverse = lax.GatherDimensionNumbers._make(numbers)
    indices = lax.gather(places, starts, inverse, sizes, mode=mode, fill_value=-1)
    return jnp.pad(x.ravel(), (0, 1)), indices.ravel(), updates.ravel()
