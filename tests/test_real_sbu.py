"""Accuracy on the real SBU clips of fold 0: as downloaded, and rewritten as users' files."""

import numpy as np
import pytest

import thct_jax
from tests.joined_clips import join_clips, score_timeline
from tests.pose_files import write_csv, write_npy, write_openpose
from tests.processes import thct
from tests.tiny import metrics_of
from thct_jax.config import load_config, override
from thct_jax.data.records import open_dataset
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.training.loop import train

pytestmark = pytest.mark.slow
SHORT = "--config.epochs=40"  # Fewer than the recipe's, for time.


@pytest.fixture(scope="module")
def sbu(real_data):
    thct("prepare", "sbu", real_data / "sbu")
    return open_dataset("sbu")


def test_one_fold_and_its_timeline(sbu, tmp_path, optimised):
    thct("train", "--config=sbu_fast", SHORT, f"--workdir={tmp_path}")
    assert metrics_of(tmp_path)["top1"] >= 0.92 and metrics_of(tmp_path)["num_clips"] == 55

    test = sbu.splits["test"]
    recording, truth = join_clips(list(test.poses()), [sbu.classes[k] for k in test.labels])
    segments = thct_jax.load(tmp_path).timeline(recording)
    found, labelled = score_timeline(segments, truth, len(recording))
    assert found >= 0.85 and labelled < 0.1


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_accelerators_form_learns(sbu, tmp_path, monkeypatch, optimised, precision):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    monkeypatch.setattr("thct_jax.training.fitting.steps_per_call", lambda *_: 1)
    config = load_config("sbu")
    narrow = {"window": (4, 5, 2), "embedding_width": 16, "widths": (16,)}
    override(config, {f"model.transformer.{key}": value for key, value in narrow.items()})
    short = {"epochs": 25, "data.frames": 8, "model.cnn.width": 16, "schedule.learning_rate": 0.01}
    override(config, short | {"precision": precision})
    metrics = train(config, tmp_path)
    assert min(stream["top1"] for stream in metrics["streams"].values()) >= 0.7


def elsewhere(poses):
    """Another origin, with z up."""
    return poses[..., [2, 0, 1]] + np.float32([-7000, 2500, 900])


def as_arrays(path, poses, _):
    write_npy(path.with_suffix(".npy"), elsewhere(poses))


def as_csv(path, poses, _):
    write_csv(path.with_suffix(".csv"), elsewhere(poses))


def as_openpose(path, poses, seed):
    pixels = np.float32([320, 240]) - poses[..., :2] / 4
    confidence = np.random.default_rng(seed).uniform(0.6, 1, (*poses.shape[:3], 1))
    write_openpose(path, np.concatenate([pixels, confidence], axis=-1), shuffle_seed=seed)


def prepare_as(write, sbu, folder):
    raw = folder / write.__name__
    for split in sbu.splits.values():
        for index, (poses, label) in enumerate(zip(split.poses(), split.labels, strict=True)):
            write(raw / split.name / sbu.classes[label] / f"clip{index}", poses, index)
    prepare("poses", [raw], write.__name__)
    return open_dataset(write.__name__)


@pytest.mark.parametrize(("write", "least"), [(as_arrays, 0.93), (as_openpose, 0.88)])
def test_users_files_need_no_settings_of_their_own(sbu, tmp_path, optimised, write, least):
    name, run = prepare_as(write, sbu, tmp_path).name, tmp_path / "run"
    thct(
        "train",
        "--config=custom",
        SHORT,
        f"--config.data.name={name}",
        f"--workdir={run}",
        "--config.calibrate=False",
    )
    assert metrics_of(run)["top1"] >= least


def test_csv_gives_the_training_the_same_data_as_arrays(sbu, tmp_path):
    ours, theirs = (prepare_as(write, sbu, tmp_path) for write in (as_csv, as_arrays))
    assert (ours.layout, ours.classes) == (theirs.layout, theirs.classes)
    for name, split in theirs.splits.items():
        np.testing.assert_array_equal(ours.splits[name].labels, split.labels)
        for poses, expected in zip(ours.splits[name].poses(), split.poses(), strict=True):
            np.testing.assert_array_equal(poses, expected)
