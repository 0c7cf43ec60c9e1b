"""Kills, signals, full disks and damaged checkpoints."""

import contextlib
import errno
import os
import shutil
import signal
import time
from unittest import mock

import numpy as np
import pytest
import tensorstore

import thct_jax
from tests.processes import finish, in_new_interpreter, start, thct
from tests.tiny import assert_same_training, metrics_of, tiny_config, tiny_flags
from thct_jax.errors import UserError
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.training.loop import train

# For many starts, which each trace the model. It still has norms, dropout and augmentation.
LEAN = {"epochs": 100, "model.streams": "cnn", "model.inputs": "joint", "model.facing": False}


def flags(folder, seconds=1000, **changes):
    return tiny_flags(folder, checkpoint_every_seconds=seconds, **{"epochs": 40} | changes)


def saved_steps(folder):
    return sorted(int(p.name) for p in folder.glob("checkpoints/*") if p.name.isdecimal())


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.is_alive() and time.monotonic() < deadline, process.printed()
        time.sleep(0.002)


def start_and_wait_for_a_save(folder, **changes):
    before, process = saved_steps(folder), start(*flags(folder, seconds=0, **changes))
    wait_until(lambda: saved_steps(folder)[-1:] > before[-1:], process)
    return process


@pytest.fixture(scope="module")
def unbroken(tiny_raw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    _, log = thct(*flags(folder), log_compiles=True)
    assert log.count("Compiling jit(train_steps)") == log.count("Compiling jit(_forward)") == 1
    return folder


@pytest.fixture(scope="module")
def stopped(unbroken, tmp_path_factory):
    """Stopped once by each signal."""
    folder = tmp_path_factory.mktemp("stopped")
    for number in (signal.SIGTERM, signal.SIGINT):
        process = start_and_wait_for_a_save(folder)
        os.kill(process.pid, number)
        _, log = finish(process, status=128 + number)
        assert f"Saved at step {saved_steps(folder)[-1]}." in log
    return folder


def test_twenty_kills_change_nothing(tiny_raw, tmp_path):
    unbroken, killed = tmp_path / "unbroken", tmp_path / "killed"
    thct(*flags(unbroken, **LEAN))
    rng, during_a_save = np.random.default_rng(0), 0
    for kill in range(20):
        if kill % 4:
            process = start_and_wait_for_a_save(killed, **LEAN)
            time.sleep(rng.uniform(0, 0.4))
        else:  # At any moment of the start.
            process = start(*flags(killed, seconds=0, **LEAN))
            time.sleep(rng.uniform(0, 1.5))
        process.kill()
        finish(process, status=-signal.SIGKILL)
        during_a_save += any(killed.glob("checkpoints/*tmp*"))
    assert during_a_save and saved_steps(killed)[-1] < saved_steps(unbroken)[-1]
    thct(*flags(killed, **LEAN))
    assert_same_training(killed, unbroken)
    assert metrics_of(killed) == metrics_of(unbroken)


def test_a_damaged_checkpoint_is_reported_and_the_one_before_is_used(stopped, unbroken, tmp_path):
    run = shutil.copytree(stopped, tmp_path / "run")
    older, newest = saved_steps(run)
    largest = max((run / f"checkpoints/{newest}").glob("*/**/d/*"), key=os.path.getsize)
    largest.write_bytes(largest.read_bytes()[::-1])
    _, log = thct(*flags(run))
    assert f"checkpoints/{newest} is damaged" in log and f"Resuming from step {older}." in log
    assert_same_training(run, unbroken)
    (aside,) = run.glob(f"damaged-{newest}-*")
    assert (aside / largest.relative_to(run / f"checkpoints/{newest}")).exists()


@pytest.mark.parametrize("trouble", ["missing", "unmounted", "not a file", "memory", "input"])
def test_a_checkpoint_that_cannot_be_read_just_now_is_not_passed_over(
    run, tiny_run, tmp_path, monkeypatch, trouble
):
    shutil.copytree(run / "checkpoints/48", run / "checkpoints/1")
    data = max(run.glob("checkpoints/48/variables/**/d/*"), key=os.path.getsize)
    before = sorted(run.rglob("*"))
    with monkeypatch.context() as patch:
        if error := {"memory": MemoryError(), "input": OSError(errno.EIO, "I/O")}.get(trouble):
            patch.setattr(tensorstore, "open", mock.Mock(side_effect=error))
        else:
            data.rename(tmp_path / "away")
        if trouble == "unmounted":
            data.symlink_to(tmp_path / "nowhere")
        elif trouble == "not a file":
            data.mkdir()
        for command in (lambda: thct_jax.load(run), lambda: train(tiny_config(), run)):
            with pytest.raises(UserError, match="checkpoints/48 cannot be read"):
                command()
    if not error:
        if trouble == "not a file":
            data.rmdir()
        (tmp_path / "away").replace(data)
    assert sorted(run.rglob("*")) == before
    assert_same_training(run, tiny_run)


def test_no_damage_to_a_checkpoint_goes_unnoticed(tiny_run, tmp_path, capsys):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    rng = np.random.default_rng(0)
    for path in [path for path in sorted(run.glob("checkpoints/48/**/*")) if path.is_file()]:
        whole = path.read_bytes()
        flipped = bytearray(whole or b"0")
        flipped[rng.integers(len(flipped))] ^= 1
        path.write_bytes(flipped)
        with contextlib.suppress(UserError):  # Unless a slow machine left an earlier checkpoint.
            if read_checkpoint(run, with_optimizer=True).step == 48:
                assert_same_training(run, tiny_run)
        path.write_bytes(whole)
    assert "checkpoints/48 is damaged" in capsys.readouterr().err


def test_a_failed_save_keeps_the_last_good_checkpoint(stopped, unbroken, tmp_path):
    # A limit on the size of files fails a write part-way, as a full disk does.
    run = shutil.copytree(stopped, tmp_path / "run")
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000)); "
        "from thct_jax.main import main; main()"
    )
    _, log = in_new_interpreter("-c", code, *flags(run, 0), status=1)
    assert "checkpoint could not be written" in log
    assert read_checkpoint(run, with_optimizer=True).step == saved_steps(stopped)[-1]
    thct(*flags(run))
    assert_same_training(run, unbroken)
