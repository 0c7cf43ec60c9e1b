"""Between the train state on the devices and checkpoints on the host."""

from typing import Any

import jax
import numpy as np

from thct_jax.devices import is_lead_host
from thct_jax.progress import say
from thct_jax.runs.checkpoints import Checkpoint, has_checkpoint, read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.runs.transfer import transfer
from thct_jax.training.step import Recipe, TrainState, initial_state


def starting_state(run: Run, recipe: Recipe) -> tuple[TrainState, dict[str, Any]]:
    """The state, on the host, and the history that training goes on from."""
    seed = np.int32(run.config.seed)
    if has_checkpoint(run.folder):
        saved = read_checkpoint(run.folder, with_optimizer=True)
        opt_state = jax.tree.map_with_path(
            lambda path, _: saved.optimizer[_name(path)],
            initial_state.eval_shape(recipe, run.input_shape, seed).opt_state,
        )
        step = np.int32(saved.step)
        return TrainState(step, seed, opt_state=opt_state, **saved.variables), saved.history

    state = jax.device_get(initial_state(recipe, run.input_shape, seed))
    if run.config.init_from:
        variables, reset = transfer(run, state.variables)
        state = state.replace(**variables)
        if is_lead_host():
            say(f"Starting from {run.config.init_from}. Reset: {', '.join(reset) or 'nothing'}.")
    return state, {}


def to_checkpoint(state: TrainState, history: dict[str, Any]) -> Checkpoint:
    state = jax.device_get(state)
    optimizer = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state.opt_state)}
    return Checkpoint(int(state.step), state.variables, optimizer, history)


def _name(path: tuple) -> str:
    # Without its place in Optax's chain, which is Optax's to change.
    return ".".join(
        jax.tree_util.keystr((key,), simple=True)
        for key in path
        if not isinstance(key, jax.tree_util.SequenceKey)
    )
