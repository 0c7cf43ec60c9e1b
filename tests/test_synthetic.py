import numpy as np
import pytest

from thct_jax.data.synthetic import CLASSES, generate_clip, write_demo_clips
from thct_jax.data.synthetic_body import LENGTHS, REST, pose_body
from thct_jax.skeletons import SBU

HEAD, NECK, TORSO, HANDS, FEET = 0, 1, 2, [5, 8], [11, 14]


def takes(name, count=20):
    rng = np.random.default_rng(0)
    return [generate_clip(name, rng) for _ in range(count)]


def test_a_posed_body_has_its_joints_where_geometry_puts_them():
    pose = dict.fromkeys(REST, 0) | {"right_arm": 90, "right_elbow": 90, "left_leg": 90, "step": 2}
    body = pose_body({name: np.full(2, value) for name, value in pose.items()}, LENGTHS)[0]
    assert body[HEAD] == pytest.approx([2, 0.86 + 0.5 + 0.2, 0])
    assert body[8] - body[6] == pytest.approx([0.29, 0.33, 0])  # Right hand from its shoulder.
    assert body[FEET] == pytest.approx(np.array([[2.86, 0.86, -0.1], [2, 0, 0.1]]))


def test_bones_keep_their_length_in_any_pose():
    rng = np.random.default_rng(0)
    body = pose_body({name: rng.uniform(-90, 90, 30) for name in REST}, LENGTHS)
    bones = np.linalg.norm(body - body[:, list(SBU.parents)], axis=-1)
    assert np.ptp(np.delete(bones, [9, 12], axis=1), axis=0).max() < 1e-9  # The waist bends.


@pytest.mark.parametrize("name", CLASSES)
def test_clips_are_upright_people_in_metres(name):
    clips = takes(name)
    assert len({len(clip) for clip in clips}) > 5
    for clip in clips:
        assert clip.dtype == np.float32 and clip.shape[1:] == (2, 15, 3)
        heights = np.median(clip[:, :, HEAD, 1] - clip[:, :, FEET, 1].min(axis=-1), axis=0)
        assert (heights > 1.1).all() and (heights < 1.9).all()


def gap(clip):
    return np.linalg.norm(clip[:, 0, TORSO] - clip[:, 1, TORSO], axis=-1)


def reach(clip, joints, targets):
    """How near one person's joints come to the other's targets."""
    offsets = clip[:, :, joints, None] - clip[:, ::-1, None, targets]
    return np.linalg.norm(offsets, axis=-1).min()


@pytest.mark.parametrize(
    ("name", "happens"),
    [
        ("bow", lambda clip: (clip[:, :, NECK, 1] - clip[:, :, TORSO, 1]).min() < 0.17),
        ("handshake", lambda clip: reach(clip, HANDS, HANDS) < 0.25),
        ("high five", lambda clip: (clip[:, :, HANDS, 1] > clip[:, :, [HEAD], 1]).any()),
        ("hug", lambda clip: gap(clip).min() < 0.45),
        ("kick", lambda clip: np.ptp(clip[:, :, FEET, 1], axis=-1).max() > 0.35),
        ("punch", lambda clip: reach(clip, HANDS, [HEAD, NECK]) < 0.45),
        ("push", lambda clip: reach(clip, HANDS, [NECK, TORSO]) < 0.35),
        ("walk apart", lambda clip: gap(clip)[-1] > gap(clip)[0] + 1.2),
    ],
)
def test_each_class_shows_its_action(name, happens):
    assert np.mean([happens(clip) for clip in takes(name)]) >= 0.8


def test_the_files_follow_the_seed_and_no_clip_repeats(tmp_path):
    def written(name, seed):
        write_demo_clips(tmp_path / name, seed, train=3, test=2)
        paths = (tmp_path / name).rglob("*.npy")
        return {path.relative_to(tmp_path / name): path.read_bytes() for path in paths}

    first, other = written("first", 0), written("other", 1)
    assert first == written("again", 0)
    assert len({*first.values(), *other.values()}) == 2 * 5 * len(CLASSES)
    assert {path.parts[:2] for path in first} == {
        (split, name) for split in ("train", "test") for name in CLASSES
    }
