import dataclasses
import math

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.pose_files import walkers
from thct_jax.data.augment import Augmentation, rotate
from thct_jax.data.batches import Batches
from thct_jax.data.preprocess import Preprocessing
from thct_jax.data.resampling import resample
from thct_jax.skeletons import SBU, Layout

SEEDS = range(20)


@pytest.mark.parametrize("seed", SEEDS)
def test_resampling_is_linear_with_half_frame_centres(seed):
    length, frames = np.random.default_rng(seed).integers(1, 90, 2)
    poses = walkers(length, seed=seed)
    positions = (np.arange(frames) + 0.5) * length / frames - 0.5
    expected = np.apply_along_axis(lambda y: np.interp(positions, np.arange(length), y), 0, poses)
    np.testing.assert_allclose(resample([poses[:1], poses], frames)[1], expected, rtol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_clip_becomes_means_of_its_seen_joints(seed):
    rng = np.random.default_rng(seed)
    poses = walkers(int(rng.integers(1, 200)), seed=seed)
    poses[rng.random(poses.shape[:3]) < 0.3] = 0
    group = math.ceil(len(poses) / 16)
    seen = np.ma.masked_equal(poses, 0)
    expected = [seen[at : at + group].mean(0).filled(0) for at in range(0, len(poses), group)]
    padded = np.insert(poses, [0, len(poses) // 2], 0, axis=0)
    averaged = Preprocessing(8, 3, False, average_frames=True).without_gaps(padded)
    np.testing.assert_allclose(averaged, expected, rtol=1e-5)


def test_whole_clips_lose_a_fortieth_at_each_end():
    poses = walkers(80)
    np.testing.assert_allclose(Preprocessing(76, 3, False)([poses])[0], poses[2:78], rtol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_absent_joints_stay_absent_and_nobody_flies_in_from_the_origin(seed):
    rng = np.random.default_rng(seed)
    poses = walkers(int(rng.integers(4, 40)), people=3, seed=seed) + 1000
    poses[rng.random(poses.shape[:2]) < 0.3] = 0
    poses[rng.random(poses.shape[:3]) < 0.1] = 0
    poses[:, 2] = 0
    plain, normalised = (Preprocessing(17, 3, normalise)([poses]) for normalise in (False, True))
    assert ((plain == 0) | (plain > 1000)).all()
    np.testing.assert_array_equal(normalised.any(axis=-1), plain.any(axis=-1))
    assert not normalised[0, :, 2].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_normalising_removes_units_and_origin_and_keeps_confidences(seed):
    rng = np.random.default_rng(seed)
    poses = walkers(20, channels="xys", seed=seed)
    moved = poses.copy()
    moved[..., :2] = (poses[..., :2] + rng.uniform(-2000, 2000, 2)) * 10 ** rng.uniform(-3, 3)
    ours, theirs = Preprocessing(20, 2, True)([poses, moved])
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    np.testing.assert_array_equal(ours[..., 2], poses[..., 2])
    offsets = ours[..., :2] - ours[..., :2].mean(axis=2, keepdims=True)
    assert np.square(offsets).sum(-1).mean() == pytest.approx(1, rel=1e-4)
    np.testing.assert_allclose(ours[..., :2].mean((0, 1, 2)), 0, atol=1e-4)


def test_an_empty_clip_stays_zero():
    assert not Preprocessing(4, 3, True)([np.zeros((3, 2, 15, 3), np.float32)]).any()


def test_rotation_is_the_references():
    poses, angles = walkers(), np.array([0.3, -0.2, 0.1])
    matrix = Rotation.from_euler("xyz", -angles).as_matrix()
    np.testing.assert_allclose(rotate(poses, angles), poses @ matrix.T, atol=1e-3)


def test_distortion_is_linear_and_strays_are_few_and_steady():
    poses, layout = np.stack([walkers(channels="xyzs") / 100] * 40), Layout((SBU, SBU), 3, True)
    poses[:, 0] = 0
    distorted = Augmentation(layout.coordinates, 0, 0.15, 0, False)(jax.random.key(0), poses)
    matrix, residual, *_ = np.linalg.lstsq(poses[0].reshape(-1, 4), distorted[0].reshape(-1, 4))
    assert residual.max() < 1e-8 and 0.05 < np.abs(matrix - np.eye(4)).max() <= 0.15
    np.testing.assert_allclose([matrix[3], matrix[:, 3]], [[0, 0, 0, 1]] * 2, atol=1e-5)

    moved = (
        np.asarray(Augmentation(layout.coordinates, 0, 0, 0.1, False)(jax.random.key(0), poses))
        - poses
    )
    assert not moved[:, 0].any() and not moved[..., 3].any()
    assert np.ptp(moved[:, 1:], axis=1).max() < 1e-5
    assert moved[:, 1].any(axis=-1).mean() == pytest.approx(0.1, abs=0.03)


def test_augmentation_draws_for_each_clip_and_keeps_confidences_and_absence():
    poses = np.stack([walkers(channels="xys")] * 32)
    poses[:, :, 1] = 0
    augment = Augmentation(2, 0.3, 0, 0, shuffle_entities=True)
    result = np.asarray(augment(jax.random.key(0), poses))
    present = result.any(axis=(1, 3, 4))
    assert (present.sum(axis=1) == 1).all() and 8 < present[:, 0].sum() < 24
    bodies = result.sum(axis=2)
    np.testing.assert_array_equal(bodies[..., 2], poses[:, :, 0, :, 2])
    ratios = (bodies[..., 0] + 1j * bodies[..., 1]) / (poses[:, :, 0, :, :2] @ [1, 1j])
    np.testing.assert_allclose(np.abs(ratios), 1, rtol=1e-5)
    angles = np.angle(ratios).reshape(32, -1)
    assert np.ptp(angles, axis=1).max() < 1e-5 and 0.2 < np.abs(angles).max() <= 0.3


def test_batches_cover_each_epoch_and_depend_only_on_seed_and_step():
    ramps = [np.arange(1, n + 1, dtype=np.float32).reshape(n, 1, 1, 1) for n in range(50, 180, 10)]
    batches = Batches(ramps, np.arange(13), Preprocessing(400, 1, False), 4, 0, 0.5, 64)
    epochs = [[batches.at(3 * epoch + step) for step in range(3)] for epoch in range(20)]
    orders = [np.concatenate([labels for _, labels in epoch]) for epoch in epochs]
    assert all(len(set(order)) == 12 for order in orders)
    assert len({tuple(order) for order in orders}) == 20

    for poses, labels in (batch for epoch in epochs for batch in epoch):
        whole, kept = 50 + 10 * labels, np.ptp(poses, axis=(1, 2, 3, 4)) + 1
        assert (kept >= np.minimum(np.maximum(whole // 2, 64), whole)).all()
        assert (kept < whole)[whole > 64].all()

    np.testing.assert_array_equal(batches.at(7, slice(2, 4))[0], epochs[2][1][0][2:])
    assert not np.array_equal(dataclasses.replace(batches, seed=1).at(7)[0], epochs[2][1][0])


def test_missed_bodies_are_filled_in_only_where_the_run_says_so():
    whole = np.linspace(1, 2, 20, dtype=np.float32)[:, None, None, None] * np.ones((2, 5, 3), "f")
    missed = whole.copy()
    missed[6:10, 1] = 0
    plain, filling = (Preprocessing(20, 3, False, fill_gaps=fill) for fill in (False, True))
    np.testing.assert_allclose(filling([missed]), whole[None], rtol=1e-6)
    np.testing.assert_array_equal(plain([missed]), missed[None])
