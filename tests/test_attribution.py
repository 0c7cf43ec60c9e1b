"""What decided a label, on made-up clips where that is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageSequence

import thct_jax
from tests.pose_files import write_npy
from tests.tiny import tiny_config
from thct_jax.data.synthetic import generate_clip
from thct_jax.inference.attribution import attribute
from thct_jax.inference.viewing import view
from thct_jax.reports.projection import project
from thct_jax.skeletons import SBU
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.training.loop import train

LIMBS = ["left_hand", "right_foot", "right_hand"]
STANDING = generate_clip("bow", np.random.default_rng(0))[0]


def gesture(limb, rng, person, start):
    """Both people fidget for 48 frames, and one lifts a limb for 20 of them."""
    poses = rng.normal(STANDING, 0.01, (48, *STANDING.shape))
    lift = 0.7 * np.sin(np.linspace(0, np.pi, 20))
    poses[start : start + 20, person, SBU.joint_names.index(limb), 1] += lift
    return poses.astype(np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("gestures"), np.random.default_rng(0)
    for split, count in [("train", 12), ("test", 5)]:  # The sizes that are compiled already.
        for limb in LIMBS:
            for take in range(count):
                poses = gesture(limb, rng, take % 2, rng.integers(28))
                write_npy(folder / f"raw/{split}/{limb}/{take}.npy", poses)
    prepare("poses", [folder / "raw"], "gestures", skeleton="sbu", synthetic=True)
    train(tiny_config(epochs=200, **{"data.name": "gestures"}), folder / "run")
    return thct_jax.load(folder / "run")


@pytest.mark.parametrize("limb", LIMBS)
@pytest.mark.parametrize(("person", "start"), [(0, 2), (1, 26)])
def test_a_trained_model_points_at_the_person_joint_and_frames(model, limb, person, start):
    poses = gesture(limb, np.random.default_rng(1), person, start)
    assert model.predict([poses])[0].label == limb
    weights = attribute(model, poses, limb)
    frame, *where = np.unravel_index(weights.argmax(), weights.shape)
    assert where == [person, SBU.joint_names.index(limb)] and start - 2 <= frame < start + 20
    assert weights.max() == 1 and weights.min() >= 0


def reading(rule):
    """A stand-in model, whose first class has the logit `rule(poses)`."""
    return SimpleNamespace(
        classes=["yes", "no"],
        run=SimpleNamespace(layout=SimpleNamespace(has_score=False)),
        preprocess=lambda clips: [clip.poses for clip in clips],
        logits=lambda batch: np.array([[rule(poses), 0] for poses in batch]),
    )


@pytest.mark.parametrize("frames", [40, 4000])
def test_movement_that_the_model_ignores_is_not_shaded(frames):
    poses = np.random.default_rng(0).normal(size=(frames, 2, 5, 3)).astype(np.float32)
    poses[:, 0] *= 10

    def rule(poses):
        return poses[len(poses) // 2 : 3 * len(poses) // 4, 1, 3].var(axis=0).sum()

    weights = attribute(reading(rule), poses, "yes")
    assert weights[frames // 2 : 3 * frames // 4, 1, 3].sum() > 0.99 * weights.sum()


def test_a_posture_is_shaded_throughout_and_an_unseen_joint_never():
    poses = np.ones((10, 2, 5, 3), np.float32)
    poses[4] = 0
    weights = attribute(reading(lambda poses: poses[:, 0, 2].mean()), poses, "yes")
    expected = np.zeros_like(weights)
    expected[:, 0, 2] = np.arange(10) != 4
    np.testing.assert_array_equal(weights, expected)


def test_view_shades_and_names_them(model, tmp_path):
    poses = gesture("right_hand", np.random.default_rng(1), person=1, start=26)
    said = view(str(write_npy(tmp_path / "a.npy", poses)), model.run.folder, tmp_path / "a.gif")
    assert "on entity 1, most on right_hand" in said
    with Image.open(tmp_path / "a.gif") as gif:
        frames = np.array([frame.convert("RGB") for frame in ImageSequence.Iterator(gif)], int)
    is_yellow = (frames[..., 1] > 200) & (frames[..., 2] < 110)
    figures, bar = is_yellow[:, :345], is_yellow[0, 353]
    frame = figures.sum(axis=(1, 2)).argmax()
    assert 24 <= frame < 46 and not figures[:18].any()
    assert bar[len(bar) // 2 :].any() and not bar[: len(bar) // 3].any()
    hand = project(poses, model.run.layout, 48)[frame, 1, SBU.joint_names.index("right_hand")]
    np.testing.assert_allclose(np.argwhere(figures[frame]).mean(axis=0), 360 * hand[::-1], atol=6)
