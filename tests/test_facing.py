import jax
import numpy as np
import pytest
from scipy.stats import special_ortho_group

from thct_jax.config import config_from_keys
from thct_jax.model.building import build_model
from thct_jax.model.facing import Facing
from thct_jax.skeletons import SBU, Layout


def face(points):
    points = np.float32(points)
    variables = Facing().init(jax.random.key(0), points, train=False)
    return jax.device_get(Facing().apply(variables, points, train=False))


def people(rng, entities=2, coordinates=3):
    """[4, 5, entities, 15, coordinates], tall along the second axis, with some joints absent."""
    points = rng.normal(0, 0.2, (4, 5, entities, 15, coordinates))
    points[..., 1] += np.linspace(1, -1, 15)
    points[..., 0] += 3 * np.arange(entities)[:, None] ** 2
    return points * (rng.random((*points.shape[:-1], 1)) > 0.1)


def test_two_people_who_mirror_each_others_pose_look_the_same():
    # Head, right hand and foot, with z up. One stands at x = 4 and the other at x = 6.
    left = [[4, 0.1, 1], [4, -0.2, 0], [4, 0.1, -1]]
    right = [[6, -0.1, 1], [6, 0.2, 0], [6, -0.1, -1]]
    points, headings = face([[[left, right]]])
    expected = [[-1, 1, -0.1], [-1, 0, 0.2], [-1, -1, -0.1]]
    np.testing.assert_allclose(points[0, 0], [expected, expected], atol=2e-3)
    np.testing.assert_allclose(headings[0, 0, :, 0], [[1, 0, 0], [-1, 0, 0]], atol=2e-3)


@pytest.mark.parametrize(("entities", "coordinates"), [(2, 3), (3, 3), (2, 2)])
def test_moving_the_camera_changes_only_the_headings(entities, coordinates):
    rng = np.random.default_rng(entities + coordinates)
    points = people(rng, entities, coordinates)
    seen, turn = points.any(-1, keepdims=True), special_ortho_group.rvs(coordinates, 1, rng)
    (before, headings), (after, turned) = face(points), face((points @ turn + 40) * seen)
    np.testing.assert_allclose(after, before, atol=0.02)
    np.testing.assert_allclose(turned, headings @ turn, atol=0.01)
    np.testing.assert_array_equal(after.any(-1, keepdims=True), seen)


def test_a_body_without_a_partner_keeps_its_shape_and_an_empty_clip_stays_empty():
    points = np.random.default_rng(0).normal(size=(2, 5, 2, 15, 3))
    points[0, :, 1] = points[1] = 0
    faced, headings = face(points)
    before, after = (x[0, :, 0] - x[0, :, 0, :1] for x in (points, faced))
    np.testing.assert_allclose(after @ after.mT, before @ before.mT, atol=1e-4)
    np.testing.assert_allclose(*(np.linalg.det(x[:, 1:4]) for x in (after, before)), atol=1e-4)
    assert not any(x[0, :, 1].any() or x[1].any() for x in (faced, headings))


def test_training_finds_the_heights_of_joints_in_any_order():
    rng = np.random.default_rng(0)
    order = rng.permutation(15)
    points = np.float32(people(rng)[:, :, :, order])
    variables = Facing().init(jax.random.key(0), points, train=False)
    step = jax.jit(lambda variables: Facing().apply(variables, points, train=True, mutable=True)[1])
    for _ in range(100):
        variables = step(variables)
    found = np.corrcoef(variables["batch_stats"]["heights"], np.linspace(1, -1, 15)[order])
    assert abs(found[0, 1]) > 0.99


def test_the_transformer_stream_can_still_tell_left_from_right():
    keys = {"model.facing": True, "model.transformer.window": (5, 1, 1), "model.cnn.width": 8}
    config = config_from_keys(keys | {"model.transformer.widths": (8,)})
    model = build_model(config, 3, Layout((SBU, SBU)), "float32")
    points = np.float32(people(np.random.default_rng(0))[:1])
    both = np.concatenate([points, points * np.float32([-1, 1, -1])])
    logits, _ = jax.jit(model.init_with_output)(jax.random.key(0), both)
    change = {
        name: np.ptp(scores, axis=0).max() / np.ptp(scores) for name, scores in logits.items()
    }
    assert change["cnn"] < 0.01 < change["transformer"]
