"""From video files to poses, through the real decoder, rtmlib and tracker."""

import functools
import http.server
import shutil
import sys
import threading
import tracemalloc
import weakref
import zipfile
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.pose_files import write_npy
from tests.videos import FPS, WIDTH, draw, filmed_clip, write_model, write_video
from thct_jax import PoseEstimator, progress, read_clip
from thct_jax.errors import UserError
from thct_jax.formats.recordings import find_recordings
from thct_jax.main import main
from thct_jax.skeletons import COCO_17
from thct_jax.tracking.people import AtLeast
from thct_jax.video import weights
from thct_jax.video.cache import sha256_of
from thct_jax.video.decoding import Video
from thct_jax.video.frame_rate import at_constant_rate

POSES = filmed_clip("bow")


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "dots.onnx")


@pytest.fixture(scope="module")
def read(model):
    return functools.partial(read_clip, model=PoseEstimator(model))


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "bow.mp4", POSES)


def assert_found(poses, drawn, pixels=1):
    """A dot may cover another now and then."""
    seen = poses[..., 2] > 0
    assert poses.shape == drawn.shape and seen.sum() >= 0.95 * (drawn[..., 2] > 0).sum()
    assert_allclose(poses[seen], drawn[seen], atol=pixels)


@pytest.mark.parametrize("name", ["a.mp4", "A.MOV", "10:30 café.mkv", "a.avi", "a.ts"])
def test_a_video_gives_the_joints_that_were_drawn(read, tmp_path, monkeypatch, capsys, name):
    write_video(tmp_path / name, POSES, fps=Fraction(30000, 1001))
    monkeypatch.chdir(tmp_path)
    clip = read(name)
    assert_found(clip.poses, POSES)
    assert clip.fps == pytest.approx(29.97, abs=1e-3)
    assert (clip.joint_names, clip.has_score) == (COCO_17.joint_names, True)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.avi", "libx264"), ("a.webm", "libvpx"), ("a.mpg", "mpeg2video")],
)
def test_reordered_frames_of_lossy_codecs_each_come_once(tmp_path, name, codec):
    video = Video(write_video(tmp_path / name, POSES, fps=25, codec=codec))
    times = np.array([time for time, _ in video.frames("")])
    fps, shown = at_constant_rate(times, video.stated_fps, name)
    assert (fps, shown.tolist(), video.is_damaged) == (25, list(range(len(POSES))), False)


def test_coordinates_are_in_the_videos_pixels_whatever_the_models_size(read, tmp_path):
    doubled = write_video(tmp_path / "a.mp4", POSES, change=lambda i: i.repeat(2, 0).repeat(2, 1))
    assert_found(read(doubled).poses, POSES * [2, 2, 1], pixels=2)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phones_rotation_flag_is_followed(read, tmp_path, turns):
    path = write_video(
        tmp_path / "a.mp4",
        POSES,
        change=lambda image: np.rot90(image, -turns),
        setup=lambda stream: stream.set_display_rotation(90 * turns),
    )
    assert_array_equal(cv2.VideoCapture(str(path)).read()[1][..., ::-1], draw(POSES[0]))
    assert_found(read(path).poses, POSES)


def test_a_mirror_flag_and_wide_pixels_are_followed(read, tmp_path):
    def mirror(stream):
        stream.set_display_rotation(0, hflip=True)

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    mirrored = write_video(tmp_path / "a.mp4", POSES, change=np.fliplr, setup=mirror)
    assert_found(read(mirrored).poses, POSES)
    wide = write_video(tmp_path / "b.mp4", POSES[:1], change=lambda i: i.repeat(2, 1), setup=widen)
    ((_, image),) = Video(wide).frames("")
    assert image.shape[1] == WIDTH


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_variable_rate_keeps_true_time(read, tmp_path, suffix):
    kept = np.r_[0:10, 10:20:2, 20 : len(POSES)]  # Half the rate for a while, as in poor light.
    clip = read(write_video(tmp_path / f"a{suffix}", POSES[kept], times=kept / FPS))
    assert clip.fps == FPS
    assert_found(clip.poses, POSES[np.r_[0:10, np.arange(10, 20, 2).repeat(2), 20 : len(POSES)]])


@pytest.mark.parametrize("seed", range(20))
def test_each_tick_shows_the_frame_of_its_time(seed):
    rng = np.random.default_rng(seed)
    rate = rng.uniform(5, 120)
    gaps = rng.choice([1, 1, 1, 1, 2, 0.5], 200) * rng.normal(1, 0.05, 200) / rate
    times = rng.uniform(0, 9) + gaps.cumsum()
    fps, shown = at_constant_rate(times, rng.choice([0, 1000, rate]), "")
    ticks = times[0] + (np.arange(len(shown)) + 0.5) / fps
    assert fps == pytest.approx(rate, rel=0.1) and shown[-1] == len(times) - 1
    assert (times[shown] <= ticks).all() and (np.append(times, np.inf)[shown + 1] > ticks).all()


def test_holes_stay_empty_and_wild_times_are_not_believed():
    _, shown = at_constant_rate(np.array([0, 0.5, 1, 4, 4.5]), 2, "")
    assert shown.tolist() == [0, 1, 2, 2, 2, -1, -1, -1, 3, 4]
    for times in ([0, 2, 1], [np.nan] * 3, [5, 5, 5]):
        fps, shown = at_constant_rate(np.array(times), 30, "")
        assert (fps, shown.tolist()) == (30, [0, 1, 2])
    with pytest.raises(UserError, match="the limit is"):
        at_constant_rate(np.array([0, 0.04, 0.08, 1e9]), 25, "")


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
def test_a_file_cut_short_gives_its_start_and_always_says_so(read, tmp_path, capsys, name, options):
    path = write_video(tmp_path / name, POSES, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for _ in range(2):
        poses = read(path).poses[:-1]
        assert "cut short" in capsys.readouterr().err and 5 < len(poses) < len(POSES) - 5
        assert_found(poses, POSES[: len(poses)])


def test_what_is_no_video_is_refused_before_any_download(video, capsys):
    shutil.copy(video, video.with_name("other.mp4"))
    whole = video.read_bytes()
    for content in (b"", b"Hello", whole[:2000], b"ffconcat version 1.0\nfile other.mp4\n"):
        video.write_bytes(content)
        with pytest.raises(UserError, match=r"bow\.mp4: cannot be read as a video"):
            read_clip(video)
    assert "Downloading" not in capsys.readouterr().err


def test_damaged_bytes_give_poses_or_a_message(read, tmp_path):
    rng = np.random.default_rng(0)
    for suffix in (".mp4", ".mkv", ".ts"):
        whole = np.fromfile(write_video(tmp_path / f"a{suffix}", POSES[:5]), np.uint8)
        for _ in range(10):
            damaged = whole.copy()
            damaged[rng.integers(len(whole), size=8)] = rng.integers(256, size=8)
            damaged.tofile(path := tmp_path / f"b{suffix}")
            try:
                assert read(path).poses.shape[1:] == (2, 17, 3)
            except UserError as error:
                assert path.name in str(error)


def test_frames_with_nobody_stay_empty(read, tmp_path):
    poses = POSES.copy()
    poses[:3] = poses[10:13] = poses[20:, 0] = poses[-2:] = 0
    assert_found(read(write_video(tmp_path / "a.mp4", poses)).poses, poses)
    with pytest.raises(UserError, match="nobody was detected"):
        read(write_video(tmp_path / "b.mp4", 0 * poses))


def test_people_are_followed_whatever_the_estimators_order(read, tmp_path):
    shuffled = np.random.default_rng(0).permuted(np.tile([0, 1], (len(POSES), 1)), axis=1)
    drawn = np.take_along_axis(POSES, shuffled[..., None, None], axis=1)
    assert_found(read(write_video(tmp_path / "a.mp4", drawn)).poses, POSES)


def test_a_pose_file_keeps_a_bystander_and_reads_as_its_video_does(read, model, tmp_path, capsys):
    far = (POSES[:1, :1] * [0.5, 0.5, 1] - [20, 0, 0]).round().repeat(len(POSES), axis=0)
    video = write_video(tmp_path / "raw/bow/a.mp4", np.concatenate([far, POSES], axis=1))
    main(["poses", str(tmp_path / "raw"), f"--out={tmp_path}/out", f"--model={model}"])
    file = tmp_path / "out/bow/a.npz"
    assert capsys.readouterr().out == f"{file}: {len(POSES)} frames, 20 a second, up to 3 people\n"
    for path in (video, file):
        clip = read(path)
        assert_found(clip.poses, POSES)
        assert (clip.fps, clip.joint_names) == (FPS, COCO_17.joint_names)
        assert clip.estimator.sha256 == sha256_of(model)
        assert read(path, AtLeast(2)).poses.shape[1] == 3


def test_poses_goes_past_a_bad_video_and_replaces_only_its_own_files(model, video, tmp_path):
    def poses(*paths):
        main(["poses", *map(str, paths), f"--out={tmp_path}", f"--model={model}"])

    (tmp_path / "bad.mp4").touch()
    with pytest.raises(SystemExit, match="1 of 2 videos"):
        poses(tmp_path / "bad.mp4", video)
    assert (tmp_path / "bow.npz").exists()
    poses(video)
    with pytest.raises(SystemExit, match=r"would become .*bow\.npz"):
        poses(video, shutil.copy(video, video.with_suffix(".mov")))
    np.savez(tmp_path / "bow.npz", poses=POSES)
    with pytest.raises(SystemExit, match="not a file that this command wrote"):
        poses(video)


def test_a_video_is_estimated_once_for_each_content_and_model(model, video, tmp_path, monkeypatch):
    calls, estimate = [], PoseEstimator.__call__
    monkeypatch.setattr(PoseEstimator, "__call__", lambda *a: calls.append(1) or estimate(*a))

    def frames_estimated(video, model):
        calls.clear()
        read_clip(video, model=model)
        return len(calls)

    assert frames_estimated(video, model) == len(POSES)
    copies = shutil.copy(video, tmp_path / "b.mp4"), shutil.copy(model, tmp_path / "b.onnx")
    assert frames_estimated(*copies) == 0
    (cached,) = tmp_path.glob(".cache/thct_jax/poses/*")
    cached.write_bytes(cached.read_bytes()[:100])
    assert frames_estimated(video, model) == len(POSES)
    assert frames_estimated(video, write_model(copies[1], side=256)) == len(POSES)
    assert frames_estimated(write_video(video, POSES[:9]), model) == 9
    monkeypatch.setenv("XDG_CACHE_HOME", str(video))  # Nothing can be written below a file.
    assert frames_estimated(video, model) == 9


def test_images_are_not_kept(read, tmp_path):
    read(write_video(tmp_path / "short.mp4", POSES))
    path = write_video(tmp_path / "long.mp4", np.tile(POSES, (8, 1, 1, 1)), change=np.fliplr)
    tracemalloc.start()
    frames = len(read(path).poses)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames * draw(POSES[0]).nbytes / 10


def test_no_array_is_kept_for_each_frame(read, video, monkeypatch):
    """They would fragment the heap, which tracemalloc does not see."""
    results, alive, estimate = [], [], PoseEstimator.__call__

    def watched(*arguments):
        alive.append(sum(result() is not None for result in results))
        results.append(weakref.ref(bodies := estimate(*arguments)))
        return bodies

    monkeypatch.setattr(PoseEstimator, "__call__", watched)
    read(video)
    assert len(alive) == len(POSES) and max(alive) <= 1


def test_a_folders_videos_give_way_to_poses(model, video, tmp_path):
    def found():
        return [path.name for path in find_recordings(tmp_path).recordings]

    write_video(tmp_path / "new.mp4", POSES[:3])
    assert found() == ["bow.mp4", "new.mp4"]
    main(["poses", str(video), f"--out={tmp_path}/poses", f"--model={model}"])
    assert found() == ["new.mp4", "bow.npz"]
    write_npy(tmp_path / "theirs.npy", POSES)
    assert found() == ["bow.npz", "theirs.npy"]


def test_a_wrong_model_is_named(video, tmp_path):
    (tmp_path / "text.onnx").write_text("Hello")
    write_model(tmp_path / "few.onnx", joints=14)
    (tmp_path / "rtmo.zip").touch()
    for name, cause in [
        ("gone.onnx", "no such file"),
        ("text.onnx", "as RTMO"),
        ("few.onnx", "1, 3, 14, 3"),
        ("rtmo.zip", "Unzip it"),
    ]:
        with pytest.raises(UserError, match=f"{name}.*{cause}"):
            read_clip(video, model=tmp_path / name)


def test_poses_asks_for_a_folder_where_it_is_given_a_file(model, video):
    for out in (video, video.with_suffix(".npz")):
        with pytest.raises(SystemExit, match="Give a folder"):
            main(["poses", str(video), f"--out={out}", f"--model={model}"])


def test_a_log_shows_the_progress(read, video, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    read(video)
    assert f"bow.mp4: {len(POSES)}/{len(POSES)}, " in capsys.readouterr().err


@pytest.mark.parametrize("library", [av.__name__, "rtmlib"])
def test_without_the_extra_a_video_gets_the_install_line(video, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(SystemExit, match=r'pip install "\.\[video\]"'):
        main(["poses", str(video), f"--out={video.parent}"])


@pytest.fixture
def served(model, tmp_path, monkeypatch):
    """An archive in the makers' form, on a loopback server that stands in for theirs."""
    with zipfile.ZipFile(archive := tmp_path / "rtmo.zip", "w") as file:
        file.write(model, "20231211/end2end.onnx")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("THCT_RTMO_URL", f"http://127.0.0.1:{server.server_port}/rtmo.zip")
        monkeypatch.setattr(weights, "SHA256", sha256_of(model))
        yield archive
        server.shutdown()


def test_the_default_weights_are_announced_and_downloaded_once(served, video, capsys):
    assert_found(read_clip(video).poses, POSES)
    error = capsys.readouterr().err
    assert error.startswith("Downloading") and "from http://127.0.0.1" in error
    served.unlink()
    assert_found(read_clip(write_video(video, POSES[:5])).poses, POSES[:5])


@pytest.mark.parametrize("fault", ["missing", "cut short", "other weights"])
def test_a_failed_download_keeps_nothing_and_says_what_to_do(served, video, tmp_path, fault):
    if fault == "missing":
        served.unlink()
    elif fault == "cut short":
        served.write_bytes(served.read_bytes()[:5000])
    else:
        with zipfile.ZipFile(served, "w") as file:
            file.write(write_model(tmp_path / "other.onnx", side=256), "end2end.onnx")
    with pytest.raises(UserError, match=r"download failed.*--model=FILE"):
        read_clip(video)
    assert not any(path.is_file() for path in (tmp_path / ".cache").rglob("*"))
