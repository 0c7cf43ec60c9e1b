"""Times `prepare` on made-up files of the real size: `python -m benchmarks.prepare`.

Each measurement runs in a process of its own. Linux only; needs about 30 GB of scratch space.
"""

import argparse
import contextlib
import io
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from tests import made_up
from thct_jax.data.records import open_dataset
from thct_jax.tfds_builders.prepare import prepare

NTU_FRAMES = 60  # With two people, 340 kB.
ASSEMBLY101_COUNTS = {"train": 47_000, "validation": 15_699, "test_challenge": 21_900}


def run_prepare(dataset: str, folder: Path, cores: int) -> str:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with contextlib.redirect_stderr(io.StringIO()):
        prepare(dataset, [folder / "raw"], data_dir=str(folder))
    assert "tensorflow" not in sys.modules
    train = open_dataset(dataset, data_dir=str(folder))
    frame_bytes = 4 * np.prod(train.layout.shape)
    return f"train split {train.splits['train'].lengths.sum() * frame_bytes / 2**20:,.0f} MiB"


def load_train_split(dataset: str, folder: Path) -> str:
    data = open_dataset(dataset, data_dir=str(folder))
    train = data.splits["train"]
    flat = np.empty((train.lengths.sum(), *data.layout.shape), np.float32)
    for end, poses in zip(train.lengths.cumsum(), train.poses(), strict=True):
        flat[end - len(poses) : end] = poses
    return f"{len(train.ids):,} clips in {flat.nbytes / 2**20:,.0f} MiB"


def timed(task: Callable[..., str], *arguments: object) -> tuple[str, float, float]:
    """The task's note, and its wall and CPU seconds, workers included."""
    started = time.perf_counter(), sum(os.times()[:4])
    note = task(*arguments)
    return note, time.perf_counter() - started[0], sum(os.times()[:4]) - started[1]


def memory_in_use() -> int:
    """Of all processes below this one, counting shared pages once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def measure(title: str, files: int, task: Callable[..., str], *arguments: object) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result, peak = pool.submit(timed, task, *arguments), 0
        while not result.done():
            peak = max(peak, memory_in_use())
            time.sleep(0.1)
        note, wall, cpu = result.result()
    rate = f"{files / wall:.1f} files/s, {files / cpu:.1f} files/CPU s, " if files else ""
    print(
        f"{title}: {wall:.1f} s, CPU {cpu:.1f} s, {rate}peak {peak / 1e6:,.0f} MB, {note}",
        flush=True,
    )


def benchmark_ntu(folder: Path, cores: int) -> None:
    # Mutual actions by performers of the training split, which so grows as large as it can.
    performers = (45, 46, 47, 49, 50, 52, 53, 54)
    fields = itertools.product(range(1, 33), (1, 2, 3), performers, (1, 2), range(106, 121))
    names = ["S{:03}C{:03}P{:03}R{:03}A{:03}".format(*name) for name in fields]
    for count, frames, allowed_cores in (
        (2_000, NTU_FRAMES, (1, cores)),
        (20_000, NTU_FRAMES, (1, cores)),
        (2_000, 16 * NTU_FRAMES, (cores,)),  # Past the 1000 MiB at which TFDS needs TensorFlow.
    ):
        made_up.write_ntu(folder / "raw", names[:count], frames, archives=True)
        for allowed in allowed_cores:
            title = f"NTU, {count:,} zipped files of {frames} frames, {allowed} of {cores} cores"
            measure(title, count, run_prepare, "ntu", folder, allowed)


def benchmark_assembly101(folder: Path, cores: int) -> None:
    made_up.write_assembly101(
        folder / "raw", ASSEMBLY101_COUNTS, recordings=354, frames=25_500, segment_frames=103
    )
    measure("Assembly101, prepare", 354, run_prepare, "assembly101", folder, cores)
    measure("Assembly101, load the train split", 0, load_train_split, "assembly101", folder)


def main() -> None:
    benchmarks = {"ntu": benchmark_ntu, "assembly101": benchmark_assembly101}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=benchmarks)
    only = parser.parse_args().only
    for name in [only] if only else benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[name](Path(folder), len(os.sched_getaffinity(0)))


if __name__ == "__main__":
    main()
