"""What `custom` chooses from the data, and that it keeps whatever tells classes apart."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.processes import thct
from tests.tiny import TINY_CLASSES
from thct_jax.config import CHOOSABLE, flatten, keys_to_choose, load_config, override
from thct_jax.data.batches import Batches
from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.preprocess import Preprocessing
from thct_jax.data.synthetic import generate_clip
from thct_jax.data.views import Views
from thct_jax.evaluation.evaluate import score_split
from thct_jax.skeletons import H2O_HAND, SBU, Layout, Skeleton
from thct_jax.training.choices import choose
from thct_jax.training.fitting import describe_run
from thct_jax.training.in_memory import fit

PAIR = Layout((SBU, SBU))
LEFT_HAND, RIGHT_HAND = (SBU.joint_names.index(f"{side}_hand") for side in ("left", "right"))
# Only the model's size and the time are cut. All else is chosen as for a user.
NARROW = {
    "epochs": 60,
    "calibrate": False,
    "model.cnn.width": 16,
    "model.transformer.embedding_width": 16,
    "model.transformer.widths": (16,),
}


def data_of(make, layout=PAIR, count=64, classes=2):
    """`make(label, rng)` gives a clip."""
    rng, labels = np.random.default_rng(0), np.arange(count) % classes
    splits = [
        Split.from_arrays([make(label, rng) for label in labels], labels, name=name)
        for name in ("train", "test")
    ]
    return Dataset.from_splits(splits, list(map(str, range(classes))), layout)


def chosen_for(dataset, **keys):
    config = load_config("custom")
    override(config, keys)
    return choose(config, dataset)


def standing(rng, frames=24):
    """Two synthetic people who sway a little, with y up."""
    pose = STANDING * rng.uniform(0.9, 1.1) + rng.normal(0, 0.01, STANDING.shape)
    return pose + rng.normal(0, 0.001, (frames, *pose.shape)).cumsum(axis=0)


STANDING = generate_clip(TINY_CLASSES[0], np.random.default_rng(0))[0]
STANDING = (STANDING - STANDING.mean(axis=(0, 1))) / np.ptp(STANDING[..., 1]) * 1.7


def waving(clip, entity, joint):
    clip[:, entity, joint, 1] += 0.3 * np.sin(np.linspace(0, 9, len(clip)))
    return clip


def twitch_in_a_long_clip(label, rng):
    """It lasts 4 of 300 frames, which 32 evenly spaced ones would mostly miss."""
    clip, start = standing(rng, 300)[:, :1], rng.integers(40, 260)
    clip[start : start + 4, 0, RIGHT_HAND, 1] += 0.4 * label
    return clip


def which_hand_moves(label, rng):
    """The hands lie anywhere, so only their order says which is which."""
    hand = np.random.default_rng(1).normal(0, 0.05, (21, 3))
    clip = hand + rng.normal(0, 0.2, (2, 1, 3)) + rng.normal(0, 0.001, (24, 2, 21, 3))
    clip[:, label] += 0.2 * np.sin(np.linspace(0, 9, 24))[:, None, None]
    return clip


def alone_and_stepping_forward_or_back(label, rng):
    clip = standing(rng)
    clip[:, 0] += np.linspace(0, 0.6 - 1.2 * label, 24)[:, None, None] * (0, 0, 1)
    clip = clip @ Rotation.from_euler("y", rng.uniform(-np.pi, np.pi)).as_matrix()
    clip[:, 1] = 0
    return clip


def standing_or_lying(label, rng):
    return standing(rng) @ Rotation.from_euler("x", label * np.pi / 2).as_matrix()


@pytest.mark.parametrize(
    ("make", "layout"),
    [
        (twitch_in_a_long_clip, Layout((SBU,))),
        (which_hand_moves, Layout((H2O_HAND, H2O_HAND))),
        (alone_and_stepping_forward_or_back, PAIR),
        (standing_or_lying, PAIR),
    ],
)
def test_classes_that_differ_in_one_thing_are_learned(make, layout):
    dataset, config = data_of(make, layout), load_config("custom")
    override(config, NARROW)
    run, checkpoint = fit(config, dataset)
    scores = score_split(run, checkpoint.variables, dataset.splits["test"])
    for logits in (scores.logits, scores.streams["transformer"]):  # That stream turns the bodies.
        assert (logits.argmax(axis=1) == scores.labels).mean() >= 0.9


def either_hand_or_none(label, rng):
    clip = standing(rng)
    return waving(clip, rng.integers(2), rng.choice([LEFT_HAND, RIGHT_HAND])) if label else clip


def approaching_or_departing(label, rng):
    """The first person is always the one on the left."""
    clip = standing(rng)
    clip[..., 0] += np.linspace(0, 0.3 - 0.6 * label, 24)[:, None, None] * [[1], [-1]]
    clip[..., 0] += np.array([[-2], [2]]) - clip[0, :, :, :1].mean(axis=1)
    return clip


@pytest.mark.parametrize(
    ("make", "mirror", "shuffle"),
    [
        (either_hand_or_none, True, True),
        (lambda label, rng: waving(standing(rng), 0, RIGHT_HAND * label), True, True),
        (lambda label, rng: waving(standing(rng), 0, (LEFT_HAND, RIGHT_HAND)[label]), False, True),
        (lambda label, rng: waving(standing(rng), label, 0), True, False),
        (approaching_or_departing, True, True),
    ],
    ids=["symmetric", "always right-handed", "left or right", "who acts", "ordered by side"],
)
def test_a_change_that_exchanges_classes_is_left_out(make, mirror, shuffle):
    augment = chosen_for(data_of(make)).augment
    assert (augment.mirror > 0, augment.shuffle_entities) == (mirror, shuffle)


@pytest.mark.parametrize(("names", "shuffle"), [(("cat", "mouse"), False), (("p1", "p2"), True)])
def test_named_roles_keep_their_order(names, shuffle):
    dataset = data_of(either_hand_or_none, dataclasses.replace(PAIR, entity_names=names))
    assert chosen_for(dataset).augment.shuffle_entities is shuffle


@pytest.mark.parametrize("up", range(3))
def test_clips_are_turned_about_the_axis_that_the_cameras_stand_around(up):
    def filmed(spread):
        def make(label, rng):
            turn = Rotation.from_euler("y", rng.uniform(-spread, spread)).as_matrix()
            return np.roll(either_hand_or_none(label, rng) @ turn, up - 1, axis=-1)

        return data_of(make)

    wide = chosen_for(filmed(0.6)).augment
    np.testing.assert_allclose(wide.turn_axis, np.eye(3)[up], atol=0.1)
    assert wide.turn > 0.5 > 0.1 > chosen_for(filmed(0)).augment.turn
    assert wide.mirror_axis != up
    assert chosen_for(filmed(0.6), **{"augment.rotation": 0.1}).augment.turn == 0


@pytest.mark.parametrize(("spread", "turn"), [(0.4, 0), (np.pi, 1)])
def test_2d_clips_are_turned_only_where_bodies_point_anywhere(spread, turn):
    def make(_, rng):
        tilt = Rotation.from_euler("z", rng.uniform(-spread, spread)).as_matrix()
        return (standing(rng) @ tilt)[..., :2]

    assert chosen_for(data_of(make, Layout((SBU, SBU), 2))).augment.turn == turn


@pytest.mark.parametrize("count", [2, 12, 300])
def test_every_key_gets_a_value_that_suits_the_data_and_the_users_keys_win(count):
    dataset = data_of(lambda _, rng: standing(rng, 100), count=count)
    config = chosen_for(dataset)
    assert not keys_to_choose(config) and config.batch_size % 4 == 0
    assert config.batch_size <= max(count, 4) and 50 <= config.data.frames <= 64
    own = chosen_for(dataset, epochs=3, **{"data.frames": 8})
    assert (own.epochs, own.data.frames, own.model.transformer.window[0]) == (3, 8, 1)


def test_a_run_that_goes_on_keeps_what_was_chosen_for_it(tmp_path):
    dataset, config = data_of(either_hand_or_none), load_config("custom")
    first = describe_run(config, dataset, tmp_path, None)
    config.epochs = 10 * first.config.epochs
    longer = describe_run(config, dataset, tmp_path, first)
    assert flatten(longer.config) == flatten(first.config) | {"epochs": config.epochs}
    assert (first.chosen, longer.chosen) == (CHOOSABLE, CHOOSABLE[1:])


def test_a_runs_folder_is_a_config(run):
    _, said = thct("train", f"--config={run}", "--config.epochs=13", f"--workdir={run}", devices=4)
    assert "Resuming from step 48" in said


def test_a_view_turns_and_mirrors_coordinates_and_keeps_confidences():
    names = ("nose", "LEar", "REar")
    layout = Layout((Skeleton("", (0, 0, 0), joint_names=names),), 2, has_score=True)
    poses = np.float32([[1, 0, 0.5], [1, 2, 0.6], [0, 0, 0]]) * np.ones((2, 1, 1, 1, 1), np.float32)
    changed = Views(layout, np.pi / 2, (0, 1, 0), 0.5, 0)(poses, np.array([[0, 0.5], [1, 1]]))
    np.testing.assert_allclose(changed[0, 0, 0], [[-1, 0, 0.5], [0, 0, 0], [-1, 2, 0.6]], atol=1e-6)
    np.testing.assert_allclose(changed[1, 0, 0], [[0, -1, 0.5], [2, -1, 0.6], [0, 0, 0]], atol=1e-6)


def ramp_batches(labels, **options):
    """Frame t of clip i holds 1000 i + t + 1."""
    ramps = [(1000 * i + np.arange(1.0, 51)).reshape(-1, 1, 1, 1) for i in range(len(labels))]
    return Batches(ramps, labels, Preprocessing(25, 1, False), len(labels), 0, 1, 1, **options)


@pytest.mark.parametrize(("balance", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_rare_classes_are_drawn_more_often(balance, share):
    batches = ramp_batches(np.repeat([0, 1], [90, 10]), balance=balance)
    assert np.mean([batches.at(step)[1] for step in range(10)]) == pytest.approx(share, abs=0.01)


def test_equal_classes_give_each_clip_once_and_warped_time_runs_forwards():
    poses = ramp_batches(np.arange(40) % 4, balance=0.5, time_warp=1).at(3)[0].squeeze()
    assert sorted(poses[:, 0] // 1000) == list(range(40))
    steps = np.diff(poses, axis=1)
    assert 0 < steps.min() < 1.5 and 2.5 < steps.max() < 4
    assert np.ptp(poses, axis=1).min() > 45
