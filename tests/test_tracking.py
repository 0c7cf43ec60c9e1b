"""The tracker, on synthetic people unless a test takes `real_data`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pose_files import walkers
from thct_jax.data.gaps import fill_gaps
from thct_jax.formats.benchmarks.sbu import read_sbu
from thct_jax.tracking import linking
from thct_jax.tracking.people import follow_people, join_ids, keep_main
from thct_jax.tracking.tracker import Tracker

SEEDS = range(4)


def shuffled(poses, seed=0):
    """The frame, the person and the body of everybody in `poses`, in random order."""
    frames, people = np.random.default_rng(seed).permutation(np.argwhere(poses.any(axis=(2, 3)))).T
    return frames, people, poses[frames, people]


def follow_shuffled(poses, entities=2, has_score=True):
    frames, _, bodies = shuffled(poses)
    return follow_people(frames, bodies, len(poses), entities, has_score=has_score).poses


def follow_ids(poses, ids, entities=2):
    """`ids` broadcast to [T, M]."""
    frames, people, bodies = shuffled(poses)
    ids = np.broadcast_to(ids, poses.shape[:2])[frames, people]
    return follow_people(frames, bodies, len(poses), entities, ids=ids)


def twins(places, seed=0):
    """People of one shape, about 140 across, at the x of `places` [T, M]."""
    places = np.asarray(places, np.float32)
    poses = walkers(len(places), people=1, channels="xys", seed=seed).repeat(places.shape[1], 1)
    poses[..., 0] += places[..., None]
    return poses


def ghost(poses, rng, axes=2):
    """[T, 1, V, C]: a tiny body that shows now and then, on top of the first person or anywhere."""
    body = poses[:, :1].copy()
    centres = body[..., :axes].mean(axis=2, keepdims=True)
    places = centres + rng.choice([0, 150], (len(body), 1, 1, 1)) * rng.normal(size=centres.shape)
    body[..., :axes] = places + 0.08 * (body[..., :axes] - centres)
    body[..., axes:] *= 0.3
    body[rng.random(len(body)) > 0.2] = 0
    return body


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
@pytest.mark.parametrize("seed", SEEDS)
def test_people_keep_their_slots_through_misses_in_any_unit(scale, seed):
    rng = np.random.default_rng(seed)
    poses = walkers(80, channels="xys", seed=seed)
    poses[..., :2] *= scale
    poses[rng.random(poses.shape[:3]) < 0.3] = 0
    poses[1:][rng.random((79, 2)) < 0.2] = 0
    assert_array_equal(follow_shuffled(poses), poses)


@pytest.mark.parametrize("channels", ["xy", "xys", "xyz", "xyzs"])
@pytest.mark.parametrize("joints", [5, 17, 133])
def test_ghosts_and_doubles_change_nothing_for_any_skeleton(channels, joints):
    rng = np.random.default_rng(joints)
    has_score, axes = channels.endswith("s"), len(channels.removesuffix("s"))
    poses = walkers(60, joints=joints, channels=channels, seed=joints)
    ghosts = ghost(poses, rng, axes)
    poses[1:][rng.random((59, 2)) < 0.15] = 0
    doubles = poses * (rng.random((60, 2, 1, 1)) < 0.15)
    crowd = np.concatenate([poses, ghosts, doubles], axis=1)
    assert_array_equal(follow_shuffled(crowd, has_score=has_score), poses)


def test_single_points_are_followed():
    poses = walkers(40, people=3, joints=1, channels="xy")
    poses[10:14, 1] = 0
    assert_array_equal(follow_shuffled(poses, 3, has_score=False), poses)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_input_gives_only_its_own_bodies_once_and_in_any_order(seed):
    rng = np.random.default_rng(seed)
    count, entities = rng.integers(50, 300), rng.integers(1, 5)
    frames, ids = rng.integers(0, 100, count), rng.integers(-3, 3 * seed + 1, count) - (seed == 0)
    bodies = rng.uniform(0, 1, (count, 4, 3)) * (rng.random((count, 4, 1)) < 0.6)
    poses = follow_people(frames, bodies, 100, entities, ids=ids).poses
    placed = [(t, poses[t, m].tobytes()) for t, m in np.argwhere(poses.any(axis=(2, 3)))]
    assert len(placed) == len(set(placed)) > 0
    assert set(placed) <= {(t, body.tobytes()) for t, body in zip(frames, bodies, strict=True)}
    backwards = follow_people(frames[::-1], bodies[::-1], 100, entities, ids=ids[::-1])
    assert_array_equal(backwards.poses, poses)


@pytest.mark.parametrize("count", [0, 3])
def test_nobody_gives_empty_slots(count):
    placed = follow_people(np.arange(count), np.zeros((count, 5, 3), np.float32), 4, 2)
    assert_array_equal(placed.poses, np.zeros((4, 2, 5, 3), np.float32), strict=True)
    assert placed.ids.tolist() == [-1, -1]


def test_float64_keeps_its_digits_far_from_the_origin():
    poses = walkers(30).astype(float) / 1000 + 5e6
    assert_array_equal(follow_shuffled(poses, has_score=False), poses, strict=True)


@pytest.mark.parametrize("hidden", [slice(0), slice(19, 22), slice(16, 24)])
def test_twins_who_cross_are_not_swapped(hidden):
    poses = twins(np.linspace((0, 400), (400, 0), 40))
    poses[hidden, 1] = 0
    assert_array_equal(follow_shuffled(poses), poses)


@pytest.mark.parametrize("seed", SEEDS)
def test_people_who_hug_and_hide_each_other_part_as_themselves(seed):
    poses = walkers(90, channels="xys", seed=seed)
    poses[:, 1, :, 0] -= np.interp(range(90), [0, 30, 60, 89], [0, 195, 195, 0])[:, None]
    poses[33:42, 0] = poses[48:57, 1] = poses[42:48, 1, 6:] = 0
    assert_array_equal(follow_shuffled(poses), poses)


def test_one_good_match_beats_two_bad_ones():
    # One leaves as another arrives, and each pair of neighbours is near enough to be matched.
    poses = twins(np.tile([0, 60, 120], (20, 1)))
    poses[10:, 0] = poses[:10, 2] = 0
    tracker = Tracker()
    assert {tracker.update(bodies)[1] for bodies in poses} == {1}


def test_a_body_seen_in_halves_stays_one_person():
    poses = walkers(40, joints=16, channels="xys")
    poses[10:15, 0, :8] = poses[15:20, 0, 8:] = poses[25:28, 1, 1:] = 0
    assert_array_equal(follow_shuffled(poses), poses)


def test_a_pose_that_is_often_garbled_stays_one_person():
    rng = np.random.default_rng(0)
    poses = walkers(80, channels="xys")
    poses[:, 1, :, 2] *= 0.5
    garbled = np.flatnonzero(rng.random(80) < 0.5)
    wrong = poses[garbled, 0, ::-1]
    wrong[..., :2] = 0.45 * wrong[..., :2] + 80
    wrong[:, 8:] = 0
    poses[garbled, 0] = wrong
    assert_array_equal(follow_shuffled(poses), poses)


def test_without_confidences_a_shrunken_body_is_false_but_a_partial_one_is_not():
    poses = walkers(40)
    poses[25:28, 0, 3:] = 0
    found = poses.copy()
    found[[0, 10, 11], 0] = 0.4 * poses[[0, 10, 11], 0] + 60
    poses[[0, 10, 11], 0] = 0
    placed = follow_shuffled(found, has_score=False)
    assert any(np.array_equal(placed[:, order], poses) for order in ([0, 1], [1, 0]))


def test_a_double_never_stands_in_for_a_neighbour_who_was_missed():
    poses = twins(np.tile([0, 50], (30, 1)))
    poses[12:16, 1] = 0
    double = np.zeros_like(poses[:, :1])
    double[12:16] = poses[12:16, :1] + np.float32([8, 0, -0.2])
    assert_array_equal(follow_shuffled(np.concatenate([poses, double], axis=1)), poses)


@pytest.mark.parametrize("entities", [1, 2])
def test_a_lone_person_keeps_one_slot_among_fragments_and_across_a_cut(entities):
    person = twins(np.where(np.arange(60) < 35, 0, 900)[:, None])
    fragments = ghost(person, np.random.default_rng(0))
    fragments[:, :, 4:] = 0
    person[[0, 20, 21]] = 0
    placed = follow_shuffled(np.concatenate([person, fragments], axis=1), entities)
    assert_array_equal(placed[:, :1], person)
    assert not placed[:, 1:].any()


@pytest.mark.parametrize("jolt", [-200, 130, 200, 2000])
@pytest.mark.parametrize("people", [2, 4])
def test_a_jolt_of_the_camera_swaps_nobody(jolt, people):
    poses = walkers(40, people=people, channels="xys")  # They stand 200 apart.
    poses[20:, ..., 0] += jolt
    assert_array_equal(follow_shuffled(poses, people), poses)


def test_after_a_cut_to_another_view_people_keep_their_order():
    poses = np.concatenate([walkers(20, channels="xys", seed=seed) for seed in (0, 1)])
    poses[20:, ..., :2] = 3 * poses[20:, ..., :2] + 900
    assert_array_equal(follow_shuffled(poses), poses)


def test_bystanders_and_ghosts_are_dropped_and_never_stand_in():
    poses = walkers(40, people=5, channels="xys")
    poses[:, 0, :, 1] *= 0.3
    poses[:, 2, :, 2] *= 0.3
    poses[:10, 4] = poses[13:, 4] = 0
    poses[:3, 3] = poses[20:26, 1] = 0
    assert_array_equal(follow_shuffled(poses), poses[:, [1, 3]])


def test_spectators_whom_a_pan_moves_are_still_spectators():
    poses = twins(np.arange(60)[:, None] * 20 + np.arange(4) * 200)
    poses[:, [0, 2], :, 1] *= 1.1
    poses[:, 1::2, :5, 0] += 30 * np.sin(np.arange(60, dtype=np.float32) / 3)[:, None, None]
    assert_array_equal(follow_shuffled(poses), poses[:, [1, 3]])


def test_a_small_but_sure_partner_is_kept():
    poses = walkers(60, channels="xys")
    poses[:, 1, :, :2] = poses[:, 1, :, :2] / 10 + 300
    assert_array_equal(follow_shuffled(poses), poses)


def test_the_main_people_change_over_a_long_recording():
    poses = walkers(600, people=7, channels="xys")
    poses[:, 6, :, 2] *= 0.4  # In the background, but there for longest.
    present = np.arange(600)[:, None] // 200 == np.arange(6) // 2
    poses[:, :6] *= present[..., None, None]
    expected = poses[:, :6][present].reshape(600, 2, 15, 3)
    assert_array_equal(np.sort(follow_shuffled(poses), axis=1), np.sort(expected, axis=1))


@pytest.mark.parametrize("absence", [60, 400])
@pytest.mark.parametrize("first_back", [0, 1])
@pytest.mark.parametrize("spectators", [0, 1])
def test_whoever_returns_gets_their_slot_back(absence, first_back, spectators):
    poses = walkers(absence + 180, people=2 + spectators, channels="xys")
    poses[:, 2:, :, 2] *= 0.5
    poses[70 : absence + 70, first_back] = poses[70 : absence + 110, 1 - first_back] = 0
    present = poses[:, :2].any(axis=(2, 3))
    assert_array_equal(follow_shuffled(poses)[present], poses[:, :2][present])


@pytest.mark.parametrize("seed", SEEDS)
def test_skipping_unambiguous_frames_changes_nothing(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    poses = walkers(200, people=3, channels="xys", seed=seed)
    poses[:, 0, :, 0] += np.linspace(0, 600, 200, dtype=np.float32)[:, None]
    poses[1:][rng.random((199, 3)) < 0.01] = 0
    assert_array_equal(follow_shuffled(poses, 3), poses)
    monkeypatch.setattr(linking, "_MIN_RUN", 1000)
    assert_array_equal(follow_shuffled(poses, 3), poses)


def test_ids_overrule_appearances_and_order_the_slots():
    poses = twins(np.where(np.arange(20)[:, None] < 10, [0, 200], [200, 0]))
    placed = follow_ids(poses, [7, 3], entities=3)
    assert_array_equal(placed.poses[:, :2], poses[:, ::-1])
    assert placed.ids.tolist() == [3, 7, -1]


@pytest.mark.parametrize("gap", [0, 5, 50])
def test_an_id_that_changes_is_joined(gap):
    poses = walkers(100, people=3, channels="xys")
    poses[30 : 30 + gap, 0] = poses[30:, 2] = 0
    ids = np.where(np.arange(100)[:, None] < 30, [1, 2, 3], [9, 2, 3])
    assert_array_equal(follow_ids(poses, ids, entities=3).poses, poses)
    frames, people, bodies = shuffled(poses)
    assert_array_equal(join_ids(frames, bodies, ids[frames, people]), people + 1)


def test_ids_are_not_joined_if_they_are_far_apart_or_ever_seen_together():
    poses = twins(np.tile([0, 20, 900], (40, 1)))
    poses[10:30, 0] = poses[:10, 1] = poses[:35, 2] = poses[35:, :2] = 0
    frames, people, bodies = shuffled(poses)
    assert_array_equal(join_ids(frames, bodies, people), people)


def test_a_second_id_on_one_person_does_not_push_out_the_other():
    poses = walkers(80, channels="xys")
    poses[:, 1, :, 2] *= 0.6
    double = poses[:, :1] * np.float32([1.01, 1, 0.95])
    poses[[5, 70], 0] = 0
    assert_array_equal(follow_ids(np.concatenate([poses, double], axis=1), [0, 1, 2]).poses, poses)


@pytest.mark.parametrize("seed", SEEDS)
def test_bodies_without_an_id_join_those_with_one(seed):
    poses = walkers(50, channels="xys", seed=seed)
    ids = np.where(np.random.default_rng(seed).random((50, 2)) < 0.4, -1, [8, 4])
    placed = follow_ids(poses, ids)
    assert_array_equal(placed.poses, poses[:, ::-1])
    assert placed.ids.tolist() == [4, 8]


def test_one_id_for_everybody_is_no_id():
    poses = walkers(50, channels="xys")
    poses[3:25, 0] = poses[25:, 1] = 0
    placed = follow_ids(poses, 0)
    assert_array_equal(placed.poses, poses)
    assert placed.ids.tolist() == [-1, -1]


def test_keep_main_pads_selects_and_keeps_the_order():
    poses = walkers(20, people=5)
    assert keep_main(poses, 5).poses is poses
    padded = keep_main(poses[:, :1], 2)
    assert_array_equal(padded.poses, np.stack([poses[:, 0], 0 * poses[:, 0]], 1))
    assert padded.ids.tolist() == [0, -1]
    poses[:, 1::3, :, 0] += np.linspace(0, 60, 20)[:, None, None]  # The others stand about.
    poses[0, 1] = 0
    assert_array_equal(keep_main(poses, 2).poses, poses[:, [1, 4]])
    assert keep_main(poses, 2).ids.tolist() == [1, 4]
    poses[:, [0, 2, 3]] = 0
    assert_array_equal(keep_main(poses, 3).poses, poses[:, [0, 1, 4]])
    assert keep_main(poses, 3).ids.tolist() == [0, 1, 4]


def test_live_numbers_are_steady_and_memory_is_flat():
    rng = np.random.default_rng(0)
    poses = walkers(300, people=6, channels="xys")
    ghosts = ghost(poses, rng)
    ghosts[0] = 0
    poses[1:][rng.random((299, 6)) < 0.1] = 0
    tracker = Tracker()
    for bodies in np.concatenate([poses, ghosts], axis=1):
        order = rng.permutation(7)
        numbers = tracker.update(bodies[order])[np.argsort(order)]
        assert_array_equal(numbers[:6], np.where(bodies[:6].any(axis=(1, 2)), range(6), -1))
        assert len(tracker.tracks) < 15
    for _ in range(31):
        assert tracker.update(np.zeros((0, 15, 3))).size == 0
    assert not tracker.tracks


def test_live_ids_are_heeded_and_a_new_one_is_joined():
    left, right = twins([[0, 200]])[0]
    tracker = Tracker()
    assert tracker.update(np.stack([left, right]), ids=[5, 6]).tolist() == [0, 1]
    assert tracker.update(np.stack([left, right]), ids=[5, 7]).tolist() == [0, 1]
    assert tracker.update(np.stack([left, right]), ids=[7, 5], frame=4).tolist() == [1, 0]
    with pytest.raises(ValueError, match="after frame 4"):
        tracker.update(left[None], frame=4)


@pytest.mark.parametrize("seed", SEEDS)
def test_short_gaps_are_interpolated_and_long_ones_stay_empty(seed):
    poses = walkers(90, people=3, channels="xys", seed=seed)
    present = np.random.default_rng(seed).random((90, 3)) < 0.6
    present[[39, 71], 1], present[40:71, 1], present[:, 2] = True, False, False
    expected = np.zeros_like(poses)
    for person, joint, channel in np.ndindex(2, 15, 3):
        known = np.flatnonzero(present[:, person])
        values = poses[known, person, joint, channel]
        expected[:, person, joint, channel] = np.interp(range(90), known, values)
    expected[40:71, 1] = 0
    np.testing.assert_allclose(fill_gaps(poses * present[..., None, None]), expected, rtol=1e-6)


def test_a_filled_joint_is_never_blended_with_an_unseen_one():
    poses = walkers(4, people=1)
    poses[1:3] = poses[3, 0, 0] = 0
    assert_array_equal(fill_gaps(poses)[:, 0, 0], poses[[0, 0, 3, 3], 0, 0])


@pytest.mark.parametrize("has_score", [False, True], ids=["3D", "2D"])
def test_real_pairs_are_linked(real_data, has_score):
    files = sorted((real_data / "sbu").rglob("skeleton_pos.txt"))
    right = 0
    for file in files:
        poses = read_sbu(file).poses
        if has_score:
            poses[..., 2] = 1
        linked = follow_shuffled(poses, has_score=has_score)
        right += np.array_equal(linked, poses) or np.array_equal(linked, poses[:, ::-1])
    assert right == len(files) == 282
