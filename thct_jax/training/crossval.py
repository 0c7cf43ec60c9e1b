"""`thct crossval`: one run for each fold and seed, and one result of them all."""

import copy
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from thct_jax.config import check_config
from thct_jax.data.dataset import Dataset
from thct_jax.data.folds import FOLDS_PROTOCOL, protocol_of
from thct_jax.data.records import BENCHMARKS, open_dataset
from thct_jax.devices import is_lead_host
from thct_jax.errors import UserError
from thct_jax.evaluation.evaluate import held_out_split, results_on
from thct_jax.evaluation.results import check_results_replaceable, title_of
from thct_jax.progress import say
from thct_jax.reports.summary import result_line
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import DESCRIPTION, Run
from thct_jax.runs.workdir import exclusive
from thct_jax.training.loop import train

# The figures that a mean over the runs is taken of, the main one first.
_OF_CLIPS = "top1", "top5", "mean_class", "loss"
_OF_RECORDINGS = "f1_50", "f1_25", "frame_accuracy"


def run_folder(workdir: Path, fold: int, seed: int) -> Path:
    return workdir / f"fold{fold}-seed{seed}"


def crossval(
    config: ConfigDict,
    workdir: Path,
    seeds: Sequence[int],
    data_dir: str | None = None,
    folds: int | None = None,
) -> dict[str, Any]:
    """Returns the metrics of all the folds. Finished runs are kept, and not trained again."""
    check_config(config)
    config = copy.deepcopy(config)
    config.data.protocol = _choose_protocol(config.data, folds, data_dir)
    first = open_dataset(config.data.name, config.data.protocol, 0, data_dir)
    if (workdir / DESCRIPTION).exists():
        raise UserError(f"{workdir} holds a single run. Give another --workdir.")
    check_results_replaceable(workdir, "give another --workdir")
    with exclusive(workdir):
        runs = []
        for seed in seeds:
            for fold in range(first.folds):
                config.seed, config.data.fold = seed, fold
                folder = run_folder(workdir, fold, seed)
                metrics = train(config, folder, data_dir)
                runs.append({"fold": fold, "seed": seed, "run": folder.name, **metrics})
                if is_lead_host():
                    say(f"Fold {fold}, seed {seed}: {result_line(metrics)}")
        return _pool(workdir, runs, first, data_dir)


def _choose_protocol(data: ConfigDict, folds: int | None, data_dir: str | None) -> str:
    """A benchmark has its own folds, and a user's data is divided anew."""
    if folds is not None and folds < 2:
        raise UserError(f"--folds is {folds}. Give 2 or more.")
    own = open_dataset(data.name, data.protocol, 0, data_dir)
    if data.protocol or own.builder in BENCHMARKS:
        if folds not in (None, own.folds):
            raise UserError(
                f"The protocol of '{data.name}' fixes its folds, at {own.folds}. Leave out --folds."
            )
        return data.protocol
    if folds in (None, open_dataset(data.name, FOLDS_PROTOCOL, 0, data_dir).folds):
        return FOLDS_PROTOCOL
    return protocol_of(folds)


def _pool(
    workdir: Path, runs: list[dict[str, Any]], first: Dataset, data_dir: str | None
) -> dict[str, Any]:
    """Writes the results. Their figures are the seeds' mean, and their clips the first seed's."""
    by_seed = {run["seed"]: [own for own in runs if own["seed"] == run["seed"]] for run in runs}
    name, figures = f"{first.folds} folds" if first.folds > 1 else runs[0]["split"], {}
    for seed, its_runs in reversed(by_seed.items()):
        results, *later = (_results_of(workdir / run["run"], data_dir) for run in its_runs)
        results = results.pooled_with(later, name)
        figures[seed] = results.figures()
    summary = _mean(list(figures.values()))

    # Benchmarks are published as the mean of their folds, and segments are counted likewise.
    names = _OF_RECORDINGS if first.holds_recordings else _OF_CLIPS
    pooled, main = first.builder not in BENCHMARKS and not first.holds_recordings, names[0]
    if not pooled:
        summary |= _mean([{key: run[key] for key in (*names, "streams")} for run in runs])
    means = {
        str(seed): figures[seed][main] if pooled else _mean([run[main] for run in its_runs])
        for seed, its_runs in by_seed.items()
    }
    summary |= {
        f"{main}_std": statistics.pstdev(run[main] for run in runs),
        f"{main}_by_seed": means,
        "data": first.name,
        "split": name,
        "folds": first.folds,
        "pooled": pooled,
        "caveats": list(dict.fromkeys(caveat for run in runs for caveat in run["caveats"])),
        "runs": runs,
    }
    if is_lead_host():
        results.write(workdir, summary, title_of(workdir, first, results.split))
    return summary


def _results_of(folder: Path, data_dir: str | None) -> Any:
    """Scores a finished run again, since no file keeps its timelines."""
    run, checkpoint = Run.open(folder), read_checkpoint(folder)
    data, history = run.config.data, checkpoint.history["epochs"]
    dataset = open_dataset(data.name, data.protocol, data.fold, data_dir)
    return results_on(run, checkpoint.variables, history, dataset, held_out_split(dataset))


def _mean(values: list[Any]) -> Any:
    """Of numbers, or of each number in lists and dicts of them. Equal counts stay whole."""
    if all(value == values[0] for value in values):
        return values[0]
    if isinstance(values[0], list):
        return [_mean(list(column)) for column in zip(*values, strict=True)]
    if isinstance(values[0], dict):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: _mean([value[key] for value in values if key in value]) for key in keys}
    return statistics.fmean(values)
