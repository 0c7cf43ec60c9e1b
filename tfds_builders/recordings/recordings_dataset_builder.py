"""A user's own long recordings, with the times at which things happen in them."""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.annotated import annotated_rows, at_rate, with_background_named
from thct_jax.data.protocols import Protocol
from thct_jax.data.segments import BACKGROUND
from thct_jax.data.writing import RecordWriter
from thct_jax.errors import UserError
from thct_jax.formats.labels.example import DEFAULT_PROTOCOL, Example, without_cut
from thct_jax.formats.labels.reading import read_recordings
from thct_jax.formats.labels.spelling import natural_order, some_of
from thct_jax.skeletons import Layout
from thct_jax.tfds_builders.poses import poses_dataset_builder as poses
from thct_jax.tfds_builders.recordings.splitting import make_protocols


class Builder(poses.Builder):
    """Whole recordings, annotated in a manifest, in BORIS or in ELAN."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Give a manifest CSV with the columns path, label, start and end; or BORIS's exports or "
        "ELAN's files, in a folder with the pose files."
    )

    def _read(
        self, raw: Sequence[Path], records: RecordWriter
    ) -> tuple[Layout, dict[str, Protocol]]:
        listed = [with_background_named(example) for example in self._list(raw)]
        classes = sorted({example.label for example in listed} - {BACKGROUND}, key=natural_order)
        if not classes or all(example.start is example.end is None for example in listed):
            raise UserError(f"{raw[0]} times no event. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        classes.insert(0, BACKGROUND)
        ids = {example.recording: without_cut(example.id) for example in listed}
        annotations: dict[str, list[Example]] = {}
        rows: dict[str, np.ndarray] = {}
        segments: dict[str, np.ndarray] = {}

        def recordings() -> Iterator[tuple[Example, Clip]]:
            for examples, clip in read_recordings(listed, self._fps, self._time_unit):
                whole = dataclasses.replace(examples[0], id=ids[examples[0].recording], label="")
                annotations[whole.id] = examples
                rows[whole.id] = annotated_rows(examples, clip, classes)
                yield whole, clip

        def at_one_rate(clips: poses.Clips, fps: float | None) -> Iterator[tuple[Example, Clip]]:
            for whole, clip in clips:
                clip, segments[whole.id] = at_rate(clip, rows[whole.id], fps)
                yield whole, clip

        with self._surveyed(recordings(), len(ids)) as (layout, clips):
            kept, caveats = self._store(
                at_one_rate(clips, layout.fps), layout, records, ids.values()
            )
        caveats += _on_overlaps(rows)
        counts = Counter(classes[label] for own in segments.values() for label in own[:, 2])
        poses.say_classes(classes[1:], counts)
        by_recording = {whole.id: _tied_to(whole, annotations[whole.id]) for whole in kept}
        return layout, make_protocols(by_recording, classes, segments, caveats)

    def _settle_rate(self, layout: Layout, clips: list[Clip]) -> Layout:
        """The commonest, to which the other recordings are resampled."""
        rates = [clip.fps for clip in clips if clip.fps]
        if len(set(rates)) > 1 and not layout.fps:
            if unknown := [clip.source for clip in clips if not clip.fps]:
                raise UserError(
                    f"The recordings have different frame rates, and these have none: "
                    f"{some_of(unknown)}. Add an fps column to the manifest."
                )
            return dataclasses.replace(layout, fps=statistics.mode(sorted(rates)))
        return layout


def _on_overlaps(rows: dict[str, np.ndarray]) -> list[str]:
    overlapping = []
    for name, own in rows.items():
        own = own[own[:, 2] > 0]
        starts, ends, _ = own[own[:, 0].argsort()].T
        overlapping += [name] * int((starts[1:] < np.maximum.accumulate(ends)[:-1]).sum())
    sentence = (
        f"Annotations that overlap an earlier one: {len(overlapping):,}, in "
        f"{some_of(set(overlapping))}. A frame takes the label that started last."
    )
    return [sentence] if overlapping else []


def _tied_to(whole: Example, annotations: list[Example]) -> list[Example]:
    """A copy of another recording counts as that recording."""
    if len({example.splits.get(DEFAULT_PROTOCOL) for example in annotations}) > 1:
        raise UserError(f"{whole.id}: its rows are in different splits. Put all of them in one.")
    return [dataclasses.replace(example, recording=whole.recording) for example in annotations]
