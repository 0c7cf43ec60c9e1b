"""The compact network's features, against plain loops, and what each stream can see."""

import functools
import itertools

import jax
import numpy as np
import pytest
from scipy.stats import special_ortho_group

from tests.test_facing import people
from tests.tiny import tiny_config
from thct_jax.model.body_axes import BodyAxes
from thct_jax.model.body_features import (
    Bodies,
    parent_matrices,
    path_features,
    scalar_features,
    vector_features,
)
from thct_jax.model.building import build_model
from thct_jax.skeletons import SBU, Layout

close = functools.partial(np.testing.assert_allclose, atol=1e-4)


@functools.partial(jax.jit, static_argnames="inputs")
def features(poses, parents, inputs):
    bodies = Bodies.of(poses, 2, has_score=False)
    vectors = vector_features(bodies, inputs, parents), path_features(bodies, inputs)
    return *vectors, scalar_features(bodies, inputs)[1:]


def test_features_equal_their_definitions():
    poses = np.random.default_rng(0).normal(size=(1, 6, 2, 3, 3)).astype(np.float32)
    parents = (0, 0, 1), (1, 1, 1)
    inputs = "joint", "motion", "bone", "distance"
    vectors, paths, (speeds, distances) = features(poses, parent_matrices(parents), inputs)
    steps = poses[0].reshape(3, 2, 2, 3, 3).mean(axis=1)
    for step, entity in itertools.product(range(2), range(2)):
        body, partner, later = steps[step, entity], steps[step, 1 - entity], steps[step + 1, entity]
        shapes, to_partner, *_, moves, bones, centre, path, _, drift, _ = (
            np.asarray(vector)[:, 0, entity, step].T for vector in [*vectors, *paths[:5]]
        )
        close(shapes + centre, body)
        close(shapes.mean(axis=0), 0)
        close(to_partner[0], (partner - body).mean(axis=0))
        close(moves + drift, later - body)
        offsets = steps[:, entity].mean(axis=1) - steps[:, entity].mean(axis=(0, 1))
        close(path[0], offsets[step] / (np.linalg.norm(offsets) / np.sqrt(3) + 0.1))
        for joint, parent in enumerate(parents[entity]):
            bone = body[joint] - body[parent]
            close(bones[joint], bone / (np.linalg.norm(bone) or 1))
        path = np.diff(poses[0, 2 * step : 2 * step + 3, entity], axis=0)
        close(speeds[0, entity, step] ** 2, np.linalg.norm(path, axis=-1).sum(axis=0))
        both = [*body, *partner]
        pairs = [(a, b) for a in range(3) for b in range(a + 1, 6)]
        close(distances[0, entity, step], [np.linalg.norm(both[a] - both[b]) for a, b in pairs])


def test_a_joint_that_is_missed_for_a_while_neither_jumps_nor_moves_its_body():
    still = np.random.default_rng(0).normal(size=(2, 3, 3)) * np.ones((1, 6, 1, 1, 1), np.float32)
    still[:, :, 1] = 0
    gappy, parents = still.copy(), parent_matrices([(0, 0, 1)] * 2)
    gappy[0, 1:4, 0, 2] = 0
    ours, whole = (
        features(np.float32(x), parents, ("joint", "motion", "bone", "distance"))
        for x in (gappy, still)
    )
    jax.tree.map(close, ours, whole)
    assert not any(np.any(vector[:, :, 1]) for vector in ours[0])


@pytest.mark.parametrize(("entities", "coordinates"), [(1, 3), (2, 3), (2, 2)])
def test_a_bodys_axes_turn_with_the_camera(entities, coordinates):
    @jax.jit
    def axes_of(points):
        bodies = Bodies.of(points, 1, has_score=False)
        return BodyAxes().init_with_output(jax.random.key(0), bodies, train=False)[0]

    points = np.float32(people(np.random.default_rng(0), entities, coordinates))
    turn = np.float32(special_ortho_group.rvs(coordinates, random_state=0))
    axes, turned = (
        np.moveaxis(np.array(axes_of(x)), (0, 1), (-2, -1)) for x in (points, points @ turn)
    )
    close(turned, axes @ turn)
    close(axes @ axes.swapaxes(-1, -2) - np.eye(coordinates), 0)
    assert (axes[..., 0, 1] > 0.9).all()


@pytest.mark.parametrize("interchangeable", [True, False])
def test_the_order_of_entities_counts_only_where_they_have_roles(interchangeable):
    config = tiny_config(**{"augment.shuffle_entities": interchangeable})
    model = build_model(config, 3, Layout((SBU, SBU)), "float32")
    points = np.float32(people(np.random.default_rng(0))[:1])
    both = np.concatenate([points, points[:, :, ::-1]])
    logits, _ = jax.jit(model.init_with_output)(jax.random.key(0), both)
    assert all(np.allclose(*pair, atol=1e-4) == interchangeable for pair in logits.values())
