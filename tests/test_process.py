"""The process round a command: signals, pipes, the compilation cache, logs and progress."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
import types

import numpy as np
import pytest

from thct_jax import progress, runtime
from thct_jax.training import in_flight

# Runs BODY as the command `thct ensemble`.
COMMAND = """
import gc, signal, time
from thct_jax import main
from thct_jax.commands import training

def command(runs):
    '''A command.'''
    {body}

training.ensemble = command
main.sys.argv[1:] = ["ensemble", "run"]
main.launch()
"""


def python(code, stdout=subprocess.PIPE, **variables):
    variables = {name: str(v) for name, v in (os.environ | variables).items() if v is not None}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=variables, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=100
    )


@pytest.mark.parametrize(
    "body",
    [
        "gc.callbacks.append(lambda *_: gc.callbacks.clear() or PRESS); gc.collect(); WORK",
        "try: PRESS\n    except BaseException: WORK",
        "try: PRESS\n    except BaseException: pass",
        "try: PRESS\n    except BaseException: raise ImportError",
    ],
)
def test_ctrl_c_ends_a_command_whoever_catches_it(body):
    body = body.replace("PRESS", "signal.raise_signal(signal.SIGINT)")
    body = body.replace("WORK", "time.sleep(60); print('finished')")
    as_in_a_terminal = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    result = python(as_in_a_terminal + COMMAND.format(body=body))
    assert (result.returncode, result.stdout, result.stderr) == (130, "", "")


@pytest.mark.parametrize("lines", [1, 100_000])
def test_a_reader_that_has_left_is_no_error(lines):
    reading, writing = os.pipe()
    os.close(reading)
    result = python(COMMAND.format(body=f"print('label\\n' * {lines})"), stdout=writing)
    os.close(writing)
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, "")


def test_a_name_beyond_the_locale_is_still_printed():
    result = python(COMMAND.format(body="print('caf\\xe9')"), PYTHONIOENCODING="ascii")
    assert (result.returncode, result.stdout) == (0, "caf\\xe9\n")


def test_sigterm_ends_a_host_that_has_not_begun_to_train():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    code = "import signal; from thct_jax import runtime; runtime.start(); signal.raise_signal(15)"
    result = python(code, THCT_COORDINATOR=address, THCT_NUM_PROCESSES=1, THCT_PROCESS_ID=0)
    assert result.returncode == -signal.SIGTERM


def test_the_compilation_cache_mends_itself_and_may_be_missing(tmp_path):
    code = """
import os, pathlib, jax
from thct_jax import runtime

def compile_anew():
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.clear_caches()
    jax.jit(jax.lax.neg)(1.0)

os.environ["XDG_CACHE_HOME"] = "file"
runtime.start()
assert not jax.config.jax_compilation_cache_dir

os.environ["XDG_CACHE_HOME"] = "home"
runtime.start()
compile_anew()
(entry,) = pathlib.Path("home/thct_jax").glob("*-cache")
whole = entry.stat().st_size
os.truncate(entry, whole // 2)
compile_anew()
assert entry.stat().st_size > 0.9 * whole
"""
    (tmp_path / "file").write_text("A cache cannot be made in here.")
    result = python(
        f"import os; os.chdir({str(tmp_path)!r})" + code, JAX_COMPILATION_CACHE_DIR=None
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_only_known_noise_is_hidden(monkeypatch):
    def record(module, error):
        details = error and (type(error), error, None)
        return logging.LogRecord("absl", logging.ERROR, f"{module}.py", 1, "failed", (), details)

    full = ValueError("RESOURCE_EXHAUSTED: Error writing [os_error_code='28']")
    assert not runtime._is_not_a_refused_write(record("future", full))
    task = record("base_events", full)
    task.name = "asyncio"
    assert not runtime._is_not_a_refused_write(task)
    for other in (record("future", TypeError()), record("future", None), record("deleter", full)):
        assert runtime._is_not_a_refused_write(other)

    shown = []
    monkeypatch.setattr(sys, "unraisablehook", shown.append)
    runtime._hide_late_results()

    class Faulty:
        def __del__(self):
            raise RuntimeError("Event loop is closed")

    Faulty()
    assert len(shown) == 1


class Clock:
    now = 0.0

    def install(self, monkeypatch, module):
        fake = types.SimpleNamespace(monotonic=lambda: self.now, time=time.time)
        monkeypatch.setattr(module, "time", fake)
        return self


def test_the_time_left_leaves_out_compilation(monkeypatch, capsys):
    clock = Clock().install(monkeypatch, progress)
    with progress.Progress("Training", 61, "steps") as bar:
        clock.now += 100
        for _ in range(16):
            bar.advance()
            clock.now += 1
    assert capsys.readouterr().err == "Training: 16/61, 1.0 steps/s, 00:45 left\n"


@pytest.mark.parametrize(("seconds", "most_waits"), [(0.02, 50), (0.1, 130), (10, 500)])
def test_the_host_runs_ahead_of_the_device_by_about_a_second(monkeypatch, seconds, most_waits):
    clock = Clock().install(monkeypatch, in_flight)

    class Result:
        """Of a device that takes `seconds` for each call."""

        def __init__(self, ready_at):
            self.ready_at = ready_at

        def copy_to_host_async(self):
            pass

        def is_ready(self):
            return self.ready_at <= clock.now

        def __array__(self, *_, **__):
            clock.now = max(clock.now, self.ready_at)
            return np.zeros(1)

    calls, arrived, waits, busy_until = in_flight.InFlight(), [], 0, 0.0
    for call in range(500):
        assert not call or busy_until > clock.now  # The device is never idle.
        busy_until += seconds
        calls.add(Result(busy_until), call)
        assert call - len(arrived) < 30  # XLA's CPU devices take 32, and evaluation adds two.
        before = clock.now
        arrived += [note for _, note in calls.arrived()]
        waits += clock.now > before
        assert round(busy_until - clock.now, 6) <= 1 + seconds  # A second, and the call in hand.
    assert waits <= most_waits
    assert arrived + [note for _, note in calls.all()] == list(range(500))
