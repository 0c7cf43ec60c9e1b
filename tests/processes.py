"""The command line in a process of its own.

Imports take most of a short command's time, so `start` forks one process that has made them.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax

from thct_jax.main import launch

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "thct_jax.training.crossval",
        "orbax.checkpoint",
        "sklearn.metrics",
        "tensorflow_datasets",
        __name__,
    ]
)
_PATIENCE = 900


class Command(_FORKS.Process):
    def __init__(self, arguments, cwd, settings, variables, folder):
        super().__init__()
        self._arguments, self._cwd = list(map(str, arguments)), cwd
        self._settings, self._variables = settings, dict(variables)
        self._outputs = Path(folder, "stdout"), Path(folder, "stderr")

    def run(self):
        for stream, path in zip((sys.stdout, sys.stderr), self._outputs, strict=True):
            with path.open("w") as file:
                os.dup2(file.fileno(), stream.fileno())
        os.chdir(self._cwd)
        os.environ.clear()
        os.environ.update(self._variables)
        for name, value in self._settings.items():  # JAX has already read its variables.
            jax.config.update(name, value)
        sys.argv[1:] = self._arguments
        try:
            launch()
        finally:
            jax.distributed.shutdown()  # A fork runs no exit handlers.

    def printed(self):
        """Stdout and stderr so far."""
        return [path.read_text() if path.exists() else "" for path in self._outputs]


def start(*arguments, devices=1, cwd=".", log_compiles=False, **variables):
    settings = {"jax_num_cpu_devices": devices, "jax_log_compiles": log_compiles}
    folder = tempfile.mkdtemp(dir=os.environ["XDG_CACHE_HOME"])
    command = Command(arguments, cwd, settings, os.environ | variables, folder)
    command.start()
    return command


def finish(command, status=0):
    """Returns stdout and stderr."""
    command.join(_PATIENCE)
    command.kill()
    return _checked(command.exitcode, status, *command.printed())


def thct(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


def in_new_interpreter(*arguments, status=0, **variables):
    """Python with `arguments`, for tests of how a process starts or ends."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=_PATIENCE,
    )
    return _checked(result.returncode, status, result.stdout, result.stderr)


def _checked(status, expected, out, err):
    assert status == expected and "Traceback" not in err, err
    return out, err
