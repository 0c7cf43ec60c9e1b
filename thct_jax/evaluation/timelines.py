"""Labelling held-out recordings with a per-frame run, and what comes of it."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.steps import stride_between
from thct_jax.evaluation.results import (
    METRICS,
    REPORT,
    check_results_replaceable,
    describe_evaluation,
    title_of,
)
from thct_jax.files import write_json
from thct_jax.model.backends import compile_forward
from thct_jax.model.network import FUSED
from thct_jax.reports.timeline_report import write_timeline_report
from thct_jax.runs.run import Run
from thct_jax.timeline.labellers import label_by_each_stream
from thct_jax.timeline.metrics import Timeline, as_rows, measure_timelines
from thct_jax.timeline.segment import MIN_CONFIDENCE


def label_split(
    run: Run,
    variables: dict[str, Any],
    dataset: Dataset,
    split: Split,
    streams: Sequence[str] = (FUSED,),
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> dict[str, list[Timeline]]:
    """As `thct predict --timeline` would, by the logits of each of `streams`."""
    forward = compile_forward(run.model("float32"), jax.default_backend())
    variables = jax.device_put(jax.device_get(variables))
    ratio = stride_between(dataset.layout.fps, run.layout.fps)

    def logits(windows: np.ndarray) -> np.ndarray:
        outputs = forward(variables, windows)
        return np.stack([outputs[stream] for stream in streams], axis=-2)

    timelines: dict[str, list[Timeline]] = {stream: [] for stream in streams}
    for poses, true in zip(split.poses(), split.segments, strict=True):
        found = label_by_each_stream(run, logits, convert(poses), MIN_CONFIDENCE, ratio)
        for stream, segments in zip(streams, found, strict=True):
            timelines[stream].append((len(poses), true, as_rows(segments, run.classes)))
    return timelines


@dataclasses.dataclass(frozen=True)
class TimelineResults:
    run: Run
    dataset: Dataset
    split: Split
    timelines: dict[str, list[Timeline]]  # Fused, and by stream.
    history: list[dict[str, Any]]  # A row for each epoch.

    def pooled_with(self, others: Sequence["TimelineResults"], name: str) -> "TimelineResults":
        """With the results of the later folds. The run and its history stay this one's."""
        parts = [self, *others]
        return dataclasses.replace(
            self,
            split=Split.concatenate([part.split for part in parts], name),
            timelines={
                stream: [timeline for part in parts for timeline in part.timelines[stream]]
                for stream in self.timelines
            },
        )

    def figures(self) -> dict[str, Any]:
        classes = self.run.classes
        streams = {name: measure_timelines(own, classes) for name, own in self.timelines.items()}
        fused = streams.pop(FUSED)
        for figures in streams.values():
            del figures["per_class"]
        return fused | {"num_recordings": len(self.split.ids), "streams": streams}

    def metrics(self) -> dict[str, Any]:
        about = describe_evaluation(self.run, self.dataset, self.split, len(self.history))
        return self.figures() | about

    def write(self, folder: Path, metrics: dict[str, Any], title: str = "") -> None:
        check_results_replaceable(folder)
        write_timeline_report(
            folder / REPORT,
            title=title or title_of(self.run.folder, self.dataset, self.split),
            timelines=dict(zip(self.split.ids, self.timelines[FUSED], strict=True)),
            classes=self.run.classes,
            metrics=metrics,
            history=self.history,
            fps=self.dataset.layout.fps,
        )
        write_json(folder / METRICS, metrics)
