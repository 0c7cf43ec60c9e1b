"""The baseline for long recordings: a random forest on windowed features, as SimBA trains them."""

import itertools

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.ensemble import RandomForestClassifier

from thct_jax.data.dataset import Dataset
from thct_jax.data.segments import label_frames, segments_of
from thct_jax.timeline.metrics import Timeline

_WINDOWS = (0.2, 0.5, 1.0)  # Seconds.
_SMOOTHING = 0.5  # Seconds over which probabilities are averaged.
_SHORTEST_BOUT = 0.2
_DISTANCES = 100


def windowed_features(poses: np.ndarray, fps: float) -> np.ndarray:
    """[T, F]: distances, places and movements, with their rolling means and deviations."""
    points = poses.reshape(len(poses), -1, poses.shape[-1])
    pairs = np.array(list(itertools.combinations(range(points.shape[1]), 2)))
    first, second = pairs[np.linspace(0, len(pairs) - 1, _DISTANCES).astype(int)].T
    steps = np.diff(points, axis=0, prepend=points[:1])
    base = np.hstack(
        [
            np.linalg.norm(points[:, first] - points[:, second], axis=-1),
            (points - points.mean(axis=1, keepdims=True)).reshape(len(poses), -1),
            np.linalg.norm(steps, axis=-1),
            steps.mean(axis=1),
        ]
    ).astype(float)
    features = [base]
    for seconds in _WINDOWS:
        mean, square = (uniform_filter1d(x, round(seconds * fps), axis=0) for x in (base, base**2))
        features += [mean, np.sqrt(np.maximum(square - mean**2, 0))]
    return np.hstack(features).astype(np.float32)


def forest_timelines(dataset: Dataset) -> list[Timeline]:
    """Of the test recordings."""
    fps = dataset.layout.fps or 30
    train = dataset.splits["train"]
    features = [windowed_features(poses, fps) for poses in train.poses()]
    labels = list(map(label_frames, train.segments, train.lengths))
    forest = RandomForestClassifier(100, class_weight="balanced", n_jobs=-1, random_state=0)
    forest.fit(np.concatenate(features), np.concatenate(labels))

    timelines, test = [], dataset.splits["test"]
    for poses, true in zip(test.poses(), test.segments, strict=True):
        probabilities = forest.predict_proba(windowed_features(poses, fps))
        smooth = uniform_filter1d(probabilities, round(_SMOOTHING * fps), axis=0)
        found = segments_of(forest.classes_[smooth.argmax(axis=1)])
        timelines.append(
            (len(poses), true, found[found[:, 1] - found[:, 0] >= _SHORTEST_BOUT * fps])
        )
    return timelines
