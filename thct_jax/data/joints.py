"""Which joints were seen and how large their bodies are, in NumPy or under JAX's tracing."""

import functools
import operator

import numpy as np


def channels_first(poses: np.ndarray) -> np.ndarray:
    """A float32 copy of [..., C] as [C, ...]. NumPy is slow over so short a last axis."""
    xp = poses.__array_namespace__()
    return xp.stack(xp.unstack(poses, axis=-1), dtype=np.float32)


def seen_joints(poses: np.ndarray) -> np.ndarray:
    """[..., C] to [...]: is any channel other than zero?"""
    # Many times faster than `any` over so short an axis.
    return functools.reduce(operator.or_, poses.__array_namespace__().unstack(poses != 0, axis=-1))


def body_sizes(points: np.ndarray) -> np.ndarray:
    """[N, T, M, V, C] to [N]: the root mean square distance of joints from their body's centre."""
    xp, offsets = points.__array_namespace__(), channels_first(points)
    seen = (offsets != 0).any(axis=0).astype(np.float32)
    count = xp.einsum("ntmv->ntm", seen)
    offsets -= (xp.einsum("cntmv->cntm", offsets) / xp.maximum(count, 1))[..., None]
    offsets *= seen
    offsets *= offsets
    squares = xp.einsum("cntmv->nt", offsets).sum(axis=1)
    return xp.sqrt(squares / xp.maximum(count.sum((1, 2)), 1))
