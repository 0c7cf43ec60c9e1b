import gc
import os
import shutil
import tempfile
from pathlib import Path

import jax
import pytest

from thct_jax.huge_pages import HUGE_PAGES

# Compiling takes most of the tests' time, and these flags cut it to a third. JAX 0.12 refuses the
# second. The tests of the installed wheel run without them.
_XLA_FLAGS = ["--xla_backend_optimization_level=0"]
if jax.__version_info__ < (0, 11):
    _XLA_FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ["XLA_FLAGS"] = " ".join(_XLA_FLAGS)
os.environ.update(HUGE_PAGES)  # For the workers, as the commands have it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each subprocess compiles the sources anew.

# All workers and subprocesses share one compilation cache. THCT_TEST_CACHE keeps it between runs.
_CACHE = tempfile.TemporaryDirectory()
_JAX_SETTINGS = {
    "jax_platforms": "cpu",
    "jax_compilation_cache_dir": os.environ.setdefault("THCT_TEST_CACHE", f"{_CACHE.name}/jax"),
    "jax_compilation_cache_max_size": 2**31,  # With a limit, JAX locks the cache while it writes.
    "jax_persistent_cache_min_compile_time_secs": 0.2,
}
for _name, _value in _JAX_SETTINGS.items():
    os.environ[_name.upper()] = str(_value)
    jax.config.update(_name, _value)
jax.config.update("jax_num_cpu_devices", 4)  # A subprocess chooses its own number.
gc.set_threshold(50_000)  # As the commands do, since it makes tracing much quicker.

# These keep every test, and every process that one starts, off the network and the user's cache.
os.environ["XDG_CACHE_HOME"] = _CACHE.name
os.environ["THCT_RTMO_URL"] = "file:///nowhere/rtmo.zip"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_collection_modifyitems(items):
    """Files with slow tests start first, so that no worker is left with one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture
def optimised(monkeypatch):
    """For models that run for long enough to repay the compiler's optimisations."""
    from thct_jax.model.cpu import COMPILER_OPTIONS

    monkeypatch.setitem(COMPILER_OPTIONS, "xla_backend_optimization_level", 1)
    monkeypatch.setenv("XLA_FLAGS", os.environ["XLA_FLAGS"].replace("level=0", "level=1"))


@pytest.fixture(scope="session")
def real_data():
    if "THCT_TEST_DATA" not in os.environ:
        pytest.skip("THCT_TEST_DATA does not name a folder with sbu/ and assembly101/")
    return Path(os.environ["THCT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_data(tmp_path_factory):
    """Keeps the tests out of the user's prepared data."""
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("prepared"))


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
