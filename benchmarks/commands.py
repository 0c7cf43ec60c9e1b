"""Times what users wait for: `python -m benchmarks.commands SBU_FOLDER`.

The memory of a full batch, training against the bare step, the start of a second run, prediction,
and the timeline.
"""

import argparse
import functools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import thct_jax
from benchmarks.contenders import Ours, Problem
from benchmarks.timing import alone, process, time_call
from tests import made_up
from tests.events import read_events
from tests.joined_clips import join_clips, score_timeline
from thct_jax.data.records import open_dataset
from thct_jax.devices import fastest_precision
from thct_jax.evaluation.results import METRICS
from thct_jax.runs.run import Run
from thct_jax.tfds_builders.prepare import prepare

_HOUR = 108_000  # Frames, at 30 a second.


def start_thct(*arguments: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "thct_jax.main", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(command: subprocess.Popen[str]) -> None:
    _, log = command.communicate()
    if command.returncode:
        sys.exit(log)


def thct(*arguments: object) -> float:
    """Runs a command, and returns its seconds."""
    start = time.perf_counter()
    finish(start_thct(*arguments))
    return time.perf_counter() - start


@functools.cache
def compile_bare_step(folder: Path) -> tuple[Ours, Callable[[], Any]]:
    """A run's own program, on a batch that stays on the device."""
    run = Run.open(folder)
    poses = np.random.default_rng(0).normal(size=(run.config.batch_size, *run.input_shape))
    labels = np.zeros(len(poses), np.int32)
    problem = Problem(run.config, len(run.classes), run.layout, poses.astype(np.float32), labels)
    ours = Ours(problem, run.config.precision)
    return ours, ours.compile("train")


def time_bare_step(folder: Path) -> float:
    ours, call = compile_bare_step(folder)
    return time_call(call, ours, seconds=1) / ours.steps_per_call


def time_training(folder: Path, *flags: str) -> None:
    """The run is paused for each turn of the bare step, so that noise falls on both alike."""
    earlier = folder.with_suffix(".first")
    turns: list[tuple[float, float, float]] = []  # Its start, its length, and a step's time.
    thct("train", f"--workdir={earlier}", *flags, "--config.epochs=1")
    with process() as bare:
        bare.submit(time_bare_step, earlier).result()
        start, command = time.time(), start_thct("train", f"--workdir={folder}", *flags)
        while command.poll() is None:
            time.sleep(2 * turns[-1][1] if turns else 1)  # Twice as long as the last turn.
            if any(event.step for event in read_events(folder)):
                command.send_signal(signal.SIGSTOP)
                paused, step = time.time(), bare.submit(time_bare_step, earlier).result()
                turns.append((paused, time.time() - paused, step))
                command.send_signal(signal.SIGCONT)
    finish(command)

    def running_until(moment: float) -> float:
        return moment - start - sum(length for paused, length, _ in turns if paused < moment)

    first, *_, last = [event for event in read_events(folder) if event.step]
    to_first, to_last = running_until(first.wall_time), running_until(last.wall_time)
    in_run = (to_last - to_first) / (last.step - first.step)
    in_turns = statistics.harmonic_mean([step for _, _, step in turns])
    print(
        f"{' '.join(flags)}: {1e3 * in_run:.1f} ms a step against {1e3 * in_turns:.1f} ms bare "
        f"({in_turns / in_run:.0%}); a second run's first step is done after "
        f"{to_first - (first.step - 1) * in_run:.1f} s, "
        f"and its report after {running_until((folder / METRICS).stat().st_mtime):.0f} s"
    )


def time_prediction(run: Path, file: Path) -> None:
    cold = [thct("predict", run, file) for _ in range(2)]
    model, clips = thct_jax.load(run), list(open_dataset("sbu").splits["test"].poses())
    model.predict(clips)
    start = time.perf_counter()
    for clip in clips:
        model.predict([clip])
    warm = (time.perf_counter() - start) / len(clips)
    print(
        f"predict: {1e3 * warm:.1f} ms warm; {cold[0]:.1f} s the first time, then {cold[1]:.1f} s"
    )

    labels = [model.classes[label] for label in open_dataset("sbu").splits["test"].labels]
    recording, truth = join_clips(clips, labels)
    found, labelled = score_timeline(model.timeline(recording), truth, len(recording))
    print(f"timeline: finds {found:.1%} of fold 0's clips, labels {labelled:.1%} of the gap frames")
    hour = run / "hour.npy"
    np.save(hour, np.resize(np.concatenate(clips), (_HOUR, *clips[0].shape[1:])))
    print(f"timeline: {thct('predict', run, hour, '--timeline'):.1f} s for an hour without gaps")


def measure_full_batch() -> None:
    ours = Ours(Problem.of("ntu", batch=32), fastest_precision())
    step = ours.compile("train")
    for _ in range(2):  # The second shows whether the first one's memory is used again.
        ours.wait(step())
    print(f"The paper's NTU step at batch 32 peaks at {ours.peak_bytes() / 1e9:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sbu", type=Path, help="the raw SBU clips")
    sbu = parser.parse_args().sbu
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"TFDS_DATA_DIR": name, "XDG_CACHE_HOME": name}
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        alone(measure_full_batch)
        prepare("sbu", [sbu])
        time_training(folder / "fast", "--config=sbu_fast")
        time_prediction(folder / "fast", min(sbu.rglob("skeleton_pos.txt")))
        made_up.write_ntu(folder / "raw")
        prepare("ntu", [folder / "raw"])
        time_training(
            folder / "ntu", "--config=ntu_xsub", "--config.batch_size=4", "--config.epochs=6"
        )


if __name__ == "__main__":
    main()
