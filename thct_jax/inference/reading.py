"""Reading raw files and videos for a trained run."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.matching import conform, with_skeleton
from thct_jax.errors import UserError
from thct_jax.formats.detections import NobodyError
from thct_jax.formats.labels.spelling import as_unicode
from thct_jax.formats.reading import read_clip
from thct_jax.formats.videos import clip_of
from thct_jax.inference.prediction import InputWarning
from thct_jax.progress import say
from thct_jax.skeletons import EstimatorFile, Layout, Skeleton
from thct_jax.tracking.people import AtLeast
from thct_jax.video.decoding import is_video
from thct_jax.video.estimator import BODY_SHAPE, SKELETON, PoseEstimator
from thct_jax.video.poses import VideoPoses, video_poses


class RunReader:
    """Videos go through the estimator that the run's data came from, unless `model` is given."""

    def __init__(self, layout: Layout, skeleton: Skeleton | None = None, model: Path | None = None):
        self._layout, self._skeleton = layout, skeleton
        self._estimator = PoseEstimator(model or layout.estimator)

    def read(self, file: str, everyone: bool = False) -> Clip:
        """Keeps as many people as the model takes, or `everyone`. The clip may be empty."""
        layout = self._layout
        entities = AtLeast(layout.shape[0]) if everyone else layout.shape[0]
        try:
            if is_video(Path(file)) and Path(file).is_file():
                return clip_of(self.video_poses(file), file, entities)
            clip = read_clip(file, entities)
        except NobodyError:
            return Clip(np.zeros((1, *layout.shape), np.float32), file, layout.has_score)
        self._compare_estimators(file, clip.estimator)
        return with_skeleton(clip, self._skeleton) if self._skeleton else clip

    def video_poses(self, file: str) -> VideoPoses:
        """Refuses before the slow work if the run could not use them."""
        layout = self._layout
        try:
            conform(Clip(np.ones((1, 1, *BODY_SHAPE), np.float32), file, True, SKELETON), layout)
        except UserError:
            raise UserError(
                f"{file}: a video gives the 2D joints of {SKELETON.name}, but the run takes the "
                f"{layout.coordinates}D joints of {layout.skeletons[0].name}. Give it poses like "
                "those that it was trained on, or train a run on videos."
            ) from None
        self._compare_estimators(file, self._estimator.file)
        return video_poses(Path(file), self._estimator)

    def _compare_estimators(self, file: str, used: EstimatorFile | None) -> None:
        if used and (own := self._layout.estimator) and used != own:
            advice = f"the run was trained on poses from {own}, so it may be less accurate"
            say(as_unicode(f"{file}: its poses come from {used}, but {advice}."))


@contextlib.contextmanager
def warnings_named(file: str) -> Iterator[list[InputWarning]]:
    """Prints each InputWarning with the file's name. Other warnings are shown as they are."""
    input_warnings: list[InputWarning] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        yield input_warnings
    for warning in caught:
        if isinstance(warning.message, InputWarning):
            input_warnings.append(warning.message)
            say(as_unicode(f"{file}: {warning.message}"))
        else:
            warnings.showwarning(
                warning.message, warning.category, warning.filename, warning.lineno
            )
