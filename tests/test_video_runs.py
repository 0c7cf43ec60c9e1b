"""From labelled videos to a run, and from a new video to its label."""

import dataclasses
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageColor

import thct_jax
from tests.pose_files import write_manifest
from tests.tiny import tiny_config
from tests.videos import FPS, HEIGHT, WIDTH, filmed_clip, write_model, write_video
from thct_jax.data.records import open_dataset
from thct_jax.errors import UserError
from thct_jax.inference.labelling import print_labels, print_timelines
from thct_jax.inference.reading import RunReader
from thct_jax.inference.viewing import view
from thct_jax.main import main
from thct_jax.reports.projection import entity_colour
from thct_jax.training.loop import train

CLASSES = ["bow", "high five", "walk apart"]


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """A folder with `dots.onnx`, the videos `raw/CLASS/N.mp4`, and the `run` trained on them."""
    folder = tmp_path_factory.mktemp("filmed")
    for name in CLASSES:
        for take in range(8):
            write_video(folder / f"raw/{name}/{take}.mp4", filmed_clip(name, take))
    model = write_model(folder / "dots.onnx")
    main(["prepare", "poses", str(folder / "raw"), "--name=filmed", f"--model={model}"])
    train(tiny_config(epochs=100, **{"data.name": "filmed"}), folder / "run")
    return folder


@pytest.fixture(scope="module")
def model(filmed):
    return thct_jax.load(filmed / "run")


@pytest.fixture(scope="module")
def recording(filmed):
    """A video of nobody, a bow and nobody again, with its poses."""
    poses = np.pad(filmed_clip("bow", 50), [(20, 20), (0, 0), (0, 0), (0, 0)])
    return write_video(filmed / "long.mp4", poses), poses


def test_the_label_from_a_video_is_that_from_its_clip(model, tmp_path, capsys):
    clips = [filmed_clip(name, 100) for name in CLASSES]
    files = [str(write_video(tmp_path / f"{n}.mp4", clip)) for n, clip in enumerate(clips)]
    print_labels(model, files, "json")  # The run knows its estimator.
    results = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for result, expected, name in zip(results, model.predict(clips), CLASSES, strict=True):
        assert result["label"] == expected.label == name
        assert result["scores"] == pytest.approx(expected.scores, abs=0.05)


def test_a_videos_timeline_is_in_seconds(model, recording, capsys):
    print_timelines(model, [str(recording[0])], "json")
    (segment,) = json.loads(capsys.readouterr().out)["segments"]
    assert segment["label"] == "bow"
    assert segment["start_seconds"] == segment["start"] / FPS == pytest.approx(1, abs=0.5)


def test_a_lost_estimator_is_asked_for_and_another_is_warned_of(filmed, model, tmp_path, capsys):
    video = str(write_video(tmp_path / "a.mp4", filmed_clip("bow", 101)))
    own = model.run.layout.estimator
    assert own.path == str(filmed / "dots.onnx")
    moved = dataclasses.replace(own, path=str(tmp_path / "moved.onnx"))
    layout = dataclasses.replace(model.run.layout, estimator=moved)
    with pytest.raises(UserError, match=r"moved\.onnx .* is not there now.*--model"):
        RunReader(layout).read(video)
    other = write_model(tmp_path / "moved.onnx", side=256)
    with pytest.raises(UserError, match="has changed"):
        RunReader(layout).read(video)
    RunReader(layout, model=Path(shutil.copy(own.path, tmp_path))).read(video)
    assert not capsys.readouterr().err
    RunReader(layout, model=other).read(video)
    assert "but the run was trained on poses from" in capsys.readouterr().err


def test_eval_reads_videos_with_the_runs_estimator_or_says_so(filmed, tmp_path, capsys):
    write_video(tmp_path / "new/bow/a.mp4", filmed_clip("bow", 102))
    command = ["eval", f"{filmed}/run", f"{tmp_path}/new", f"--out={tmp_path}/out", "--json"]
    main(command)
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["top1"], metrics["caveats"]) == (1, [])
    main([*command, f"--model={write_model(tmp_path / 'other.onnx', side=256)}"])
    (caveat,) = json.loads(capsys.readouterr().out)["caveats"]
    assert re.search(r"come from .*other\.onnx.* trained on poses from .*dots\.onnx", caveat)


def test_a_run_of_other_joints_refuses_before_any_download(tiny_run, recording):
    with pytest.raises(UserError, match="2D joints of coco17, but the run takes the 3D joints"):
        view(str(recording[0]), tiny_run, recording[0].with_suffix(".gif"))


def test_pose_files_prepare_as_their_videos_do(filmed, tmp_path):
    main(["poses", str(filmed / "raw"), f"--out={tmp_path}", f"--model={filmed}/dots.onnx"])
    main(["prepare", "poses", str(tmp_path), "--name=estimated"])
    ours, theirs = open_dataset("estimated"), open_dataset("filmed")
    assert ours.layout == theirs.layout and ours.layout.fps == FPS
    digests = [{d for split in s.splits.values() for d in split.digests()} for s in (ours, theirs)]
    assert digests[0] == digests[1] and len(digests[0]) == 24


@pytest.mark.parametrize("listing", ["manifest", "boris"])
def test_annotations_in_seconds_may_name_videos(filmed, tmp_path, listing):
    for take in range(3):
        shutil.copy(filmed / f"raw/bow/{take}.mp4", tmp_path)
    header, suffix = "path label start end", ".mp4"
    if listing == "boris":
        header, suffix = "observation_id behavior start_(s) stop_(s)", ""
    rows = [(f"{take}{suffix}", "bow", 0.25, 0.75) for take in range(3)]
    write_manifest(tmp_path / "events.csv", header, rows)
    main(
        ["prepare", "recordings", str(tmp_path), f"--name={listing}", f"--model={filmed}/dots.onnx"]
    )
    for segments in open_dataset(listing).splits["train"].segments:
        assert segments.tolist() == [[5, 15, 1]]


def test_view_draws_skeletons_and_labels_on_the_video(filmed, model, recording, tmp_path):
    (video, poses), out = recording, tmp_path / "drawn.mp4"
    assert view(str(video), filmed / "run", out) == "Timeline: bow."
    with av.open(str(out)) as file:
        assert file.streams.video[0].average_rate == FPS
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)], int)
    assert frames.shape == (len(poses), HEIGHT, WIDTH, 3)
    for entity in (0, 1):
        x, y, _ = poses[30, entity, [11, 13]].mean(axis=0).astype(int)  # The middle of a thigh.
        errors = abs(frames[30, y, x - 1 : x + 2] - ImageColor.getrgb(entity_colour(entity)))
        assert errors.max(axis=1).min() < 70
    (segment,) = model.timeline(RunReader(model.run.layout).read(str(video)))
    has_caption = frames[:, :28, :45].max(axis=(1, 2, 3)) > 150
    assert np.flatnonzero(has_caption).tolist() == list(range(segment.start, segment.end))


def test_view_replaces_only_its_own_videos(filmed, recording, tmp_path):
    video, out, model = str(recording[0]), tmp_path / "drawn.mp4", filmed / "dots.onnx"
    for target in (out, out, tmp_path / "a.gif"):
        view(video, None, target, model=model)
    assert Image.open(tmp_path / "a.gif").n_frames == len(recording[1])
    for source, target, message in [
        (str(out), out, "is the video itself"),
        (video, filmed / "raw/bow/0.mp4", "not a file that this command wrote"),
        ("clip.npy", out, "nothing to draw on"),
    ]:
        with pytest.raises(UserError, match=message):
            view(source, None, target, model=model)


def test_the_camera_example_runs_as_written(model, recording, monkeypatch, capsys):
    """The stand-in camera plays a file, and is so slow that it drops every other frame."""
    page = (Path(__file__).parents[1] / "docs/video.md").read_text()
    code = re.search(r"## A live camera.*?```python\n(.*?)```", page, re.S)[1]
    assert len(code.split("\n\n", 1)[1].splitlines()) <= 10
    file = cv2.VideoCapture(str(recording[0]))
    camera = SimpleNamespace(read=lambda: (file.grab() and file.read()) or (False, None))
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "VideoCapture", lambda _: camera)
        patch.setattr("time.monotonic", lambda: file.get(cv2.CAP_PROP_POS_FRAMES) / FPS)
        patch.setattr(thct_jax, "load", lambda _: model)
        exec(code, variables := {})
    assert "bow" in capsys.readouterr().out
    (segment,) = variables["stream"].close()
    assert segment.label == "bow" and segment.start_seconds == pytest.approx(1, abs=0.5)
