"""Trains the unchanged `custom` config on public data sets, and prints accuracy and time.

    python -m benchmarks.accuracy DATA

DATA holds sbu/, nw_ucla.zip, shrec17.zip and ymja.zip. Each is rewritten as a user's files, and
given to the `thct` command. --config.KEY=VALUE flags are passed on.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.clip_sets import SETS, write_takes

_BASELINE = Path(__file__).with_name("narrow_recipe.py")
_REPORTED = "sbu", "nw_ucla", "nw_ucla_without_copies", "shrec17", "ymja"
_COLUMNS = "Set", "Top-1 (range)", "Mean class", "CNN", "Transformer", "ECE", "Seconds a run"


def thct(*arguments: object, folder: Path) -> float:
    """Runs a command with its data and its compilation cache in `folder`. Returns its seconds."""
    places = {"TFDS_DATA_DIR": f"{folder}/data", "JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
    command = [sys.executable, "-m", "thct_jax.main", *map(str, arguments)]
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | places, stdout=sys.stderr, check=True)
    return time.perf_counter() - started


def prepare(name: str, data: Path, folder: Path) -> float:
    manifest = write_takes(folder / "raw", SETS[name].read(data))
    flags = SETS[name].prepare_flags
    return thct("prepare", "poses", manifest, "--name=clips", *flags, folder=folder)


def train(name: str, config: object, flags: Sequence[str], folder: Path) -> dict[str, Any]:
    """The metrics, with the seconds that each fold or split took."""
    workdir = Path(tempfile.mkdtemp(dir=folder))
    command = "crossval" if SETS[name].has_folds else "train"
    flags = [f"--config={config}", "--config.data.name=clips", f"--workdir={workdir}", *flags]
    seconds = thct(command, *flags, folder=folder)
    metrics = json.loads((workdir / "metrics.json").read_bytes())
    return metrics | {"seconds": seconds / metrics.get("folds", 1)}


def row(title: str, results: Sequence[dict[str, Any]]) -> str:
    def mean(shares: Sequence[float]) -> str:
        return f"{100 * statistics.fmean(shares):.1f}"

    top1 = [result["top1"] for result in results]
    cells = [
        title,
        f"{mean(top1)} ({mean([min(top1)])} to {mean([max(top1)])})",
        mean([result["mean_class"] for result in results]),
        *(mean([r["streams"][name]["top1"] for r in results]) for name in ("cnn", "transformer")),
        f"{statistics.fmean(result['ece'] for result in results):.3f}",
        f"{results[0]['seconds']:.0f}",  # The first seed's, which includes compiling.
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=_REPORTED)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--baseline", nargs="*", choices=SETS, default=["shrec17"], metavar="SET")
    options, flags = parser.parse_known_args()
    print(f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|", sep="\n", flush=True)
    for name in options.sets:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            print(f"Prepared in {prepare(name, options.data, folder):.0f} s.", file=sys.stderr)
            results = [
                train(name, "custom", [f"--config.seed={seed}", *flags], folder)
                for seed in options.seeds
            ]
            print(row(name, results), flush=True)
            if name in options.baseline:
                print(row(f"{name}, baseline", [train(name, _BASELINE, [], folder)]), flush=True)


if __name__ == "__main__":
    main()
