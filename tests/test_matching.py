"""Joints and entities go by name, between files and against a model."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pose_files import walkers
from thct_jax.clip import Clip
from thct_jax.data.matching import conform, converter, same_axes, with_skeleton
from thct_jax.data.survey import LayoutOptions, Survey
from thct_jax.errors import UserError
from thct_jax.formats.bones import choose_skeleton
from thct_jax.skeletons import BODY_25, BODY_25B, COCO_17, KNOWN, NTU, SBU, Layout, Skeleton

# COCO's joints among OpenPose's, from the two tools' own lists.
COCO_IN_BODY_25 = [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]
MOUSE = ("nose", "neck", "tail")


def clip_of(skeleton, **fields):
    return Clip(walkers(joints=len(skeleton.parents)), "clip", skeleton=skeleton, **fields)


def named(names, entity_names=None, **fields):
    poses = walkers(people=len(entity_names or "ab"), joints=len(names))
    return Clip(poses, "clip", joint_names=tuple(names), entity_names=entity_names, **fields)


def layout_of(*clips, skeleton=None):
    survey = Survey(len(clips))
    for clip in clips:
        survey.add(clip)
    return survey.layout(LayoutOptions(skeleton))


def test_body_25_is_mapped_to_coco_and_refused_by_ntu():
    clip = clip_of(BODY_25)
    poses = conform(clip, Layout((COCO_17,) * 2)).poses
    assert_array_equal(poses, clip.poses[:, :, COCO_IN_BODY_25])
    with pytest.raises(UserError, match=r"body25, which lacks .*spine_mid, head, left_hand"):
        conform(clip, Layout((NTU,) * 2))


@pytest.mark.parametrize("skeleton", KNOWN, ids=lambda skeleton: skeleton.name)
def test_any_order_and_further_joints_give_the_same_poses(skeleton):
    names = [name.upper() for name in (*skeleton.joint_names, "racket")]
    clip, order = named(names), np.random.default_rng(0).permutation(len(names))
    shuffled = Clip(clip.poses[:, :, order], "", joint_names=tuple(names[j] for j in order))
    assert_array_equal(conform(shuffled, Layout((skeleton,) * 2)).poses, clip.poses[:, :, :-1])


def test_a_model_without_names_gets_the_order_that_its_bones_show():
    order = np.argsort(SBU.joint_names)
    usual, in_file = walkers(), SBU.reordered(order.tolist())
    clip = Clip(usual[:, :, order], "", joint_names=in_file.joint_names)
    for trained_on, expected in ((SBU, usual), (in_file, clip.poses)):
        model = Layout((Skeleton("inferred", trained_on.parents),) * 2)
        assert_array_equal(conform(clip, model).poses, expected)


def test_numbered_joints_go_by_position_against_named_ones():
    clip = named([f"pt{joint}" for joint in range(15)])
    assert_array_equal(conform(clip, Layout((SBU,) * 2)).poses, clip.poses)


def test_the_users_skeleton_overrides_a_readers_guess_but_not_a_files_names():
    guessed, coco = clip_of(BODY_25), Layout((COCO_17,) * 2)
    assert_array_equal(
        conform(with_skeleton(guessed, BODY_25B), coco).poses, guessed.poses[:, :, :17]
    )
    stated = named(BODY_25.joint_names)
    assert with_skeleton(stated, NTU) is stated


@pytest.mark.parametrize(
    ("names", "slots"),
    [
        (("Intruder", "Resident"), [1, 0]),
        (("intruder",), [-1, 0]),
        (("toy", "intruder", "resident"), [2, 1]),
        (("intruder", "mouse 7"), [1, 0]),
        (("ana", "ben"), [0, 1]),
    ],
)
def test_named_entities_take_their_own_slots(names, slots):
    clip = named(SBU.joint_names, names)
    poses, ids = conform(clip, Layout((SBU,) * 2, entity_names=("resident", "intruder")))
    assert ids.tolist() == slots
    for slot, entity in enumerate(slots):
        assert_array_equal(poses[:, slot], clip.poses[:, entity] * (entity >= 0))


def test_a_trackers_fragment_does_not_get_a_slot_by_its_name():
    clip = named(SBU.joint_names, ("track_0", "track_1", "track_2"))
    clip.poses[1:, 0] = 0
    placed = conform(clip, Layout((SBU,) * 2, entity_names=("track_0", "track_1")))
    assert sorted(placed.ids) == [1, 2]


def test_layouts_are_converted_or_refused_before_any_clip_is_read():
    body, coco, ntu = (Layout((skeleton,) * 2) for skeleton in (BODY_25, COCO_17, NTU))
    poses = walkers(joints=25)
    assert_array_equal(converter(body, coco, "data")(poses), poses[:, :, COCO_IN_BODY_25])
    with pytest.raises(UserError, match="data: has the skeleton body25"):
        converter(body, ntu, "data")
    assert same_axes(body, dataclasses.replace(body, fps=30)) and not same_axes(body, ntu)
    pair, swapped = (dataclasses.replace(body, entity_names=tuple(n)) for n in ("ab", "ba"))
    assert same_axes(pair, body) and not same_axes(pair, swapped)


def test_clips_share_the_joints_of_most_or_a_known_skeleton_that_all_have():
    assert layout_of(clip_of(BODY_25), clip_of(BODY_25), clip_of(COCO_17)).skeletons[0] == COCO_17
    assert layout_of(named(MOUSE[::-1]), named(MOUSE), named(MOUSE)).joint_names == MOUSE
    with pytest.raises(UserError, match=r"lacks 1 of the 3 joints that are needed: tail\."):
        layout_of(named(MOUSE[:2]), named(MOUSE), named(MOUSE))
    with pytest.raises(UserError, match="has the skeleton ntu, which lacks"):
        layout_of(clip_of(BODY_25), clip_of(BODY_25), clip_of(NTU))


def test_a_stated_skeleton_lends_its_bones_to_joints_with_other_names():
    names = tuple("abcdefghijklmno")
    (skeleton, _) = layout_of(named(names), skeleton=SBU).skeletons
    assert (skeleton.parents, skeleton.joint_names) == (SBU.parents, names)


def test_only_names_and_rates_that_hold_across_files_are_stored():
    def stored(*files):
        layout = layout_of(*(named(MOUSE, tuple(names), fps=fps) for names, fps in files))
        return layout.entity_names, layout.fps

    assert stored(("ab", 30), ("ba", 29.97), ("ab", 30), ("b", None)) == (("a", "b"), 30)
    assert stored(("ab", 25), ("cd", 24)) == (None, None)


def test_a_file_of_bones(tmp_path):
    path = tmp_path / "mouse.csv"
    path.write_text("Joint;Parent\nnose;Neck\nneck;\ntail;neck\n")
    assert choose_skeleton(str(path)) == Skeleton("custom", (1, 1, 1), joint_names=MOUSE)
    path.write_text("joint,parent\n3,2\n1,-1\n2,1\n")
    assert choose_skeleton(str(path)) == Skeleton("custom", (0, 0, 1))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,\na,", "line 3: the joint is empty or repeated"),
        ("a,\nb,c", "line 3: the parent 'c' has no row"),
        ("a,b\nb,a", "line 2: its parents go round in a circle"),
        ("", "lists 0 joints"),
    ],
)
def test_faulty_bones_are_named(tmp_path, rows, message):
    (tmp_path / "bones.csv").write_text(f"joint,parent\n{rows}\n")
    with pytest.raises(UserError, match=message):
        choose_skeleton(str(tmp_path / "bones.csv"))
