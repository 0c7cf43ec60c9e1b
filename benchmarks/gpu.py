"""Checks and times training on a GPU, within 8 minutes.

    uv run --extra cuda --group benchmark python -m benchmarks.gpu

Each stage has a process and a deadline of its own, and only one uses the card at a time. Its
result is written as soon as it ends, and a stage that fails does not stop the others.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import gpu_stages
from tests.sizes import SIZES

# The stages, smallest first, and each one's share of 480 seconds.
DEADLINES = {
    "agreement": 60,
    "demo": 80,
    "jax:bfloat16": 110,
    "torch:plain": 35,
    "torch:bfloat16+channels_last": 45,
    "torch:bfloat16+channels_last+compile": 150,
}
_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_ENABLE_COMPILATION_CACHE": "false"}


def run_stage(stage: str, flags: argparse.Namespace, folder: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.gpu", f"--stage={stage}"]
    command += [f"--size={flags.size}", f"--batch={flags.batch}"]
    deadline, log = DEADLINES[stage] * flags.minutes / 8, folder / f"{stage.replace(':', '-')}.log"
    with log.open("w") as errors:
        child = subprocess.Popen(
            command,
            env=os.environ | _VARIABLES,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
        try:
            out, _ = child.communicate(timeout=deadline)
        except subprocess.TimeoutExpired:
            return {"error": f"It was stopped after {deadline:.0f} s. See {log}."}
        finally:  # Its compilers' processes must leave the card too.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    if child.returncode:
        return {"error": f"It ended with status {child.returncode}. See {log}."}
    return json.loads(out.splitlines()[-1])


def summarise(results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Our step beside PyTorch's, as far as their stages ended."""
    timed = sorted((r["step_ms"], stage) for stage, r in results.items() if "step_ms" in r)
    stages, ours = [stage for _, stage in timed], "jax:bfloat16"
    peers = {
        "plain": "torch:plain" if "torch:plain" in stages else None,
        "tuned": next((stage for stage in stages if stage.startswith("torch:bfloat16")), None),
    }
    summary = {}
    for name, peer in peers.items():
        if ours in stages and peer:
            summary[f"speed_vs_{name}"] = results[peer]["step_ms"] / results[ours]["step_ms"]
            summary[f"memory_vs_{name}"] = results[ours]["peak_gb"] / results[peer]["peak_gb"]
    return summary


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="ntu")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--minutes", type=float, default=8, help="scales every deadline")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="gets a new folder")
    parser.add_argument("--stage", choices=DEADLINES, help="run only this one, in this process")
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    if flags.stage:
        print(json.dumps(gpu_stages.run(flags.stage, flags.size, flags.batch)))
        return
    folder = flags.out / time.strftime("gpu-%Y%m%d-%H%M%S")
    folder.mkdir(parents=True)
    results = {}
    with (folder / "results.jsonl").open("w") as file:

        def write(row: dict[str, Any]) -> None:
            for stream in (file, sys.stdout):
                print(json.dumps(row), file=stream, flush=True)

        for stage in DEADLINES:
            start = time.monotonic()
            results[stage] = run_stage(stage, flags, folder)
            write({"stage": stage, "seconds": round(time.monotonic() - start), **results[stage]})
        write({"stage": "summary", "size": flags.size, "batch": flags.batch, **summarise(results)})
    print(f"The results and each stage's log are in {folder}.")
    sys.exit(any("error" in result for result in results.values()))


if __name__ == "__main__":
    main()
