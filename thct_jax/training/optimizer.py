"""The optimisers and the learning rate."""

import dataclasses
import math

import optax


def make_optimizer(name: str, weight_decay: float) -> optax.GradientTransformation:
    """At a rate of 1. The step scales it, so one compiled step serves any fold and schedule."""
    if name == "adamw":
        return optax.adamw(1.0, weight_decay=weight_decay)
    nesterov = optax.sgd(1.0, momentum=0.9, nesterov=True)
    return optax.chain(optax.add_decayed_weights(weight_decay), nesterov)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A warm-up that rises with each epoch, then step or cosine decay."""

    epochs: int
    learning_rate: float
    warmup_epochs: int
    decay: str
    decay_factor: float
    decay_epochs: tuple[int, ...]

    def __call__(self, epoch: float) -> float:
        """The rate when `epoch` epochs are done."""
        if epoch < self.warmup_epochs:
            return self.learning_rate * (int(epoch) + 1) / self.warmup_epochs
        if self.decay == "cosine":
            done = (epoch - self.warmup_epochs) / (self.epochs - self.warmup_epochs)
            return self.learning_rate * (1 + math.cos(math.pi * done)) / 2
        return self.learning_rate * self.decay_factor ** sum(epoch >= e for e in self.decay_epochs)
