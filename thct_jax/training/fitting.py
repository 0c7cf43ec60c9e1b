"""The steps of a run, whoever watches and stores them."""

import copy
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import jax
from ml_collections import ConfigDict

from thct_jax import devices
from thct_jax.config import flatten, keys_to_choose, override
from thct_jax.data.dataset import Dataset
from thct_jax.errors import UserError
from thct_jax.evaluation.evaluate import check_kind, validation_metrics
from thct_jax.progress import Progress
from thct_jax.runs.checkpoints import Checkpoint
from thct_jax.runs.run import Run
from thct_jax.training import material
from thct_jax.training.choices import choose
from thct_jax.training.feed import feed_steps
from thct_jax.training.history import EpochEnd, History, Trial
from thct_jax.training.optimizer import Schedule
from thct_jax.training.state import fresh_state, to_checkpoint
from thct_jax.training.step import Recipe, TrainState, steps_per_call, train_steps


def describe_run(config: ConfigDict, dataset: Dataset, folder: Path, stored: Run | None) -> Run:
    """Settles all that `config` leaves open. A `stored` run keeps what was chosen for it."""
    check_kind(config, dataset)
    config, chosen = copy.deepcopy(config), keys_to_choose(config)
    if stored:
        values = flatten(stored.config)
        override(config, {key: values[key] for key in chosen if key in stored.chosen})
        chosen = tuple(key for key in stored.chosen if flatten(config)[key] == values[key])
    config = choose(config, dataset)
    if config.precision == "auto":
        config.precision = stored.config.precision if stored else devices.fastest_precision()
    _check_batch(config.batch_size)
    material.check_suits(config, dataset)
    typical = material.measure(dataset)
    if config.model.per_frame and not config.timeline.stride:
        stride = material.choose_stride(typical, dataset.layout.fps)
        config.timeline.stride = stored.config.timeline.stride if stored else stride
    run = Run(folder, config, dataset.classes, dataset.layout, typical, dataset.fingerprint)
    return dataclasses.replace(run, chosen=chosen, fill_gaps=config.data.normalise)


def take_steps(
    run: Run, dataset: Dataset, state: TrainState, history: History
) -> Iterator[tuple[TrainState, range]]:
    """Trains to the last epoch. Yields each call's steps, and a state that lasts until the next."""
    config, mesh = run.config, devices.make_mesh()
    recipe, schedule = Recipe.of_run(run), Schedule(config.epochs, **config.schedule)
    per_epoch = material.steps_per_epoch(config, dataset)
    remaining = range(int(state.step), config.epochs * per_epoch)
    size = steps_per_call(recipe, run.input_shape, config.batch_size)
    batches, state = material.load_batches(run, dataset), devices.replicate(state, mesh)
    for steps, poses, labels, rates in feed_steps(batches, schedule, remaining, size, mesh):
        state, figures = train_steps(recipe, state, poses, labels, rates, len(steps))
        epoch, into_epoch = divmod(steps.stop, per_epoch)
        epoch_end = None
        if not into_epoch:
            due = epoch % config.eval_every_epochs == 0
            validation = validation_metrics(run, state.variables, dataset) if due else {}
            epoch_end = EpochEnd(steps.stop, schedule(steps[-1] / per_epoch), validation)
        history.add_steps(figures, len(steps), epoch_end)
        yield state, steps


def train_unsaved(
    run: Run, dataset: Dataset, trial: Trial, progress: Progress | None = None
) -> Checkpoint:
    """From the first step to the last, in memory."""
    history, (start, _) = History(None, {}, trial), fresh_state(run)
    for state, steps in take_steps(run, dataset, start, history):  # noqa: B007
        if not history.finite and jax.process_count() == 1:  # Hosts must stop at the same step.
            break
        if progress:
            progress.advance(len(steps))
    return to_checkpoint(state, history)


def _check_batch(batch: int) -> None:
    if batch % (count := jax.device_count()):
        raise UserError(
            f"A batch of {batch} cannot be divided between {count} devices. Set "
            f"--config.batch_size to a multiple of {count}, such as {-(-batch // count) * count}."
        )
