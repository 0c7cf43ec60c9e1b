"""Labelling clips with a trained run."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.matching import conform, shape_error
from thct_jax.data.steps import at_stride, stride_between
from thct_jax.errors import UserError
from thct_jax.formats.arrays import clip_from_array
from thct_jax.formats.labels.times import parse_rate, seconds_at, with_rate
from thct_jax.inference import crowds, input_warnings
from thct_jax.inference.forward import Forward, Outputs, compiled_forward, softmax
from thct_jax.inference.prediction import UNFAMILIAR, InputWarning, Prediction
from thct_jax.inference.stream import Stream
from thct_jax.model.novelty import CALIBRATION, novelty
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.timeline.labellers import FrameLabeller, LiveClipLabeller
from thct_jax.timeline.segment import MIN_CONFIDENCE, Segment, in_frames, with_seconds
from thct_jax.timeline.voting import find_segments

_BATCH = 32


def load(run: str | os.PathLike[str], precision: str = "float32") -> "Predictor":
    """The model in the folder `run`. bfloat16 is faster on large models, but less exact."""
    return Predictor(Run.open(Path(run)), precision)


class Predictor:
    """A trained model, which labels clips, long recordings and live frames."""

    def __init__(
        self,
        run: Run,
        precision: str = "float32",
        variables: dict | None = None,
        forward: Forward | None = None,
    ):
        """By default the model has the variables of the newest checkpoint, and runs in JAX."""
        variables = variables or read_checkpoint(run.folder).variables
        self.run = run
        self.classes = run.classes
        self._calibration = variables.get(CALIBRATION)
        self._forward = forward or compiled_forward(run, variables, precision)

    def logits(self, batch: np.ndarray) -> np.ndarray:
        """Model-ready [N, T, M, V, C] to the fused scores before softmax, [N, classes]."""
        batch = np.asarray(batch, np.float32)
        if batch.shape[1:] != self.run.input_shape:
            raise UserError(
                f"The batch has shape {batch.shape}, but the model takes [N, T, M, V, C] = "
                f"(N, {str(self.run.input_shape)[1:]}. `predict` takes clips of any length."
            )
        if not np.isfinite(batch).all():
            raise UserError(
                "The batch holds a value that is not finite. Make it with `preprocess`, which "
                "turns joints that were not seen into zeros."
            )
        return self._apply(batch).logits

    def preprocess(self, clips: Sequence[Clip | np.ndarray]) -> np.ndarray:
        """Whole clips to the [N, T, M, V, C] that `logits` and the exported models take."""
        conformed = [self._conform(clip) for clip in self._as_clips(clips)]
        return self.run.preprocessing.of_conformed(conformed)

    def predict(self, clips: Sequence[Clip | np.ndarray]) -> list[Prediction]:
        """Labels whole clips, or arrays [any T, any M, V, C]."""
        checked = self._checked(clips)
        batches = self._in_batches([poses for poses, _, usable in checked if usable])
        rows = (Outputs(*row) for outputs in batches for row in zip(*outputs, strict=True))
        predictions = [
            self._prediction(poses, next(rows) if usable else None, warning)
            for poses, warning, usable in checked
        ]
        if any(prediction.unfamiliar for prediction in predictions):
            warnings.warn(UNFAMILIAR, InputWarning, stacklevel=2)
        return predictions

    def embed(self, clips: Sequence[Clip | np.ndarray]) -> np.ndarray:
        """The features [N, D] that the model's classifiers see, of the clips that `predict` takes.

        A clip that `predict` warns of gets the same warning, and still has a row.
        """
        poses = [poses for poses, _, _ in self._checked(clips)]
        blank = np.zeros((1, *self.run.layout.shape), np.float32)  # Gives D when there is no clip.
        batches = self._in_batches(poses or [blank])
        return np.concatenate([outputs.embeddings for outputs in batches])[: len(poses)]

    def timeline(
        self,
        recording: Clip | np.ndarray,
        min_confidence: float = MIN_CONFIDENCE,
        *,
        fps: float | None = None,
        pairs: bool = False,
    ) -> list[Segment]:
        """The labelled stretches of a long recording, in its own frame numbers.

        With `pairs`, there are segments for every two people who come near each other.
        """
        (clip,) = self._as_clips([recording])
        clip = with_rate(clip, _checked_rate(fps))
        poses = (crowds.everyone if pairs else crowds.main_people)(self.run, clip)
        if not self._check(clip, poses)[1]:
            return []
        knows_rates = clip.fps and self.run.layout.fps
        if not knows_rates and (warning := input_warnings.pace_warning(self.run, poses)):
            warnings.warn(warning, InputWarning, stacklevel=2)
        find = self._find_pairs if pairs else self._find
        number, seconds = clip.frame_number, functools.partial(seconds_at, clip)
        return [
            dataclasses.replace(with_seconds(s, seconds), start=number(s.start), end=number(s.end))
            for s in find(poses, clip, min_confidence)
        ]

    def stream(self, fps: float | None = None, min_confidence: float = MIN_CONFIDENCE) -> Stream:
        """Labels frames as they come, at `fps` a second; by default at the training data's rate."""
        fps, run = _checked_rate(fps), self.run
        ratio = stride_between(fps, run.layout.fps)
        self.logits(np.zeros((1, *run.input_shape)))  # Compiles before the first frame comes.
        if run.config.model.per_frame:
            return Stream(run, FrameLabeller(run, self.logits, min_confidence, ratio), fps)
        one_by_one = functools.partial(self._probabilities, batch=1)
        return Stream(run, LiveClipLabeller(run, one_by_one, min_confidence, ratio), fps)

    def _prediction(
        self, poses: np.ndarray, outputs: Outputs | None, warning: str | None
    ) -> Prediction:
        """`outputs` are those of one clip. Without them, all classes are equally likely."""
        logits = outputs.logits if outputs else np.zeros(len(self.classes))
        probabilities = softmax(logits)
        label = self.classes[probabilities.argmax()] if outputs else None
        scores = dict(zip(self.classes, probabilities.tolist(), strict=True))
        if not (outputs and self._calibration):
            return Prediction(label, scores, warning)
        ratio = novelty(outputs.embeddings, self._calibration) / float(self._calibration["limit"])
        unfamiliar = ratio > 1 or input_warnings.is_frozen(self.run, poses)
        warning = warning or (UNFAMILIAR if unfamiliar else None)
        return Prediction(label, scores, warning, ratio, unfamiliar)

    def _find(self, poses: np.ndarray, clip: Clip, min_confidence: float) -> list[Segment]:
        ratio = stride_between(clip.fps, self.run.layout.fps)
        if self.run.config.model.per_frame:
            labeller = FrameLabeller(self.run, self.logits, min_confidence, ratio)
            labeller.feed(poses)
            return labeller.finish()
        steps = poses if ratio == 1 else at_stride(poses, ratio)
        found = find_segments(steps, self.run, self._probabilities, min_confidence)
        return in_frames(found, ratio, len(poses))

    def _find_pairs(self, poses: np.ndarray, clip: Clip, min_confidence: float) -> list[Segment]:
        partners = crowds.Partners(poses[..., : self.run.layout.coordinates])
        segments = [
            dataclasses.replace(segment, entities=crowds.names_of(clip, pair))
            for pair in partners.pairs()
            for segment in self._find(poses[:, list(pair)], clip, min_confidence)
            if partners.are_together(pair, segment.start, segment.end)
        ]
        return sorted(segments, key=lambda segment: segment.start)

    def _as_clips(self, clips: Sequence[Clip | np.ndarray]) -> list[Clip]:
        if isinstance(clips, Clip) or (isinstance(clips, np.ndarray) and clips.ndim != 5):
            raise UserError("The model takes a list of clips. For one, give [clip].")
        return [clip if isinstance(clip, Clip) else self._from_array(clip) for clip in clips]

    def _from_array(self, poses: np.ndarray) -> Clip:
        poses, layout = np.asarray(poses), self.run.layout
        joints, channels = poses.shape[-2:] if poses.ndim in (3, 4) else (0, 0)
        if joints != layout.shape[1] or channels < layout.coordinates:
            raise shape_error("The array", poses.shape, layout, scored=False)
        return clip_from_array(poses, "The array")

    def _conform(self, clip: Clip) -> np.ndarray:
        return conform(clip, self.run.layout).poses

    def _checked(
        self, clips: Sequence[Clip | np.ndarray]
    ) -> list[tuple[np.ndarray, str | None, bool]]:
        """Each clip's conformed poses, any warning, and whether to label it."""
        if self.run.config.model.per_frame:
            raise UserError(f"{self.run.folder} labels frames, not whole clips. Use `timeline`.")
        checked = []
        for clip in self._as_clips(clips):
            poses = self._conform(clip)
            checked.append((poses, *self._check(clip, poses, stacklevel=4)))
        return checked

    def _probabilities(self, clips: Sequence[np.ndarray], batch: int = _BATCH) -> np.ndarray:
        """The probabilities [N, classes] of conformed clips."""
        logits = [outputs.logits for outputs in self._in_batches(clips, batch)]
        return softmax(np.concatenate(logits or [np.empty((0, len(self.classes)))]))

    def _in_batches(self, clips: Sequence[np.ndarray], batch: int = _BATCH) -> Iterator[Outputs]:
        """Runs the model on conformed clips, so that only two batch sizes are ever compiled."""
        start = 0
        while start < len(clips):
            size = batch if len(clips) - start >= batch else 1
            yield self._apply(self.run.preprocessing.of_conformed(clips[start : start + size]))
            start += size

    def _apply(self, batch: np.ndarray) -> Outputs:
        outputs = self._forward(batch)
        if not np.isfinite(outputs.logits).all():
            raise UserError(
                f"{self.run.folder} gives scores that are not finite. Check the units of the "
                "poses, and that the run's training did not diverge."
            )
        return outputs

    def _check(self, clip: Clip, poses: np.ndarray, stacklevel: int = 3) -> tuple[str | None, bool]:
        """Issues and returns any warning about a clip, and says whether to label the clip."""
        warning, usable = input_warnings.size_warning(self.run, poses)
        if warning := warning or input_warnings.roles_warning(self.run, clip):
            warnings.warn(warning, InputWarning, stacklevel=stacklevel)
        return warning, usable


def _checked_rate(fps: float | None) -> float | None:
    return None if fps is None else parse_rate(str(fps), "fps")
