"""Tracks real clips with added detection errors: `python -m benchmarks.tracking DATA`.

DATA holds `sbu/` and `ymja.zip`. docs/tracking.md describes the errors and the measures.
"""

import argparse
import itertools
import runpy
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import thct_jax
from benchmarks import clip_sets
from thct_jax import runtime
from thct_jax.config import load_config, override
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.tracking.people import follow_people
from thct_jax.tracking.tracker import Tracker
from thct_jax.training.loop import train

_HOUR = 108_000  # Frames, at 30 a second.


class Example(NamedTuple):
    poses: np.ndarray
    label: str
    held_out: bool


class Corpus(NamedTuple):
    name: str
    skeleton: str
    channels: str
    epochs: int
    examples: list[Example]

    @property
    def has_score(self) -> bool:
        return self.channels.endswith("s")


class Errors(NamedTuple):
    missed: float = 0  # The chance that a body is left out.
    occluded: bool = False  # Is one person left out for a stretch of each clip?
    doubled: float = 0  # The chance that a body is listed twice.
    false: float = 0  # The chance that a false detection starts in a frame.


class Detections(NamedTuple):
    frames: np.ndarray  # [D]
    bodies: np.ndarray  # [D, V, C]
    people: np.ndarray  # [D]: whom each shows, or -1 for a false one.


ERRORS = {
    "Shuffled": Errors(),
    "Missed": Errors(missed=0.05, occluded=True),
    "Doubled": Errors(doubled=0.05),
    "False": Errors(false=0.1),
    "All": Errors(missed=0.05, occluded=True, doubled=0.05, false=0.1),
}

Follow = Callable[[Detections, int, bool], np.ndarray]


def load_sbu(data: Path) -> Corpus:
    examples = [Example(take.poses, take.label, take.part == "0") for take in clip_sets.sbu(data)]
    return Corpus("sbu", "sbu", "xyz", 120, examples)


def load_ymja(data: Path) -> Corpus:
    examples = [
        Example(take.poses, take.label, take.part == "0")
        for take in clip_sets.ymja(data)
        # Some clips give one detection to both players, and so do not say who is who.
        if not any(one.any() and np.array_equal(one, other) for one, other in take.poses)
    ]
    return Corpus("ymja", "body25", "xys", 60, examples)


def detect(
    poses: np.ndarray, has_score: bool, errors: Errors, rng: np.random.Generator
) -> Detections:
    """What an estimator with these errors would report for [T, 2, V, C], in random order."""
    length, axes = len(poses), poses.shape[3] - has_score
    present = poses.any(axis=(2, 3))
    real = poses[present]
    points = [body[body.any(axis=1), :axes] for body in real]
    size = np.median([np.linalg.norm(np.ptp(joints, axis=0)) for joints in points])
    scene = np.concatenate(points)
    low, high = scene.min(axis=0), scene.max(axis=0)

    def altered(body: np.ndarray, moved: np.ndarray, confidence: float) -> np.ndarray:
        moved = moved + rng.normal(0, 0.01 * size, moved.shape)
        return np.hstack([moved, confidence * body[:, axes:]]) * body.any(axis=1, keepdims=True)

    missed = rng.random(present.shape) < errors.missed
    if errors.occluded:
        start = rng.integers(length)
        missed[start : start + rng.integers(3, 11), rng.integers(2)] = True
    found = []
    for frame, person in np.argwhere(present & ~missed):
        body = poses[frame, person]
        found.append((frame, body, person))
        if rng.random() < errors.doubled:
            moved = body[:, :axes] + rng.normal(0, 0.03 * size, axes)
            found.append((frame, altered(body, moved, rng.uniform(0.6, 1)), person))
    for start in np.flatnonzero(rng.random(length) < errors.false):
        body = real[rng.integers(len(real))].copy()
        shape = body[:, :axes] - body[body.any(axis=1), :axes].mean(axis=0)
        moved = rng.uniform(low, high) + rng.uniform(0.05, 0.6) * shape
        body[rng.random(len(body)) < rng.uniform(0, 0.7)] = 0
        confidence = rng.uniform(0.2, 0.7)
        for frame in range(length)[start : start + rng.integers(1, 6)]:
            found.append((frame, altered(body, moved, confidence), -1))
    order = rng.permutation(len(found))
    return Detections(
        np.array([found[index][0] for index in order], int),
        np.array([found[index][1] for index in order], np.float32).reshape(-1, *poses.shape[2:]),
        np.array([found[index][2] for index in order], int),
    )


def count_bodies(found: Detections, placed: np.ndarray) -> tuple[int, int, int]:
    """The true bodies in the right slot, all true bodies, and the false ones that got a slot.

    One order of the slots holds for the whole clip. Either copy of a doubled body will do.
    """
    true = found.people >= 0
    in_slot = (placed[found.frames] == found.bodies[:, None]).all(axis=(2, 3))  # [D, slots]
    people = found.people[true]
    keys = 2 * found.frames[true] + people
    right = max(len(set(keys[in_slot[true, slots]])) for slots in (people, 1 - people))
    return right, len(set(keys)), in_slot[~true & found.bodies.any(axis=(1, 2))].sum()


def follow_ours(found: Detections, length: int, has_score: bool) -> np.ndarray:
    return follow_people(found.frames, found.bodies, length, 2, has_score=has_score).poses


def follow_perfectly(found: Detections, length: int, has_score: bool) -> np.ndarray:
    """Uses the truth, and so shows what the detector's errors alone cost the model."""
    poses = np.zeros((length, 2, *found.bodies.shape[1:]), np.float32)
    true = found.people >= 0
    poses[found.frames[true], found.people[true]] = found.bodies[true]
    return poses


def load_baseline(file: Path) -> Follow:
    """The tracker of version 0.1.0, which needs a confidence."""
    follow = runpy.run_path(str(file))["follow_people"]

    def follow_baseline(found: Detections, length: int, has_score: bool) -> np.ndarray:
        bodies = found.bodies if has_score else np.dstack([found.bodies, found.bodies.any(axis=2)])
        return follow(found.frames, bodies, length, 2)[..., : found.bodies.shape[2]]

    return follow_baseline


def trained_run(corpus: Corpus, workdir: Path) -> Path:
    """Trains the `custom` config on the clean training clips, unless that has been done."""
    raw, run = workdir / f"{corpus.name}-raw", workdir / corpus.name
    if not (run / "metrics.json").exists():
        for index, example in enumerate(corpus.examples):
            folder = raw / ("test" if example.held_out else "train") / example.label
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{index}.npy", example.poses)
        name, data_dir = f"tracking_{corpus.name}", str(workdir / "prepared")
        prepare("poses", [raw], name, data_dir, skeleton=corpus.skeleton, channels=corpus.channels)
        config = load_config("custom")
        override(config, {"data.name": name, "epochs": corpus.epochs, "model.fusion_weight": 0.5})
        train(config, run, data_dir)
    return run


def report_accuracy(
    corpus: Corpus, run: Path, trackers: dict[str, Follow], seeds: Sequence[int]
) -> None:
    model = thct_jax.load(run)
    examples = [example for example in corpus.examples if example.held_out]

    def top1(clips: list[np.ndarray]) -> str:
        with warnings.catch_warnings(action="ignore"):  # A clip may have lost all its bodies.
            pairs = zip(model.predict(clips), itertools.cycle(examples))
        return f"{100 * np.mean([guess.label == truth.label for guess, truth in pairs]):.1f}"

    clean = top1([example.poses for example in examples])
    print(f"\n{corpus.name}: {len(examples)} held-out clips, with a top-1 of {clean} when clean\n")
    print("| Errors | Tracker | Right slot, % | False bodies, % | Top-1 |\n" + "|---" * 5 + "|")
    for title, errors in ERRORS.items():
        trials = [
            (example.poses, detect(example.poses, corpus.has_score, errors, rng))
            for rng in map(np.random.default_rng, seeds)
            for example in examples
        ]
        for name, follow in (trackers | {"perfect": follow_perfectly}).items():
            placed = [follow(found, len(poses), corpus.has_score) for poses, found in trials]
            counts = list(map(count_bodies, (found for _, found in trials), placed))
            right, true, false = np.sum(counts, axis=0)
            shares = f"{100 * right / true:.2f} | {100 * false / true:.2f}"
            print(f"| {title} | {name} | {shares} | {top1(placed)} |", flush=True)


def report_speed(corpus: Corpus, trackers: dict[str, Follow]) -> None:
    """Times an hour made of the clips that show both people throughout, to and fro."""
    whole = [poses for poses, _, _ in corpus.examples if poses.any(axis=(2, 3)).all()]
    minutes = [np.concatenate([poses, poses[::-1]] * 14) for poses in whole]
    hour = np.resize(np.concatenate(minutes), (_HOUR, *whole[0].shape[1:]))
    print("\n| An hour of two people | Tracker | CPU seconds |\n|---|---|---|")
    for title in ("Shuffled", "All"):
        rng = np.random.default_rng(0)
        found = detect(hour, corpus.has_score, ERRORS[title], rng)
        for name, follow in trackers.items():
            start = time.process_time()
            follow(found, _HOUR, corpus.has_score)
            print(f"| {title} | {name} | {time.process_time() - start:.1f} |", flush=True)

    print("\n| People in view | Median update, ms |\n|---|---|")
    for pairs in (1, 5, 10):
        tracker, seconds = Tracker(corpus.has_score), []
        for bodies in np.concatenate(minutes[:pairs], axis=1):
            start = time.perf_counter()
            tracker.update(bodies)
            seconds.append(time.perf_counter() - start)
        print(f"| {2 * pairs} | {1000 * np.median(seconds):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--workdir", type=Path, default=Path("runs/tracking"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--baseline", type=Path, help="tracker.py of version 0.1.0, to compare")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    flags = parser.parse_args()
    runtime.start()
    trackers: dict[str, Follow] = {"ours": follow_ours}
    if flags.baseline:
        trackers["baseline"] = load_baseline(flags.baseline)
    sbu, ymja = load_sbu(flags.data), load_ymja(flags.data)
    if flags.only != "speed":
        for corpus in (sbu, ymja):
            report_accuracy(corpus, trained_run(corpus, flags.workdir), trackers, flags.seeds)
    if flags.only != "accuracy":
        report_speed(ymja, trackers)


if __name__ == "__main__":
    main()
