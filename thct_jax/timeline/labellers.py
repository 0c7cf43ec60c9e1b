"""A recording's frames to its segments, for each kind of run, in parts of any length."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from thct_jax.data.steps import CHUNK_FRAMES, Sampler
from thct_jax.model.receptive_field import FUTURE
from thct_jax.runs.run import Run
from thct_jax.timeline import voting
from thct_jax.timeline.decoding import Decoder
from thct_jax.timeline.scoring import Scorer
from thct_jax.timeline.segment import Segment, in_frames

_DECISION_LAG = 2  # Steps that a live label waits, so that a false start can still be taken back.
_LONGEST_STRETCH = 4096  # Steps. Movement without a pause is labelled in parts of this length.


class FrameLabeller:
    """For a run that was trained on recordings."""

    def __init__(
        self,
        run: Run,
        logits: Callable[[np.ndarray], np.ndarray],
        min_confidence: float,
        rate_ratio: float = 1,
    ):
        """`rate_ratio` is the recording's frame rate over that of the run's data."""
        self._min_confidence = min_confidence
        self._scorer = _FrameScorer(run, logits, rate_ratio)
        self._decoder = Decoder(run.classes, run.config.timeline.switch_cost)
        self.delay = (FUTURE + _DECISION_LAG + 1) * self._scorer.stride  # In frames.
        self.probabilities: np.ndarray | None = None  # Of the latest step.

    @property
    def label(self) -> int | None:
        return self._decoder.recent_label(_DECISION_LAG, self._min_confidence) or None

    def feed(self, poses: np.ndarray) -> None:
        self._decode(self._scorer.feed(poses))

    def finish(self) -> list[Segment]:
        self._decode(self._scorer.finish())
        return self._scorer.in_frames(self._decoder.segments(self._min_confidence))

    def _decode(self, parts: Iterable[np.ndarray]) -> None:
        for logs in parts:
            self._decoder.feed(logs)
            self.probabilities = np.exp(logs[-1])


def label_by_each_stream(
    run: Run,
    logits: Callable[[np.ndarray], np.ndarray],
    poses: np.ndarray,
    min_confidence: float,
    rate_ratio: float = 1,
) -> list[list[Segment]]:
    """What a `FrameLabeller` finds with each stream, from logits [N, steps, streams, classes]."""
    scorer = _FrameScorer(run, logits, rate_ratio)
    timelines = []
    for logs in np.concatenate([*scorer.feed(poses), *scorer.finish()]).swapaxes(0, 1):
        decoder = Decoder(run.classes, run.config.timeline.switch_cost)
        decoder.feed(logs)
        timelines.append(scorer.in_frames(decoder.segments(min_confidence)))
    return timelines


class _FrameScorer:
    """Frames to the log probabilities [S, ..., classes] of the steps that they complete."""

    def __init__(self, run: Run, logits: Callable[[np.ndarray], np.ndarray], rate_ratio: float):
        from scipy.special import log_softmax  # Slow, and labelling clips does without it.

        self.stride, self._frames = run.config.timeline.stride * rate_ratio, 0
        self._sampler, self._scorer = Sampler(self.stride), Scorer(logits, run.config.data.frames)
        self._background_cost, self._log_softmax = run.config.timeline.background_cost, log_softmax

    def feed(self, poses: np.ndarray) -> Iterator[np.ndarray]:
        self._frames += len(poses)
        for start in range(0, len(poses), CHUNK_FRAMES):
            steps = self._sampler.feed(poses[start : start + CHUNK_FRAMES])
            yield from self._normalised(self._scorer.feed(steps))

    def finish(self) -> Iterator[np.ndarray]:
        return self._normalised(self._scorer.finish())

    def in_frames(self, segments: list[Segment]) -> list[Segment]:
        return in_frames(segments, self.stride, self._frames)

    def _normalised(self, logits: np.ndarray) -> Iterator[np.ndarray]:
        if len(logits):
            logits[..., 0] -= self._background_cost
            yield self._log_softmax(logits, axis=-1)


class LiveClipLabeller:
    """For a run that was trained on clips: `voting.find_segments`, a stretch at a time."""

    def __init__(self, run: Run, classify: voting.Classify, min_confidence: float, stride: float):
        self._run, self._classify, self._min_confidence = run, classify, min_confidence
        self._stride, self._sampler = stride, Sampler(stride, patience=0)
        self._kept: list[np.ndarray] = []  # The latest steps.
        self._frames = self._steps = 0
        self._stretch: voting.Span | None = None
        self._votes: collections.deque[np.ndarray] = collections.deque(maxlen=voting.VOTES)
        self._segments: list[Segment] = []
        self.delay = (run.typical.lag + voting.longest_pause(run) + 1) * stride  # In frames.

    @property
    def probabilities(self) -> np.ndarray | None:
        return np.mean(self._votes, axis=0) if self._votes else None

    @property
    def label(self) -> int | None:
        mean = self.probabilities
        return None if mean is None or mean.max() < self._min_confidence else int(mean.argmax())

    def feed(self, poses: np.ndarray) -> None:
        self._frames += len(poses)
        lag = self._run.typical.lag
        for step in self._sampler.feed(poses):
            self._kept.append(step)
            self._steps += 1
            if self._steps > lag:
                self._extend_stretch(self._steps - 1 - lag)
                self._vote()
            if self._stretch is None:
                del self._kept[: -2 * lag - 1]

    def finish(self) -> list[Segment]:
        for step in range(max(self._steps - self._run.typical.lag, 0), self._steps):
            self._extend_stretch(step)
        self._end_stretch()
        return in_frames(self._segments, self._stride, self._frames)

    def _since(self, step: int) -> np.ndarray:
        return np.array(self._kept[step - self._steps :])

    def _extend_stretch(self, step: int) -> None:
        first = max(step - self._run.typical.lag, 0)
        if voting.is_moving(self._since(first), self._run)[step - first]:
            self._stretch = self._stretch[0] if self._stretch else step, step + 1
        if self._stretch:
            start, end = self._stretch
            if step - end >= voting.longest_pause(self._run) or end - start >= _LONGEST_STRETCH:
                self._end_stretch()

    def _vote(self) -> None:
        """The latest window votes, once it holds half a usual clip."""
        length = self._run.typical.frames
        held = self._steps - self._stretch[0] if self._stretch else 0
        if 2 * held >= length and held % max(length // voting.VOTES, 1) == 0:
            self._votes.extend(self._classify([self._since(self._steps - min(held, length))]))

    def _end_stretch(self) -> None:
        if self._stretch:
            (start, end), self._stretch = self._stretch, None
            whole, poses = [(0, end - start)], self._since(start)
            for found in voting.label_stretches(
                whole, poses, self._run, self._classify, self._min_confidence
            ):
                moved = dataclasses.replace(found, start=found.start + start, end=found.end + start)
                voting.append_joined(self._segments, moved)
            self._votes.clear()
