"""How far a clip's embedding lies from those of the training clips."""

import numpy as np

# The variables of a calibrated run: its temperature, its limit of novelty and its known classes.
CALIBRATION = "calibration"


def describe_known(embeddings: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """What `novelty` needs to know of the training clips."""
    mean = embeddings.mean(axis=0)
    centres = np.array([embeddings[labels == label].mean(axis=0) for label in np.unique(labels)])
    return {"mean": mean, "centres": _unit(centres - mean)}


def novelty(embeddings: np.ndarray, known: dict[str, np.ndarray]) -> np.ndarray:
    """[..., D] to [...]: the cosine distance to the nearest class's centre."""
    return 1 - (_unit(embeddings - known["mean"]) @ known["centres"].T).max(axis=-1)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-12)
