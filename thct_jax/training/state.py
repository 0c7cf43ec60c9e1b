"""Between the train state on the devices and checkpoints on the host."""

import jax
import numpy as np

from thct_jax.model.body_features import parent_matrices
from thct_jax.runs.checkpoints import Checkpoint
from thct_jax.runs.run import Run
from thct_jax.runs.transfer import transfer
from thct_jax.training.history import History
from thct_jax.training.step import Recipe, TrainState, initial_state


def fresh_state(run: Run) -> tuple[TrainState, list[str] | None]:
    """The state at step 0, on the host. With `init_from`, also the arrays that it lacks."""
    seed = np.int32(run.config.seed)
    state = jax.device_get(initial_state(Recipe.of_run(run), run.input_shape, seed))
    if run.config.model.compact:
        state.batch_stats["bones"] = {"parents": parent_matrices(run.layout.parents)}
    if not run.config.init_from:
        return state, None
    variables, reset = transfer(run, state.variables)
    return state.replace(**variables), reset


def resumed_state(run: Run, saved: Checkpoint) -> TrainState:
    seed = np.int32(run.config.seed)
    opt_state = jax.tree.map_with_path(
        lambda path, _: saved.optimizer[_name(path)],
        initial_state.eval_shape(Recipe.of_run(run), run.input_shape, seed).opt_state,
    )
    params, batch_stats = saved.variables["params"], saved.variables["batch_stats"]
    return TrainState(np.int32(saved.step), seed, params, batch_stats, opt_state)


def to_checkpoint(state: TrainState, history: History) -> Checkpoint:
    """Refuses a state that is not finite."""
    figures, state = history.to_json(), jax.device_get(state)
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(state.variables)):
        raise history.diverged()
    optimizer = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state.opt_state)}
    return Checkpoint(int(state.step), state.variables, optimizer, figures)


def _name(path: tuple) -> str:
    # Without its place in Optax's chain, which is Optax's to change.
    return ".".join(
        jax.tree_util.keystr((key,), simple=True)
        for key in path
        if not isinstance(key, jax.tree_util.SequenceKey)
    )
