"""The package as users install it, away from the checkout. `.ci/run` makes both environments.

THCT_WHEEL_COMMAND is the `thct` of the wheel without extras. THCT_GIT_COMMAND is the `thct` that
was installed from a git+file:// URL with the extras hdf5, onnx and video.
"""

import os
import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import thct_jax
from tests.exported import onnx_session
from tests.tiny import metrics_of
from tests.videos import filmed_clip, write_model, write_video

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
POSES = filmed_clip()
LOAD_CONFIGS = """
import sys
from thct_jax.config import PACKAGED, check_config, load_config

for name in sys.argv[1:]:
    config = load_config(name)
    config.data.name = config.data.name or "mine"
    check_config(config)
print(PACKAGED.parent)
"""


def command_in(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name an installed `thct`")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")  # So that a test is skipped before its run is trained.
def wheel():
    return command_in("THCT_WHEEL_COMMAND")


@pytest.fixture(scope="session")
def git():
    return command_in("THCT_GIT_COMMAND")


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*command, status=0):
    """Returns stdout, or stderr if the command is to fail."""
    cleared = dict.fromkeys(["XLA_FLAGS", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"], "")
    variables = os.environ | cleared | {"TFDS_DATA_DIR": "data"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def files_in(package):
    """`os.walk` follows the links to configs/ and tfds_builders/, which `rglob` would not."""
    return {
        Path(folder, name).relative_to(package): Path(folder, name).read_bytes()
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }


def write_sleap(path):
    with h5py.File(path, "w") as file:
        file["tracks"] = POSES[..., :2].transpose(1, 3, 2, 0)
        file["node_names"], file["track_names"] = list("abcdefghijklmnopq"), ["ana", "ben"]
    return path


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_every_file_is_installed_and_every_config_loads(source, request):
    """The files equal the checkout's, so what the other tests show of them holds here too."""
    python = request.getfixturevalue(source).with_name("python")
    names = [path.stem for path in ROOT.glob("configs/[!_]*.py")]
    package = Path(call(python, "-c", LOAD_CONFIGS, *names).strip())
    assert "custom" in names and package.is_relative_to(python.parents[1].resolve())
    assert files_in(package) == files_in(ROOT / "thct_jax")


def test_the_demo_learns_and_says_that_it_is_synthetic(wheel, tmp_path):
    out = call(wheel, "demo")
    assert "synthetic" in out and "start_seconds" in out
    assert metrics_of(tmp_path / "runs/demo")["top1"] >= 0.9
    found = re.findall(r"^synthetic +\d+ +\d+ +(\D+?) +\d", out, re.M)
    assert found == ["bow", "handshake", "high five"]


def test_a_packaged_config_and_builder(wheel, real_data, tmp_path):
    call(wheel, "prepare", "sbu", real_data / "sbu")
    call(wheel, "--config=sbu_fast", "--config.epochs=10")
    (trial,) = tmp_path.glob("runs/sbu_fast-*")  # Not the folder of the whole run.
    assert metrics_of(trial)["top1"] > 0.5


def test_each_missing_extra_is_named(wheel, tmp_path):
    for extra, arguments in {
        "video": ["poses", write_video(tmp_path / "a.mp4", POSES), "--out=."],
        "hdf5": ["view", write_sleap("a.h5")],
        "onnx": ["export", "run", "--format=onnx", "--out=a.onnx"],
    }.items():
        assert f'pip install ".[{extra}]"' in call(wheel, *arguments, status=1)


def test_the_video_extra(git, tmp_path):
    video, model = write_video(tmp_path / "a.mp4", POSES), write_model("dots.onnx")
    call(git, "poses", video, "--out=.", f"--model={model}")
    found = np.load("a.npz")["poses"]
    assert np.isclose(found, POSES, atol=1).mean() > 0.95
    call(git, "view", video, "--out=drawn.mp4", f"--model={model}")
    assert Path("drawn.mp4").stat().st_size


def test_the_hdf5_extra(git):
    assert "blue is ana, orange is ben" in call(git, "view", write_sleap("a.h5"))


def test_the_onnx_extra(git, tiny_raw, tiny_run):
    call(git, "export", tiny_run, "--format=onnx", "--inputs=keypoints", "--out=a.onnx")
    clip = np.load(next(tiny_raw.rglob("*.npy")))
    (found,) = onnx_session(Path("a.onnx").read_bytes()).run(None, {"keypoints": clip})
    (expected,) = thct_jax.load(tiny_run).predict([clip])
    np.testing.assert_allclose(found, list(expected.scores.values()), atol=1e-4)
