"""`thct train`: from a config to an evaluated run, going on where an earlier try stopped."""

import contextlib
import copy
import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from thct_jax import devices
from thct_jax.config import check_config
from thct_jax.data.dataset import Dataset
from thct_jax.data.records import open_dataset
from thct_jax.errors import Stopped, UserError
from thct_jax.evaluation.evaluate import held_out_split, results_on, validation_metrics
from thct_jax.evaluation.results import (
    caveats_on,
    check_results_replaceable,
    remove_results,
)
from thct_jax.model.flops import forward_flops
from thct_jax.progress import Progress, say
from thct_jax.runs.checkpoints import CheckpointWriter, has_checkpoint
from thct_jax.runs.run import DESCRIPTION, Run
from thct_jax.runs.seen import SeenClips
from thct_jax.runs.transfer import seen_by_source
from thct_jax.runs.workdir import check_holds_no_results, check_same_run, exclusive
from thct_jax.training import material
from thct_jax.training.feed import feed_steps
from thct_jax.training.history import EpochEnd, History
from thct_jax.training.interrupts import Interrupts
from thct_jax.training.optimizer import Schedule
from thct_jax.training.state import starting_state, to_checkpoint
from thct_jax.training.step import Recipe, steps_per_call, train_steps


def train(config: ConfigDict, workdir: Path, data_dir: str | None = None) -> dict[str, Any]:
    """Trains or resumes the run in `workdir`, and returns the metrics of its last epoch."""
    check_config(config)
    dataset = open_dataset(config.data.name, config.data.protocol, config.data.fold, data_dir)
    _check_fits(config, dataset)
    with exclusive(workdir):
        run = _describe_run(config, workdir, dataset, data_dir)
        check_results_replaceable(workdir)
        variables, history = _fit(run, dataset)
        results = results_on(run, variables, history["epochs"], dataset, held_out_split(dataset))
        metrics = results.metrics()
        if devices.is_lead_host():
            results.write(workdir, metrics)
    return metrics


def _fit(run: Run, dataset: Dataset) -> tuple[dict[str, Any], dict[str, Any]]:
    """Trains to the last epoch, and returns the variables and the history."""
    config, mesh, lead = run.config, devices.make_mesh(), devices.is_lead_host()
    recipe = Recipe.of(config, len(run.classes), run.layout)
    schedule = Schedule(config.epochs, **config.schedule)
    per_epoch = material.steps_per_epoch(config, dataset)

    state, stored_history = starting_state(run, recipe)
    first, last = int(state.step), config.epochs * per_epoch
    _check_start(run, first, last, per_epoch)
    if lead:
        run.save()
    if first == last:
        return state.variables, stored_history
    if lead:
        remove_results(run.folder)
        _announce(run, dataset, first, last)

    state = devices.replicate(state, mesh)
    size = steps_per_call(recipe, run.input_shape, config.batch_size)
    feed = feed_steps(material.load_batches(run, dataset), schedule, range(first, last), size, mesh)
    earlier_ends = [epochs * per_epoch for epochs in run.earlier_epochs]
    with (
        Interrupts(config.checkpoint_every_seconds) as interrupts,
        CheckpointWriter(run.folder, first, kept_steps=earlier_ends) as checkpoints,
        contextlib.closing(History(run.folder, stored_history)) as history,
        Progress("Training", last, "steps", done=first, silent=not lead) as progress,
    ):
        for steps, poses, labels, rates in feed:
            state, figures = train_steps(recipe, state, poses, labels, rates, len(steps))
            done, epoch_end = steps.stop, None
            epoch, into_epoch = divmod(done, per_epoch)
            if not into_epoch:
                due = epoch % config.eval_every_epochs == 0
                validation = validation_metrics(run, state.variables, dataset) if due else {}
                epoch_end = EpochEnd(done, schedule(steps[-1] / per_epoch), validation)
            history.add_steps(figures, len(steps), epoch_end)
            progress.advance(len(steps))

            if not history.finite:  # Hosts learn this at different steps, and must stop at one.
                interrupts.ask_to_save()
            save, stop = interrupts.poll()
            if save or done == last:
                checkpoint = to_checkpoint(state, history.to_json())
                if not all(np.isfinite(a).all() for a in jax.tree.leaves(checkpoint.variables)):
                    raise history.diverged()
                checkpoints.save(checkpoint)
            if stop:
                raise Stopped(f"Saved at step {done}. Run the same command to resume.", stop)
    return checkpoint.variables, checkpoint.history


def _describe_run(config: ConfigDict, workdir: Path, dataset: Dataset, data_dir: str | None) -> Run:
    stored = Run.open(workdir) if (workdir / DESCRIPTION).exists() else None
    config = copy.deepcopy(config)
    if config.precision == "auto":
        config.precision = stored.config.precision if stored else devices.fastest_precision()
    typical = material.measure(dataset)
    if config.model.per_frame and not config.timeline.stride:
        chosen = material.choose_stride(typical, dataset.layout.fps)
        config.timeline.stride = stored.config.timeline.stride if stored else chosen
    run = Run(workdir, config, dataset.classes, dataset.layout, typical, dataset.fingerprint)
    if stored:
        check_same_run(stored, run)
    else:
        check_holds_no_results(workdir)

    if stored and has_checkpoint(workdir):
        earlier = stored.earlier_epochs
        if stored.config.epochs != config.epochs:
            earlier += (stored.config.epochs,)
        run = dataclasses.replace(run, fill_gaps=stored.fill_gaps)  # It goes on as it began.
        return dataclasses.replace(run, earlier_epochs=earlier, seen=stored.seen_clips(data_dir))
    seen = SeenClips.of(dataset)
    if config.init_from:
        seen |= seen_by_source(run, data_dir)
    return dataclasses.replace(run, seen=seen, fill_gaps=config.data.normalise)


def _check_fits(config: ConfigDict, dataset: Dataset) -> None:
    batch, count = config.batch_size, jax.device_count()
    if batch % count:
        raise UserError(
            f"A batch of {batch} cannot be divided between {count} devices. Set "
            f"--config.batch_size to a multiple of {count}, such as {-(-batch // count) * count}."
        )
    material.check_suits(config, dataset)
    held_out_split(dataset)


def _check_start(run: Run, first: int, last: int, per_epoch: int) -> None:
    if (devices.on_all_hosts(first) != first).any():
        raise UserError(f"The hosts see different checkpoints. Put {run.folder} on a shared disk.")
    if first > last:
        raise UserError(
            f"{run.folder} is already past epoch {run.config.epochs}. Set --config.epochs to "
            f"{-(-first // per_epoch)} or more, or give another --workdir."
        )


def _announce(run: Run, dataset: Dataset, first: int, last: int) -> None:
    clips, device = len(dataset.splits["train"].ids), jax.devices()[0].device_kind
    gflop = forward_flops(run.model(run.config.precision), run.input_shape) / 1e9
    items, item = ("recordings", "window") if run.config.model.per_frame else ("clips", "clip")
    say(
        f"Training in {run.folder}: {clips:,} {items} of '{dataset.name}', {last:,} steps, "
        f"{gflop:.3g} GFLOP a {item} forward, "
        f"{run.config.precision} on {jax.device_count()} x {device}."
    )
    if run.config.model.per_frame:
        say(f"The model looks at the poses every {run.config.timeline.stride:g} frames.")
    for caveat in caveats_on(run, dataset, held_out_split(dataset), run.config.epochs):
        say(caveat)
    if first:
        say(f"Resuming from step {first:,}.")
