"""`thct view`: a raw file as an animation or a video, with a run's labels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thct_jax.clip import Clip, zero_unseen
from thct_jax.data.joints import seen_joints
from thct_jax.data.layouts import SAMPLED_BODIES, guess_channels, infer_skeleton, parse_channels
from thct_jax.data.matching import check_joints, conform, with_skeleton
from thct_jax.errors import UserError
from thct_jax.formats.reading import read_clip
from thct_jax.formats.videos import clip_of
from thct_jax.inference.attribution import attribute
from thct_jax.inference.reading import RunReader, warnings_named
from thct_jax.reports import animation, overlay
from thct_jax.skeletons import Layout, Skeleton, recognise_skeleton
from thct_jax.timeline.segment import Segment
from thct_jax.tracking.people import AtLeast
from thct_jax.video.estimator import PoseEstimator
from thct_jax.video.poses import video_poses

if TYPE_CHECKING:
    from thct_jax.inference.predictor import Predictor

_COLOURS = ("blue", "orange", "green", "purple", "ochre", "pink")  # As `entity_colour` has them.
_NAMED_JOINTS = 3


class _Labels(NamedTuple):
    caption: str
    shading: np.ndarray | None = None  # [T, M, V]
    segments: Sequence[Segment] = ()


def view(
    file: str,
    run: Path | None,
    out: Path,
    skeleton: Skeleton | None = None,
    channels: str | None = None,
    model: Path | None = None,
) -> str:
    """Writes a GIF or an MP4, and returns a few sentences on what it shows."""
    if out.suffix.lower() == ".mp4":
        overlay.check_destination(out, Path(file))
        return _draw_on_video(file, _load(run), out, model)
    animation.check_destination(out)
    if predictor := _load(run):
        layout = predictor.run.layout
        clip = _with_channels(RunReader(layout, skeleton, model).read(file), channels)
        with warnings_named(file):
            by_segments = predictor.run.config.model.per_frame
            labels = (_label_segments if by_segments else _label_clip)(predictor, clip)
    else:
        clip = read_clip(file, model=model)
        clip = _with_channels(with_skeleton(clip, skeleton) if skeleton else clip, channels)
        layout, labels = _layout_of(clip, skeleton), _Labels(Path(file).name)
    poses, entities = conform(clip, layout)
    names = clip.entity_names or [f"entity {entity}" for entity in range(clip.poses.shape[1])]
    present = np.flatnonzero(poses.any(axis=(0, 2, 3))).tolist()
    legend = {slot: names[entities[slot]] for slot in present}
    animation.write_animation(poses, layout, out, labels.caption, legend, labels.shading)
    colours = [f"{_COLOURS[slot % len(_COLOURS)]} is {name}" for slot, name in legend.items()]
    description = f"Colours: {', '.join(colours)}." if colours else "There is nobody in it."
    if labels.shading is not None and labels.shading.any():
        description += f" {_describe_shading(labels.shading, clip, layout, legend)}"
    return description


def _draw_on_video(file: str, predictor: "Predictor | None", out: Path, model: Path | None) -> str:
    """With a run, it draws the people whom the model is given; without one, everybody."""
    if predictor:
        layout = predictor.run.layout
        found = RunReader(layout, model=model).video_poses(file)
        clip = clip_of(found, file, layout.shape[0])
        with warnings_named(file):
            labels = _label_segments(predictor, clip)
    else:
        found = video_poses(Path(file), PoseEstimator(model))
        clip = clip_of(found, file, AtLeast(2))
        layout, labels = _layout_of(clip, None), _Labels("")
    drawn = dataclasses.replace(found, poses=conform(clip, layout).poses)
    overlay.write_overlay(Path(file), drawn, layout, out, labels.segments, labels.shading)
    return f"Timeline: {labels.caption}." if predictor else "With --run it would have labels too."


def _load(run: Path | None) -> "Predictor | None":
    if run is None:
        return None
    from thct_jax.inference.quick_start import load_for_command  # Only a run needs its imports.

    return load_for_command(run)


def _label_clip(predictor: "Predictor", clip: Clip) -> _Labels:
    (result,) = predictor.predict([clip])
    if not result.label:
        return _Labels("no label")
    shading = attribute(predictor, conform(clip, predictor.run.layout).poses, result.label)
    return _Labels(f"{result.label} ({result.scores[result.label]:.0%})", shading)


def _label_segments(predictor: "Predictor", clip: Clip) -> _Labels:
    segments, shading = predictor.timeline(clip), None
    if not predictor.run.config.model.per_frame:
        poses = conform(clip, predictor.run.layout).poses
        shading = np.zeros(poses.shape[:3], np.float32)
        for segment in segments:
            span = slice(clip.frame_index(segment.start), clip.frame_index(segment.end))
            shading[span] = attribute(predictor, poses[span], segment.label)
    caption = ", then ".join(segment.label for segment in segments)
    return _Labels(caption or "no label", shading, segments)


def _describe_shading(
    shading: np.ndarray, clip: Clip, layout: Layout, legend: dict[int, str]
) -> str:
    """Names the entity with the most weight, and its joints and frames above half the peak."""
    totals = shading.sum(axis=(0, 2))
    slot = int(totals.argmax())
    by_joint, by_frame = shading[:, slot].sum(axis=0), shading[:, slot].sum(axis=1)
    names = layout.skeletons[slot].joint_names or [f"joint {j}" for j in range(len(by_joint))]
    strongest = np.argsort(-by_joint)[:_NAMED_JOINTS]
    joints = [names[joint] for joint in strongest if by_joint[joint] >= by_joint.max() / 2]
    first, last = np.flatnonzero(by_frame >= by_frame.max() / 2)[[0, -1]].tolist()
    return (
        f"Yellow shows what decided the label: {totals[slot] / totals.sum():.0%} of it lies on "
        f"{legend[slot]}, most on {', '.join(joints)}, in frames {clip.frame_number(first)} to "
        f"{clip.frame_number(last)}."
    )


def _with_channels(clip: Clip, flag: str | None) -> Clip:
    if not (channels := parse_channels(flag)):
        return clip
    has_score = channels.endswith("s")
    if len(channels) != clip.poses.shape[3] or clip.has_score not in (None, has_score):
        raise UserError(
            f"{clip.source}: has {clip.poses.shape[3]} channels"
            f"{', the last a confidence' if clip.has_score else ''}, which are not {channels}. "
            "Choose other --channels, or leave it out."
        )
    return dataclasses.replace(clip, poses=zero_unseen(clip.poses, has_score), has_score=has_score)


def _layout_of(clip: Clip, stated: Skeleton | None) -> Layout:
    _, entities, _, channels = clip.poses.shape
    bodies = clip.poses[clip.poses.any(axis=(2, 3))]
    if not len(bodies):
        raise UserError(f"{clip.source}: there is nobody in it to draw.")
    bodies = bodies[:: -(-len(bodies) // SAMPLED_BODIES)]
    has_score = clip.has_score
    if has_score is None:  # A wrong guess spoils only a picture.
        has_score = guess_channels(bodies) == "xys"
    coordinates = channels - has_score
    if stated:
        check_joints(clip, stated)
    skeleton = (
        stated
        or clip.skeleton
        or recognise_skeleton(clip.joint_names)
        or infer_skeleton(bodies[..., :coordinates], seen_joints(bodies))
    )
    return Layout((skeleton,) * entities, coordinates, has_score)
