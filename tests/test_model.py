import re
import subprocess
import sys

import jax
import numpy as np
import pytest

from tests import equations
from tests.sizes import SIZES
from tests.tiny import still_clips
from thct_jax import THCTNet
from thct_jax.config import load_config
from thct_jax.model.backends import compile_forward, fastest_form
from thct_jax.model.building import build_model
from thct_jax.model.cnn import CNNStream
from thct_jax.model.cpu.fourier import factorise
from thct_jax.model.flops import forward_flops
from thct_jax.model.inputs import derive_inputs
from thct_jax.model.transformer import TransformerStream
from thct_jax.training.choices import choose

WINDOW = (4, 2, 2)
SHAPE = (8, 14, 3, 9, 2)  # No axis is a multiple of the window, and the 40 tokens take two tiles.
MODEL = THCTNet(
    num_classes=5,
    transformer=TransformerStream(window=WINDOW, embedding_width=6, widths=(6, 8)),
    cnn=CNNStream(width=12, dropout=0.0),
    fusion_weight=0.3,
)
AS_IN_THE_TEXT = MODEL.transformer.clone(strided_windows=False, sqrt_scale=True)
FORMS = {
    "cpu": fastest_form(MODEL, "cpu"),
    "accelerator": fastest_form(MODEL, "gpu"),
    "rematerialised": fastest_form(MODEL.clone(transformer=AS_IN_THE_TEXT), "cpu"),
}


@pytest.fixture(scope="module")
def example():
    rng = np.random.default_rng(0)
    x = rng.normal(size=SHAPE).astype(np.float32)
    shapes = jax.eval_shape(MODEL.init, jax.random.key(0), x)
    return x, jax.tree.map(lambda s: rng.normal(0, 0.3, s.shape).astype(np.float32), shapes)


def by_equations(params, x, text=False):
    params, x = jax.tree.map(np.float64, (params, x))
    transformer = equations.transformer_stream(x, params["transformer"], WINDOW, text)
    cnn = equations.cnn_stream(x, params["cnn"])
    return {"transformer": transformer, "cnn": cnn, "fused": 0.3 * transformer + 0.7 * cnn}


def slope_by_equations(params, x, directions, text=False):
    """Of the summed squares of the fused logits, as some streams' weights move."""

    def total(step):
        moved = {
            stream: jax.tree.map(lambda a, d: a + step * np.float64(d), params[stream], direction)
            for stream, direction in directions.items()
        }
        return (by_equations(params | moved, x, text)["fused"] ** 2).sum()

    return (total(1e-8) - total(-1e-8)) / 2e-8


def dot(a, b):
    return sum(jax.tree.leaves(jax.tree.map(np.vdot, a, b)))


def logits_and_gradient(model, variables, x):
    def total(params):
        logits, _ = model.apply({**variables, "params": params}, x, train=True, mutable=True)
        return (logits["fused"] ** 2).sum(), logits

    gradient, logits = jax.jit(jax.grad(total, has_aux=True))(variables["params"])
    return jax.device_get((logits, gradient))


@pytest.mark.parametrize("form", FORMS)
def test_both_streams_and_their_gradients_follow_the_equations(example, form, monkeypatch):
    (x, variables), text = example, FORMS[form].transformer.sqrt_scale
    if form == "rematerialised":
        monkeypatch.setattr("thct_jax.model.cpu.convolutions._MOST_KEPT_VALUES", 0)
    logits, gradient = logits_and_gradient(FORMS[form], variables, x)
    for name, expected in by_equations(variables["params"], x, text).items():
        np.testing.assert_allclose(logits[name], expected, atol=2e-4)

    rng = np.random.default_rng(1)
    for stream in ("transformer", "cnn"):
        direction = jax.tree.map(lambda a: rng.normal(size=a.shape), gradient[stream])
        expected = slope_by_equations(variables["params"], x, {stream: direction}, text)
        assert dot(gradient[stream], direction) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("form", ["cpu", "accelerator"])
def test_bfloat16_stays_close_on_millimetres_far_from_the_origin(example, form):
    x, variables = example
    x = 300 * x + 3000
    logits, gradient = logits_and_gradient(FORMS[form].clone(dtype="bfloat16"), variables, x)
    expected = by_equations(variables["params"], x)["fused"]
    assert np.linalg.norm(logits["fused"] - expected) < 0.03 * np.linalg.norm(expected)
    assert {a.dtype.name for a in jax.tree.leaves((logits, gradient))} == {"float32"}
    # Along a right gradient, the slope is its squared length.
    for stream, direction in gradient.items():
        slope = slope_by_equations(variables["params"], x, {stream: direction})
        assert dot(direction, direction) == pytest.approx(slope, rel=0.1)


def test_the_bare_module_has_a_forward_mode(example):
    x, variables = example
    params, rng = variables["params"], np.random.default_rng(1)
    direction = jax.tree.map(lambda a: rng.normal(size=a.shape).astype(np.float32), params)

    def total(params):
        logits, _ = MODEL.apply({**variables, "params": params}, x, train=True, mutable=True)
        return (logits["fused"] ** 2).sum()

    _, slope = jax.jit(lambda *pair: jax.jvp(total, *pair))((params,), (direction,))
    assert slope == pytest.approx(slope_by_equations(params, x, direction), rel=2e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_accelerator_gets_no_barrier_and_no_rounded_float32(example, dtype):
    x, variables = example
    text = compile_forward(MODEL.clone(dtype=dtype), "gpu").lower(variables, x).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*xf32>", text)
    assert len(products) >= 6 and all("HIGHEST" in product for product in products)
    assert "barrier" not in text


def test_after_one_batch_evaluation_has_the_scale_of_training(example):
    x, variables = example
    x = 300 * x + 3000
    initial = {"mean": np.zeros_like, "variance": np.ones_like}
    statistics = jax.tree.map_with_path(
        lambda path, array: initial[path[-1].key](array), variables["batch_stats"]
    )
    model = MODEL.clone(cnn=None)

    @jax.jit
    def both(variables):
        training, updated = model.apply(variables, x, train=True, mutable="batch_stats")
        return training["fused"], model.apply(variables | updated, x)["fused"]

    np.testing.assert_allclose(*both(variables | {"batch_stats": statistics}), atol=0.01)


@pytest.mark.parametrize("length", [1, 2, 7, 20, 30, 31, 126, 150])
@pytest.mark.parametrize("taps", [1, 3, 5])
def test_the_factors_give_the_convolution(length, taps):
    rng = np.random.default_rng(length)
    x, kernel = rng.normal(size=length), rng.normal(size=taps)
    factors = factorise(length, taps)
    y = factors.outputs @ ((factors.inputs @ x) * (factors.taps @ kernel)[:, None])
    expected = np.correlate(np.pad(x, taps // 2), kernel)
    np.testing.assert_allclose(y.T.ravel()[:length], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("size", "taps", "published"),
    [
        ("ntu", 3, 6_224_850),
        ("h2o", 3, 6_068_444),
        ("assembly101", 5, 7_160_523),
        ("sbu", 5, 3_332_578),
    ],
)
def test_the_configs_have_as_many_parameters_as_ista_net(size, taps, published):
    name, classes, layout = SIZES[size]
    config = load_config(name)
    config.model.transformer.temporal_kernel = taps
    model = build_model(config, classes, layout, "float32")
    poses = np.zeros((1, config.data.frames, *layout.shape))
    params = jax.eval_shape(model.init, jax.random.key(0), poses)["params"]
    assert sum(a.size for a in jax.tree.leaves(params["transformer"])) == published


def test_flops_are_counted_as_for_ista_net():
    model = THCTNet(26, TransformerStream(temporal_kernel=3), cnn=None)
    assert forward_flops(model, (120, 2, 25, 3)) == pytest.approx(76.4e9, rel=0.002)


def test_derived_inputs_leave_absent_joints_alone():
    x = np.zeros((1, 2, 2, 2, 2), np.float32)
    x[0, 0, 0] = [[1, 2], [4, 6]]
    x[0, 1, 0, 0] = [2, 2]
    expected = np.zeros((1, 2, 2, 2, 4), np.float32)
    expected[0, 0, 0] = [[0, 0, 1, 0], [3, 4, 0, 0]]
    np.testing.assert_array_equal(derive_inputs(x, ("bone", "motion"), ((0, 0),) * 2), expected)


def test_a_confidence_is_passed_on_as_it_is():
    x = np.random.default_rng(0).random((1, 3, 2, 4, 3), np.float32)
    seen = []
    model = THCTNet(2, None, lambda x, *_, train: seen.append(x), has_score=True, facing=True)
    model.init(jax.random.key(0), x)
    np.testing.assert_array_equal(seen[0][..., 2:], x[..., 2:])


@pytest.mark.parametrize("size", SIZES)
def test_the_fast_configs_keep_to_their_arithmetic(size):
    name, classes, layout = SIZES[size]
    config = choose(load_config(f"{name}_fast"), still_clips(layout, frames=600, count=4))
    model = build_model(config, classes, layout, "float32")
    limit = 0.4e9 if size == "sbu" else 3.6e9
    assert forward_flops(model, (config.data.frames, *layout.shape)) <= limit


def test_the_step_imports_without_tfds():
    code = "import sys, thct_jax.training.step; sys.exit('tensorflow_datasets' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
