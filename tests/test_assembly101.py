import csv
import dataclasses
import json
import shutil

import numpy as np
import pytest

from tests.made_up import assembly101_text, write_assembly101, write_files
from tests.prepared import damaged, prepared, reopened, saved_otherwise
from thct_jax.errors import UserError
from thct_jax.formats.benchmarks.assembly101_annotations import parse_segments
from thct_jax.formats.benchmarks.assembly101_poses import parse_recording

POSES = np.random.default_rng(0).normal(size=(4, 2, 21, 3)).astype(np.float32)
HAND = POSES[0, 0].tolist()
HEADER = "id,video,start_frame,end_frame,action_id,verb_id,noun_id"


def spans(table, labelled=True):
    return [(s.recording, s.start, s.end) for s in parse_segments(table.encode(), "f", labelled)]


@pytest.mark.parametrize(("cleaned", "official"), [(False, False), (True, True)])
def test_segments_with_context_and_three_kinds_of_label(tmp_path, cleaned, official):
    written = write_assembly101(tmp_path / "raw", cleaned=cleaned, official=official)
    recordings = list(written.values())
    # Real downloads hold other things under the same names.
    decoys = [f"assembly101_camera_and_hand_poses/landmarks2D/{name}.json" for name in written]
    write_files(
        tmp_path / "raw", [(name, b"{}") for name in [*decoys, "coarse-annotations/actions.csv"]]
    )
    data = prepared("assembly101", tmp_path)
    for split in data.splits.values():
        for k, poses in enumerate(split.poses()):
            start = 2 * (7 * k % 74) + 1
            np.testing.assert_array_equal(poses, recordings[k % 3][max(start - 25, 0) : start + 38])
    challenge = data.splits["challenge"]
    assert (challenge.ids, challenge.missing_ids) == (list("01234567"), ["8"])
    assert set(challenge.labels) == {-1}
    assert "left out" in data.caveats[1] and "validation 1 of 10" in data.caveats[1]
    assert ("3 of 337 cleaned" if cleaned else "3 of 354 original") in data.caveats[0]
    for task, count, name in [
        ("action", 1380, "do 5"),
        ("verb", 24, "move 5"),
        ("object", 90, "part 5"),
    ]:
        data = reopened("assembly101", tmp_path, task)
        assert (len(data.classes), data.classes[5]) == (count, name)
        assert data.splits["train"].labels.tolist() == [137 * k % 1380 % count for k in range(11)]


def test_a_labelled_test_file_and_a_segment_past_the_end(tmp_path):
    name, *_ = write_assembly101(tmp_path / "raw")
    rows = f"{HEADER}\n0,{name},150,170,7,7,7\n1,{name},185,190,8,8,8\n"
    (tmp_path / "raw/annotations/test.csv").write_text(rows)
    test = prepared("assembly101", tmp_path).splits["test"]
    assert (test.labels.tolist(), test.lengths.tolist(), test.missing_ids) == (
        [7],
        [35],
        ["test/1"],
    )


def test_each_layout_has_its_frame_rate():
    assert spans(f"{HEADER}\n0,r,169,223,1,1,1") == [("r", 169, 223)]
    assert spans(f"{HEADER},is_RGB\n0,r,84,111,1,1,1,1") == [("r", 169, 223)]
    assert spans("id,video,start_frame,end_frame,is_shared\n0,r,84,111,0", False) == [
        ("r", 169, 223)
    ]


def test_views_merge_but_repeated_annotations_stay():
    rows = [f"{k},r/{view}.mp4,84,111,1,1,1" for k, view in enumerate("aabb")]
    table = "\n".join([HEADER, *rows, "4,r/b.mp4,0,1,1,1,1"])
    assert spans(table) == [("r", 169, 223), ("r", 169, 223), ("r", 1, 3)]


def test_reads_tables_however_they_were_saved():
    table = f"{HEADER}\n0000017,r,000000169,000000223,0010,0018,0027\n".encode()
    mirrored = b"\n".join(b",".join(row.split(b",")[::-1]) for row in table.splitlines())
    for text in [*saved_otherwise(table, b","), mirrored.replace(b"video", b"Video")]:
        (segment,) = parse_segments(text, "f", labelled=True)
        labels = {"action": 10, "verb": 18, "object": 27}
        assert dataclasses.astuple(segment) == (17, "r", 169, 223, labels)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,r,9,8,1,1,1", "frames 9 to 8"),
        ("1,r,1,8,1,24,1", "verb_id is 24"),
        ("0,r,1,8,1,1,1", "repeats"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(UserError, match=f"f, line 3: {message}"):
        spans(f"{HEADER}\n0,r,1,2,1,1,1\n{row}")


def test_frames_keep_their_numbers_across_gaps():
    text = json.dumps({"10": {"1": HAND}, "9": {"0": HAND, "1": None}, "1": {"0": HAND, "1": []}})
    expected = np.zeros((11, 2, 21, 3), np.float32)
    expected[10, 1] = expected[9, 0] = expected[1, 0] = HAND
    poses = parse_recording(b"\xef\xbb\xbf" + text.encode(), "f").poses
    np.testing.assert_array_equal(poses, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"3": {"0": [[float("nan")] * 3] * 21}}, "frame 3 has a coordinate that is not finite"),
        ({"3": {"0": HAND[:20]}}, "frame 3 is not hands"),
        ({"1000000000": {"0": HAND}}, "has more than"),
        ({"camera": 1}, "holds no frames"),
    ],
)
def test_bad_poses_are_named(content, message):
    with pytest.raises(UserError, match=f"f: {message}"):
        parse_recording(json.dumps(content).encode(), "f")


@pytest.mark.parametrize("cleaned", [False, True])
def test_damage_never_gives_a_shorter_recording(cleaned):
    for text in damaged(assembly101_text(POSES, cleaned)):
        try:
            assert len(parse_recording(text, "poses.json").poses) == len(POSES)
        except UserError as error:
            assert str(error).startswith("poses.json")


def test_real_annotations(real_data, tmp_path):
    with (real_data / "assembly101/validation.csv").open() as file:
        rows = list(csv.DictReader(file))
    write_assembly101(tmp_path / "raw", frames=400)
    shutil.copytree(real_data / "assembly101", tmp_path / "raw/annotations", dirs_exist_ok=True)
    poses = next((tmp_path / "raw/poses@60fps").iterdir())
    shutil.copy(poses, poses.with_stem(rows[0]["video"]))
    covered = [r for r in rows if r["video"] == rows[0]["video"] and int(r["start_frame"]) < 425]
    prepared("assembly101", tmp_path)
    for task, column in [("action", "action_cls"), ("verb", "verb_cls"), ("object", "noun_cls")]:
        data = reopened("assembly101", tmp_path, task)
        split = data.splits["validation"]
        assert [data.classes[label] for label in split.labels] == [row[column] for row in covered]
        assert len(split.ids) + len(split.missing_ids) == 15_699
        assert "validation" not in data.caveats[0]
