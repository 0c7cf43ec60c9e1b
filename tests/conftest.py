import gc
import os
import shutil
import tempfile
from pathlib import Path

import jax
import pytest

# Subprocesses inherit the first two, and choose their own number of devices.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1"  # Compiles a quarter sooner.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
gc.set_threshold(50_000)  # As the commands do, since it makes tracing much quicker.

# These keep every test, and every process that one starts, off the network and the user's cache.
_CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = _CACHE.name
os.environ["THCT_RTMO_URL"] = "file:///nowhere/rtmo.zip"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def real_data():
    if "THCT_TEST_DATA" not in os.environ:
        pytest.skip("THCT_TEST_DATA does not name a folder with sbu/ and assembly101/")
    return Path(os.environ["THCT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """Keeps the tests out of the user's prepared data and compilation cache."""
    cache = tmp_path_factory.mktemp("cache")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("prepared"))
    jax.config.update("jax_compilation_cache_dir", str(cache))


@pytest.fixture(scope="session")
def tiny_raw(tmp_path_factory):
    """Three classes of synthetic clips, prepared as "tiny"."""
    from tests.tiny import write_tiny_clips
    from thct_jax.tfds_builders.prepare import prepare

    raw = write_tiny_clips(tmp_path_factory.mktemp("raw"))
    prepare("poses", [raw], "tiny", skeleton="sbu", synthetic=True)
    return raw


@pytest.fixture(scope="session")
def tiny_run(tiny_raw, tmp_path_factory):
    """A finished run on four devices. Copy it before changing it."""
    from tests.tiny import tiny_config
    from thct_jax.training.loop import train

    folder = tmp_path_factory.mktemp("runs") / "tiny"
    train(tiny_config(), folder)
    return folder


@pytest.fixture
def run(tiny_run, tmp_path):
    """A copy of `tiny_run`."""
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.fixture(scope="session")
def trained_run(tiny_raw, tmp_path_factory):
    """The tiny model, trained for long enough to learn. It shares `tiny_run`'s compiled step."""
    from tests.tiny import tiny_config
    from thct_jax.training.loop import train

    folder = tmp_path_factory.mktemp("runs") / "trained"
    train(tiny_config(epochs=100), folder)
    return folder


@pytest.fixture(scope="session")
def few_sbu_clips(tmp_path_factory):
    """Made-up SBU files, two for each fold, prepared as "few". Returns their folder."""
    from tests.prepared import write_few_sbu_clips
    from thct_jax.tfds_builders.prepare import prepare

    raw = write_few_sbu_clips(tmp_path_factory.mktemp("sbu"))
    prepare("sbu", [raw], "few")
    return raw
