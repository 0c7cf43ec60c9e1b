"""Long recordings constructed from short clips, with calm and smooth stretches between them."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thct_jax.data.joints import body_sizes
from thct_jax.data.synthetic import CLASSES, generate_clip
from thct_jax.errors import UserError
from thct_jax.files import atomic_write

DEMO_FPS = 20
_JITTER = 0.01  # Of each joint between clips, in body sizes.


def join_smoothly(
    clips: Sequence[np.ndarray], rng: np.random.Generator, gaps: tuple[int, int]
) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Returns [T, 2, V, C] and each clip's start and end.

    Each clip begins where the last one ended, and the two people glide from one to the next
    over a number of frames within `gaps`.
    """
    parts, spans, frame = [], [], 0
    last = clips[0][0]
    for clip in clips:
        clip = clip + (last - clip[0]).mean(axis=(0, 1))
        if np.abs(clip[0, ::-1] - last).sum() < np.abs(clip[0] - last).sum():
            clip = clip[:, ::-1]
        ease = (1 - np.cos(np.linspace(0, np.pi, rng.integers(*gaps)))) / 2
        glide = last + ease[:, None, None, None] * (clip[0] - last)
        parts += [rng.normal(glide, _JITTER * body_sizes(clip[None])), clip]
        frame += len(glide) + len(clip)
        spans.append((frame - len(clip), frame))
        last = clip[-1]
    parts.append(rng.normal(last, _JITTER * body_sizes(last[None, None]), (gaps[0], *last.shape)))
    return np.concatenate(parts).astype(np.float32), spans


def generate_recording(
    names: Sequence[str], rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Synthetic takes of these classes, one after another."""
    return join_smoothly([generate_clip(name, rng) for name in names], rng, gaps=(30, 70))


def write_demo_recordings(
    folder: Path, seed: int = 0, recordings: int = 10, classes: Sequence[str] = tuple(CLASSES)
) -> Path:
    """Writes synthetic recordings into a new folder, and returns their manifest, in seconds."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Choose another folder.")
    rng, table = np.random.default_rng(seed), io.StringIO()
    rows = csv.writer(table)
    rows.writerow(["path", "label", "start", "end", "fps"])
    for take in range(recordings):
        names = rng.permutation([*classes] * 2).tolist()
        poses, spans = generate_recording(names, rng)
        with atomic_write(folder / f"take{take}.npy") as temporary:
            np.save(temporary, poses)
        for name, span in zip(names, spans, strict=True):
            times = (f"{frame / DEMO_FPS:.2f}" for frame in span)
            rows.writerow([f"take{take}.npy", name, *times, DEMO_FPS])
    (folder / "annotations.csv").write_text(table.getvalue())
    return folder / "annotations.csv"
