"""Long recordings joined from labelled clips, and how well a timeline finds the clips again."""

from collections.abc import Sequence

import numpy as np

from thct_jax.data.joints import body_sizes
from thct_jax.timeline.segment import Segment

_JITTER = 0.005  # Of a motionless body's joints, in body sizes.


def join_clips(
    clips: Sequence[np.ndarray], labels: Sequence[str]
) -> tuple[np.ndarray, list[Segment]]:
    """In random order, each followed by 15 to 60 frames that are empty or hold its last pose."""
    rng, parts, truth, frame = np.random.default_rng(0), [], [], 0
    for place, index in enumerate(rng.permutation(len(clips))):
        clip = clips[index]
        jitter = _JITTER * body_sizes(clip[None])
        gap = rng.normal(clip[-1], jitter, (rng.integers(15, 61), *clip.shape[1:]))
        parts += [clip, gap * (place % 2)]
        truth.append(Segment(frame, frame + len(clip), labels[index], 1.0))
        frame += len(clip) + len(gap)
    return np.concatenate(parts).astype(np.float32), truth


def score_timeline(found: list[Segment], truth: list[Segment], frames: int) -> tuple[float, float]:
    """The share of clips that a segment of their label overlaps with an IoU of half or more, and
    the share of the gaps' frames that have a label."""

    def matches(a: Segment, b: Segment) -> bool:
        shared = min(a.end, b.end) - max(a.start, b.start)
        return a.label == b.label and 2 * shared >= max(a.end, b.end) - min(a.start, b.start)

    def covered(segments: list[Segment]) -> np.ndarray:
        mask = np.zeros(frames, bool)
        for segment in segments:
            mask[segment.start : segment.end] = True
        return mask

    recall = np.mean([any(matches(clip, segment) for segment in found) for clip in truth])
    return float(recall), float(covered(found)[~covered(truth)].mean())
