"""The model's convolutions, each in the form that is fastest on the device.

All are zero-padded, keep channels last and compute in the type of `x`. Tokens are
[N, U, F, P, C]: U tokens, each of F frames by P joint-entity positions.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from thct_jax.model.fourier import Factors, factorise
from thct_jax.model.products import product, tuned_for_cpu


def pointwise(x: Array, kernel: Array) -> Array:
    """[..., C] by [C, D]."""
    rows = x.reshape(-1, x.shape[-1])
    return product("rc,cd->rd", rows, kernel, x.dtype).reshape(*x.shape[:-1], kernel.shape[-1])


def over_plane(x: Array, kernel: Array) -> Array:
    """[N, height, width, C] by [rows, columns, C, D]."""
    kernel = kernel.astype(x.dtype)
    if tuned_for_cpu():
        return _by_patches(x, kernel)
    layouts = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)


def over_frames(x: Array, kernel: Array) -> Array:
    """Tokens by [taps, C, D], along each token's frames."""
    clips, tokens, frames, positions, _ = x.shape
    if not tuned_for_cpu():
        y = over_plane(x.reshape(-1, *x.shape[2:]), kernel[:, None])
        return y.reshape(clips, tokens, *y.shape[1:])
    factors = factorise(frames, len(kernel))
    spectra = product("stf,nufpc->stnupc", factors.inputs, x, x.dtype)
    spectra = product("stnupc,sdc->stnupd", spectra, _transform(factors, kernel, x.dtype), x.dtype)
    y = product("js,stnupd->nutjpd", factors.outputs, spectra, x.dtype)
    return y.reshape(clips, tokens, -1, positions, y.shape[-1])[:, :, :frames]


def mix_then_over_tokens(maps: Array, x: Array, kernel: Array) -> Array:
    """Mixes tokens by `maps` [N, H, source, target], then convolves them by [taps, H, C, D]."""
    clips, tokens, frames, positions, channels = x.shape
    taps, _, _, features = kernel.shape
    x = x.reshape(clips, tokens, -1, channels)
    if not tuned_for_cpu():
        mixed = product("nhuv,nupc->nvphc", maps, x, x.dtype)
        y = over_plane(mixed.reshape(*x.shape[:3], -1), kernel.reshape(taps, 1, -1, features))
    else:
        # The mixing and the transform act on the same axis, so the small maps take both.
        factors = factorise(tokens, taps)
        maps = product("stv,nhuv->nsthu", factors.inputs, maps, jnp.float32)
        spectra = product("nsthu,nupc->sntphc", maps, x, x.dtype)
        spectra = product(
            "sntphc,sdhc->sntpd", spectra, _transform(factors, kernel, x.dtype), x.dtype
        )
        y = product("js,sntpd->ntjpd", factors.outputs, spectra, x.dtype)
    return jax.lax.slice_in_dim(
        y.reshape(clips, -1, frames, positions, features), 0, tokens, axis=1
    )


def _transform(factors: Factors, kernel: Array, dtype: DTypeLike) -> Array:
    """[taps, ..., D] to [products, D, ...], the order in which its gradient comes."""
    kernel = jnp.moveaxis(kernel, -1, 1)
    rows = product("sk,kw->sw", factors.taps, kernel.reshape(len(kernel), -1), dtype)
    return rows.reshape(-1, *kernel.shape[1:])


def _patches(x: Array, rows: int, columns: int) -> Array:
    """[N, height, width, C] to the same with each place's rows x columns x C neighbours."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0), (rows // 2,) * 2, (columns // 2,) * 2, (0, 0)])
    shifted = [x[:, i : i + height, j : j + width] for i in range(rows) for j in range(columns)]
    return jnp.concatenate(shifted, axis=-1)


@jax.custom_vjp
def _by_patches(x: Array, kernel: Array) -> Array:
    return pointwise(_patches(x, *kernel.shape[:2]), kernel.reshape(-1, kernel.shape[-1]))


def _by_patches_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # Both gradients come from the patches of `grad`, which spares a slow sum of shifted arrays.
    x, kernel = saved
    rows, columns, channels, features = kernel.shape
    patches = _patches(grad, rows, columns)
    grad_x = pointwise(patches, kernel[::-1, ::-1].swapaxes(2, 3).reshape(-1, channels))
    grad_kernel = product("nhwk,nhwc->kc", patches, x, x.dtype)
    return grad_x, grad_kernel.reshape(rows, columns, features, -1)[::-1, ::-1].swapaxes(2, 3)


_by_patches.defvjp(lambda x, kernel: (_by_patches(x, kernel), (x, kernel)), _by_patches_backward)
