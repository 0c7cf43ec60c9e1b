"""RTMO, run by rtmlib: from one image to the bodies in it."""

import contextlib
import functools
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.clip import MAX_BODIES, zero_unseen
from thct_jax.errors import SetupError, UserError
from thct_jax.skeletons import COCO_17, EstimatorFile
from thct_jax.video import weights
from thct_jax.video.cache import sha256_of
from thct_jax.video.extra import require

SKELETON = COCO_17
BODY_SHAPE = (len(SKELETON.parents), 3)
_MIN_SCORE = 0.7  # A person's box needs this score, as in rtmlib.
# rtmlib's 0.45 would drop one of two people who hug. The tracker drops duplicates by pose.
_MAX_OVERLAP = 0.8


class PoseEstimator:
    """Finds the people in an image. The weights are loaded, or downloaded, on the first call."""

    def __init__(self, model: str | os.PathLike[str] | EstimatorFile | None = None):
        """`model` is an ONNX file of RTMO, or a run's `layout.estimator`; by default RTMO-s."""
        if model is None:
            model = EstimatorFile(weights.SHA256)
        elif not isinstance(model, EstimatorFile):
            if not Path(model).is_file():
                raise UserError(f"{model}: there is no such file. Give --model RTMO's ONNX file.")
            if Path(model).suffix.lower() == ".zip":
                raise UserError(f"{model} is an archive. Unzip it, and give its end2end.onnx.")
            model = EstimatorFile(sha256_of(Path(model)), str(Path(model).absolute()))
        self.file = model

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """From BGR [height, width, 3], as OpenCV gives it, to [people, 17, 3]: x, y, confidence."""
        image = np.asarray(image)
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
            raise UserError(
                f"The image is {image.dtype} of shape {image.shape}. "
                "Give uint8 of shape [height, width, 3], with the colours in the order BGR."
            )
        padded, scale = self._rtmo.preprocess(image)
        boxes, keypoints = self._rtmo.inference(padded)
        if not (boxes[..., 4] > _MIN_SCORE).any():  # rtmlib would give one body of zeros.
            return np.zeros((0, *BODY_SHAPE), np.float32)
        points, scores = self._rtmo.postprocess((boxes, keypoints), scale, _MAX_OVERLAP, _MIN_SCORE)
        bodies = np.dstack([points, scores])[:MAX_BODIES]
        bodies[~np.isfinite(bodies).all(axis=2)] = 0
        return zero_unseen(bodies, has_score=True)

    @functools.cached_property
    def _rtmo(self) -> Any:
        rtmlib, onnxruntime = require("rtmlib"), require("onnxruntime")
        path = self._find_weights()
        has_gpu = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # rtmlib prints among our results.
                rtmo = rtmlib.RTMO(str(path), device="cuda" if has_gpu else "cpu")
            size = rtmo.session.get_inputs()[0].shape[2:]
            if all(isinstance(side, int) for side in size):
                rtmo.model_input_size = tuple(size)
            outputs = rtmo.inference(np.zeros((*rtmo.model_input_size, 3), np.uint8))
            if [output.shape[2:] for output in outputs] != [(5,), BODY_SHAPE]:
                raise ValueError(f"its outputs have the shapes {[out.shape for out in outputs]}")
        except Exception as error:  # onnxruntime's errors share no other base class.
            raise SetupError(
                f"{path} cannot be run as RTMO ({' '.join(str(error).split())[:300]}). Give "
                "--model an ONNX file that gives boxes [1, D, 5] and keypoints [1, D, 17, 3]."
            ) from None
        return rtmo

    def _find_weights(self) -> Path:
        path = Path(self.file.path)
        if path.is_file() and sha256_of(path) == self.file.sha256:
            return path
        if self.file.sha256 == weights.SHA256:
            return weights.default_weights()
        raise SetupError(
            f"The run was trained on poses from the estimator {self.file}, but that file "
            f"{'has changed' if path.is_file() else 'is not there now'}. "
            "Give a copy of it with --model=FILE."
        )
