import shutil

import numpy as np
import pytest

from tests.made_up import H2O_TAKES, write_h2o
from tests.prepared import damaged, prepared, saved_otherwise
from thct_jax.errors import UserError
from thct_jax.formats.benchmarks.h2o import parse_frame, parse_segments

HANDS = "subject1/h1/0/cam4/hand_pose/000003.txt"
TRAIN = "label_split/action_train.txt"


@pytest.fixture
def raw(tmp_path):
    write_h2o(tmp_path / "raw", clips=3)
    return tmp_path / "raw"


@pytest.mark.parametrize("archives", [False, True])
def test_whole_clips_of_two_hands_and_the_object(tmp_path, archives):
    takes = write_h2o(tmp_path / "raw", archives=archives)
    data = prepared("h2o", tmp_path)
    assert [data.classes[k] for k in (0, 22, 35)] == ["grab book", "pour milk", "squeeze lotion"]
    assert data.splits["test"].ids == list("12345678")
    assert data.splits["test"].labels.tolist() == [-1] * 8
    assert data.splits["validation"].labels.tolist() == [0, 5, 10, 15, 20, 25, 30, 35]
    for split, take in zip(data.splits.values(), H2O_TAKES.values(), strict=True):
        expected = takes[take].astype(np.float32)
        expected[::5, 0] = 0
        for k, poses in enumerate(split.poses()):
            np.testing.assert_array_equal(poses, expected[6 * k + 1 : 7 * k + 9])


def test_labels_come_from_the_frames_where_the_column_is_absent(raw):
    expected = prepared("h2o", raw.parent).fingerprint
    path = raw / "label_split/action_val.txt"
    rows = [line.split() for line in path.read_text().splitlines()]
    path.write_text("".join(" ".join(row[:2] + row[3:]) + "\n" for row in rows))
    assert prepared("h2o", raw.parent).fingerprint == expected


def test_a_subject_that_was_not_downloaded_shows_in_the_counts(raw):
    shutil.rmtree(raw / "subject4")
    data = prepared("h2o", raw.parent)
    assert list(data.splits) == ["train", "validation"]
    assert not data.complete and "test has 0 (official 242)" in data.caveats[0]


def test_a_missing_frame_is_named(raw):
    (raw / HANDS).unlink()
    with pytest.raises(UserError, match=f"{HANDS} is missing, and .*action_train.txt, line 2"):
        prepared("h2o", raw.parent)


def test_a_clip_may_end_one_frame_after_its_take(raw):
    table = (raw / TRAIN).read_text()  # The take has the frames 0 to 25.
    (raw / TRAIN).write_text(f"{table}9 subject1/h1/0 1 20 26 0 26")
    data = prepared("h2o", raw.parent)
    assert data.splits["train"].lengths.tolist() == [8, 9, 10, 6]
    assert data.caveats[-1].endswith("last pose: 1, at the end of train 9.")

    (raw / TRAIN).write_text(f"{table}9 subject1/h1/0 1 20 27 0 27")
    with pytest.raises(UserError, match=r"000026\.txt is missing"):
        prepared("h2o", raw.parent)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9 subject1/h1/0 0 1 8 0 25", "the action is 0"),
        ("1 subject1/h1/0 1 1 8 0 25", "repeats an id"),
        ("9 subject1/h1/0 1 0 1000000000 0 25", "frames 0 to 1000000000"),
    ],
)
def test_a_bad_row_is_named(raw, row, message):
    (raw / TRAIN).write_text((raw / TRAIN).read_text() + row)
    with pytest.raises(UserError, match=f"action_train.txt, line 5: {message}"):
        prepared("h2o", raw.parent)


def test_a_cut_archive_is_named(tmp_path):
    write_h2o(tmp_path / "raw", clips=1, archives=True)
    path = tmp_path / "raw" / "subject3_pose_v1_1.tar.gz"
    whole = path.read_bytes()
    for end in [*range(0, len(whole), len(whole) // 8), len(whole) - 1]:
        path.write_bytes(whole[:end])
        with pytest.raises(UserError, match=r"subject3_pose_v1_1\.tar\.gz"):
            prepared("h2o", tmp_path)


def test_reads_text_however_it_was_saved(raw):
    line = (raw / HANDS).read_bytes()
    for text in saved_otherwise(line):
        np.testing.assert_array_equal(
            parse_frame(text, "f", "hand_pose"), np.loadtxt(raw / HANDS, "f4")
        )
    table = (raw / TRAIN).read_bytes()
    mirrored = b"\n".join(b" ".join(row.split()[::-1]) for row in table.upper().splitlines())
    for text in [*saved_otherwise(table), mirrored]:
        last = parse_segments(text, "f")[2]
        assert (last.id, last.take, last.frames, last.action) == (
            3,
            "subject1/h1/0",
            range(13, 23),
            11,
        )


def test_damage_gives_a_whole_frame_or_names_the_file(raw):
    for text in damaged((raw / HANDS).read_bytes()):
        try:
            assert parse_frame(text, "frame.txt", "hand_pose").shape == (128,)
        except UserError as error:
            assert str(error).startswith("frame.txt")
