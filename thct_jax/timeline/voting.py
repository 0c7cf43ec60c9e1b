"""Labelled segments of a long recording, from a model that knows only single clips.

Such a model has no class for "nothing happens". So the recording is first cut where nobody moves,
then windows of a usual clip's length slide over each stretch and vote on its frames.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from thct_jax.data.measures import movement, occupied_frames
from thct_jax.runs.run import Run
from thct_jax.timeline.segment import Segment

_STILL = 0.4  # Of the movement in the calmest training clips.
_LEAST_MOVEMENT = 0.005  # In body sizes.
VOTES = 4  # Windows that cover a frame.
_CHUNK_FRAMES = 2048
_CHUNK_WINDOWS = 64

Span = tuple[int, int]
Classify = Callable[[Sequence[np.ndarray]], np.ndarray]  # N clips to probabilities [N, classes].


def find_segments(
    poses: np.ndarray,
    run: Run,
    classify: Classify,
    min_confidence: float,
) -> list[Segment]:
    stretches = _stretches(_moving_frames(poses, run), longest_pause(run))
    return label_stretches(stretches, poses, run, classify, min_confidence)


def label_stretches(
    stretches: Iterable[Span],
    poses: np.ndarray,
    run: Run,
    classify: Classify,
    min_confidence: float,
) -> list[Segment]:
    length, lag = run.typical.frames, run.typical.lag
    windows = (window for stretch in stretches for window in _windows(stretch, length))
    segments: list[Segment] = []
    for (start, end), probabilities in _vote(_classified(windows, poses, classify)):
        best = probabilities.argmax()
        new = Segment(start, end, run.classes[best], float(probabilities[best]))
        if new.confidence < min_confidence:
            continue
        append_joined(segments, new)
    # Beside another label, a segment must last longer than the part that one window alone decides.
    shared = {segment.start for segment in segments} & {segment.end for segment in segments}
    return [
        segment
        for segment in segments
        if segment.end - segment.start
        > (length // VOTES if {segment.start, segment.end} & shared else lag)
    ]


def append_joined(segments: list[Segment], new: Segment) -> None:
    """Adds `new`, or lengthens the last segment if `new` carries it on."""
    if segments and (segments[-1].end, segments[-1].label) == (new.start, new.label):
        old = segments.pop()
        share = (new.end - new.start) / (new.end - old.start)
        confidence = share * new.confidence + (1 - share) * old.confidence
        new = Segment(old.start, new.end, new.label, confidence)
    segments.append(new)


def longest_pause(run: Run) -> int:
    """In frames. A longer one ends a stretch of movement."""
    return 2 * run.typical.lag


def stillness_threshold(run: Run) -> float:
    return max(_STILL * run.typical.least_movement, _LEAST_MOVEMENT)


def is_moving(poses: np.ndarray, run: Run) -> np.ndarray:
    """[T]: the stillness rule. Each frame is compared with those a lag before and after it."""
    frames, moving = occupied_frames(poses), np.zeros(len(poses), bool)
    points = poses[frames, ..., : run.layout.coordinates]
    moving[frames] = movement(points, run.typical.lag) > stillness_threshold(run)
    return moving


def _moving_frames(poses: np.ndarray, run: Run) -> Iterator[int]:
    lag = run.typical.lag
    for first in range(0, len(poses), _CHUNK_FRAMES):
        start, end = max(first - lag, 0), first + _CHUNK_FRAMES
        frames = start + np.flatnonzero(is_moving(poses[start : end + lag], run))
        yield from frames[(frames >= first) & (frames < end)].tolist()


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
    for first in itertools.chain(range(start, last, max(length // VOTES, 1)), [last]):
        yield first, first + length


def _classified(
    windows: Iterator[Span],
    poses: np.ndarray,
    classify: Classify,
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
