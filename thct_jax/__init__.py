"""Skeleton-based interaction recognition with THCT-Net.

Axis letters, everywhere: N clips, T frames, M entities, V joints, C channels.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thct_jax.classifier import THCTClassifier
    from thct_jax.errors import UserError
    from thct_jax.formats.reading import read_clip
    from thct_jax.inference.predictor import load
    from thct_jax.model.network import THCTNet
    from thct_jax.video.estimator import PoseEstimator

__all__ = ["PoseEstimator", "THCTClassifier", "THCTNet", "UserError", "load", "read_clip"]

_HOMES = {
    "PoseEstimator": "video.estimator",
    "THCTClassifier": "classifier",
    "THCTNet": "model.network",
    "UserError": "errors",
    "load": "inference.predictor",
    "read_clip": "formats.reading",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading a file does not wait for JAX.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
