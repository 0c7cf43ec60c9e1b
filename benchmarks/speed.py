"""Times THCT-Net beside its PyTorch twin: `python -m benchmarks.speed [--quick] [--json]`."""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.contenders import SIZES, Contender, Ours, Problem, Torch, compare, rounds

OURS = ("bfloat16", "float32")
TUNED = ("bfloat16", "bfloat16+channels_last", "bfloat16+compile", "bfloat16+channels_last+compile")
TASKS = ("train", "evaluate", "latency")
_TOLERANCE = 1e-3

Job = tuple[str, str, str]  # Size, library and form.
Results = dict[Job, dict[str, float]]


def measure(job: Job, tasks: tuple[str, ...], gpu: bool) -> dict[str, float]:
    size, library, form = job
    problem = Problem.of(size, batch=32 if gpu else 4)
    contender: Contender = (Ours if library == "jax" else Torch)(problem, form)
    result: dict[str, float] = {}
    for task in tasks:
        start = time.perf_counter()
        call = contender.compile(task)
        result.setdefault("compile", time.perf_counter() - start)
        result[task] = min(rounds(call, contender, each_waits=task == "latency", budget=0.5))
        result.setdefault("gigabytes", contender.peak_bytes() / 1e9)
    side = 8192 if gpu else 2048
    product = min(rounds(contender.product(side), contender, each_waits=False, budget=0.05))
    result["peak_gflops"] = 2e-9 * side**3 / product
    print(*job, {key: round(value, 4) for key, value in result.items()}, file=sys.stderr)
    return result


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, with the device to itself: autotuning suffers from company."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_all(jobs: list[Job], tasks: tuple[str, ...], gpu: bool) -> Results:
    return {job: alone(measure, job, tasks, gpu) for job in jobs}


def jobs_of(size: str, tuned: tuple[str, ...]) -> list[Job]:
    theirs = [(size, "torch", form) for form in ("plain", *tuned)]
    return [(size, "jax", form) for form in OURS] + theirs


def fastest(results: Results, size: str, library: str, task: str) -> Job:
    jobs = [job for job in results if job[:2] == (size, library)]
    return min(jobs, key=lambda job: results[job][task])


def summarise(results: Results, size: str, task: str, work: float) -> dict[str, Any]:
    """`work` is the task's GFLOP."""
    jobs = {
        "ours": fastest(results, size, "jax", task),
        "float32": (size, "jax", "float32"),
        "plain": (size, "torch", "plain"),
        "tuned": fastest(results, size, "torch", task),
    }
    of = {name: results[job] for name, job in jobs.items()}
    peak = max(result["peak_gflops"] for result in results.values())
    summary = {
        "size": size,
        "task": task,
        "precision": jobs["ours"][2],
        "tuned_form": jobs["tuned"][2],
        **{f"{name}_ms": 1e3 * result[task] for name, result in of.items()},
        "vs_plain": of["plain"][task] / of["ours"][task],
        "vs_tuned": of["tuned"][task] / of["ours"][task],
        "float32_vs_plain": of["plain"][task] / of["float32"][task],
        "share_of_peak": work / of["ours"][task] / peak,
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the NTU training step")
    parser.add_argument("--json", action="store_true", help="end with one JSON object")
    parser.add_argument(
        "--eager", action="store_true", help="leave out torch.compile, to save time"
    )
    flags = parser.parse_args()
    sizes, tasks = (["ntu"], TASKS[:1]) if flags.quick else (list(SIZES), TASKS)
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"

    facts = {size: alone(compare, size) for size in sizes}
    for size, fact in facts.items():
        print(
            f"{size}: {fact['gflop']:.1f} GFLOP a clip; logits differ by {fact['logit_error']:.0e}"
        )
        if not fact["logit_error"] < _TOLERANCE:
            sys.exit("The two models disagree, so timing them would mean nothing.")
    device = facts["ntu"]["device"]
    gpu = device != "cpu"

    tuned = tuple(form for form in TUNED if not (flags.eager and "compile" in form))
    results = measure_all(jobs_of("ntu", tuned), tasks, gpu)
    # The other sizes try only the tuned forms that won a task.
    winners = tuple({fastest(results, "ntu", "torch", task)[2] for task in tasks} - {"plain"})
    if others := [job for size in sizes[1:] for job in jobs_of(size, winners)]:
        results |= measure_all(others, tasks, gpu)

    batch = 32 if gpu else 4
    clips = {"train": 3 * batch, "evaluate": batch, "latency": 1}
    rows = [summarise(results, s, t, clips[t] * facts[s]["gflop"]) for t in tasks for s in sizes]
    print(f"\n{device}, batch {batch}; matrix products reach {rows[0]['peak_gflops']:.0f} GFLOP/s")
    times = ["ours_ms", "float32_ms", "plain_ms", "tuned_ms", "vs_plain", "vs_tuned"]
    print_table(rows, ["task", "size", *times, "float32_vs_plain", "share_of_peak", "tuned_form"])
    costs = [key for key in rows[0] if key.endswith(("gigabytes", "compile_s"))]
    print_table(rows[: len(sizes)], ["size", *costs])
    if flags.json:
        print(json.dumps({"device": device, "batch": batch, **rows[0], "others": rows[1:]}))


if __name__ == "__main__":
    main()
