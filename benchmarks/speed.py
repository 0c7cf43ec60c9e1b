"""Times THCT-Net beside its PyTorch twin: `python -m benchmarks.speed [--quick] [--json]`."""

import argparse
import itertools
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from benchmarks.contenders import compare, peak_gflops
from benchmarks.timing import TIMINGS, Job, Results, in_new_process, measure
from tests.sizes import SIZES

TUNINGS = ("", "+channels_last", "+compile", "+channels_last+compile")
TASKS = ("train", "evaluate", "latency")
_TOLERANCE = 1e-3


def jobs_of(size: str, task: str, precision: str, tuned: Sequence[str]) -> list[Job]:
    ours = [Job(size, task, "jax", form) for form in dict.fromkeys((precision, "float32"))]
    return ours + [Job(size, task, "torch", form) for form in dict.fromkeys(("plain", *tuned))]


def fastest(results: Results, size: str, task: str, library: str) -> Job:
    jobs = [job for job in results if job[:3] == (size, task, library)]
    return min(jobs, key=lambda job: results[job]["seconds"])


def summarise(results: Results, size: str, task: str, work: float, peak: float) -> dict[str, Any]:
    """`work` is the task's GFLOP, and `peak` the device's GFLOP a second."""
    jobs = {
        "ours": fastest(results, size, task, "jax"),
        "float32": Job(size, task, "jax", "float32"),
        "plain": Job(size, task, "torch", "plain"),
        "tuned": fastest(results, size, task, "torch"),
    }
    of = {name: results[job] for name, job in jobs.items()}
    seconds = {name: result["seconds"] for name, result in of.items()}
    summary = {
        "size": size,
        "task": task,
        "precision": jobs["ours"].form,
        "tuned_form": jobs["tuned"].form,
        **{f"{name}_ms": 1e3 * value for name, value in seconds.items()},
        "vs_plain": seconds["plain"] / seconds["ours"],
        "vs_tuned": seconds["tuned"] / seconds["ours"],
        "float32_vs_plain": seconds["plain"] / seconds["float32"],
        "share_of_peak": work / seconds["ours"] / peak,
        "peak_gflops": peak,
    }
    if task == "train":
        summary |= {f"{name}_gigabytes": result["gigabytes"] for name, result in of.items()}
        summary |= {f"{name}_compile_s": of[name]["compile"] for name in ("ours", "tuned")}
    return summary


def print_table(rows: list[dict[str, Any]], columns: list[str]) -> None:
    print("", "| " + " | ".join(columns) + " |", "|" + "---|" * len(columns), sep="\n")
    for row in rows:
        cells = (f"{row[c]:.2f}" if isinstance(row[c], float) else row[c] for c in columns)
        print("| " + " | ".join(cells) + " |")


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, meaning in {
        "--quick": "only the NTU training step",
        "--json": "end with one JSON object",
        "--eager": "leave out torch.compile, to save time",
    }.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    sizes, tasks = (["ntu"], TASKS[:1]) if flags.quick else (flags.sizes, flags.tasks)
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    facts = {size: in_new_process(compare, size) for size in sizes}
    for size, fact in facts.items():
        print(
            f"{size}: {fact['gflop']:.1f} GFLOP a clip; logits differ by {fact['logit_error']:.0e}"
        )
        if not fact["logit_error"] < _TOLERANCE:
            sys.exit("The two models disagree, so timing them would mean nothing.")
    # Without instructions for bfloat16, PyTorch would take many minutes for one step in it.
    device, precision = (facts[sizes[0]][key] for key in ("device", "precision"))
    peak, gpu = in_new_process(peak_gflops, precision), device != "cpu"
    batch = 32 if gpu else 4

    def run(groups: list[list[Job]]) -> None:
        # Processes that share a GPU stall each other, and it is steady enough without turns.
        for jobs in [[job] for job in itertools.chain(*groups)] if gpu else groups:
            results.update(measure(jobs, batch, rounds=1 if gpu else TIMINGS))

    results: Results = {}
    tuned = [precision + more for more in TUNINGS if not (flags.eager and "compile" in more)]
    run([jobs_of(sizes[0], task, precision, tuned) for task in tasks])
    # The other sizes try only the form that won the task.
    winners = {task: [fastest(results, sizes[0], task, "torch").form] for task in tasks}
    run([jobs_of(size, task, precision, winners[task]) for size in sizes[1:] for task in tasks])

    clips = {"train": 3 * batch, "evaluate": batch, "latency": 1}
    rows = [
        summarise(results, size, task, clips[task] * facts[size]["gflop"], peak)
        for task in tasks
        for size in sizes
    ]
    print(f"\n{device}, batch {batch}; matrix products reach {peak:.0f} GFLOP/s")
    times = ["ours_ms", "float32_ms", "plain_ms", "tuned_ms", "vs_plain", "vs_tuned"]
    print_table(rows, ["task", "size", *times, "float32_vs_plain", "share_of_peak", "tuned_form"])
    if training := [row for row in rows if row["task"] == "train"]:
        costs = [key for key in training[0] if key.endswith(("gigabytes", "compile_s"))]
        print_table(training, ["size", *costs])
    if flags.json:
        print(json.dumps({"device": device, "batch": batch, **rows[0], "others": rows[1:]}))


if __name__ == "__main__":
    main()
