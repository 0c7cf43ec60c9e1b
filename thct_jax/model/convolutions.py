"""The model's convolutions, each in the form that is fastest on the device.

All are zero-padded, keep channels last and compute in the type of `x`. Tokens are
[N, U, F, P, C]: U tokens, each of F frames by P joint-entity positions.
"""

import jax
import jax.numpy as jnp
from jax import Array

from thct_jax.model.fourier import factorise
from thct_jax.model.products import tuned_for_cpu, product


def pointwise(x: Array, kernel: Array) -> Array:
    """[..., C] by [C, D]."""
    rows = x.reshape(-1, x.shape[-1])
    return product("rc,cd->rd", rows, kernel, x.dtype).reshape(*x.shape[:-1], kernel.shape[-1])


def over_plane(x: Array, kernel: Array) -> Array:
    """[N, height, width, C] by [rows, columns, C, D]."""
    if not tuned_for_cpu():
        layouts = ("NHWC", "HWIO", "NHWC")
        kernel = kernel.astype(x.dtype)
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)
    rows, columns, _, features = kernel.shape
    _, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0), (rows // 2,) * 2, (columns // 2,) * 2, (0, 0)])
    shifted = [x[:, i : i + height, j : j + width] for i in range(rows) for j in range(columns)]
    return pointwise(jnp.concatenate(shifted, axis=-1), kernel.reshape(-1, features))


def over_frames(x: Array, kernel: Array) -> Array:
    """Tokens by [taps, C, D], along each token's frames."""
    clips, tokens, frames, positions, _ = x.shape
    if not tuned_for_cpu():
        y = over_plane(x.reshape(-1, *x.shape[2:]), kernel[:, None])
        return y.reshape(clips, tokens, *y.shape[1:])
    factors = factorise(frames, len(kernel))
    spectra = product("stf,nufpc->stnupc", factors.inputs, x, x.dtype)
    spectra = product("stnupc,scd->stnupd", spectra, _transform(factors.taps, kernel), x.dtype)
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
        spectra = product("sntphc,shcd->sntpd", spectra, _transform(factors.taps, kernel), x.dtype)
        y = product("js,sntpd->ntjpd", factors.outputs, spectra, x.dtype)
    return y.reshape(clips, -1, frames, positions, features)[:, :tokens]


def _transform(taps: Array, kernel: Array) -> Array:
    return jnp.tensordot(taps, kernel, 1)
