"""`thct train`: from a config to an evaluated run, going on where an earlier try stopped."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from thct_jax import devices
from thct_jax.config import check_config, flatten
from thct_jax.data.dataset import Dataset
from thct_jax.data.records import open_dataset
from thct_jax.errors import Stopped, UserError
from thct_jax.evaluation.evaluate import held_out_split, results_on
from thct_jax.evaluation.results import (
    caveats_on,
    check_results_replaceable,
    remove_results,
)
from thct_jax.model.flops import forward_flops
from thct_jax.progress import Progress, say
from thct_jax.runs.checkpoints import Checkpoint, CheckpointWriter, has_checkpoint, read_checkpoint
from thct_jax.runs.run import DESCRIPTION, Run
from thct_jax.runs.transfer import with_seen_clips
from thct_jax.runs.workdir import check_holds_no_results, check_same_run, exclusive
from thct_jax.training import material
from thct_jax.training.calibration import calibrated, run_trials
from thct_jax.training.fitting import describe_run, take_steps
from thct_jax.training.history import History
from thct_jax.training.interrupts import Interrupts
from thct_jax.training.state import fresh_state, resumed_state, to_checkpoint


def train(config: ConfigDict, workdir: Path, data_dir: str | None = None) -> dict[str, Any]:
    """Trains or resumes the run in `workdir`, and returns the metrics of its last epoch."""
    check_config(config)
    dataset = open_dataset(config.data.name, config.data.protocol, config.data.fold, data_dir)
    held_out = held_out_split(dataset)
    run = describe_run(config, dataset, workdir, _stored_run(workdir))
    with exclusive(workdir):
        run = _in_its_folder(run, dataset, data_dir)
        check_results_replaceable(workdir)
        last = _fit(run, dataset)
        results = results_on(run, last.variables, last.history["epochs"], dataset, held_out)
        metrics = results.metrics()
        if devices.is_lead_host():
            results.write(workdir, metrics)
    return metrics


def _fit(run: Run, dataset: Dataset) -> Checkpoint:
    """Trains to the last epoch, saving on the way."""
    config, lead = run.config, devices.is_lead_host()
    per_epoch = material.steps_per_epoch(config, dataset)
    saved = read_checkpoint(run.folder, with_optimizer=True) if has_checkpoint(run.folder) else None
    first, last = saved.step if saved else 0, config.epochs * per_epoch
    _check_start(run, first, last, per_epoch)
    start, reset = (resumed_state(run, saved), None) if saved else fresh_state(run)
    if lead:
        run.save()
    if saved and first == last:
        return saved
    if lead:
        remove_results(run.folder)
        _announce(run, dataset, first, last, reset)

    stored_history = saved.history if saved else {}
    trial = stored_history.get("trial", {})
    if trial.get("epochs") != config.epochs:
        trial = run_trials(run, dataset, silent=False)
    earlier_ends = [epochs * per_epoch for epochs in run.earlier_epochs]
    with (
        Interrupts(config.checkpoint_every_seconds) as interrupts,
        CheckpointWriter(run.folder, first, kept_steps=earlier_ends) as checkpoints,
        contextlib.closing(History(run, stored_history, trial)) as history,
        Progress("Training", last, "steps", done=first, silent=not lead) as progress,
    ):
        for state, steps in take_steps(run, dataset, start, history):
            progress.advance(len(steps))
            if not history.finite:  # Hosts learn this at different steps, and must stop at one.
                interrupts.ask_to_save()
            save, stop = interrupts.poll()
            if save or steps.stop == last:
                checkpoint = to_checkpoint(state, history)
                if steps.stop == last:
                    checkpoint = calibrated(checkpoint, trial, run, dataset)
                checkpoints.save(checkpoint)
            if stop:
                raise Stopped(f"Saved at step {steps.stop}. Run the same command to resume.", stop)
    return checkpoint


def _stored_run(folder: Path) -> Run | None:
    return Run.open(folder) if (folder / DESCRIPTION).exists() else None


def _in_its_folder(run: Run, dataset: Dataset, data_dir: str | None) -> Run:
    """Checks that `run` may train in its folder, and adds what it has been through."""
    stored = _stored_run(run.folder)  # Another process may have begun one before we had the lock.
    if stored:
        check_same_run(stored, run)
    else:
        check_holds_no_results(run.folder)

    if stored and has_checkpoint(run.folder):
        earlier = stored.earlier_epochs
        if stored.config.epochs != run.config.epochs:
            earlier += (stored.config.epochs,)
        run = dataclasses.replace(run, fill_gaps=stored.fill_gaps)  # It goes on as it began.
        return dataclasses.replace(run, earlier_epochs=earlier, seen=stored.seen_clips(data_dir))
    return with_seen_clips(run, dataset, data_dir)


def _check_start(run: Run, first: int, last: int, per_epoch: int) -> None:
    if (devices.on_all_hosts(first) != first).any():
        raise UserError(f"The hosts see different checkpoints. Put {run.folder} on a shared disk.")
    if first > last:
        raise UserError(
            f"{run.folder} is already past epoch {run.config.epochs}. Set --config.epochs to "
            f"{-(-first // per_epoch)} or more, or give another --workdir."
        )


def _announce(run: Run, dataset: Dataset, first: int, last: int, reset: list[str] | None) -> None:
    if reset is not None:
        say(f"Starting from {run.config.init_from}. Reset: {', '.join(reset) or 'nothing'}.")
    clips, device = len(dataset.splits["train"].ids), jax.devices()[0].device_kind
    gflop = forward_flops(run.model(run.config.precision), run.input_shape) / 1e9
    items, item = ("recordings", "window") if run.config.model.per_frame else ("clips", "clip")
    say(
        f"Training in {run.folder}: {clips:,} {items} of '{dataset.name}', {last:,} steps, "
        f"{gflop:.3g} GFLOP a {item} forward, "
        f"{run.config.precision} on {jax.device_count()} x {device}."
    )
    if run.chosen:
        values = flatten(run.config)
        say(f"Chosen from the data: {', '.join(f'{key}={values[key]}' for key in run.chosen)}.")
    if run.config.model.per_frame:
        say(f"The model looks at the poses every {run.config.timeline.stride:g} frames.")
    for caveat in caveats_on(run, dataset, held_out_split(dataset), run.config.epochs):
        say(caveat)
    if first:
        say(f"Resuming from step {first:,}.")
