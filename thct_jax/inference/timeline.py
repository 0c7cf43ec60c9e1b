"""Labelled segments of a long recording, from a model that knows only single clips.

Such a model has no class for "nothing happens". So the recording is first cut where nobody moves,
then windows of a usual clip's length slide over each stretch and vote on its frames.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from thct_jax.data.measures import movement, occupied_frames
from thct_jax.runs.run import Run

MIN_CONFIDENCE = 0.5
_STILL = 0.4  # Of the movement in the calmest training clips.
_LEAST_MOVEMENT = 0.005  # In body sizes.
_VOTES = 4  # Windows that cover a frame.
_CHUNK_FRAMES = 2048
_CHUNK_WINDOWS = 64

Span = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Segment:
    start: int
    end: int  # One past the last frame.
    label: str
    confidence: float  # The label's mean probability.


def find_segments(
    poses: np.ndarray,
    run: Run,
    classify: Callable[[Sequence[np.ndarray]], np.ndarray],
    min_confidence: float,
) -> list[Segment]:
    """`classify` turns N clips into probabilities [N, classes]."""
    length, lag = run.typical.frames, run.typical.lag
    stretches = _stretches(_moving_frames(poses, run), longest_pause=2 * lag)
    windows = (window for stretch in stretches for window in _windows(stretch, length))
    segments: list[Segment] = []
    for (start, end), probabilities in _vote(_classified(windows, poses, classify)):
        best = probabilities.argmax()
        new = Segment(start, end, run.classes[best], float(probabilities[best]))
        if new.confidence < min_confidence:
            continue
        if segments and (segments[-1].end, segments[-1].label) == (new.start, new.label):
            old = segments.pop()
            share = (end - start) / (end - old.start)
            confidence = share * new.confidence + (1 - share) * old.confidence
            new = Segment(old.start, end, new.label, confidence)
        segments.append(new)
    return [segment for segment in segments if segment.end - segment.start > lag]


def _moving_frames(poses: np.ndarray, run: Run) -> Iterator[int]:
    lag, threshold = run.typical.lag, max(_STILL * run.typical.least_movement, _LEAST_MOVEMENT)
    for first in range(0, len(poses), _CHUNK_FRAMES):
        start, end = max(first - lag, 0), first + _CHUNK_FRAMES
        frames = start + occupied_frames(poses[start : end + lag])
        moving = movement(poses[frames, ..., : run.layout.coordinates], lag) > threshold
        yield from frames[moving & (frames >= first) & (frames < end)].tolist()


def _stretches(frames: Iterator[int], longest_pause: int) -> Iterator[Span]:
    start = last = next(frames, -1)
    for frame in frames:
        if frame - last - 1 > longest_pause:
            yield start, last + 1
            start = frame
        last = frame
    if start >= 0:
        yield start, last + 1


def _windows(stretch: Span, length: int) -> Iterator[Span]:
    """A stretch that could be one clip stays whole."""
    start, end = stretch
    if end - start <= 1.5 * length:
        yield stretch
        return
    last = end - length
    for first in itertools.chain(range(start, last, max(length // _VOTES, 1)), [last]):
        yield first, first + length


def _classified(
    windows: Iterator[Span],
    poses: np.ndarray,
    classify: Callable[[Sequence[np.ndarray]], np.ndarray],
) -> Iterator[tuple[Span, np.ndarray]]:
    while chunk := list(itertools.islice(windows, _CHUNK_WINDOWS)):
        yield from zip(chunk, classify([poses[start:end] for start, end in chunk]), strict=True)


def _vote(windows: Iterable[tuple[Span, np.ndarray]]) -> Iterator[tuple[Span, np.ndarray]]:
    """Cuts overlapping windows, in order, into pieces with the mean of those that cover each."""
    covering: list[tuple[int, np.ndarray]] = []  # End and probabilities; the earliest end first.
    done = 0
    for (start, end), probabilities in itertools.chain(windows, [((2**62, 0), np.empty(0))]):
        while covering and done < start:
            until = min(covering[0][0], start)
            yield (done, until), np.mean([votes for _, votes in covering], axis=0)
            done, covering = until, [window for window in covering if window[0] > until]
        done = start
        covering.append((end, probabilities))
