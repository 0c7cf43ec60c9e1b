"""The training step: one program for any number of devices."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array
from ml_collections import ConfigDict

from thct_jax.data.augment import Augmentation
from thct_jax.model.network import FUSED, THCTNet
from thct_jax.model.products import COMPILER_OPTIONS
from thct_jax.runs.run import build_model
from thct_jax.skeletons import Layout
from thct_jax.training.optimizer import make_optimizer


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything that the compiled step depends on."""

    model: THCTNet
    initial_gain: float
    augmentation: Augmentation
    optimizer: str
    weight_decay: float
    smoothing: float
    temperature: float

    @classmethod
    def of(cls, config: ConfigDict, classes: int, layout: Layout) -> "Recipe":
        augment = config.augment
        return cls(
            model=build_model(config.model, classes, layout, config.precision),
            initial_gain=config.model.initial_gain,
            augmentation=Augmentation(
                layout,
                augment.rotation,
                augment.distortion,
                augment.stray_joints,
                augment.shuffle_entities,
            ),
            optimizer=config.optimizer.name,
            weight_decay=config.optimizer.weight_decay,
            **config.loss,
        )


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
    variables = recipe.model.init(jax.random.key(seed), jnp.zeros((1, *input_shape)))
    variables = jax.tree.map_with_path(
        lambda path, array: array * (recipe.initial_gain if path[-1].key == "kernel" else 1),
        variables,
    )
    opt_state = make_optimizer(recipe.optimizer, recipe.weight_decay).init(variables["params"])
    return TrainState(step=jnp.int32(0), seed=seed, opt_state=opt_state, **variables)


@functools.partial(
    jax.jit, static_argnames="recipe", donate_argnames="state", compiler_options=COMPILER_OPTIONS
)
def train_step(
    recipe: Recipe, state: TrainState, poses: Array, labels: Array, learning_rate: float
) -> tuple[TrainState, Array]:
    """Learns from poses [N, T, M, V, C] and labels [N]. Also returns [loss, top-1]."""
    key = jax.random.fold_in(jax.random.key(state.seed), state.step)
    augment_key, dropout_key = jax.random.split(key)
    poses = recipe.augmentation(augment_key, poses)
    targets = optax.smooth_labels(
        jax.nn.one_hot(labels, recipe.model.num_classes), recipe.smoothing
    )

    def loss_of(params: dict[str, Any]) -> tuple[Array, tuple[Array, Any]]:
        logits, updated = recipe.model.apply(
            {"params": params, "batch_stats": state.batch_stats},
            poses,
            train=True,
            mutable="batch_stats",
            rngs={"dropout": dropout_key},
        )
        losses = [
            optax.softmax_cross_entropy(scores / recipe.temperature, targets).mean()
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
