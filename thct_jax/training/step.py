"""The training step: one program for any number of devices."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array
from jax.typing import ArrayLike
from ml_collections import ConfigDict

from thct_jax.config import imported
from thct_jax.data.augment import Augmentation
from thct_jax.model.backends import fastest_form, jit_for
from thct_jax.model.building import Network, build_model
from thct_jax.model.flops import forward_flops, initialise
from thct_jax.model.network import FUSED
from thct_jax.runs.run import Run
from thct_jax.skeletons import Layout
from thct_jax.training.optimizer import make_optimizer

_MOST_STEPS_PER_CALL = 16
# A call takes under a second, so that a signal is answered soon.
_MOST_FLOPS_PER_CPU_CALL = 3e10
_MOST_FLOPS_PER_ACCELERATOR_CALL = 2e12


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything that the compiled step depends on."""

    model: Network
    initial_gain: float
    augmentation: Augmentation
    optimizer: str
    weight_decay: float
    loss: Callable[[Array, Array], Array]  # Of logits and targets, for each clip.
    smoothing: float
    temperature: float
    platform: str  # Of the devices that the step is compiled for.

    @classmethod
    def of(cls, config: ConfigDict, classes: int, layout: Layout) -> "Recipe":
        augment = config.augment
        return cls(
            model=build_model(config, classes, layout, config.precision),
            initial_gain=config.model.initial_gain,
            augmentation=Augmentation(
                layout.coordinates,
                augment.rotation,
                augment.distortion,
                augment.stray_joints,
                augment.shuffle_entities,
            ),
            optimizer=config.optimizer.name,
            weight_decay=config.optimizer.weight_decay,
            loss=imported(config.loss.function),
            smoothing=config.loss.smoothing,
            temperature=config.loss.temperature,
            platform=jax.default_backend(),
        )

    @classmethod
    def of_run(cls, run: Run) -> "Recipe":
        return cls.of(run.config, len(run.classes), run.layout)


class TrainState(struct.PyTreeNode):
    step: Array | np.int32
    seed: Array | np.int32
    params: dict[str, Any]
    batch_stats: dict[str, Any]
    opt_state: optax.OptState

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, "batch_stats": self.batch_stats}


@functools.partial(jax.jit, static_argnames=("recipe", "input_shape"))
def initial_state(recipe: Recipe, input_shape: tuple[int, ...], seed: Array) -> TrainState:
    variables = jax.tree.map_with_path(
        lambda path, array: array * (recipe.initial_gain if path[-1].key == "kernel" else 1),
        initialise(recipe.model, input_shape, seed),
    )
    opt_state = make_optimizer(recipe.optimizer, recipe.weight_decay).init(variables["params"])
    batch_stats = variables.get("batch_stats", {})  # A user's stream may have none.
    return TrainState(jnp.int32(0), seed, variables["params"], batch_stats, opt_state)


def steps_per_call(recipe: Recipe, input_shape: tuple[int, ...], batch_size: int) -> int:
    """A small model's step takes little longer than the call itself, so steps share a call."""
    on_cpu = recipe.platform == "cpu"
    budget = _MOST_FLOPS_PER_CPU_CALL if on_cpu else _MOST_FLOPS_PER_ACCELERATOR_CALL
    step_flops = 3 * batch_size * forward_flops(recipe.model, input_shape)
    return int(np.clip(budget / step_flops, 1, _MOST_STEPS_PER_CALL))


def train_steps(
    recipe: Recipe, state: TrainState, poses: Array, labels: Array, rates: ArrayLike, count: int
) -> tuple[TrainState, Array]:
    """Takes the first `count` of S steps, on poses [N, S, T, M, V, C] and labels [N, S, ...].

    `rates` [S] are the learning rates. Also returns each step's loss and top-1, as [S, 2].
    """
    return compile_steps(recipe)(state, poses, labels, rates, count)


@functools.cache
def compile_steps(recipe: Recipe) -> Any:
    """`train_steps` for one recipe, as a jitted function that takes over the state's memory."""

    def train_steps(
        state: TrainState, poses: Array, labels: Array, rates: Array, count: int
    ) -> tuple[TrainState, Array]:
        def advance(index: Array | int, carried: tuple) -> tuple[TrainState, Array]:
            state, figures = carried
            state, row = _train_step(recipe, state, poses[:, index], labels[:, index], rates[index])
            return state, figures.at[index].set(row)

        start = state, jnp.zeros((len(rates), 2))
        return advance(0, start) if len(rates) == 1 else jax.lax.fori_loop(0, count, advance, start)

    return jit_for(recipe.platform, train_steps, donate_argnames="state")


def _train_step(
    recipe: Recipe, state: TrainState, poses: Array, labels: Array, learning_rate: Array
) -> tuple[TrainState, Array]:
    key = jax.random.fold_in(jax.random.key(state.seed), state.step)
    augment_key, dropout_key = jax.random.split(key)
    poses = recipe.augmentation(augment_key, poses)
    targets = optax.smooth_labels(
        jax.nn.one_hot(labels, recipe.model.num_classes), recipe.smoothing
    )

    def loss_of(params: dict[str, Any]) -> tuple[Array, tuple[Array, Any]]:
        logits, updated = fastest_form(recipe.model, recipe.platform).apply(
            {"params": params, "batch_stats": state.batch_stats},
            poses,
            train=True,
            mutable="batch_stats",
            rngs={"dropout": dropout_key},
        )
        losses = [
            recipe.loss(scores / recipe.temperature, targets).mean()
            for stream, scores in logits.items()
            if stream != FUSED
        ]
        top1 = (logits[FUSED].argmax(axis=-1) == labels).mean()
        return jnp.stack(losses).sum(), (top1, updated["batch_stats"])

    (loss, (top1, batch_stats)), grads = jax.value_and_grad(loss_of, has_aux=True)(state.params)
    optimizer = make_optimizer(recipe.optimizer, recipe.weight_decay)
    updates, opt_state = optimizer.update(grads, state.opt_state, state.params)
    params = optax.apply_updates(state.params, optax.tree.scale(learning_rate, updates))
    state = state.replace(
        step=state.step + 1, params=params, batch_stats=batch_stats, opt_state=opt_state
    )
    return state, jnp.stack([loss, top1])
