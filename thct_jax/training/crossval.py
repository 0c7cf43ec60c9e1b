"""`thct crossval`: one run for each fold and seed."""

import copy
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from thct_jax.config import check_config
from thct_jax.data.folds import FOLDS_PROTOCOL
from thct_jax.data.records import BENCHMARKS, open_dataset
from thct_jax.devices import is_lead_host
from thct_jax.errors import UserError
from thct_jax.evaluation.metrics import summarise
from thct_jax.evaluation.results import METRICS, is_metrics_file
from thct_jax.files import check_replaceable, write_json
from thct_jax.progress import say
from thct_jax.runs.run import DESCRIPTION
from thct_jax.runs.workdir import exclusive
from thct_jax.training.loop import train

# The figures that are averaged, the main one first, and the count that is summed.
_OF_CLIPS = ("top1", "top5", "mean_class", "loss"), "num_clips"
_OF_RECORDINGS = ("f1_50", "f1_25", "frame_accuracy"), "num_recordings"


def run_folder(workdir: Path, fold: int, seed: int) -> Path:
    return workdir / f"fold{fold}-seed{seed}"


def crossval(
    config: ConfigDict, workdir: Path, seeds: Sequence[int], data_dir: str | None = None
) -> dict[str, Any]:
    """Returns the plain mean over the runs. Finished runs are kept, and not trained again."""
    check_config(config)
    config = copy.deepcopy(config)
    builder = open_dataset(config.data.name, config.data.protocol, 0, data_dir).builder
    if not config.data.protocol and builder not in BENCHMARKS:
        config.data.protocol = FOLDS_PROTOCOL
    folds = open_dataset(config.data.name, config.data.protocol, 0, data_dir).folds
    if (workdir / DESCRIPTION).exists():
        raise UserError(f"{workdir} holds a single run. Give another --workdir.")
    check_replaceable(workdir / METRICS, is_metrics_file, "give another --workdir")
    runs = []
    with exclusive(workdir):
        for seed in seeds:
            for fold in range(folds):
                config.seed, config.data.fold = seed, fold
                folder = run_folder(workdir, fold, seed)
                metrics = train(config, folder, data_dir)
                runs.append({"fold": fold, "seed": seed, "run": folder.name, **metrics})
                if is_lead_host():
                    say(f"Fold {fold}, seed {seed}: {summarise(metrics).splitlines()[0]}")
        summary = _summarise(runs)
        if is_lead_host():
            write_json(workdir / METRICS, summary)
    return summary


def _summarise(runs: list[dict[str, Any]]) -> dict[str, Any]:
    names, count = _OF_CLIPS if "top1" in runs[0] else _OF_RECORDINGS
    main = names[0]

    def means(results: list[dict[str, Any]]) -> dict[str, float]:
        return {name: statistics.fmean(result[name] for result in results) for name in names}

    seeds = dict.fromkeys(run["seed"] for run in runs)
    by_seed = {seed: [run for run in runs if run["seed"] == seed] for seed in seeds}
    return {
        **means(runs),
        f"{main}_std": statistics.pstdev(run[main] for run in runs),
        f"{main}_by_seed": {str(seed): means(its)[main] for seed, its in by_seed.items()},
        count: sum(run[count] for run in runs) // len(seeds),
        "streams": {name: means([r["streams"][name] for r in runs]) for name in runs[0]["streams"]},
        "caveats": list(dict.fromkeys(caveat for run in runs for caveat in run["caveats"])),
        "runs": runs,
    }
