import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence
from scipy.spatial.transform import Rotation

from thct_jax.data.synthetic import CLASSES, generate_clip
from thct_jax.errors import UserError
from thct_jax.reports.animation import MAX_FRAMES, write_animation
from thct_jax.reports.projection import ASPECT, entity_colour, project, visible_bones
from thct_jax.skeletons import H2O_HAND, H2O_OBJECT, SBU, Layout, Skeleton

PEOPLE = Layout((SBU, SBU))
UNKNOWN = Layout((Skeleton("unknown", tuple(range(15))),) * 2)
HEAD, TORSO, FEET = 0, 2, [11, 14]


def clip(name="handshake"):
    return generate_clip(name, np.random.default_rng(0))


def tilt(view):
    """Degrees by which the people, on average, lean on the screen."""
    right, down = (view[:, :, HEAD] - view[:, :, FEET].mean(axis=2)).mean(axis=(0, 1))
    return abs(np.degrees(np.arctan2(right, -down)))


@pytest.mark.parametrize("layout", [PEOPLE, UNKNOWN])
@pytest.mark.parametrize("name", CLASSES)
def test_people_stand_side_by_side_in_any_axes_units_and_origin(name, layout):
    for rotation in Rotation.random(5, rng=0).as_matrix():
        view = project(clip(name) @ rotation * 1000 + 30_000, layout, 100)
        assert tilt(view) < 10
        assert np.abs(view[:, 0, TORSO, 0] - view[:, 1, TORSO, 0]).max() > 0.3
        assert (view > 0).all() and (view < [ASPECT, 1]).all()


@pytest.mark.parametrize("layout", [PEOPLE, UNKNOWN])
def test_real_people_stand_upright(real_data, layout):
    paths = list((real_data / "sbu").rglob("skeleton_pos.txt"))
    assert len(paths) == 282
    for path in paths:
        poses = np.loadtxt(path, delimiter=",")[:, 1:].reshape(-1, 2, 15, 3) * [2560, 1920, 1280]
        assert tilt(project(poses, layout, 100)) < 20, path


@pytest.mark.parametrize("y_scale", [-200, 200])
def test_pixels_keep_their_shape_and_a_confidence_is_no_coordinate(y_scale):
    poses = clip() * [200, y_scale, 1] + [600, 500, 0]
    view = project(poses, Layout((SBU, SBU), coordinates=2, has_score=True), 100).reshape(-1, 2)
    image = (clip()[..., :2] * [1, -1]).reshape(-1, 2)
    scale = np.ptp(view[:, 1]) / np.ptp(image[:, 1])
    np.testing.assert_allclose(view - view[0], (image - image[0]) * scale, atol=1e-5)


def test_absent_joints_are_not_drawn_and_do_not_move_the_view():
    whole = clip() + 100
    poses = whole.copy()
    poses[5, 1] = poses[:, 0, 4] = 0
    view = project(poses, PEOPLE, 100)
    assert (np.isnan(view[..., 0]) == (poses[..., 0] == 0)).all()
    assert np.nanmax(np.abs(view - project(whole, PEOPLE, 100))) < 0.02
    assert [len(visible_bones(joints, SBU)) for joints in view[5]] == [12, 0]


def animate(tmp_path, poses, layout=PEOPLE, caption="", legend=None):
    write_animation(poses, layout, tmp_path / "clip.gif", caption, legend)
    with Image.open(tmp_path / "clip.gif") as gif:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


def pixels_of(entity, frame):
    return np.abs(frame - np.array(ImageColor.getrgb(entity_colour(entity)))).max(axis=-1) < 10


def test_each_entity_is_drawn_at_its_joints_in_its_colour(tmp_path):
    poses = clip()[:6]
    poses[0] = poses[2, 1] = 0
    frames = animate(tmp_path, poses)
    drawn = [[pixels_of(entity, frame).any() for entity in (0, 1)] for frame in frames]
    assert drawn == poses.any(axis=(2, 3)).tolist()
    for entity, joints in enumerate(project(poses, PEOPLE, 6)[-1] * len(frames[-1])):
        columns, rows = joints.astype(int).T
        assert pixels_of(entity, frames[-1])[rows, columns].all()


def test_one_frame_of_hands_and_a_box(tmp_path):
    poses = np.random.default_rng(0).normal(size=(1, 3, 21, 3))
    (frame,) = animate(tmp_path, poses, Layout((H2O_HAND, H2O_HAND, H2O_OBJECT)))
    assert all(pixels_of(entity, frame).sum() > 500 for entity in range(3))
    assert len(visible_bones(poses[0, 2, :, :2], H2O_OBJECT)) == 12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 1])
def test_a_clip_of_nobody_or_of_one_point(tmp_path, value):
    frame = animate(tmp_path, np.full((2, 2, 15, 3), value, np.float32))[0]
    assert pixels_of(1, frame).any() == bool(value)


def test_a_long_clip_is_subsampled_from_end_to_end(tmp_path):
    poses = np.tile(clip(), (500, 1, 1, 1))
    poses[0, 0] = poses[-1, 1] = 0
    frames = animate(tmp_path, poses)
    assert len(frames) == MAX_FRAMES
    assert not pixels_of(0, frames[0]).any() and not pixels_of(1, frames[-1]).any()


@pytest.mark.parametrize("caption", ["hug", "café 拥抱 🙂 \udce9\nmore", "W" * 1000])
def test_any_caption_fits_below_the_clip(tmp_path, caption):
    (plain,), (captioned,) = (animate(tmp_path, clip()[:1], caption=text) for text in ("", caption))
    assert (captioned[: len(plain)] == plain).all()
    ink = (captioned[len(plain) :] < 128).all(axis=-1)
    assert ink.any() and not ink[:, [0, -1]].any() and not ink[-1].any()


def test_only_a_gif_is_written(tmp_path):
    with pytest.raises(UserError, match=r"clip\.npy.*\.gif"):
        write_animation(clip(), PEOPLE, tmp_path / "clip.npy")


def test_the_legend_names_each_entity_in_its_colour(tmp_path):
    (plain,) = animate(tmp_path, clip()[:1])
    (frame,) = animate(tmp_path, clip()[:1], legend={0: "resident", 1: "W" * 500})
    left, right = np.split(frame[len(plain) :], 2, axis=1)
    drawn = [[pixels_of(entity, half).any() for half in (left, right)] for entity in (0, 1)]
    assert drawn == [[True, False], [False, True]]
