import pickle
import shutil

import numpy as np
from numpy.testing import assert_array_equal

from tests.pose_files import walkers, write_alphapose, write_npy, write_openpose
from tests.test_cases import CASES, FILES
from thct_jax.formats.reading import read_clip
from thct_jax.formats.recordings import find_recordings, is_recording


def test_every_file_is_a_recording_a_frame_or_left_out_with_a_reason(tmp_path):
    poses = walkers(3, channels="xys")
    shutil.copytree(CASES / "openpose-shared-folder" / "frames", tmp_path / "shared")
    shutil.copytree(FILES["yolo-txt-labels"], tmp_path / "predict" / "labels")
    write_npy(tmp_path / "shared" / "extra.npy", poses)
    write_openpose(tmp_path / "one", poses)
    for name in ("take1.json", "take2.json"):
        write_alphapose(tmp_path / name, poses)
    for case, name in {
        "dlc-h5": "m.h5",
        "dlc-single": "m.csv",
        "mmaction-one-clip": "v.pkl",
    }.items():
        shutil.copy(FILES[case], tmp_path / name)
    (tmp_path / "m_meta.pickle").write_bytes(pickle.dumps({"fps": 30}))
    for name in ("notes.txt", "a.mp4", ".DS_Store", "one/notes.json"):
        (tmp_path / name).write_text("Hello")
    (tmp_path / "gone1.txt").symlink_to("nowhere")
    (tmp_path / "one" / "up").symlink_to(tmp_path)

    found = find_recordings(tmp_path)
    assert " ".join(path.relative_to(tmp_path).as_posix() for path in found.recordings) == (
        "gone1.txt m.csv one predict/labels shared/extra.npy shared/swing_1 shared/swing_2 "
        "take1.json take2.json v.pkl"
    )
    assert {path.name: reason for path, reason in found.left_out.items()} == {
        "a.mp4": "is a video, and pose files such as m.csv go first",
        "m.h5": "is the same recording as m.csv",
        "m_meta.pickle": "is not the poses of one video",
        "notes.txt": "holds no rows of numbers",
        "notes.json": "lies among the frames of a recording",
    }
    assert all(is_recording(path) and read_clip(path).poses.any() for path in found.recordings[1:])
    assert not is_recording(tmp_path / "shared" / "swing_3")


def test_frames_that_are_named_by_time_are_one_recording(tmp_path):
    poses = walkers(30, channels="xys")
    for t, file in enumerate(sorted(write_openpose(tmp_path, poses).iterdir())):
        file.rename(tmp_path / f"2031-02-11_09-30-{7 + t / 10:06.3f}_keypoints.json")
    assert find_recordings(tmp_path).recordings == [tmp_path]
    assert_array_equal(read_clip(tmp_path).poses, poses)


def test_an_npz_may_name_its_joints_and_rate(tmp_path):
    np.savez(tmp_path / "a.npz", walkers(joints=2), fps=25, joint_names=["p", "q"])
    clip = read_clip(tmp_path / "a.npz")
    assert (clip.fps, clip.joint_names, clip.entity_names) == (25, ("p", "q"), None)
