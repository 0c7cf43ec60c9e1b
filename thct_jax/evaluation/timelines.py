"""Labelling held-out recordings with a per-frame run, and what comes of it."""

import dataclasses
from collections.abc import Callable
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
from thct_jax.timeline.labellers import FrameLabeller
from thct_jax.timeline.matching import Timeline, as_rows, measure_timelines
from thct_jax.timeline.segment import MIN_CONFIDENCE


def label_split(
    run: Run,
    variables: dict[str, Any],
    dataset: Dataset,
    split: Split,
    stream: str = FUSED,
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> list[Timeline]:
    """As `thct predict --timeline` would, by the fused logits or those of one stream."""
    forward = compile_forward(run.model("float32"), jax.default_backend())
    variables = jax.device_put(jax.device_get(variables))
    ratio = stride_between(dataset.layout.fps, run.layout.fps)

    def logits(windows: np.ndarray) -> np.ndarray:
        return np.asarray(forward(variables, windows)[stream])

    timelines = []
    for poses, true in zip(split.poses(), split.segments, strict=True):
        labeller = FrameLabeller(run, logits, MIN_CONFIDENCE, ratio)
        labeller.feed(convert(poses))
        timelines.append((len(poses), true, as_rows(labeller.finish(), run.classes)))
    return timelines


@dataclasses.dataclass(frozen=True)
class TimelineResults:
    run: Run
    dataset: Dataset
    split: Split
    timelines: dict[str, list[Timeline]]  # Fused, and by stream.
    history: list[dict[str, Any]]  # A row for each epoch.

    def metrics(self) -> dict[str, Any]:
        classes = self.run.classes
        streams = {name: measure_timelines(own, classes) for name, own in self.timelines.items()}
        fused = streams.pop(FUSED)
        for figures in streams.values():
            del figures["per_class"]
        about = describe_evaluation(self.run, self.dataset, self.split, len(self.history))
        return fused | {"num_recordings": len(self.split.ids), "streams": streams, **about}

    def write(self, folder: Path, metrics: dict[str, Any]) -> None:
        check_results_replaceable(folder)
        write_timeline_report(
            folder / REPORT,
            title=title_of(self.run, self.dataset, self.split),
            timelines=dict(zip(self.split.ids, self.timelines[FUSED], strict=True)),
            classes=self.run.classes,
            metrics=metrics,
            history=self.history,
            fps=self.dataset.layout.fps,
        )
        write_json(folder / METRICS, metrics)
