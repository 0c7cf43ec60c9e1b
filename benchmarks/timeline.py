"""Accuracy and speed on long recordings: `python -m benchmarks.timeline DATA`.

DATA holds sfinge3d.zip, utkinect.zip and sbu/. Every set is trained with the unchanged `timeline`
config. With --validation, the test recordings are left out and the validation ones are scored.
"""

import argparse
import json
import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import thct_jax
from benchmarks import downloads
from benchmarks.commands import thct
from benchmarks.forest import forest_timelines
from thct_jax import runtime
from thct_jax.data.dataset import Dataset
from thct_jax.data.records import open_dataset
from thct_jax.data.segments import segments_of
from thct_jax.data.steps import at_stride
from thct_jax.inference.predictor import Predictor
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.timeline.metrics import Timeline, as_rows, measure_timelines

_HOUR = 108_000  # Frames, at 30 a second.
_PAIRS_APART = 8  # In body sizes.


def f1(model: Predictor, timelines: Iterable[Timeline]) -> float:
    return measure_timelines(list(timelines), model.classes)["f1_50"]


def for_each(dataset: Dataset, label: Callable[[np.ndarray], np.ndarray]) -> Iterable[Timeline]:
    test = dataset.splits["test"]
    for poses, true in zip(test.poses(), test.segments, strict=True):
        yield len(poses), true, label(poses)


def at_another_rate(model: Predictor, dataset: Dataset, speed: float) -> float:
    def label(poses: np.ndarray) -> np.ndarray:
        fps = speed * (dataset.layout.fps or 0)
        rows = as_rows(model.timeline(at_stride(poses, 1 / speed), fps=fps), model.classes)
        rows[:, :2] = np.round(rows[:, :2] / speed)
        return rows

    return f1(model, for_each(dataset, label))


def live(model: Predictor, dataset: Dataset) -> dict[str, float]:
    """F1 of the segments that `close` gives, and of the labels that `push` gave at the time."""
    rng, fps = np.random.default_rng(0), dataset.layout.fps or 0
    seconds, closed = [], []

    def label(poses: np.ndarray) -> np.ndarray:
        stream, labels = model.stream(fps), []
        delay = round(stream.delay)
        for bodies in map(rng.permutation, poses):
            start = time.perf_counter()
            name = stream.push(bodies).label
            seconds.append(time.perf_counter() - start)
            labels.append(model.classes.index(name) if name else 0)
        closed.append(as_rows(stream.close(), model.classes))
        return segments_of(np.array(labels[delay:] + labels[-1:] * delay))

    pushed = list(for_each(dataset, label))
    return {
        "live_segments": f1(
            model, [(n, t, f) for (n, t, _), f in zip(pushed, closed, strict=True)]
        ),
        "live_labels": f1(model, pushed),
        "delay_s": model.stream(fps).delay / fps,
        "push_ms_median": 1e3 * statistics.median(seconds),
        "push_ms_99th": 1e3 * float(np.quantile(seconds, 0.99)),
    }


def two_pairs(model: Predictor, dataset: Dataset) -> list[float]:
    """Each recording beside the next. Whatever is found between the pairs counts against both."""
    test = dataset.splits["test"]
    recordings = list(zip(test.poses(), test.segments, strict=True))
    sides: list[list[Timeline]] = [[], []]
    for both in zip(recordings, recordings[1:] + recordings[:1], strict=True):
        crowd = np.zeros((max(len(poses) for poses, _ in both), 4, *model.run.layout.shape[1:]))
        for side, (poses, _) in enumerate(both):
            place = np.array([side * _PAIRS_APART * model.run.typical.body_size, 0, 0])
            crowd[: len(poses), side::2] = poses - poses.mean(axis=(0, 1, 2)) + place
        segments = model.timeline(crowd, fps=dataset.layout.fps, pairs=True)
        for side, (_, true) in enumerate(both):
            own = [s for s in segments if s.entities != (1 - side, 3 - side)]
            sides[side].append((len(crowd), true, as_rows(own, model.classes)))
    return [f1(model, side) for side in sides]


def hours(model: Predictor, dataset: Dataset) -> dict[str, float]:
    test = np.concatenate(list(dataset.splits["test"].poses()))
    frames = at_stride(test, (dataset.layout.fps or 0) / 30)
    model.timeline(frames, fps=30)  # Compiles.
    figures = {}
    for count in (1, 10):
        poses = np.resize(frames, (count * _HOUR, *frames.shape[1:]))
        start = time.perf_counter()
        model.timeline(poses, fps=30)
        figures[f"{count}_hours_s"] = time.perf_counter() - start
    tracemalloc.start()
    model.timeline(poses, fps=30)
    figures |= {"poses_mb": poses.nbytes / 1e6, "more_mb": tracemalloc.get_traced_memory()[1] / 1e6}
    tracemalloc.stop()
    return figures


def prepare_all(data: Path, folder: Path, validation: bool) -> list[str]:
    data_dir = str(folder / "data")
    prepare("sbu", [data / "sbu"], None, data_dir)
    tuning = open_dataset("sbu", "tuning", 0, data_dir).splits["validation"]
    sets = {
        "sfinge3d": (downloads.sfinge3d(data / "sfinge3d.zip"), 20),
        "utkinect": (downloads.utkinect(data / "utkinect.zip"), 15),
        "constructed_sbu": (
            downloads.constructed_sbu(open_dataset("sbu", "", 0, data_dir), tuning.ids),
            15,
        ),
    }
    splits = (
        {"val": "test", "train": "train"}
        if validation
        else {"val": "train", "train": "train", "test": "test"}
    )
    for name, (recordings, fps) in sets.items():
        kept = (r._replace(split=splits[r.split]) for r in recordings if r.split in splits)
        manifest = downloads.write_recordings(folder / name, kept, fps)
        prepare("recordings", [manifest], name, data_dir, channels="xyz")
    return list(sets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, default=Path("runs/timeline-benchmark"))
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    folder = flags.workdir / ("validation" if flags.validation else "test")
    runtime.start()
    warnings.simplefilter("ignore", UserWarning)

    for name in prepare_all(flags.data, folder, flags.validation):
        run, dataset = (
            folder / f"{name}-{flags.seed}",
            open_dataset(name, "", 0, str(folder / "data")),
        )
        keys = f"--config.data.name={name}", f"--config.seed={flags.seed}"
        seconds = thct("--config=timeline", *keys, f"--workdir={run}", f"--data_dir={folder}/data")
        model, metrics = thct_jax.load(run), json.loads((run / "metrics.json").read_text())
        figures = {key: metrics[key] for key in ("f1_50", "f1_25", "frame_accuracy")}
        figures |= {"training_s": seconds, "forest": f1(model, forest_timelines(dataset))}
        figures |= {f"{speed}x_rate": at_another_rate(model, dataset, speed) for speed in (0.5, 2)}
        figures |= live(model, dataset)
        if dataset.layout.shape[0] == 2:
            figures["first_pair"], figures["second_pair"] = two_pairs(model, dataset)
            figures |= hours(model, dataset)
        print(json.dumps({"data": name} | {k: round(v, 3) for k, v in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
