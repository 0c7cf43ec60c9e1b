"""Times what users wait for: `python -m benchmarks.commands SBU_FOLDER`, or `--model=paper`.

For the compact model it times training, prediction, timelines and export. For the paper's model it
times training, and measures the memory of a full batch.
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
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import thct_jax
from benchmarks.contenders import Ours, Problem
from benchmarks.timing import in_new_process, process, time_call
from tests import made_up
from tests.events import read_events
from tests.joined_clips import join_clips, score_timeline
from thct_jax.data.records import open_dataset
from thct_jax.devices import fastest_precision
from thct_jax.evaluation.results import METRICS
from thct_jax.inference.prediction import InputWarning
from thct_jax.runs.run import Run
from thct_jax.tfds_builders.prepare import prepare

_HOUR = 108_000  # Frames, at 30 a second.
_REPEATS = 5  # Of a short command. The median counts.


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
def compile_step_alone(folder: Path) -> tuple[Ours, Callable[[], Any]]:
    """A run's training step, on a batch that stays on the device."""
    run = Run.open(folder)
    poses = np.random.default_rng(0).normal(size=(run.config.batch_size, *run.input_shape))
    labels = np.zeros(len(poses), np.int32)
    problem = Problem(run.config, len(run.classes), run.layout, poses.astype(np.float32), labels)
    ours = Ours(problem, run.config.precision)
    return ours, ours.compile("train")


def time_step_alone(folder: Path) -> float:
    ours, call = compile_step_alone(folder)
    return time_call(call, ours, seconds=1) / ours.steps_per_call


def time_training(folder: Path, *flags: str) -> None:
    """Compares a step of `thct train` with the compiled step alone.

    The two take turns, so that noise falls on both alike.
    """
    earlier = folder.with_suffix(".first")
    turns: list[tuple[float, float, float]] = []  # Of each turn: start, length, time a step.
    thct("train", f"--workdir={earlier}", *flags, "--config.epochs=1")
    with process() as worker:
        worker.submit(time_step_alone, earlier).result()
        start, command = time.time(), start_thct("train", f"--workdir={folder}", *flags)
        while command.poll() is None:
            time.sleep(2 * turns[-1][1] if turns else 1)  # Twice as long as the last turn.
            if any(event.step for event in read_events(folder)):
                command.send_signal(signal.SIGSTOP)
                paused, step = time.time(), worker.submit(time_step_alone, earlier).result()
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
        f"{' '.join(flags)}: {1e3 * in_run:.1f} ms a step against {1e3 * in_turns:.1f} ms alone "
        f"({in_turns / in_run:.0%}); a second run's first step is done after "
        f"{to_first - (first.step - 1) * in_run:.1f} s, "
        f"and its report after {running_until((folder / METRICS).stat().st_mtime):.0f} s"
    )


def time_prediction(run: Path, sbu: Path) -> None:
    files = sorted(sbu.rglob("skeleton_pos.txt"))
    first, *later = (thct("predict", run, files[0]) for _ in range(1 + _REPEATS))
    print(f"thct predict: {first:.2f} s the first time, then {statistics.median(later):.2f} s")
    print(f"thct predict on {len(files)} files: {thct('predict', run, *files):.2f} s")

    model, test = thct_jax.load(run), open_dataset("sbu").splits["test"]
    clips = list(test.poses())
    print(f"predict in Python: {time_each(lambda clip: model.predict([clip]), clips):.1f} ms")

    recording, truth = join_clips(clips, [model.classes[label] for label in test.labels])
    found, labelled = score_timeline(model.timeline(recording), truth, len(recording))
    print(f"timeline: finds {found:.1%} of fold 0's clips, labels {labelled:.1%} of the gap frames")
    hour = run / "hour.npy"
    np.save(hour, np.resize(np.concatenate(clips), (_HOUR, *clips[0].shape[1:])))
    print(f"timeline: {thct('predict', run, hour, '--timeline'):.1f} s for an hour without gaps")


def time_export(run: Path) -> None:
    import onnxruntime

    out = run / "model.onnx"
    seconds = thct("export", run, "--format=onnx", "--inputs=keypoints", f"--out={out}")
    session = onnxruntime.InferenceSession(out)
    clips = list(open_dataset("sbu").splits["test"].poses())
    each = time_each(lambda clip: session.run(None, {"keypoints": clip}), clips)
    print(f"thct export: {seconds:.1f} s, for {out.stat().st_size / 1e6:.1f} MB")
    print(f"The exported file in onnxruntime: {each:.1f} ms")


def time_each(label: Callable[[np.ndarray], Any], clips: list[np.ndarray]) -> float:
    """Milliseconds a clip, after one call to warm up."""
    label(clips[0])
    start = time.perf_counter()
    for clip in clips:
        label(clip)
    return 1e3 * (time.perf_counter() - start) / len(clips)


def measure_full_batch() -> None:
    ours = Ours(Problem.of("ntu", batch=32), fastest_precision())
    step = ours.compile("train")
    for _ in range(2):  # The second shows whether the first one's memory is used again.
        ours.wait(step())
    print(f"The paper's NTU step at batch 32 peaks at {ours.peak_bytes() / 1e9:.1f} GB")


def time_fast_model(folder: Path, sbu: Path) -> None:
    prepare("sbu", [sbu])
    seconds = thct("train", "--config=sbu_fast", f"--workdir={folder / 'run'}")
    print(f"thct train --config=sbu_fast, with compilation and calibration: {seconds:.0f} s")
    time_training(folder / "uncalibrated", "--config=sbu_fast", "--config.calibrate=False")
    time_prediction(folder / "run", sbu)
    time_export(folder / "run")


def time_paper_model(folder: Path) -> None:
    in_new_process(measure_full_batch)
    made_up.write_ntu(folder / "raw")
    prepare("ntu", [folder / "raw"])
    time_training(folder / "run", "--config=ntu_xsub", "--config.batch_size=4", "--config.epochs=6")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sbu", type=Path, nargs="?", help="the raw SBU clips, for the compact model"
    )
    parser.add_argument("--model", choices=("fast", "paper"), default="fast")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    if flags.model == "fast" and not flags.sbu:
        parser.error("give the folder of the raw SBU clips, or --model=paper")
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {"TFDS_DATA_DIR": name, "XDG_CACHE_HOME": name}
        os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "ORT_DISABLE_TELEMETRY": "1"}
        if flags.model == "fast":
            time_fast_model(Path(name), flags.sbu)
        else:
            time_paper_model(Path(name))


if __name__ == "__main__":
    main()
