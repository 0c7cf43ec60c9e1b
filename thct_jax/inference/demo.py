"""The end of `thct demo`: its run labels a recording that is longer than any clip."""

from pathlib import Path

import numpy as np

from thct_jax.data.constructed import DEMO_FPS
from thct_jax.data.synthetic import generate_clip
from thct_jax.inference.predictor import load
from thct_jax.inference.printing import TimelinePrinter

# Frames before and after each take. A run on clips has no class for other movement.
_PAUSE = DEMO_FPS


def print_demo_timeline(run: Path) -> None:
    model, rng = load(run), np.random.default_rng(0)
    takes: list[np.ndarray] = []
    truth = []
    for name in model.classes[:3]:
        clip, start = generate_clip(name, rng), sum(map(len, takes)) + _PAUSE
        takes.append(np.pad(clip, [(_PAUSE, _PAUSE), (0, 0), (0, 0), (0, 0)], mode="edge"))
        truth.append(f"{name} at {start} to {start + len(clip)}")
    print(f"\nA new synthetic recording holds {', '.join(truth)}, and is otherwise still:")
    printer = TimelinePrinter("table")
    printer.add("synthetic", model.timeline(np.concatenate(takes), fps=DEMO_FPS))
    printer.finish()
