"""Which folder a run trains in, and whether it may."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import filelock
from ml_collections import ConfigDict

from thct_jax.config import PACKAGED, flatten, load_config
from thct_jax.devices import is_lead_host
from thct_jax.errors import UserError
from thct_jax.files import check_lock_file
from thct_jax.runs.run import DESCRIPTION, Run

# These may change when a run goes on.
_FREE_KEYS = ("epochs", "eval_every_epochs", "checkpoint_every_seconds")


def default_workdir(config_name: str, config: ConfigDict) -> Path:
    """runs/NAME for a packaged config as it stands. Any other gets a digest of its values too."""
    name = Path(config_name).stem
    values = _trained_values(config)
    if not (PACKAGED / f"{name}.py").is_file() or values != _trained_values(load_config(name)):
        digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
        name = f"{name}-{digest[:8]}"
    return Path("runs", name)


def runs_in(workdir: Path) -> Iterator[Run]:
    """The run in `workdir`, or those of the cross-validation in it."""
    for path in [*workdir.glob(DESCRIPTION), *workdir.glob(f"fold*-seed*/{DESCRIPTION}")]:
        yield Run.open(path.parent)


def check_same_length(workdir: Path, epochs: int | None) -> None:
    """A run changes its length only where the user names its folder."""
    for run in runs_in(workdir):
        if epochs != (None if "epochs" in run.chosen else run.config.epochs):
            raise UserError(
                f"{workdir} holds a run of {run.config.epochs} epochs, not {epochs or 'auto'}. "
                f"Give another --workdir to train anew, or --workdir={workdir} to go on from its "
                "weights."
            )


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keeps other commands out of `folder`. The system lifts the lock when the process ends."""
    with contextlib.ExitStack() as stack:
        if is_lead_host():
            folder.mkdir(parents=True, exist_ok=True)
            check_lock_file(folder / ".lock", "give another --workdir")
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
            except filelock.Timeout as error:
                raise UserError(
                    f"{folder} is in use by another run. Wait for it, or give another --workdir."
                ) from error
        yield


def check_holds_no_results(folder: Path, remedy: str = "Give another --workdir") -> None:
    for name in (DESCRIPTION, "checkpoints", "metrics.json", "report.html", "scores.npz"):
        if os.path.lexists(folder / name):
            raise UserError(f"{folder} already holds {name}. {remedy}.")


def check_same_run(stored: Run, asked: Run) -> None:
    """Refuses to go on with `stored` under another config or on other data."""
    before, now = _binding_values(stored.config), _binding_values(asked.config)
    differences = [
        f"  {key}: {before[key]!r} there, {now[key]!r} now"
        for key in before
        if before[key] != now[key]
    ]
    if stored.fingerprint != asked.fingerprint:
        there = stored.fingerprint[:12] or "imported weights"
        differences.append(f"  the data's fingerprint: {there} there, {asked.fingerprint[:12]} now")
    if differences:
        lines = [f"{stored.folder} holds a different run:", *differences]
        remedy = f"Give another --workdir, or go on with --config={stored.folder} on its own data."
        raise UserError("\n".join([*lines, remedy]))


def _trained_values(config: ConfigDict) -> dict[str, object]:
    """All that decides the final weights."""
    return _binding_values(config) | {"epochs": config.epochs}


def _binding_values(config: ConfigDict) -> dict[str, object]:
    return {key: value for key, value in flatten(config).items() if key not in _FREE_KEYS}
