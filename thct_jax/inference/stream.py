"""Labelling a live camera, one frame at a time."""

import dataclasses

import numpy as np

from thct_jax.clip import MAX_BODIES, Clip, clean_bodies, subtract_origin, zero_unseen
from thct_jax.data.matching import conform, shape_error
from thct_jax.errors import UserError
from thct_jax.inference.input_warnings import size_warning
from thct_jax.inference.prediction import Prediction
from thct_jax.runs.run import Run
from thct_jax.timeline.labellers import FrameLabeller, LiveClipLabeller
from thct_jax.timeline.segment import Segment, with_seconds
from thct_jax.tracking.live import LiveSlots

_SOURCE = "The frame"
_FRAMES_BETWEEN_CHECKS = 16


class Stream:
    """Made by `Predictor.stream`."""

    def __init__(self, run: Run, labeller: FrameLabeller | LiveClipLabeller, fps: float | None):
        self._run, self._labeller, self._fps = run, labeller, fps
        self._slots = LiveSlots(run.layout.shape[0], run.layout.has_score)
        self._frames, self._usable = 0, True
        self._warning: str | None = None
        self._origin: np.ndarray | None = None
        self._has_seen_somebody = False
        self._segments: list[Segment] | None = None

    @property
    def delay(self) -> float:
        """By how many frames `push` answers late."""
        return self._labeller.delay

    def push(self, bodies: np.ndarray) -> Prediction:
        """Takes the next frame's [any people, V, C]. The label is None while nothing happens."""
        if self._segments is not None:
            raise UserError("The stream is closed. Open another with `stream()`.")
        bodies, (slots, *_) = self._conform(np.asarray(bodies)), self._run.layout.shape
        # Where entities have roles, such as a left and a right hand, only their order tells which.
        has_roles = not self._run.config.augment.shuffle_entities and len(bodies) == slots > 1
        frame = (bodies if has_roles else self._slots.place(bodies))[None]
        if self._frames % _FRAMES_BETWEEN_CHECKS == 0 and frame.any():
            self._warning, self._usable = size_warning(self._run, frame)
        self._frames += 1
        self._labeller.feed(frame * self._usable)

        classes, label = self._run.classes, self._labeller.label
        probabilities = self._labeller.probabilities
        if probabilities is None:
            probabilities = np.full(len(classes), 1 / len(classes))
        scores = dict(zip(classes, probabilities.tolist(), strict=True))
        return Prediction(None if label is None else classes[label], scores, self._warning)

    def close(self) -> list[Segment]:
        """All the segments, as `timeline` gives them for the same frames."""
        if self._segments is None:
            self._segments = [with_seconds(s, self._seconds_at) for s in self._labeller.finish()]
        return self._segments

    def _seconds_at(self, frame: int) -> float | None:
        return round(frame / self._fps, 3) if self._fps else None

    def _conform(self, bodies: np.ndarray) -> np.ndarray:
        layout = self._run.layout
        _, joints, channels = layout.shape
        if not bodies.size:
            return np.zeros((0, joints, channels), np.float32)
        bodies = bodies[None] if bodies.ndim == 2 else bodies
        if bodies.ndim != 3 or bodies.dtype.kind not in "fiu" or len(bodies) > MAX_BODIES:
            raise UserError(
                f"{_SOURCE} is {bodies.dtype} of shape {bodies.shape}. Give numbers of shape "
                f"[up to {MAX_BODIES} people, {joints}, {channels}]."
            )
        if bodies.shape[1] != joints or bodies.shape[2] - layout.coordinates not in (0, 1):
            raise shape_error(_SOURCE, bodies.shape, layout, scored=False)
        has_score = bodies.shape[2] > layout.coordinates
        clip = Clip(self._near_the_origin(bodies, has_score)[None], _SOURCE, has_score)
        if has_score == layout.has_score:
            return clip.poses[0]
        everyone = dataclasses.replace(layout, skeletons=layout.skeletons[:1] * len(bodies))
        return conform(clip, everyone).poses[0]

    def _near_the_origin(self, bodies: np.ndarray, has_score: bool) -> np.ndarray:
        """Converts to float32, and subtracts the origin that was chosen for the first bodies."""
        if self._has_seen_somebody:
            return subtract_origin(bodies, zero_unseen(bodies, has_score), self._origin)
        cleaned, self._origin = clean_bodies(bodies, has_score)
        self._has_seen_somebody = bool(cleaned.any())
        return cleaned
