"""Convolutions as matrix products: through a Fourier transform, or by patches."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from thct_jax.model.cpu.fourier import Factors, factorise
from thct_jax.model.cpu.products import einsum

_MOST_KEPT_VALUES = 2_500_000


def rematerialised(convolve: Callable[..., Array], x: Array) -> Callable[..., Array]:
    """Spectra are several times as large as `x`, so large float32 ones are not kept in memory."""
    too_large = x.dtype == jnp.float32 and x.size > _MOST_KEPT_VALUES
    return jax.checkpoint(convolve) if too_large else convolve


def convolve_frames(x: Array, kernel: Array) -> Array:
    clips, tokens, frames, positions, _ = x.shape
    factors = factorise(frames, len(kernel))
    spectra = einsum("stf,nufpc->stnupc", factors.inputs, x, x.dtype)
    spectra = einsum("stnupc,sdc->stnupd", spectra, _transform(factors, kernel, x.dtype), x.dtype)
    y = einsum("js,stnupd->nutjpd", factors.outputs, spectra, x.dtype)
    return y.reshape(clips, tokens, -1, positions, y.shape[-1])[:, :, :frames]


def attend_and_project(maps: Array, x: Array, kernel: Array) -> Array:
    clips, tokens, frames, positions, channels = x.shape
    factors = factorise(tokens, len(kernel))
    # The mixing and the transform act on the same axis, so the small maps take both.
    maps = einsum("stv,nhuv->nsthu", factors.inputs, maps, jnp.float32)
    spectra = einsum("nsthu,nupc->sntphc", maps, x.reshape(clips, tokens, -1, channels), x.dtype)
    spectra = einsum("sntphc,sdhc->sntpd", spectra, _transform(factors, kernel, x.dtype), x.dtype)
    y = einsum("js,sntpd->ntjpd", factors.outputs, spectra, x.dtype)
    return y.reshape(clips, -1, frames, positions, y.shape[-1])[:, :tokens]


def _transform(factors: Factors, kernel: Array, dtype: DTypeLike) -> Array:
    """[taps, ..., D] to [products, D, ...], the order in which its gradient comes."""
    kernel = jnp.moveaxis(kernel, -1, 1)
    rows = einsum("sk,kw->sw", factors.taps, kernel.reshape(len(kernel), -1), dtype)
    return rows.reshape(-1, *kernel.shape[1:])


def _patches(x: Array, rows: int, columns: int) -> Array:
    """[N, height, width, C] to the same with each place's rows x columns x C neighbours."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0), (rows // 2,) * 2, (columns // 2,) * 2, (0, 0)])
    shifted = [x[:, i : i + height, j : j + width] for i in range(rows) for j in range(columns)]
    return jnp.concatenate(shifted, axis=-1)


def _multiply(patches: Array, kernel: Array) -> Array:
    rows, kernel = patches.reshape(-1, patches.shape[-1]), kernel.reshape(-1, kernel.shape[-1])
    return einsum("rk,kd->rd", rows, kernel, patches.dtype).reshape(*patches.shape[:-1], -1)


@jax.custom_vjp
def by_patches(x: Array, kernel: Array) -> Array:
    return _multiply(_patches(x, *kernel.shape[:2]), kernel)


def _by_patches_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # Both gradients come from the patches of `grad`, which spares a slow sum of shifted arrays.
    x, kernel = saved
    rows, columns, _, features = kernel.shape
    patches = _patches(grad, rows, columns)
    grad_x = _multiply(patches, kernel[::-1, ::-1].swapaxes(2, 3))
    grad_kernel = einsum("nhwk,nhwc->kc", patches, x, x.dtype)
    return grad_x, grad_kernel.reshape(rows, columns, features, -1)[::-1, ::-1].swapaxes(2, 3)


by_patches.defvjp(lambda x, kernel: (by_patches(x, kernel), (x, kernel)), _by_patches_backward)
