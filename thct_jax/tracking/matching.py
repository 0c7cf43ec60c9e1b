"""How likely it is that two bodies are one person."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thct_jax.tracking.bodies import Bodies, lengths

MAX_GAP = 30  # A missed person is expected back for this many frames.

# Distances are in body sizes.
_JITTER = 0.08  # How far from the expected place a body usually is.
_DRIFT = 0.02  # How much each missed frame adds to that distance.
_COASTING = 6.0  # A missed person moves on by at most this many frames' worth.
_POSE_JITTER = 0.06  # How much a pose usually changes.
DUPLICATE = 0.12  # Two bodies of one frame that are nearer than this are one person.
_SMALLEST = 0.1  # This share of the larger body's size is added to the smaller's, which may be 0.

_PERFECT = 12.0  # The affinity of a perfect match.
# Each kind of mismatch lowers the affinity, with these weights.
_PLACE = 2.0
_POSE = 1.5
_SIZE = 3.0
_CONFIDENCE = 1.5
_STALENESS = 1.5

# A body that fits in nothing but its position gets a small affinity, within these limits.
_FALLBACK_AFFINITY = 0.01
_FALLBACK_DISTANCE = 0.35
_FALLBACK_SPREAD = _JITTER + 2.5 * _DRIFT  # This allows two missed frames.
_FALLBACK_STRENGTH = 0.15  # The least share of the expected size times confidence.


class Comparison(NamedTuple):
    shifts: np.ndarray  # [..., C]: the mean step from the first body's joints to the second's.
    residuals: np.ndarray  # [..., C, V]: what remains of each joint's step after that shift.
    pose_errors: np.ndarray  # [...]: the mean length of the residuals.


def compare(
    points: np.ndarray, weights: np.ndarray, other_points: np.ndarray, other_weights: np.ndarray
) -> Comparison:
    """Compares bodies over the joints that both have. The leading axes broadcast."""
    shares = weights * other_weights
    shares /= np.add.reduce(shares, -1, keepdims=True)
    steps = other_points - points
    shifts = steps @ shares[..., None]
    steps -= shifts
    pose_errors = np.vecdot(shares, np.sqrt(np.add.reduce(steps * steps, -2)))
    return Comparison(shifts[..., 0], steps, pose_errors)


def compare_rows(bodies: Bodies, first: np.ndarray | int, second: np.ndarray | int) -> Comparison:
    points, weights = bodies.points, bodies.weights
    return compare(points[first], weights[first], points[second], weights[second])


class Expectation(NamedTuple):
    """What is expected of somebody's next body."""

    shift: Sequence[float]
    spread: float  # How far off that shift may well be, in body sizes.
    size: float
    confidence: float
    best_affinity: float  # That of a body that is exactly as expected.


def expect(
    velocity: Sequence[float], size: float, confidence: float, gap: int, penalty: float = 0
) -> Expectation:
    """The motion model's prediction for somebody who was last seen `gap` frames ago."""
    if gap == 1:
        return Expectation(velocity, _JITTER, size, confidence, _PERFECT - penalty)
    coasting = gap / (1 + (gap - 1) / _COASTING)
    shift = [coasting * speed for speed in velocity]
    affinity = _PERFECT - penalty - _STALENESS * math.log(gap)
    return Expectation(shift, _JITTER + _DRIFT * (gap - 1), size, confidence, affinity)


def match_affinity(
    expected: Expectation, shift: Sequence[float], pose_error: float, size: float, confidence: float
) -> float:
    """The evidence that a body is the expected one, or 0 if there is more against it.

    It is shaped like a log-likelihood ratio with heavy tails. It falls steeply at first, so one
    good match outweighs two bad ones, and slowly later, so a sudden move is still followed.
    It works on plain floats, because NumPy is slower on the few pairs of one frame.
    """
    expected_shift, spread, known_size, known_confidence, affinity = expected
    smaller, larger = (size, known_size) if size < known_size else (known_size, size)
    error = math.dist(shift, expected_shift) / (spread * larger)
    affinity -= _PLACE * math.log1p(error * error)
    if affinity <= 0:
        return 0.0
    # The unit is the smaller body's size, so that a tiny body fits a large one badly, while a
    # partly hidden one fits it well.
    pose_error /= _POSE_JITTER * (smaller + _SMALLEST * larger)
    affinity -= _POSE * math.log1p(pose_error * pose_error)
    affinity -= _SIZE * (1 - smaller / larger)
    affinity -= _CONFIDENCE * abs(math.log(confidence / known_confidence))
    if affinity > 0:
        return affinity
    # Estimators garble a pose at times. A body that is right where somebody has just gone missing
    # is still theirs, if no other track matches it better and its strength is similar.
    strength = size * confidence / (known_size * known_confidence)
    is_near = spread <= _FALLBACK_SPREAD and error * spread < _FALLBACK_DISTANCE
    is_similar = _FALLBACK_STRENGTH < strength < 1 / _FALLBACK_STRENGTH
    return _FALLBACK_AFFINITY if is_near and is_similar else 0.0


def distances(bodies: Bodies, first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
    """How far apart pairs of bodies are, in place and in pose together, in body sizes."""
    shifts, _, pose_errors = compare_rows(bodies, first, second)
    sizes = bodies.sizes[first], bodies.sizes[second]
    smaller, larger = np.minimum(*sizes), np.maximum(*sizes)
    return np.hypot(lengths(shifts) / larger, pose_errors / (smaller + _SMALLEST * larger))
