"""Honest probabilities, and a limit for unfamiliar clips, from trials on held-out training clips.

A trial trains a twin of the model without one fold of the training split, and scores that fold.
So the model itself still learns from every training clip, and no test clip is looked at.
"""

import copy
import dataclasses
import math
from typing import Any

import numpy as np
from scipy import optimize, special

from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.folds import divide
from thct_jax.devices import is_lead_host
from thct_jax.errors import UserError
from thct_jax.evaluation.evaluate import forward_split
from thct_jax.model.network import EMBEDDING, FUSED
from thct_jax.model.novelty import CALIBRATION, describe_known, novelty
from thct_jax.progress import Progress, say
from thct_jax.runs.checkpoints import Checkpoint
from thct_jax.runs.run import Run
from thct_jax.training import material
from thct_jax.training.fitting import train_unsaved
from thct_jax.training.history import Trial

_LEAST_CLIPS, _ENOUGH_CLIPS = 10, 40  # Held out, over all the trials.
_FAMILIAR_SHARE = 0.98  # Of the held-out clips.
_MOST_STEPS = 2500  # Of a twin, rounded up to whole epochs.
_TEMPERATURES = 0.1, 10.0
_MOST_KNOWN_CLIPS = 4000


def run_trials(run: Run, dataset: Dataset, silent: bool) -> Trial:
    if not run.config.calibrate or run.config.model.per_frame:
        return {}
    train, silent = dataset.splits["train"], silent or not is_lead_host()
    masks = _held_out(run, dataset)
    if sum(mask.sum() for mask in masks) < _LEAST_CLIPS:
        if not silent:
            say("Too few training clips can be held out, so this run is not calibrated.")
        return {}
    parts = [dataclasses.replace(dataset, splits={"train": train.subset(~mask)}) for mask in masks]
    per_epoch = [material.steps_per_epoch(run.config, part) for part in parts]
    twin = _shortened(run, math.ceil(_MOST_STEPS / per_epoch[0]))
    steps = twin.config.epochs * sum(per_epoch)
    results = []
    with Progress("Trial for calibration", steps, "steps", silent=silent) as progress:
        for mask, part in zip(masks, parts, strict=True):
            variables = train_unsaved(twin, part, {}, progress).variables
            outputs = forward_split(run, variables, train.subset(mask), silent=True)
            known = _known(run, variables, part.splits["train"])
            novelties = [novelty(embedding, known) for embedding in outputs[EMBEDDING]]
            results.append((outputs[FUSED], train.labels[mask], novelties))
    logits, labels, distances = map(np.concatenate, zip(*results, strict=True))
    return {
        "epochs": run.config.epochs,
        "clips": len(labels),
        "temperature": fit_temperature(logits, labels),
        "limit": float(np.quantile(distances, _FAMILIAR_SHARE, method="weibull")),
    }


def calibrated(checkpoint: Checkpoint, trial: Trial, run: Run, dataset: Dataset) -> Checkpoint:
    """A run's last checkpoint, with all that prediction needs of the trial."""
    if not trial:
        return checkpoint
    known = _known(run, checkpoint.variables, dataset.splits["train"])
    numbers = {name: np.array(trial[name], np.float32) for name in ("temperature", "limit")}
    variables = {**checkpoint.variables, CALIBRATION: known | numbers}
    return dataclasses.replace(checkpoint, variables=variables)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The one with the least cross entropy (Guo et al., 2017).

    As in Platt's scaling the targets are a little unsure, so that a few right answers do not
    lead to certainty.
    """
    clips, classes = logits.shape
    targets = (np.eye(classes)[labels] * clips + 1 / classes) / (clips + 1)

    def loss(temperature: float) -> float:
        return -(targets * special.log_softmax(logits / temperature, axis=1)).sum()

    return float(optimize.minimize_scalar(loss, bounds=_TEMPERATURES).x)


def _shortened(run: Run, epochs: int) -> Run:
    """The same schedule in at most `epochs`."""
    config, share = copy.deepcopy(run.config), min(epochs / run.config.epochs, 1)
    config.epochs = min(epochs, config.epochs)
    config.schedule.warmup_epochs = math.ceil(share * config.schedule.warmup_epochs)
    config.schedule.decay_epochs = tuple(math.ceil(share * e) for e in config.schedule.decay_epochs)
    return dataclasses.replace(run, config=config)


def _held_out(run: Run, dataset: Dataset) -> list[np.ndarray]:
    """Masks of the first folds that hold enough clips, and that each leave a batch to train on."""
    train = dataset.splits["train"]
    try:
        folds, _ = divide(train, dataset.classes, dataset.name, 0, None)
    except UserError:  # Too few clips.
        return []
    masks: list[np.ndarray] = []
    for fold in np.unique(folds):
        # A twin cannot be judged on a class that it was not taught.
        rest = train.labels[folds != fold]
        mask = (folds == fold) & np.isin(train.labels, rest)
        fits = mask.any() and len(rest) >= run.config.batch_size
        if fits and sum(earlier.sum() for earlier in masks) < _ENOUGH_CLIPS:
            masks.append(mask)
    return masks


def _known(run: Run, variables: dict[str, Any], train: Split) -> dict[str, np.ndarray]:
    # Rare classes first, so that a sample of a large set has them all.
    sizes = np.bincount(train.labels)[train.labels]
    order = np.argsort(np.random.default_rng(0).random(len(sizes)) * sizes)
    sample = train.subset(order[:_MOST_KNOWN_CLIPS])
    return describe_known(
        forward_split(run, variables, sample, silent=True)[EMBEDDING], sample.labels
    )
