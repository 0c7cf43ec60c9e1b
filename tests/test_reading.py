import json
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pose_files import walkers, write_alphapose, write_csv, write_npy, write_openpose
from thct_jax import skeletons
from thct_jax.errors import UserError
from thct_jax.formats.reading import read_clip


def write_npz(path, poses):
    np.savez_compressed(path, poses=poses, fps=30)
    return path


WRITERS = {
    "clip é.npy": write_npy,
    "clip.npz": write_npz,
    "clip.CSV": lambda path, poses: write_csv(path, poses, "xys"),
    "clip.json": lambda path, poses: write_alphapose(path, poses, shuffle_seed=0),
    "frames": lambda path, poses: write_openpose(path, poses, shuffle_seed=0),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("frames", [1, 14])
def test_every_format_gives_back_its_poses(tmp_path, name, frames):
    poses = walkers(frames, channels="xys")
    poses[3:5] = poses[7:9, 0] = poses[:, 1, 4] = 0
    clip = read_clip(WRITERS[name](tmp_path / name, poses))
    assert_array_equal(clip.poses, poses, strict=True)
    assert clip.has_score is (None if ".np" in name else True)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_or_corrupt_file_gives_the_clip_or_is_named(tmp_path, name):
    poses = walkers(4, joints=5, channels="xys")
    path = WRITERS[name](tmp_path / name, poses)
    file = sorted(path.iterdir())[-1] if path.is_dir() else path
    whole = file.read_bytes()
    rng = np.random.default_rng(0)
    for trial, position in enumerate(rng.integers(len(whole), size=300)):
        is_cut = trial % 2
        rest = b"" if is_cut else rng.bytes(1) + whole[position + 1 :]
        file.write_bytes(whole[:position] + rest)
        try:
            clip = read_clip(path)
        except UserError as error:
            assert name in str(error)
            continue
        if name == "clip.CSV" and is_cut:
            # A table that stops in a body's last row can be a valid table.
            last_row = whole[:position].split()[-1].split(b",")
            assert last_row[2] == b"4" or last_row[:2] == [b"0", b"0"]
        elif is_cut or name == "clip.npz":
            assert_array_equal(clip.poses, poses)
        elif name != "clip.json":  # There, another digit in a name is another frame.
            assert len(clip.poses) >= len(poses)


@pytest.mark.parametrize("write", [write_csv, write_openpose, write_alphapose])
def test_frame_numbers_are_kept_and_limited(tmp_path, write):
    name = {write_csv: "a.csv", write_openpose: "a", write_alphapose: "a.json"}[write]
    path = write(tmp_path / name, walkers(3, channels="xys"), first_frame=70_000_008)
    assert (read_clip(path).first_frame, len(read_clip(path).poses)) == (70_000_008, 3)
    if path.is_dir():
        min(path.iterdir()).rename(path / "cam2_0_keypoints.json")
    else:
        path.write_text(path.read_text().replace("70000008", "0"))
    with pytest.raises(UserError, match="claims 70,000,011 frames"):
        read_clip(path)


def test_reading_needs_neither_jax_nor_tfds_nor_scipy(tmp_path):
    path = write_csv(tmp_path / "a.csv", walkers())
    code = "import sys, thct_jax; thct_jax.read_clip(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"jax", "tensorflow_datasets", "scipy"} & set(modules)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.pdf", "not a known kind"),
        ("a.mp4", "as a video"),
        ("b.npy", "no such"),
        ("", "a folder"),
    ],
)
def test_what_is_not_a_clip_is_explained(tmp_path, name, message):
    (tmp_path / "a.pdf").touch()
    (tmp_path / "a.mp4").touch()
    with pytest.raises(UserError, match=message):
        read_clip(tmp_path / name)


class TestArrays:
    @pytest.mark.parametrize("dtype", [">f8", "f2", "i2"])
    def test_any_number_type_and_memory_order(self, tmp_path, dtype):
        poses = np.asfortranarray(walkers(people=5).astype(dtype))
        assert_array_equal(read_clip(write_npy(tmp_path / "a.npy", poses)).poses, poses)

    @pytest.mark.parametrize("axes", [(3, 0, 2, 1), (1, 0, 2, 3), (0, 2, 1, 3), (0, 1, 3, 2)])
    def test_a_transposed_array_gets_both_shapes(self, tmp_path, axes):
        poses = walkers().transpose(axes)
        with pytest.raises(UserError, match=re.escape(f"{poses.shape}, but a clip is [T, M, V")):
            read_clip(write_npy(tmp_path / "a.npy", poses))

    def test_nan_and_zero_confidence_mean_unseen(self, tmp_path):
        poses = walkers(channels="xyzs")
        expected = poses.copy()
        poses[1, 0, 2, :3], poses[2, 1], poses[3, 0, 0, 3] = np.nan, np.nan, 0
        expected[1, 0, 2] = expected[2, 1] = expected[3, 0, 0] = 0
        assert_array_equal(read_clip(write_npy(tmp_path / "a.npy", poses)).poses, expected)

    @pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
    def test_one_bad_coordinate_is_named(self, tmp_path, value):
        poses = walkers().astype(float)
        poses[5, 0, 0, 1] = value
        with pytest.raises(UserError, match=r"a\.npy: frame 5"):
            read_clip(write_npy(tmp_path / "a.npy", poses))

    @pytest.mark.parametrize(("frames", "message"), [(10**9, "limit"), (10**6, "cut short")])
    def test_a_header_is_not_trusted(self, tmp_path, frames, message):
        with (tmp_path / "a.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (frames, 2, 25, 3)}
            np.lib.format.write_array_header_1_0(file, header)
        with pytest.raises(UserError, match=message):
            read_clip(tmp_path / "a.npy")

    def test_objects_and_ambiguous_archives_are_refused(self, tmp_path):
        with pytest.raises(UserError, match="holds object values"):
            read_clip(write_npy(tmp_path / "a.npy", np.array({"poses": 1})))
        np.savez(tmp_path / "a.npz", left=walkers(), right=walkers())
        with pytest.raises(UserError, match="'left', 'right'"):
            read_clip(tmp_path / "a.npz")


def each_row(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def shuffle_rows(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(np.random.default_rng(0).permutation(rows))


SAVED_AS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", " \r\n"),
    "titled": lambda text: "Take 1, camera 2\n\n" + text.upper(),
    "empty rows": lambda text: text.replace("\n3,", "\n\n,,,,,\n \n3,"),
    "german": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "no last break": str.rstrip,
    "quoted": each_row(lambda line: '"' + line.replace(",", '","').replace(".", ",") + '"'),
    "reversed columns": each_row(lambda line: ", ".join(line.split(",")[::-1])),
    "more columns": each_row(lambda line: f"a.mp4,{line},"),
    "savetxt": lambda text: "# " + re.sub(r"(?m)^\d+", lambda m: f"{int(m[0]):e}", text) + ",,\n",
    "shuffled": shuffle_rows,
    "from one": lambda text: re.sub(
        r"(?m)^(\d+),(\d+),(\d+)", lambda m: ",".join(str(int(n) + 1) for n in m.groups()), text
    ),
    "names": lambda text: re.sub(r"(?m)^(\d+),(\d+),", r"\1,person \2,joint", text),
}


class TestCsv:
    @pytest.mark.parametrize("form", SAVED_AS)
    def test_however_it_was_saved(self, tmp_path, form):
        poses = walkers(100, people=3)  # More than one chunk of lines.
        poses[0, 0] = 0
        path = write_csv(tmp_path / "a.csv", poses)
        path.write_text(SAVED_AS[form](path.read_text()))
        assert_array_equal(read_clip(path).poses, poses)

    @pytest.mark.parametrize("unseen", [",,", "nan,NaN,nan", "NA,NA,NA", "5,5,0"])
    def test_unseen_joints(self, tmp_path, unseen):
        path = tmp_path / "a.csv"
        path.write_text(f"frame,entity,joint,x,y,score\n0,0,0,{unseen}\n0,0,1,1,2,0.5\n")
        assert read_clip(path).poses.tolist() == [[[[0, 0, 0], [1, 2, 0.5]]]]

    @pytest.mark.parametrize(
        ("row", "message"),
        [
            ("0;0;1;2.5;oops", "y is 'oops'"),
            ("0;0;1;2.5;", "a value is missing"),
            ("0;0;1;2.5;inf", "a value is missing or not finite"),
            ("0;0;1;1,234;2", "x is '1,234'.*both points and commas"),
            ("0.5;0;1;1;2", "frame is '0.5'"),
            ("0;0;-1;1;2", "the joint is negative"),
            ("0;0;0;1;2", "repeats"),
            ("0;0;1;1", "has 4 fields"),
        ],
    )
    def test_a_faulty_row_is_named(self, tmp_path, row, message):
        path = tmp_path / "a.csv"
        path.write_text(f"frame;entity;joint;x;y\n0;0;0;1.5;2\n\n{row}\n")
        with pytest.raises(UserError, match=rf"a\.csv, line 4: {message}"):
            read_clip(path)

    def test_a_cut_inside_the_last_number_is_not_silent(self, tmp_path, capsys):
        path = write_csv(tmp_path / "a.csv", walkers())
        path.write_text(path.read_text()[:-3])
        read_clip(path)
        assert "a.csv: does not end with a line break" in capsys.readouterr().err

    def test_a_trackers_changing_ids_share_slots(self, tmp_path):
        poses = walkers(40)
        spread = np.zeros((40, 8, 15, 3), np.float32)
        for frame in range(40):
            spread[frame, frame // 10 * 2 + np.array([0, 1])] = poses[
                frame, :: (-1) ** (frame // 10)
            ]
        assert_array_equal(read_clip(write_csv(tmp_path / "a.csv", spread)).poses, poses)


class TestEstimators:
    def test_openpose_in_3d_among_stray_files(self, tmp_path):
        poses = walkers(joints=25, channels="xyzs")
        poses[0] = 0
        write_openpose(tmp_path, poses, shuffle_seed=1)
        for stray in (".DS_Store", "._cam2_000000000001_keypoints.json", "1.png", "notes.json"):
            (tmp_path / stray).write_bytes(b"\0\5")
        clip = read_clip(tmp_path)
        assert_array_equal(clip.poses, poses)
        assert clip.skeleton == skeletons.BODY_25

    def test_coco_annotations_are_ordered_by_file_name(self, tmp_path):
        poses = walkers(11, people=1, joints=17, channels="xys")
        content = {
            "categories": [{"keypoints": ["nose"]}],
            "images": [{"id": 50 - t, "file_name": f"take2/{t}.png"} for t in range(11)],
            "annotations": [
                {"image_id": 50 - t, "keypoints": poses[t].tolist()} for t in range(10)
            ],
        }
        (tmp_path / "a.json").write_text(json.dumps(content))
        clip = read_clip(tmp_path / "a.json", entities=1)
        poses[10] = 0
        assert_array_equal(clip.poses, poses)
        assert clip.skeleton == skeletons.COCO_17

    @pytest.mark.parametrize(
        ("people", "message"),
        [
            ([], "nobody"),
            ([("a_1.jpg", [1, 2, 1]), ("b_1.jpg", [1, 2, 1])], "same frame number"),
            ([("cat.jpg", [1, 2, 1])], "no frame number"),
            ([(1, [1, 2, 1]), (2, [1, 2, 1] * 2)], "in 2 has 6 numbers"),
            ([(1, [1, np.inf, 1])], "not finite"),
            ([(1, [1, 2, 1])] * 101, "101 people"),
        ],
    )
    def test_faulty_results_are_named(self, tmp_path, people, message):
        results = [{"image_id": name, "keypoints": keypoints} for name, keypoints in people]
        (tmp_path / "a.json").write_text(json.dumps(results))
        with pytest.raises(UserError, match=rf"a\.json: .*{message}"):
            read_clip(tmp_path / "a.json")


@pytest.mark.parametrize("name", ["COCO-17", "coco18", "BODY_25", "Halpe 26"])
def test_a_mirrored_skeleton_has_the_same_bones(name):
    skeleton = skeletons.find_skeleton(name)
    mirror = np.arange(len(skeleton.parents))
    for left, right in skeleton.mirror_pairs:
        mirror[[left, right]] = right, left
    assert len(mirror) == int(name[-2:])
    assert_array_equal(np.take(skeleton.parents, mirror), mirror[list(skeleton.parents)])
