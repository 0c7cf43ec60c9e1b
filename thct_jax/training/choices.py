"""Values for the config keys that are left to the data. docs/config.md gives the rules."""

import copy
import functools
import math

import jax
import numpy as np
from ml_collections import ConfigDict

from thct_jax.config import CHOOSABLE, keys_to_choose, override
from thct_jax.data import symmetries
from thct_jax.data.dataset import Dataset
from thct_jax.data.preprocess import Preprocessing
from thct_jax.data.views import mirrored
from thct_jax.skeletons.vocabulary import is_numbering

_BATCH = 32
_EPOCHS, _LEAST_EPOCHS = 45, 10
_LEAST_STEPS, _MOST_STEPS = 500, 16_000
_TOKENS, _MOST_FRAMES_A_TOKEN = 16, 6
_LEAST_FRAMES, _MOST_FRAMES = 32, 256
_ROTATION, _MOST_TURN = 0.2, 1.0
_FROM_ABOVE = math.pi / 4  # Bodies that point anywhere differ by a median of twice this.
_MIRROR = 0.4  # Under a half, so that a difference which the probe missed is still learned.
_SAMPLE, _SAMPLE_OF_A_CLASS, _SAMPLE_FRAMES = 2000, 60, 8


def choose(config: ConfigDict, dataset: Dataset) -> ConfigDict:
    """A copy of `config` with a value for each None, from the training split alone."""
    config = copy.deepcopy(config)
    choices = _Choices(config, dataset)
    if config.augment.rotation is not None and config.augment.turn is None:
        config.augment.turn = 0.0  # Whoever sets the rotation means all of it.
    for key in sorted(keys_to_choose(config), key=_ORDER.index):
        override(config, {key: getattr(choices, key.rpartition(".")[2])()})
    return config


_ORDER = ("batch_size", "augment.mirror_axis", *CHOOSABLE)  # Later choices build on earlier ones.


class _Choices:
    """A method for each key, named as the key's last part."""

    def __init__(self, config: ConfigDict, dataset: Dataset):
        self._config, self._layout = config, dataset.layout
        self._train = dataset.splits["train"]

    def batch_size(self) -> int:
        devices, fitting = jax.device_count(), min(_BATCH, max(len(self._train.ids) // 2, 2))
        return max(2 ** int(math.log2(fitting)) // devices, 1) * devices

    def epochs(self) -> int:
        per_epoch = max(len(self._train.ids) // self._config.batch_size, 1)
        steps = np.clip(_EPOCHS * per_epoch, _LEAST_STEPS, _MOST_STEPS)
        return max(math.ceil(steps / per_epoch), _LEAST_EPOCHS)

    def eval_every_epochs(self) -> int:
        return math.ceil(self._config.epochs / 10)

    def warmup_epochs(self) -> int:
        return math.ceil(self._config.epochs / 20)

    def frames(self) -> int:
        """Half those of the longer clips, since each frame is made from two."""
        wanted = np.quantile(self._train.lengths, 0.9) / 2
        return int(np.clip(_TOKENS * math.ceil(wanted / _TOKENS), _LEAST_FRAMES, _MOST_FRAMES))

    def window(self) -> tuple[int, int, int]:
        frames = self._config.data.frames
        tokens = _TOKENS if frames <= _TOKENS * _MOST_FRAMES_A_TOKEN else 2 * _TOKENS
        return math.ceil(frames / tokens), 1, 1

    def rotation(self) -> float:
        return _ROTATION

    def turn(self) -> float:
        """A new camera may stand further round than those that filmed the training clips."""
        _, angle = self._turning
        if self._layout.coordinates == 2 and angle < _FROM_ABOVE:
            return 0.0  # In a view from the side, a tilt is posture.
        return round(min(2 * angle, _MOST_TURN), 2)

    def turn_axis(self) -> tuple[float, ...]:
        return tuple((self._turning[0].round(2) + 0).tolist())

    def mirror_axis(self) -> int:
        return symmetries.mirror_axis(self._sample[0], self._layout) if self._layout.sides else 0

    def mirror(self) -> float:
        if not self._layout.sides:
            return 0.0
        points, labels = self._sample
        changed = mirrored(points, self._config.augment.mirror_axis, self._layout)
        return 0.0 if symmetries.exchanges_classes(points, changed, labels) else _MIRROR

    def shuffle_entities(self) -> bool:
        skeletons, names = self._layout.skeletons, self._layout.entity_names
        if len(skeletons) == 1:
            return True
        hands = any(skeleton.name.endswith("hand") for skeleton in skeletons)
        if hands or len(set(skeletons)) > 1 or (names and not is_numbering(names)):
            return False
        points, labels = self._sample
        return not symmetries.exchanges_classes(points, np.roll(points, 1, axis=2), labels)

    @functools.cached_property
    def _turning(self) -> tuple[np.ndarray, float]:
        return symmetries.turning(*self._sample)

    @functools.cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates and labels of some clips of each class, in a random order."""
        labels, axes = self._train.labels, self._layout.coordinates
        order = np.random.default_rng(0).permutation(len(labels))
        classes = np.unique(labels)
        most = np.clip(_SAMPLE // len(classes), 2, _SAMPLE_OF_A_CLASS)
        rows = np.concatenate([order[labels[order] == label][:most] for label in classes])
        shorten = Preprocessing(_SAMPLE_FRAMES, axes, normalise=True).of_conformed
        return shorten([poses[..., :axes] for poses in self._train.poses(rows)]), labels[rows]
