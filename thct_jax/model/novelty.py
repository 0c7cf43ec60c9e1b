"""How far a clip's embedding lies from those of the training clips."""

import numpy as np

# The variables of a calibrated run: its temperature, its limit of novelty and its known classes.
CALIBRATION = "calibration"


def describe_known(embeddings: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """What `novelty` needs to know of the training clips."""
    centres = np.array([embeddings[labels == label].mean(axis=0) for label in np.unique(labels)])
    return {"centres": centres, "spread": np.array(np.linalg.norm(embeddings.std(axis=0)) + 1e-6)}


def novelty(embedding: np.ndarray, known: dict[str, np.ndarray]) -> float:
    """The distance to the nearest class's centre, in a unit that two like models share."""
    return float(np.linalg.norm(embedding - known["centres"], axis=1).min() / known["spread"])
