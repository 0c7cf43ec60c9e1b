import itertools
import json
import os
import pickle
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pose_files import (
    walkers,
    write_alphapose,
    write_annotations,
    write_csv,
    write_manifest,
    write_npy,
    write_openpose,
)
from thct_jax import skeletons
from thct_jax.data.layouts import infer_skeleton
from thct_jax.data.records import open_dataset
from thct_jax.errors import UserError
from thct_jax.formats.labels.annotations import list_annotations
from thct_jax.tfds_builders.prepare import prepare

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "mes données").mkdir()
    return tmp_path / "mes données"


@pytest.fixture
def build(tmp_path):
    def build(*sources, name="mine", protocol="", **options):
        prepare("poses", sources, name=name, data_dir=str(tmp_path / "data"), **options)
        return open_dataset(name, protocol, data_dir=str(tmp_path / "data"))

    return build


def write_classes(folder, count=5, **options):
    names = [f"{label}/{take}.npy" for label in ("hug", "kick") for take in range(count)]
    clips = {name: walkers(seed=seed, **options) for seed, name in enumerate(names)}
    for name, poses in clips.items():
        write_npy(folder / name, poses)
    return clips


def contents(dataset):
    """{id: (split, class, poses)}."""
    return {
        clip_id: (split.name, dataset.classes[label], poses)
        for split in dataset.splits.values()
        for clip_id, label, poses in zip(split.ids, split.labels, split.poses(), strict=True)
    }


def test_class_folders_get_a_seeded_stratified_split(raw, build):
    clips = write_classes(raw, count=10)
    (raw / "__MACOSX/hug").mkdir(parents=True)
    for stray in (".DS_Store", "__MACOSX/hug/0.npy", "hug/._0.npy", "hug/0.png", "hug/notes.txt"):
        (raw / stray).write_text("Filmed on 3 May")
    dataset = build(raw)
    assert contents(dataset).keys() == clips.keys()
    for name, (_, label, poses) in contents(dataset).items():
        assert name.startswith(label)
        assert_array_equal(poses, clips[name])
    assert np.bincount(dataset.splits["test"].labels).tolist() == [2, 2]
    assert (dataset.layout.shape, dataset.layout.has_score) == ((2, 15, 3), False)
    assert not dataset.caveats
    assert build(shutil.move(raw, raw.with_name("moved"))).fingerprint == dataset.fingerprint


def test_split_folders_of_mixed_formats(raw, build):
    poses = [walkers(joints=18, channels="xys", seed=seed) for seed in range(4)]
    write_openpose(raw / "Train/10/a", poses[0], shuffle_seed=0)
    write_alphapose(raw / "Train/9/b/results.json", poses[1], shuffle_seed=0)
    write_csv(raw / "val/9/c.csv", poses[2], "xys")
    write_npy(raw / "test/10/d.npy", poses[3])
    write_openpose(raw / "test/10/empty", 0 * poses[0])
    dataset = build(raw, synthetic=True)
    assert dataset.classes == ["9", "10"]
    assert dataset.layout == skeletons.Layout((skeletons.COCO_18,) * 2, 2, has_score=True)
    found = contents(dataset)
    assert {name: split for name, (split, *_) in found.items()} == {
        "Train/10/a": "train",
        "Train/9/b/results.json": "train",
        "val/9/c.csv": "validation",
        "test/10/d.npy": "test",
    }
    assert_array_equal([stored for *_, stored in found.values()], poses)
    assert dataset.caveats == [
        "The data is synthetic.",
        "Left out, because nobody is in them: test/10/empty.",
    ]


def test_a_lone_person_is_padded_and_a_crowd_is_cut(raw, build):
    write_classes(raw, count=8)
    alone = walkers(people=1, seed=50)
    write_npy(raw / "hug/alone.npy", alone)
    write_npy(raw / "hug/crowd.npy", walkers(people=5))
    dataset = build(raw)
    assert_array_equal(contents(dataset)["hug/alone.npy"][2], np.hstack([alone, 0 * alone]))
    assert dataset.caveats == ["Cut to their main 2 entities: hug/crowd.npy."]
    assert build(raw, entities=5).layout.shape == (5, 15, 3)


def test_a_third_channel_is_guessed_only_where_it_is_plain(raw, build):
    clips = write_classes(raw, channels="xys")
    clips["hug/0.npy"][2, 0, 3, 2] = 0
    write_npy(raw / "hug/0.npy", clips["hug/0.npy"])
    dataset = build(raw)
    assert dataset.layout.has_score
    assert not contents(dataset)["hug/0.npy"][2][2, 0, 3].any()
    for name, poses in clips.items():
        write_npy(raw / name, poses / (400, 400, 1))
    with pytest.raises(UserError, match="--channels=xyz or --channels=xys"):
        build(raw)
    assert build(raw, channels="xyz").layout.coordinates == 3


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("hug/0.npy", {}, r"hug/0\.npy: has shape \(12, 2, 17, 3\).*entities, 15, 3"),
        ("train/hug/0.npy", {}, "outside the SPLIT/CLASS folders"),
        ("Kick/9.npy", {}, "classes 'Kick' and 'kick'"),
        (None, {"skeleton": "ntu"}, "15 joints, but ntu has 25"),
        (None, {"skeleton": "cat"}, "no skeleton called 'cat'"),
        (None, {"channels": "xy"}, "channels xyz or xys, not xy"),
        (None, {"entities": 0}, "--entities is 0"),
    ],
)
def test_mistakes_are_named(raw, build, file, options, message):
    write_classes(raw)
    if file:
        write_npy(raw / file, walkers(joints=17))
    with pytest.raises(UserError, match=message):
        build(raw, **options)


def test_a_copy_stays_beside_its_original(raw, build):
    for name in write_classes(raw):
        shutil.copy(raw / name, raw / name.replace(".", " copy."))
    test_ids = build(raw).splits["test"].ids
    assert len(test_ids) == 2 * len({name.replace(" copy", "") for name in test_ids}) == 4


def test_a_manifest_keeps_subjects_on_one_side(raw, build):
    rows = [
        (name.replace("/", "\\"), name[:3], int(name[-5]) // 2) for name in write_classes(raw, 10)
    ]
    write_manifest(raw / "clips.csv", "Path Label Subject", rows)
    dataset = build(raw)
    assert dataset.classes == ["hug", "kic"]
    assert len(dataset.splits["test"].ids) == 4
    assert len({int(name[-5]) // 2 for name in dataset.splits["test"].ids}) == 1


@pytest.mark.parametrize("recordings", [1, 5])
def test_cuts_of_a_recording_stay_together_or_say_so(raw, build, recordings):
    poses = [walkers(40, seed=seed) for seed in range(recordings)]
    for take in range(recordings):
        write_csv(raw / f"{take}.csv", poses[take], first_frame=100)
    cuts = itertools.product(range(recordings), range(4))
    rows = [(f"{take}.csv", "ab"[n % 2], 100 + 10 * n, 110 + 10 * n) for take, n in cuts]
    dataset = build(write_manifest(raw / "m.csv", "path label start end", rows))
    assert_array_equal(contents(dataset)["0.csv[130:140]"][2], poses[0][30:])
    train, test = ({name[0] for name in split.ids} for split in dataset.splits.values())
    assert len(test) == 1
    assert (
        bool(train & test) == ("sees the recordings" in str(dataset.caveats)) == (recordings == 1)
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gone.npy,a,test,,", "line 3: there is no .*gone.npy"),
        ("hug/0.npy,b,test,,", "line 3: lists hug/0.npy a second time"),
        ("hug/1.npy,,test,,", "line 3: label is empty"),
        ("hug/1.npy,b,,,", "line 3: split is empty"),
        ("hug/1.npy,b,exam,,", "line 3: the split is 'exam'"),
        ("hug/1.npy,b,test,5,5", "line 3: end 5 is not after"),
        ("hug/1.npy,b,test,5,13", "1.npy: has the frames 0 to 11"),
    ],
)
def test_a_faulty_manifest_is_named(raw, build, row, message):
    write_classes(raw, count=2)
    rows = [["hug/0.npy,a,train,,"], [row]]
    with pytest.raises(UserError, match=message):
        build(write_manifest(raw / "m.csv", "path label split start end", rows))


def test_annotations_give_each_protocol(raw, build):
    poses = [walkers(joints=17, channels="xys", seed=seed) for seed in range(4)]
    shuffled = [np.concatenate([clip[:5], clip[5:, ::-1]]) for clip in poses]
    clips = {f"v{n}": (shuffled[n], np.int64(n % 2)) for n in range(4)}
    first, second = ["v0", "v1"], ["v2", "v3"]
    split = {"xsub_train": first, "xsub_val": second, "xview_train": second, "xview_val": first}
    path = write_annotations(raw / "a.pkl", clips, split, has_score=True)
    dataset = build(path)
    assert dataset.layout == skeletons.Layout((skeletons.COCO_17,) * 2, 2, has_score=True)
    assert dataset.splits["test"].labels.tolist() == [0, 1]
    assert_array_equal(list(dataset.splits["test"].poses()), poses[2:])
    assert build(raw, protocol="xview").splits["test"].ids == first
    write_annotations(path, clips, {"train": first, "test": ["v1"]})
    with pytest.raises(UserError, match="v1 is in both train and test"):
        build(path)


@pytest.mark.parametrize("has_score", [False, True])
def test_damaged_annotations_give_whole_clips_or_are_named(raw, has_score, capsys):
    clips = {name: (walkers(2, joints=3, channels="xys"), 0) for name in "ab"}
    path = write_annotations(raw / "a.pkl", clips, {"train": ["a"], "val": ["b"]}, has_score)
    whole = path.read_bytes()
    rng = np.random.default_rng(0)
    for trial, position in enumerate(rng.integers(len(whole), size=600)):
        path.write_bytes(whole[:position] + (rng.bytes(1) + whole[position + 1 :]) * (trial % 2))
        try:
            lengths = [len(example.read().poses) for example in list_annotations(path, 2)]
            assert "a.pkl" in capsys.readouterr().err or lengths == [2, 2]
        except UserError as error:
            assert "a.pkl" in str(error)


def test_bones_are_inferred_from_rigid_distances():
    rng = np.random.default_rng(0)
    points = np.zeros((500, 15, 3))
    for joint, parent in skeletons.SBU.edges:  # Parents come first, but for the root.
        direction = rng.normal(size=(500, 3))
        points[:, joint] = (
            points[:, parent] + direction / np.linalg.norm(direction, axis=1)[:, None]
        )
    seen = rng.random((500, 15)) > 0.2
    inferred = infer_skeleton(points * seen[..., None], seen)
    assert set(map(frozenset, inferred.edges)) == set(map(frozenset, skeletons.SBU.edges))


@pytest.mark.parametrize("kind", ["utf8", "cp1252", "utf16", "utf16txt", "filename_col"])
def test_a_manifest_in_its_folder_is_found_however_it_was_saved(build, kind):
    dataset = build(CASES / f"encodings/manifest_{kind}", channels="xyz")
    assert dataset.classes == ["poignée", "étreinte"]
    assert contents(dataset)["monday/0.npy"][1] == "étreinte"


def test_a_table_that_may_hold_the_labels_is_not_ignored(raw, build, capsys):
    names = list(write_classes(raw))
    write_manifest(raw / "notes.csv", "video gesture", [(name, "wave") for name in names])
    with pytest.raises(UserError, match=r"notes\.csv: lists clips, but has no columns called"):
        build(raw)
    write_manifest(raw / "notes.csv", "video gesture", [name.split("/")[::-1] for name in names])
    (raw / "README.txt").write_text("Each file has the label of its folder\n")
    assert build(raw).classes == ["hug", "kick"]
    assert re.search(r"README\.txt.*\n.*notes\.csv", capsys.readouterr().err)


def test_every_clip_is_counted_and_every_other_file_is_named(raw, build, capsys):
    shutil.copytree(CASES / "ignored-clip-files/raw", raw, dirs_exist_ok=True)
    others = [raw / "bow/take0.mp4", raw / "nod/notes.txt", raw / "loose.npy"]
    for path in others:
        path.write_text("Filmed on 3 May")
    expected = json.loads((CASES / "ignored-clip-files/expected.json").read_text())
    assert Counter(label for _, label, _ in contents(build(raw)).values()) == expected
    printed = capsys.readouterr().err
    assert re.findall("Left out (.*?): it", printed) == sorted(map(str, others))
    assert "Classes:\n  bow: 5\n  clap: 6\n  nod: 5\n" in printed


def test_names_that_look_alike_are_one_class_and_any_bytes_make_a_name(raw, build):
    write_classes(raw)
    names = ["hug /a.npy", "hug\xa0/b.npy", "\u200bhug/c.npy", os.fsdecode(b"hug/caf\xe9.npy")]
    for seed, name in enumerate(names, 50):
        write_npy(raw / name, walkers(seed=seed))
    dataset = build(raw)
    assert dataset.classes == ["hug", "kick"]
    assert len(contents(dataset)) == 14 and "hug/caf\\xe9.npy" in contents(dataset)


def test_lists_that_are_named_as_splits_are_the_splits(build):
    case = CASES / "mmaction-train-val-lists"
    expected = json.loads((case / "expected.json").read_text())
    for sources in ([case], sorted(case.glob("*.pkl"))):
        splits = build(*sources).splits
        assert (splits["train"].ids, splits["test"].ids) == (expected["train"], expected["val"])


def test_folders_that_are_named_as_splits_are_the_splits(raw, build):
    for folder in ("train", "val", "more"):
        write_classes(raw / folder)
    splits = build(raw / "train", raw / "val").splits
    assert {name: split.ids[0] for name, split in splits.items()} == {
        "train": "train/hug/0.npy",
        "validation": "val/hug/0.npy",
    }
    with pytest.raises(UserError, match="more: its name does not say which split"):
        build(*raw.iterdir())


@pytest.mark.parametrize("given", ["", "train_data.npy", "train_label.pkl"])
def test_stgcn_arrays(build, given):
    case = CASES / "stgcn-arrays"
    found = contents(build(case / given, channels="xys"))
    labels = [int(found[f"sample{row}"][1]) for row in range(6)]
    assert labels == json.loads((case / "expected.json").read_text())
    assert_array_equal(found["sample0"][2], np.load(case / "expected.npy"))


def test_stgcn_splits_lose_their_padding_and_ignore_derived_arrays(raw, build):
    poses = np.stack([walkers(seed=seed) for seed in range(4)])
    padded = np.pad(poses, [(0, 0), (0, 5), (0, 0), (0, 0), (0, 0)]).transpose(0, 4, 1, 3, 2)
    for split, rows in (("train", [0, 1]), ("val", [2, 3])):
        np.save(raw / f"{split}_data_joint.npy", padded[rows])
        np.save(raw / f"{split}_data_bone.npy", -padded[rows])
        (raw / f"{split}_label.pkl").write_bytes(pickle.dumps((rows, [0, 1])))
    assert_array_equal(list(build(raw).splits["test"].poses()), poses[2:])
    np.save(raw / "val_data_joint.npy", padded)
    with pytest.raises(UserError, match=r"must be \[N, C, T, V, M\]: the 2 clips"):
        build(raw)


def test_splits_list_file_names_and_a_label_map_names_the_classes(raw, build):
    records = [
        {"frame_dir": f"v{n}", "filename": f"v{n}.avi", "label": n % 2, "keypoint": poses}
        for n in range(4)
        for poses in [walkers(channels="xy", seed=n).swapaxes(0, 1)]
    ]
    split = {"train": ["v0.avi", "v1.avi"], "test": ["v2.avi", "v3.avi"]}
    (raw / "a.pkl").write_bytes(pickle.dumps({"split": split, "annotations": records}))
    (raw / "label_map.txt").write_text("wave\nbow\n")
    found = contents(build(raw))
    assert (found["v2"][:2], found["v1"][:2]) == (("test", "wave"), ("train", "bow"))
    (raw / "other.txt").write_text("1 wave\n2 bow\n")
    with pytest.raises(UserError, match="names the classes 1 to 2, but v0 has the label '0'"):
        build(raw, label_map=raw / "other.txt")


def test_videos_that_share_a_folder_are_clips_of_their_own(raw, build):
    case = CASES / "openpose-shared-folder"
    for label in ("drive", "putt"):
        shutil.copytree(case / "frames", raw / label)
    found = contents(build(raw))
    assert len(found) == 4
    for video in ("swing_1", "swing_2"):
        expected = np.load(case / f"expected_{video}.npy")
        assert_array_equal(found[f"putt/{video}"][2][:, : expected.shape[1]], expected)
    rows = [("drive/swing_1", "a", "train"), ("drive/swing_2", "b", "test")]
    manifest = write_manifest(raw / "m.csv", "path label split", rows)
    assert build(manifest, name="listed").splits["test"].ids == ["drive/swing_2"]


def test_a_cut_may_start_before_the_first_detection(build):
    case = CASES / "manifest-before-first-detection"
    found = contents(build(case / "manifest.csv"))
    assert [len(poses) for *_, poses in found.values()] == [10] * 4
    assert_array_equal(found["lobby.json[0:10]"][2], np.load(case / "expected.npy"))


def test_files_are_matched_by_the_names_of_their_joints(raw, build):
    for label in ("hug", "kick"):
        shutil.copytree(CASES / "named-joints", raw / label)
    dataset = build(raw)
    whole, lacking, in_order = (
        contents(dataset)[f"hug/named_joints{kind}.csv"][2]
        for kind in ("", "_first_row_missing", "_sorted")
    )
    assert_array_equal(in_order, whole)
    assert_array_equal(lacking[1:], whole[1:])
    assert dataset.layout.joint_names[:4] == ("head", "neck", "torso", "l_shoulder")
    assert dataset.layout.skeletons[0].parents == skeletons.SBU.parents


def test_own_bones_name_the_joints_of_arrays(raw, build, tmp_path):
    write_classes(raw, joints=3)
    rows = [("nose", "neck"), ("neck", ""), ("tail", "neck")]
    bones = write_manifest(tmp_path / "mouse.csv", "joint parent", rows)
    layout = build(raw, skeleton=str(bones)).layout
    assert (layout.joint_names, layout.skeletons[0].parents) == (
        ("nose", "neck", "tail"),
        (1, 1, 1),
    )
