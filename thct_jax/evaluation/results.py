"""An evaluation's figures and caveats, and the files that keep them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.data.dataset import IN_MEMORY, Dataset, Split
from thct_jax.data.ties import RECORDINGS, SUBJECTS, group_by
from thct_jax.evaluation.metrics import compute_metrics
from thct_jax.evaluation.scores import Scores, is_scores_file
from thct_jax.files import check_replaceable, is_ours, json_keys, write_json
from thct_jax.reports.clip_report import write_clip_report
from thct_jax.reports.page import is_report
from thct_jax.reports.predictions import is_predictions_file, write_predictions
from thct_jax.runs.run import Run
from thct_jax.runs.seen import SeenClips

METRICS, REPORT = "metrics.json", "report.html"
SCORES, PREDICTIONS = "scores.npz", "predictions.csv"
EVALUATIONS = "evaluations"  # In a run: a folder of results for each other split or data set.


def is_metrics_file(path: Path) -> bool:
    of_clips = {"top1", "top5", "mean_class", "num_clips"}
    of_recordings = {"f1_50", "f1_25", "frame_accuracy", "num_recordings"}
    keys = json_keys(path)
    return keys >= {"streams", "caveats"} and (keys >= of_clips or keys >= of_recordings)


_FILES = {
    METRICS: is_metrics_file,
    REPORT: is_report,
    SCORES: is_scores_file,
    PREDICTIONS: is_predictions_file,
}


@dataclasses.dataclass(frozen=True)
class Results:
    run: Run
    dataset: Dataset
    split: Split
    scores: Scores
    history: list[dict[str, Any]]  # A row for each epoch.
    folds: np.ndarray | None = None  # Of each clip, where these are pooled.

    def pooled_with(self, others: Sequence["Results"], name: str) -> "Results":
        """With the results of the later folds. The run and its history stay this one's."""
        parts = [self, *others]
        return dataclasses.replace(
            self,
            split=Split.concatenate([part.split for part in parts], name),
            scores=Scores.concatenate([part.scores for part in parts]),
            folds=np.repeat(np.arange(len(parts)), [len(part.split.ids) for part in parts]),
        )

    def figures(self) -> dict[str, Any]:
        return compute_metrics(self.scores, group_by(self.split.ties, [SUBJECTS, RECORDINGS]))

    def metrics(self) -> dict[str, Any]:
        about = describe_evaluation(self.run, self.dataset, self.split, len(self.history))
        return self.figures() | about

    def write(self, folder: Path, metrics: dict[str, Any], title: str = "") -> None:
        check_results_replaceable(folder)
        self.scores.save(folder / SCORES)
        clips = self.scores.predictions(self.folds)
        write_predictions(folder / PREDICTIONS, clips)
        write_clip_report(
            folder / REPORT,
            title=title or title_of(self.run.folder, self.dataset, self.split),
            clips=clips,
            metrics=metrics,
            history=self.history,
            layout=self.dataset.layout,
            read_poses=lambda row: next(self.split.poses([row])),
        )
        write_json(folder / METRICS, metrics)


def title_of(folder: Path, dataset: Dataset, split: Split) -> str:
    return f"{folder.resolve().name}: {dataset.name}, {split.name}"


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
    unprepared = dataset.builder == IN_MEMORY  # Nobody takes a new folder for the run's own data.
    if count := seen.count_in(dataset, split):
        source = f", here or in {config.init_from}" if config.init_from else ""
        caveats.append(
            f"Results are too good: {count:,} of these {len(split.ids):,} clips were training "
            f"clips{source}."
        )
    elif run.fingerprint != dataset.fingerprint and not (imported_for_it or unprepared):
        caveats.append("This is not the run's own data or protocol: it may hold training clips.")
    elif not seen.complete:
        caveats.append(
            "Results may be too good: the weights were first trained on clips that are not known "
            "here, which may include these."
        )
    return caveats


def check_results_replaceable(folder: Path, remedy: str = "delete it if it is damaged") -> None:
    for name, recognise in _FILES.items():
        check_replaceable(folder / name, recognise, remedy)


def remove_results(folder: Path) -> None:
    """Removes the run's own results, which more training would make untrue."""
    for name, recognise in _FILES.items():
        if is_ours(folder / name, recognise):
            (folder / name).unlink()
