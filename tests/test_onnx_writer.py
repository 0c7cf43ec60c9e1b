"""Each kind of operation, in onnxruntime against JAX."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.exported import onnx_session
from thct_jax.errors import UserError
from thct_jax.inference.onnx_writer.convert import to_onnx

SHAPE = 6, 4, 3  # After the batch's axis.
ROWS = np.array([[5, 0], [2, 2]])


def layer(module):
    """With random weights, which NumPy draws much sooner than JAX does."""

    def apply(x):
        rng = np.random.default_rng(0)
        shapes = jax.eval_shape(module.init, jax.random.key(0), jnp.ones((1, *x.shape[1:])))
        draw = lambda like: rng.uniform(-0.5, 0.5, like.shape).astype(np.float32)  # noqa: E731
        return module.apply(jax.tree.map(draw, shapes), x)

    return apply


def whole(x):
    return (4 * x).astype(np.int32)


CASES = {
    "elementwise": lambda x: [
        *(f(x) for f in (jnp.exp, jnp.exp2, jnp.expm1, jnp.square, jnp.tanh, jnp.sin, jnp.cos)),
        *(f(x) for f in (nn.sigmoid, nn.softplus, nn.silu, nn.elu, nn.gelu, nn.relu, lax.erf)),
        *(f(abs(x) + 0.1) for f in (jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt)),
        *(f(3 * x) for f in (jnp.floor, jnp.ceil, jnp.round, jnp.sign, lax.stop_gradient)),
        *(1e6 * f(1e-6 * x) for f in (jnp.log1p, jnp.expm1)),
        *(x**3, (x * x + 1) ** -2, abs(x) ** 0.7, x % 0.7, nn.gelu(x, approximate=False)),
        *(x.clip(-0.3, 0.5), lax.clamp(-0.3, x, 0.5), jnp.arctan2(x, jnp.round(x[..., ::-1]))),
    ],
    "logic and whole numbers": lambda x: [
        *((x > 0) & (x <= 1), (x < 0) | (x >= 1), (x > 0) ^ (x > 1), whole(x) != 1),
        *(jnp.where(x > 0, x > 1, x < -1), jnp.isfinite(jnp.log(x)), jnp.nan_to_num(jnp.sqrt(x))),
        *(whole(x) // 3, whole(x) % 3, lax.div(whole(x), 3), whole(x) & 5),
        jnp.arange(-3, 3) // 2 * x[..., 0, 0] + jnp.arange(x.shape[0])[:, None] / x.shape[0],
    ],
    "reductions": lambda x: [
        *(x.max(1), x.min((1, 3)), x.prod(3), x.std(2), x - x.mean(0), (x > 1).any(1)),
        *((x < 1).all(3), x.argmax(1), x.argmin(2), x.cumsum(1), lax.cumsum(x, 2, reverse=True)),
        *(nn.softmax(x, 1), nn.log_softmax(x), nn.logsumexp(x, 2), jnp.linalg.norm(x, axis=3)),
        *(x.sort(1), whole(x).argsort(1), *lax.top_k(x, 2), jnp.median(x, 1)),
    ],
    "rearranging": lambda x: [
        *(x[:, 1::2, -1], x[:, ::-1], jnp.roll(x, 2, 1), jnp.tile(x, (2, 1)), x.repeat(2, 1)),
        *(jnp.stack([x, -x], 2), *jnp.unstack(x, axis=2), jnp.diff(x, axis=1), x[..., :0].sum(3)),
        *(jnp.pad(x, [(0, 0), (2, 1), (0, 0), (0, 1)], mode) for mode in ("constant", "edge")),
        lax.pad(x, 7.0, [(0, 0, 0), (-1, 2, 0), (1, -2, 0), (0, 0, 0)]),
        lax.slice_in_dim(x, 1, 6, 2, axis=1),
        *(jnp.cross(x, x[:, ::-1]), jnp.tril(x), x[:, :, :, None] - x[:, :, None]),
        jnp.einsum("ntvc,nuvd->ncutd", x, x),
    ],
    "indexing": lambda x: [
        *(x[:, ROWS], x[:, ROWS, :, ROWS // 2], x[:, ROWS, 1:3], x.take(ROWS, 2, mode="clip")),
        *(x.take(ROWS, 2, fill_value=9), jnp.take_along_axis(x, x.argsort(2)[:, :, :2], 2)),
        jax.vmap(lambda c: lax.dynamic_slice_in_dim(c, whole(c[0, 0, 0]), 3))(x),
        lax.dynamic_slice_in_dim(x, x.sum((0, 2, 3)).argmax(), 3, axis=1),
        lax.dynamic_update_slice_in_dim(x, -x[:, :2], 3, axis=1),
        *(x.at[:, 1, :2].set(5), x.at[:, ROWS].add(1), x.at[:, :, ROWS].max(0.5)),
    ],
    "layers": lambda x: [
        layer(nn.Conv(6, (3,), feature_group_count=3, kernel_dilation=2))(x[:, :, 0]),
        layer(nn.Conv(2, (3, 2), strides=(2, 1), padding="VALID"))(x),
        *(nn.max_pool(x, (2, 2), (2, 2)), nn.avg_pool(x, (3, 1), padding="SAME")),
        *(
            layer(nn.LayerNorm(use_fast_variance=False))(x),
            layer(nn.GroupNorm(1))(x),
            layer(nn.remat(nn.Dense)(2))(x),
        ),
        layer(nn.MultiHeadDotProductAttention(2, qkv_features=4))(x),
        layer(nn.RNN(nn.GRUCell(2)))(x[:, :, 0]),
        jax.vmap(lambda c: lax.scan(lambda a, b: (a + b, a), c[0], c, reverse=True)[1])(x),
    ],
    "an operation without a rule, on constants": lambda x: [x * lax.lgamma(jnp.arange(1.0, 4))],
}


def convert(function):
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("N"), *SHAPE), np.float32)
    return to_onnx(function, batch, "x", ["y"], {})


@pytest.mark.parametrize("case", CASES)
def test_onnx_computes_what_jax_does(case):
    def joined(x):
        return jnp.concatenate([y.reshape(x.shape[0], -1) for y in CASES[case](x)], 1, np.float32)

    session = onnx_session(convert(joined))
    x = np.random.default_rng(0).normal(size=(3, *SHAPE)).astype(np.float32)
    (y,) = session.run(None, {"x": x})
    np.testing.assert_allclose(y, jax.jit(joined)(x), rtol=1e-5, atol=1e-5)
    assert session.run(None, {"x": x[:1]})[0].shape == y[:1].shape


def test_an_operation_without_a_rule_is_named():
    with pytest.raises(UserError, match=r"operation `lgamma`.*--format=stablehlo"):
        convert(lax.lgamma)
