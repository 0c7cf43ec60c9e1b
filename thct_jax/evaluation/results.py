"""An evaluation's figures and caveats, and the three files that keep them."""

import dataclasses
from pathlib import Path
from typing import Any

from thct_jax.data.dataset import Dataset, Split
from thct_jax.evaluation.metrics import compute_metrics
from thct_jax.evaluation.scores import Scores, is_scores_file
from thct_jax.files import check_replaceable, is_ours, json_keys, write_json
from thct_jax.reports.page import is_report
from thct_jax.reports.report import write_report
from thct_jax.runs.run import Run
from thct_jax.runs.seen import SeenClips

METRICS, REPORT, SCORES = "metrics.json", "report.html", "scores.npz"


def is_metrics_file(path: Path) -> bool:
    of_clips = {"top1", "top5", "mean_class", "num_clips"}
    of_recordings = {"f1_50", "f1_25", "frame_accuracy", "num_recordings"}
    keys = json_keys(path)
    return keys >= {"streams", "caveats"} and (keys >= of_clips or keys >= of_recordings)


_FILES = {METRICS: is_metrics_file, REPORT: is_report, SCORES: is_scores_file}


@dataclasses.dataclass(frozen=True)
class Results:
    run: Run
    dataset: Dataset
    split: Split
    scores: Scores
    history: list[dict[str, Any]]  # A row for each epoch.

    def metrics(self) -> dict[str, Any]:
        about = describe_evaluation(self.run, self.dataset, self.split, len(self.history))
        return compute_metrics(self.scores) | about

    def write(self, folder: Path, metrics: dict[str, Any]) -> None:
        check_results_replaceable(folder)
        self.scores.save(folder / SCORES)
        write_report(
            folder / REPORT,
            title=title_of(self.run, self.dataset, self.split),
            scores=self.scores,
            metrics=metrics,
            history=self.history,
            layout=self.dataset.layout,
            read_poses=lambda row: next(self.split.poses([row])),
            caveats=metrics["caveats"],
        )
        write_json(folder / METRICS, metrics)


def title_of(run: Run, dataset: Dataset, split: Split) -> str:
    return f"{run.folder.resolve().name}: {dataset.name}, {split.name}"


def describe_evaluation(run: Run, dataset: Dataset, split: Split, epochs: int) -> dict[str, Any]:
    return {
        "data": dataset.name,
        "split": split.name,
        "epoch": epochs,
        "complete_data": dataset.complete,
        "caveats": caveats_on(run, dataset, split, epochs),
    }


def caveats_on(run: Run, dataset: Dataset, split: Split, epochs_done: int) -> list[str]:
    """Sentences on why a result on `split` may not be what it seems."""
    caveats, config = list(dataset.caveats), run.config
    earlier = [str(epochs) for epochs in run.earlier_epochs if epochs != config.epochs]
    if earlier and config.schedule.decay == "cosine":
        caveats.append(
            f"The run began as one of {earlier[0]} epochs, so its learning rates were not those "
            f"of a new run of {config.epochs}."
        )
    if run.fingerprint and epochs_done < config.epochs:
        caveats.append(f"The run is unfinished: {epochs_done} of {config.epochs} epochs.")

    seen = run.seen or SeenClips.unknown()
    imported_for_it = not run.fingerprint and config.data.name == dataset.name
    if count := seen.count_in(dataset, split):
        source = f", here or in {config.init_from}" if config.init_from else ""
        caveats.append(
            f"Results are too good: {count:,} of these {len(split.ids):,} clips were training "
            f"clips{source}."
        )
    elif run.fingerprint != dataset.fingerprint and not imported_for_it:
        caveats.append("This is not the run's own data or protocol: it may hold training clips.")
    elif not seen.complete:
        caveats.append(
            "Results may be too good: the weights were first trained on clips that are not known "
            "here, which may include these."
        )
    return caveats


def check_results_replaceable(folder: Path) -> None:
    for name, recognise in _FILES.items():
        check_replaceable(folder / name, recognise, "delete it if it is damaged")


def remove_results(folder: Path) -> None:
    """Removes the run's own results, which more training would make untrue."""
    for name, recognise in _FILES.items():
        if is_ours(folder / name, recognise):
            (folder / name).unlink()
