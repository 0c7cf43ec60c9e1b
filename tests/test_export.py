import dataclasses
import json
import shutil
import subprocess
import sys
import zipfile

import jax
import numpy as np
import pytest
from scipy.special import softmax

import thct_jax
from tests.exported import assert_exports_match, exported
from tests.pose_files import walkers
from tests.test_golden import import_golden
from thct_jax.data.joints import body_sizes
from thct_jax.data.measures import TrainingStatistics
from thct_jax.data.preprocess import Preprocessing
from thct_jax.errors import UserError
from thct_jax.inference.export import export
from thct_jax.runs.checkpoints import Checkpoint, CheckpointWriter
from thct_jax.runs.run import Run
from thct_jax.skeletons import BODY_25, SBU, EstimatorFile, Layout

_WITHOUT_THIS_PACKAGE = """
import pathlib, jax, numpy as np, onnxruntime
poses, stablehlo = np.load("poses.npy"), bytearray(pathlib.Path("model.stablehlo").read_bytes())
np.save("onnx", onnxruntime.InferenceSession("model.onnx").run(None, {"poses": poses})[0])
np.save("stablehlo", jax.export.deserialize(stablehlo).call(poses))
"""


def test_a_fast_model_runs_without_this_package(trained_run, tmp_path):
    poses, expected = assert_exports_match(trained_run, tmp_path)
    np.save(tmp_path / "poses.npy", poses)
    subprocess.run([sys.executable, "-c", _WITHOUT_THIS_PACKAGE], cwd=tmp_path, check=True)
    for form in ("onnx", "stablehlo"):
        logits = np.load(tmp_path / f"{form}.npy")
        np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-4)
        export(trained_run, form, tmp_path / "model.stablehlo")  # Again, each over the other.


def test_imported_weights_with_padded_strided_windows(tmp_path):
    run, _, _ = import_golden("padded", tmp_path)
    assert_exports_match(run.folder, tmp_path)


def save_with_random_weights(run):
    run.save()
    rng, example = np.random.default_rng(0), np.ones((1, *run.input_shape))
    shapes = jax.eval_shape(run.model("float32").init, jax.random.key(0), example)

    def draw(like):
        if like.dtype.kind == "i":  # The joints that bones lead to.
            return rng.integers(run.layout.shape[1], size=like.shape, dtype=like.dtype)
        return rng.normal(0, 0.2, like.shape).astype(np.float32)

    variables = jax.tree.map(draw, shapes)
    variables["batch_stats"] = jax.tree.map(
        lambda a: a if a.dtype.kind == "i" else abs(a) + 0.5, variables["batch_stats"]
    )
    with CheckpointWriter(run.folder, 0) as checkpoints:
        checkpoints.save(Checkpoint(0, variables, {}, {}))


@pytest.fixture(scope="module")
def scored(tiny_run, tmp_path_factory):
    """A run of 2D joints with a confidence, and random weights."""
    folder = tmp_path_factory.mktemp("scored")
    run = dataclasses.replace(Run.open(tiny_run), folder=folder, layout=Layout((SBU, SBU), 2, True))
    run.config.model.streams, run.config.data.average_frames = ("cnn",), False
    save_with_random_weights(run)
    return folder


@pytest.fixture(scope="module")
def routes(scored):
    """The model, and each documented way to its logits."""
    model = thct_jax.load(scored)
    logits, settings = exported(scored, "onnx", scored)
    settings = settings["preprocessing"]
    of_0_1 = {key: settings[key] for key in ("frames", "coordinates", "normalise", "margin")}
    return model, {
        "logits": lambda clip: model.logits(model.run.preprocessing([clip])),
        "onnx": lambda clip: logits(Preprocessing(**settings)([clip])),
        "onnx with the settings of 0.1": lambda clip: logits(Preprocessing(**of_0_1)([clip])),
    }


@pytest.mark.filterwarnings("ignore:Bodies measure")
@pytest.mark.parametrize(("people", "channels"), [(2, "xys"), (1, "xys"), (4, "xys"), (2, "xy")])
def test_every_route_gives_the_answer_of_predict(routes, people, channels):
    model, logits_by = routes
    rng = np.random.default_rng(people)
    clip = walkers(30, people=people, channels=channels).astype(np.float64)
    if channels == "xys":
        clip[..., 2][rng.random(clip.shape[:3]) < 0.2] = 0
        clip[:4, ..., 2] = 0
    clip[rng.random(clip.shape[:3]) < 0.05] = np.nan
    before = clip.copy()

    expected = list(model.predict([clip])[0].scores.values())
    assert np.ptp(expected) > 0.01
    for route, logits in logits_by.items():
        if "0.1" not in route or clip.shape[1:] == model.run.layout.shape:  # 0.1 gave no shape.
            np.testing.assert_allclose(softmax(logits(clip), axis=1)[0], expected, atol=1e-5)
    np.testing.assert_array_equal(clip, before)


def tracked_badly(seed, channels):
    """A clip of any length, with all that a pose estimator can miss."""
    rng = np.random.default_rng(seed)
    length = (1, 2, 16, 17, 40, 80, 1000)[seed] if seed < 7 else rng.integers(3, 200)
    clip = walkers(length, channels=channels, seed=seed).astype(np.float32)
    clip[rng.random(clip.shape[:3]) < 0.1, :2] = np.nan if channels == "xyz" else 0
    clip[rng.random(clip.shape[:3]) < 0.1] = np.nan
    if channels == "xys":
        clip[rng.random(clip.shape[:3]) < 0.1, 2] = 0
    if seed % 2:
        clip[rng.random(clip.shape[:2]) < 0.3] = rng.choice([0, np.nan])
        start = rng.choice([0, rng.integers(length)])
        clip[start : start + rng.integers(20, 45), rng.integers(2)] = 0
    return clip


@pytest.mark.filterwarnings("ignore::thct_jax.inference.prediction.InputWarning")
@pytest.mark.parametrize(
    ("channels", "changes"),
    [
        ("xyz", {}),
        ("xys", {"average_frames": True}),
        ("xys", {"normalise": False}),
    ],
)
def test_raw_keypoints_get_the_probabilities_of_predict(
    trained_run, scored, tmp_path, channels, changes
):
    folder = shutil.copytree(scored if channels == "xys" else trained_run, tmp_path / "run")
    run = Run.open(folder)
    run.config.data.update(changes)
    dataclasses.replace(run, fill_gaps=run.config.data.normalise).save()
    clips = [tracked_badly(seed, channels) for seed in range(24)]
    axes = np.arange(3) < run.layout.coordinates
    shrink = run.typical.body_size / body_sizes(walkers(channels=channels)[None, ..., axes])
    clips = [clip * np.where(axes, shrink, 1).astype(np.float32) for clip in clips]
    one_joint = clips[4] * (np.arange(15) == 3)[:, None]
    clips += [clips[4] * np.where(axes, 100, 1).astype(np.float32), one_joint]
    clips += [np.zeros_like(clips[4]), np.full_like(clips[4], np.nan)]

    predictions = thct_jax.load(folder).predict(clips)
    unlabelled = [prediction.label is None for prediction in predictions]
    assert unlabelled[-4:] == [not run.config.data.normalise, True, True, True]
    assert not any(unlabelled[:-4])
    expected = [list(prediction.scores.values()) for prediction in predictions]
    assert np.ptp(expected[:-4], axis=0).max() > 1e-3
    probabilities, settings = exported(folder, "onnx", tmp_path, "keypoints")
    assert settings["input_shape"] == ["T", 2, 15, 3]
    np.testing.assert_allclose([probabilities(clip) for clip in clips], expected, atol=1e-5)

    clips[6][0, 0, 0] = np.inf, 1, 1  # `predict` refuses this, although it is in the margin.
    assert np.isnan(probabilities(clips[6])).all()
    if changes.get("average_frames"):
        probabilities, _ = exported(folder, "stablehlo", tmp_path, "keypoints")
        np.testing.assert_allclose(probabilities(clips[9]), expected[9], atol=1e-5)
        export(folder, "onnx", tmp_path / "model.stablehlo")  # It knows that file as its own.


def read_ymja(path):
    """Real OpenPose clips of two ice-hockey players, whose unseen joints may have coordinates."""
    with zipfile.ZipFile(path) as archive:
        clips = [json.loads(archive.read(n)) for n in archive.namelist() if n.endswith(".json")]
    rows = [[[frame["perp"], frame["victim"]] for frame in clip] for clip in clips]
    return [np.float32(clip).reshape(-1, 2, 25, 3) for clip in rows]


@pytest.mark.filterwarnings("ignore::thct_jax.inference.prediction.InputWarning")
def test_real_keypoints_get_the_probabilities_of_predict(real_data, tiny_run, tmp_path):
    clips = read_ymja(real_data / "ymja.zip")
    layout = Layout((BODY_25, BODY_25), 2, True)
    typical = TrainingStatistics.of([clip[..., :2] for clip in clips[::20]])
    run = dataclasses.replace(Run.open(tiny_run), folder=tmp_path, layout=layout, typical=typical)
    save_with_random_weights(run)
    expected = [list(p.scores.values()) for p in thct_jax.load(tmp_path).predict(clips)]
    assert len(clips) == 503 and np.ptp(expected, axis=0).max() > 0.01
    probabilities, _ = exported(tmp_path, "onnx", tmp_path, "keypoints")
    np.testing.assert_allclose([probabilities(clip) for clip in clips], expected, atol=1e-5)


def test_an_export_does_not_show_the_trainers_folders(run, tmp_path):
    stored, out = Run.open(run), tmp_path / "model.onnx"
    estimator = EstimatorFile("0" * 64, "/private/client/poses.onnx")
    layout = dataclasses.replace(stored.layout, estimator=estimator)
    dataclasses.replace(stored, layout=layout).save()
    for file in (export(run, "onnx", out), out):
        content = file.read_bytes()
        assert b"poses.onnx" in content and b"private" not in content


def test_a_model_of_frames_has_no_export_of_whole_clips(run, tmp_path):
    stored = Run.open(run)
    stored.config.model.per_frame = True
    stored.save()
    with pytest.raises(UserError, match="Leave out --inputs=keypoints"):
        export(run, "onnx", tmp_path / "model.onnx", "keypoints")


def test_unseen_joints_are_zeroed_and_other_gaps_are_refused():
    clip = walkers(8, channels="xys")
    zeroed = clip.copy()
    clip[2, 0, 3, 2], clip[5, 1, 4], zeroed[2, 0, 3], zeroed[5, 1, 4] = 0, np.nan, 0, 0
    np.testing.assert_allclose(Preprocessing(8, 2, False)([clip])[0], zeroed, rtol=1e-6)
    clip[6, 0, 0, 0] = np.inf
    with pytest.raises(UserError, match="frame 6"):
        Preprocessing(8, 2, False)([clip])
