"""Training from Python, which writes nothing, prints nothing and leaves signals alone."""

from pathlib import Path

from ml_collections import ConfigDict

from thct_jax.config import check_config
from thct_jax.data.dataset import Dataset
from thct_jax.runs.checkpoints import Checkpoint
from thct_jax.runs.run import Run
from thct_jax.runs.transfer import with_seen_clips
from thct_jax.training.calibration import calibrated, run_trials
from thct_jax.training.fitting import describe_run, train_unsaved


def fit(config: ConfigDict, dataset: Dataset) -> tuple[Run, Checkpoint]:
    """Needs only a training split. The run has no folder until it is given one."""
    check_config(config)
    run = with_seen_clips(describe_run(config, dataset, Path(), stored=None), dataset, None)
    trial = run_trials(run, dataset, silent=True)
    return run, calibrated(train_unsaved(run, dataset, trial), trial, run, dataset)
