"""What a run takes from its training split: its measures, the length of an epoch, and batches."""

import numpy as np
from ml_collections import ConfigDict

from thct_jax.data.batches import Batches
from thct_jax.data.dataset import Dataset
from thct_jax.data.measures import TrainingStatistics
from thct_jax.data.steps import with_gaps_held
from thct_jax.data.views import Views
from thct_jax.data.windows import Windows
from thct_jax.errors import UserError
from thct_jax.model.per_frame import FUTURE, PAST
from thct_jax.runs.run import Run

_MEASURED_CLIPS = 300
_STEPS_A_SEGMENT = 16
_LEAST_STEPS_A_SECOND = 10  # So that the steps which a live label waits for take at most a second.
_ASSUMED_FPS = 30


def check_suits(config: ConfigDict, dataset: Dataset) -> None:
    train, batch = dataset.splits["train"], config.batch_size
    if config.augment.mirror and dataset.layout.sides is None:
        raise UserError(
            f"'{dataset.name}' has no left and right joints for a mirror to exchange. Prepare it "
            "with --skeleton, or set --config.augment.mirror=0."
        )
    if config.augment.mirror_axis >= dataset.layout.coordinates:
        raise UserError(f"'{dataset.name}' is 2D. Set --config.augment.mirror_axis to 0 or 1.")
    if not config.model.per_frame:
        if batch > len(train.ids):
            raise UserError(
                f"'{dataset.name}' has {len(train.ids)} training clips, fewer than a batch of "
                f"{batch}. Lower --config.batch_size."
            )
    elif not any(map(len, train.segments)):
        raise UserError(f"No training recording of '{dataset.name}' has an annotation. Add some.")
    elif config.data.frames <= PAST + FUTURE:
        raise UserError(f"config.data.frames must be above {PAST + FUTURE} for a per-frame model.")


def steps_per_epoch(config: ConfigDict, dataset: Dataset) -> int:
    if config.model.per_frame:
        return -(-config.timeline.windows_per_epoch // config.batch_size)
    return len(dataset.splits["train"].ids) // config.batch_size


def measure(dataset: Dataset) -> TrainingStatistics:
    """A sample of the training clips, or of the annotated parts of the training recordings."""
    split, rng = dataset.splits["train"], np.random.default_rng(0)
    sample = rng.permutation(len(split.ids))[:_MEASURED_CLIPS]
    whole = [poses[..., : dataset.layout.coordinates] for poses in split.poses(sample)]
    if not split.segments:
        return TrainingStatistics.of(whole)
    cuts = [
        points[start:end]
        for index, points in zip(sample, whole, strict=True)
        for start, end, _ in split.segments[index]
    ]
    chosen = rng.permutation(len(cuts))[:_MEASURED_CLIPS]
    return TrainingStatistics.of([cuts[index] for index in chosen] or whole, whole)


def choose_stride(typical: TrainingStatistics, fps: float | None) -> float:
    """The frames from one of a per-frame model's steps to the next."""
    by_length = max(typical.frames / _STEPS_A_SEGMENT, 1)
    return round(min(by_length, (fps or _ASSUMED_FPS) / _LEAST_STEPS_A_SECOND), 3)


def load_batches(run: Run, dataset: Dataset) -> Batches | Windows:
    config, split = run.config, dataset.splits["train"]
    if config.model.per_frame:
        return Windows(
            recordings=[with_gaps_held(poses, config.timeline.stride) for poses in split.poses()],
            segments=split.segments,
            preprocessing=run.preprocessing,
            batch_size=config.batch_size,
            steps_per_epoch=steps_per_epoch(config, dataset),
            seed=config.seed,
            stride=config.timeline.stride,
            speed_change=config.timeline.speed_change,
        )
    augment = config.augment
    return Batches(
        clips=[run.preprocessing.without_gaps(clip) for clip in split.poses()],
        labels=split.labels,
        preprocessing=run.preprocessing,
        batch_size=config.batch_size,
        seed=config.seed,
        min_crop=augment.min_crop,
        min_crop_frames=augment.min_crop_frames,
        time_warp=augment.time_warp,
        balance=config.data.balance,
        views=Views(
            dataset.layout, augment.turn, augment.turn_axis, augment.mirror, augment.mirror_axis
        ),
    )
