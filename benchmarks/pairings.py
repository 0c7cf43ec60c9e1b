"""Compares the paper's windows and attention scale with those of ISTA-Net's code.

    python -m benchmarks.pairings DATA

DATA holds sbu/ and shrec17.zip. A narrowed Transformer stream trains with the paper's SGD recipe,
shortened, and is scored on validation clips.
"""

import argparse
import itertools
import statistics
from pathlib import Path
from typing import Any

from benchmarks.clip_sets import shrec17_tuning, write_takes
from thct_jax import runtime
from thct_jax.config import config_from_keys
from thct_jax.runs.workdir import default_workdir
from thct_jax.tfds_builders.prepare import prepare
from thct_jax.training.loop import train

_NARROW = {
    "eval_every_epochs": 1000,
    "data.normalise": True,
    "model.streams": ("transformer",),
    "model.transformer.embedding_width": 16,
    "model.transformer.widths": (16, 32, 32),
    "precision": "float32",
}
_SBU = {
    "data.name": "sbu",
    "data.protocol": "tuning",
    "data.frames": 16,
    "model.transformer.window": (8, 5, 2),
    "epochs": 45,
    "schedule.decay_epochs": (28, 38),
}
_SHREC = {
    "data.name": "shrec17_tuning",
    "data.frames": 16,
    "model.transformer.window": (8, 2, 1),
    "epochs": 20,
    "schedule.decay_epochs": (13, 18),
}
# SBU's tuning folds 1 to 3 validate on no clip that folds 0 and 1 test on.
TRIALS: dict[str, list[dict[str, Any]]] = {
    "SBU": [_SBU | {"data.fold": fold} for fold in (1, 2, 3)],
    "SHREC'17, 2 joints a token": [_SHREC],
    "SHREC'17, 1 joint a token": [_SHREC | {"model.transformer.window": (4, 1, 1)}],
}
_SEEDS = (0, 1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, default=Path("runs/pairings"))
    flags = parser.parse_args()
    runtime.start()
    data_dir = str(flags.workdir / "data")
    manifest = write_takes(flags.workdir / "shrec17", shrec17_tuning(flags.data))
    prepare("poses", [manifest], "shrec17_tuning", data_dir, channels="xyz")
    prepare("sbu", [flags.data / "sbu"], None, data_dir)

    def top1(keys: dict[str, Any], name: str) -> float:
        config = config_from_keys(_NARROW | keys)
        return 100 * train(config, flags.workdir / default_workdir(name, config), data_dir)["top1"]

    print("| Windows | Scale |", " | ".join(TRIALS), "|\n" + "|---" * (2 + len(TRIALS)) + "|")
    for windows, scale in itertools.product(("Strided", "Contiguous"), ("Linear", "Square root")):
        pairing = {
            "model.transformer.strided_windows": windows == "Strided",
            "model.transformer.sqrt_scale": scale == "Square root",
        }
        cells = [windows, scale]
        for trials in TRIALS.values():
            by_seed = [
                statistics.fmean(
                    top1(trial | pairing | {"seed": seed}, f"{windows}-{scale}") for trial in trials
                )
                for seed in _SEEDS
            ]
            spread = f"{min(by_seed):.1f} to {max(by_seed):.1f}"
            cells.append(f"{statistics.fmean(by_seed):.1f} ({spread})")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
