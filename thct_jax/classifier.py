"""A scikit-learn estimator, over the code that `thct train` and `thct predict` run."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from ml_collections import ConfigDict
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from thct_jax.clip import Clip
from thct_jax.config import check_config, load_config, override
from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.matching import conform
from thct_jax.data.survey import AmbiguousChannelsError, LayoutOptions, Survey
from thct_jax.errors import UserError
from thct_jax.formats.arrays import clip_from_array
from thct_jax.formats.labels.spelling import some_of
from thct_jax.inference.prediction import UNFAMILIAR, InputWarning
from thct_jax.inference.predictor import Predictor
from thct_jax.runs.checkpoints import CheckpointWriter
from thct_jax.runs.transfer import inherit
from thct_jax.runs.workdir import check_holds_no_results
from thct_jax.skeletons import Layout
from thct_jax.training import in_memory

Clips = Iterable[Clip | ArrayLike]
_MAX_PEOPLE = 8  # The second axis of a 4D array holds frames if it is longer than this.


class THCTClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Classifies clips of poses with THCT-Net, trained by the `custom` recipe.

    A clip is a `Clip`, an array [T, M, V, C], or an array [T, V, C] of one person. Clips may
    differ in their frames and their people.

    Args:
        epochs: Passes over the clips. By default the number is chosen from the data.
        seed: Decides the first weights, the order of the clips and their augmentation.
        config: Any other keys of the config, as in {"schedule.learning_rate": 1e-3}.
        skeleton: A known skeleton's name, or a file of bones. By default it is inferred.
        channels: "xy", "xyz", "xys" or "xyzs", where s is a confidence. By default it is inferred.
        entities: How many people or hands to keep. By default, as many as most clips have.

    Attributes:
        classes_: The sorted labels, in the order of the columns of `predict_proba`.
        run_: What `save` writes to run.json, with the config and the layout that were chosen.
        checkpoint_: The Flax variables and the history of the training.
    """

    def __init__(
        self,
        epochs: int | None = None,
        seed: int = 0,
        config: Mapping[str, Any] | None = None,
        *,
        skeleton: str | os.PathLike[str] | None = None,
        channels: str | None = None,
        entities: int | None = None,
    ):
        self.epochs = epochs
        self.seed = seed
        self.config = config
        self.skeleton = skeleton
        self.channels = channels
        self.entities = entities

    def fit(self, X: Clips, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Trains anew. Calibration holds out whole `groups`, such as subjects."""
        config = self._full_config()
        stated = LayoutOptions.parse(_plain(self.skeleton), self.channels, _plain(self.entities))
        clips, y = _as_clips(X, stated), column_or_1d(y, warn=True)
        check_consistent_length(clips, y, groups)
        check_classification_targets(y)

        rows = _rows_with_somebody(clips)
        clips = [clips[row] for row in rows]
        classes, labels = np.unique(np.take(y, rows), return_inverse=True)
        if len(classes) < 2:
            raise UserError(f"Every clip has the class '{classes[0]}'. Give at least two classes.")
        layout = _infer_layout(clips, labels, stated)
        poses = [conform(clip, layout).poses for clip in clips]
        groups = None if groups is None else column_or_1d(groups)[rows]
        split = Split.from_arrays(poses, labels, groups=groups)
        dataset = Dataset.from_splits([split], list(map(str, classes)), layout)

        self.run_, self.checkpoint_ = in_memory.fit(config, dataset)
        self.classes_, self._stated = classes, stated
        return self

    def predict(self, X: Clips) -> np.ndarray:
        """The likeliest of `classes_` for each clip."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Clips) -> np.ndarray:
        """[N, classes]. A clip that the model cannot judge gets a warning and equal shares."""
        with warnings.catch_warnings():
            # A few clips of any held-out set are flagged, so every score would come with a warning.
            warnings.filterwarnings("ignore", re.escape(UNFAMILIAR), InputWarning)
            predictions = self.predictor().predict(_as_clips(X, self._stated))
        rows = [list(prediction.scores.values()) for prediction in predictions]
        probabilities = np.reshape(rows, (-1, len(self.classes_)))
        # The model computes in float32, and scikit-learn checks the sums in float64.
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def transform(self, X: Clips) -> np.ndarray:
        """The embeddings [N, D], from which the model's last layers classify."""
        return self.predictor().embed(_as_clips(X, self._stated))

    def predictor(self) -> Predictor:
        """The model as `thct_jax.load` gives it, which also labels long and live recordings."""
        check_is_fitted(self)
        return Predictor(self.run_, variables=self.checkpoint_.variables)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a run that every command opens. It refuses a folder that already holds one."""
        check_is_fitted(self)
        folder = Path(folder)
        check_holds_no_results(folder, remedy="Save it in another folder")
        with CheckpointWriter(folder, self.checkpoint_.step) as checkpoints:
            checkpoints.save(self.checkpoint_)
        dataclasses.replace(self.run_, folder=folder).save()

    def _full_config(self) -> ConfigDict:
        if not isinstance(self.config, Mapping | None):
            raise UserError(f"config is {self.config!r}. Give a dict of dotted keys and values.")
        given = {"seed": self.seed, **(self.config or {})}
        if self.epochs is not None and given.setdefault("epochs", self.epochs) != self.epochs:
            raise UserError("epochs is set twice, as a parameter and in config. Leave out one.")
        given = {key: _plain(value) for key, value in given.items()}
        config = load_config("custom")
        override(config, given)
        if config.model.per_frame:
            raise UserError("THCTClassifier labels whole clips. Leave out model.per_frame.")
        if config.init_from:
            inherit(config, Path(config.init_from), given)
        check_config(config)
        return config

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.allow_nan = True  # It marks a joint that was not seen.
        return tags


def _as_clips(clips: Clips, stated: LayoutOptions) -> list[Clip]:
    shape: tuple[int, ...] = getattr(clips, "shape", ())
    if isinstance(clips, Clip) or len(shape) == 3 or (len(shape) == 4 and shape[1] <= _MAX_PEOPLE):
        raise UserError("The classifier takes a list of clips. For one, give [clip].")
    return [stated.apply(_as_clip(clip, f"Clip {row}")) for row, clip in enumerate(clips)]


def _as_clip(clip: Clip | ArrayLike, name: str) -> Clip:
    if isinstance(clip, str | os.PathLike):
        raise UserError(f"{name} is text or a path. Read a file with thct_jax.read_clip first.")
    return clip if isinstance(clip, Clip) else clip_from_array(np.asarray(clip), name)


def _rows_with_somebody(clips: list[Clip]) -> list[int]:
    if not clips:
        raise UserError("There are no clips to train on. Give a list of them.")
    rows = [row for row, clip in enumerate(clips) if clip.poses.any()]
    if not rows:
        raise UserError("There is nobody in any clip. Check the recordings.")
    if len(rows) < len(clips):
        empty = some_of(clip.source for clip in clips if not clip.poses.any())
        warnings.warn(f"Left out, because nobody is in them: {empty}.", InputWarning, stacklevel=3)
    return rows


def _infer_layout(clips: list[Clip], labels: np.ndarray, stated: LayoutOptions) -> Layout:
    survey = Survey(len(clips))
    for clip, label in zip(clips, labels, strict=True):
        survey.add(clip, str(label))
    try:
        return survey.layout(stated)
    except AmbiguousChannelsError:
        warning = (
            "The third channel is taken for a coordinate, but it could be a confidence. "
            "Say which with channels='xyz' or channels='xys'."
        )
        warnings.warn(warning, InputWarning, stacklevel=3)
        return survey.layout(dataclasses.replace(stated, channels="xyz"))


def _plain(value: Any) -> Any:
    """A config holds only Python's own types, and a parameter search draws NumPy's."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
