"""A user's own labelled recordings."""

import contextlib
import dataclasses
import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.matching import conform
from thct_jax.data.protocols import Protocol
from thct_jax.data.survey import LayoutOptions, Survey
from thct_jax.data.writing import RecordWriter
from thct_jax.errors import UserError
from thct_jax.formats.labels.example import Example
from thct_jax.formats.labels.reading import read_cuts
from thct_jax.formats.labels.sources import WHAT_TO_GIVE, list_examples
from thct_jax.formats.labels.spelling import some_of
from thct_jax.formats.labels.times import parse_rate
from thct_jax.progress import say
from thct_jax.skeletons import Layout
from thct_jax.tfds_builders.base import PoseBuilder
from thct_jax.tfds_builders.poses.splitting import make_protocols
from thct_jax.video.estimator import PoseEstimator

Clips = Iterable[tuple[Example, Clip]]


class Builder(PoseBuilder):
    """Labelled pose recordings from class folders, a manifest, or other tools' annotations."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = WHAT_TO_GIVE

    def __init__(
        self,
        *,
        skeleton: str | None = None,
        channels: str | None = None,
        entities: int | None = None,
        label_map: Path | None = None,
        fps: float | None = None,
        time_unit: str = "",
        model: Path | None = None,
        synthetic: bool = False,
        **options: Any,
    ):
        """Whatever is not stated is taken from the clips."""
        self._stated = LayoutOptions.parse(skeleton, channels, entities)
        self._label_map = Path(label_map) if label_map else None
        self._fps = None if fps is None else parse_rate(str(fps), "--fps")
        self._time_unit = time_unit
        self._estimator = PoseEstimator(model)
        self._synthetic = synthetic
        super().__init__(**options)

    def _read(
        self, raw: Sequence[Path], records: RecordWriter
    ) -> tuple[Layout, dict[str, Protocol]]:
        listed = self._list(raw)
        cuts = read_cuts(listed, self._fps, self._time_unit)
        with self._surveyed(cuts, len(listed)) as (layout, clips):
            kept, caveats = self._store(clips, layout, records, [e.id for e in listed])
        protocols = make_protocols(kept, caveats)
        say_classes(next(iter(protocols.values())).classes, Counter(e.label for e in kept))
        return layout, protocols

    def _list(self, raw: Sequence[Path]) -> list[Example]:
        entities = self._stated.entities or 2
        return list_examples(raw, entities, self._label_map, self._time_unit, self._estimator)

    @contextlib.contextmanager
    def _surveyed(self, clips: Clips, count: int) -> Iterator[tuple[Layout, Clips]]:
        """The layout of about `count` clips, and once more those that have somebody in them."""
        survey, occupied = Survey(count), []
        # Records need the layout, which needs every clip. Parsing twice would cost more than this.
        with tempfile.TemporaryFile(dir=self.data_dir_root) as spool:
            for example, clip in clips:
                if not clip.poses.any():
                    continue
                survey.add(self._stated.apply(clip), example.label)
                np.save(spool, clip.poses)
                occupied.append(example)
            if not occupied:
                raise UserError("There is nobody in any clip. Check the recordings.")
            layout = survey.layout(self._stated)
            layout = self._settle_rate(layout, survey.outlines)
            say(_describe(layout, survey.outlines))
            spool.seek(0)
            again = (dataclasses.replace(clip, poses=np.load(spool)) for clip in survey.outlines)
            yield layout, zip(occupied, again, strict=True)

    def _settle_rate(self, layout: Layout, clips: list[Clip]) -> Layout:
        """Clips are stretched to one length anyway, so their rates may differ."""
        return layout

    def _store(
        self, clips: Clips, layout: Layout, records: RecordWriter, listed_ids: Iterable[str]
    ) -> tuple[list[Example], list[str]]:
        """Returns the examples as stored, and the caveats."""
        stored, crowded = [], []
        copies: dict[bytes, str] = {}
        for example, clip in clips:
            poses = conform(clip, layout).poses
            records.add(example.id, poses, example.label)
            if clip.poses.any(axis=(0, 2, 3)).sum() > layout.shape[0]:
                crowded.append(example.id)
            # A file and its copy are one recording, and belong on one side of a split.
            digest = hashlib.sha256(poses.tobytes()).digest()
            recording = copies.setdefault(digest, example.recording)
            stored.append(dataclasses.replace(example, recording=recording))

        caveats = ["The data is synthetic."] if self._synthetic else []
        if empty := set(listed_ids) - {example.id for example in stored}:
            say("\n".join(f"Left out {clip_id}: nobody is in it." for clip_id in sorted(empty)))
            caveats.append(f"Left out, because nobody is in them: {some_of(empty)}.")
        if crowded:
            caveats.append(f"Cut to their main {layout.shape[0]} entities: {some_of(crowded)}.")
        return stored, caveats


def say_classes(classes: Sequence[str], counts: Counter[str]) -> None:
    say("\n".join(["Classes:", *(f"  {name}: {counts[name]:,}" for name in classes)]))


def _describe(layout: Layout, clips: list[Clip]) -> str:
    """What was taken from the clips, so that a wrong guess is seen before training."""
    entities, joints, _ = layout.shape
    channels = "xyz"[: layout.coordinates] + "s" * layout.has_score
    lines = [f"Skeleton: {layout.skeletons[0].name}, {joints} joints of {channels}"]
    if trimmed := [clip.source for clip in clips if clip.poses.shape[2] > joints]:
        lines.append(f"  Other joints are dropped from {some_of(trimmed)}.")
    lines.append(f"Entities: {', '.join(layout.entity_names or [str(entities)])}")
    if layout.fps:
        lines.append(f"Frames a second: {layout.fps:g}")
    elif rates := [clip.fps for clip in clips if clip.fps]:
        lines.append(f"Frames a second: from {min(rates):g} to {max(rates):g}, so none is stored")
    if layout.estimator:
        lines.append(f"Pose estimator: {layout.estimator}")
        if others := [clip.source for clip in clips if clip.estimator != layout.estimator]:
            lines.append(f"  The poses of {some_of(others)} come from another.")
    return "\n".join(lines)
